"""Each run's result against its prediction from the other runs."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from .._types import Array
from .panels import axes_for, plain


def left_out(ax: Any, titles: Sequence[str], results: Array, predictions: Array, unit: str) -> Any:
    """A panel for each column of `results` and `predictions`, (n, k)."""
    count = len(titles)
    axes = axes_for(ax, count, min(count, 3), (4.8, 4.4) if count == 1 else (3.8, 3.6))
    for panel, title, y, predicted in zip(axes, titles, results.T, predictions.T, strict=True):
        ends = [min(y.min(), predicted.min()), max(y.max(), predicted.max())]
        panel.plot(ends, ends, c="0.5", lw=0.8)
        panel.plot(predicted, y, "o", ms=4 if len(y) < 300 else 2, alpha=0.6, mew=0)
        panel.set(xlabel=f"Predicted from the other {unit}s", ylabel=f"Result of the {unit}")
        panel.set_title(plain(title), fontsize="small")
        panel.locator_params(nbins=6)
    return axes[0] if count == 1 else np.array(axes)
