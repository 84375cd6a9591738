"""Kernel means of m distributions, one factor for each independent block of inputs.

Every method returns an array that broadcasts against m, so that a block which does not
depend on θ is computed once.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from typing import TypeAlias

import numpy as np

from .._types import Array
from .closed_forms import box_double_mean, box_mean, gaussian_rbf_mean, normal_mean
from .product import ProductKernel

# From the powers of a factor's axes to the mean of their product, (m,).
Moments: TypeAlias = Callable[[tuple[int, ...]], Array]

_BLOCK = 256  # nodes at a time, so that their kernel matrix stays in cache


@dataclass(frozen=True)
class Factor(ABC):
    kernel: ProductKernel

    @abstractmethod
    def mean(self, points: Array) -> Array:
        """E[k(X_i, point)], (m, n)."""

    @abstractmethod
    def double_mean(self, pairs: bool) -> Array:
        """E[k(X_i, X′_j)], (m, m), or without `pairs` its diagonal, (m,)."""

    @abstractmethod
    def moments(self) -> Moments: ...

    def moment_error(self, power: int) -> Array | float:
        return 0.0

    def exact(self) -> "Factor":
        """The factor for a mean, where this one is a cheap stand-in that serves for a variance."""
        return self


@dataclass(frozen=True)
class Points(Factor):
    """Point masses, as θ itself is."""

    at: Array

    def mean(self, points: Array) -> Array:
        return self.kernel(self.at, points)

    def double_mean(self, pairs: bool) -> Array:
        return self.mean(self.at) if pairs else np.ones(1)

    def moments(self) -> Moments:
        return lambda powers: np.prod([self.at[:, a] ** p for a, p in enumerate(powers) if p], 0)


@dataclass(frozen=True)
class Normal(Factor):
    """Scalar normals; `centre` and `std` are (m,) or (1,)."""

    centre: Array
    std: Array

    def _mean(self, offset: Array, std: Array) -> Array:
        rate = self.kernel.rates[0]
        return normal_mean(self.kernel.shapes[0], rate * offset, rate * std)

    def mean(self, points: Array) -> Array:
        return self._mean(self.centre[:, None] - points.T, self.std[:, None])

    def double_mean(self, pairs: bool) -> Array:
        if not pairs:
            return self._mean(np.zeros(1), np.sqrt(2) * self.std)
        return self._mean(self.centre[:, None] - self.centre, np.hypot(self.std[:, None], self.std))

    def moments(self) -> Moments:
        return _gaussian_moments(self.centre[:, None], self.std[:, None, None] ** 2)


@dataclass(frozen=True)
class Box(Factor):
    low: float
    high: float

    def mean(self, points: Array) -> Array:
        rate = self.kernel.rates[0]
        return box_mean(self.kernel.shapes[0], rate * self.low, rate * self.high, rate * points.T)

    def double_mean(self, pairs: bool) -> Array:
        width = self.kernel.rates[0] * (self.high - self.low)
        return np.full((1, 1) if pairs else 1, box_double_mean(self.kernel.shapes[0], width))

    def moments(self) -> Moments:
        def moment(powers: tuple[int, ...]) -> Array:
            steps = np.arange(powers[0] + 1)
            return np.asarray((self.low**steps * self.high ** steps[::-1]).mean(keepdims=True))

        return moment


@dataclass(frozen=True)
class Correlated(Factor):
    """Gaussian vectors under an RBF kernel; `centre` is (m, d) and `cov` is (m, d, d)."""

    centre: Array
    cov: Array

    def _scaled(self) -> tuple[Array, Array]:
        rates = self.kernel.rates
        return self.centre * rates, self.cov * np.outer(rates, rates)

    def mean(self, points: Array) -> Array:
        centre, cov = self._scaled()
        scaled = (points * self.kernel.rates)[None]
        step = max(1, 2**18 // scaled.size)  # the (m, n, d) offsets then stay in cache
        rows = []
        for start in range(0, max(len(centre), len(cov)), step):
            part = (a if len(a) == 1 else a[start : start + step] for a in (centre, cov))
            rows.append(gaussian_rbf_mean(next(part), next(part), scaled))
        return np.concatenate(rows)

    def double_mean(self, pairs: bool) -> Array:
        centre, cov = self._scaled()
        if not pairs:
            origin = np.zeros_like(centre[:1])
            return gaussian_rbf_mean(origin, 2 * cov, origin[None])[:, 0]
        if len(cov) == 1:
            return Correlated(self.kernel, self.centre, 2 * self.cov).mean(self.centre)
        centre = np.broadcast_to(centre, cov.shape[:2])
        result = np.empty((len(cov), len(cov)))
        for i in range(len(cov)):
            row = gaussian_rbf_mean(centre[i:], cov[i:] + cov[i], centre[None, i : i + 1])
            result[i, i:] = result[i:, i] = row[:, 0]
        return result

    def moments(self) -> Moments:
        return _gaussian_moments(self.centre, self.cov)


def _gaussian_moments(mean: Array, cov: Array) -> Moments:
    """By Stein's identity, E[xᵢ·g] = μᵢ·E[g] + Σⱼ Cᵢⱼ·E[∂ⱼg]."""

    def lowered(powers: tuple[int, ...], axis: int) -> tuple[int, ...]:
        return (*powers[:axis], powers[axis] - 1, *powers[axis + 1 :])

    @cache
    def moment(powers: tuple[int, ...]) -> Array:
        if not any(powers):
            return np.ones(1)
        rest = lowered(powers, i := int(np.argmax(powers)))
        terms = (p * cov[:, i, j] * moment(lowered(rest, j)) for j, p in enumerate(rest) if p)
        return np.asarray(mean[:, i] * moment(rest) + sum(terms))

    return moment


