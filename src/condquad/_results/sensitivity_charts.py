"""Sobol indices and one-way changes, arranged for their plots."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from .._plots import panels, sensitivity
from .._text import printable
from .._types import Array
from .labels import SUMMARIES, Labels

_MOST_PANELS = 12
_MOST_BARS = 30
_MOST_CURVES = 10  # more would repeat their colours


def _by_name(columns: Labels) -> tuple[list[str], Labels, Array]:
    """The inputs; the other labels, each (cases,); and mean, low and high, (3, cases, inputs)."""
    names = np.atleast_1d(columns["name"])
    count = names.shape[-1] if len(set(names.flat)) > 1 else 1
    tables = {key: column.reshape(-1, count) for key, column in columns.items()}
    mean, _, low, high = (tables.pop(key) for key in SUMMARIES)
    inputs = [printable(name) for name in tables.pop("name")[0]]
    return inputs, {key: own[:, 0] for key, own in tables.items()}, np.array([mean, low, high])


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
        [text(k, own[i]) for k, own in labels.items() if own[i] is not None] for i in range(count)
    )
    return [printable(", ".join(row)) for row in rows]


def indices_chart(first: Labels, total: Labels, ax: Any, level: float) -> Any:
    """Curves, if the cases differ in one number and perhaps in their output. Otherwise bars."""
    names, labels, alone = _by_name(first)
    values = np.array([alone, _by_name(total)[2]])
    order = np.argsort(-values[1, 0].max(axis=0), kind="stable")
    varying = [key for key, own in labels.items() if len(set(own)) > 1 and key != "output"]
    along = varying[0] if len(varying) == 1 and labels[varying[0]].dtype.kind in "if" else None
    if along is None or len(set(labels[along])) < 4:
        shown = order[:_MOST_BARS]
        titles = _titles(labels, values.shape[2])
        return sensitivity.paired_bars(
            ax, [names[j] for j in shown], values[..., shown], titles, level
        )
    shown = order[:_MOST_CURVES]
    grid = labels.pop(along)
    outputs = labels.get("output", np.zeros(len(grid)))
    cases = [np.flatnonzero(outputs == output) for output in dict.fromkeys(outputs)]
    titles = _titles({k: own[[rows[0] for rows in cases]] for k, own in labels.items()}, len(cases))
    bands = []
    for rows in (rows[np.argsort(grid[rows])] for rows in cases):
        for mean, low, high in values[:, :, rows][..., shown]:
            bands.append(panels.Band(printable(along), grid[rows], mean, low, high, grid[:0]))
    return sensitivity.index_curves(ax, bands, [names[j] for j in shown], titles, level)


def tornado_chart(
    low: Labels,
    high: Labels,
    baseline: Array,
    points: Mapping[str, tuple[float, float]],
    ax: Any,
    level: float,
) -> Any:
    names, labels, at_low = _by_name(low)
    values = np.array([at_low, _by_name(high)[2]])
    titles = _titles(labels, len(baseline))
    each = zip(names, points.values(), strict=True)
    ticks = [f"{name} ({start:.3g} to {end:.3g})" for name, (start, end) in each]
    return sensitivity.tornadoes(ax, ticks, values, baseline, titles, level, _MOST_BARS)
