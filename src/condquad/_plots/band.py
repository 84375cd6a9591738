"""Curves with their intervals."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from .._types import Array
from .panels import annotate, plain, thinned

_DECADES = 100  # the ratio of chances from which they get a log axis
_LEAST_SHOWN = 1e-12


class Dots(NamedTuple):
    label: str
    x: Array
    y: Array
    half_width: Array | None = None


@dataclass(frozen=True)
class Band:
    xlabel: str
    grid: Array
    values: Array  # (3, m, k): the mean, and the ends of its interval
    labels: Sequence[str] = ()  # of the k curves. With none there is no legend
    ylabel: str = ""
    title: str = ""
    runs: Array | None = None  # where they lie along the grid
    ticks: Sequence[str] = ()  # the labels of a grid that has no order
    dots: Sequence[Dots] = ()

    def draw(self, ax: Any) -> None:
        grid = self.grid
        curves = _closed(ax, self.values).T
        shifts = 0.5 * ((np.arange(len(curves)) + 0.5) / len(curves) - 0.5)
        for number, (mean, low, high) in enumerate(curves.swapaxes(1, 2)):
            label = plain(self.labels[number]) if self.labels else None
            if self.ticks:  # a line would suggest an order
                bars = [mean - low, high - mean]
                ax.errorbar(grid + shifts[number], mean, bars, fmt="o", capsize=4, label=label)
            else:
                (line,) = ax.plot(grid, mean, label=label)
                ax.fill_between(grid, low, high, fc=line.get_color(), alpha=0.25)
        for dots in self.dots:
            style = {"fmt": ".", "ms": 6 if len(dots.x) < 100 else 2, "c": "0.15", "zorder": 3}
            ax.errorbar(dots.x, dots.y, dots.half_width, lw=0.8, label=dots.label, **style)
        self._draw_x_axis(ax)
        annotate(ax, self.xlabel, self.ylabel, self.title)
        if any(self.labels):
            ax.legend(frameon=False, fontsize="small")

    def _draw_x_axis(self, ax: Any) -> None:
        grid = self.grid
        if self.ticks:
            slant = {"rotation": 30, "ha": "right"} if sum(map(len, self.ticks)) > 24 else {}
            ax.set_xticks(grid, list(map(plain, self.ticks)), **slant)
            ax.set_xlim(grid[0] - 0.5, grid[-1] + 0.5)
            return
        if grid.dtype.kind == "M":
            from matplotlib.dates import ConciseDateFormatter

            ax.xaxis.set_major_formatter(ConciseDateFormatter(ax.xaxis.get_major_locator()))  # type: ignore[no-untyped-call]
        elif ax.get_xscale() == "linear":  # few ticks, as prices are long numbers
            ax.locator_params("x", nbins=6, integer=not (grid % 1).any())
        if self.runs is not None and len(self.runs):
            runs = thinned(self.runs[(self.runs >= grid[0]) & (self.runs <= grid[-1])])
            heights = np.full(len(runs), 0.015)
            place = ax.get_xaxis_transform()
            ax.plot(runs, heights, "|", c="0.5", alpha=0.6, transform=place, label="runs")


def _closed(ax: Any, values: Array) -> Array:
    """An open end is drawn to the edge of the panel, which then keeps to the usual values."""
    closed = np.isfinite(values).all(axis=0)
    if closed.all():
        return values
    finite = values[:, closed] if closed.any() else values[np.isfinite(values)]
    low, high = np.quantile(finite if finite.size else [0], [0.05, 0.95])
    margin = (high - low) / 2 or abs(high) or 1
    ax.set_ylim(low - margin, high + margin)
    return np.asarray(np.clip(values, low - 2 * margin, high + 2 * margin))


def share_y(axes: Any, bands: Sequence[Band], chances: bool) -> None:
    """Chances that span decades get a log axis, which stops where the runs can no longer tell."""
    first, *others = np.ravel(axes)
    for ax in others:
        ax.sharey(first)
    mean, _, high = np.hstack([band.values.reshape(3, -1) for band in bands])
    mean = np.maximum(mean, max(high.min() / _DECADES, _LEAST_SHOWN))
    if chances and mean.max() > _DECADES * mean.min():
        first.set(yscale="log", ylim=(mean.min() / 3, 2 * min(high.max(), 1)))