@dataclass(frozen=True)
class Weighted(Factor):
    """Weights, (m, G), on sorted nodes, (G,): a discrete distribution or a quadrature rule."""

    nodes: Array
    weights: Array
    kink_correction: Array | None = None

    def _blocks(self) -> Iterator[slice]:
        return (slice(start, start + _BLOCK) for start in range(0, len(self.nodes), _BLOCK))

    def mean(self, points: Array) -> Array:
        result = np.zeros((len(self.weights), len(points)))
        for block in self._blocks():
            result += self.weights[:, block] @ self.kernel(self.nodes[block, None], points)
        return result

    def double_mean(self, pairs: bool) -> Array:
        # Half of the symmetric matrix is enough, and of that only the band within reach.
        reach = self.kernel.shapes[0].reach / self.kernel.rates[0]
        half = np.empty_like(self.weights)
        for block in self._blocks():
            own = self.nodes[block]
            band = slice(block.start, np.searchsorted(self.nodes, own[-1] + reach, "right"))
            matrix = self.kernel(self.nodes[band, None], own[:, None])
            matrix[: len(own)] /= 2
            half[:, block] = self.weights[:, band] @ matrix
        if self.kink_correction is not None:
            panels = self.weights.reshape(len(half), *self.kink_correction.shape[:2])
            lacking = (panels.swapaxes(0, 1) @ self.kink_correction).swapaxes(0, 1)
            half += lacking.reshape(half.shape) / 2
        if not pairs:
            diagonal: Array = 2 * (half * self.weights).sum(axis=1)
            return diagonal
        product = half @ self.weights.T
        return product + product.T

    def moments(self) -> Moments:
        return lambda powers: self.weights @ self.nodes ** powers[0]

    def moment_error(self, power: int) -> Array | float:
        """Weights are good to about 1e-12, and the least of them stand for tails that are cut."""
        sizes = np.abs(self.weights)
        return np.asarray(
            np.where(sizes < 1e-14, sizes, 1e-12 * sizes) @ np.abs(self.nodes) ** power
        )


@dataclass(frozen=True)
class Integrals:
    """m integrals of one function, each against a product of factors on consecutive axes."""

    factors: Sequence[Factor]
    count: int

    def mean(self, points: Array) -> Array:
        """(n, d) to (m, n)."""
        constant = np.ones((1, len(points)))
        result = np.ones((self.count, len(points)))
        start = 0
        for factor in self.factors:
            stop = start + len(factor.kernel.shapes)
            part = factor.mean(points[:, start:stop])
            target = constant if len(part) == 1 else result
            target *= part
            start = stop
        result *= constant
        return result

    def exact(self) -> "Integrals":
        factors = [factor.exact() for factor in self.factors]
        same = all(new is old for new, old in zip(factors, self.factors, strict=True))
        return self if same else Integrals(factors, self.count)

    def double_mean(self, pairs: bool) -> Array:
        result = np.ones((self.count, self.count) if pairs else self.count)
        for factor in self.factors:
            result *= factor.double_mean(pairs)
        return result

    def moments(self, monomials: Sequence[tuple[int, ...]]) -> Array:
        """(q, m): the mean of each product of the axes' powers."""
        result = np.ones((len(monomials), self.count))
        start = 0
        for factor in self.factors:
            stop = start + len(factor.kernel.shapes)
            moment = cache(factor.moments())
            for row, powers in zip(result, monomials, strict=True):
                if any(powers[start:stop]):
                    row *= moment(powers[start:stop])
            start = stop
        return result

    def moment_errors(self, monomials: Sequence[tuple[int, ...]]) -> Array:
        """(q, m), taking the other axes' moments to be about one."""
        result = np.zeros((len(monomials), self.count))
        start = 0
        for factor in self.factors:
            error = cache(factor.moment_error)
            for row, powers in zip(result, monomials, strict=True):
                row += error(powers[start]) if powers[start] else 0
            start += len(factor.kernel.shapes)
        return result
