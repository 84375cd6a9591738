"""Pairs of bars, curves of indices, and tornadoes.

`values` are (2, 3, panels, inputs): two kinds, each with its mean and the ends of its interval.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from .._types import Array
from .panels import Band, axes_for, curves, plain

_ORDERS = ("first order", "total")
_POINTS = ("input at its 2.5% point", "input at its 97.5% point")
_WHISKERS = {"ecolor": "0.15", "elinewidth": 0.9, "capsize": 2}


def _bar_panels(ax: Any, count: int, bars: int) -> list[Any]:
    return axes_for(ax, count, min(count, 2), (6.4 if count == 1 else 5.4, 1.7 + 0.36 * bars))


def _name_bars(panel: Any, names: Sequence[str], title: str) -> None:
    panel.set_yticks(range(len(names)), list(map(plain, names)))
    panel.set_ylim(len(names) + 0.2, -0.6)  # with room below for the legend
    panel.set_title(plain(title), fontsize="medium")
    panel.legend(frameon=False, fontsize="small", loc="lower right", ncols=2, borderaxespad=0.1)


def paired_bars(
    ax: Any, names: Sequence[str], values: Array, titles: Sequence[str], level: float
) -> Any:
    axes = _bar_panels(ax, len(titles), len(names))
    for case, (panel, title) in enumerate(zip(axes, titles, strict=True)):
        for kind, (mean, low, high) in enumerate(values[:, :, case]):
            places = np.arange(len(names)) + 0.38 * (kind - 0.5)
            whiskers = [mean - low, high - mean]
            panel.barh(places, mean, 0.36, xerr=whiskers, error_kw=_WHISKERS, label=_ORDERS[kind])
        panel.set(xlabel=f"Share of the variance, with {100 * level:g}% interval", xlim=(0, 1.02))
        _name_bars(panel, names, title)
    return axes[0] if len(axes) == 1 else np.array(axes)


def index_curves(
    ax: Any, bands: Sequence[Band], names: Sequence[str], titles: Sequence[str], level: float
) -> Any:
    """A row for each title, with a band for each order."""
    axes = axes_for(ax, len(bands), 2, (5.0, 3.6))
    for number, (panel, band) in enumerate(zip(axes, bands, strict=True)):
        row, kind = divmod(number, 2)
        curves(panel, band, names, f"Share of the variance, with {100 * level:g}% interval")
        title = ": ".join(filter(None, [titles[row], _ORDERS[kind]]))
        panel.set_title(plain(title), fontsize="medium")
        panel.set_ylim(-0.02, 1.02)
    return np.array(axes)


def tornadoes(
    ax: Any,
    names: Sequence[str],
    values: Array,
    baseline: Array,
    titles: Sequence[str],
    level: float,
    most: int,
) -> Any:
    axes = _bar_panels(ax, len(titles), min(len(names), most))
    for case, (panel, title, centre) in enumerate(zip(axes, titles, baseline, strict=True)):
        changes = values[:, :, case] - centre
        swings = np.ptp(np.vstack([changes[:, 0], np.zeros(len(names))]), axis=0)
        shown = np.argsort(-swings, kind="stable")[:most]
        edge = 1.5 * np.abs(changes[np.isfinite(changes)]).max()  # for an open end
        changes = np.clip(changes[..., shown], -edge, edge)
        # Two bars on one side share their row, so that neither hides the other.
        same_side = np.sign(changes[0, 0]) == np.sign(changes[1, 0])
        for kind, (mean, low, high) in enumerate(changes):
            places = np.arange(len(shown)) + 0.35 * (kind - 0.5) * same_side
            style = {"xerr": [mean - low, high - mean], "error_kw": _WHISKERS}
            panel.barh(places, mean, 0.7 / (1 + same_side), centre, label=_POINTS[kind], **style)
        panel.vlines(centre, -0.6, len(shown) - 0.4, color="0.15", lw=0.9)
        panel.use_sticky_edges = False
        panel.locator_params("x", nbins=6)
        panel.set_xlabel(f"Mean with one input held, with {100 * level:g}% interval")
        _name_bars(panel, [names[j] for j in shown], title)
    return axes[0] if len(axes) == 1 else np.array(axes)
