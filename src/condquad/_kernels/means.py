"""Kernel means of m distributions, one factor for each independent block of inputs.

Every method returns an array that broadcasts against m, so that a block which does not
depend on θ is computed once.
"""

import operator
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from math import prod
from typing import Any, TypeAlias

import numpy as np

from .._types import Array, Complex, Indices
from .closed_forms import box_double_mean, box_mean, gaussian_rbf_mean, normal_mean
from .product import ProductKernel, waves

# From the powers of a factor's axes to the mean of their product, (m,).
Moments: TypeAlias = Callable[[tuple[int, ...]], Array]

_BLOCK = 256  # nodes at a time, so that their kernel matrix stays in cache


@dataclass(frozen=True)
class Factor(ABC):
    """m distributions of X on the axes of `kernel`."""

    kernel: ProductKernel

    @abstractmethod
    def mean(self, points: Array) -> Array:
        """E[k(X, point)], (m, n)."""

    @abstractmethod
    def double_mean(self) -> Array:
        """E[k(X, X′)], (m,), for independent X and X′."""

    @abstractmethod
    def characteristic(self, frequencies: Array) -> Complex:
        """E[exp(2πi ω·X)], (m, F), for frequencies (F, d)."""

    @abstractmethod
    def moments(self) -> Moments:
        """The means of monomials in X."""

    @property
    def mass(self) -> Array | float:
        """The integral of a constant, (m,). A cubature's weights need not sum to one."""
        return 1.0

    def moment_error(self, power: int) -> Array | float:
        """About how far a moment of this power may be out."""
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

    def double_mean(self) -> Array:
        return np.ones(1)

    def characteristic(self, frequencies: Array) -> Complex:
        return waves(self.at, frequencies)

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

    def double_mean(self) -> Array:
        return self._mean(np.zeros(1), np.sqrt(2) * self.std)

    def characteristic(self, frequencies: Array) -> Complex:
        damping = np.exp(-2 * (np.pi * self.std[:, None] * frequencies.T) ** 2)
        return np.asarray(waves(self.centre[:, None], frequencies) * damping)

    def moments(self) -> Moments:
        return _gaussian_moments(self.centre[:, None], self.std[:, None, None] ** 2)


@dataclass(frozen=True)
class Box(Factor):
    """A uniform distribution."""

    low: float
    high: float

    def mean(self, points: Array) -> Array:
        rate = self.kernel.rates[0]
        return box_mean(self.kernel.shapes[0], rate * self.low, rate * self.high, rate * points.T)

    def double_mean(self) -> Array:
        width = self.kernel.rates[0] * (self.high - self.low)
        return np.full(1, box_double_mean(self.kernel.shapes[0], width))

    def characteristic(self, frequencies: Array) -> Complex:
        middle = np.full((1, 1), (self.low + self.high) / 2)
        return waves(middle, frequencies) * np.sinc((self.high - self.low) * frequencies.T)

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

    def double_mean(self) -> Array:
        centre, cov = self._scaled()
        origin = np.zeros_like(centre[:1])
        return gaussian_rbf_mean(origin, 2 * cov, origin[None])[:, 0]

    def characteristic(self, frequencies: Array) -> Complex:
        variances = np.einsum("mfi,fi->mf", frequencies @ self.cov, frequencies)
        return np.asarray(waves(self.centre, frequencies) * np.exp(-2 * np.pi**2 * variances))

    def moments(self) -> Moments:
        return _gaussian_moments(self.centre, self.cov)


@dataclass(frozen=True)
class Mixed(Factor):
    """Mixtures of K Gaussians, under an RBF kernel unless they are scalar."""

    weights: Array  # (K, m)
    centres: Array  # (K, m, d)
    covs: Array  # (K, d, d)

    def _gaussian(self, centre: Array, cov: Array) -> Factor:
        if len(cov) == 1:
            return Normal(self.kernel, centre[:, 0], np.sqrt(cov[0]))
        return Correlated(self.kernel, centre, cov[None])

    def _parts(self) -> Iterator[tuple[Array, Factor]]:
        return zip(self.weights, map(self._gaussian, self.centres, self.covs), strict=True)

    def mean(self, points: Array) -> Array:
        return np.asarray(sum(w[:, None] * part.mean(points) for w, part in self._parts()))

    def double_mean(self) -> Array:
        origin = np.zeros((1, self.centres.shape[2]))
        total = np.zeros(self.weights.shape[1])
        for i, j in zip(*np.triu_indices(len(self.covs)), strict=True):
            gap = self._gaussian(self.centres[i] - self.centres[j], self.covs[i] + self.covs[j])
            total += (
                (1 if i == j else 2) * self.weights[i] * self.weights[j] * gap.mean(origin)[:, 0]
            )
        return total

    def characteristic(self, frequencies: Array) -> Complex:
        terms = (w[:, None] * part.characteristic(frequencies) for w, part in self._parts())
        return np.asarray(sum(terms))

    def moments(self) -> Moments:
        each = [(w, part.moments()) for w, part in self._parts()]
        return lambda powers: np.asarray(sum(w * moment(powers) for w, moment in each))


