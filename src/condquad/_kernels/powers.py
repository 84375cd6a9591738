"""Box–Cox powers of an input (Box and Cox, 1964), which a likelihood can learn."""

from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from .._types import Array
from .warp import Warp

_FAR = 1e6  # times beyond the runs, from where a power goes on as a straight line
_HEAVY = 7.0  # stds from the centre, which no design reaches in a normal input
_FEWEST_VALUES = 6  # through fewer, a kernel bends as it needs to


@dataclass(frozen=True, kw_only=True)
class PowerWarp(Warp):
    """t = (x^λ − 1) / λ between `floor` and `ceiling`, at unit spread. At λ = 1 it is linear.

    An input of either sign takes sinh(λ·asinh z) / λ instead, which draws in both tails. Fields
    may be arrays, with an entry for each column of the values.
    """

    power: Any
    signed: Any
    floor: Any
    deep_floor: Any  # for the logarithm, which grows too slowly near 0 to do harm
    ceiling: Any
    bulk: Array  # the values one std below and above the centre, (2, ...)
    bent: bool = True

    @classmethod
    def fitted(cls, sample: Array, stays_positive: bool) -> "PowerWarp | None":
        """The warp, or None if no power suits this sample.

        `stays_positive` is said of its distribution.
        """
        low, middle, high = np.quantile(sample, [0.16, 0.5, 0.84])
        if len(distinct := np.unique(sample[:256])) < _FEWEST_VALUES:
            return None
        if low == high:  # as in counts that are mostly 1
            low, middle, high = np.quantile(distinct, [0.16, 0.5, 0.84])
        signed = sample.min() < 0 or middle == 0
        if signed and np.abs(sample - middle).max() < _HEAVY * (high - low) / 2:
            return None
        floor = deep_floor = -np.inf
        if not signed:
            exact = stays_positive and sample.min() > 0
            floor = max(sample[sample > 0].min() / (_FAR if exact else 4), 1e-100 * middle)
            deep_floor = max(floor * 1e-60, 1e-100 * middle) if exact else floor
        return cls(
            middle,
            (high - low) / 2,
            power=1.0,
            signed=signed,
            floor=floor,
            deep_floor=deep_floor,
            ceiling=np.inf if signed else sample.max() * _FAR,
            bulk=np.array([low, high]),
        )

    @classmethod
    def side_by_side(cls, warps: "list[PowerWarp]") -> "PowerWarp":
        names = [each.name for each in fields(cls) if each.name != "bent"]
        columns: Any = {name: np.stack([getattr(w, name) for w in warps], -1) for name in names}
        return cls(**columns)

    def at_power(self, power: float) -> "PowerWarp":
        return replace(self, power=power, floor=self.floor if power else self.deep_floor)

    def logarithms(self, values: Array) -> "Logarithms":
        inside = np.clip(values, self.floor, self.ceiling)
        excess: Any = 0.0
        if (beyond := np.asarray(inside != values)).any():
            excess = np.divide(values, inside, out=np.ones(beyond.shape), where=beyond) - 1
        if not np.any(self.signed):
            return Logarithms(np.log(inside / self.centre), excess, False)
        logs = np.log(np.where(self.signed, 1, inside) / np.where(self.signed, 1, self.centre))
        inner = np.arcsinh((values - self.centre) / self.width)
        return Logarithms(np.where(self.signed, inner, logs), excess, self.signed)

    def _unscaled(self, values: Array) -> Array:
        return self.logarithms(values).raised(self.power)

    @cached_property
    def _spread(self) -> Array:
        low, high = self._unscaled(self.bulk)
        return np.asarray((high - low) / 2)

    def __call__(self, values: Array) -> Array:
        return np.asarray(self._unscaled(values) / self._spread)

    def invert(self, points: Array) -> tuple[Array, Array]:
        raised = points * self._spread
        if self.signed:
            logs = np.arcsinh(self.power * raised) / self.power if self.power else raised
            logs = np.clip(logs, -300, 300)
            slopes = self.width * np.cosh(logs) / np.cosh(self.power * logs)
            return self.centre + self.width * np.sinh(logs), slopes * self._spread
        inside = np.clip(raised, *self._unscaled(np.array([self.floor, self.ceiling])))
        values = np.clip(
            self.centre * special.inv_boxcox(inside, self.power), self.floor, self.ceiling
        )
        slopes = values * (values / self.centre) ** -self.power
        return values + (raised - inside) * slopes, slopes * self._spread


class Logarithms(NamedTuple):
    """Values in the form from which any power of them is quick to take."""

    logs: Array
    excess: Any  # how far each lies beyond the floor or the ceiling, in units of that
    signed: Any

    def raised(self, power: Any) -> Array:
        raised = box_cox(self.logs, power)
        if self.signed is not False:
            raised = np.where(self.signed, (raised + box_cox(self.logs, -power)) / 2, raised)
        if np.ndim(self.excess):
            raised = raised + self.excess * np.exp(power * self.logs)
        return raised


def box_cox(logs: Array, power: Any) -> Array:
    """(exp(λ·logs) − 1) / λ."""
    power = power + 1e-100  # at which expm1 is its argument
    return np.asarray(np.expm1(np.minimum(power * logs, 300)) / power)
