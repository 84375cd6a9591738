"""Which picture of a function of θ to draw, and the values that go into it."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from .._arrays.layout import Layout
from .._arrays.outputs import arrays_of
from .._measures.measure import Measure
from .._plots.band import Band, Dots, share_y
from .._plots.field import Field
from .._plots.mark import Mark, draw_mark
from .._plots.panels import MOST_CURVES, Panel, draw, plain
from .._quadrature.interpolated import interpolated_source
from .._quadrature.random_function import PROBABILITY, RandomFunction
from .._types import Array
from .._uncertainty.intervals import half_width
from .._uncertainty.uncertain import Uncertain

_MOST_OUTPUTS = 8
_MOST_SLICES = 24
_FAN_CURVES = 5
_MOST_GROUPS = 64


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

    def _evaluate(self, function: RandomFunction, theta: Array) -> Array:
        """The mean and the ends of its interval, (3, m, k)."""
        value = function.predict(theta)
        return np.array([value.mean, *value.interval(self.level)])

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
        """The runs' θ. Draws that are reweighted have none."""
        within = self.function.range
        return within.seen if within.has_runs else within.seen[:0]

    def _label(self, output: str) -> str:
        """A chance or a quantile of an output must not pass for the output itself."""
        is_statistic = interpolated_source(self.function) is not None
        return f"{self.function.symbol} ({output})" if is_statistic else output

    def _points(self, usual: int) -> int:
        """Fewer, where each costs a question of its own."""
        return usual if self.function.most_points > 2**10 else usual // 4 + 1

    def draw(self, ax: Any) -> Any:
        axes = self._draw(ax)
        if mark := self.mark:
            names = list(map(plain, self._theta.names))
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
            title = f"With {self._percent} intervals" + (f", others {held}" if names[1:] else "")
            arrays = arrays_of(outputs)
            return draw(ax, [part for array in arrays for part in self._parts(*array, title)])
        labels = list(map(self._label, outputs.names))
        if outputs.form == "scalar" and not outputs.titled:
            labels = [self.function.symbol]
        varied = np.ptp(self.function.range.ends, axis=0).all() and not self._theta.constants
        if len(names) == 2 and varied and not self._theta.labels:
            axes = draw(ax, self._maps(labels))
            return axes.reshape(-1, 2) if labels[1:] else axes
        bands = self._slices(labels, f"others {held}")
        axes = draw(ax, bands, columns=4)
        share_y(axes, bands, self.function.symbol == PROBABILITY)
        return axes

    def _slices(self, outputs: list[str], held: str) -> list[Band]:
        """One along each θ. Beside a number, the labels of one θ get a curve each instead."""
        theta = self._theta
        axes = [j for j, name in enumerate(theta.names) if name not in dict(theta.constants)] or [0]
        few = [j for j in axes if 1 < theta.levels[j] <= MOST_CURVES // len(outputs)]
        bases = self._middle[None]
        legend = [f"{name}, with {self._percent} interval" for name in outputs]
        title = held.capitalize() if axes[1:] else ""
        if few and not all(theta.levels[j] for j in axes):
            axes.remove(labelled := few[0])
            bases = _along(labelled, np.arange(theta.levels[labelled], dtype=float), self._middle)
            settings = [_settings(theta, base)[labelled] for base in bases]
            legend = [f"{name}, {at}" if outputs[1:] else at for at in settings for name in outputs]
            title = f"With {self._percent} intervals" + (f",\n{held}" if axes[1:] else "")
        count = 200 if theta.dim == 1 else 60
        first, *others = (self._slice(self.function, axis, count, bases) for axis in axes)
        ylabel = self.function.symbol if outputs[1:] else outputs[0]
        first = replace(first, labels=legend, ylabel=ylabel, title=title, dots=self._group_dots())
        return [first, *others]

    def _maps(self, labels: list[str]) -> list[Field]:
        """Maps of the mean and the uncertainty of each output."""
        x, y = (self._span(axis, self._points(41)) for axis in range(2))
        values = self._evaluate(self.function, np.stack(np.meshgrid(x, y), axis=-1).reshape(-1, 2))
        where: dict[str, Any] = {"names": self._theta.names, "grids": (x, y)}
        fields = []
        for label, of_output in zip(labels, np.moveaxis(values, 2, 0), strict=True):
            mean, width = self._fields(label, "", of_output.reshape(3, len(y), len(x)))
            fields += [replace(mean, **where), replace(width, runs=self._runs, **where)]
        return fields

    def _fields(self, name: str, at: str, values: Array) -> tuple[Field, Field]:
        mean, low, high = values
        width = Field(f"{self._percent} half-width of {name}", (high - low) / 2, "magma")
        return Field(name + at, mean, "viridis"), width

    def _slice(self, function: RandomFunction, axis: int, count: int, bases: Array) -> Band:
        """A band along one axis, with a curve for each of the `bases` and each output."""
        ticks = list(map(str, dict(self._theta.labels).get(axis, ())))
        grid = np.arange(float(len(ticks))) if ticks else self._span(axis, self._points(count))
        values = np.dstack([self._evaluate(function, _along(axis, grid, base)) for base in bases])
        return Band(self._theta.names[axis], grid, values, runs=self._runs[:, axis], ticks=ticks)

    def _parts(self, name: str, shape: tuple[int, ...], columns: slice, title: str) -> list[Panel]:
        """One output, as the first θ varies."""
        theta = self._theta
        middle = self._middle[None]
        function = self.function.select(np.arange(columns.start, columns.stop))
        if len(shape) > 2:
            raise ValueError(
                f"plot draws numbers, curves and maps, and {name!r} has shape {shape}. Call the "
                "posterior, and plot the part that you need."
            )
        name = self._label(name)
        if len(shape) == 2:
            at = f" at {', '.join(_settings(theta, middle[0]))}" if theta.dim else ""
            return [*self._fields(name, at, self._evaluate(function, middle).reshape(3, *shape))]
        labels = [name]
        if not shape and theta.dim:
            band = self._slice(function, 0, 100, middle)
        elif not shape:
            band = Band("", np.zeros(1), self._evaluate(function, middle), ticks=[name])
        else:
            points = middle
            if theta.dim:
                levels = np.arange(min(theta.levels[0], MOST_CURVES), dtype=float)
                points = _along(0, levels if len(levels) else self._span(0, _FAN_CURVES), middle[0])
                labels = [_settings(theta, point)[0] for point in points]
            values = self._evaluate(function, points).swapaxes(1, 2)
            band = Band("index", np.arange(shape[0], dtype=float), values)
        return [replace(band, labels=labels, ylabel=name, title=title)]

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

    def _group_dots(self) -> list[Dots]:
        """Stage I of each output, if there are few enough to see."""
        if not self.groups or self._theta.dim > 1 or len(self.groups[0]) > _MOST_GROUPS:
            return []
        theta, value = self.groups
        half = half_width(self.level) * value.std
        return [Dots("groups", theta.repeat(half.shape[1]), value.mean.ravel(), half.ravel())]


def _along(axis: int, grid: Array, base: Array) -> Array:
    """Points that differ from `base` in one θ."""
    return np.where(np.arange(len(base)) == axis, grid[:, None], base)


def _settings(theta: Layout, point: Array) -> list[str]:
    cells = (c if isinstance(c, str | bool) else f"{c:.4g}" for c in theta.cells(point))
    return list(map("{} = {}".format, theta.names, cells))
