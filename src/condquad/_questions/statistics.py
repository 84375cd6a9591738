"""Means, quantiles and tails of a weighted sample."""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from .._arrays.reading import as_floats
from .._types import Array
from .outer import Outer


class Sample(NamedTuple):
    """Values of a function at some θ, with their weights."""

    values: Array  # (m, k)
    weights: Array  # (m,), which sum to one
    is_whole: bool = False  # whether it is the distribution itself, and not a sample of one


Statistic: TypeAlias = Callable[[Sample], Any]


def average(outer: Outer) -> Statistic:
    return lambda sample: sample.weights @ outer(sample.values)


def quantile(outer: Outer, level: Any) -> Statistic:
    levels = as_floats(level, "level")
    if levels.ndim > 1 or not ((levels >= 1e-5) & (levels <= 1 - 1e-5)).all():
        raise ValueError(f"level is {level!r}. Give probabilities from 0.00001 to 0.99999.")

    def read(ordered: Array, weights: Array, is_whole: bool) -> Any:
        below = np.cumsum(weights)
        if is_whole:
            return ordered[np.searchsorted(below[:-1], levels - 1e-12)]
        return np.interp(levels, below - weights / 2, ordered)

    return _of_distribution(outer, read)


def exceedance(outer: Outer, threshold: Any) -> Statistic:
    thresholds = as_floats(threshold, "threshold")
    if not np.isfinite(thresholds).all():
        raise ValueError(f"threshold is {threshold!r}. Give finite numbers.")

    def read(ordered: Array, weights: Array, is_whole: bool) -> Any:
        above = np.r_[np.cumsum(weights[::-1])[::-1], 0]
        if is_whole:
            return above[np.searchsorted(ordered, thresholds, "right")]
        return np.interp(thresholds, ordered, above[:-1] - weights / 2, 1, 0)

    return _of_distribution(outer, read)


def _of_distribution(outer: Outer, read: Callable[[Array, Array, bool], Any]) -> Statistic:
    """`read` gets one column in ascending order, with its weights.

    Interpolating between the entries of a sample lets a result respond to an error smaller than
    their gaps.
    """

    def statistic(sample: Sample) -> Array:
        def one(column: Array) -> Any:
            order = np.argsort(column)
            return read(column[order], sample.weights[order], sample.is_whole)

        values = outer(sample.values)
        return np.asarray(one(values) if values.ndim == 1 else np.apply_along_axis(one, 0, values))

    return statistic


def shortfall(outer: Outer, level: Any) -> Statistic:
    value_at_risk = quantile(outer, level)
    beyond = 1 - np.atleast_1d(level).astype(float)

    def statistic(sample: Sample) -> Array:
        losses = outer(sample.values).reshape(len(sample.values), -1)
        at_risk = value_at_risk(sample)
        limits = at_risk.reshape(len(beyond), -1)
        excess = np.array([sample.weights @ np.maximum(losses - limit, 0) for limit in limits])
        return np.asarray(at_risk + (excess / beyond[:, None]).reshape(at_risk.shape))

    return statistic
