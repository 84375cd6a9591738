"""Stage II: regression of the groups' integrals on θ, with their errors carried through."""

from dataclasses import replace

import numpy as np

from ..._gp.process import Prediction
from ..._measures.measure import EMPTY, Measure
from ..._types import Array
from ..candidates import FitCache, Kernels
from ..data import Data
from ..joint import Joint
from ..selection import choose_joint
from ..surrogate import FitSummary
from .stage_one import Quadrature, StageOne

MIN_GROUPS = 3


class TwoStage:
    def __init__(
        self,
        first: StageOne,
        kernels: Kernels,
        cache: FitCache,
        name: str,
        quadrature: Quadrature | None = None,
    ) -> None:
        self.first, self.quadrature = first, quadrature
        self.form = "kronecker" if first.shared else "grouped"
        self.second: Joint | None = None
        if not first.theta.shape[1]:
            return
        if len(first.theta) < MIN_GROUPS:
            raise ValueError(
                f"The runs have {len(first.theta)} distinct value(s) of θ, and a fit over θ needs "
                f"{MIN_GROUPS}. Add runs at other values, or leave theta out for one integral."
            )
        # Shared errors are a smooth function of θ and no noise: they are added afterwards.
        noise = None if first.shared else first.variance
        runs, self._centre, self.scale = Data.without_x(
            first.theta, first.mean, noise
        ).standardised()
        kernels = Kernels(theta=kernels.theta)
        candidates = cache.recall(f"{name} stage II", lambda: choose_joint(runs, kernels))
        self.second = Joint(runs, candidates, kernels)

    def mean(self, theta: Array, measure: Measure) -> Array:
        if self.second is None:
            return np.repeat(self.first.mean, len(theta), axis=0)
        return self._centre + self.scale * self.second.mean(theta, EMPTY)

    def _common(self, theta: Array) -> Array:
        """The loadings of the common errors at these θ, (k, m, r)."""
        loadings = self.first.loadings
        if self.second is None:
            return np.sqrt(self.first.variance).T[..., None].repeat(len(theta), axis=1)
        smoothed = self.second.smooth(theta, EMPTY, np.hstack(list(loadings)))
        return smoothed.reshape(len(theta), len(loadings), -1).swapaxes(0, 1)

    def predict(self, theta: Array, measure: Measure, pairs: bool) -> Prediction:
        common = self._common(theta)
        variance = common @ common.swapaxes(1, 2) if pairs else (common**2).sum(axis=2)
        if self.second is None:
            return Prediction(self.mean(theta, measure), variance)
        second = self.second.predict(theta, EMPTY, pairs)
        variance += (second.variance.T * self.scale**2).T
        return Prediction(self._centre + self.scale * second.mean, variance)

    def shifts(self, theta: Array, measure: Measure) -> Array:
        residuals = self.first.summary.residuals
        size = np.linalg.norm(self._common(theta), axis=(1, 2))
        first = residuals * size / (np.linalg.norm(residuals, axis=0) + np.finfo(float).tiny)
        if self.second is None:
            return np.asarray(first)
        return np.vstack([first, self.scale * self.second.shifts(theta, EMPTY)])

    def summary(self) -> FitSummary:
        first = self.first.summary
        if self.second is None:
            return first
        second = self.second.summary()
        relevance = second.relevance * self.scale**2
        return replace(first, model=f"{first.model}, then {second.model}", relevance=relevance)
