"""Checks of a study's simple options, made before any run is spent."""

from numbers import Real

import numpy as np

from .._models.fitting import MAX_RUNS


def check_count(value: object, argument: str, least: int) -> None:
    if isinstance(value, bool) or not isinstance(value, int | np.integer):
        raise TypeError(f"{argument} is {value!r}. Give a whole number.")
    if value < least:
        raise ValueError(f"{argument} is {value}, which is too small. Give at least {least}.")
    if value > MAX_RUNS:
        raise ValueError(f"{argument} is {value:,}, and the limit is {MAX_RUNS:,}. Give less.")


def check_positive(value: object, argument: str, meaning: str) -> None:
    """None passes, as it leaves the option out."""
    if value is not None and not (isinstance(value, Real) and float(value) > 0):
        raise ValueError(f"{argument} is {value!r}. Give a positive {meaning}.")


def check_flags(**flags: object) -> None:
    """Text is refused above all, since "False" is true."""
    for argument, value in flags.items():
        if not (
            value is None or (isinstance(value, int | np.integer | np.bool_) and value in (0, 1))
        ):
            raise TypeError(f"{argument} is {value!r}. Give True or False.")
