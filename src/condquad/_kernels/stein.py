"""Stein kernels and Stein polynomials: functions with mean zero, built from the score alone.

A point is a draw and its score side by side, (..., 2d).
"""

from dataclasses import dataclass
from itertools import combinations_with_replacement

import numpy as np

from .._types import Array
from .kernels import Shape

_STEP = 1e-4  # a central difference is then good to 1e-8


@dataclass(frozen=True)
class SteinKernel:
    """k₀ = ∇·∇′k + s·∇′k + s′·∇k + (s·s′)k for a radial k, scaled to a mean diagonal of one."""

    shape: Shape  # RBF or MATERN52
    lengthscale: float

    def gram(self, points: Array) -> Array:
        draws, scores = np.split(points, 2, axis=2)
        draws = draws / self.lengthscale
        scores = scores * self.lengthscale
        squared = np.zeros((*draws.shape[:2], draws.shape[1]))
        for axis in np.moveaxis(draws, 2, 0):
            squared += (axis[:, :, None] - axis[:, None, :]) ** 2
        # k and its first two derivatives in the squared distance.
        if self.shape is Shape.RBF:
            value = np.exp(-np.minimum(squared / 2, 200))
            slope = -value / 2
            bend = value / 4
        else:
            r = np.minimum(np.sqrt(5 * squared), 200)
            decay = np.exp(-r)
            value = (1 + r + r**2 / 3) * decay
            slope = -5 / 6 * (1 + r) * decay
            bend = 25 / 12 * decay
        mixed = draws @ scores.swapaxes(1, 2)
        mixed -= np.einsum("bii->bi", mixed)[:, :, None].copy()
        gram = value * (scores @ scores.swapaxes(1, 2)) - 4 * squared * bend
        gram += 2 * slope * (mixed + mixed.swapaxes(1, 2) - draws.shape[2])
        return np.asarray(gram / np.einsum("bii->b", gram)[:, None, None] * gram.shape[1])

    def slopes(
        self, points: Array, gram: Array, weights: Array, probe: Array, moves: object = None
    ) -> tuple[Array, Array]:
        """The derivatives that `ProductKernel.slopes` gives.

        With a single lengthscale, a difference costs no more.
        """
        lengths = self.lengthscale * np.exp([_STEP, -_STEP])
        longer, shorter = (SteinKernel(self.shape, length).gram(points) for length in lengths)
        slope = (longer - shorter) / (2 * _STEP)
        traces = (slope * (np.triu(weights) + np.triu(weights, 1))).sum(axis=(1, 2))
        return traces[:, None], slope @ probe[..., None]


def stein_polynomials(points: Array, degree: int) -> Array:
    """1, then Δm + s·∇m for each monomial m up to `degree`, as (B, n, q)."""
    draws, scores = np.split(points, 2, axis=2)
    columns = [np.ones(draws.shape[:2])]
    for order in range(1, degree + 1):
        for axes in combinations_with_replacement(range(draws.shape[2]), order):
            column = np.zeros(draws.shape[:2])
            for position, axis in enumerate(axes):
                rest = [*axes[:position], *axes[position + 1 :]]
                column += scores[..., axis] * draws[..., rest].prod(axis=2)
                if repeats := rest.count(axis):
                    rest.remove(axis)
                    column += repeats * draws[..., rest].prod(axis=2)
            columns.append(column)
    return np.stack(columns, axis=2)
