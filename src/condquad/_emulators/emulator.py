"""What every model of f offers, so that nothing outside asks which kind it is."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from .._measures.target import Target
from .._types import Array
from .._uncertainty.factors import FACTORS
from .._uncertainty.prediction import Prediction
from .gp import GP
from .search_space import SearchSpace, skipped_proposers
from .summary import FitSummary


class Emulator(ABC):
    """A model of k standardised outputs of f, at any inputs."""

    @property
    @abstractmethod
    def base_gp(self) -> GP:
        """The process behind its best part. A design shrinks that one's variance."""

    @property
    @abstractmethod
    def residuals(self) -> Array:
        """Each run less its prediction from the others, (runs, k)."""

    @abstractmethod
    def mean(self, target: Target) -> Array:
        """The posterior mean, (m, k). The target is points, or one that `integrates` accepts."""

    @abstractmethod
    def predict(self, target: Target) -> Prediction:
        """The posterior mean, with its calibrated variance and its sample paths."""

    @abstractmethod
    def summary(self) -> FitSummary:
        """What was fitted, its noise and its left-out residuals."""

    def noise(self, points: Target) -> Array:
        """The variance of one run about the mean at these points, (m, k)."""
        return np.outer(self.base_gp.noise_shape(points.theta), self.summary().noise)

    def integrates(self, target: Target) -> bool:
        """Whether it has a closed form for this target. Every emulator takes points."""
        return target.pointwise

    @property
    def may_jump(self) -> bool:
        """Whether its mean can be discontinuous, which slows quasi-Monte Carlo."""
        return False

    @property
    def separable(self) -> bool:
        """Whether it is quick to evaluate at many nodes that are crossed with many θ."""
        return not self.base_gp.candidate.directions

    @property
    def origin(self) -> float | None:
        """f's own zero, if this is a model of an f that stays on one side of it."""
        return None

    @property
    def has_limit(self) -> bool:
        """Whether it has found a floor or a jump, along which its errors then lie."""
        return False

    @property
    def main_part(self) -> "Emulator":
        """A cheaper one that differs from it by no more than its error, or else itself."""
        return self

    def for_integrals(self, target: Target) -> "Emulator":
        """The form of it that serves integrals like these best."""
        return self

    def in_closed_form(self, target: Target) -> "Emulator | None":
        """The best form of it that needs no sampling for these integrals, if there is one."""
        return self if self.integrates(target) else None

    def rough_std(self, points: Target) -> Array:
        """A quick std of the error, (m, k), near enough to say where f may pass a limit."""
        return FACTORS.rough_std * self.base_gp.pointwise_std(points)

    def spans(self, limits: Array) -> bool:
        """Whether it allows f to pass all these limits."""
        return True

    def uncensored_at(self, limits: Array) -> "Emulator":
        """The form of it that tells whether f passes these limits, and goes on through a floor."""
        return self

    @property
    def is_censored(self) -> bool:
        """Whether that form does go on through one."""
        return False

    def components(self) -> list["Component"]:
        """f as a sum of independent parts, each of which is integrated apart."""
        return [Component(self)]

    def influence(self, target: Target) -> Array:
        """The runs' signed pulls on these integrals, (runs, k), which correlate as errors do."""
        return np.asarray(self.base_gp.leverage(target)[:, None] * self.residuals)

    def control_effect(self, points: Target, draws: Mapping[int, Array]) -> Array:
        """The part of f at these points that is a regression on control variates, (m, k) or (1, 1).

        It has a mean of zero, so only single runs feel it. `draws` is as in `Data.controls`.
        """
        return np.zeros((1, 1))

    def acquisition_weights(self, points: Target) -> Array | None:
        """Weights on the acquisition function at `points`, (m,). None means equal weights."""
        return None

    def at_level(self, level: int) -> "Emulator | None":
        """The part of it that runs at this level of fidelity inform, if any."""
        return self

    def parents(self, level: int) -> set[int]:
        """The cheaper levels from which it predicts this one."""
        return set()


@dataclass(frozen=True)
class Component:
    """offset + weight × an emulator, whose variance is multiplied by `inflation`."""

    emulator: Emulator
    weight: Array | float = 1.0
    offset: Array | float = 0.0
    inflation: float = 1.0

    def mean(self, mean: Array) -> Array:
        return self.offset + self.weight * mean

    def prediction(self, prediction: Prediction) -> Prediction:
        return prediction.affine(self.weight, self.offset).scaled(np.sqrt(self.inflation))


class PlainGP(Emulator):
    """A process on f's own scale."""

    def __init__(self, gp: GP, space: SearchSpace) -> None:
        self._gp = gp
        self._space = space

    @property
    def base_gp(self) -> GP:
        return self._gp

    @property
    def residuals(self) -> Array:
        return self._gp.process.residuals

    def integrates(self, target: Target) -> bool:
        return self._gp.kernel_means.exist(target)

    def mean(self, target: Target) -> Array:
        return self._gp.mean(target)

    def predict(self, target: Target) -> Prediction:
        return self._gp.predict(target)

    def noise(self, points: Target) -> Array:
        return self._gp.noise(points.theta)

    def control_effect(self, points: Target, draws: Mapping[int, Array]) -> Array:
        return self._gp.control_effect(points, draws)

    def summary(self) -> FitSummary:
        gp = self._gp
        skipped = {} if gp.candidate.exact else skipped_proposers(gp.runs, self._space)
        model = gp.candidate.describe(gp.runs)
        return FitSummary(model, gp.relevance(), gp.process.noise, self.residuals, skipped)
