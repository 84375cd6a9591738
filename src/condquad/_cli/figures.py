"""Figures for files, with no screen."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from .._text import printable


@contextmanager
def drawn(draw: Callable[[], Any]) -> Iterator[Any]:
    """The figure of the axes that `draw` returns."""
    import matplotlib
    from matplotlib import pyplot
    from matplotlib.text import Text

    matplotlib.use("agg")
    figure = np.ravel(draw())[0].figure
    for text in figure.findobj(Text):  # an SVG file holds its text as it is
        text.set_text(printable(text.get_text().removeprefix("\u200b")))
    try:
        yield figure
    finally:
        pyplot.close(figure)
