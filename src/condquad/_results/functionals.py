"""Statistics of I(θ) for random θ, with the error of both levels."""

import zlib
from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from scipy.spatial import KDTree

from .._arrays.layout import Layout
from .._arrays.outputs import shape_of
from .._arrays.reading import as_floats
from .._arrays.rowwise import mixes_rows
from .._kernels.warp import Warp, apply_warps
from .._measures.measure import Measure
from .._measures.sobol import design_scores, sobol_scores
from .._threads import one_thread
from .._types import Array, Indices
from .estimate import root_mean_square
from .expectation import Expectation
from .tape import TAPE, note_draws, thinned_columns

# Of a sample of I, (m, k), and its weights, (m,), which sum to one.
Statistic: TypeAlias = Callable[[Array, Array], Any]
Outer: TypeAlias = Callable[[Array], Array]

# Enough of each that the std is good to about a tenth.
_REPLICATES = 16
_ANCHORS = 384
_DRAWS = 128
_DRAWN_POINTS = 8192
_MOST_NUMBERS = 2**20  # values of θ times outputs, which bounds the memory

MIXES_SCENARIOS = "gives a row one value alone and another among other rows"
OUTER_REMEDY = (
    "It gets (m,), or (m, k) for k outputs, and must return one value, or one row, for each row: "
    "for a maximum over outputs, use lambda i: i.max(axis=1)."
)


class Summary(NamedTuple):
    mean: Array
    std: Array
    entries: Indices | None  # on a goal's tape


