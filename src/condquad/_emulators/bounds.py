"""The range of each output: as the user states it, or else as the runs show it."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Any, TypeAlias

import numpy as np

from .._arrays.layout import Layout
from .._arrays.outputs import arrays_of, require_entry
from .._types import Array
from .data import Data

_Pair: TypeAlias = tuple[float | None, float | None]
GivenBounds: TypeAlias = _Pair | Mapping[str, _Pair] | None


@dataclass(frozen=True)
class Bounds:
    stated: Any = None  # as JSON holds them: [low, high], a dict of such, or None

    @classmethod
    def read(cls, given: GivenBounds) -> "Bounds":
        if isinstance(given, Mapping):
            return cls({str(k): _pair(pair, f"bounds[{k!r}]") for k, pair in given.items()})
        return cls(None if given is None else _pair(given, "bounds"))

    def by_columns(self, outputs: Layout) -> list[tuple[slice, list[float | None]]]:
        if isinstance(self.stated, dict):
            return [(require_entry(outputs, k, "bounds"), pair) for k, pair in self.stated.items()]
        return [(slice(None), self.stated)] if self.stated else []

    def limits(self, runs: Data, outputs: Layout) -> Array:
        """The lower and upper bound of each output, (2, k)."""
        least = runs.y.min(axis=0)
        most = runs.y.max(axis=0)
        binary = ((runs.y == 0) | (runs.y == 1)).all(axis=0) & (most > least)
        # Over three decades, a sign is no accident.
        positive = binary | runs.spans_decades & (1e3 * least < most) & (least >= 0)
        limits = np.where([positive, binary], [[0], [1]], [[-np.inf], [np.inf]])
        for columns, (low, high) in self.by_columns(outputs):
            limits[0, columns] = -np.inf if low is None else low
            limits[1, columns] = np.inf if high is None else high
        return limits


def _excess(limits: Array, y: Array, columns: slice) -> Array:
    """How far results pass each bound, (2, columns), beyond what a solver errs by."""
    least = y[:, columns].min(axis=0)
    most = y[:, columns].max(axis=0)
    passed = np.array([limits[0, columns] - least, most - limits[1, columns]])
    return np.asarray(passed - 1e-6 * (most - least).max())


def unbroken(limits: Array, y: Array, outputs: Layout) -> Array:
    """An end that the runs break is no bound, anywhere in that array."""
    limits = limits.copy()
    for _, _, columns in arrays_of(outputs):
        broken = (_excess(limits, y, columns) > 0).any(axis=1)
        limits[broken, columns] = np.array([[-np.inf], [np.inf]])[broken]
    return limits


def breaches(limits: Array, y: Array, outputs: Layout) -> Iterator[int]:
    """The worst column of each array whose results leave its bounds."""
    for _, _, columns in arrays_of(outputs):
        if (excess := _excess(limits, y, columns).max(axis=0)).max() > 0:
            yield columns.start + int(excess.argmax())


def _pair(given: Any, argument: str) -> list[float | None]:
    ends = list(given) if np.iterable(given) and not isinstance(given, str) else []
    if len(ends) == 2 and all(end is None or isinstance(end, Real) for end in ends):
        low = -np.inf if ends[0] is None else float(ends[0])
        high = np.inf if ends[1] is None else float(ends[1])
        if low < high:
            return [end if np.isfinite(end) else None for end in (low, high)]
    raise ValueError(
        f"{argument} is {given!r}. Give (low, high) with low below high, and None for an open end."
    )
