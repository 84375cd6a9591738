"""f itself, as the integral over a point mass."""

import numpy as np

from .._types import Array
from .family import Family
from .target import Target


class Pointwise:
    """The inputs x play θ, after the θ of `family`."""

    varies = False

    def __init__(self, family: Family) -> None:
        self._family = family
        self.theta = family.theta + family.latent

    def target(self, theta: Array) -> Target:
        where, x = np.hsplit(theta, [self._family.theta.dim])
        return Target.points(where, self._family.at(where), x)

    def seen(self, theta: Array, x: Array) -> Array:
        return np.hstack([theta, x])