def _gaussian_moments(mean: Array, cov: Array) -> Moments:
    """The moments of a normal, by Stein's identity: E[xᵢ·g] = μᵢ·E[g] + Σⱼ Cᵢⱼ·E[∂ⱼg]."""

    def lowered(powers: tuple[int, ...], axis: int) -> tuple[int, ...]:
        return (*powers[:axis], powers[axis] - 1, *powers[axis + 1 :])

    @cache
    def moment(powers: tuple[int, ...]) -> Array:
        if not any(powers):
            return np.ones(1)
        i = int(np.argmax(powers))
        rest = lowered(powers, i)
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

    def double_mean(self) -> Array:
        # Half of the symmetric matrix is enough, and of that only the band within reach.
        reach = self.kernel.shapes[0].reach / self.kernel.rates[0]
        half = np.empty_like(self.weights)
        for block in self._blocks():
            nodes = self.nodes[block]
            band = slice(block.start, np.searchsorted(self.nodes, nodes[-1] + reach, "right"))
            matrix = self.kernel(self.nodes[band, None], nodes[:, None])
            matrix[: len(nodes)] /= 2
            half[:, block] = self.weights[:, band] @ matrix
        if self.kink_correction is not None:
            panels = self.weights.reshape(len(half), *self.kink_correction.shape[:2])
            lacking = (panels.swapaxes(0, 1) @ self.kink_correction).swapaxes(0, 1)
            half += lacking.reshape(half.shape) / 2
        return np.asarray(2 * (half * self.weights).sum(axis=1))

    def characteristic(self, frequencies: Array) -> Complex:
        return weighted_waves(self.weights, self.nodes[:, None], frequencies)

    def moments(self) -> Moments:
        return lambda powers: self.weights @ self.nodes ** powers[0]

    def moment_error(self, power: int) -> Array | float:
        """Weights are good to about 1e-12, and the least of them stand for tails that are cut."""
        sizes = np.abs(self.weights)
        errors = np.where(sizes < 1e-14, sizes, 1e-12 * sizes)
        return np.asarray(errors @ np.abs(self.nodes) ** power)


def weighted_waves(weights: Array, nodes: Array, frequencies: Array) -> Complex:
    """Weighted sums of Fourier features, (m, F), for weights (m, N) on nodes (N, d)."""
    total = np.zeros((len(weights), 2 * len(frequencies)))
    for start in range(0, len(nodes), _BLOCK):
        block = slice(start, start + _BLOCK)
        total += weights[:, block] @ waves(nodes[block], frequencies).view(float)
    return total.view(np.complex128)


@dataclass(frozen=True)
class Cubatures(Factor):
    """m weighted sums, each a pair of nodes (N, d) and weights (N,)."""

    rules: Sequence[tuple[Array, Array]]

    @property
    def mass(self) -> Array:
        return np.array([weights.sum() for _, weights in self.rules])

    def _sum(self, nodes: Array, weights: Array, points: Array) -> Array:
        total = np.zeros(len(points))
        for start in range(0, len(nodes), 4 * _BLOCK):
            block = slice(start, start + 4 * _BLOCK)
            total += self.kernel(points, nodes[block]) @ weights[block]
        return total

    def mean(self, points: Array) -> Array:
        return np.array([self._sum(nodes, weights, points) for nodes, weights in self.rules])

    def double_mean(self) -> Array:
        return np.array([self._sum(nodes, w, nodes) @ w for nodes, w in self.rules])

    def characteristic(self, frequencies: Array) -> Complex:
        return np.vstack([weighted_waves(w[None], nodes, frequencies) for nodes, w in self.rules])

    def moments(self) -> Moments:
        def moment(powers: tuple[int, ...]) -> Array:
            axes = [axis for axis, power in enumerate(powers) for _ in range(power)]
            return np.array([w @ prod(nodes[:, a] for a in axes) for nodes, w in self.rules])

        return moment


@dataclass(frozen=True)
class SharedCubature(Factor):
    """m weighted sums, (m, N), over the same nodes, (N, d)."""

    nodes: Array
    weights: Array

    @property
    def mass(self) -> Array:
        return np.asarray(self.weights.sum(axis=1))

    def mean(self, points: Array) -> Array:
        return np.asarray(self.weights @ self.kernel(self.nodes, points))

    def double_mean(self) -> Array:
        return np.asarray((self.mean(self.nodes) * self.weights).sum(axis=1))

    def characteristic(self, frequencies: Array) -> Complex:
        return weighted_waves(self.weights, self.nodes, frequencies)

    def moments(self) -> Moments:
        def moment(powers: tuple[int, ...]) -> Array:
            axes = [axis for axis, power in enumerate(powers) for _ in range(power)]
            return np.asarray(self.weights @ prod(self.nodes[:, axis] for axis in axes))

        return moment


