"""Rows that are themselves means, with standard errors that may have been estimated.

The mean and the standard error of a skewed sample err together. Weighing each row by its own
standard error then favours the rows that fell short, and more rows do not undo that bias
(Altonji and Segal, 1996). The variances of a row's neighbours carry no such bias.
"""

import numpy as np
from scipy import stats
from scipy.spatial import KDTree

from .._emulators.data import Data
from .._emulators.summary import FitSummary
from .._types import Array, Mask
from .two_stage.stage_one import StageOne

_NEIGHBOURS = 16
# Skewed samples give a rank correlation near 0.7, so half of that is taken as a sign of them,
_SUSPECT = 0.35
_SIGNIFICANT = 2.5  # or this many standard errors of it.
_BY_SAMPLING = 0.8  # the most that sampling spreads the logarithm of a std of a few draws


def neighbours_variances(runs: Data) -> Array:
    """For each row, the mean variance of the nearest other rows, (n, k)."""
    assert runs.known_noise is not None
    points = np.hstack([runs.theta, runs.x])
    if not points.size:
        return np.tile(runs.known_noise.mean(axis=0), (len(runs), 1))
    ranks = stats.rankdata(points, axis=0)
    count = min(_NEIGHBOURS + 1, len(runs))
    nearest = np.asarray(KDTree(ranks).query(ranks, count, eps=0.5)[1])
    is_other = nearest != np.arange(len(runs))[:, None]
    total = sum(runs.known_noise[nearest[:, j]] * is_other[:, [j]] for j in range(count))
    # With no noise among its neighbours, a row would be taken as exact.
    pooled = total / is_other.sum(axis=1, keepdims=True)
    return np.asarray(np.where(pooled > 0, pooled, runs.known_noise.mean(axis=0)))


def errs_with_its_mean(errors: Array, stated: Array, pooled: Array) -> Mask:
    """Which outputs have `stated` variances that stray from the `pooled` ones with their errors."""
    count = len(errors)
    pooled = pooled + np.finfo(float).tiny
    ratios = stated / pooled
    first, second = (
        stats.rankdata(each, axis=0) - (count + 1) / 2
        for each in (errors / np.sqrt(pooled), ratios.round(9))
    )
    sizes = np.linalg.norm(first, axis=0) * np.linalg.norm(second, axis=0)
    correlation = np.abs((first * second).sum(axis=0)) / np.maximum(sizes, np.finfo(float).tiny)
    spread = np.array([np.log(each[each > 0]).std() / 2 if each.any() else 0 for each in ratios.T])
    suspect = (correlation > _SUSPECT) & (spread < _BY_SAMPLING)
    # Precise rows all share the fit's own error, which sways their ranks but not this sum.
    terms = second * errors / np.sqrt(pooled)
    in_size = np.abs(terms.sum(axis=0)) > 2 * np.hypot.reduce(terms, axis=0)
    in_rank = correlation * np.sqrt(count - 1) > _SIGNIFICANT
    return np.asarray(suspect | (in_rank & (in_size | (spread < _BY_SAMPLING))))


def weighted_mean(y: Array, variances: Array) -> StageOne:
    """The weighted mean of standardised rows that estimate one number.

    Scatter beyond their variances is counted.

    That is the random-effects mean of DerSimonian and Laird (1986), with the variance of Knapp and
    Hartung (2003).
    """
    count = len(y)
    variances = np.maximum(variances, 1e-12)  # so that an exact row leaves the others some weight

    def weighed(weights: Array) -> tuple[Array, Array]:
        mean = np.average(y, axis=0, weights=weights)
        return mean, (weights * (y - mean) ** 2).sum(axis=0) / (count - 1)

    weights = 1 / variances
    effective = weights.sum(axis=0) - (weights**2).sum(axis=0) / weights.sum(axis=0)
    between = np.maximum(weighed(weights)[1] - 1, 0) * (count - 1) / effective
    weights = 1 / (variances + between)
    mean, scatter = weighed(weights)
    variance = np.maximum(scatter, 1) / weights.sum(axis=0)
    noise = variances.mean(axis=0) + between
    summary = FitSummary("a weighted mean", np.empty((0, y.shape[1])), noise, y - mean)
    theta = np.empty((1, 0))
    return StageOne.independent(theta, np.array([count]), mean[None], variance[None], summary)
