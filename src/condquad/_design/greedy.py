"""Picking, one by one, the candidates that most shrink the variance of some integrals."""

from collections.abc import Sequence

import numpy as np

from .._gp.kriging import Kriging, inner
from .._kernels.means import Integrals
from .._kernels.product import ProductKernel
from .._types import Array, Indices


class VarianceReduction:
    """One model's view of a pool of candidates, kept current by rank-one updates."""

    def __init__(
        self,
        kernel: ProductKernel,
        known: tuple[Array, Array],
        pool: tuple[Array, Array],
        targets: Integrals,
        worth: float,
        roughness: Array | float = 1.0,
    ) -> None:
        """`known` and `pool` are (points, noise variances); `worth` scales the gains."""
        points, noise = known
        self._kernel, self._worth, self.roughness = kernel, worth, roughness
        self._pool, self._noise = pool
        ones = np.ones((1, len(points), 1))
        kriging = Kriging(kernel.gram(points[None]), noise[None], ones, ones)

        def reduce(means: Array) -> tuple[Array, Array]:
            whitened, gap = kriging.reduce(means[None], np.ones((1, 1, means.shape[1])))
            return whitened[0], gap[0]

        self._whitened, self._gap = reduce(kernel(points, self._pool))
        whitened, gap = reduce(targets.mean(points).T)
        self._cross = targets.mean(self._pool) - whitened.T @ self._whitened + gap.T @ self._gap
        self._variance = 1 - inner(self._whitened, pairs=False) + self._gap[0] ** 2
        self._updates = np.empty((0, len(self._pool)))

    def _total_variance(self) -> Array:
        # Rounding can overshoot at a run.
        return np.asarray(np.maximum(self._variance, 0) + self._noise)

    def gains(self) -> Array:
        return self._worth * inner(self._cross, pairs=False) / self._total_variance()

    def accept(self, pick: int) -> None:
        root = np.sqrt(self._total_variance()[pick])
        column = self._kernel(self._pool[pick : pick + 1], self._pool)[0]
        column += self._gap[0, pick] * self._gap[0] - self._whitened[:, pick] @ self._whitened
        column = (column - self._updates[:, pick] @ self._updates) / root
        self._cross -= np.outer(self._cross[:, pick] / root, column)
        self._variance -= column**2
        self._updates = np.vstack([self._updates, column])


def pick_greedily(reductions: Sequence[VarianceReduction], count: int) -> Indices:
    """Every third pick heeds where f has proved rough, and the others trust the kernel."""
    picks: list[int] = []
    for turn in range(count):
        heed = turn % 3 == 2
        gains = np.sum([r.gains() * (r.roughness if heed else 1) for r in reductions], axis=0)
        gains[picks] = -1
        picks.append(int(gains.argmax()))
        for reduction in reductions:
            reduction.accept(picks[-1])
    return np.array(picks, np.intp)
