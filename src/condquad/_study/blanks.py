"""None and text among the results of f, which fail their own runs and no others."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from .._arrays.containers import frame_columns


def is_blank(value: Any) -> bool:
    """Whether the value is None, pd.NA, or text that is no number."""
    if not isinstance(value, str | bytes):
        return value is None or type(value).__name__ == "NAType"
    try:
        float(value)
    except ValueError:
        return True
    return False


def reason(value: Any) -> str:
    shown = value.item() if isinstance(value, np.generic) else value
    return f"f returned {shown!r}"[:2000]


def without_blanks(returned: Any, count: int | None) -> tuple[Any, dict[int, str]]:
    """The results of `count` runs, or of one if None, with NaN for blanks, and their rows."""
    reasons: dict[int, str] = {}

    def filled(column: Any) -> Any:
        if is_blank(column):
            reasons.update(dict.fromkeys(range(count or 1), reason(column)))
            return np.full(count or (), np.nan)
        try:
            cells = np.array(column, dtype=object)
        except (TypeError, ValueError):  # the reader of results says what is wrong with it
            return column
        blanks = [index for index in np.ndindex(cells.shape) if is_blank(cells[index])]
        # One blank may stand for a run's whole row of outputs.
        shape = next((np.shape(cell) for cell in cells.flat if not is_blank(cell)), ())
        for index in blanks:
            reasons.setdefault(index[0] if count and index else 0, reason(cells[index]))
            cells[index] = np.full(shape, np.nan) if shape else np.nan
        return cells.tolist() if blanks else column

    returned = frame_columns(returned, "The result of f") or returned
    if isinstance(returned, Mapping):
        return {name: filled(column) for name, column in returned.items()}, reasons
    return filled(returned), reasons
