"""Heavy tails of f: what they may add beyond the runs, and whether the mean exists at all.

A tail's shape ξ is the slope of log size against log rarity. Beyond a value y with chance p, it
adds p·y·ξ / (1 − ξ) to the mean, which is infinite from ξ = 1.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import scipy
from scipy import special

from .._emulators.data import Data
from .._types import Array
from .fit_view import View

# Slopes below 1, to allow for the estimates' error.
_MOST_SHAPE_BY_INPUT = 0.85
_MOST_HILL_SHAPE = 0.65
_STANDS_OUT = 30  # times a typical value; products of normals reach 20
_EXACT = 1e-8  # left-out errors below which the model is f, and holds beyond the runs
_FAR = np.array([4.0, 4.8])  # normal scores, past which no power of a normal input looks heavy
_EVEN = special.ndtri((np.arange(256) + 0.5) / 256)


class Tail(NamedTuple):
    """What a heavy tail adds to the error of a mean, and which ends it leaves open."""

    std: float = 0.0  # for the part of the mean that lies beyond the runs
    open_ends: tuple[bool, bool] = (False, False)


def heaviest_tail(view: View, runs: Data, column: int, left_out: Array) -> Tail:
    """`runs` are the view's table."""
    y = runs.y[:, column]
    if not runs.x.size:
        noise = left_out * view.fit.terms.scale[view.columns[column]]
        tails = [_by_rank(noise - np.median(noise), side) for side in (1, -1)]
        tails = tails if np.mean(left_out**2) > 0.1 else []
    elif not view.answering.stages and np.abs(left_out).max() < _EXACT:
        tails = [Tail(open_ends=_by_model(view, runs, column))]
    else:
        tails = list(_along_inputs(view, runs, column, left_out))
    low, high = (any(tail.open_ends[end] for tail in tails) for end in (0, 1))
    low &= bool(np.isinf(view.fit.bounds[0, view.columns[column]]))
    high &= bool(np.isinf(view.fit.bounds[1, view.columns[column]]))
    return Tail(min(max((tail.std for tail in tails), default=0.0), np.ptp(y)), (low, high))


def lacks_variance(view: View, column: int) -> bool:
    """Whether the fitted f grows so fast in the tails of x_dist that its square has no mean."""
    if view.expectation.failed_checks.open_ends[:, column].any():
        return True
    is_bounded = np.isfinite(view.fit.bounds[:, view.columns[column]]).all()
    return not is_bounded and any(_by_model(view, view.table, column, moment=2))


def rarity_of_largest(runs: Data, y: Array) -> float:
    """The chance of an x as far out as that of the largest run, along its most unusual input."""
    if not runs.x.size:
        return 1.0
    scores = runs.scores[np.abs(y - np.median(y)).argmax()]
    return float(2 * special.ndtr(-np.abs(scores).max()))


def _tail(shape: float, limit: float, chance: float, offset: float) -> Tail:
    """Beyond a value that lies `offset` from the centre. From `limit` on it may have no mean."""
    bounded = min(shape, limit)
    excess = chance * abs(offset) * bounded / (1 - bounded)
    return Tail(excess, (shape > limit and offset < 0, shape > limit and offset > 0))


def _by_rank(offsets: Array, side: int) -> Tail:
    """Hill's estimate (1975)."""
    sizes = np.sort(side * offsets[side * offsets > 0])
    if len(sizes) < 8 or sizes[-1] < 20 * np.quantile(np.abs(offsets[offsets != 0]), 0.25):
        return Tail()
    top = sizes[-int(np.sqrt(2 * len(sizes))) - 1 :]
    # Excesses are over the centre and not over zero, which overstates the shape near it.
    shift = np.median(sizes)
    shape = float(np.log((top[1:] + shift) / (top[0] + shift)).mean())
    expected = top[0] * len(top) ** min(shape, _MOST_HILL_SHAPE)
    return _tail(shape, _MOST_HILL_SHAPE, 1 / len(offsets), side * max(2 * expected, sizes[-1]))


def _along_inputs(view: View, runs: Data, column: int, left_out: Array) -> Iterator[Tail]:
    """A model that predicts its outermost run has learned the tail, and pays less for it."""
    y = runs.y[:, column]
    some = runs.shuffle[:2048]
    worst = np.abs(left_out).max() * view.fit.terms.scale[view.columns[column]]
    unlearned = min(worst / np.abs(y - np.median(y)).max(), 1)
    for axis, scores in enumerate(runs.scores.T):
        centre, typical = _usual(scores[some], y[some])
        for side in (1, -1) if np.ptp(y) > _STANDS_OUT * typical else ():
            tail = _by_input(side * scores, y - centre, typical)
            if (
                tail.std
                and _fitted_shape(view, runs, column, axis, side, centre) < _MOST_SHAPE_BY_INPUT / 2
            ):
                continue  # it was a trend in θ, or another regime
            yield tail._replace(std=unlearned * tail.std)


