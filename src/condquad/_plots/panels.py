"""Bands, fans and maps."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import matplotlib.pyplot as plt
import numpy as np

from .._types import Array
from .mark import RiskMark

_MOST_MARKS = 500
_DECADES = 100  # the ratio of chances from which they get a log axis
_LEAST_SHOWN = 1e-12


@dataclass(frozen=True)
class Band:
    name: str
    grid: Array
    mean: Array  # (m, k)
    low: Array
    high: Array
    marks: Array  # where the runs are
    ticks: Sequence[str] = ()  # the labels of a θ that has no order


@dataclass(frozen=True)
class Fan:
    """One output: a curve for each of a few θ, or a number against θ."""

    title: str
    band: Band
    labels: Sequence[str]


@dataclass(frozen=True)
class Field:
    title: str
    values: Array  # (a, b)
    colours: str


def plain(text: str) -> str:
    """Users' names stay text: $ would start mathematics, and a leading _ hide a legend entry."""
    return ("\u200b" if text.startswith("_") else "") + text.replace("$", r"\$")


def axes_for(ax: Any, count: int, columns: int, size: tuple[float, float]) -> list[Any]:
    if ax is None:
        rows = -(-count // columns)
        figure = plt.figure(figsize=(size[0] * columns, size[1] * rows), layout="constrained")
        return [figure.add_subplot(rows, columns, i + 1) for i in range(count)]
    given = list(np.ravel(ax))
    if len(given) == 1 and count > 1:  # share out the room that the one panel takes
        rows = -(-count // columns)
        host = given[0]
        host.set_axis_off()
        corners = ((i % columns / columns, 1 - (i // columns + 1) / rows) for i in range(count))
        return [host.inset_axes((x, y, 0.7 / columns, 0.8 / rows)) for x, y in corners]
    if len(given) != count:
        raise ValueError(
            f"ax holds {len(given)} axes, and this plot has {count} panel(s). Give that many."
        )
    return given


def _closed(panel: Any, band: Band) -> Band:
    """An open end is drawn to the edge of the panel, which then keeps to the usual values."""
    values = np.array([band.mean, band.low, band.high])
    closed = np.isfinite(values).all(axis=0)
    if closed.all():
        return band
    finite = values[:, closed] if closed.any() else values[np.isfinite(values)]
    low, high = np.quantile(finite if finite.size else [0], [0.05, 0.95])
    margin = (high - low) / 2 or abs(high) or 1
    panel.set_ylim(low - margin, high + margin)
    mean, below, above = np.clip(values, low - 2 * margin, high + 2 * margin)
    return replace(band, mean=mean, low=below, high=above)


def _draw_band(panel: Any, band: Band, labels: Sequence[str]) -> None:
    band = _closed(panel, band)
    shifts = 0.5 * ((np.arange(len(labels)) + 0.5) / len(labels) - 0.5)
    each = zip(map(plain, labels), shifts, band.mean.T, band.low.T, band.high.T, strict=True)
    for label, shift, mean, low, high in each:
        if band.ticks:  # a line would suggest an order
            bars = [mean - low, high - mean]
            panel.errorbar(band.grid + shift, mean, bars, fmt="o", ms=4, capsize=4, label=label)
        else:
            (line,) = panel.plot(band.grid, mean, label=label)
            panel.fill_between(band.grid, low, high, fc=line.get_color(), alpha=0.25)
    marks = _thinned(band.marks[(band.marks >= band.grid[0]) & (band.marks <= band.grid[-1])])
    if band.ticks:
        slant = {"rotation": 30, "ha": "right"} if sum(map(len, band.ticks)) > 24 else {}
        panel.set_xticks(band.grid, list(map(plain, band.ticks)), **slant)
        panel.set_xlim(band.grid[0] - 0.5, band.grid[-1] + 0.5)
    elif len(marks):
        heights = np.full(len(marks), 0.015)
        place = panel.get_xaxis_transform()
        panel.plot(marks, heights, "|", c="0.5", alpha=0.6, transform=place, label="runs")
    panel.set_xlabel(plain(band.name))


def arrays(ax: Any, parts: Sequence[Fan | Field], title: str) -> Any:
    """A panel for each part."""
    single = len(parts) == 1
    axes = axes_for(ax, len(parts), min(len(parts), 2), (6.4, 4.2) if single else (5.0, 3.6))
    for panel, part in zip(axes, parts, strict=True):
        if isinstance(part, Field):
            image = panel.imshow(part.values, cmap=part.colours, origin="lower", aspect="auto")
            panel.figure.colorbar(image, ax=panel)
            panel.locator_params(integer=True)
            panel.set(xlabel="index_1", ylabel="index_0")
            panel.set_title(plain(part.title), fontsize="small", wrap=True)
        else:
            _draw_band(panel, part.band, part.labels)
            panel.set_ylabel(plain(part.title))
            panel.set_title(title, fontsize="small")
            panel.legend(frameon=False, fontsize="small")
    return axes[0] if single else np.array(axes)


def bands(
    ax: Any,
    slices: Sequence[Band],
    labels: Sequence[str],
    ylabel: str,
    points: Sequence[tuple[Array, Array, Array]],
    title: str,
    chances: bool = False,
) -> Any:
    single = len(slices) == 1
    axes = axes_for(ax, len(slices), min(len(slices), 4), (6.4, 4.2) if single else (3.2, 2.8))
    for panel, band in zip(axes, slices, strict=True):
        _draw_band(panel, band, labels)
        if not single and panel is not axes[0]:
            panel.sharey(axes[0])
    for index, (theta, mean, half) in enumerate(points):
        legend = None if index else "groups"
        axes[0].errorbar(theta, mean, half, fmt=".", c="0.2", lw=0.8, label=legend)
    if chances:
        _log_scale(axes, slices)
    axes[0].set_ylabel(plain(ylabel))
    axes[0].legend(frameon=False, fontsize="small")
    if title:
        axes[0].set_title(title, fontsize="small")
    return axes[0] if single else np.array(axes)


def _log_scale(axes: Sequence[Any], slices: Sequence[Band]) -> None:
    """If the chances span decades."""
    means = np.maximum(np.concatenate([band.mean.ravel() for band in slices]), _LEAST_SHOWN)
    if means.max() > _DECADES * means.min():
        top = max(band.high.max() for band in slices)
        for panel in axes:
            panel.set(yscale="log", ylim=(means.min() / 3, 2 * min(top, 1)))


def distribution(ax: Any, mark: RiskMark) -> Any:
    """A histogram of I over θ, on a log axis so that its tail shows, with a risk measure."""
    (panel,) = axes_for(ax, 1, 1, (6.4, 4.2))
    order = np.argsort(mark.values)
    values, weights = mark.values[order], mark.weights[order] / mark.weights.sum()
    below = np.cumsum(weights) - weights / 2
    marked = np.interp(mark.point, values, below)
    shares = [min(1e-3, marked.min() / 10), 1 - min(1e-3, (1 - marked.max()) / 10)]
    ends = np.r_[np.interp(shares, below, values), mark.point, mark.low, mark.high]
    ends = ends[np.isfinite(ends)]
    masses, edges = np.histogram(values, 40, (ends.min(), ends.max()), weights=weights)
    panel.stairs(masses / np.diff(edges), edges, fill=True, alpha=0.4, label="over θ")
    left, right = panel.get_xlim()
    each = zip(mark.point, mark.low, mark.high, mark.labels, strict=True)
    for number, (point, low, high, label) in enumerate(each):
        colour = f"C{3 + number}"
        panel.axvspan(max(low, left), min(high, right), color=colour, alpha=0.2, lw=0)
        panel.axvline(point, ls=":", color=colour, label=label)
    panel.set(xlabel=plain(mark.output), ylabel="Density", yscale="log", xlim=(left, right))
    panel.set_title(f"{mark.kind}, with 95% interval", fontsize="small")
    panel.legend(frameon=False, fontsize="small", loc="lower left")
    return panel


def maps(
    ax: Any,
    names: Sequence[str],
    labels: Sequence[str],
    first: Array,
    second: Array,
    mean: Array,
    half_width: Array,
    runs: Array,
    percent: str,
) -> Any:
    """`mean` and `half_width` are (second, first, k). Each output gets a row of two maps."""
    axes = np.array(axes_for(ax, 2 * len(labels), 2, (5.0, 3.8))).reshape(-1, 2)
    for j, (row, label) in enumerate(zip(axes, labels, strict=True)):
        width = f"{percent} half-width of {label}"
        layers = ((mean, "viridis", label), (half_width, "magma", width))
        for panel, (values, colours, title) in zip(row, layers, strict=True):
            filled = panel.contourf(first, second, values[..., j], 14, cmap=colours)
            panel.figure.colorbar(filled, ax=panel)
            panel.set(xlabel=plain(names[0]), ylabel=plain(names[1]), title=plain(title))
            panel.set(xlim=first[[0, -1]], ylim=second[[0, -1]])
        row[1].plot(*_thinned(runs).T, ".", c="white", ms=2)
    return axes[0] if len(labels) == 1 else axes


def _thinned(rows: Array) -> Array:
    return rows[:: len(rows) // _MOST_MARKS + 1]


def curves(ax: Any, band: Band, labels: Sequence[str], title: str) -> Any:
    (panel,) = axes_for(ax, 1, 1, (6.4, 4.2))
    _draw_band(panel, band, labels)
    panel.set_ylabel(plain(title))
    panel.locator_params("x", nbins=6)  # prices are long numbers
    if any(labels):
        panel.legend(frameon=False, fontsize="small")
    return panel


def bars(ax: Any, labels: Sequence[str], mean: Array, low: Array, high: Array, title: str) -> Any:
    (panel,) = axes_for(ax, 1, 1, (6.4, max(1 + 0.2 * len(labels), 2.4)))
    names = list(map(plain, labels))
    values = np.array([0 * mean, mean, low, high])
    edge = 1.5 * np.abs(values[np.isfinite(values)]).max(initial=0) or 1  # for an open end
    _, mean, low, high = np.clip(values, -edge, edge)
    panel.barh(range(len(labels)), mean, xerr=[mean - low, high - mean], tick_label=names)
    panel.set(xlabel=plain(title), ylim=(len(labels) - 0.4, -0.6))
    return panel
