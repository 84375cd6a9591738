"""I(θ) for some standardised terms, and the ways to it from an emulator."""

import operator
from dataclasses import dataclass
from functools import reduce
from typing import Protocol

import numpy as np

from .._emulators.emulator import Component, Emulator
from .._measures.target import Targets
from .._types import Array
from .._uncertainty.prediction import Prediction
from .._uncertainty.sources import Source
from .qmc import SampledIntegral
from .theta_range import typical_rows


class Integral(Protocol):
    """θ is (m, d), and results are (m, k)."""

    def mean(self, theta: Array) -> Array:
        """The estimate."""

    def predict(self, theta: Array) -> Prediction:
        """The estimate and its error."""


@dataclass(frozen=True)
class ClosedForm:
    """An integral by kernel means, which include sums over a table's rows, and points."""

    emulator: Emulator
    targets: Targets

    def mean(self, theta: Array) -> Array:
        return self.emulator.mean(self.targets.target(theta))

    def predict(self, theta: Array) -> Prediction:
        return self.emulator.predict(self.targets.target(theta))


@dataclass(frozen=True)
class LinearCombination:
    """The integral of a sum of independent emulators."""

    parts: list[tuple[Component, Integral]]

    def mean(self, theta: Array) -> Array:
        return np.asarray(sum(part.mean(integral.mean(theta)) for part, integral in self.parts))

    def predict(self, theta: Array) -> Prediction:
        each = (part.prediction(integral.predict(theta)) for part, integral in self.parts)
        return reduce(operator.add, each)


def integrate(
    emulator: Emulator, targets: Targets, seen: Array, done: dict[Emulator, Integral]
) -> Integral:
    """The emulator's integral: in closed form if there is one, or else by randomised QMC.

    `seen` holds the values of θ that the runs tell about. `done` keeps the components' integrals
    over these targets.
    """
    typical = typical_rows(seen, 16)
    target = targets.target(typical)
    if target.pointwise:
        return ClosedForm(emulator, targets)

    def best(part: Emulator) -> Integral:
        part = part.for_integrals(target)
        if part.integrates(target):
            return ClosedForm(part, targets)
        sampled = SampledIntegral(part, targets, seen)
        # The weights did not count the error of sampling, which may undo a better fit.
        known = sampled.predict(typical)
        limited = known.variances[Source.INTEGRATION].sum() > known.variance.sum() / 2
        if limited and (exact := part.in_closed_form(target)):
            ratios = (known.variance + 1e-300) / (exact.predict(target).variance + 1e-300)
            if np.log(ratios).mean() > 0 or ratios.mean() > max(10, np.mean(1 / ratios)):
                return ClosedForm(exact, targets)
        return sampled

    parts = emulator.components()
    done |= {part.emulator: best(part.emulator) for part in parts if part.emulator not in done}
    return LinearCombination([(part, done[part.emulator]) for part in parts])
