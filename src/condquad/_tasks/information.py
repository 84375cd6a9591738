"""What `evppi` and `evppi_from_runs` share: groups of inputs, and the value of knowing them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._arrays.layout import Layout
from .._measures.conditional import Conditional
from .._measures.measure import Measure
from .._models.candidates import FitCache, Kernels
from .._models.data import Data
from .._models.fitting import fit_model
from .._models.model import Model
from .._results.diagnostics import Diagnostics
from .._results.estimate import Estimate
from .._results.functionals import over_theta
from .._types import Array, Indices

EVERYTHING = "all"


@dataclass(frozen=True)
class InputGroups:
    labels: tuple[str, ...]
    columns: list[Indices]
    single: bool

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
        return cls(labels or tuple(named), columns, single)

    def estimate(
        self, found: Array, population: float, diagnostics: Diagnostics | None
    ) -> Estimate:
        """`found` is (..., groups, 2): values and their standard deviations."""
        mean, std = np.moveaxis(population * (found[..., 0, :] if self.single else found), -1, 0)
        return Estimate(
            mean, std, None if self.single else self.labels, diagnostics, _range=(0.0, np.inf)
        )


def _is_list(given: Any) -> bool:
    return hasattr(given, "__iter__") and not isinstance(given, str)


def _columns(group: Any, inputs: Layout) -> Indices:
    columns: list[int] = []
    for item in group if _is_list(group) else [group]:
        if isinstance(item, str) and item in inputs.names:
            columns.append(inputs.names.index(item))
        elif (
            isinstance(item, int | np.integer)
            and not isinstance(item, bool)
            and 0 <= item < inputs.dim
        ):
            columns.append(int(item))
        elif item == EVERYTHING:
            columns += range(inputs.dim)
        else:
            raise ValueError(
                f"of holds {item!r}, which is no input. Use positions from 0 to {inputs.dim - 1}, "
                f"{EVERYTHING!r}, or the names {list(inputs.names)}."
            )
    if not columns:
        raise ValueError("of holds an empty group. Name at least one input.")
    return np.unique(columns)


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


def gain_over_zero(advantage: Array, weights: Array) -> float:
    return gain(np.hstack([np.zeros((len(advantage), 1)), advantage]), weights)


def conditional_model(
    y: Array, x: Array, joint: Measure, known: Indices, kernels: Kernels
) -> tuple[Model, Measure]:
    """E[y | x[known]], and the distribution of those inputs."""
    family = Conditional(joint, known)
    runs = Data(x[:, known], x[:, family.rest], y, *family.at_distinct(x[:, known]))
    model = fit_model(runs, family, Layout.unnamed("y", y.shape[1]), "joint", kernels, FitCache())
    return model, family.theta_measure


def value_given_distribution(
    benefit: Array, x: Array, joint: Measure, groups: Sequence[Indices], kernels: Kernels
) -> tuple[Array, Model]:
    """(groups, 2), and the first group's model.

    Options are modelled apart if they depend on different inputs, and as differences if they
    share most of their variation: whichever predicts the differences better.
    """
    apart, _ = conditional_model(benefit, x, joint, groups[0], kernels)
    differences, measure = conditional_model(advantages(benefit), x, joint, groups[0], kernels)
    best, errors = benefit.mean(axis=0).argmax(), apart.left_out_errors()
    use_apart = ((errors - errors[:, [best]]) ** 2).sum() < (
        differences.left_out_errors() ** 2
    ).sum()
    first, y, statistic = (
        (apart, benefit, gain) if use_apart else (differences, advantages(benefit), gain_over_zero)
    )
    found = [over_theta(first, measure, statistic)]
    found += [
        over_theta(*conditional_model(y, x, joint, known, kernels), statistic)
        for known in groups[1:]
    ]
    return np.array(found), first
