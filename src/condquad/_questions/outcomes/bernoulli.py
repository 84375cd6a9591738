"""The distribution of an output that has shown at most two values, which its mean determines."""

from dataclasses import replace

import numpy as np
from scipy import special

from ..._types import Array
from ..._uncertainty.intervals import LEVELS, RADII
from ..._uncertainty.uncertain import Uncertain
from .errors import CERTAIN, as_probits, holds_for, scaled, with_ends
from .events import Event


class TwoValued:
    """Such runs give no sign of a third value, so that may have a chance of 3/n.

    That is the rule of three (Hanley and Lippman-Hand, 1983).
    """

    def __init__(self, mean: Uncertain, values: Array, runs: float) -> None:
        """`mean` is (m, 1), and `values` ascend. `runs` is infinite if they were at every x."""
        self._values = values
        self._gap = float(np.ptp(values))
        self._unshown = -np.log1p(-LEVELS) / runs  # the chance of a third value, at each level
        chance = np.clip((mean.mean - values[0]) / (self._gap or 1), 0, 1)
        self._error = mean
        self._higher = replace(scaled(mean, 1 / (self._gap or np.inf)), mean=chance)
        reach = np.multiply.outer(RADII, self._higher.std)
        self._band = np.clip([chance - reach, chance + reach], 0, 1)

    def probits(self, event: Event) -> Uncertain:
        holds = holds_for(event, self._values)
        signs = 1.0 * holds[:, 1] - holds[:, 0]
        shape = (len(self._higher.mean), len(signs))
        higher = as_probits(self._higher).broadcast_to(shape)
        mean = np.where(signs, signs * higher.mean, np.where(holds[:, 0], CERTAIN, -CERTAIN))
        value = replace(scaled(higher, signs), mean=mean)
        # A count can be greater than any that was seen, but it cannot be negative or fractional.
        others = np.unique(np.r_[event.above + 1, event.below - 1, event.above, event.below])
        others = others[np.isfinite(others)]
        if (self._values % 1 == 0).all() and self._values[0] >= 0:
            others = np.maximum(np.r_[np.floor(others), np.ceil(others)], 0)
        may_differ = (holds_for(event, others) != holds[:, :1]).any(axis=1) & (signs == 0)
        if not (may_differ.any() and self._unshown.any()):
            return value
        reach = CERTAIN + special.ndtri(np.minimum(self._unshown, 1 - 1e-9))
        inwards = np.array([holds[:, 0], ~holds[:, 0]]) & may_differ
        return value.with_offsets(value.offsets + inwards[:, None, None] * reach[:, None, None])

    def quantiles(self, levels: Array) -> Uncertain:
        mean = self._values[1 * (self._higher.mean > 1 - levels)]
        low, high = self._values[1 * (self._band > 1 - levels)]
        return with_ends(self._higher.broadcast_to(mean.shape), mean, low, high)

    def stds(self) -> Uncertain:
        def std(chance: Array) -> Array:
            return np.asarray(size * np.sqrt(chance * (1 - chance)))

        size = self._gap or abs(self._values[0]) or 1.0
        chance = self._higher.mean
        error = scaled(self._error, np.where(chance < 0.5, 1.0, -1.0))
        likeliest = (
            np.clip(0.5, *self._band) if self._gap else self._unshown[:, None, None] + chance
        )
        highest = std(np.minimum(likeliest, 1 if self._gap else 0.5))
        return with_ends(error, std(chance), std(self._band).min(axis=0), highest)