def _fitted_shape(
    view: View, runs: Data, column: int, axis: int, side: int, centre: float
) -> float:
    """The tail's shape in the fitted f, from the largest run along one input, all else held."""
    largest = int(np.abs(runs.y[:, column] - centre).argmax())
    steps = np.array([1.0, (side * runs.scores[:, axis]).max()])
    if side * runs.scores[largest, axis] > 2:  # the model is surest at that run itself
        steps[1] = side * runs.scores[largest, axis]
    scores = np.tile(runs.scores[largest], (2, 1))
    scores[:, axis] = side * steps
    sizes = np.abs(_fitted_at(view, runs.theta[largest], column, scores) - centre) + 1e-300
    return float(np.diff(np.log(sizes))[0] / np.ptp(special.log_ndtr(-steps)))


def _fitted_at(view: View, theta: Array, column: int, scores: Array) -> Array:
    target = view.targets.target(theta[None])
    points = target.nodes(np.zeros(len(scores), np.intp), scores[:, np.argsort(target.averaged[1])])
    joint = view.fit.emulated
    terms = joint.terms.select(view.columns[[column]])
    return terms.in_own_units(joint.terms_at(points, terms.used))[:, 0]


def _by_model(view: View, runs: Data, column: int, moment: int = 1) -> tuple[bool, bool]:
    """The sides on which that moment of the fitted f is infinite."""
    y = runs.y[:, column]
    free = runs.measure.free
    largest = int(np.abs(y - np.median(y)).argmax())
    axes = np.eye(len(free))[free]
    through = runs.scores[largest] * free
    rays = np.vstack([axes, -axes, through / (np.linalg.norm(through) or 1)])
    scores = np.vstack([far * rays for far in _FAR]) + 0.1  # off the axes, where products vanish
    values = _fitted_at(view, runs.theta[largest], column, scores)
    near, far = (values - np.median(y)).reshape(2, -1)
    growth = np.exp(_MOST_SHAPE_BY_INPUT / moment * np.ptp(special.log_ndtr(-_FAR)))
    offsets = np.abs(y - np.median(y))
    heavy = np.abs(far) > growth * np.maximum(np.abs(near), np.median(offsets[offsets > 0]))
    return bool((far[heavy] < 0).any()), bool((far[heavy] > 0).any())


def _usual(scores: Array, y: Array) -> tuple[float, float]:
    """The median of y, and the median distance from it among the values that differ.

    A design may crowd its runs in a tail, so they count by the probability that is nearest them.
    """
    order = np.argsort(scores)
    usual = y[order[np.searchsorted((scores[order][1:] + scores[order][:-1]) / 2, _EVEN)]]
    centre = float(np.median(usual))
    for values in (usual, y):
        if (others := values[values != centre]).size:
            return centre, float(np.median(np.abs(others - centre)))
    return centre, np.inf


def _by_input(scores: Array, offsets: Array, typical: float) -> Tail:
    """The shape of f's tail, among the runs in one tail of an input."""
    sizes = np.abs(offsets)
    steps = np.where((sizes > 0) & (scores < 7), np.round(np.maximum(scores, 0) ** 2), 0)
    _, rows = np.unique(steps, return_index=True)  # one run from each step in rarity
    rows = rows[scores[rows] > 1][-6:]
    if len(rows) < 4 or sizes[rows].max() < _STANDS_OUT * typical:
        return Tail()
    if sizes[rows].max() < 0.02 * sizes.max():  # the large values lie elsewhere
        return Tail()
    rarity = -special.log_ndtr(-scores[rows])
    logs = np.log(sizes[rows])
    slope, last = (scipy.stats.theilslopes(logs[-n:], rarity[-n:]).slope for n in (6, 3))
    if slope <= 0 or np.corrcoef(rarity, logs)[0, 1] < 0.8:
        return Tail()
    # A steep stretch is not enough, and the last three show whether f levels off.
    sustained = logs[-1] - np.log(typical) > 0.6 * rarity[-1] and last > 0.5
    shape = slope if sustained else float(np.clip(last, 0, min(slope, 0.5)))
    return _tail(shape, _MOST_SHAPE_BY_INPUT, np.exp(-rarity[-1]), offsets[rows[-1]])
