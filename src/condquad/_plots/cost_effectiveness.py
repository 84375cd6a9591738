"""The cost-effectiveness plane, the acceptability curves and their frontier."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import matplotlib.pyplot as plt
import numpy as np

from .._types import Array, Indices
from .panels import MOST_CURVES, axes_for, plain

_MOST_DOTS = 2000


@dataclass(frozen=True)
class Plane:
    """Increments over the reference."""

    effects: Array  # (n, k)
    costs: Array
    means: Array  # (2, k)
    frontier: Sequence[int]
    reference: int
    price: float


@dataclass(frozen=True)
class Curves:
    prices: Array
    mean: Array  # (prices, k)
    low: Array
    high: Array
    best: Indices  # by mean net benefit


def draw(ax: Any, names: Sequence[str], plane: Plane, curves: Curves, level: float) -> Any:
    """An option has one colour in every panel."""
    axes = axes_for(ax, 3, 3, (4.6, 4.0))
    names = list(map(plain, names))
    colours: list[Any] = [f"C{j}" for j in range(len(names))]
    if len(names) > MOST_CURVES:
        colours = list(plt.get_cmap("turbo")(np.linspace(0, 1, len(names))))
    _draw_plane(axes[0], plane, names, colours)
    everywhere = np.ones(curves.mean.shape, bool)
    where_best = curves.best[:, None] == np.arange(len(names))
    titles = ("Acceptability curves", "Frontier: the best option on average")
    for panel, shown, title in zip(axes[1:], (everywhere, where_best), titles, strict=True):
        _draw_curves(panel, curves, shown, names, colours)
        panel.set(title=title, ylabel=f"Chance of being best, with {100 * level:g}% interval")
    for panel in axes:
        panel.locator_params("x", nbins=5)  # prices are long numbers
        panel.legend(fontsize="small", edgecolor="none", ncols=len(names) // MOST_CURVES + 1)
    return np.array(axes)


def _draw_plane(panel: Any, plane: Plane, names: Sequence[str], colours: Sequence[Any]) -> None:
    rows = np.random.default_rng(0).permutation(len(plane.effects))[:_MOST_DOTS]
    for j, (name, colour) in enumerate(zip(names, colours, strict=True)):
        panel.plot(plane.effects[rows, j], plane.costs[rows, j], ".", c=colour, ms=2, alpha=0.3)
        panel.plot(*plane.means[:, j], "o", c=colour, mec="black", zorder=4, label=name)
    if plane.frontier[1:]:
        panel.plot(*plane.means[:, plane.frontier], c="black", lw=1, zorder=3, label="frontier")
    panel.axhline(0, c="0.5", lw=0.6)
    panel.axvline(0, c="0.5", lw=0.6)
    label = f"wtp = {plane.price:,.10g}"
    panel.axline((0, 0), slope=plane.price, c="0.2", ls="--", lw=1, label=label)
    over = names[plane.reference]
    panel.set(xlabel=f"Extra effect over {over}", ylabel=f"Extra cost over {over}")
    panel.set_title("Cost-effectiveness plane")


def _draw_curves(
    panel: Any, curves: Curves, shown: Any, names: Sequence[str], colours: Sequence[Any]
) -> None:
    for j in np.flatnonzero(shown.any(axis=0)).tolist():
        rows = shown[:, j]
        prices = curves.prices[rows]
        marker = "o" if len(prices) == 1 else ""
        panel.plot(prices, curves.mean[rows, j], marker=marker, c=colours[j], label=names[j])
        panel.fill_between(
            prices, curves.low[rows, j], curves.high[rows, j], fc=colours[j], alpha=0.25
        )
    panel.set(xlabel="Willingness to pay", ylim=(-0.02, 1.02))
