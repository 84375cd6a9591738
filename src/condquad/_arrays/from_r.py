"""R's missing values, which reticulate hands to Python as ordinary ones.

A double NA arrives as NaN. An integer NA arrives as the least 32-bit integer, which R reserves for
it. A logical NA arrives as True or False, and one of text as "NA", with nothing to tell them by.
"""

import sys
from typing import Any

import numpy as np

from .._types import Array

_INTEGER_NA = -(2**31)


def inside_r() -> bool:
    """Whether this Python is embedded in R. Only reticulate's compiled code supplies the module."""
    return "rpycall" in sys.modules


def check_no_hidden_na(given: Any, argument: str) -> None:
    """Refuse the values that may have been an NA."""
    if not inside_r():
        return
    cells = np.asarray(given, dtype=None if hasattr(given, "dtype") else object)
    loose = cells.ravel().tolist() if cells.dtype.kind in "OU" else []
    if cells.dtype == bool or any(isinstance(cell, bool | np.bool_) for cell in loose):
        raise ValueError(
            f"{argument} is logical or NA, and R hands Python a logical NA as TRUE or FALSE. "
            "Convert it with as.numeric(), which keeps an NA missing."
        )
    if any(isinstance(cell, str) and cell == "NA" for cell in loose):
        raise ValueError(
            f"{argument} holds 'NA', which is how R hands Python missing text. Drop the row, or "
            "rename the label."
        )


def with_nan_for_na(values: Array) -> Array:
    if inside_r() and (missing := values == _INTEGER_NA).any():
        return np.where(missing, np.nan, values)
    return values


def is_integer_na(value: Any) -> bool:
    return inside_r() and isinstance(value, int) and value == _INTEGER_NA
