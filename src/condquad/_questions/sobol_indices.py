"""Shares of the variance of f that inputs explain, by pick-and-freeze on the fitted f."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .._arrays.layout import Layout
from .._arrays.outputs import shape_of
from .._checks.fit_view import View
from .._checks.heavy_tails import lacks_variance
from .._emulators.basis import MOST_APART
from .._estimates.chart import indices_chart
from .._estimates.diagnostics import Diagnostics
from .._estimates.estimate import Estimate, Presentation
from .._estimates.labels import Labels, output_labels, with_theta
from .._estimates.paired import Paired
from .._measures.measure import Measure
from .._types import Array, Indices, Mask
from .._uncertainty.sources import Source, key_of
from .._uncertainty.uncertain import Uncertain, add, stack
from .at_theta import AtTheta
from .input_groups import InputGroups, separable

_MOST_THETA = 200
# An effect worth about this many runs of left-out error can pass for noise, and be dismissed.
_RUNS_TO_NOTICE = 16
_ROUNDING = 64  # units in the last place that a short calculation can lose
_SAMPLING_TOLERANCE = 1e-4  # a sampling error that no reader of a share would notice
_TINY = 1e-200  # a variance in place of none, whose shares may then be anything


@dataclass(frozen=True, eq=False, repr=False)
class SobolIndices(Paired):
    """Shares of the variance of f. Made by `sobol_indices` and `Posterior.sobol_indices`.

    Each is an Estimate with an axis for many θ, then the shape of the outputs, and last the inputs
    or groups, which can be picked by name.

    Attributes
    ----------
    first_order : Estimate
        The share that an input explains alone. A group's includes the interactions within it.
    total_order : Estimate
        The share that involves it, interactions with the others included.
    """

    first_order: Estimate
    total_order: Estimate

    @classmethod
    def _of(cls, both: Estimate) -> "SobolIndices":
        return cls(both[0], both[1])

    def _pair(self) -> list[tuple[Estimate, Labels]]:
        orders = {"first": self.first_order, "total": self.total_order}
        return [(indices, {"order": np.array(name, object)}) for name, indices in orders.items()]

    def plot(self, ax: Any = None, *, level: float = 0.95) -> Any:
        """Draw a pair of bars for each input, or curves along many θ, and return the axes."""
        return indices_chart(self._columns(level), ax, level)


def read_groups(of: Any, measure: Measure) -> InputGroups:
    """The groups: by default each input, with those that depend on each other as one."""
    layout = measure.layout
    if any(shape for _, shape in layout.random):
        raise ValueError(
            "x_dist has Draws, whose numbers the model sees only in part, like correlated inputs. "
            "Give a cq.Seed() in their place, and the indices are those of f's mean."
        )
    blocks: list[list[int]] = []
    for block, columns in measure.parts():
        inputs = list(range(columns.start, columns.stop))
        blocks += [inputs] if block.correlated else [[j] for j in inputs]
    if len(blocks) == 1 < measure.dim:
        raise ValueError(
            "x_dist has only correlated inputs, among which the variance has no unique split. "
            "Those of a calibrated x_dist are all correlated. Use shapley_effects."
        )
    if of is None:
        named = {_name_of(inputs, layout): inputs for inputs in blocks}
        return InputGroups.read(named, layout, blocks)
    varying = {j for inputs in separable(measure) for j in inputs}
    groups = InputGroups.read(of, layout, [inputs for inputs in blocks if varying & set(inputs)])
    for group in groups.columns:
        for inputs in blocks:
            if 0 < np.isin(inputs, group).sum() < len(inputs):
                raise ValueError(
                    f"of splits the correlated inputs {[layout.names[j] for j in inputs]}, among "
                    "which the variance has no unique split. Name them all in one group, or use "
                    "shapley_effects."
                )
    return groups


def _name_of(inputs: list[int], layout: Layout) -> str:
    """The name of these inputs: that of their array, if they make up one."""
    for (keys, _), columns in layout.parts():
        if len(inputs) > 1 and inputs == list(range(columns.start, columns.stop)):
            return ".".join(keys)
    return ",".join(layout.names[j] for j in inputs)


def both_orders(
    view: View, theta: Array, lead: tuple[int, ...], of: Any, diagnostics: Diagnostics
) -> Estimate:
    """First-order and total indices, along a new first axis. `lead` is the shape of `theta`."""
    view.family_with_inputs("sobol_indices")
    check_size(view, len(theta))
    groups = read_groups(of, view.targets.target(theta).averaged[0])
    places = (AtTheta(view, point[None], len(theta)) for point in theta)
    value = stack([_indices(view, place, groups.columns) for place in places])
    value = value.rearranged(lambda each: each.swapaxes(0, 1))
    return as_shares(value, view, theta, (2,), lead, groups, diagnostics)


def as_shares(
    value: Uncertain,
    view: View,
    theta: Array,
    kinds: tuple[int, ...],
    lead: tuple[int, ...],
    groups: InputGroups,
    diagnostics: Diagnostics,
) -> Estimate:
    """An Estimate, (*kinds, *lead, *outputs, groups). A constant output's shares are NaN."""
    is_constant = _is_constant(view)[:, None]
    value = value.within(0.0, 1.0)
    value = replace(value, mean=np.where(is_constant, np.nan, value.mean))
    tail = shape_of(view.outputs)
    value = value.reshape((*kinds, *lead, *tail, len(groups.columns)))
    labels = with_theta(output_labels(view.outputs), view.theta, theta, lead + (1,) * len(tail))
    taken = {"name": "theta.name", "order": "theta.order"}
    labels = {taken.get(key, key): column[..., None] for key, column in labels.items()}
    labels["name"] = np.array(groups.labels, object)
    shown = Presentation(labels, title="Share of the variance")
    return groups.arranged(Estimate._of(value, diagnostics, groups.labels, shown))


