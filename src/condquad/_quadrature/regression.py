"""Integrals at some values of θ, regressed on θ."""

from .._emulators.candidates import FitCache
from .._emulators.data import Data
from .._emulators.search.selection import select_candidates
from .._emulators.search_space import SearchSpace
from .._emulators.stack import Stack
from .._measures.target import Target
from .._types import Array
from .._uncertainty.prediction import Prediction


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
