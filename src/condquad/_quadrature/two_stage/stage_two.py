"""Stage II: regression of the groups' integrals on θ, with their errors carried through."""

from dataclasses import replace

import numpy as np

from ..._emulators.candidates import FitCache
from ..._emulators.data import Data
from ..._emulators.search_space import Kernels, SearchSpace
from ..._emulators.summary import FitSummary
from ..._measures.target import Target
from ..._types import Array
from ..._uncertainty.prediction import Prediction
from ..._uncertainty.sources import Source
from ..regression import ThetaRegression
from .stage_one import StageOne

MIN_GROUPS = 3


class TwoStage:
    """An estimator of I(θ) for some terms."""

    def __init__(
        self,
        first: StageOne,
        theta_levels: tuple[int, ...],
        kernels: Kernels,
        cache: FitCache,
        name: str,
    ) -> None:
        self.first = first
        self.second: ThetaRegression | None = None
        if not first.theta.shape[1]:
            return
        if len(first.theta) < MIN_GROUPS:
            raise ValueError(
                f"The runs have {len(first.theta)} distinct value(s) of θ, and a fit over θ needs "
                f"{MIN_GROUPS}. Add runs at other values, or leave theta out for one integral."
            )
        # Shared errors are a smooth function of θ and no noise: they are added afterwards.
        noise = None if first.shared else first.variance
        groups = replace(
            Data.without_x(first.theta, first.estimate, noise), theta_levels=theta_levels
        )
        space = SearchSpace(Kernels(theta=kernels.theta))
        self.second = ThetaRegression(groups, space, cache, f"{name} stage II")

    def mean(self, theta: Array) -> Array:
        if self.second is None:
            return np.repeat(self.first.estimate, len(theta), axis=0)
        return self.second.mean(theta)

    def _common(self, theta: Array) -> Array:
        """The loadings of the common errors at these θ, (r, m, k)."""
        if self.second is None:
            return np.sqrt(self.first.variance)[None].repeat(len(theta), axis=1)
        return self.second.smoothed(theta, self.first.loadings)

    def predict(self, theta: Array) -> Prediction:
        first = self.first
        common = Prediction.linear(first.source, self._common(theta), first.key)
        if self.second is None:
            return common.with_mean(self.mean(theta))
        return common + self.second.predict(theta).attributed(Source.NOISE, first.source)

    def influence(self, target: Target) -> Array:
        residuals = self.first.summary.residuals
        size = np.linalg.norm(self._common(target.theta), axis=(0, 1))
        pulls = residuals * size / (np.linalg.norm(residuals, axis=0) + np.finfo(float).tiny)
        if self.second is None:
            return np.asarray(pulls)
        second = self.second.stack.influence(Target(target.theta))
        return np.vstack([pulls, self.second.scale * second])

    def summary(self) -> FitSummary:
        first = self.first.summary
        if self.second is None:
            return first
        return replace(first, model=f"{first.model}, then {self.second.stack.summary().model}")
