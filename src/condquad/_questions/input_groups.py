"""The groups of inputs whose value is asked for."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .._arguments import as_whole
from .._arrays.layout import Layout, find_label
from .._estimates.estimate import Estimate
from .._estimates.labels import Labels
from .._measures.measure import Measure
from .._types import Array, Indices

EVERYTHING = "all"
EACH = "each"


@dataclass(frozen=True)
class InputGroups:
    """The argument `of`, read: a label and the columns of x for each group."""

    labels: tuple[str, ...]
    columns: list[Indices]
    single: bool  # whether one group was asked for, so that the result has no axis of groups
    everything: list[bool]  # asked for as "all", which includes any inputs that a table lacks
    ranked: bool = False  # whether the result is sorted by value

    @classmethod
    def read(cls, of: Any, inputs: Layout, singles: list[list[int]]) -> "InputGroups":
        """One input, one group of them, a list or dict of groups, or each of the `singles`."""
        if isinstance(of, str) and of == EACH and EACH not in inputs.names:
            if not singles:
                raise ValueError("of is 'each', but no input varies. Check the inputs.")
            each = {",".join(inputs.names[j] for j in js): js for js in singles}
            return replace(cls.read(each, inputs, singles), ranked=True)
        if isinstance(of, Mapping):
            labels = tuple(map(str, of))
            groups = list(of.values())
            single = False
        else:
            single = not (_is_list(of) and any(map(_is_list, of)))
            labels = ()
            groups = [of] if single else list(of)
        columns = [_columns(group, inputs) for group in groups or [[]]]
        named = (
            EVERYTHING if len(js) == inputs.dim > 1 else ",".join(inputs.names[j] for j in js)
            for js in columns
        )
        items = [list(group) if _is_list(group) else [group] for group in groups]
        everything = [EVERYTHING in members and EVERYTHING not in inputs.names for members in items]
        return cls(labels or tuple(named), columns, single, everything)

    def among(self, order: list[int], names: Sequence[str]) -> "InputGroups":
        """Positions in a table as those in x_dist, whose inputs are the table's columns `order`."""
        for group, everything in zip(self.columns, self.everything, strict=True):
            if not everything and (extra := [names[j] for j in group if j not in order]):
                raise ValueError(f"of holds {extra}, which x_dist lacks. Add them to x_dist.")
        return replace(self, columns=[np.flatnonzero(np.isin(order, js)) for js in self.columns])

    @property
    def column(self) -> Labels:
        return {} if self.single else {"name": np.array(self.labels, object)}

    def arranged(self, estimate: Estimate) -> Estimate:
        """The estimate, whose last axis is the groups, in the order and form asked for."""
        if self.single:
            return estimate[..., 0]
        order = most_valuable_first(estimate.mean) if self.ranked else np.arange(len(self.labels))
        return estimate[..., order]._named(tuple(self.labels[j] for j in order))


def most_valuable_first(values: Array) -> Indices:
    """The order of the groups on the last axis, by their greatest value at any price."""
    return np.argsort(-np.nanmax(values.reshape(-1, values.shape[-1]), axis=0), kind="stable")


def separable(joint: Measure) -> list[list[int]]:
    """The smallest groups that can be learned, without constants and f's own randomness.

    Shares that sum to one stay together, as none can change alone.
    """
    random_columns = {column for column, _ in joint.layout.random}
    groups = []
    for block, columns in joint.parts():
        inputs = list(range(columns.start, columns.stop))
        if (
            inputs[0] in random_columns
            or block.costs
            or not block.free.any()
            or block.all_values(1)
        ):
            continue
        constants = block.constants()
        inputs = [j for j in inputs if j - columns.start not in constants]
        groups += [[j] for j in inputs] if block.divisible else [inputs]
    return groups


def _is_list(given: Any) -> bool:
    return hasattr(given, "__iter__") and not isinstance(given, str)


def _columns(group: Any, inputs: Layout) -> Indices:
    columns: list[int] = []
    for item in group if _is_list(group) else [group]:
        if isinstance(item, str) and item in inputs.names:
            columns.append(inputs.names.index(item))
        elif as_whole(item) in range(inputs.dim):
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
    return [j for j, label in enumerate(inputs.names) if label.startswith((f"{name}[", f"{name}."))]
