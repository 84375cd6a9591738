"""A user's function of I, checked."""

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from .._arrays.layout import Layout
from .._arrays.outputs import shape_of
from .._arrays.reading import as_floats
from .._arrays.rowwise import mixes_rows
from .._types import Array

Outer: TypeAlias = Callable[[Array], Array]

MIXES_SCENARIOS = "gives a row one value alone and another among other rows"
OUTER_REMEDY = (
    "It gets (m,), or (m, k) for k outputs, and must return one value, or one row, for each row: "
    "for a maximum over outputs, use lambda i: i.max(axis=1)."
)


def checked_outer(outer: Callable[[Array], Any] | None, outputs: Layout) -> Outer:
    """`outer` as a function of (m, k), with its result checked. None leaves I as it is."""
    if outer is not None and not callable(outer):
        raise TypeError(f"outer is {outer!r}. Give a function of an array of values of I.")

    unchecked = True

    def apply(values: Array) -> Array:
        nonlocal unchecked
        if outer is None:
            return values[:, 0] if outputs.form == "scalar" else values
        given = values.reshape(len(values), *shape_of(outputs)).copy()
        result = as_floats(outer(given), "The result of outer")
        if result.ndim not in (1, 2) or len(result) != len(values):
            raise ValueError(
                f"outer returned shape {result.shape} for an argument of shape {given.shape}. "
                f"{OUTER_REMEDY}"
            )
        if not np.isfinite(result).all():
            row = np.argwhere(~np.isfinite(result))[0, 0]
            raise ValueError(
                f"outer returned {result[row]} for I = {given[row]}. Within its uncertainty I can "
                "take that value, so make outer defined there, for example by clipping."
            )
        if unchecked:
            unchecked = False
            if mixes_rows(lambda rows: apply(values[rows]), result):
                raise ValueError(f"outer {MIXES_SCENARIOS}. {OUTER_REMEDY}")
        return result

    return apply
