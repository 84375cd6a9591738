"""f itself, as the integral over a point mass."""

import numpy as np

from .._types import Array
from .family import Family
from .measure import Target


class Pointwise:
    """The inputs x play θ, after the θ of `family` unless that is held at `held`, (1, d)."""

    varies = False

    def __init__(self, family: Family, held: Array | None = None) -> None:
        self._family = family
        self._held = held
        self.theta = family.theta + family.latent if held is None else family.latent

    def target(self, theta: Array) -> Target:
        where, x = np.hsplit(theta, [theta.shape[1] - self._family.latent.dim])
        measure = self._family.at(where if self._held is None else self._held)
        where = where if self._held is None else self._held.repeat(len(x), axis=0)
        return Target(where, measure, np.ones(x.shape[1], bool), x)

    def seen(self, theta: Array, x: Array) -> Array:
        return np.hstack([theta, x]) if self._held is None else x
