"""The distribution of one run about the fitted mean, and the one test of whether f is noisy."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import special

from .._types import Array, Mask
from .._uncertainty.factors import FACTORS

_MOST_RESIDUALS = 8192  # from which a shape is learned
_RESAMPLES = 32
_TAIL_SCORE = 2.0  # the normal score at which a tail is compared with a normal one


def is_audible(variance: Array, residuals: Array) -> Mask:
    """Whether each learned noise `variance`, (k,), is more than a nugget for stability.

    That is judged against the left-out `residuals`, (n, k).
    """
    return np.asarray(variance > FACTORS.audible_noise * np.mean(residuals**2, axis=0) + 1e-24)


def is_dominant(variance: Array, residuals: Array) -> Mask:
    """Whether it is most of their mean square, so that it cannot be detail that the runs miss."""
    return np.asarray(variance > FACTORS.dominant_noise * np.mean(residuals**2, axis=0) + 1e-12)


@dataclass(frozen=True)
class NoiseQuantiles:
    """The quantile of noise, in its stds, at a normal score z: a + b·z + c·z·|z|.

    Each side of the median has its own b and c ≥ 0, which run from a normal tail (c = 0) to an
    exponential one (b = 0). They are fitted to the order statistics, and drawn towards the normal
    as far as their bootstrap error allows (James and Stein, 1961).
    """

    coefficients: Array  # (5,)
    loadings: Array  # (q, 5): the linear form of their error

    @classmethod
    def fit(cls, residuals: Array) -> "NoiseQuantiles":
        residuals = residuals[:: len(residuals) // _MOST_RESIDUALS + 1]
        residuals = (residuals - residuals.mean()) / (residuals.std() or 1)
        terms = _terms(special.ndtri((np.arange(len(residuals)) + 0.5) / len(residuals)))
        solver = np.linalg.pinv(terms)
        resamples = np.random.default_rng(0).choice(residuals, (_RESAMPLES, len(residuals)))
        replicates = np.sort(resamples, axis=1) @ solver.T
        loadings = (replicates - replicates.mean(axis=0)) / np.sqrt(_RESAMPLES - 1)
        normal = np.array([0.0, 1, 0, 1, 0])
        change = solver @ np.sort(residuals) - normal
        probes = _terms(np.array([-_TAIL_SCORE, 0, _TAIL_SCORE]))
        signal, error = np.sum((probes @ change) ** 2), np.sum((loadings @ probes.T) ** 2)
        coefficients = normal + change * max(1 - 2 * error / (signal + 1e-300), 0)
        for slope in (1, 3):  # a tail that is lighter than normal goes on straight
            if (curvature := coefficients[slope + 1]) < 0:
                coefficients[slope : slope + 2] += np.array([_TAIL_SCORE, -1]) * curvature
        return cls(np.maximum(coefficients, [-np.inf, 0.05, 0, 0.05, 0]), loadings)

    def __call__(self, scores: Array) -> Array:
        return np.asarray(_terms(scores) @ self.coefficients)

    def error(self, scores: Array) -> Array:
        """The linear form of the error of those quantiles, (q, *scores.shape)."""
        return np.asarray(np.moveaxis(_terms(scores) @ self.loadings.T, -1, 0))


def _terms(scores: Array) -> Array:
    low, high = np.minimum(scores, 0), np.maximum(scores, 0)
    return np.stack([np.ones(scores.shape), low, -(low**2), high, high**2], axis=-1)


@dataclass(frozen=True, eq=False)
class NoiseModel:
    """The noise of k outputs, each in units of its own spread.

    Attributes
    ----------
    variance : (k,)
        That of the noise, learned or stated, on average over the runs.
    residuals : (n, k)
        Each run less its prediction from the others.
    median_square : (k,)
        That of the residuals, under the model that makes it least. No model can shrink true noise.
    declared
        Whether the user has said that f is random, by `Draws`, a `Seed` or a `std`.
    """

    variance: Array
    residuals: Array
    median_square: Array
    declared: bool

    @cached_property
    def audible(self) -> Mask:
        return is_audible(self.variance, self.residuals)

    @cached_property
    def dominant(self) -> Mask:
        return is_dominant(self.variance, self.residuals)

    @cached_property
    def unresolved(self) -> Mask:
        """Whether so much of most runs is unpredictable that it acts as noise, random or not."""
        squares = self.residuals**2
        widespread = _is_widespread(np.median(squares, axis=0), squares.mean(axis=0))
        return np.asarray(widespread & (squares.mean(axis=0) > FACTORS.unresolved_share))

    @cached_property
    def is_random(self) -> Mask:
        """Whether runs scatter by chance. A nugget that only a few runs show may be a jump."""
        widespread = _is_widespread(self.median_square, self.variance)
        return np.asarray(self.dominant & (widespread | self.declared))


def _is_widespread(median_square: Array, variance: Array) -> Mask:
    """The median residual is 0.67 stds for normal noise, and 0.44 for Student's t₃."""
    return np.asarray(median_square > 0.3**2 * variance)
