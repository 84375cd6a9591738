"""Generalised linear models with normal priors, averaged by their Laplace evidence."""

from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import numpy as np
from scipy import special

from ..._types import Array

# From linear predictors, (T, n): each run's log likelihood, its slope, and its Fisher information.
Likelihood: TypeAlias = Callable[[Array], tuple[Array, Array, Array]]

_LONGEST_STEP = 6.0  # of Fisher scoring, in any run's linear predictor


class Coefficients(NamedTuple):
    mean: Array  # (T, p)
    root: Array  # (T, p, p), the symmetric root of the covariance


def logistic(happened: Array, offsets: Array) -> Likelihood:
    def likelihood(predictors: Array) -> tuple[Array, Array, Array]:
        logits = offsets + predictors
        chances = special.expit(logits)
        logs = happened * logits - np.logaddexp(0, logits)
        return logs, happened - chances, chances * (1 - chances)

    return likelihood


def gamma(squares: Array, dispersion: float) -> Likelihood:
    """The quasi-likelihood of squared errors, whose log mean is the predictor."""

    def likelihood(predictors: Array) -> tuple[Array, Array, Array]:
        ratios = squares * np.exp(-predictors)
        information = (1 + ratios) / 2 / dispersion  # midway to the curvature, which damps steps
        return -(ratios + predictors) / dispersion, (ratios - 1) / dispersion, information

    return likelihood


def _laplace(features: Array, likelihood: Likelihood) -> tuple[Array, Array, Array]:
    """The mode, covariance and log evidence, under a standard normal prior."""
    mode = np.zeros((len(features), features.shape[2], 1))
    transposed = features.swapaxes(1, 2)

    def at(coefficients: Array) -> tuple[Array, Array, Array]:
        logs, slopes, information = likelihood((features @ coefficients)[..., 0])
        return logs.sum(axis=1) - (coefficients**2).sum(axis=(1, 2)) / 2, slopes, information

    height, slopes, information = at(mode)
    for _ in range(40):
        precision = transposed * information[:, None] @ features + np.eye(features.shape[2])
        gradient = transposed @ slopes[..., None] - mode
        step = np.linalg.solve(precision, gradient)
        is_last = (gradient * step).sum(axis=1).max() < 0.05
        step /= np.maximum(np.abs(features @ step).max(axis=1, keepdims=True) / _LONGEST_STEP, 1)
        for _ in range(8):  # a full step may overshoot where the odds start far out
            reached, slopes, information = at(mode + step)
            if not (fell := reached < height - 1e-6).any():
                break
            step[fell] /= 2
        mode += step
        height = reached
        if is_last:
            break
    evidence = height - np.linalg.slogdet(precision)[1] / 2
    return mode[..., 0], np.asarray(np.linalg.inv(precision), float), evidence


def log_evidence(features: Array, priors: Array, likelihood: Likelihood) -> Array:
    """Laplace's log evidence, (priors, T), for the arguments of `fit_glms`."""
    return np.array([_laplace((features * stds)[..., stds > 0], likelihood)[2] for stds in priors])


def fit_glms(
    features: Array, priors: Array, likelihood: Likelihood, log_weights: Array | float = 0.0
) -> Coefficients:
    """T models at once. `features` is (T, n, p), and each row of `priors` holds p stds."""
    count, _, width = features.shape
    modes = np.zeros((len(priors), count, width))
    covariances = np.zeros((len(priors), count, width, width))
    evidence = np.zeros((len(priors), count))
    for number, stds in enumerate(priors):
        used = np.flatnonzero(stds)
        mode, covariance, evidence[number] = _laplace(features[..., used] * stds[used], likelihood)
        modes[number][:, used] = mode * stds[used]
        covariances[number][:, used[:, None], used] = covariance * np.outer(stds[used], stds[used])
    weights = special.softmax(evidence + log_weights, axis=0)
    mean = np.einsum("ct,ctp->tp", weights, modes)
    covariances += (modes - mean)[..., None] * (modes - mean)[..., None, :]
    values, vectors = np.linalg.eigh(np.einsum("ct,ctpq->tpq", weights, covariances))
    scaled = vectors * np.sqrt(np.where(values > 0, values, 0))[:, None]
    return Coefficients(mean, scaled @ vectors.swapaxes(1, 2))
