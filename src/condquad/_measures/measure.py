"""The distribution of a whole input vector: independent blocks side by side."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from .._arrays.layout import NO_THETA, Layout
from .._types import Array, Indices, Mask
from .gaussian import Gaussian
from .marginal import Marginal

Block: TypeAlias = Marginal | Gaussian

_CHUNK = 4096  # rows at a time, as each may carry a covariance matrix


@dataclass(frozen=True, slots=True)
class Measure:
    """π(θ) at m values of θ. m = 1 broadcasts.

    Row i of an (n, d) argument belongs to θ_i or, if `at` is given, to the θ numbered at[i].
    """

    blocks: tuple[Block, ...]
    layout: Layout

    @classmethod
    def stack(cls, rows: Sequence["Measure"]) -> "Measure":
        columns: Any = zip(*(row.blocks for row in rows), strict=True)
        return cls(tuple(type(column[0]).stack(column) for column in columns), rows[0].layout)

    @property
    def dim(self) -> int:
        return self.layout.dim

    @property
    def structure(self) -> tuple[str, ...]:
        """What must stay the same from one θ to the next."""
        return tuple(
            f"normal in {block.dim} dimension(s)"
            if isinstance(block, Gaussian)
            else ("discrete" if block.discrete else "continuous, not normal")
            for block in self.blocks
        )

    @property
    def discrete(self) -> Mask:
        flags = [isinstance(block, Marginal) and block.discrete for block in self.blocks]
        return np.repeat(np.array(flags, bool), [block.dim for block in self.blocks])

    @property
    def correlated(self) -> bool:
        return any(isinstance(block, Gaussian) and not block.independent for block in self.blocks)

    def parts(self) -> Iterator[tuple[Block, slice]]:
        start = 0
        for block in self.blocks:
            yield block, slice(start, start + block.dim)
            start += block.dim

    def take(self, rows: Indices) -> "Measure":
        return Measure(tuple(block.take(rows) for block in self.blocks), self.layout)

    def _map(self, method: str, given: Array, at: Indices | None, dtype: type = float) -> Any:
        result: Any = np.empty(given.shape, dtype)
        at = np.arange(len(given)) if at is None else at
        for start in range(0, len(given), _CHUNK):
            rows = slice(start, start + _CHUNK)
            for block, columns in self.take(at[rows]).parts():
                result[rows, columns] = getattr(block, method)(given[rows, columns])
        return result

    def values(self, scores: Array, at: Indices | None = None) -> Array:
        values: Array = self._map("values", scores, at)
        return values

    def scores(self, values: Array, at: Indices | None = None) -> Array:
        scores: Array = self._map("scores", values, at)
        return scores

    def impossible(self, values: Array, at: Indices | None = None) -> Mask:
        impossible: Mask = self._map("impossible", values, at, bool)
        return impossible


EMPTY = Measure((), NO_THETA)
