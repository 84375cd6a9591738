"""Limits on functions of θ, as excesses that are at most 0 where the limits are met."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import special

from .._arrays.outputs import last_axis_names
from .._arrays.reading import read_aligned
from .._quadrature.interpolated import Interpolated, interpolated_source
from .._quadrature.random_function import PROBABILITY
from .._quadrature.theta_range import ThetaRange
from .._types import Array, Indices
from .._uncertainty.arithmetic import apply
from .._uncertainty.uncertain import Uncertain, merged_sites
from .arithmetic import Deterministic, Shaped

_MOST_LIMITS = 64
_DECADES = 100  # a positive g that passes its limit by this factor is compared on a log scale


@dataclass(frozen=True)
class Pin:
    """A direct evaluation of an interpolated function, which corrects it nearby."""

    residual: Uncertain  # (1, r)
    weight: Callable[[Array], Array]  # at θ, (m, 1), which is 1 at the pin


@dataclass(frozen=True)
class Constraint:
    """One of the user's (g, low, high), with an excess for each closed end of each entry of g."""

    name: str
    operand: Shaped | Deterministic
    columns: Indices  # of g, (r,)
    sides: Array  # 1 for an upper limit, and -1 for a lower one
    limits: Array
    source: Interpolated | None = None  # which `columns` then refer to
    log_threshold: Array | None = None  # above which the scale is logarithmic
    pins: tuple[Pin, ...] = ()

    @property
    def _is_chance(self) -> bool:
        return self.source is not None and self.source.symbol == PROBABILITY

    def _excess(self, values: Array) -> Array:
        """The excesses over the limits of g, (m, r), with a chance as its probit."""
        if self.log_threshold is not None:
            logs = np.arcsinh(values / self.log_threshold) - np.arcsinh(
                self.limits / self.log_threshold
            )
            return np.asarray(self.sides * logs)
        limits = special.ndtri(self.limits) if self._is_chance else self.limits
        return np.asarray(self.sides * (values - limits))

    def _uncertain_excess(self, value: Uncertain) -> Uncertain:
        value = value.reshape((value.shape[0], value.mean[0].size))[:, self.columns]
        excess = self._excess(value.mean)
        if self.log_threshold is not None:
            value = apply(
                np.arcsinh, [apply(np.divide, [value, Uncertain.exact(self.log_threshold)])]
            )
        signed = apply(np.multiply, [value, Uncertain.exact(self.sides)])
        return replace(signed, mean=excess, bounds=(-np.inf, np.inf))

    def _values(self, theta: Array) -> Array:
        values = self.source.smooth_mean(theta) if self.source else self.operand.mean(theta)
        return values.reshape(len(theta), -1)[:, self.columns]

    def _weights(self, theta: Array) -> list[Array]:
        """A later pin takes over from those near it."""
        weights: list[Array] = []
        for pin in self.pins:
            weight = pin.weight(theta)
            weights = [*(each * (1 - weight) for each in weights), weight]
        return weights

    def mean(self, theta: Array) -> Array:
        """The estimated excesses, (m, r)."""
        excess = self._excess(self._values(theta))
        for pin, weight in zip(self.pins, self._weights(theta), strict=True):
            excess = excess + weight * pin.residual.mean
        return excess

    def predict(self, theta: Array) -> Uncertain:
        """The excesses with their error, (m, r)."""
        value = self.source.smooth(theta) if self.source else self.operand.predict(theta)
        excess = self._uncertain_excess(value)
        for pin, weight in zip(self.pins, self._weights(theta), strict=True):
            correction = apply(np.multiply, [pin.residual, Uncertain.exact(weight)])
            excess = apply(np.add, [excess, correction])
        if not self.pins:
            return excess
        return replace(excess, sites=merged_sites(pin.residual for pin in self.pins))

    def pinned(self, theta: Array, weight: Callable[[Array], Array]) -> "Constraint":
        """Made exact at one θ, (1, d). A goal then aims at what was read there."""
        if self.source is None:
            return self
        direct = self._uncertain_excess(self.source.direct(theta))
        residual = apply(np.subtract, [direct, replace(self, pins=()).predict(theta)])
        return replace(self, pins=(*self.pins, Pin(replace(residual, sites=direct.sites), weight)))

    def describe(self, row: int) -> str:
        side = "upper" if self.sides[row] > 0 else "lower"
        entry = f"entry {self.columns[row]} of " if np.prod(self.operand.shape) > 1 else ""
        return f"the {side} limit {self.limits[row]:.6g} of {entry}{self.name}"

    def value_at(self, theta: Array, row: int) -> float:
        """g itself at one θ, (1, d), without any pins."""
        value = self._values(theta)[0, row]
        return float(special.ndtr(value) if self._is_chance else value)