def _is_constant(view: View) -> Mask:
    y = view.table.y
    return np.asarray(np.ptp(y, axis=0) <= _ROUNDING * np.spacing(np.abs(y).max(axis=0)))


def check_size(view: View, count: int) -> None:
    if not 0 < count <= _MOST_THETA:
        raise ValueError(f"theta has {count:,} points. Give from 1 to {_MOST_THETA}.")
    if view.outputs.dim * count > MOST_APART:
        raise ValueError(
            f"The indices take up to {MOST_APART:,} outputs times values of θ, and there are "
            f"{view.outputs.dim * count:,}. Use fewer θ, or pick an output with posterior[name]."
        )
    if _is_constant(view).all():
        raise ValueError(
            "f is constant on the runs, but for rounding, so it has no variance to share out. "
            "Check f, or subtract its constant part."
        )


def _indices(view: View, place: AtTheta, groups: list[Indices]) -> Uncertain:
    """Both indices, (2, k, groups), as in Saltelli and others (2010) and Jansen (1999)."""
    fit = view.fit.emulated
    measure = place.measure
    members = [np.isin(np.arange(measure.dim), group) for group in groups]
    scale = fit.terms.scale[view.columns]
    scale = np.where(scale > 0, scale, 1)

    def design(scores: Array) -> Array:
        """Samples A and B, then A with each group in turn taken from B."""
        a, b = map(measure.values, np.hsplit(scores, 2))
        return np.array([a, b, *(np.where(member, b, a) for member in members)])

    def shares(values: Array) -> Array:
        standard = (values - values[:2].mean(axis=(0, 1))) / scale
        changes = standard[2:] - standard[0]
        parts = np.array([(standard[1] * changes).mean(axis=1), (changes**2).mean(axis=1) / 2])
        return np.asarray(parts / (standard[:2].var(axis=(0, 1)) + _TINY)).swapaxes(1, 2)

    value = place.estimate(
        lambda scores: (design(scores), shares), _SAMPLING_TOLERANCE, "pick and freeze"
    )
    first, total = np.clip(value.mean, 0, 1)
    value = replace(value, mean=np.array([np.minimum(first, total), total]))
    return with_missed_effects(value, view, place)


def with_missed_effects(value: Uncertain, view: View, place: AtTheta) -> Uncertain:
    """Shares, (..., k, groups), with the error of effects that the runs are too few to show."""
    fit = view.fit.emulated
    scale = fit.terms.scale[view.columns]
    scale = np.where(scale > 0, scale, 1)
    values = place.mean(place.measure.values(place.scores(256, 0)[:, : place.measure.dim])) / scale
    variance = values.var(axis=0) + _TINY
    unexplained = (fit.left_out_errors()[:, view.columns] ** 2).mean(axis=0)
    unnoticed_share = 0 if fit.exhaustive else min(_RUNS_TO_NOTICE / len(fit.runs), 1)
    rounding = _ROUNDING * np.spacing(np.abs(values).max(axis=0) + 1)
    missed = (unexplained * unnoticed_share + rounding**2) / variance
    unseen = place.extrapolation_std / np.sqrt(variance)
    for source, std in ((Source.MODEL, missed), (Source.UNSEEN, unseen)):
        key = key_of(fit.key, "missed effects", source)
        zero = np.zeros(value.shape)
        value = add(value, Uncertain.independent(zero, np.minimum(std, 1)[:, None], key, source))
    varies = ~_is_constant(view)
    return value.opened(
        np.array([[varies[j] and lacks_variance(view, j)] for j in range(len(scale))])
    )
