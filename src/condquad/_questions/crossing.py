"""The θ at which a function reaches a level."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import optimize

from .._arguments import as_whole
from .._arrays.layout import Layout, find_label
from .._arrays.outputs import shape_of
from .._arrays.reading import as_floats, read_points
from .._errors import NoAnswerError
from .._estimates.diagnostics import Diagnostics
from .._estimates.estimate import Estimate
from .._quadrature.random_function import RandomFunction
from .._text import printable
from .._types import Array, Mask
from .._uncertainty.intervals import std_of_draws
from .._uncertainty.uncertain import stack
from .domain import Domain
from .locating import Answer, checked_at, located, opposite_pairs, presentation_of, single_outputs

_GRID = 257
_CLOSER = 0.1 ** np.arange(3.0, 5.1, 0.5)  # of the range, for errors that the grid cannot resolve


def crossing(
    function: RandomFunction,
    domain: Domain,
    diagnostics: Diagnostics,
    level: Any,
    along: Any,
    at: Any,
    within: Any,
) -> Estimate:
    layout = function.range.layout
    outputs = function.outputs
    levels = as_floats(level, "level")
    axis = _read_axis(along, domain, layout)
    if not levels.size or not np.isfinite(levels).all():
        raise ValueError(f"level is {level!r}. Give a finite value of I, or a list of them.")
    points, single = _read_rest(at, axis, layout)
    if within is not None:
        ends = as_floats(within, "within")
        if ends.shape != (2,) or not np.diff(ends := np.clip(ends, *domain.ends[:, axis]))[0] > 0:
            low, high = domain.ends[:, axis]
            raise ValueError(
                f"within is {within!r}. Give (low, high), inside {low:.6g} to {high:.6g}."
            )
        domain.ends[:, axis] = ends
    answers = [
        _first_crossing(output, domain, point, axis, height)
        for point in points
        for height in levels.flat
        for output in single_outputs(function, "crossing")
    ]
    shape = (() if single else (len(points),)) + levels.shape + shape_of(outputs)
    value = stack([answer.value[axis] for answer in answers]).reshape(shape)
    return Estimate._of(
        value.within(*domain.ends[:, axis]),
        checked_at(function, answers, diagnostics),
        outputs.names if outputs.form == "dict" else None,
        presentation_of(function, domain, answers, "crossing"),
    )


def _read_axis(along: Any, domain: Domain, layout: Layout) -> int:
    axes = np.flatnonzero(~domain.labelled & (np.ptp(domain.ends, axis=0) > 0)).tolist()
    if isinstance(along, str) and (name := find_label(along, layout.names, "along")):
        along = layout.names.index(name)
    if along is None and len(axes) == 1:
        return int(axes[0])
    if as_whole(along) in axes:
        return int(along)
    names = [layout.names[axis] for axis in axes]
    remedy = f"Name one of {names}, and fix the rest with at." if axes else "No θ here is a number."
    raise ValueError(f"along is {along!r}, and a crossing lies along one numeric θ. {remedy}")


def _read_rest(at: Any, axis: int, layout: Layout) -> tuple[Array, bool]:
    """Points with any value on `axis`, and whether there is a single one."""
    fixed = dict(layout.constants)
    rest = [j for j, name in enumerate(layout.names) if j != axis and name not in fixed]
    if (at is None) == bool(rest):
        names = [layout.names[j] for j in rest]
        raise TypeError(
            f"at is missing. Give a value for {names}."
            if rest
            else "There is no other θ for at to fix."
        )
    values = np.empty((1, 0))
    single = True
    if rest:
        like = replace(layout.select(rest), titled=layout.named)
        values, single = read_points(at, "at", like)
    points = np.tile([fixed.get(name, 0.0) for name in layout.names], (len(values), 1))
    points[:, rest] = values
    return points, single


def _first_crossing(
    function: RandomFunction, domain: Domain, point: Array, axis: int, level: float
) -> Answer:
    """The first crossing of a single output along `axis`, with the rest of θ as in `point`."""
    name = printable(function.range.layout.names[axis])
    along = np.arange(len(point)) == axis
    ends = domain.ends[:, axis]

    def place(unit: Array) -> Array:
        return np.where(along, domain.between_ends(np.outer(unit, along)), point)

    def excess(unit: Array | float) -> Array:
        return function.mean(place(np.atleast_1d(unit)))[:, 0] - level

    grid = np.linspace(0, 1, _GRID)
    values = excess(grid)
    roots = _roots(excess, grid, values)
    root = roots[0] if roots else grid[np.nanargmin(np.abs(values))]
    unit = np.unique(np.clip(np.r_[grid[::2], root - _CLOSER, root + _CLOSER], 0, 1))
    curve = function.predict(place(unit))[:, 0]
    curve = curve[defined := np.isfinite(curve.mean)]
    unit = unit[defined]
    theta = place(np.array([root]))[0]

    def crossings(errors: Array) -> tuple[Array, Mask]:
        """A draw that never crosses counts as doing so where it comes nearest."""
        draws = curve.mean - level + errors
        nearest = np.array([_nearest_root(unit, draw, root) for draw in draws])
        exists = np.isfinite(nearest)
        return place(np.where(exists, nearest, unit[np.abs(draws).argmin(axis=1)])), exists

    drawn, exists = crossings(opposite_pairs(curve))
    span = f"for {name} from {ends[0]:.6g} to {ends[1]:.6g}"
    if not roots and exists.mean() < 0.05:
        raise NoAnswerError(
            f"I does not reach {level:.6g}: {span} it stays between "
            f"{np.nanmin(values) + level:.6g} and {np.nanmax(values) + level:.6g}. Choose another "
            "level, or widen theta_dist."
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
    floor = 1e-13 * np.ptp(ends) + np.spacing(np.abs(ends).max())
    std = np.hypot(std_of_draws(drawn - theta), floor * along)
    value = located(curve, theta, std, lambda errors: crossings(errors)[0], drawn[:80])
    return Answer(value, level, concerns)


def _roots(excess: Callable[[float], Array], grid: Array, values: Array) -> list[float]:
    """The first few. A ratio also changes sign at a pole, which is no root."""
    roots = []
    defined = np.isfinite(values[1:] + values[:-1])
    for j in np.flatnonzero(np.diff(values > 0) & defined)[:8]:
        low, high = grid[j : j + 2]
        if excess(low)[0] * excess(high)[0] >= 0:  # rounding may differ in a batch
            roots.append(high if abs(values[j + 1]) < abs(values[j]) else low)
            continue
        root = optimize.brentq(lambda at: excess(at)[0], low, high, xtol=1e-14, disp=False)
        if abs(excess(root)[0]) <= np.abs(values[j : j + 2]).max():
            roots.append(root)
    return roots


def _nearest_root(unit: Array, values: Array, near: float) -> float:
    j = np.flatnonzero(np.diff(values > 0))
    roots = unit[j] + (unit[j + 1] - unit[j]) * values[j] / (values[j] - values[j + 1])
    return float(roots[np.abs(roots - near).argmin()]) if len(j) else np.nan