@one_thread()
def over_theta(
    integral: Expectation, measure: Measure | None, statistic: Statistic, rarity: float = 0.5
) -> Summary:
    """The statistic of the posterior mean, and the root mean square of its error.

    `rarity` is the probability of the tail that the statistic depends on.
    """
    if not integral.family.theta.dim:
        raise TypeError("This fit has no θ to average over. Call posterior() for its integral.")
    rng = np.random.default_rng(zlib.crc32(integral.model.runs.y[:64].tobytes()))

    def weighted(values: Array, weights: Array) -> Any:
        return statistic(values, weights / weights.sum())

    if measure is None:
        theta = rng.permutation(integral.seen)
        values = integral.mean(theta)
        weights = np.ones(len(theta))
        inner, entries = _inner_error(
            integral, theta, values, weights, theta[:_ANCHORS], weighted, rng
        )
        picks = (rng.integers(len(values), size=len(values)) for _ in range(_DRAWS))
        resampled = [weighted(values[rows], weights) for rows in picks]
        return Summary(weighted(values, weights), np.hypot(inner, _spread(resampled)), entries)
    if listed := measure.all_values(_ANCHORS):
        # Each value also stands at both ends of its step in the distribution function.
        theta = np.repeat(listed[0], 3, axis=0)
        weights = np.outer(listed[1], [0, 1, 0]).ravel()
        values = integral.mean(theta)
        inner, entries = _inner_error(integral, theta, values, weights, listed[0], weighted, rng)
        return Summary(weighted(values, weights), inner, entries)

    seeds = rng.integers(2**32, size=_REPLICATES).tolist()
    # Sampling more widely and reweighting tames the tails, where replicates understate the error.
    rare = rarity < 1e-3
    stretch = 1 + (0.9 if rare else 0.35) / measure.dim

    # A long curve starts from fewer points. The interval allows for that.
    thinning = min(2 ** (integral.model.outputs.dim // 1024).bit_length(), 64)
    if TAPE.get():  # a design needs only a rough answer
        thinning = max(thinning, 4)

    def block(start: int, stop: int) -> tuple[Array, Array, Array]:
        """Points with the replicates interleaved, so that any prefix is well spread."""
        scores = np.stack([sobol_scores(measure.dim, start, stop, seed) for seed in seeds], axis=1)
        scores = scores.reshape(-1, measure.dim)
        theta = measure.values(stretch * scores)
        return theta, integral.mean(theta), np.exp((1 - stretch**2) / 2 * (scores**2).sum(axis=1))

    theta, values, weights = block(0, (1024 if rare else 256) // thinning)
    anchors = measure.values(design_scores(measure.dim, _ANCHORS // min(thinning, 4), seeds[0]))
    inner, entries = _inner_error(integral, theta, values, weights, anchors, weighted, rng)
    most = min(2**14 if integral.family.varies else 2**17, _MOST_NUMBERS // values.shape[1])
    while True:
        each = (slice(first, None, _REPLICATES) for first in range(_REPLICATES))
        replicates = [weighted(values[rows], weights[rows]) for rows in each]
        # The replicates estimate this error roughly, which the factor allows for.
        outer = 1.3 * _spread(replicates) / np.sqrt(_REPLICATES - 1)
        if len(values) >= most or entries is not None or np.all(outer <= 0.3 * inner):
            return Summary(weighted(values, weights), np.hypot(inner, outer), entries)
        done = len(values) // _REPLICATES
        _, more, their_weights = block(done, 2 * done)
        values = np.vstack([values, more])
        weights = np.r_[weights, their_weights]


def _inner_error(
    integral: Expectation,
    theta: Array,
    values: Array,
    weights: Array,
    anchors: Array,
    statistic: Statistic,
    rng: np.random.Generator,
) -> tuple[Array, Indices | None]:
    """Joint draws of the error at the anchors, each lent to the points nearest to it."""
    theta, values, weights = (each[:_DRAWN_POINTS] for each in (theta, values, weights))
    warps = [Warp.compressing(column) for column in anchors.T]
    points = apply_warps(warps, theta)
    distances, _ = KDTree(apply_warps(warps, anchors)).query(points)
    # The outermost points get anchors of their own, since their errors are much the largest.
    anchors = np.vstack([anchors, theta[np.argsort(-distances)[: len(anchors) // 6]]])
    _, nearest = KDTree(apply_warps(warps, anchors)).query(points)
    _, errors = integral.errors(anchors, _DRAWS, rng, tails=False)
    columns = thinned_columns(values.shape[1])
    kept = []
    shifted = []
    for error in errors:
        kept.append(error[:, columns])
        shifted.append(statistic(np.clip(values + error[nearest], *integral.model.bounds), weights))
    changes = np.array(shifted) - statistic(values, weights)
    entries = note_draws(integral, anchors, columns, np.array(kept), changes)
    return root_mean_square(changes), entries


def _spread(rows: list[Any]) -> Array:
    return np.asarray(root_mean_square(rows - np.mean(rows, axis=0)))


def checked_outer(outer: Callable[[Array], Any] | None, outputs: Layout) -> Outer:
    """`outer` as a function of (m, k), with its result checked. None leaves I as it is."""
    if outer is not None and not callable(outer):
        raise TypeError(f"outer is {outer!r}. Give a function of an array of values of I.")

    unchecked = True

    def apply(values: Array) -> Array:
        nonlocal unchecked
        if outer is None:
            return values[:, 0] if outputs.form == "scalar" else values
        given = values.reshape(len(values), *shape_of(outputs)).copy()
        result = as_floats(outer(given), "The result of outer")
        if result.ndim not in (1, 2) or len(result) != len(values):
            raise ValueError(
                f"outer returned shape {result.shape} for an argument of shape {given.shape}. "
                f"{OUTER_REMEDY}"
            )
        if not np.isfinite(result).all():
            row = np.argwhere(~np.isfinite(result))[0, 0]
            raise ValueError(
                f"outer returned {result[row]} for I = {given[row]}. Within its uncertainty I can "
                "take that value, so make outer defined there, for example by clipping."
            )
        if unchecked:
            unchecked = False
            if mixes_rows(lambda rows: apply(values[rows]), result):
                raise ValueError(f"outer {MIXES_SCENARIOS}. {OUTER_REMEDY}")
        return result

    return apply


def quantile(apply: Outer, level: Any) -> Statistic:
    levels = as_floats(level, "level")
    if levels.ndim > 1 or not ((levels >= 1e-5) & (levels <= 1 - 1e-5)).all():
        raise ValueError(f"level is {level!r}. Give probabilities from 0.00001 to 0.99999.")
    return _of_distribution(apply, lambda ordered, below: np.interp(levels, below, ordered))


def exceedance(apply: Outer, threshold: Any) -> Statistic:
    thresholds = as_floats(threshold, "threshold")
    if not np.isfinite(thresholds).all():
        raise ValueError(f"threshold is {threshold!r}. Give finite numbers.")
    return _of_distribution(apply, lambda at, below: np.interp(thresholds, at, 1 - below, 1, 0))


def _of_distribution(apply: Outer, read: Callable[[Array, Array], Any]) -> Statistic:
    """`read` gets one column in ascending order, and the probability below each entry.

    Interpolating between entries lets a result respond to an error smaller than their gaps.
    """

    def statistic(values: Array, weights: Array) -> Array:
        def one(column: Array) -> Any:
            order = np.argsort(column, kind="stable")
            return read(column[order], np.cumsum(weights[order]) - weights[order] / 2)

        return np.apply_along_axis(one, 0, apply(values))

    return statistic


def shortfall(apply: Outer, level: Any) -> Statistic:
    value_at_risk = quantile(apply, level)
    beyond = 1 - np.atleast_1d(level).astype(float)

    def statistic(values: Array, weights: Array) -> Array:
        losses = apply(values).reshape(len(values), -1)
        at_risk = value_at_risk(values, weights)
        limits = at_risk.reshape(len(beyond), -1)
        excess = np.array([weights @ np.maximum(losses - limit, 0) for limit in limits])
        return np.asarray(at_risk + (excess / beyond[:, None]).reshape(at_risk.shape))

    return statistic
