"""Each input's prior and posterior, and the data inside the predictive band."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._types import Array, Indices
from .panels import axes_for, plain

_BINS = 40
_STYLES: tuple[dict[str, Any], ...] = (
    {"color": "0.75", "label": "prior"},
    {"color": "C0", "alpha": 0.7, "label": "posterior"},
)


@dataclass(frozen=True)
class Marginal:
    name: str
    prior: Array  # draws
    posterior: Array
    ticks: Sequence[str]  # the labels that the draws number, if any


@dataclass(frozen=True)
class Comparison:
    name: str
    at: Indices
    band: Array  # (3, k): the low end, the median and the high end
    observed: Array | None
    ticks: Sequence[str] = ()  # the names of outputs that have no order


def draw(ax: Any, marginals: Sequence[Marginal], comparisons: Sequence[Comparison]) -> Any:
    count = len(marginals) + len(comparisons)
    axes = axes_for(ax, count, 2 if count == 4 else min(count, 3), (3.6, 2.8))
    for panel, marginal in zip(axes, marginals, strict=False):
        _draw_marginal(panel, marginal)
    for panel, comparison in zip(axes[len(marginals) :], comparisons, strict=True):
        _draw_comparison(panel, comparison)
    axes[0].legend(frameon=False, fontsize="small")
    return np.array(axes)


def _draw_marginal(panel: Any, marginal: Marginal) -> None:
    both = (marginal.prior, marginal.posterior)
    values = np.arange(len(marginal.ticks)) if marginal.ticks else np.unique(both)
    panel.set_xlabel(plain(marginal.name))
    if marginal.ticks or len(values) <= _BINS:
        width = 0.4 * np.diff(values).min()
        for draws, side, style in zip(both, (-0.5, 0.5), _STYLES, strict=True):
            panel.bar(values + side * width, (draws == values[:, None]).mean(1), width, **style)
        if marginal.ticks:
            panel.set_xticks(values, list(map(plain, marginal.ticks)))
        panel.set_ylabel("Chance")
        return
    # Each has its own bins and height, since a posterior may be far the narrower.
    for draws, tail, style in zip(both, (0.01, 0.001), _STYLES, strict=True):
        counts, edges = np.histogram(draws, _BINS, tuple(np.quantile(draws, [tail, 1 - tail])))
        panel.stairs(counts / counts.max(), edges, fill=True, lw=0.8, ec=style["color"], **style)
    panel.set(yticks=[], ylim=(0, 1.3), ylabel="Density over its peak")


def _draw_comparison(panel: Any, comparison: Comparison) -> None:
    at = comparison.at
    low, median, high = comparison.band
    label = "95% band of f" if comparison.observed is None else "95% predictive band"
    if comparison.ticks or len(at) < 4:
        panel.errorbar(at, median, [median - low, high - median], fmt="_", capsize=6, label=label)
        panel.set_xticks(at, list(map(plain, comparison.ticks or list(map(str, at)))))
        panel.set_xlim(at[0] - 0.5, at[-1] + 0.5)
    else:
        panel.plot(at, median)
        panel.fill_between(at, low, high, alpha=0.25, label=label)
        panel.set_xlabel("index")
        panel.locator_params("x", integer=True)
    if comparison.observed is not None:
        size = 4 if len(at) < 100 else 1
        panel.plot(at, comparison.observed, "o", c="0.15", ms=size, label="observed")
    panel.set_ylabel(plain(comparison.name))
    panel.margins(y=0.2)
    panel.legend(frameon=False, fontsize="small")
