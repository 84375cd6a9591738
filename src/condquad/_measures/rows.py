"""Inputs that are rows of a table, with kernel means that are sums over them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
from scipy import special

from .._kernels.means import Cubatures, Factor, Moments
from .._kernels.warp import Warp, apply_warps
from .._types import Array, Complex, Indices
from .block import Axes, Block

_DEPTH = 14  # halvings of the table; below that, rows are as good as neighbours
_BITS = 42  # of a position in that order, shared among the scores
# Rows that stand in for all in a variance: for one table, and for each of several.
_STAND_INS = 4096
_STAND_INS_EACH = 192
_KEPT_NUMBERS = 2**21
# A study file holds a table up to this size, as of scenarios, in some 200 kB.
_MOST_STORED_ROWS = 500
_MOST_STORED_NUMBERS = 10_000


@lru_cache(maxsize=2)
def _arranged(numbers: bytes, dim: int) -> tuple[Array, Array, Indices]:
    """The rows, the distinct ones in the order of a k-d tree, and each row's place among those."""
    given = np.frombuffer(numbers).reshape(-1, dim)
    _, first, labels = np.unique(given.view(f"V{8 * dim}").ravel(), True, True)
    rows = given[first]
    count = len(first)
    ranks = [np.argsort(np.argsort(column, kind="stable")) for column in rows.T[:_DEPTH]]
    order = np.arange(count)
    for depth in range(min(count.bit_length(), _DEPTH) if dim > 1 else 1):
        cells = (np.arange(count) << depth) // count
        order = order[np.argsort(cells * count + ranks[depth % dim][order])]
    return given, rows[order], np.argsort(order)[labels]


