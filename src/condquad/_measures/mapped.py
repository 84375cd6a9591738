"""Dependent inputs that are a one-to-one function of simpler ones, which the kernel sees."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import scipy

from .._arrays.layout import Layout
from .._kernels.means import Factor
from .._types import Array, Indices, Mask
from .block import Axes, Block
from .gaussian import Gaussian
from .marginal import Marginal
from .measure import EMPTY, Measure

_TINY = np.finfo(float).tiny


def side_by_side(blocks: Sequence[Block]) -> Measure:
    return Measure(tuple(blocks), Layout.unnamed("", sum(block.dim for block in blocks)))


@dataclass(frozen=True)
class Mapped(Block):
    """`inner` is the distribution of the simpler inputs, and `outer` sets the function."""

    inner: Measure
    outer: Measure

    @property
    def dim(self) -> int:
        return self.inner.dim

    @property
    def kind(self) -> str:
        return f"{type(self).__name__} in {self.dim} dimensions"

    @property
    def correlated(self) -> bool:
        return self.dim > 1

    @property
    def free(self) -> Mask:
        return self.inner.free[None]

    def __len__(self) -> int:
        return max(map(len, self.inner.blocks + self.outer.blocks))

    @classmethod
    def stack(cls, rows: Sequence[Self]) -> Self:
        return cls(Measure.stack([r.inner for r in rows]), Measure.stack([r.outer for r in rows]))

    def take(self, rows: Indices) -> Self:
        return replace(self, inner=self.inner.take(rows), outer=self.outer.take(rows))

    def scores(self, values: Array) -> Array:
        return self.inner.scores(self.features(values))

    def invalid(self) -> Mask:
        each = [block.invalid() for block in self.inner.blocks + self.outer.blocks]
        return np.asarray(np.any(np.broadcast_arrays(*each), axis=0))

    def impossible(self, values: Array) -> Mask:
        return self.outer.impossible(values)

    @property
    def takes_powers(self) -> bool:
        return not self.inner.correlated.any()

    def kernel_means(self, axes: Axes) -> list[Factor]:
        factors = []
        at_runs = axes.at_runs.inner.blocks
        for (block, columns), typical in zip(self.inner.parts(), at_runs, strict=True):
            cache = axes.cache.setdefault(columns.start, {})
            part = Axes(
                axes.kernel[columns], axes.warps[columns], typical, axes.centres[:, columns], cache
            )
            factors += block.kernel_means(part)
        return factors


class GaussianCopula(Mapped):
    """Marginals, at the quantiles of correlated normal scores."""

    divisible = True

    @classmethod
    def of(cls, marginals: Sequence[Block], correlation: Array) -> Self:
        scores = Gaussian(np.zeros((1, len(correlation))), correlation[None])
        return cls(side_by_side([scores]), side_by_side(marginals))

    @property
    def correlated(self) -> bool:
        return self.inner.blocks[0].correlated

    @property
    def needs_rbf(self) -> bool:
        return self.correlated

    def values(self, scores: Array) -> Array:
        return self.outer.values(self.inner.values(scores))

    def features(self, values: Array) -> Array:
        return self.outer.scores(values)

    def select(self, columns: Indices) -> Block:
        scores = self.inner.blocks[0].select(columns)
        marginals = [self.outer.blocks[j] for j in columns]
        return GaussianCopula(side_by_side([scores]), side_by_side(marginals))

    def untied(self) -> Sequence[Block]:
        return self.outer.blocks if self.free.all() else [self]

    def given(self, known: Indices, features: Array, as_scores: bool) -> Block:
        return self.inner.blocks[0].given(known, features, as_scores)


class Dirichlet(Mapped):
    """Each share takes an independent beta fraction of what is left, and the last takes all."""

    is_simplex = True
    conditions_scores = False

    @classmethod
    def of(cls, alpha: Array) -> Self:
        rest = np.cumsum(alpha[::-1])[::-1][1:]
        rows = (np.array([[a, b, 0, 1]]) for a, b in zip(alpha[:-1], rest, strict=True))
        fractions = [Marginal([scipy.stats.beta], row, False) for row in rows]
        return cls(side_by_side([*fractions, Gaussian.constant(1.0)]), EMPTY)

    @property
    def _alpha(self) -> Array:
        """The concentrations at one θ."""
        fractions: Any = self.inner.blocks[:-1]
        firsts = [fraction.parameters[0, 0] for fraction in fractions]
        return np.array([*firsts, fractions[-1].parameters[0, 1]])

    def select(self, columns: Indices) -> Block:
        """The marginal of these shares: with the others merged into one, it is again Dirichlet."""
        alpha = self._alpha
        merged = Dirichlet.of(np.r_[alpha[columns], np.delete(alpha, columns).sum()])
        return SomeShares(side_by_side(merged.inner.blocks[:-1]), side_by_side([merged]))

    def values_given(self, scores: Array, known: Indices, features: Array) -> Array:
        """Here `features` are the known shares. The others split the rest as a Dirichlet."""
        others = np.delete(np.arange(self.dim), known)
        split = Dirichlet.of(self._alpha[others]).values(scores[:, others])
        shares = np.empty(scores.shape)
        shares[:, known] = features
        shares[:, others] = np.maximum((1 - features.sum(axis=1, keepdims=True)) * split, _TINY)
        return shares

    def _smaller(self, axis: int, flipped: Mask) -> Marginal:
        """A fraction or, where `flipped`, one less it, which subtraction would round to 0."""
        fraction: Any = self.inner.blocks[axis]
        table = np.where(flipped, fraction.parameters[:, [1, 0, 2, 3]], fraction.parameters)
        return Marginal(fraction.sources, table, False)

    def values(self, scores: Array) -> Array:
        left = np.ones((len(scores), 1))
        shares = []
        for axis, fraction in enumerate(self.inner.blocks[:-1]):
            axis_scores = scores[:, [axis]]
            flipped = axis_scores > fraction.scores(np.full((1, 1), 0.5))
            smaller = self._smaller(axis, flipped).values(
                np.where(flipped, -axis_scores, axis_scores)
            )
            shares.append(left * np.where(flipped, 1 - smaller, smaller))
            left = left * np.where(flipped, smaller, 1 - smaller)
        return np.asarray(np.maximum(np.hstack([*shares, left]), _TINY))

    def scores(self, values: Array) -> Array:
        left = np.cumsum(values[:, ::-1], axis=1)[:, ::-1]
        scores = np.zeros(values.shape)
        for axis in range(self.dim - 1):
            share = values[:, [axis]]
            rest = left[:, [axis + 1]]
            flipped = share > rest
            smaller = np.minimum(share, rest) / np.maximum(share + rest, _TINY)
            axis_scores = self._smaller(axis, flipped).scores(smaller)
            scores[:, [axis]] = np.where(flipped, -axis_scores, axis_scores)
        return scores

    def features(self, values: Array) -> Array:
        left = np.cumsum(values[:, ::-1], axis=1)[:, ::-1]
        return np.asarray(np.divide(values, left, out=np.ones_like(values), where=left > 0))

    def impossible(self, values: Array) -> Mask:
        return np.asarray((values < 0) | (np.abs(values.sum(axis=1, keepdims=True) - 1) > 1e-3))


class SomeShares(Mapped):
    """All but the last share of the Dirichlet in `outer`."""

    def _completed(self, values: Array) -> Array:
        return np.hstack([values, np.maximum(1 - values.sum(axis=1, keepdims=True), _TINY)])

    def values(self, scores: Array) -> Array:
        return self.outer.values(np.pad(scores, ((0, 0), (0, 1))))[:, :-1]

    def features(self, values: Array) -> Array:
        return self.outer.features(self._completed(values))[:, :-1]

    def impossible(self, values: Array) -> Mask:
        return self.outer.impossible(self._completed(values))[:, :-1]


class StudentT(Mapped):
    """A multivariate t: given the earlier inputs, each is a t with one more degree of freedom."""

    @classmethod
    def of(cls, centre: Array, shape: Array, df: float) -> Self:
        outer = Gaussian(centre[None], shape[None])
        free = outer.free[0]  # an input that the earlier ones fix adds no degree of freedom
        steps = [
            Marginal([scipy.stats.t], np.array([[df + free[:j].sum(), 0, 1]]), False)
            if free[j]
            else Gaussian.constant(0.0)
            for j in range(len(centre))
        ]
        return cls(side_by_side(steps), side_by_side([outer]))

    @property
    def kind(self) -> str:
        fixed = np.flatnonzero(~self.free[0]).tolist()
        return super().kind + (f", singular in {fixed}" if fixed else "")

    def _dof(self, axis: int) -> Array:
        free = self.free[0]
        first: Any = self.inner.blocks[free.argmax()]
        return np.asarray(first.parameters[:, 0] + free[:axis].sum())

    def values(self, scores: Array) -> Array:
        features = self.inner.values(scores)
        white = np.empty_like(features)
        total = self._dof(0)
        for j in range(self.dim):
            white[:, j] = features[:, j] * np.sqrt(total / self._dof(j))
            total = total + white[:, j] ** 2
        return self.outer.values(white)

    def features(self, values: Array) -> Array:
        white = self.outer.scores(values)
        dofs = np.column_stack([self._dof(j) for j in range(self.dim)])
        totals = self._dof(0)[:, None] + np.cumsum(white**2, axis=1) - white**2
        return np.asarray(white * np.sqrt(dofs / totals))
