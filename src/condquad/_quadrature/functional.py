"""What a design aims at."""

from dataclasses import dataclass
from functools import cached_property

from .._measures.target import Target
from .._types import Array
from .expectation import Expectation


@dataclass(frozen=True)
class Functional:
    """r linear functions of the outputs of an expectation, at the points `theta`."""

    expectation: Expectation
    theta: Array  # (m, d)
    weights: Array  # (r, m, k)
    focus: Array  # points that the answers rest on, each as often as it matters
    contrast: bool  # whether a shift that is common to every θ would cancel
    wanted: Array | None = None  # rows of θ and x that should be run, whatever their variance
    typical_noise: bool = False  # whether f's own draws must be left to chance, to show its noise

    @cached_property
    def target(self) -> Target:
        return self.expectation.targets.target(self.theta)

    @property
    def is_pointwise(self) -> bool:
        """Whether it reads f itself, so that its points are also places to run."""
        return self.target.pointwise and self.target.values is not None
