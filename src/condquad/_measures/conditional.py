"""One distribution split into known inputs and the rest given those."""

import numpy as np

from .._types import Array, Indices
from .measure import Measure
from .target import Target


class Conditional:
    """The inputs `known` play θ, and the others are averaged over."""

    varies = False

    def __init__(self, joint: Measure, known: Indices) -> None:
        self._joint = joint
        self._known = np.isin(np.arange(joint.dim), known)
        self._centre = joint.values(np.zeros((1, joint.dim)))
        self.theta_measure = joint.select(self._known)
        self.theta = self.theta_measure.layout

    def target(self, theta: Array) -> Target:
        values = np.repeat(self._centre, len(theta), axis=0)
        values[:, self._known] = theta
        return Target(theta[:, :0], self._joint, self._known, values)

    def seen(self, theta: Array, x: Array) -> Array:
        return x[:, self._known]
