"""Shapley effects: the variance that an input adds, on average over all orders of learning them.

The explained variance of a set S is Var E[f | x_S] (Owen, 2014). Along a random order of the
inputs, each set's is estimated from a pair of points that share x_S and are otherwise independent,
so one order costs one point for each input (Goda, 2021). Dependent inputs are drawn from their
conditional distribution.
"""

from dataclasses import replace
from itertools import permutations
from math import factorial
from typing import Any

import numpy as np

from .._checks.fit_view import View
from .._estimates.diagnostics import Diagnostics
from .._estimates.estimate import Estimate
from .._measures.measure import Measure
from .._types import Array, Indices
from .._uncertainty.sources import key_of
from .._uncertainty.uncertain import Uncertain, stack
from .at_theta import AtTheta, Statistic
from .input_groups import InputGroups, separable
from .sobol_indices import as_shares, check_size, with_missed_effects

_SAMPLING_TOLERANCE = 2e-3  # a sampling error that no reader of a share would notice
_MOST_PLAYERS = 64
_ORDERS = 32  # in one replicate
_MOST_VALUES = 2**18  # of f in one replicate


def read_players(of: Any, measure: Measure) -> InputGroups:
    """Groups that share out all the inputs that vary. By default, the smallest that can be held."""
    layout = measure.layout
    if any(shape for _, shape in layout.random):
        raise ValueError(
            "x_dist has Draws, whose numbers the model sees only in part. Give a cq.Seed() in "
            "their place, and the effects are those of f's mean."
        )
    units = separable(measure)
    each = {",".join(layout.names[j] for j in unit): unit for unit in units}
    groups = InputGroups.read(each if of is None else of, layout, units)
    named = np.concatenate(groups.columns)
    if len(np.unique(named)) < len(named):
        raise ValueError("of has groups that overlap, whose shares cannot sum to one. Part them.")
    for group in groups.columns:
        if split := [unit for unit in units if 0 < np.isin(unit, group).sum() < len(unit)]:
            raise ValueError(
                f"of splits {[layout.names[j] for j in split[0]]}, of which none can be held "
                "alone. Name them all in one group."
            )
    if len(groups.columns) > _MOST_PLAYERS:
        raise ValueError(
            f"shapley_effects takes up to {_MOST_PLAYERS} inputs or groups, and there are "
            f"{len(groups.columns)}. Group them with of."
        )
    if not (rest := np.setdiff1d(np.concatenate(units), named)).size:
        return groups
    return replace(groups, labels=(*groups.labels, "the others"), columns=[*groups.columns, rest])


def shapley_effects(
    view: View, theta: Array, lead: tuple[int, ...], of: Any, diagnostics: Diagnostics
) -> Estimate:
    """The Shapley effects at each of these θ, whose shape is `lead`."""
    view.family_with_inputs("shapley_effects")
    check_size(view, len(theta))
    groups = read_players(of, view.targets.target(theta).averaged[0])
    places = (AtTheta(view, point[None], len(theta)) for point in theta)
    value = stack([_effects(view, place, groups.columns) for place in places])
    return as_shares(value, view, theta, (), lead, groups, diagnostics)


def _effects(view: View, place: AtTheta, groups: list[Indices]) -> Uncertain:
    """The shares, (k, groups)."""
    measure, count = place.measure, len(groups)
    members = np.array([np.isin(np.arange(measure.dim), group) for group in groups])
    scale = view.fit.emulated.terms.scale[view.columns]
    scale = np.where(scale > 0, scale, 1)

    def experiment(scores: Array) -> tuple[Array, Statistic]:
        """A sample x, and then x with ever more groups drawn afresh, given the others."""
        rng = np.random.default_rng(key_of(scores[:2]))
        orders = _orders(count, min(len(scores), _ORDERS), rng)
        blocks = np.arange(len(scores)) * len(orders) // len(scores)
        first, second = np.hsplit(scores, 2)
        x = np.tile(measure.values(first), (count + 1, 1, 1))
        fresh = measure.values(second)
        for number, order in enumerate(orders):
            rows = blocks == number
            for step, is_free in enumerate(members[order].cumsum(axis=0) > 0, 1):
                x[step, rows] = measure.redrawn(x[0, rows], ~is_free, second[rows], fresh[rows])
        steps = np.argsort(orders)[blocks].T[..., None]

        def shares(values: Array) -> Array:
            # Half the mean squared change is the variance that the held inputs leave unexplained.
            squares = ((values - values[0]) / scale) ** 2
            gains = np.take_along_axis(np.diff(squares, axis=0), steps, axis=0).mean(axis=1)
            return np.asarray((gains / (gains.sum(axis=0) + 1e-200)).T)

        return x, shares

    value = place.estimate(experiment, _SAMPLING_TOLERANCE, "Shapley effects", _MOST_VALUES)
    positive = np.maximum(value.mean, 0)
    value = replace(value, mean=positive / (positive.sum(axis=1, keepdims=True) + 1e-200))
    return with_missed_effects(value, view, place)


def _orders(count: int, size: int, rng: np.random.Generator) -> Indices:
    """Up to `size` orders of `count` groups: all of them, or else pairs of opposite ones."""
    if factorial(count) <= size:
        return rng.permutation(list(permutations(range(count))))
    half = np.argsort(rng.random((size // 2, count)))
    return np.vstack([half, half[:, ::-1]])