@dataclass(frozen=True, eq=False)
class WeightedRows:
    """Distinct rows, in the order of a k-d tree, and weights that sum to one."""

    rows: Array
    weights: Array
    given: tuple[Array, Array] | None = None  # both, as the user gave them

    @classmethod
    def of(cls, rows: Array, weights: Array) -> "WeightedRows":
        # x_dist may give the same rows at thousands of θ.
        arrange = _arranged if rows.size <= _KEPT_NUMBERS else _arranged.__wrapped__
        rows, distinct, labels = arrange((rows + 0.0).tobytes(), rows.shape[1])
        summed = np.bincount(labels, weights / weights.max()).astype(float)
        kept = slice(None) if summed.all() else summed > 0
        return cls(distinct[kept], summed[kept] / summed.sum(), (rows, weights))

    @property
    def private(self) -> bool:
        rows = self.rows[:0] if self.given is None else self.given[0]
        return len(rows) > _MOST_STORED_ROWS or rows.size > _MOST_STORED_NUMBERS

    @cached_property
    def _below(self) -> Array:
        return np.cumsum(self.weights)[:-1]

    def pick(self, scores: Array) -> Array:
        """The digits of the scores' probabilities, interleaved, are a path down the tree."""
        axes = min(scores.shape[1], _DEPTH)
        scaled = special.ndtr(scores[:, :axes]) * 2.0**_BITS
        digits = np.minimum(scaled, 2.0**_BITS - 1).astype(np.int64)
        position = np.zeros(len(scores), np.int64)
        for bit in range(_BITS):
            position = 2 * position + (digits[:, bit % axes] >> (_BITS - 1 - bit // axes) & 1)
        return np.asarray(self.rows[np.searchsorted(self._below, (position + 0.5) / 2.0**_BITS)])

    def thinned(self, size: int) -> "WeightedRows":
        """A stratified subset that favours outlying rows, where errors are largest."""
        if len(self.rows) <= size:
            return self
        chance = self.weights * self._outlying
        edges = np.cumsum(chance)[:-1] / chance.sum()
        picks = np.searchsorted(edges, np.arange(0.5, size) / size)
        kept, counts = np.unique(picks, return_counts=True)
        weights = counts / self._outlying[kept]
        return WeightedRows(self.rows[kept], weights / weights.sum())

    @cached_property
    def _outlying(self) -> Array:
        squares = sum(Warp.linear(c[:: len(c) // 4096 + 1])(c) ** 2 for c in self.rows.T)
        return np.asarray(1 + np.minimum(squares / self.rows.shape[1], 1e3))


@dataclass(frozen=True)
class Rows(Block):
    """One table for each θ. Labels are the rows of a table of one column.

    No value is impossible, since a run need not be at a row to inform the model.
    """

    tables: tuple[WeightedRows, ...]
    discrete: bool
    error_share: float = 0.0

    @property
    def dim(self) -> int:
        return int(self.tables[0].rows.shape[1])

    @property
    def kind(self) -> str:
        return "labels" if self.discrete else f"rows of {self.dim} column(s)"

    @property
    def has_scores(self) -> bool:
        return False

    @property
    def correlated(self) -> bool:
        return self.dim > 1

    @property
    def reorderable(self) -> bool:
        return True

    def select(self, columns: Indices) -> "Rows":
        tables = (WeightedRows.of(table.rows[:, columns], table.weights) for table in self.tables)
        return replace(self, tables=tuple(tables))

    @property
    def runs_once(self) -> bool:
        return not self.discrete

    @property
    def private(self) -> bool:
        return any(table.private for table in self.tables)

    def renumbered(self, renumber: Callable[[Array], Array]) -> "Rows":
        tables = (replace(table, rows=renumber(table.rows)) for table in self.tables)
        return replace(self, tables=tuple(tables))

    @property
    def size(self) -> int:
        return sum(table.rows.size for table in self.tables)

    def __len__(self) -> int:
        return len(self.tables)

    @classmethod
    def stack(cls, rows: Sequence["Rows"]) -> "Rows":
        tables = tuple(row.tables[0] for row in rows)
        return cls(tables[:1] if len(set(tables)) == 1 else tables, rows[0].discrete)

    def take(self, rows: Indices) -> "Rows":
        return self if len(self) == 1 else replace(self, tables=tuple(self.tables[i] for i in rows))

    def values(self, scores: Array) -> Array:
        if len(self) == 1:
            return self.tables[0].pick(scores)
        values = np.empty(scores.shape)
        owners = np.array(list(map(id, self.tables)))
        for table in dict.fromkeys(self.tables):
            values[owners == id(table)] = table.pick(scores[owners == id(table)])
        return values

    def scores(self, values: Array) -> Array:
        return np.zeros(values.shape)

    def all_values(self, most: int) -> tuple[Array, Array] | None:
        table = self.tables[0]
        return (table.rows, table.weights) if len(self) == 1 and len(table.rows) <= most else None

    def reweighted_rows(self) -> Array | None:
        given = [table.given for table in dict.fromkeys(self.tables) if table.given]
        same = all(rows is given[0][0] or np.array_equal(rows, given[0][0]) for rows, _ in given)
        if same and any((weights != given[0][1]).any() for _, weights in given):
            return given[0][0]
        return None

    def row_weights(self, count: int) -> Array:
        if not (given := self.tables[0].given) or len(given[1]) != count:
            raise ValueError("x_dist gives other rows here than at the runs. Change only weights.")
        return given[1]

    @property
    def takes_powers(self) -> bool:
        return not self.discrete

    def has_kernel_means(self, axes: Axes) -> bool:
        return True

    def kernel_means(self, axes: Axes) -> list[Factor]:
        size = _STAND_INS if len(self) == 1 else _STAND_INS_EACH
        return [Sums(axes.kernel, self.tables, axes, size)]


@dataclass(frozen=True)
class Sums(Factor):
    """Kernel means as sums over each table, or over `size` rows that stand in for it."""

    tables: tuple[WeightedRows, ...]
    axes: Axes
    size: int | None

    def exact(self) -> Factor:
        whole = self.size is None or all(len(table.rows) <= self.size for table in self.tables)
        return self if whole else replace(self, size=None)

    def _kept(self, name: Any, compute: Callable[[], Any]) -> Any:
        """A sum over a million rows is worth keeping, if the table is the same for every θ."""
        if len(self.axes.at_runs) > 1 or len(self.tables) > 1:
            return compute()
        key = (name, self.tables[0], self.size)
        if key not in self.axes.cache:
            self.axes.cache[key] = compute()
        return self.axes.cache[key]

    @cached_property
    def _sums(self) -> Cubatures:
        tables = [table.thinned(self.size) if self.size else table for table in self.tables]
        rules = [(apply_warps(self.axes.warps, table.rows), table.weights) for table in tables]
        return Cubatures(self.kernel, rules)

    def mean(self, points: Array) -> Array:
        if not np.array_equal(points, self.axes.centres):
            return self._sums.mean(points)
        return np.asarray(self._kept("mean", lambda: self._sums.mean(points)))

    def double_mean(self) -> Array:
        return np.asarray(self._kept("double", lambda: self._sums.double_mean()))

    def characteristic(self, frequencies: Array) -> Complex:
        name = frequencies.tobytes()
        return np.asarray(self._kept(name, lambda: self._sums.characteristic(frequencies)))

    def moments(self) -> Moments:
        return lambda powers: self._kept(powers, lambda: self._sums.moments()(powers))
