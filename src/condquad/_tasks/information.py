"""What `evppi` and `evppi_from_runs` share: groups of inputs, and the value of knowing them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .._arrays.layout import Layout, find_label
from .._measures.conditional import Conditional
from .._measures.measure import Measure
from .._models.model import Model
from .._results.diagnostics import Diagnostics
from .._results.estimate import Estimate
from .._results.expectation import Expectation
from .._results.functionals import over_theta
from .._types import Array, Indices

EVERYTHING = "all"


@dataclass(frozen=True)
class InputGroups:
    labels: tuple[str, ...]
    columns: list[Indices]
    single: bool
    everything: list[bool]  # asked for as "all", which includes any inputs that a table lacks

    @classmethod
    def read(cls, of: Any, inputs: Layout) -> "InputGroups":
        """One input, one group of them, or a list or dict of groups."""
        if isinstance(of, Mapping):
            labels, groups, single = tuple(map(str, of)), list(of.values()), False
        else:
            single = not (_is_list(of) and any(map(_is_list, of)))
            labels, groups = (), [of] if single else list(of)
        columns = [_columns(group, inputs) for group in groups or [[]]]
        named = (
            EVERYTHING if len(js) == inputs.dim > 1 else ",".join(inputs.names[j] for j in js)
            for js in columns
        )
        items = [list(group) if _is_list(group) else [group] for group in groups]
        everything = [EVERYTHING in own and EVERYTHING not in inputs.names for own in items]
        return cls(labels or tuple(named), columns, single, everything)

    def among(self, order: list[int], names: Sequence[str]) -> "InputGroups":
        """Positions in a table as those in x_dist, whose inputs are the table's columns `order`."""
        for own, everything in zip(self.columns, self.everything, strict=True):
            if not everything and (extra := [names[j] for j in own if j not in order]):
                raise ValueError(f"of holds {extra}, which x_dist lacks. Add them to x_dist.")
        return replace(self, columns=[np.flatnonzero(np.isin(order, js)) for js in self.columns])

    def estimate(
        self, found: Array, population: float, diagnostics: Diagnostics | None
    ) -> Estimate:
        """`found` is (..., groups, 2): values and their standard deviations."""
        mean, std = np.moveaxis(population * (found[..., 0, :] if self.single else found), -1, 0)
        names = None if self.single else self.labels
        return Estimate(mean, std, names, diagnostics, _range=(0.0, np.inf))


def _is_list(given: Any) -> bool:
    return hasattr(given, "__iter__") and not isinstance(given, str)


def _columns(group: Any, inputs: Layout) -> Indices:
    columns: list[int] = []
    for item in group if _is_list(group) else [group]:
        if isinstance(item, str) and item in inputs.names:
            columns.append(inputs.names.index(item))
        elif np.issubdtype(type(item), np.integer) and 0 <= item < inputs.dim:
            columns.append(int(item))
        elif isinstance(item, str) and (entry := _entry(item, inputs)):
            columns += entry
        elif item == EVERYTHING:
            columns += range(inputs.dim)
        elif isinstance(item, str) and (label := find_label(item, inputs.names, "of")):
            columns.append(inputs.names.index(label))
        else:
            raise ValueError(
                f"of holds {item!r}, which is no input. Use positions from 0 to {inputs.dim - 1}, "
                f"{EVERYTHING!r}, or the names {list(inputs.names)}."
            )
    if not columns:
        raise ValueError("of holds an empty group. Name at least one input.")
    return np.unique(columns)


def _entry(name: str, inputs: Layout) -> list[int]:
    """The columns of an array or a nested dict, such as p[0] and p[1] for "p"."""
    return [j for j, own in enumerate(inputs.names) if own.startswith((f"{name}[", f"{name}."))]


def check_population(population: float) -> None:
    if not 0 < population < np.inf:
        raise ValueError(f"population is {population!r}. Give a positive number of people.")


def with_rival(benefit: Array) -> Array:
    """A single column is a difference between two options, and its rival is zero."""
    return benefit if benefit.shape[1] > 1 else np.hstack([np.zeros_like(benefit), benefit])


def advantages(benefit: Array) -> Array:
    """Each option's net benefit over that of the one which is best on average."""
    best = benefit.mean(axis=0).argmax()
    return np.delete(benefit - benefit[:, [best]], best, axis=1)


def gain(benefit: Array, weights: Array) -> float:
    """What choosing the best option in each row adds to choosing once for all rows."""
    columns = np.ascontiguousarray(benefit.T)
    return float((columns.max(axis=0) - columns[(columns @ weights).argmax()]) @ weights)


def gain_over_zero(benefit: Array, weights: Array) -> float:
    return gain(np.hstack([np.zeros((len(benefit), 1)), benefit]), weights)


def with_differences(benefit: Array, options: Layout) -> tuple[Array, Layout]:
    """The k options, then their k − 1 advantages, so that one fit offers both."""
    if options.dim == 1:
        return benefit, options
    names = list(options.names)
    best = names.pop(benefit.mean(axis=0).argmax())
    layout = Layout("vector", (*options.names, *(f"{name} less {best}" for name in names)))
    return np.hstack([benefit, advantages(benefit)]), layout


def values_given_model(model: Model, joint: Measure, groups: Sequence[Indices]) -> Array:
    """(groups, 2), from a model of `with_differences`.

    Options are used apart if they depend on different inputs, and as differences if they
    share most of their variation: whichever predicts the differences better.
    """
    options, errors = (model.outputs.dim + 1) // 2, model.left_out_errors()
    apart = errors[:, :options] - errors[:, [model.runs.y[:, :options].mean(axis=0).argmax()]]
    columns, statistic = np.arange(options if options > 1 else 0, model.outputs.dim), gain_over_zero
    if (apart**2).sum() < (errors[:, options:] ** 2).sum():
        columns, statistic = np.arange(options), gain

    def value(family: Conditional) -> tuple[Array, Array]:
        integral = Expectation(model.only(columns), family)
        return over_theta(integral, family.theta_measure, lambda i, w: statistic(i[:, columns], w))[
            :2
        ]

    return np.array([value(Conditional(joint, known)) for known in groups])
