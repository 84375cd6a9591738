"""An Estimate as curves or as bars."""

from typing import Any

import numpy as np

from .._plots import panels
from .._text import printable
from .labels import SUMMARIES, Labels

# More curves would repeat their colours.
_MOST_CURVES = 10
_MOST_BARS = 200


def chart(columns: Labels, ax: Any, title: str) -> Any:
    """Curves run along a first axis that has numbers for labels. Anything else gets bars."""
    shape = columns["mean"].shape
    if len(shape) > 2 or columns["mean"].dtype == object:
        raise ValueError("plot draws numbers with up to two axes. Pick a part, as in estimate[0].")
    tables = {name: own.reshape(*shape[:1] or (1,), -1) for name, own in columns.items()}
    mean, _, low, high = (tables.pop(name) for name in SUMMARIES)
    across = [name for name, own in tables.items() if (own[:1] != own).any()]

    def label(at: tuple[int, int], names: list[str]) -> str:
        cells = ((name, tables[name][at]) for name in names)
        texts = (
            c if isinstance(c, str) else f"{name} = {c:,.10g}" for name, c in cells if c is not None
        )
        return printable(", ".join(texts))

    others = [name for name in tables if name not in across]
    if len(across) == 1 and tables[across[0]].dtype.kind in "if":
        rows = np.argsort(grid := tables[across[0]][:, 0])
        shown = np.sort(np.argsort(-mean.max(axis=0), kind="stable")[:_MOST_CURVES])
        if len(shown) < mean.shape[1]:
            title += f": the highest {len(shown)}"
        mean, low, high = (own[rows][:, shown] for own in (mean, low, high))
        band = panels.Band(printable(across[0]), grid[rows], mean, low, high, marks=grid[:0])
        return panels.curves(ax, band, [label((0, j), others) for j in shown], title)
    if mean.size > _MOST_BARS:
        title += f": the first {_MOST_BARS}"
    varying = [name for name, own in tables.items() if (own != own.flat[0]).any()] or others[-1:]
    names = [label(divmod(at, mean.shape[1]), varying) for at in range(min(mean.size, _MOST_BARS))]
    mean, low, high = (own.ravel()[:_MOST_BARS] for own in (mean, low, high))
    return panels.bars(ax, names, mean, low, high, title)
