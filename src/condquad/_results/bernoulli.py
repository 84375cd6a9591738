"""The distribution of an output that takes two values, which its mean determines."""

from dataclasses import replace

import numpy as np

from .._types import Array
from .._uncertainty.intervals import RADII
from .._uncertainty.uncertain import Uncertain
from .events import Event
from .spread_errors import CERTAIN, as_probits, holds_for, scaled, with_ends


class Bernoulli:
    def __init__(self, mean: Uncertain, values: Array) -> None:
        """`mean` is (m, 1), and `values` ascend."""
        self._values = values
        self._gap = float(np.ptp(values))
        chance = np.clip((mean.mean - values[0]) / self._gap, 0, 1)
        self._higher = replace(scaled(mean, 1 / self._gap), mean=chance)
        reach = np.multiply.outer(RADII, self._higher.std)
        self._band = np.clip([chance - reach, chance + reach], 0, 1)

    def probits(self, event: Event) -> Uncertain:
        holds = holds_for(event, self._values)
        signs = 1.0 * holds[:, 1] - holds[:, 0]
        higher = as_probits(self._higher).broadcast_to((len(self._higher.mean), len(signs)))
        mean = np.where(signs, signs * higher.mean, np.where(holds[:, 0], CERTAIN, -CERTAIN))
        return replace(scaled(higher, signs), mean=mean)

    def quantiles(self, levels: Array) -> Uncertain:
        mean = self._values[1 * (self._higher.mean > 1 - levels)]
        low, high = self._values[1 * (self._band > 1 - levels)]
        return with_ends(self._higher.broadcast_to(mean.shape), mean, low, high)

    def stds(self) -> Uncertain:
        def std(chance: Array) -> Array:
            return np.asarray(self._gap * np.sqrt(chance * (1 - chance)))

        chance = self._higher.mean
        error = scaled(self._higher, np.where(chance < 0.5, 1.0, -1.0))
        highest = std(np.clip(0.5, *self._band))
        return with_ends(error, std(chance), std(self._band).min(axis=0), highest)
