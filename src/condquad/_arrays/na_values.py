"""Numbers such as -999 that mark a failed run or a gap, among results and observations."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from numbers import Real
from typing import TypeAlias

import numpy as np

from .._errors import RowError
from .._text import wording
from .._types import MINUS_INFINITY, Array, Mask
from .columns import Columns
from .layout import Layout
from .outputs import arrays_of

GivenNaValues: TypeAlias = float | Iterable[float] | None

# An undeclared value is suspect if it repeats, so many ranges away from so many distinct others.
_RANGES_AWAY = 10
_FEWEST_OTHERS = 8
_MOST_SUSPECTS = 3  # at each end, as a solver may have several codes of failure


@dataclass(frozen=True)
class NaValues:
    """`values` is None where the user has not said which numbers are marks."""

    values: tuple[float, ...] | None = None

    @classmethod
    def read(cls, given: GivenNaValues) -> "NaValues":
        if given is None:
            return cls()
        values = list(given) if np.iterable(given) and not isinstance(given, dict) else [given]
        if isinstance(given, str | bytes) or not all(isinstance(each, Real) for each in values):
            raise TypeError(
                f"na_values is {given!r}. Give the numbers that mark a failed run or a gap, such "
                "as [-999], or () if every number is real."
            )
        return cls(tuple(sorted({float(each) for each in values if np.isfinite(each)})))  # type: ignore[arg-type]

    def marks(self, y: Array) -> Mask:
        """Where `y` holds a declared value, also as single precision would round it."""
        if not self.values:
            return np.zeros(y.shape, bool)
        declared = np.array(self.values)
        with np.errstate(over="ignore"):
            single = declared.astype(np.float32)
        return np.isin(y, np.r_[declared, single[np.isfinite(single)]])

    def reasons(self, y: Array) -> dict[int, str]:
        """The message of failure for each row of `y`, (n, k), that holds a declared value."""
        marked = self.marks(y)
        return {
            row: f"the result is {y[row, marked[row].argmax()]:.15g}, one of na_values"
            for row in np.flatnonzero(marked.any(axis=1)).tolist()
        }

    def blanked(self, y: Array) -> Array:
        return np.where(self.marks(y), np.nan, y) if self.values else y

    def check(self, y: Array, layout: Layout, subject: str, remedy: str | None = None) -> None:
        """Where nothing is declared, refuse a value of `y`, (n, k), that may be a mark."""
        if self.values is not None:
            return
        for name, sample in _samples(y, layout):
            if (value := _suspect(sample)) is None:
                continue
            declare = wording(f"na_values=[{value:.15g}]", f"--na-values {value:.15g}")
            where = f" in {name!r}" if layout.dim > 1 else ""
            raise ValueError(
                f"{subject} is {value:.15g} {np.count_nonzero(sample == value)} times{where}, far "
                f"from all its other values. If that marks a failure or a gap, "
                f"{remedy or f'give {declare}'}. If it is real, give "
                f"{wording('na_values=()', '--na-values none')}."
            )

    def check_table(self, table: Columns) -> None:
        """A table of runs has no room for a failed one, whether NaN or a number marks it."""
        self.check(table.values, table.layout, table.argument, "drop those rows")
        for row, reason in self.reasons(table.values).items():
            raise RowError(f"{table.argument} marks a failed run", row, f"as {reason}. Drop it.")


def _samples(y: Array, layout: Layout) -> Iterator[tuple[str, Array]]:
    """The sets of like values in which a mark could stand out: a column, or a whole curve."""
    ordered = np.sort(y, axis=0)
    gaps = np.diff(ordered, axis=0)
    varied = np.count_nonzero(gaps, axis=0) >= min(_FEWEST_OTHERS, len(gaps))
    if len(y) > _FEWEST_OTHERS:
        split = gaps.max(axis=0) * 4 * _MOST_SUSPECTS > ordered[-1] - ordered[0]
        for column in np.flatnonzero(varied & split & (gaps == 0).any(axis=0)):
            yield layout.names[column], y[:, column]
    arrays = arrays_of(layout)
    for name, shape, columns in arrays:
        if shape:
            yield name, y[:, columns][:, varied[columns]].ravel()
    if len(y) == 1:  # observations, each under its own name
        yield "its entries", y[0, [columns.start for _, shape, columns in arrays if not shape]]


def _suspect(sample: Array) -> float | None:
    numbers = sample[np.isfinite(sample) & (sample != MINUS_INFINITY)]
    values, counts = np.unique(numbers, return_counts=True)
    # Only values that repeat are set aside, so that a long tail stays among the others.
    low, high = (int(np.cumprod(end[:_MOST_SUSPECTS] > 1).sum()) for end in (counts, counts[::-1]))
    for below in range(low + 1):
        for above in range(high + 1):
            others = values[below : len(values) - above]
            if len(others) < _FEWEST_OTHERS:
                continue
            aside = np.r_[values[:below], values[len(values) - above :]]
            distance = np.maximum(others[0] - aside, aside - others[-1])
            if aside.any() and (distance / _RANGES_AWAY > others[-1] - others[0]).all():
                return float(aside[aside != 0][0])
    return None
