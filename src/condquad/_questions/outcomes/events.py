"""Limits on the outputs of one run, and how far a result lies past them."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..._arrays.layout import Layout
from ..._arrays.outputs import require_entry
from ..._arrays.reading import as_floats
from ..._quadrature.fitting import check_option
from ..._types import Array, Indices

MOST_LIMITS = 256  # values of one run


@dataclass(frozen=True)
class Event:
    """A set of results for each of A rows. Limits are strict, (A, k), and NaN where there is none.

    With both, an output lies between them if `above` is the lesser, and otherwise outside them.
    """

    above: Array
    below: Array
    needs_all: bool = False  # of the outputs, rather than any

    def take(self, rows: Indices) -> "Event":
        return replace(self, above=self.above[rows], below=self.below[rows])

    def margins(self, values: Array, units: Array) -> Array:
        """Each output's margin, for values (..., A, N, k). They are positive past its limits."""
        above = self.above[:, None]
        below = self.below[:, None]
        sides = (values - above, below - values)
        return np.asarray(np.where(above < below, np.fmin(*sides), np.fmax(*sides)) / units)

    def deciding(self, margins: Array) -> Indices:
        """The output whose margin is that of the whole event, with its axis kept."""
        pick = np.argmin if self.needs_all else np.argmax
        return np.asarray(pick(margins, axis=-1, keepdims=True))

    def margin(self, values: Array, units: Array, shifts: Array | float = 0.0) -> Array:
        """The event's margin, (..., A, N), which is positive inside it.

        `shifts` add to the outputs' margins.
        """
        margins = self.margins(values, units) + shifts
        return np.asarray(margins.min(axis=-1) if self.needs_all else margins.max(axis=-1))


@dataclass(frozen=True)
class Limits:
    """Limits as a user gives them: numbers, or dicts of numbers by output."""

    above: Any
    below: Any
    needs_all: bool

    @classmethod
    def read(cls, above: Any, below: Any, require: str) -> "Limits":
        check_option(require, ("any", "all"), "require")
        if above is None and below is None:
            raise TypeError("above and below are both None. Give a limit, as in above=250.")
        for name, given in (("above", above), ("below", below)):
            limits = list(given.values()) if isinstance(given, Mapping) else [given]
            numbers = [as_floats(each, name) for each in limits if given is not None]
            if not limits or any(each.ndim or not np.isfinite(each) for each in numbers):
                raise ValueError(
                    f"{name} is {given!r}. Give one finite number, or a dict of them by output. "
                    "For a list of limits, use outcome().probability of a posterior."
                )
        return cls(above, below, require == "all")

    def on(self, outputs: Layout) -> tuple[Indices, Event]:
        """The outputs that have a limit, and the event on those, in one row."""
        table = np.full((2, outputs.dim), np.nan)
        for row, name in zip(table, ("above", "below"), strict=True):
            given = getattr(self, name)
            if isinstance(given, Mapping):
                for key, limit in given.items():
                    row[require_entry(outputs, str(key), name)] = limit
            elif given is not None:
                row[:] = given
        columns = np.flatnonzero(np.isfinite(table).any(axis=0))
        if len(columns) > MOST_LIMITS:
            raise ValueError(
                f"The limits apply to {len(columns):,} values, and the most is {MOST_LIMITS}. Have "
                "f also return the worst of them, and name that."
            )
        return columns, Event(table[:1, columns], table[1:, columns], self.needs_all)

    def cross_zero(self, y: Array, outputs: Layout) -> bool:
        """Whether some output has kept one sign, and has a limit that asks if it always will."""
        columns, event = self.on(outputs)
        signs = np.sign(y[:, columns])
        kept = np.where((signs == signs[0]).all(axis=0), signs[0], np.nan)
        return bool((kept * np.vstack([event.above, event.below]) <= 0).any())
