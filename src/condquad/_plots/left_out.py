"""Each run's result against its prediction from the other runs."""

from dataclasses import dataclass
from typing import Any

from .._types import Array
from .panels import annotate


@dataclass(frozen=True)
class LeftOutScatter:
    title: str
    results: Array
    predictions: Array
    unit: str

    def draw(self, ax: Any) -> None:
        y = self.results
        ends = [min(y.min(), self.predictions.min()), max(y.max(), self.predictions.max())]
        ax.plot(ends, ends, c="0.5", lw=0.8)
        ax.plot(self.predictions, y, "o", ms=4 if len(y) < 300 else 2, alpha=0.6, mew=0)
        ax.locator_params(nbins=6)
        unit = self.unit
        annotate(ax, f"Predicted from the other {unit}s", f"Result of the {unit}", self.title)
