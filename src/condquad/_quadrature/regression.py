"""Integrals at some values of θ, regressed on θ."""

from functools import cached_property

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

_NUGGET = 1e-4  # which smooths only what changes from one anchor to the next


def _matern(squares: Array) -> Array:
    scaled = np.sqrt(0.75 * squares)  # a lengthscale of two stds
    return np.asarray((1 + scaled) * np.exp(-scaled))


class ThetaRegression:
    def __init__(self, anchors: Data, space: SearchSpace, cache: FitCache, name: str) -> None:
        """`anchors` has θ, the integrals as its y, and any variances that are known for them."""
        runs, self._centre, self.scale = anchors.standardised()
        candidates = cache.recall(name, lambda _: select_candidates(runs, space, []))
        self.stack = Stack.of(runs, candidates, space)
        self._anchors = anchors.theta
        self._scales = [even_scale(column) for column in anchors.theta.T]

    def mean(self, theta: Array) -> Array:
        return self._centre + self.scale * self.stack.mean(Target(theta))

    def predict(self, theta: Array) -> Prediction:
        return self.stack.predict(Target(theta)).affine(self.scale, self._centre)

    def smoothed(self, theta: Array, errors: Array) -> Array:
        """What errors at the anchors, (r, T, k), do to the mean at these θ: (r, m, k)."""
        count, anchors, outputs = errors.shape
        columns = errors.swapaxes(0, 1).reshape(anchors, -1)
        smoothed = self.stack.base_gp.smooth(Target(theta), columns)
        return smoothed.reshape(len(theta), count, outputs).swapaxes(0, 1)

    def carried(self, theta: Array, errors: Array) -> Array:
        """Paths of an error that is a function of θ, from the anchors (r, T, k) to (r, m, k).

        They are rougher than the values, whose kernel would make them ring between the anchors.
        So they are kriged by a Matérn 3/2 kernel, which acts as a cubic spline.
        """
        weights = (
            np.c_[_matern(self._squared_distances(theta)), np.ones(len(theta))] @ self._kriging
        )
        return np.asarray(weights @ errors)

    @cached_property
    def _kriging(self) -> Array:
        """The map, (T + 1, T), from the anchors' values to the kernels' weights and a constant."""
        gram = _matern(self._squared_distances(self._anchors))
        bordered = np.pad(gram + _NUGGET * np.eye(len(gram)), (0, 1), constant_values=1)
        bordered[-1, -1] = 0
        return np.asarray(np.linalg.inv(bordered)[:, :-1])

    def _squared_distances(self, theta: Array) -> Array:
        """The squared distance to each anchor, in the anchors' stds."""
        points, anchors = (apply_warps(self._scales, each) for each in (theta, self._anchors))
        return np.asarray(cdist(points, anchors, "sqeuclidean"))

    def left_out_errors(self) -> Array:
        """The size of each anchor's, (T, k)."""
        return np.asarray(self.scale * np.abs(self.stack.residuals))

    def nearness(self, theta: Array) -> Array:
        """Weights, (m, T), on the anchors that are nearest to each θ, which sum to one."""
        weights = (self._squared_distances(theta) + 1e-6) ** -(1.0 + theta.shape[1])
        return np.asarray(weights / weights.sum(axis=1, keepdims=True))
