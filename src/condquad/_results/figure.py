"""Which picture of a model to draw, and the values that go into it."""

from typing import Any

import numpy as np

from .._arrays.layout import Layout
from .._arrays.outputs import arrays_of
from .._measures.measure import Measure
from .._models.model import Model
from .._plots import panels
from .._plots.mark import Mark, draw_mark
from .._types import Array
from .estimate import half_width
from .expectation import Expectation

_MOST_OUTPUTS = 8
_MOST_SLICES = 24
# Curves in a fan: more would repeat their colours.
_RIBS = 5
_MOST_LABELS = 10
_ONE = np.zeros(1)  # a grid of one point


def draw(integral: Expectation, measure: Measure | None, ax: Any, mark: Mark | None) -> Any:
    """Slices pass through the mark, or else through the medians of the runs."""
    middle = np.sort(integral.seen, axis=0)[round((len(integral.seen) - 1) / 2)]
    held = f"held at the {mark.kind}" if mark else "held at their medians"
    axes = _draw(integral, measure, ax, mark.point if mark else middle, held)
    if mark:
        names = list(map(panels.plain, integral.family.theta.names))
        draw_mark(axes, mark, names, integral.model.outputs.names == (mark.output,))
    return axes


def _draw(integral: Expectation, measure: Measure | None, ax: Any, middle: Array, held: str) -> Any:
    model = integral.model
    seen = integral.seen
    names = integral.family.theta.names
    outputs = model.outputs
    shaped = outputs.nested or (outputs.form == "vector" and outputs.dim > _MOST_OUTPUTS)
    if not (names or shaped):
        raise TypeError("This fit has no θ to plot against. Print posterior() instead.")
    if len(arrays_of(outputs)) > _MOST_OUTPUTS or len(names) > _MOST_SLICES:
        raise ValueError(
            f"plot draws up to {_MOST_OUTPUTS} outputs and {_MOST_SLICES} parameters. Call the "
            "posterior, and plot the part that you need."
        )
    if shaped:
        parts = [
            part for each in arrays_of(outputs) for part in _parts(integral, measure, middle, *each)
        ]
        return panels.arrays(ax, parts, f", others {held}" if names[1:] else "")
    labels = ["I(θ)"] if outputs.form == "scalar" and not outputs.titled else list(outputs.names)
    if len(names) == 2 and np.ptp(seen, axis=0).all() and not integral.family.theta.labels:
        first, second = (_span(seen, measure, axis, 41) for axis in range(2))
        mean, std = integral.marginals(np.stack(np.meshgrid(first, second), axis=-1).reshape(-1, 2))
        shape = (len(second), len(first), -1)
        mean = mean.reshape(shape)
        half = half_width(0.95) * std.reshape(shape)
        return panels.maps(ax, names, labels, first, second, mean, half, _runs(integral))
    count = 200 if len(names) == 1 else 60
    slices = [_slice(integral, measure, middle, axis, count) for axis in range(len(names))]
    return panels.bands(
        ax, slices, labels, _groups(model) if len(names) == 1 else [], f"Others {held}"
    )


def _evaluate(integral: Expectation, theta: Array) -> tuple[Array, Array, Array]:
    """The mean and the ends of its interval, each (m, k)."""
    mean, std = integral.marginals(theta)
    half = half_width(0.95) * std
    bounds = integral.model.bounds
    return mean, np.clip(mean - half, *bounds), np.clip(mean + half, *bounds)


def _along(middle: Array, axis: int, grid: Array) -> Array:
    """Points that vary one θ, with the others as in `middle`."""
    return np.where(np.arange(len(middle)) == axis, grid[:, None], middle)


def _slice(
    integral: Expectation, measure: Measure | None, middle: Array, axis: int, count: int
) -> panels.Band:
    seen = integral.seen
    theta = integral.family.theta
    ticks = list(map(str, dict(theta.labels).get(axis, ())))
    grid = np.arange(len(ticks), dtype=float) if ticks else _span(seen, measure, axis, count)
    values = _evaluate(integral, _along(middle, axis, grid))
    return panels.Band(theta.names[axis], grid, *values, _runs(integral)[:, axis], ticks)


def _parts(
    whole: Expectation,
    measure: Measure | None,
    middle: Array,
    name: str,
    shape: tuple[int, ...],
    columns: slice,
) -> list[panels.Fan | panels.Field]:
    """One output, as the first θ varies."""
    model = whole.model
    theta = whole.family.theta
    seen = whole.seen
    own = model.outputs.select(range(columns.start, columns.stop))
    integral = Expectation(model.entry(columns, own), whole.family)
    if len(shape) > 2:
        raise ValueError(
            f"plot draws numbers, curves and maps, and {name!r} has shape {shape}. Call the "
            "posterior, and plot the part that you need."
        )
    if len(shape) == 2:
        mean, low, high = (each.reshape(shape) for each in _evaluate(integral, middle[None]))
        at = f" at {', '.join(_settings(theta, middle))}" if theta.dim else ""
        doubt = panels.Field(f"95% half-width of {name}", (high - low) / 2, "magma")
        return [panels.Field(name + at, mean, "viridis"), doubt]
    if not shape:
        if theta.dim:
            return [panels.Fan(name, _slice(integral, measure, middle, 0, 100), [name])]
        band = panels.Band("", _ONE, *_evaluate(integral, middle[None]), _ONE[:0], [name])
        return [panels.Fan(name, band, [name])]
    points = middle[None]
    labels = [name]
    if theta.dim:
        levels = min(theta.levels[0], _MOST_LABELS)
        span = _span(seen, measure, 0, _RIBS)
        points = _along(middle, 0, np.arange(levels, dtype=float) if levels else span)
        labels = [_settings(theta, point)[0] for point in points]
    mean, low, high = (each.T for each in _evaluate(integral, points))
    band = panels.Band("index", np.arange(shape[0], dtype=float), mean, low, high, _ONE[:0])
    return [panels.Fan(name, band, labels)]


def _settings(theta: Layout, point: Array) -> list[str]:
    cells = (c if isinstance(c, str | bool) else f"{c:.4g}" for c in theta.cells(point))
    return list(map("{} = {}".format, theta.names, cells))


def _runs(integral: Expectation) -> Array:
    """Their θ. Draws that are reweighted have none."""
    return integral.seen if integral.model.runs.theta.size else integral.seen[:0]


def _span(seen: Array, measure: Measure | None, axis: int, count: int) -> Array:
    """Where θ mostly lies. A θ that takes few values, or only whole ones, keeps to those."""
    distinct = np.unique(seen[:, axis])
    if measure.discrete[axis] if measure else (distinct == np.round(distinct)).all():
        return np.asarray(distinct[np.unique(np.linspace(0, len(distinct) - 1, count).astype(int))])
    low, high = distinct[[0, -1]]
    if measure is not None:
        draws = measure.values(np.random.default_rng(0).standard_normal((4096, measure.dim)))
        low, high = np.quantile(draws[:, axis], [0.002, 0.998])
    return np.linspace(low, high, count)


def _groups(model: Model) -> list[tuple[Array, Array, Array]]:
    """Stage I, as (θ, mean, half-width) for each output, if there are few enough to see."""
    z = half_width(0.95)
    return [
        (first.theta[:, 0], model.centre[c] + model.scale[c] * mean, half * model.scale[c])
        for columns, first in model.stages
        if len(first.theta) <= 64
        for c, mean, half in zip(columns, first.mean.T, z * first.variance.T**0.5, strict=True)
    ]
