"""Whether f grows as fast as its values become rare, so that its mean may not exist.

The test is the slope of log size against log rarity, which is 1 for a tail that falls as 1/y.
"""

import numpy as np
from scipy import special, stats

from .._emulators.data import Data
from .._types import Array
from .view import View

# Slopes below 1, to allow for the estimates' error.
_BY_INPUT = 0.85
_BY_RANK = 0.75
_STANDS_OUT = 30  # times a typical value; products of normals reach 20
_EXACT = 1e-8  # left-out errors below which the model is f, and holds beyond the runs
_FAR = np.array([5.0, 6.0])  # normal scores, past which no power of a normal input looks heavy
_EVEN = special.ndtri((np.arange(256) + 0.5) / 256)


def has_heavy_tails(view: View, runs: Data, column: int, left_out: Array) -> bool:
    """`runs` are the view's table."""
    y = runs.y[:, column]
    if not runs.x.size:
        return bool(np.mean(left_out**2) > 0.5) and _by_rank(np.abs(y - np.median(y)))
    if not view.answering.stages and np.abs(left_out).max() < _EXACT:
        return _by_model(view, runs, column)
    some = runs.shuffle[:2048]
    span = np.ptp(y)
    for scores in runs.scores.T:
        centre, typical = _usual(scores[some], y[some])
        if span > _STANDS_OUT * typical and any(
            _by_input(side * scores, np.abs(y - centre), typical) for side in (1, -1)
        ):
            return True
    return False


def _by_rank(offsets: Array) -> bool:
    """Hill's estimate."""
    sizes = np.sort(offsets[offsets > 0])
    top = np.log(sizes[-2 * int(np.sqrt(len(sizes))) - 1 :])
    return bool(sizes[-1] >= 20 * np.quantile(sizes, 0.25) and (top[1:] - top[0]).mean() > _BY_RANK)


def _by_model(view: View, runs: Data, column: int) -> bool:
    """Far out along each input, and beyond the largest run."""
    y = runs.y[:, column]
    free = runs.measure.free
    largest = int(np.abs(y - np.median(y)).argmax())
    axes = np.eye(len(free))[free]
    through = runs.scores[largest] * free
    rays = np.vstack([axes, -axes, through / (np.linalg.norm(through) or 1)])
    scores = np.vstack([far * rays for far in _FAR]) + 0.1  # off the axes, where products vanish
    target = view.whole.targets.target(runs.theta[[largest]])
    points = target.nodes(np.zeros(len(scores), np.intp), scores[:, np.argsort(target.averaged[1])])
    joint = view.fit.emulated
    terms = joint.terms.select(view.columns[[column]])
    values = terms.in_own_units(joint.terms_at(points, terms.used))[:, 0]
    near, far = np.abs(values - np.median(y)).reshape(2, -1)
    growth = np.exp(_BY_INPUT * np.ptp(special.log_ndtr(-_FAR)))
    return bool((far > growth * np.maximum(near, np.median(np.abs(y - np.median(y))))).any())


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


def _by_input(scores: Array, offsets: Array, typical: float) -> bool:
    """Among the runs in one tail of an input."""
    steps = np.where((offsets > 0) & (scores < 7), np.round(np.maximum(scores, 0) ** 2), 0)
    _, rows = np.unique(steps, return_index=True)  # one run from each step in rarity
    rows = rows[scores[rows] > 1][-6:]
    if len(rows) < 4 or offsets[rows].max() < _STANDS_OUT * typical:
        return False
    rarity = -special.log_ndtr(-scores[rows])
    size = np.log(offsets[rows])
    if size[-1] - np.log(typical) < 0.6 * rarity[-1]:  # a steep stretch is not enough
        return False
    slope, last = (stats.theilslopes(size[-n:], rarity[-n:]).slope for n in (6, 3))
    # The last three show whether f levels off.
    return bool(slope > _BY_INPUT and last > 0.5 and np.corrcoef(rarity, size)[0, 1] > 0.8)
