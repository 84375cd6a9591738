"""A calibration as a table and as a picture."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from .._arrays.layout import Layout
from .._arrays.outputs import arrays_of
from .._plots.band import Band, Dots
from .._plots.calibration import Marginal
from .._plots.panels import Panel, draw
from .._types import Array, Indices

if TYPE_CHECKING:
    import pandas as pd

_MOST_INPUTS = 24
_MOST_OUTPUTS = 8


class Predictive(NamedTuple):
    outputs: Layout
    columns: Indices  # the k of them that count
    draws: Array  # (n, k)
    observed: Array | None  # (k,)

    def bands(self) -> Iterator[Band]:
        """One for each array, and one for all the single numbers that were observed."""
        rows = np.quantile(self.draws, [0.5, 0.025, 0.975], axis=0)
        if self.observed is not None:
            rows = np.vstack([rows, self.observed])
        numbers: list[int] = []
        for name, shape, where in arrays_of(self.outputs):
            inside = np.flatnonzero((where.start <= self.columns) & (self.columns < where.stop))
            inside = inside[np.argsort(self.columns[inside])]
            at = self.columns[inside] - where.start
            if not shape:
                numbers += inside.tolist()
            elif inside.size:
                yield _band(name, at, rows[:, inside], list(map(str, at)) if len(at) < 4 else [])
        if self.observed is None or not numbers:
            return
        names = [self.outputs.names[j] for j in self.columns[numbers]]
        rows = rows[:, numbers]
        if names[1:]:  # which may have any units
            rows = (rows - rows[0]) / self.draws[:, numbers].std(axis=0)
        title = "Predictive stds" if names[1:] else names[0]
        yield _band(title, np.arange(len(names)), rows, names)


def _band(name: str, at: Indices, rows: Array, ticks: list[str]) -> Band:
    """`rows` are the median, the ends of the band, and then any observations."""
    grid = at.astype(float)
    dots = [Dots("observed", grid, observed) for observed in rows[3:]]
    label = "95% predictive band" if dots else "95% band of f"
    xlabel = "" if ticks else "index"
    return Band(xlabel, grid, rows[:3, :, None], [label], name, ticks=ticks, dots=dots)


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


def picture(ax: Any, layout: Layout, prior: Array, posterior: Array, predictive: Predictive) -> Any:
    labels = dict(layout.labels)
    marginals = [
        Marginal(layout.names[j], prior[:, j], posterior[:, j], list(map(str, labels.get(j, ()))))
        for j in _inputs(layout, prior).tolist()
    ]
    bands = list(predictive.bands())
    if len(marginals) > _MOST_INPUTS or len(bands) > _MOST_OUTPUTS:
        raise ValueError(
            f"plot draws up to {_MOST_INPUTS} inputs and {_MOST_OUTPUTS} outputs. Use to_frame(), "
            "or plot the part of sample() that you need."
        )
    panels: list[Panel] = [*marginals, *bands]
    axes = np.ravel(draw(ax, panels, columns=2 if len(panels) == 4 else 3))
    axes[0].legend(frameon=False, fontsize="small")
    return axes
