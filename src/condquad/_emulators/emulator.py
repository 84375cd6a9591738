"""What every model of f offers, so that nothing outside asks which kind it is."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from .._measures.target import Target
from .._types import Array
from .._uncertainty.prediction import Prediction
from .gp import GP
from .summary import FitSummary


class Emulator(ABC):
    """A model of k standardised outputs of f, at any inputs."""

    @property
    @abstractmethod
    def base_gp(self) -> GP:
        """The best process on f's own scale. A design shrinks its variance."""

    @abstractmethod
    def mean(self, target: Target) -> Array:
        """(m, k). The target is points, or one that `integrates` accepts."""

    @abstractmethod
    def predict(self, target: Target) -> Prediction:
        """That mean, with its calibrated variance and its sample paths."""

    @abstractmethod
    def summary(self) -> FitSummary:
        """What was fitted, its noise and its left-out residuals."""

    def integrates(self, target: Target) -> bool:
        """Whether it has a closed form for this target. Every emulator takes points."""
        return target.pointwise

    @property
    def untransformed(self) -> "Emulator":
        """A model of the same runs that has closed forms wherever its kernel does."""
        return self

    @property
    def logarithmic(self) -> bool:
        """Whether it models the logarithm of f, whose integrals may then span decades."""
        return False

    def components(self) -> list["Component"]:
        """f as a sum of independent parts, each of which is integrated apart."""
        return [Component(self)]

    def influence(self, target: Target) -> Array:
        """(runs, k): the runs' signed pulls on these integrals, which correlate as errors do."""
        return self.base_gp.influence(target)

    def control_effect(self, points: Target, draws: Mapping[int, Array]) -> Array:
        """The part of f at these points that is a regression on control variates, (m, k) or (1, 1).

        It has a mean of zero, so only single runs feel it. `draws` is as in `Data.controls`.
        """
        return np.zeros((1, 1))

    def predictive_std(self, points: Target) -> Array | None:
        """The std of f at these points, (m,), if it is known better than `base_gp` knows it."""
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
