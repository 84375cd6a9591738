"""Whether a user's cheap function of many rows treats each row by itself."""

from collections.abc import Callable

import numpy as np

from .._types import Array

_TRIED = 8
_ROUNDING = 1e-5  # of a column's largest value, which leaves room for single precision


def mixes_rows(at_rows: Callable[[slice], Array], together: Array) -> bool:
    """`at_rows` applies the function to some rows, and `together` is its result for all."""
    count = len(together)
    if count < 2:
        return False
    table = together.reshape(count, -1)
    tolerance = _ROUNDING * np.abs(table).max(axis=0)

    def differs(rows: slice) -> bool:
        try:
            again = np.reshape(at_rows(rows), table[rows].shape)
        except Exception:  # it cannot take one row, which says nothing of how it treats many
            return False
        return bool((np.abs(again - table[rows]) > tolerance).any())

    spread_out = np.linspace(0, count - 1, min(count, _TRIED - 2)).astype(int)
    tried = {*spread_out.tolist(), int(table[:, 0].argmin()), int(table[:, 0].argmax())}
    # A function that draws random numbers also differs from itself on the same rows.
    return any(differs(slice(row, row + 1)) for row in tried) and not differs(slice(None))
