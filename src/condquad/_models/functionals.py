"""Statistics of I(θ) for random θ, with the error of both levels."""

import zlib
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from scipy.spatial import KDTree

from .._kernels.warp import Warp
from .._measures.layout import Layout, as_floats
from .._measures.measure import Measure
from .._measures.sobol import sobol_scores
from .._types import Array
from .model import Model

Statistic: TypeAlias = Callable[[Array], Any]  # of a sample of I, (m, k)

_REPLICATES, _ANCHORS, _DRAWS, _DRAWN_POINTS = 8, 384, 128, 8192


def over_theta(model: Model, measure: Measure | None, statistic: Statistic) -> tuple[Array, Array]:
    """The statistic of the posterior mean, and the root mean square of its error."""
    if not model.family.theta.dim:
        raise TypeError("This fit has no θ to average over. Call posterior() for its integral.")
    rng = np.random.default_rng(zlib.crc32(model.runs.y[:64].tobytes()))
    if measure is None:
        theta = rng.permutation(model.runs.theta)
        values = model.mean(theta)
        inner = _inner_error(model, theta, values, theta[:_ANCHORS], statistic, rng)
        resampled = [
            statistic(values[rng.integers(len(values), size=len(values))]) for _ in range(_DRAWS)
        ]
        return statistic(values), np.hypot(inner, np.std(resampled, axis=0))

    seeds = rng.integers(2**32, size=_REPLICATES).tolist()

    def block(start: int, stop: int) -> tuple[Array, Array]:
        """Points with the replicates interleaved, so that any prefix is well spread."""
        scores = np.stack([sobol_scores(measure.dim, start, stop, seed) for seed in seeds], axis=1)
        theta = measure.values(scores.reshape(-1, measure.dim))
        return theta, model.mean(theta)

    theta, values = block(0, 512)
    anchors = measure.values(1.25 * sobol_scores(measure.dim, 0, _ANCHORS, seeds[0]))
    inner = _inner_error(model, theta, values, anchors, statistic, rng)
    most = 2**14 if model.family.varies else 2**17
    while True:
        replicates = [statistic(values[i::_REPLICATES]) for i in range(_REPLICATES)]
        # Eight replicates estimate this error roughly, which the factor allows for.
        outer = 1.3 * np.std(replicates, axis=0, ddof=1) / np.sqrt(_REPLICATES)
        if len(values) >= most or np.all(outer <= 0.2 * inner):
            return statistic(values), np.hypot(inner, outer)
        done = len(values) // _REPLICATES
        values = np.vstack([values, block(done, 2 * done)[1]])


def _inner_error(
    model: Model,
    theta: Array,
    values: Array,
    anchors: Array,
    statistic: Statistic,
    rng: np.random.Generator,
) -> Array:
    """Joint draws of the error at the anchors, each lent to the points nearest to it."""
    theta, values = theta[:_DRAWN_POINTS], values[:_DRAWN_POINTS]
    warps = [Warp.compressing(column) for column in anchors.T]

    def warped(points: Array) -> Array:
        return np.transpose([warp(column) for warp, column in zip(warps, points.T, strict=True)])

    _, nearest = KDTree(warped(anchors)).query(warped(theta))
    _, errors = model.errors(anchors, _DRAWS, rng, tails=False)
    shifted = np.array([statistic(values + error[nearest]) for error in errors])
    error: Array = np.sqrt(np.mean((shifted - statistic(values)) ** 2, axis=0))
    return error


def checked_outer(outer: Callable[[Array], Any] | None, outputs: Layout) -> Statistic:
    """`outer` as a function of (m, k), with its result checked."""
    if outer is not None and not callable(outer):
        raise TypeError(f"outer is {outer!r}. Give a function of an array of values of I.")

    def apply(values: Array) -> Array:
        given = values[:, 0].copy() if outputs.form == "scalar" else values.copy()
        result = given if outer is None else as_floats(outer(given), "The result of outer")
        if result.ndim not in (1, 2) or len(result) != len(values):
            raise ValueError(
                f"outer returned shape {result.shape} for an argument of shape {given.shape}. It "
                "must return one value, or one row, for each row: for a maximum over outputs, "
                "use lambda i: i.max(axis=1)."
            )
        if not np.isfinite(result).all():
            row = np.argwhere(~np.isfinite(result))[0, 0]
            raise ValueError(
                f"outer returned {result[row]} for I = {given[row]}. Within its uncertainty I can "
                "take that value, so make outer defined there, for example by clipping."
            )
        return result

    return apply


def levels(level: Any) -> Array:
    values = as_floats(level, "level")
    if values.ndim > 1 or not ((values >= 1e-3) & (values <= 1 - 1e-3)).all():
        raise ValueError(f"level is {level!r}. Give probabilities from 0.001 to 0.999.")
    return values


def exceedance(apply: Statistic, threshold: Any) -> Statistic:
    thresholds = as_floats(threshold, "threshold")
    if not np.isfinite(thresholds).all():
        raise ValueError(f"threshold is {threshold!r}. Give finite numbers.")

    def statistic(values: Array) -> Array:
        ordered = np.sort(apply(values), axis=0)
        # Interpolating between points lets the result respond to an error smaller than their gaps.
        above = 1 - (np.arange(len(ordered)) + 0.5) / len(ordered)
        return np.apply_along_axis(lambda c: np.interp(thresholds, c, above, 1, 0), 0, ordered)

    return statistic


def shortfall(apply: Statistic, level: Any) -> Statistic:
    wanted = levels(level)

    def statistic(values: Array) -> Array:
        losses = apply(values)
        at_risk = np.quantile(losses, np.atleast_1d(wanted), axis=0)
        excess = np.maximum(losses - at_risk[:, None], 0).mean(axis=1)
        result: Array = at_risk + (excess.T / (1 - wanted)).T
        return result.reshape(wanted.shape + losses.shape[1:])

    return statistic
