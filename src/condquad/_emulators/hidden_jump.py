"""The error of a rotated model whose steepest change falls between its runs.

Where f jumps across a slanted boundary, the fitted direction is the one that parts the two sides by
the widest margin. The process bridges that margin by a smooth ramp, and every left-out run agrees.
Yet the true boundary may cross the margin at a slant, and so leave it. The std of the ramp's
position is therefore half the margin.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from .._types import Array

_STEEPER = 3.0  # times the slope on either side, from which a change between two runs is a jump
_MOST_RUNS = 2048  # among more, a margin holds no mass to speak of


class Margin(NamedTuple):
    """A gap between the runs along one axis, across which the fitted f jumps."""

    axis: int
    middle: float
    width: float
    height: Array  # (k,)


def find_margin(fitted: Callable[[Array], Array], points: Array, axes: range) -> Margin | None:
    """The jump of the greatest height times width, on lines through the middle of the runs.

    `fitted` maps points, (m, d), to f, (m, k). Each gap is compared with a stretch of its own width
    on either side, so a change that the runs resolve never counts, whatever its size.
    """
    margins = []
    for axis in axes if len(points) <= _MOST_RUNS else ():
        places = np.unique(points[:, axis])
        widths = np.diff(places)
        line = np.tile(np.median(points, axis=0), (4, len(widths), 1))
        line[..., axis] = places[:-1] + np.arange(-1, 3)[:, None] * widths
        values = fitted(line.reshape(-1, points.shape[1])).reshape(4, len(widths), -1)
        before, across, after = np.abs(np.diff(values, axis=0))
        heights = across * (across > _STEEPER * np.maximum(before, after))
        margins += [
            Margin(axis, places[gap] + widths[gap] / 2, widths[gap], heights[gap])
            for gap in np.flatnonzero(heights.any(axis=1))
        ]
    return max(margins, key=lambda each: each.width * each.height.sum(), default=None)
