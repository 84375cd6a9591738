"""A product kernel with its lengthscales set."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from .._threads import in_parallel
from .._types import Array, Complex, Indices
from .kernels import Shape

_IN_CACHE = 2**16  # entries of a kernel matrix
_BLOCKS = 16  # of that size, which are worth a thread


class Moves(NamedTuple):
    """How fast each of n points moves along some axes, as a parameter of each axis grows."""

    axes: Indices
    speeds: Array  # (n, axes)


@dataclass(frozen=True)
class ProductKernel:
    """k(z, z′) = ∏ⱼ kⱼ(|zⱼ − z′ⱼ| / ℓⱼ), where each kⱼ is a Matérn or an RBF kernel."""

    shapes: tuple[Shape, ...]
    lengthscales: Array
    unordered: tuple[bool, ...] = ()  # axes of labels: 1 if they are equal, else exp(−rate)

    def __getitem__(self, axes: slice | Indices) -> "ProductKernel":
        chosen = np.arange(len(self.shapes))[axes]
        shapes = tuple(self.shapes[axis] for axis in chosen)
        unordered = tuple(self.unordered[axis] for axis in chosen) if self.unordered else ()
        return ProductKernel(shapes, self.lengthscales[chosen], unordered)

    @cached_property
    def rates(self) -> Array:
        return np.asarray(np.array([shape.rate for shape in self.shapes]) / self.lengthscales)

    @cached_property
    def _codes(self) -> Indices:
        return np.where(self.unordered or False, 4, self.shapes).astype(np.intp)

    def _scaled(self, points: Array) -> Array:
        return np.asarray(np.multiply(points.swapaxes(-1, -2), self.rates[:, None], order="C"))

    def __call__(self, left: Array, right: Array) -> Array:
        """The kernel matrix, (m, n), between points (m, d) and (n, d)."""
        from .loops import fill_kernel

        out = np.empty((len(left), len(right)))
        fill_kernel(self._scaled(left), self._scaled(right), self._codes, self.rates, False, out)
        return out

    def times(self, points: Array, centres: Array, coefficients: Array) -> Array:
        """k(points, centres) · coefficients, (m, k), without ever holding that matrix."""
        from .loops import fill_kernel

        left, right = self._scaled(points), self._scaled(centres)
        step = max(_IN_CACHE // max(len(centres), 1), 1)
        result = np.empty((len(points), coefficients.shape[1]))

        def fill(first: int) -> None:
            block = np.empty((min(step, len(points)), len(centres)))
            for start in range(first, min(first + _BLOCKS * step, len(points)), step):
                some = np.ascontiguousarray(left[:, start : start + step])
                matrix = block[: some.shape[1]]
                fill_kernel(some, right, self._codes, self.rates, False, matrix)
                np.matmul(matrix, coefficients, out=result[start : start + step])

        in_parallel(fill, range(0, len(points), _BLOCKS * step))
        return result

    def gram(self, points: Array) -> Array:
        """The Gram matrices of points (B, n, d), as upper triangles (B, n, n) with zeros below."""
        from .loops import fill_kernel

        out = np.zeros((*points.shape[:2], points.shape[1]))
        for scaled, matrix in zip(self._scaled(points), out, strict=True):
            fill_kernel(scaled, scaled, self._codes, self.rates, True, matrix)
        return out

    def slopes(
        self, points: Array, gram: Array, weights: Array, probe: Array, moves: Moves | None = None
    ) -> tuple[Array, Array]:
        """For each derivative D of K: Σ weights∘D as (B, p), and D·probe as (B, n, p).

        They are in each log lengthscale, and then in each of `moves`.
        """
        from .loops import contract_slopes

        scaled = self._scaled(points)
        batch, dim, count = scaled.shape
        rows = np.full(dim, -1, np.intp)
        speeds = np.zeros((dim, count))
        if moves:
            rows[moves.axes] = dim + np.arange(len(moves.axes))
            speeds[moves.axes] = (moves.speeds * self.rates[moves.axes]).T
        pushed = np.zeros((batch, dim + int((rows >= 0).sum()), count))
        fixed = (self._codes, self.rates, rows, speeds)
        groups = zip(scaled, gram, weights, np.ascontiguousarray(probe), pushed, strict=True)
        traces = [contract_slopes(group, *fixed, *rest) for group, *rest in groups]
        return np.array(traces), pushed.swapaxes(1, 2)


def waves(points: Array, frequencies: Array) -> Complex:
    """exp(2πi ω·x), (m, F), for points (m, d) and frequencies (F, d)."""
    from .loops import fill_waves

    out = np.empty((len(points), len(frequencies)), np.complex128)
    fill_waves((points @ frequencies.T).ravel(), out.reshape(-1).view(float))
    return out