@dataclass(frozen=True)
class Fixed(Factor):
    """One distribution for every integral, which keeps its means at the points last asked for."""

    factor: Factor
    _last: list[tuple[Array, Array]] = field(default_factory=list)

    @property
    def mass(self) -> Array | float:
        return self.factor.mass

    def mean(self, points: Array) -> Array:
        for known, means in self._last:
            if np.array_equal(known, points):
                return means
        means = self.factor.mean(points)
        self._last[:] = [(points, means)]
        return means

    @cached_property
    def _double_mean(self) -> Array:
        return self.factor.double_mean()

    def double_mean(self) -> Array:
        return self._double_mean

    def characteristic(self, frequencies: Array) -> Complex:
        return self.factor.characteristic(frequencies)

    def moments(self) -> Moments:
        return self.factor.moments()

    def moment_error(self, power: int) -> Array | float:
        return self.factor.moment_error(power)

    @cached_property
    def _exact(self) -> Factor:
        exact = self.factor.exact()
        return self if exact is self.factor else Fixed(self.kernel, exact)

    def exact(self) -> Factor:
        return self._exact


@dataclass(frozen=True)
class Integrals:
    """m integrals of one function, each against a product of factors.

    The factors take the axes in turn: those listed in `order`, or else all in their own order.
    """

    factors: Sequence[Factor]
    count: int
    order: Indices | None = None

    @property
    def mass(self) -> Array | float:
        return prod(factor.mass for factor in self.factors)

    def _parts(self) -> Iterator[tuple[Factor, Indices]]:
        start = 0
        for factor in self.factors:
            axes = np.arange(start, start + len(factor.kernel.shapes))
            yield factor, axes if self.order is None else self.order[axes]
            start += len(axes)

    def _product(self, parts: Iterable[Any], width: int, dtype: type) -> Any:
        constant: Any = np.ones((1, width), dtype)
        varying = []
        for part in parts:
            if len(part) == 1:
                constant *= part
            else:
                varying.append(part)
        result: Any = np.empty((self.count, width), dtype)
        np.multiply(constant, varying[0] if varying else 1, out=result)
        for part in varying[1:]:
            result *= part
        return result

    def mean(self, points: Array) -> Array:
        """The kernel means, (m, n), at points (n, d)."""
        parts = (factor.mean(points[:, axes]) for factor, axes in self._parts())
        return np.asarray(self._product(parts, len(points), float))

    def times(self, points: Array, coefficients: Array) -> Array:
        """`mean` · coefficients, (m, k). That matrix is not formed if only a point mass varies."""
        parts = list(self._parts())
        varying = [(factor, axes) for factor, axes in parts if not isinstance(factor, Fixed)]
        if len(varying) != 1 or not isinstance(moving := varying[0][0], Points):
            return np.asarray(self.mean(points) @ coefficients)
        for factor, axes in parts:
            if factor is not moving:
                coefficients = coefficients * factor.mean(points[:, axes]).T
        return moving.kernel.times(moving.at, points[:, varying[0][1]], coefficients)

    def characteristic(self, frequencies: Array) -> Complex:
        parts = (factor.characteristic(frequencies[:, axes]) for factor, axes in self._parts())
        return np.asarray(self._product(parts, len(frequencies), complex))

    def double_mean(self) -> Array:
        parts = (factor.double_mean()[:, None] for factor in self.factors)
        return np.asarray(self._product(parts, 1, float)[:, 0])

    def exact(self) -> "Integrals":
        factors = [factor.exact() for factor in self.factors]
        same = all(map(operator.is_, factors, self.factors))
        return self if same else replace(self, factors=factors)

    def moments(self, monomials: Sequence[tuple[int, ...]]) -> Array:
        """The mean of each product of the axes' powers, (q, m)."""
        result = np.ones((len(monomials), self.count))
        powers = np.array(monomials)
        for factor, axes in self._parts():
            moment = cache(factor.moments())
            involved = powers[:, axes].any(axis=1)
            for row in np.flatnonzero(involved):
                result[row] *= moment(tuple(powers[row, axes].tolist()))
            if np.ndim(factor.mass):
                result[~involved] *= factor.mass
        return result

    def moment_errors(self, monomials: Sequence[tuple[int, ...]]) -> Array:
        """The errors of the moments, (q, m), taking the other axes' moments to be about one."""
        result = np.zeros((len(monomials), self.count))
        for factor, axes in self._parts():
            error = cache(factor.moment_error)
            for row, powers in zip(result, monomials, strict=True):
                if power := sum(powers[axis] for axis in axes):
                    row += error(power)
        return result
