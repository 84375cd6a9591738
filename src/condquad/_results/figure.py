"""Which picture of a function of θ to draw, and the values that go into it."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from .._arrays.layout import Layout
from .._arrays.outputs import arrays_of
from .._measures.measure import Measure
from .._plots import panels
from .._plots.mark import Mark, draw_mark
from .._quadrature.random_function import PROBABILITY, RandomFunction
from .._types import Array
from .._uncertainty.intervals import half_width
from .._uncertainty.uncertain import Uncertain

_MOST_OUTPUTS = 8
_MOST_SLICES = 24
_RIBS = 5  # curves in a fan
_MOST_LABELS = 10  # more would repeat their colours
_MOST_GROUPS = 64
_ONE = np.zeros(1)  # a grid of one point


@dataclass(frozen=True)
class Figure:
    """Slices pass through the mark, or else through the medians of the runs."""

    function: RandomFunction
    measure: Measure | None
    groups: tuple[Array, Uncertain] | None
    mark: Mark | None
    level: float

    def __post_init__(self) -> None:
        half_width(self.level)  # which refuses a bad one before a figure is opened

    @property
    def _percent(self) -> str:
        return f"{100 * self.level:g}%"

    def _evaluate(self, function: RandomFunction, theta: Array) -> tuple[Array, Array, Array]:
        """The mean and the ends of its interval, each (m, k)."""
        value = function.predict(theta)
        return value.mean, *value.interval(self.level)

    @property
    def _theta(self) -> Layout:
        return self.function.range.layout

    @cached_property
    def _middle(self) -> Array:
        if self.mark:
            return self.mark.point
        seen = self.function.range.seen
        medians = np.sort(seen, axis=0)[round((len(seen) - 1) / 2)]
        held = dict(self._theta.constants)
        return np.array(list(map(held.get, self._theta.names, medians)))

    @property
    def _runs(self) -> Array:
        """Their θ. Draws that are reweighted have none."""
        within = self.function.range
        return within.seen if within.has_runs else within.seen[:0]

    def _points(self, usual: int) -> int:
        """Fewer, where each costs a question of its own."""
        return usual if self.function.most_points > 2**10 else usual // 4 + 1

    def draw(self, ax: Any) -> Any:
        axes = self._draw(ax)
        if mark := self.mark:
            names = list(map(panels.plain, self._theta.names))
            draw_mark(axes, mark, names, self.function.outputs.names == (mark.output,))
        return axes

    def _draw(self, ax: Any) -> Any:
        names = self._theta.names
        outputs = self.function.outputs
        held = f"held at the {self.mark.kind}" if self.mark else "held at their medians"
        shaped = outputs.nested or (outputs.form == "vector" and outputs.dim > _MOST_OUTPUTS)
        if not (names or shaped):
            raise TypeError("This fit has no θ to plot against. Print posterior() instead.")
        if len(arrays_of(outputs)) > _MOST_OUTPUTS or len(names) > _MOST_SLICES:
            raise ValueError(
                f"plot draws up to {_MOST_OUTPUTS} outputs and {_MOST_SLICES} parameters. Call the "
                "posterior, and plot the part that you need."
            )
        if shaped:
            parts = [part for array in arrays_of(outputs) for part in self._parts(*array)]
            others = f", others {held}" if names[1:] else ""
            return panels.arrays(ax, parts, f"With {self._percent} intervals{others}")
        labels = list(outputs.names)
        if outputs.form == "scalar" and not outputs.titled:
            labels = [self.function.symbol]
        varied = np.ptp(self.function.range.ends, axis=0).all() and not self._theta.constants
        if len(names) == 2 and varied and not self._theta.labels:
            return self._maps(ax, labels)
        return self._bands(ax, labels, f"others {held}")

    def _bands(self, ax: Any, outputs: list[str], held: str) -> Any:
        """A slice along each θ. Beside a number, the labels of one θ get a curve each instead."""
        theta = self._theta
        axes = [j for j, name in enumerate(theta.names) if name not in dict(theta.constants)] or [0]
        few = [j for j in axes if 1 < theta.levels[j] <= _MOST_LABELS // len(outputs)]
        chances = self.function.symbol == PROBABILITY
        ylabel = outputs[0] if len(outputs) == 1 else "I(θ)"
        if not few or all(theta.levels[j] for j in axes):
            count = self._points(200 if theta.dim == 1 else 60)
            slices = [self._slice(self.function, axis, count) for axis in axes]
            legend = [f"{name}, with {self._percent} interval" for name in outputs]
            title = held.capitalize() if axes[1:] else ""
            return panels.bands(ax, slices, legend, ylabel, self._group_points(), title, chances)
        axes.remove(labelled := few[0])
        bases = self._along(labelled, np.arange(theta.levels[labelled], dtype=float))
        slices = []
        for axis in axes:
            each = [self._slice(self.function, axis, self._points(60), base) for base in bases]
            mean, low, high = np.concatenate([(b.mean, b.low, b.high) for b in each], axis=2)
            slices.append(replace(each[0], mean=mean, low=low, high=high))
        legend = [
            f"{name}, {setting}" if outputs[1:] else setting
            for setting in (_settings(theta, base)[labelled] for base in bases)
            for name in outputs
        ]
        title = f"With {self._percent} intervals" + (f",\n{held}" if axes[1:] else "")
        return panels.bands(ax, slices, legend, ylabel, [], title, chances)

    def _maps(self, ax: Any, labels: list[str]) -> Any:
        first, second = (self._span(axis, self._points(41)) for axis in range(2))
        grid = np.stack(np.meshgrid(first, second), axis=-1).reshape(-1, 2)
        shape = (len(second), len(first), -1)
        mean, low, high = (each.reshape(shape) for each in self._evaluate(self.function, grid))
        names = self._theta.names
        half = (high - low) / 2
        return panels.maps(ax, names, labels, first, second, mean, half, self._runs, self._percent)

    def _along(self, axis: int, grid: Array, base: Array | None = None) -> Array:
        """Points that vary one θ, from `base` or else from the middle."""
        base = self._middle if base is None else base
        return np.where(np.arange(self._theta.dim) == axis, grid[:, None], base)

    def _slice(
        self, function: RandomFunction, axis: int, count: int, base: Array | None = None
    ) -> panels.Band:
        ticks = list(map(str, dict(self._theta.labels).get(axis, ())))
        grid = np.arange(len(ticks), dtype=float) if ticks else self._span(axis, count)
        values = self._evaluate(function, self._along(axis, grid, base))
        return panels.Band(self._theta.names[axis], grid, *values, self._runs[:, axis], ticks)

    def _parts(
        self, name: str, shape: tuple[int, ...], columns: slice
    ) -> list[panels.Fan | panels.Field]:
        """One output, as the first θ varies."""
        theta = self._theta
        middle = self._middle[None]
        function = self.function.select(np.arange(columns.start, columns.stop))
        if len(shape) > 2:
            raise ValueError(
                f"plot draws numbers, curves and maps, and {name!r} has shape {shape}. Call the "
                "posterior, and plot the part that you need."
            )
        if len(shape) == 2:
            mean, low, high = (each.reshape(shape) for each in self._evaluate(function, middle))
            at = f" at {', '.join(_settings(theta, middle[0]))}" if theta.dim else ""
            width = panels.Field(f"{self._percent} half-width of {name}", (high - low) / 2, "magma")
            return [panels.Field(name + at, mean, "viridis"), width]
        if not shape and theta.dim:
            return [panels.Fan(name, self._slice(function, 0, self._points(100)), [name])]
        if not shape:
            band = panels.Band("", _ONE, *self._evaluate(function, middle), _ONE[:0], [name])
            return [panels.Fan(name, band, [name])]
        points = middle
        labels = [name]
        if theta.dim:
            levels = np.arange(min(theta.levels[0], _MOST_LABELS), dtype=float)
            points = self._along(0, levels if len(levels) else self._span(0, _RIBS))
            labels = [_settings(theta, point)[0] for point in points]
        mean, low, high = (each.T for each in self._evaluate(function, points))
        band = panels.Band("index", np.arange(shape[0], dtype=float), mean, low, high, _ONE[:0])
        return [panels.Fan(name, band, labels)]

    def _span(self, axis: int, count: int) -> Array:
        """Where θ mostly lies. A θ that takes few values, or only whole ones, keeps to those."""
        measure = self.measure
        distinct = np.unique(self.function.range.seen[:, axis])
        if measure.discrete[axis] if measure else (distinct == np.round(distinct)).all():
            picks = np.unique(np.linspace(0, len(distinct) - 1, count).astype(int))
            return np.asarray(distinct[picks])
        low, high = distinct[[0, -1]]
        if measure is not None:
            draws = measure.values(np.random.default_rng(0).standard_normal((4096, measure.dim)))
            low, high = np.quantile(draws[:, axis], [0.002, 0.998])
        return np.linspace(low, high, count)

    def _group_points(self) -> list[tuple[Array, Array, Array]]:
        """Stage I, as (θ, mean, half-width) for each output, if there are few enough to see."""
        if not self.groups or self._theta.dim > 1 or len(self.groups[0]) > _MOST_GROUPS:
            return []
        theta, value = self.groups
        pairs = zip(value.mean.T, half_width(self.level) * value.std.T, strict=True)
        return [(theta[:, 0], mean, half) for mean, half in pairs]


def _settings(theta: Layout, point: Array) -> list[str]:
    cells = (c if isinstance(c, str | bool) else f"{c:.4g}" for c in theta.cells(point))
    return list(map("{} = {}".format, theta.names, cells))
