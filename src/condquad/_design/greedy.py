"""Greedy selection of the runs that most reduce the integrals' variance (the IMSE criterion)."""

from collections.abc import Sequence

import numpy as np
from scipy.linalg import blas

from .._emulators.trend import CONSTANT, Trend
from .._gp.kriging import Kriging, squared_norms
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
        acquisition_weights: Sequence[Array | float] = (1.0,),
        trend: Trend = CONSTANT,
        weights: Array | None = None,
    ) -> None:
        """`known` and `pool` are (points, noise variances); `worth` scales the gains.

        Picks take the entries of `acquisition_weights` in turn, as weights on the pool. So some
        trust the kernel, and others heed where f has proved rough. With `weights`, (r, m),
        it is those sums of the targets that count.
        """
        points, noise = known
        self._kernel = kernel
        self._worth = worth
        self._acquisition_weights = acquisition_weights
        self._pool, self._noise = pool
        ones = np.ones((1, len(points), 1))
        kriging = Kriging(kernel.gram(points[None]), noise[None], ones, trend(points).T[None])

        def reduce(means: Array, trend_means: Array) -> tuple[Array, Array]:
            whitened, gap = kriging.reduce(means[None], trend_means[None])
            return whitened[0], gap[0]

        self._whitened, self._gap = reduce(kernel(points, self._pool), trend(self._pool))
        whitened, gap = reduce(targets.mean(points).T, trend.means(targets))
        self._cross = targets.mean(self._pool) - whitened.T @ self._whitened + gap.T @ self._gap
        self._cross = self._cross if weights is None else weights @ self._cross
        self._variance = 1 - squared_norms(self._whitened) + squared_norms(self._gap)
        self._noise = self._noise + 1e-12 * squared_norms(self._gap)  # what rounding hides
        self._updates = np.empty((64, len(self._pool)))
        self._picked = 0

    def _total_variance(self) -> Array:
        # Rounding can overshoot at a run.
        return np.asarray(np.maximum(self._variance, 0) + self._noise)

    def gains(self, turn: int) -> Array:
        worth = self._worth * self._acquisition_weights[turn % len(self._acquisition_weights)]
        return worth * squared_norms(self._cross) / self._total_variance()

    def accept(self, pick: int) -> None:
        root = np.sqrt(self._total_variance()[pick])
        column = self._kernel(self._pool[pick : pick + 1], self._pool)[0]
        column += self._gap[:, pick] @ self._gap - self._whitened[:, pick] @ self._whitened
        updates = self._updates[: self._picked]
        column = (column - updates[:, pick] @ updates) / root
        shifts = self._cross[:, pick] / root
        self._cross = blas.dger(-1.0, column, shifts, a=self._cross.T, overwrite_a=1).T
        self._variance -= column**2
        if self._picked == len(self._updates):
            self._updates = np.vstack([updates, np.empty_like(updates)])
        self._updates[self._picked] = column
        self._picked += 1


def pick_greedily(reductions: Sequence[VarianceReduction], count: int) -> Indices:
    picks: list[int] = []
    for turn in range(count):
        gains = np.sum([reduction.gains(turn) for reduction in reductions], axis=0)
        gains[picks] = -1
        picks.append(int(gains.argmax()))
        for reduction in reductions:
            reduction.accept(picks[-1])
    return np.array(picks, np.intp)
