"""A figure is a list of panels, each of which draws itself on one pair of axes."""

from collections.abc import Sequence
from typing import Any, Protocol

import numpy as np

from .._types import Array

MOST_CURVES = 10  # more would repeat their colours
_MOST_MARKS = 500
_SIZES = {1: (6.4, 4.2), 2: (5.0, 3.6), 3: (3.8, 3.2), 4: (3.2, 2.8)}  # of a panel, by columns


class Panel(Protocol):
    def draw(self, ax: Any) -> None:
        """Draw the panel on these Matplotlib axes."""


def draw(ax: Any, panels: Sequence[Panel], columns: int = 2, height: float | None = None) -> Any:
    """Draw the panels on the user's `ax`, or in a new figure.

    It returns the axes, in an array if several.
    """
    columns = min(len(panels), columns)
    width, usual = _SIZES[columns]
    axes = axes_for(ax, len(panels), columns, (width, height or usual))
    for panel, each in zip(panels, axes, strict=True):
        panel.draw(each)
    return np.array(axes) if axes[1:] else axes[0]


def axes_for(ax: Any, count: int, columns: int, size: tuple[float, float]) -> list[Any]:
    rows = -(-count // columns)
    if ax is None:
        import matplotlib.pyplot as plt

        figure = plt.figure(figsize=(size[0] * columns, size[1] * rows), layout="constrained")
        return [figure.add_subplot(rows, columns, i + 1) for i in range(count)]
    given = list(np.ravel(ax))
    if len(given) == 1 and count > 1:  # share out the room that the one panel takes
        host = given[0]
        host.set_axis_off()
        corners = ((i % columns / columns, 1 - (i // columns + 1) / rows) for i in range(count))
        return [host.inset_axes((x, y, 0.7 / columns, 0.8 / rows)) for x, y in corners]
    if len(given) != count:
        raise ValueError(
            f"ax holds {len(given)} axes, and this plot has {count} panel(s). Give that many."
        )
    return given


def axes_with_full_rows(small: int, wide: int) -> list[Any]:
    """A new figure with `small` panels in three columns, above `wide` ones that span them all."""
    import matplotlib.pyplot as plt

    rows = -(-small // 3)
    figure = plt.figure(figsize=(11.4, 2.4 * rows + 2.8 * wide), layout="constrained")
    grid = figure.add_gridspec(rows + wide, 3, height_ratios=[2.4] * rows + [2.8] * wide)
    cells = [*(grid[divmod(i, 3)] for i in range(small)), *(grid[rows + i, :] for i in range(wide))]
    return [figure.add_subplot(cell) for cell in cells]


def plain(text: str) -> str:
    """Users' names stay text: $ would start mathematics, and a leading _ hide a legend entry."""
    return ("\u200b" if text.startswith("_") else "") + text.replace("$", r"\$")


def annotate(ax: Any, xlabel: str, ylabel: str, title: str) -> None:
    ax.set(xlabel=plain(xlabel), ylabel=plain(ylabel))
    if title:
        ax.set_title(plain(title), fontsize="small", wrap=True)


def thinned(rows: Array) -> Array:
    return rows[:: len(rows) // _MOST_MARKS + 1]
