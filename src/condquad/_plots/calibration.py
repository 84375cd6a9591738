"""An input's prior and posterior."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._types import Array
from .panels import plain

_BINS = 40
_STYLES: tuple[dict[str, Any], ...] = (
    {"color": "0.6", "label": "prior"},
    {"color": "C0", "alpha": 0.7, "label": "posterior"},
)


@dataclass(frozen=True)
class PriorAndPosterior:
    name: str
    prior: Array  # draws
    posterior: Array
    ticks: Sequence[str]  # the labels that the draws number, if any

    def draw(self, ax: Any) -> None:
        both = (self.prior, self.posterior)
        values = np.arange(len(self.ticks)) if self.ticks else np.unique(both)
        ax.set_xlabel(plain(self.name))
        if self.ticks or len(values) <= _BINS:
            width = 0.4 * np.diff(values).min()
            for draws, side, style in zip(both, (-0.5, 0.5), _STYLES, strict=True):
                ax.bar(values + side * width, (draws == values[:, None]).mean(1), width, **style)
            if self.ticks:
                ax.set_xticks(values, list(map(plain, self.ticks)))
            ax.set_ylabel("Chance")
            return
        # Each has its own bins and height, since a posterior may be far the narrower.
        for draws, tail, style in zip(both, (0.01, 0.001), _STYLES, strict=True):
            counts, edges = np.histogram(draws, _BINS, tuple(np.quantile(draws, [tail, 1 - tail])))
            ax.stairs(counts / counts.max(), edges, fill=draws is self.posterior, lw=1.2, **style)
        ax.set(yticks=[], ylim=(0, 1.4), ylabel="Density over its peak")
