"""A calibration as a table and as a picture."""

from collections.abc import Iterator
from math import prod
from typing import TYPE_CHECKING, Any

import numpy as np

from .._arrays.layout import Layout
from .._arrays.outputs import arrays_of, shape_of
from .._estimates.labels import SUMMARIES, Labels, output_labels
from .._plots.band import Band, Dots
from .._plots.calibration import PriorAndPosterior
from .._plots.panels import Panel, axes_with_full_rows, draw
from .._types import Array, Indices
from .._uncertainty.uncertain import Uncertain
from .error_model import ErrorModel
from .records import FEWEST_IN_CURVE, Axis

if TYPE_CHECKING:
    import pandas as pd

_MOST_INPUTS = 24
_MOST_OUTPUTS = 8
_LONG_RECORD = 100  # values, from which a curve gets the full width


def _axes(model: ErrorModel | None) -> dict[int, Axis]:
    """The labels of each curve, by its first output, if there is one for each of its outputs."""
    records = model.data.records if model else []
    return {
        int(record.outputs[0]): record.axis
        for record in records
        if record.axis and len(record.axis.labels) == len(record.outputs)
    }


def labels(outputs: Layout, model: ErrorModel | None) -> Labels:
    """The labels of the outputs, with the observations' own along each curve that has some."""
    columns = output_labels(outputs)
    for first, axis in _axes(model).items():
        name = (
            f"{axis.name} of the observation" if axis.name in (*columns, *SUMMARIES) else axis.name
        )
        if len(axis.labels) == outputs.dim:
            return {name: axis.labels.reshape(shape_of(outputs))}
        if outputs.form == "dict":
            column = columns.setdefault(name, np.full(outputs.dim, None))
            is_date = axis.labels.dtype.kind == "M"
            cells = axis.labels.astype("M8[us]") if is_date else axis.labels
            column[first : first + len(cells)] = cells.tolist()
    return columns


def bands(outputs: Layout, predictive: Uncertain, model: ErrorModel | None) -> list[Band]:
    """For each array its band and its residuals, and one band for all the observed numbers."""
    ends = np.array([predictive.mean, *predictive.interval(0.95)])
    columns = model.data.columns[model.data.take] if model else np.empty(0, np.intp)
    observed = model.data.values if model else np.empty(0)
    label = "95% predictive band" if model else "95% band of f"
    panels, numbers = [], []
    for name, shape, where in arrays_of(outputs):
        rows = np.flatnonzero((where.start <= columns) & (columns < where.stop))
        if not shape:
            numbers += rows.tolist()
        if not shape or (model and not rows.size):
            continue
        axis = _axes(model).get(where.start) or Axis("position", np.arange(prod(shape)))
        at = axis.labels[columns[rows] - where.start]
        dots = [Dots("observed", at, observed[rows])] if model else []
        ticks = (
            list(map(str, axis.labels)) if len(axis.labels) < 4 and axis.name == "position" else []
        )
        xlabel = "" if ticks else axis.name
        panels.append(
            Band(xlabel, axis.labels, ends[:, where, None], [label], name, ticks=ticks, dots=dots)
        )
        if model and len(rows) >= FEWEST_IN_CURVE:
            residuals = (observed - model.fitted)[rows] / model.stds[rows]
            usual = np.multiply.outer([0, -1.96, 1.96], np.ones((len(axis.labels), 1)))
            title = f"Residuals of {name}, in stds"
            panels.append(
                Band(xlabel, axis.labels, usual, (), title, dots=[Dots("", at, residuals)])
            )
    if numbers:
        panels.append(_of_numbers(outputs, predictive, columns[numbers], observed[numbers]))
    return panels


def _of_numbers(outputs: Layout, predictive: Uncertain, columns: Indices, observed: Array) -> Band:
    """Several numbers may have any units, so each is then shown in its own predictive stds."""
    distinct, at = np.unique(columns, return_inverse=True)
    names = [outputs.names[j] for j in distinct]
    value = predictive[distinct]
    ends = np.array([value.mean, *value.interval(0.95)])
    if names[1:]:
        unit = value.std + np.finfo(float).tiny
        ends, observed = (ends - value.mean) / unit, (observed - value.mean[at]) / unit[at]
    title = "Predictive stds" if names[1:] else names[0]
    grid = np.arange(len(names), dtype=float)
    dots = [Dots("observed", grid[at], observed)]
    return Band("", grid, ends[..., None], ["95% predictive band"], title, ticks=names, dots=dots)


def _inputs(layout: Layout, prior: Array) -> Indices:
    """The columns that vary, less f's own randomness."""
    shown = np.ptp(prior, axis=0) > 0
    for _, columns in layout.parts() if layout.form == "dict" else ():
        shown[columns] &= columns.start not in dict(layout.random)
    return np.flatnonzero(shown)


def _quantities(layout: Layout, prior: Array, posterior: Array) -> Iterator[tuple[str, Array]]:
    """Names, and draws of both, (2, n). A label has a quantity of its own, which is 0 or 1."""
    labels = dict(layout.labels)
    for j in _inputs(layout, prior).tolist():
        both = np.array([prior[:, j], posterior[:, j]])
        if j not in labels:
            yield layout.names[j], both
        for number, label in enumerate(labels.get(j, ())):
            yield f"{layout.names[j]}={label}", (both == number).astype(float)


def frame(layout: Layout, prior: Array, posterior: Array, level: float) -> "pd.DataFrame":
    import pandas as pd

    rows = []
    for name, both in _quantities(layout, prior, posterior):
        before, after = np.quantile(both, [0.5 - level / 2, 0.5 + level / 2], 1, method="nearest").T
        rows.append([name, both[1].mean(), both[1].std(), *after, *before])
    columns = ["input", "mean", "std", "low", "high", "prior_low", "prior_high"]
    return pd.DataFrame(rows, columns=columns)


def picture(ax: Any, layout: Layout, prior: Array, posterior: Array, bands: list[Band]) -> Any:
    labels = dict(layout.labels)
    marginals = [
        PriorAndPosterior(
            layout.names[j], prior[:, j], posterior[:, j], list(map(str, labels.get(j, ())))
        )
        for j in _inputs(layout, prior).tolist()
    ]
    if len(marginals) > _MOST_INPUTS or len(bands) > 2 * _MOST_OUTPUTS:
        raise ValueError(
            f"plot draws up to {_MOST_INPUTS} inputs and {_MOST_OUTPUTS} outputs. Use to_frame(), "
            "or plot the part of sample() that you need."
        )
    panels: list[Panel] = [*marginals, *bands]
    if ax is None and any(len(band.grid) > _LONG_RECORD for band in bands):
        ax = axes_with_full_rows(len(marginals), len(bands))
    axes = np.ravel(draw(ax, panels, columns=2 if len(panels) == 4 else 3))
    axes[0].legend(frameon=False, fontsize="small", loc="upper right", ncols=2)
    return axes