def read_constraints(
    subject_to: Any, within: ThetaRange, operand_of: Callable[[Any], Shaped | None]
) -> list[Constraint]:
    """`operand_of` unwraps a Response, and gives None for anything else."""
    if subject_to is None:
        return []
    if not isinstance(subject_to, list | tuple) or not all(
        isinstance(each, list | tuple) and len(each) == 3 for each in subject_to
    ):
        raise TypeError(
            "subject_to must be a list of (g, low, high), with None for an open end, as in "
            "subject_to=[(risk, None, 1e-4)]."
        )
    constraints = []
    for number, (g, *ends) in enumerate(subject_to):
        name = f"subject_to[{number}]"
        operand = _read_operand(operand_of(g) or g, name, within)
        constraints.append(_constraint(name, operand, _read_ends(ends, name, operand), within))
    if (count := sum(len(each.sides) for each in constraints)) > _MOST_LIMITS:
        raise ValueError(
            f"subject_to has {count} limits, and takes up to {_MOST_LIMITS}. Have f return the "
            "worst of them."
        )
    return [each for each in constraints if len(each.sides)]


def _read_operand(g: Any, name: str, within: ThetaRange) -> Shaped | Deterministic:
    if isinstance(g, Shaped):
        ours = within.layout
        theirs = g.function.range.layout
        if (ours.names, ours.labels) != (theirs.names, theirs.labels):
            raise ValueError(
                f"{name} is a function of {list(theirs.names)}, and the optimum is over "
                f"{list(ours.names)}. They need the same θ and labels, in the same order."
            )
        return g
    if not callable(g):
        raise TypeError(
            f"{name} limits a {type(g).__name__}. Give a Response, such as posterior['stress'] or "
            "posterior.outcome().probability(above=3), or a cheap function of θ."
        )
    return Deterministic(g, within)


def _read_ends(ends: Sequence[Any], name: str, operand: Shaped | Deterministic) -> Array:
    """The lower and upper limits, (2, k)."""
    names = last_axis_names(operand.function.outputs) if isinstance(operand, Shaped) else ()
    low, high = (
        read_aligned(default if end is None else end, f"A limit of {name}", [names])
        for end, default in zip(ends, (-np.inf, np.inf), strict=True)
    )
    if {low.shape, high.shape} - {(), operand.shape}:
        raise ValueError(
            f"The limits of {name} have the shapes {low.shape} and {high.shape}, and g has "
            f"{operand.shape}. Give numbers, or one limit for each entry of g."
        )
    if all(end is None for end in ends) or not np.all(
        (low <= high) & (low < np.inf) & (high > -np.inf)
    ):
        raise ValueError(
            f"{name} has the limits {ends[0]!r} and {ends[1]!r}. Give low ≤ high, with None for "
            "at most one of them."
        )
    return np.array([np.broadcast_to(end, operand.shape).ravel() for end in (low, high)])


def _constraint(
    name: str, operand: Shaped | Deterministic, ends: Array, within: ThetaRange
) -> Constraint:
    source = None
    entries = np.arange(ends.shape[1])
    if isinstance(operand, Shaped) and (interpolated := interpolated_source(operand.function)):
        source, entries = interpolated
    if source and source.symbol == PROBABILITY:
        if (ends[1] <= 0).any() or (ends[0] >= 1).any():
            raise ValueError(
                f"{name} asks for a chance of 0 or 1, which no runs can show. Give a limit "
                "between them, such as 1e-6."
            )
        ends = np.where([ends[0] <= 0, ends[1] >= 1], np.inf, ends)
    upper, closed = np.nonzero(np.isfinite(ends))
    limits = ends[upper, closed]
    constraint = Constraint(name, operand, entries[closed], 2.0 * upper - 1, limits, source)
    if source or not len(limits) or (limits <= 0).any():
        return constraint
    values = constraint._values(within.seen[:: len(within.seen) // 256 + 1])
    if (values >= 0).all() and (values.max(axis=0) > _DECADES * limits).all():
        return replace(constraint, log_threshold=limits / _DECADES)
    return constraint
