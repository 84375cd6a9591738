"""The errors of chances and quantiles that are learned from a limited number of runs."""

from dataclasses import replace

import numpy as np
from scipy import special

from ..._types import Array, Mask
from ..._uncertainty.intervals import AT_95, RADII
from ..._uncertainty.uncertain import UNBOUNDED, Uncertain
from .events import Event

UNSEEN_RUNS = 3.0  # what none of n runs has shown may still have a chance of 3/n
CERTAIN = 8.0  # a probit that is reported as a chance of exactly 1


def holds_for(event: Event, y: Array) -> Mask:
    """Whether each row of the event holds for each of these results of one output, (T, n)."""
    return np.asarray(event.margins(y[None, :, None], np.ones(1))[..., 0] > 0)


def scaled(value: Uncertain, slopes: Array | float) -> Uncertain:
    """The value's error alone, times these slopes."""
    return replace(value.scaled(slopes), mean=np.zeros(value.shape), bounds=UNBOUNDED)


def as_probits(chance: Uncertain) -> Uncertain:
    """The chance's probit, whose interval reaches as far towards one half as its own."""
    rarer = np.clip(np.minimum(chance.mean, 1 - chance.mean), 1e-15, 0.5)
    rarer = np.maximum(rarer, np.minimum(chance.std / 20, 0.01))
    further = np.minimum(rarer + RADII[AT_95] * chance.std, 1 - 1e-6)
    std = (special.ndtri(further) - special.ndtri(rarer)) / RADII[AT_95]
    centre = np.copysign(special.ndtri(rarer), chance.mean - 0.5)
    probits = replace(chance, mean=centre, bounds=UNBOUNDED, quantiles=None)
    return probits.with_scale(np.where(np.isinf(chance.std), CERTAIN, std))


def with_ends(error: Uncertain, mean: Array, low: Array, high: Array) -> Uncertain:
    """A value that correlates as `error` does, from `low` to `high`, (RADII, *shape)."""
    reach = np.maximum.accumulate(np.maximum([mean - low, high - mean], 0), axis=1)
    return replace(error, mean=mean, bounds=UNBOUNDED).with_offsets(reach)


def quantile_within(
    error: Uncertain, mean: Array, low: Array, high: Array, levels: Array, count: float
) -> Uncertain:
    """A quantile as in `with_ends`, open on the side where `count` runs cannot show the level."""
    low = np.where(count * levels < UNSEEN_RUNS, -np.inf, low)
    high = np.where(count * (1 - levels) < UNSEEN_RUNS, np.inf, high)
    return with_ends(error, mean, low, high)


def shown_levels(levels: Array, count: float) -> Array:
    """The nearest that so many runs can show."""
    least = min(UNSEEN_RUNS / count, 0.5)
    return np.asarray(np.clip(levels, least, 1 - least))
