"""The distribution of a whole input vector: independent blocks side by side."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from .._arrays.layout import NO_THETA, Layout, in_order
from .._types import Array, Indices, Mask
from .block import Block

_CHUNK = 4096  # rows at a time, as each may carry a covariance matrix


@dataclass(frozen=True)
class FidelityLevels:
    """The input that holds a run's level of fidelity, and what a run costs at each."""

    column: int
    costs: Array

    @property
    def top(self) -> int:
        return len(self.costs) - 1

    @property
    def shares(self) -> Array:
        """The costs in runs of the last level."""
        return np.asarray(self.costs / self.costs[-1])

    def levels(self, x: Array) -> Indices:
        return x[:, self.column].astype(np.intp)

    def counts(self, x: Array) -> Indices:
        return np.bincount(self.levels(x), minlength=len(self.costs))

    def moved(self, x: Array, level: int) -> Array:
        return np.where(np.arange(x.shape[1]) == self.column, level, x)


@dataclass(frozen=True)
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

    @cached_property
    def varies(self) -> bool:
        return any(len(block) > 1 for block in self.blocks)

    @property
    def private(self) -> bool:
        return any(block.private for block in self.blocks)

    def with_labels(self, other: Layout) -> "Measure":
        """The same distribution, whose layout also lists these labels, with no probability."""
        theirs = dict(other.labels)
        labels = tuple((j, in_order({*choices, *theirs[j]})) for j, choices in self.layout.labels)
        layout = replace(self.layout, labels=labels)
        if layout == self.layout:
            return self
        blocks = []
        for block, columns in self.parts():
            old, new = (each.select(range(self.dim)[columns]) for each in (self.layout, layout))
            blocks.append(block.renumbered(partial(new.renumbered, source=old)))
        return Measure(tuple(blocks), layout)

    def _flags(self, flags: Iterable[bool]) -> Mask:
        """A flag for each input, from one for each block."""
        return np.repeat(np.fromiter(flags, bool), np.array([b.dim for b in self.blocks], int))

    @cached_property
    def discrete(self) -> Mask:
        return self._flags(block.discrete for block in self.blocks)

    @cached_property
    def by_value(self) -> Mask:
        return self._flags(not block.has_scores for block in self.blocks)

    @cached_property
    def correlated(self) -> Mask:
        return self._flags(block.correlated for block in self.blocks)

    @cached_property
    def needs_rbf(self) -> Mask:
        return self._flags(block.needs_rbf for block in self.blocks)

    @cached_property
    def free(self) -> Mask:
        """Which scores vary at some θ."""
        return np.hstack([np.zeros(0, bool), *(block.free.any(axis=0) for block in self.blocks)])

    @cached_property
    def error_shares(self) -> Array:
        """For each input, the share of its variance that is error of a calibration."""
        return np.repeat(
            [b.error_share for b in self.blocks], np.array([b.dim for b in self.blocks], int)
        )

    @cached_property
    def hidden(self) -> Mask:
        return np.hstack([np.zeros(0, bool), *(block.hidden for block in self.blocks)])

    @cached_property
    def levels(self) -> tuple[int, ...]:
        """How many unordered values each input has: 0 for a number."""
        of_blocks = [block.levels for block in self.blocks for _ in range(block.dim)]
        return tuple(map(max, of_blocks, (self.layout.levels * ~self.hidden).tolist()))

    @cached_property
    def fidelity(self) -> FidelityLevels | None:
        fidelities = (
            FidelityLevels(columns.start, np.array(b.costs))
            for b, columns in self.parts()
            if b.costs
        )
        return next(fidelities, None)

    def parts(self) -> Iterator[tuple[Block, slice]]:
        start = 0
        for block in self.blocks:
            yield block, slice(start, start + block.dim)
            start += block.dim

    def select(self, chosen: Mask) -> "Measure":
        blocks = []
        for block, columns in self.parts():
            kept = np.flatnonzero(chosen[columns])
            if 0 < len(kept) < block.dim and not (block.divisible or block.is_simplex):
                raise ValueError(
                    f"The inputs {list(self.layout.names[columns])} depend on each other, and can "
                    "only be learned together. Name them all, or use a table without x_dist."
                )
            if len(kept):
                blocks.append(block if len(kept) == block.dim else block.select(kept))
        return Measure(tuple(blocks), self.layout.select(np.flatnonzero(chosen)))

    def first_invalid(self) -> tuple[int, str] | None:
        """The first row and input whose parameters SciPy rejects, if any."""
        for block, columns in self.parts():
            if (invalid := block.invalid()).any():
                return int(invalid.argmax()), self.layout.names[columns.start]
        return None

    def take(self, rows: Indices) -> "Measure":
        if not self.varies:
            return self
        return Measure(tuple(block.take(rows) for block in self.blocks), self.layout)

    def _map(self, method: str, given: Array, at: Indices | None) -> Array:
        result = np.empty(given.shape)
        at = np.arange(len(given)) if at is None else at
        for start in range(0, len(given), _CHUNK):
            rows = slice(start, start + _CHUNK)
            for block, columns in self.take(at[rows]).parts():
                result[rows, columns] = getattr(block, method)(given[rows, columns])
        return result

    def values(self, scores: Array, at: Indices | None = None) -> Array:
        return self._map("values", scores, at)

    def values_given(self, scores: Array, known: Mask, held: Array) -> Array:
        """Draws at one θ, in which the inputs `known` have the values in the rows of `held`."""
        return self.redrawn(held, known, scores, self.values(scores))

    def redrawn(self, held: Array, known: Mask, scores: Array, fresh: Array) -> Array:
        """The draws of `values_given`, where `fresh` are the unconditional values of the scores."""
        values = fresh.copy()
        for block, columns in self.parts() if self.correlated.any() else ():
            given = np.flatnonzero(known[columns])
            if block.correlated and 0 < len(given) < block.dim:
                # A share's feature depends on the other shares, which are not held.
                features = (
                    held[:, columns] if block.is_simplex else block.features(held[:, columns])
                )
                values[:, columns] = block.values_given(
                    scores[:, columns], given, features[:, given]
                )
        return np.where(known, held, values)

    def scores(self, values: Array, at: Indices | None = None) -> Array:
        return self._map("scores", values, at)

    def features(self, values: Array, at: Indices | None = None) -> Array:
        return self._map("features", values, at)

    def impossible(self, values: Array, at: Indices | None = None) -> Mask:
        return self._map("impossible", values, at) > 0

    def out_of_range(self, values: Array, at: Indices | None = None) -> Mask:
        return self._map("out_of_range", values, at) > 0

    def all_values(self, most: int) -> tuple[Array, Array] | None:
        """Each combination of discrete inputs with its probability, if there are few."""
        values = np.empty((1, 0))
        mass = np.ones(1)
        for block in self.blocks:
            if not (listed := block.all_values(most // len(mass))):
                return None
            old, new = np.indices((len(mass), len(listed[1]))).reshape(2, -1)
            values = np.hstack([values[old], listed[0][new]])
            mass = mass[old] * listed[1][new]
        return values, mass


EMPTY = Measure((), NO_THETA)
