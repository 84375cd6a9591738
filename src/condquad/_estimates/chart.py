"""Tables of estimates as curves or as bars."""

from datetime import datetime
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._plots.band import Band
from .._plots.bars import Bars, draw_bars
from .._plots.panels import MOST_CURVES, draw
from .._text import printable
from .._types import Array
from .labels import SUMMARIES, Labels

_MOST_BARS = 200
_MOST_PAIRS = 30
_MOST_PANELS = 12
_ORDERS = ("first order", "total")
_POINTS = ("input at its 2.5% point", "input at its 97.5% point")


def chart(columns: Labels, ax: Any, title: str) -> Any:
    """Curves run along a first axis that has numbers for labels. Anything else gets bars."""
    shape = columns["mean"].shape
    if len(shape) > 2 or columns["mean"].dtype == object:
        raise ValueError("plot draws numbers with up to two axes. Pick a part, as in estimate[0].")
    tables = {name: column.reshape(*shape[:1] or (1,), -1) for name, column in columns.items()}
    values = _pop_summaries(tables)
    mean = values[0]
    across = [name for name, column in tables.items() if (column[:1] != column).any()]
    if len(across) == 2 and "index" in across:  # the other holds the same entries' own labels
        across.remove("index")
        del tables["index"]
        tables[across[0]] = _typed(tables[across[0]])

    def label(at: tuple[int, int], names: list[str]) -> str:
        cells = ((name, tables[name][at]) for name in names)
        texts = (
            c if isinstance(c, str) else f"{name} = {c:,.10g}" for name, c in cells if c is not None
        )
        return printable(", ".join(texts))

    others = [name for name in tables if name not in across]
    if len(across) == 1 and tables[across[0]].dtype.kind in "ifM":
        rows = np.argsort(grid := tables[across[0]][:, 0])
        shown = np.sort(np.argsort(-np.fmax.reduce(mean), kind="stable")[:MOST_CURVES])
        if len(shown) < mean.shape[1]:
            title += f": the highest {len(shown)}"
        labels = [label((0, j), others) for j in shown]
        values = values[:, rows][..., shown]
        return draw(ax, [Band(printable(across[0]), grid[rows], values, labels, title)])
    if mean.size > _MOST_BARS:
        title += f": the first {_MOST_BARS}"
    varying = [
        name for name, column in tables.items() if (column != column.flat[0]).any()
    ] or others[-1:]
    names = [label(divmod(at, mean.shape[1]), varying) for at in range(min(mean.size, _MOST_BARS))]
    return draw_bars(ax, [Bars(names, values.reshape(1, 3, -1)[..., :_MOST_BARS], title)])


def _typed(column: NDArray[Any]) -> NDArray[Any]:
    """A column of objects as numbers or dates, if it holds those."""
    return np.array(column.tolist(), "M8[us]" if isinstance(column.flat[0], datetime) else None)


def _pop_summaries(tables: Labels) -> Array:
    """The mean and the ends of its interval, along a new first axis."""
    mean, _, low, high = (tables.pop(name) for name in SUMMARIES)
    return np.array([mean, low, high])


def _by_case(columns: Labels, key: str) -> tuple[list[str], Labels, Array]:
    """The cases of a `Paired` table, whose column `key` tells the two apart.

    It gives the inputs; the other labels, each (cases,); and the values, (cases, 2, 3, inputs).
    """
    count = columns["name"].shape[-2] if len(set(columns["name"].flat)) > 1 else 1
    tables = {name: column.reshape(-1, count, 2) for name, column in columns.items() if name != key}
    values = _pop_summaries(tables).transpose(1, 3, 0, 2)
    inputs = [printable(name) for name in tables.pop("name")[0, :, 0]]
    return inputs, {name: column[:, 0, 0] for name, column in tables.items()}, values


def _titles(labels: Labels, count: int) -> list[str]:
    if count > _MOST_PANELS:
        raise ValueError(
            f"plot draws up to {_MOST_PANELS} panels, and this needs {count:,}. Ask for one "
            "output, with posterior[name], and for θ that vary along one parameter."
        )

    def text(key: str, cell: Any) -> str:
        if key == "output":
            return str(cell)
        return f"{key} = {cell}" if isinstance(cell, str) else f"{key} = {cell:.6g}"

    rows = (
        [text(k, column[i]) for k, column in labels.items() if column[i] is not None]
        for i in range(count)
    )
    return [printable(", ".join(row)) for row in rows]


def indices_chart(columns: Labels, ax: Any, level: float) -> Any:
    """Curves, if the cases differ in one number and perhaps in their output. Otherwise bars."""
    names, labels, values = _by_case(columns, "order")
    varying = [key for key, column in labels.items() if len(set(column)) > 1 and key != "output"]
    along = varying[0] if len(varying) == 1 and labels[varying[0]].dtype.kind in "if" else ""
    as_curves = along and len(set(labels[along])) >= 4
    order = np.argsort(-np.fmax.reduce(values[:, 1, 0]), kind="stable")
    shown = order[: MOST_CURVES if as_curves else _MOST_PAIRS]
    names = [names[j] for j in shown]
    values = values[..., shown]
    share = f"Share of the variance, with {100 * level:g}% interval"
    if not as_curves:
        cases = zip(values, _titles(labels, len(values)), strict=True)
        axes = draw_bars(ax, [Bars(names, case, share, _ORDERS, title) for case, title in cases])
        for each in np.ravel(axes):
            each.set_xlim(0, 1.02)
        return axes
    grid = labels.pop(along)
    outputs = labels.get("output", np.zeros(len(grid)))
    curves = [np.flatnonzero(outputs == output) for output in dict.fromkeys(outputs)]
    firsts = [rows[0] for rows in curves]
    titles = _titles({key: column[firsts] for key, column in labels.items()}, len(curves))
    bands = []
    for rows, title in zip(curves, titles, strict=True):
        rows = rows[np.argsort(grid[rows])]
        for kind, curve in zip(_ORDERS, values[rows].transpose(1, 2, 0, 3), strict=True):
            heading = f"{title}: {kind}" if title else kind
            bands.append(Band(printable(along), grid[rows], curve, names, share, heading))
    axes = draw(ax, bands)
    for each in axes:
        each.set_ylim(-0.02, 1.02)
    return axes


def _range_of(low: float, high: float) -> str:
    """A range as text, to three digits or as many as tell the ends apart.

    Thousands are written out.
    """
    digits = next((n for n in range(3, 9) if f"{low:.{n}g}" != f"{high:.{n}g}"), 3)
    rounded = (float(f"{end:.{digits}g}") for end in (low, high))
    return " to ".join(f"{end:,.{max(digits, 7)}g}" for end in rounded)


def tornado_chart(columns: Labels, baselines: Array, ax: Any, level: float) -> Any:
    """Draw a tornado for each output, with the widest swing on top."""
    held = columns.pop("value").reshape(len(baselines), -1, 2)[0]
    names, labels, values = _by_case(columns, "point")
    ticks = [f"{name} ({_range_of(*ends)})" for name, ends in zip(names, held, strict=True)]
    xlabel = f"Mean with one input held, with {100 * level:g}% interval"
    panels = []
    for case, title, baseline in zip(values, _titles(labels, len(values)), baselines, strict=True):
        swings = np.ptp(np.vstack([case[:, 0], np.full(len(names), baseline)]), axis=0)
        shown = np.argsort(-swings, kind="stable")[:_MOST_PAIRS]
        widest = [ticks[j] for j in shown]
        panels.append(Bars(widest, case[..., shown], xlabel, _POINTS, title, baseline))
    return draw_bars(ax, panels)
