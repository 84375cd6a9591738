"""A function of θ with its error. Every question is asked of one."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, fields
from typing import Any

import numpy as np

from .._arrays.layout import Layout
from .._types import Array, Indices
from .._uncertainty.uncertain import Mixing, Uncertain
from .theta_range import ThetaRange

PROBABILITY = "Probability"  # the symbol of a chance, which may be plotted on a log axis
CHUNK = 2048  # values of θ at a time, so that their kernel means stay small


@dataclass(frozen=True, eq=False, kw_only=True)
class RandomFunction(ABC):
    """θ is (m, d) throughout, and results are (m, k)."""

    outputs: Layout
    bounds: Array  # (2, k)
    range: ThetaRange
    key: int  # of the runs behind it, which seeds whatever a question samples
    symbol: str = "I(θ)"  # for a plot's axis
    width: int = 1  # how many numbers its error holds for each θ and path
    most_points: int = 2**17  # at which a question may evaluate it

    @abstractmethod
    def mean(self, theta: Array) -> Array:
        """The estimate alone."""

    @abstractmethod
    def predict(self, theta: Array) -> Uncertain:
        """The estimate and its error, which are smooth in θ."""

    def at(self, theta: Array) -> Uncertain:
        """The same for θ that a user asks for, which may be worth a costlier route."""
        return self.predict(theta)

    def concerns(self, theta: Array, tolerated: float = 0.0) -> list[str]:
        """What is amiss at more than the share `tolerated` of these θ."""
        return [concern] if (concern := self.range.concern(theta, tolerated)) else []

    def select(self, columns: Indices, outputs: Layout | None = None) -> "RandomFunction":
        """The function of some of its outputs."""
        return Selected(whole=self, columns=columns, **self._selected(columns, outputs))

    def _selected(self, columns: Indices, outputs: Layout | None) -> dict[str, Any]:
        outputs = outputs or self.outputs.select(columns)
        return self.facts() | {"outputs": outputs, "bounds": self.bounds[:, columns]}

    def facts(self) -> dict[str, Any]:
        """The fields that every kind has."""
        return {each.name: getattr(self, each.name) for each in fields(RandomFunction)}

    def draw(self, theta: Array, size: int, mixing: Mixing) -> Array:
        """Joint draws, (size, m, k)."""
        chunks = in_chunks(theta, max(min(2**16 // self.width, CHUNK), 1)) or [theta]
        return np.concatenate([self.predict(chunk).draw(size, mixing) for chunk in chunks], axis=1)


@dataclass(frozen=True, eq=False, kw_only=True)
class Selected(RandomFunction):
    whole: RandomFunction
    columns: Indices

    def mean(self, theta: Array) -> Array:
        return self.whole.mean(theta)[:, self.columns]

    def predict(self, theta: Array) -> Uncertain:
        return self.whole.predict(theta)[:, self.columns]

    def at(self, theta: Array) -> Uncertain:
        return self.whole.at(theta)[:, self.columns]

    def concerns(self, theta: Array, tolerated: float = 0.0) -> list[str]:
        return self.whole.concerns(theta, tolerated)

    def draw(self, theta: Array, size: int, mixing: Mixing) -> Array:
        return self.whole.draw(theta, size, mixing)[..., self.columns]


def in_chunks(theta: Array, size: int = CHUNK) -> list[Array]:
    return [theta[start : start + size] for start in range(0, len(theta), size)]
