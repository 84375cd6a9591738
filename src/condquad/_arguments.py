"""Reading the simple arguments: counts, seeds, flags and positive numbers."""

from numbers import Real
from typing import Any

import numpy as np

from ._types import RandomState

MAX_RUNS = 2_000_000


def as_whole(value: Any) -> int | None:
    """The integer that `value` is, if any. R and spreadsheets write 24 as 24.0."""
    if isinstance(value, bool) or not isinstance(value, Real):
        return None
    number: Any = value
    return int(number) if abs(number) < np.inf and number % 1 == 0 else None


def read_count(value: object, argument: str, least: int, most: int = MAX_RUNS) -> int:
    count = as_whole(value)
    if count is None:
        raise TypeError(f"{argument} is {value!r}. Give a whole number.")
    if count < least:
        raise ValueError(f"{argument} is {count}, which is too small. Give at least {least}.")
    if count > most:
        raise ValueError(f"{argument} is {count:,}, and the limit is {most:,}. Give less.")
    return count


def read_rng(rng: RandomState) -> np.random.Generator:
    seed = as_whole(rng)
    try:
        return np.random.default_rng(rng if seed is None else seed)
    except (TypeError, ValueError):
        raise ValueError(
            f"rng is {rng!r}. Give a whole number from 0, a numpy.random.Generator, or None."
        ) from None


def check_positive(value: object, argument: str, meaning: str) -> None:
    """None passes, as it leaves the option out."""
    if value is not None and not (isinstance(value, Real) and float(value) > 0):
        raise ValueError(f"{argument} is {value!r}. Give a positive {meaning}.")


def check_flags(**flags: object) -> None:
    """Text is refused above all, since "False" is true."""
    for argument, value in flags.items():
        if not (value is None or (isinstance(value, Real | np.bool_) and value in (0, 1))):
            raise TypeError(f"{argument} is {value!r}. Give True or False.")
