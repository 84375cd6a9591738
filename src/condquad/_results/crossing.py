"""The θ at which I reaches a level."""

import numpy as np
from scipy import optimize

from .._errors import NoAnswerError
from .._text import printable
from .._types import Array
from .answer import DRAWS, Answer, joint_draws
from .domain import Domain
from .estimate import spread_of
from .expectation import Expectation
from .tape import note_draws

_GRID = 257
_CLOSER = 0.1 ** np.arange(3.0, 5.1, 0.5)  # of the range, for errors that the grid cannot resolve


def find_crossing(
    integral: Expectation, domain: Domain, point: Array, axis: int, column: int, level: float
) -> Answer:
    """The first along `axis`, with the rest of θ as in `point`."""
    name = printable(integral.family.theta.names[axis])
    along = np.arange(len(point)) == axis

    def place(unit: Array) -> Array:
        return np.where(along, domain.between_ends(np.outer(unit, along)), point)

    def excess(unit: Array | float) -> Array:
        return integral.mean(place(np.atleast_1d(unit)))[:, column] - level

    grid = np.linspace(0, 1, _GRID)
    values = excess(grid)
    roots = [
        optimize.brentq(lambda at: excess(at)[0], grid[j], grid[j + 1], xtol=1e-14, disp=False)
        if excess(grid[j])[0] * excess(grid[j + 1])[0] < 0  # rounding may differ in a batch
        else grid[j + (abs(values[j + 1]) < abs(values[j]))]
        for j in np.flatnonzero(np.diff(values > 0))[:8]
    ]
    root = roots[0] if roots else grid[np.abs(values).argmin()]
    unit = np.unique(np.clip(np.r_[grid[::2], root - _CLOSER, root + _CLOSER], 0, 1))
    mean, errors = joint_draws(integral, place(unit), column)
    found = np.array([_nearest_root(unit, draw, root) for draw in mean - level + errors])
    exists = np.isfinite(found)
    ends = domain.ends[:, axis]
    span = f"for {name} from {ends[0]:.6g} to {ends[1]:.6g}"
    if not roots and exists.mean() < 0.05:
        raise NoAnswerError(
            f"I does not reach {level:.6g}: {span} it stays between {values.min() + level:.6g} and "
            f"{values.max() + level:.6g}. Choose another level, or widen theta_dist."
        )
    concerns = []
    if not roots or exists.mean() < 0.95:
        concerns.append(
            f"I may never reach {level:.6g} {span}: the chance that it does is {exists.mean():.0%}."
            + ("" if roots else " The result is where it comes nearest.")
        )
    if len(roots) > 1:
        listed = ", ".join(f"{value:.6g}" for value in place(np.array(roots))[:, axis])
        concerns.append(
            f"I crosses {level:.6g} more than once, at {name} = {listed}. The result is the "
            "first. Pass within=(low, high) for another."
        )
    # A draw that never crosses counts as doing so where it comes nearest.
    found = np.where(exists, found, unit[np.abs(mean - level + errors).argmin(axis=1)])
    theta = place(np.array([root]))[0]
    drawn = place(found)
    floor = 1e-13 * np.ptp(ends) + np.spacing(np.abs(ends).max())
    std = np.hypot(spread_of(drawn - theta), floor * along)
    entries = note_draws(
        integral, place(unit), np.array([column]), errors[..., None], drawn, drawn[: DRAWS // 4]
    )
    return Answer(theta, std, entries, level, concerns)


def _nearest_root(unit: Array, values: Array, near: float) -> float:
    j = np.flatnonzero(np.diff(values > 0))
    roots = unit[j] + (unit[j + 1] - unit[j]) * values[j] / (values[j] - values[j + 1])
    return float(roots[np.abs(roots - near).argmin()]) if len(j) else np.nan
