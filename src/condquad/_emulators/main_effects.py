"""A faint effect of θ under noise, which a product kernel dismisses as too dear.

To bend along θ, that kernel must let all of f's shape in x change too, and it is tuned on few
runs. So the effect is sought in every run's left-out error, and joins the trend.
"""

from dataclasses import replace

import numpy as np

from .._types import Array
from .gp import GP
from .noise import is_mostly_noise
from .search_space import Proposer, SearchSpace, obstacle
from .trend import Term

_MOST_DEGREES = 12
_PENALTY_PER_TERM = 2.0  # in χ², as in Akaike's criterion
_LEAST_GAIN = 1.0  # beyond that price, which noise alone gives about one time in five
_RUNS_A_SLOPE = 24
_CHUNK = 4096  # runs at a time, which bounds the memory


def with_main_effects(gp: GP, space: SearchSpace) -> GP:
    """`gp`, or the same around a polynomial in each θ along which its errors drift."""
    runs = gp.runs
    if not (runs.theta.size and is_mostly_noise(gp)) or obstacle(Proposer.TREND, runs, space):
        return gp
    terms = tuple(dict.fromkeys([*gp.candidate.terms, *_drifting(gp)]))
    if terms == gp.candidate.terms:
        return gp
    candidate = replace(gp.candidate, terms=terms)
    rows = runs.shuffle[:_CHUNK]
    if not runs.clusters.determine(candidate.trend(gp.coordinates)(gp.points[rows]).T, rows):
        return gp
    return GP(runs, candidate, space, gp.dense)


def _drifting(gp: GP) -> list[Term]:
    """The trend terms in θ that Neyman's smooth test calls for (Ledwina, 1994)."""
    inputs = gp.runs.x.shape[1]
    gains = np.cumsum(_squared_scores(gp)[:, inputs:] - _PENALTY_PER_TERM, axis=0)
    least = _LEAST_GAIN + 2 * np.log(gains[0].size)  # there is a test for each θ and output
    gains = gains.max(axis=2)
    axes = np.eye(gp.points.shape[1], dtype=int)[inputs:]
    # A slope that is too faint to detect is still in doubt, so it is fitted wherever it can be.
    varies = np.ptp(gp.points[:, inputs:], axis=0) > 0
    affordable = len(gp.runs) >= _RUNS_A_SLOPE * varies.sum()
    degrees = np.where(gains.max(axis=0) > least, gains.argmax(axis=0) + 1, varies & affordable)
    return [
        tuple((degree * axis).tolist())
        for axis, highest in zip(axes, degrees, strict=True)
        for degree in range(1, highest + 1)
    ]


def _squared_scores(gp: GP) -> Array:
    """Neyman's statistics, (degrees, d, k), which are χ² if no polynomial explains the errors."""
    errors = gp.process.residuals
    if gp.runs.weights is not None:
        errors = errors * gp.runs.weights[:, None]
    sums, squares = np.zeros((2, _MOST_DEGREES, gp.points.shape[1], errors.shape[1]))
    for start in range(0, len(errors), _CHUNK):
        rows = slice(start, start + _CHUNK)
        table = gp.coordinates.basis.table(gp.points[rows], _MOST_DEGREES)[1:]
        sums += table @ errors[rows]
        squares += table**2 @ errors[rows] ** 2
    return np.asarray(sums**2 / (squares + np.finfo(float).tiny))
