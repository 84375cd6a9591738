"""An answer that lies at some θ, drawn over the picture of I."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._types import Array
from .panels import annotate


@dataclass(frozen=True)
class Mark:
    kind: str
    point: Array  # (d,), with the ends of its 95% interval
    low: Array
    high: Array
    output: str
    height: float  # of I there


@dataclass(frozen=True)
class RiskMark(Mark):
    """A risk measure's mark, along the values of I, of which it holds a weighted sample."""

    values: Array
    weights: Array
    labels: Sequence[str]  # one for each point

    def draw(self, ax: Any) -> None:
        """A histogram of I over θ, on a log axis so that its tail shows."""
        order = np.argsort(self.values)
        values, weights = self.values[order], self.weights[order] / self.weights.sum()
        below = np.cumsum(weights) - weights / 2
        marked = np.interp(self.point, values, below)
        shares = [min(1e-3, marked.min() / 10), 1 - min(1e-3, (1 - marked.max()) / 10)]
        ends = np.r_[np.interp(shares, below, values), self.point, self.low, self.high]
        ends = ends[np.isfinite(ends)]
        masses, edges = np.histogram(values, 40, (ends.min(), ends.max()), weights=weights)
        ax.stairs(masses / np.diff(edges), edges, fill=True, alpha=0.4, label="over θ")
        left, right = ax.get_xlim()
        each = zip(self.point, self.low, self.high, self.labels, strict=True)
        for number, (point, low, high, label) in enumerate(each):
            colour = f"C{3 + number}"
            ax.axvspan(max(low, left), min(high, right), color=colour, alpha=0.2, lw=0)
            ax.axvline(point, ls=":", color=colour, label=label)
        ax.set(yscale="log", xlim=(left, right))
        annotate(ax, self.output, "Density", f"{self.kind}, with 95% interval")
        ax.legend(frameon=False, fontsize="small", loc="lower left")


def draw_mark(axes: Any, mark: Mark, names: Sequence[str], is_alone: bool) -> None:
    """Draw the mark on each panel that has θ along an axis.

    `is_alone` says that they show the mark's output alone.
    """
    label = f"{mark.kind}, with 95% interval"
    style = {"color": "tab:red", "zorder": 3}
    for panel in np.ravel(axes):
        across, up = (
            names.index(name) if name in names else None
            for name in (panel.get_xlabel(), panel.get_ylabel())
        )
        if across is None:
            continue
        if up is not None:
            low = mark.low[[across, up]]
            high = mark.high[[across, up]]
            panel.fill_between([low[0], high[0]], low[1], high[1], alpha=0.4, **style)
            panel.plot(*mark.point[[across, up]], "*", ms=11, mec="white", label=label, **style)
        else:
            panel.axvspan(mark.low[across], mark.high[across], alpha=0.15, lw=0, **style)
            panel.axvline(mark.point[across], ls=":", lw=1, label=label, **style)
            if is_alone:
                panel.plot(mark.point[across], mark.height, "o", ms=4, **style)
        if panel.get_legend() or (up is not None and panel is np.ravel(axes)[0]):
            panel.legend(frameon=up is not None, fontsize="small")
