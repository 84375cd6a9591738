"""Integrals at some values of θ, regressed on θ."""

import numpy as np
from scipy.spatial.distance import cdist

from .._emulators.candidates import FitCache
from .._emulators.data import Data
from .._emulators.search.selection import select_candidates
from .._emulators.search_space import SearchSpace
from .._emulators.stack import Stack
from .._kernels.warp import apply_warps
from .._measures.target import Target
from .._types import Array
from .._uncertainty.prediction import Prediction
from .theta_range import even_scale


class ThetaRegression:
    def __init__(self, anchors: Data, space: SearchSpace, cache: FitCache, name: str) -> None:
        """`anchors` has θ, the integrals as its y, and any variances that are known for them."""
        runs, self._centre, self.scale = anchors.standardised()
        candidates = cache.recall(name, lambda _: select_candidates(runs, space, []))
        self.stack = Stack.of(runs, candidates, space)

    def mean(self, theta: Array) -> Array:
        return self._centre + self.scale * self.stack.mean(Target(theta))

    def predict(self, theta: Array) -> Prediction:
        return self.stack.predict(Target(theta)).affine(self.scale, self._centre)

    def carried(self, theta: Array, errors: Array) -> Array:
        """What errors at the anchors, (r, T, k), become at these θ: (r, m, k)."""
        count, anchors, outputs = errors.shape
        columns = errors.swapaxes(0, 1).reshape(anchors, -1)
        smoothed = self.stack.base_gp.smooth(Target(theta), columns)
        return smoothed.reshape(len(theta), count, outputs).swapaxes(0, 1)

    def left_out_errors(self) -> Array:
        """The size of each anchor's, (T, k)."""
        return np.asarray(self.scale * np.abs(self.stack.residuals))

    def nearness(self, theta: Array) -> Array:
        """(m, T): weights on the anchors that are nearest to each θ, which sum to one."""
        runs = self.stack.base_gp.runs
        warps = [even_scale(column) for column in runs.theta.T]
        squares = cdist(apply_warps(warps, theta), apply_warps(warps, runs.theta), "sqeuclidean")
        weights = (squares + 1e-6) ** -(1.0 + theta.shape[1])
        return np.asarray(weights / weights.sum(axis=1, keepdims=True))
