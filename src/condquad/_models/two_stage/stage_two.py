"""Stage II: regression of the groups' integrals on θ, with their errors carried through."""

from dataclasses import replace

import numpy as np

from ..._gp.process import Prediction
from ..._measures.measure import Target
from ..._types import Array
from ..candidates import FitCache, Kernels
from ..data import Data
from ..joint import FittedCandidate, Joint
from ..selection import choose_joint
from ..surrogate import FitSummary, Surrogate
from .stage_one import StageOne

MIN_GROUPS = 3


class TwoStage(Surrogate):
    def __init__(self, first: StageOne, kernels: Kernels, cache: FitCache, name: str) -> None:
        self.stage_one: StageOne | None = first
        self._first = first
        self.form = "kronecker" if first.shared else "grouped"
        self._second: Joint | None = None
        if not first.theta.shape[1]:
            return
        if len(first.theta) < MIN_GROUPS:
            raise ValueError(
                f"The runs have {len(first.theta)} distinct value(s) of θ, and a fit over θ needs "
                f"{MIN_GROUPS}. Add runs at other values, or leave theta out for one integral."
            )
        # Shared errors are a smooth function of θ and no noise: they are added afterwards.
        noise = None if first.shared else first.variance
        groups = Data.without_x(first.theta, first.mean, noise)
        groups = replace(groups, theta_levels=first.theta_levels)
        runs, self._centre, self._scale = groups.standardised()
        kernels = Kernels(theta=kernels.theta)
        candidates = cache.recall(f"{name} stage II", lambda _: choose_joint(runs, kernels, []))
        self._second = Joint(runs, candidates, kernels)

    def leader(self) -> FittedCandidate:
        assert self._second is not None
        return self._second.leader()

    def mean(self, target: Target) -> Array:
        if self._second is None:
            return np.repeat(self._first.mean, len(target.theta), axis=0)
        return self._centre + self._scale * self._second.mean(Target(target.theta))

    def _common(self, theta: Array) -> Array:
        """The loadings of the common errors at these θ, (k, m, r)."""
        loadings = self._first.loadings
        if self._second is None:
            return np.sqrt(self._first.variance).T[..., None].repeat(len(theta), axis=1)
        smoothed = self.leader().smooth(Target(theta), np.hstack(list(loadings)))
        return smoothed.reshape(len(theta), len(loadings), -1).swapaxes(0, 1)

    def predict(self, target: Target, pairs: bool) -> Prediction:
        common = self._common(target.theta)
        variance = (common**2).sum(axis=2)
        if self._second is None:
            return Prediction(self.mean(target), variance, lambda j: common[j] @ common[j].T)
        second = self._second.predict(Target(target.theta), pairs)
        squares = self._scale**2
        return Prediction(
            self._centre + self._scale * second.mean,
            variance + squares[:, None] * second.variance,
            lambda j: common[j] @ common[j].T + squares[j] * second.covariance(j),
        )

    def shifts(self, target: Target) -> Array:
        residuals = self._first.summary.residuals
        size = np.linalg.norm(self._common(target.theta), axis=(1, 2))
        first = residuals * size / (np.linalg.norm(residuals, axis=0) + np.finfo(float).tiny)
        if self._second is None:
            return np.asarray(first)
        return np.vstack([first, self._scale * self._second.shifts(Target(target.theta))])

    def summary(self) -> FitSummary:
        first = self._first.summary
        if self._second is None:
            return first
        second = self._second.summary()
        relevance = second.relevance * self._scale**2
        return replace(first, model=f"{first.model}, then {second.model}", relevance=relevance)
