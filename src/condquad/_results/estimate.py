"""A number, or an array of them, with its uncertainty."""

import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy import special

from .._text import printable
from .diagnostics import Diagnostics

# Errors are Student-t with this many degrees of freedom, since their scale is itself estimated.
TAIL_DOF = 5
_MOST_PRINTED = 12


def half_width(level: float) -> float:
    """Half the width of a central interval, in standard deviations."""
    if np.ndim(level) or not 0 < level < 1:
        raise ValueError(f"level is {level!r}. Give a probability between 0 and 1, such as 0.95.")
    return float(special.stdtrit(TAIL_DOF, (1 + level) / 2) * math.sqrt(1 - 2 / TAIL_DOF))


@dataclass(frozen=True, eq=False)
class Estimate:
    """An estimate with its uncertainty. Made by condquad's functions, not by users.

    Attributes
    ----------
    mean, std : float or array
        The estimate, and the standard deviation of its error.
    names : tuple of str or None
        What the last axis holds, where its entries have names. ``estimate[name]`` picks one.
    diagnostics : Diagnostics or None
        The model behind the estimate and whether to trust it, where a model was fitted.
    """

    mean: Any
    std: Any
    names: tuple[str, ...] | None = None
    diagnostics: Diagnostics | None = None
    _range: tuple[Any, ...] | None = field(default=None, kw_only=True)

    def __post_init__(self) -> None:
        for name in ("mean", "std"):
            value = getattr(self, name)
            if isinstance(value, np.ndarray | np.generic) and value.ndim == 0:
                object.__setattr__(self, name, float(value))

    def interval(self, level: float = 0.95) -> tuple[Any, Any]:
        """(low, high), which hold the true value with probability `level`."""
        half = half_width(level) * self.std
        low, high = self.mean - half, self.mean + half
        if self._range is None:
            return low, high
        low, high = np.clip(low, *self._range), np.clip(high, *self._range)
        return (low, high) if np.ndim(low) else (float(low), float(high))

    def __getitem__(self, key: Any) -> "Estimate":
        if isinstance(key, str):
            if key not in (self.names or ()):
                raise KeyError(f"There is no entry {key!r}. The names are {self.names}.")
            key = (..., (self.names or ()).index(key))
        keeps_last_axis = np.ndim(self.mean) > 1 and isinstance(key, int | slice)
        names = self.names if keeps_last_axis else None
        limits = self._range and tuple(end[key] if np.ndim(end) else end for end in self._range)
        return Estimate(self.mean[key], self.std[key], names, self.diagnostics, _range=limits)

    def __float__(self) -> float:
        return float(self.mean)

    def __str__(self) -> str:
        if not isinstance(self.mean, float | np.ndarray):  # it may be traced, or on a device
            return f"{self.mean} ± {self.std}"
        return printable(_text(np.asarray(self.mean), np.asarray(self.std), self.names))

    def __format__(self, spec: str) -> str:
        return f"{self.mean:{spec}} ± {self.std:{spec}}" if spec else str(self)

    def __repr__(self) -> str:
        return f"Estimate({self})"


def _text(mean: Any, std: Any, names: tuple[str, ...] | None) -> str:
    if mean.ndim == 0:
        return f"{rounded(float(mean), float(std))} ± {rounded(float(std), float(std))}"
    labels = [f"{name}: " for name in names] if names and mean.ndim == 1 else [""] * len(mean)
    shown = range(len(mean)) if len(mean) <= _MOST_PRINTED or any(labels) else (0, 1, 2, None, -1)
    entries = ("..." if i is None else labels[i] + _text(mean[i], std[i], names) for i in shown)
    return "[" + (", " if mean.ndim == 1 else ",\n ").join(entries) + "]"


def rounded(value: float, std: float) -> str:
    """`value` to the place of the second significant digit of `std`."""
    if not (std > 0 and math.isfinite(std) and math.isfinite(value)):
        return f"{value:.15g}"
    place = math.floor(math.log10(float(f"{std:.1e}"))) - 1
    value = round(value, -place) + 0.0
    leading = math.floor(math.log10(abs(value))) if value else place
    if -5 < leading < 12:
        return f"{value:.{max(-place, 0)}f}"
    if not value:
        return "0"
    return f"{value:.{min(leading - place, 16)}e}"
