"""Horizontal bars with their intervals: one for each name, or a pair, as in a tornado."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._types import Array
from .panels import annotate, draw, plain

_WHISKERS = {"ecolor": "0.15", "elinewidth": 0.9, "capsize": 2}


@dataclass(frozen=True)
class Bars:
    names: Sequence[str]
    values: Array  # (1 or 2, 3, names): the mean, and the ends of its interval
    xlabel: str
    labels: Sequence[str] = ()  # of a pair
    title: str = ""
    baseline: float = 0.0  # from which they start

    def draw(self, ax: Any) -> None:
        rows = np.arange(len(self.names))
        lengths = self.values - self.baseline
        edge = 1.5 * np.abs(lengths[np.isfinite(lengths)]).max(initial=0) or 1  # for an open end
        lengths = np.clip(lengths, -edge, edge)
        # Two bars on one side share their row, so that neither hides the other.
        shared = (np.sign(lengths[:, 0]).prod(axis=0) >= 0) & bool(self.labels)
        for number, (mean, low, high) in enumerate(lengths):
            places = rows + 0.38 * (number - 0.5) * shared
            label = self.labels[number] if self.labels else None
            style = {"xerr": [mean - low, high - mean], "error_kw": _WHISKERS, "label": label}
            ax.barh(places, mean, 0.74 / (1 + shared), self.baseline, **style)
        ax.axvline(self.baseline, color="0.15", lw=0.9)
        ax.locator_params("x", nbins=6)
        ax.set_yticks(rows, list(map(plain, self.names)))
        ax.set_ylim(len(rows) - 0.4 + 0.6 * bool(self.labels), -0.6)  # with room for a legend
        annotate(ax, self.xlabel, "", self.title)
        if self.labels:
            ax.legend(frameon=False, fontsize="small", loc="lower right", ncols=2, borderaxespad=0)


def draw_bars(ax: Any, panels: Sequence[Bars]) -> Any:
    row = 0.36 if panels[0].labels else 0.2
    return draw(ax, panels, height=1.7 + row * len(panels[0].names))
