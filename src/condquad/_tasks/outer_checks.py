"""Trying `outer` out before the budget is spent. Its values count for nothing, as I is unknown."""

import re
from collections.abc import Callable
from typing import Any

import numpy as np

from .._arrays.layout import Layout
from .._arrays.outputs import shape_of
from .._arrays.rowwise import mixes_rows
from .._questions.outer import MIXES_SCENARIOS, OUTER_REMEDY
from .._types import Array

_ROWS = 7
# A ValueError may be about the trial's values, unless it has NumPy's words for a wrong shape.
_ABOUT_SHAPE = re.compile(r"broadcast|core dimension|not aligned|ambiguous|unpack|reshape")


def check_blind(outer: Callable[[Array], Any]) -> None:
    """Refuse an `outer` that gives a wrong shape however many outputs f turns out to have."""
    faults = [_fault(outer, _trial(tail)) for tail in ((), (1,), (2,), (3,), (2, 2), (2, 2, 2))]
    if all(isinstance(fault, str) for fault in faults):
        raise ValueError(f"outer {faults[0]}. {OUTER_REMEDY}")


def check_on_results(outer: Callable[[Array], Any], y: Array, outputs: Layout) -> None:
    """Refuse one that fails for outputs like these, both at their mean and at other values."""
    tail = shape_of(outputs)
    typical = np.tile(y.mean(axis=0), (_ROWS, 1)).reshape(_ROWS, *tail)
    fault = _fault(outer, typical)
    elsewhere = _fault(outer, _trial(tail))
    if elsewhere is MIXES_SCENARIOS:  # which equal rows cannot show
        fault = elsewhere
    if fault is None or elsewhere is None:
        return
    if isinstance(fault, str):
        raise ValueError(f"outer {fault}. {OUTER_REMEDY}")
    if isinstance(fault, IndexError | TypeError | AttributeError) or _ABOUT_SHAPE.search(
        str(fault)
    ):
        raise ValueError(
            f"outer failed for an argument of shape {typical.shape} with {type(fault).__name__}: "
            f"{fault}. {OUTER_REMEDY}"
        ) from fault


def _trial(tail: tuple[int, ...]) -> Array:
    return np.random.default_rng(0).uniform(0.1, 0.9, (_ROWS, *tail))


def _fault(outer: Callable[[Array], Any], given: Array) -> str | Exception | None:
    with np.errstate(all="ignore"):
        try:
            result = np.asarray(outer(given.copy()), float)
        except Exception as error:
            return error
        if result.ndim not in (1, 2) or len(result) != _ROWS:
            return f"returned shape {result.shape} for an argument of shape {given.shape}"
        mixes = mixes_rows(lambda rows: outer(given[rows].copy()), result)
    return MIXES_SCENARIOS if mixes else None
