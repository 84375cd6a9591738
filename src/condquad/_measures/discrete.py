"""Discrete distributions whose quantiles SciPy cannot give safely."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy

from .._types import Array

# Values are listed one by one this far. Beyond, each stands for 1% of its distance from the start.
_LISTED = 4096
_TAIL = np.unique(np.round(_LISTED * 1.01 ** np.arange(2800)))


@dataclass(frozen=True)
class Listed:
    """SciPy's methods, from a list of the values `xk` and their probabilities `pk`."""

    whole: Any  # the distribution on whole numbers, before the shift
    shift: float
    xk: Array
    pk: Array

    def support(self) -> tuple[float, float]:
        return self.xk[0], self.whole.support()[1] + self.shift

    def pmf(self, x: Array) -> Array:
        steps = np.round(x - self.shift)
        on_a_step = np.abs(steps + self.shift - x) <= 1e-9 * (1 + np.abs(x))
        return np.where(on_a_step, self.whole.pmf(steps), 0)

    def cdf(self, x: Array) -> Array:
        return np.asarray(np.r_[0, np.cumsum(self.pk)][np.searchsorted(self.xk, x + 1e-9, "right")])

    def sf(self, x: Array) -> Array:
        above = np.r_[np.cumsum(self.pk[::-1])[::-1], 0]
        return np.asarray(above[np.searchsorted(self.xk, x + 1e-9, "right")])

    def ppf(self, below: Array) -> Array:
        return np.asarray(self.xk[np.searchsorted(np.cumsum(self.pk)[:-1], below)])

    def isf(self, above: Array) -> Array:
        return np.asarray(self.xk[np.searchsorted(-self.sf(self.xk), -above)])


def is_summed(family: Any) -> bool:
    """Whether SciPy finds a quantile by a search, which may sum every probability below it."""
    return getattr(type(family), "_ppf", None) is getattr(scipy.stats.rv_discrete, "_ppf", False)


def long_tailed(whole: Any, shift: float) -> Listed | None:
    """A list for an unbounded family that `is_summed`, as its tail would exhaust memory."""
    low, high = whole.support()
    if not (is_summed(getattr(whole, "dist", whole)) and np.isfinite(low) and np.isinf(high)):
        return None
    values = low + np.r_[np.arange(_LISTED), _TAIL]
    with np.errstate(all="ignore"):
        mass = whole.pmf(values) * np.gradient(values)
    if not abs(mass.sum() - 1) < 1e-5:
        if mass[-1] > 1e-18:
            raise ValueError(
                "A discrete input has a tail too heavy to list. Use a continuous distribution "
                "for it, and round inside f."
            )
        return None  # it has a narrow peak far out, and a light tail
    kept = mass > 1e-18
    kept[0] = True
    return Listed(whole, shift, values[kept] + shift, mass[kept] / mass[kept].sum())
