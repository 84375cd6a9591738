"""Maps of a value, and of the width of its interval."""

from dataclasses import dataclass
from typing import Any

from .._types import Array
from .panels import annotate, thinned


@dataclass(frozen=True)
class Field:
    title: str
    values: Array  # (rows, columns), with y along the rows
    colours: str
    names: tuple[str, ...] = ("index_1", "index_0")
    grids: tuple[Array, Array] | None = None  # of x and y, unless those are indices
    runs: Array | None = None  # (n, 2)

    def draw(self, ax: Any) -> None:
        if self.grids:
            x, y = self.grids
            image = ax.contourf(x, y, self.values, 14, cmap=self.colours)
            ax.set(xlim=x[[0, -1]], ylim=y[[0, -1]])
        else:
            image = ax.imshow(self.values, cmap=self.colours, origin="lower", aspect="auto")
            ax.locator_params(integer=True)
        if self.runs is not None:
            ax.plot(*thinned(self.runs).T, ".", c="white", ms=2)
        ax.figure.colorbar(image, ax=ax)
        annotate(ax, self.names[0], self.names[1], self.title)
