"""A calibration as a table and as a picture."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from .._arrays.layout import Layout
from .._arrays.outputs import arrays_of
from .._types import Array, Indices

if TYPE_CHECKING:
    import pandas as pd

    from .._plots.calibration import Comparison

_MOST_INPUTS = 24
_MOST_OUTPUTS = 8


class Predictive(NamedTuple):
    outputs: Layout
    columns: Indices  # the k of them that count
    draws: Array  # (n, k)
    observed: Array | None  # (k,)

    def comparisons(self) -> Iterator["Comparison"]:
        """One for each array, and one for all the single numbers that were observed."""
        from .._plots.calibration import Comparison

        band = np.quantile(self.draws, [0.025, 0.5, 0.975], axis=0)
        numbers: list[int] = []
        for name, shape, where in arrays_of(self.outputs):
            own = np.flatnonzero((where.start <= self.columns) & (self.columns < where.stop))
            own = own[np.argsort(self.columns[own])]
            if not shape:
                numbers += own.tolist()
            elif own.size:
                data = None if self.observed is None else self.observed[own]
                yield Comparison(name, self.columns[own] - where.start, band[:, own], data)
        if self.observed is None or not numbers:
            return
        names = [self.outputs.names[j] for j in self.columns[numbers]]
        shown = np.vstack([band, self.observed])[:, numbers]
        if names[1:]:  # which may have any units
            shown = (shown - shown[1]) / self.draws[:, numbers].std(axis=0)
        title = "Predictive stds" if names[1:] else names[0]
        yield Comparison(title, np.arange(len(names)), shown[:3], shown[3], names)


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
    from .._plots.calibration import Marginal, draw

    labels = dict(layout.labels)
    marginals = [
        Marginal(layout.names[j], prior[:, j], posterior[:, j], list(map(str, labels.get(j, ()))))
        for j in _inputs(layout, prior).tolist()
    ]
    comparisons = list(predictive.comparisons())
    if len(marginals) > _MOST_INPUTS or len(comparisons) > _MOST_OUTPUTS:
        raise ValueError(
            f"plot draws up to {_MOST_INPUTS} inputs and {_MOST_OUTPUTS} outputs. Use to_frame(), "
            "or plot the part of sample() that you need."
        )
    return draw(ax, marginals, comparisons)
