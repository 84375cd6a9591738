"""Another distribution of the inputs that the runs were made for."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from .._arrays.layout import Label, Layout
from .._types import Array, Distribution, Indices
from .block import Block
from .family import Family
from .gaussian import Gaussian
from .measure import Measure
from .reading import holding
from .target import Substitute, Target


class Substituted:
    """The integrals of `original`, taken over `x_dist` instead."""

    def __init__(self, original: Family, x_dist: Distribution, seen: Array) -> None:
        """`seen` holds the θ of the runs."""
        self.theta = original.theta
        self._original = original
        x_dist = holding(x_dist, original.layout.names)
        self._family = Family(x_dist, original.theta, seen[:1])
        if self._family.transformed or self._family.layout.dim != original.layout.dim:
            raise ValueError(
                f"x_dist must have the same inputs as the runs, "
                f"{list(original.layout.names[:40])}, and no Transform."
            )
        self.columns = matching_columns(self._family.layout, original.layout, "The x of the runs")
        _check_randomness(self._family.at(seen[:1]), original.at(seen[:1]), self.columns)
        measure, self.rows = self._family.at_distinct(seen)
        self.at_runs = self._renumbered(measure)
        self._cache: dict[Any, Any] = {}

    @property
    def varies(self) -> bool:
        return self._original.varies or self._family.varies

    def _renumbered(self, measure: Measure) -> Measure:
        return with_labels_of(measure, self._original.layout, self.columns, "x_dist")

    def target(self, theta: Array) -> Target:
        measure = self._renumbered(self._family.at(theta))
        substitute = Substitute(measure, self.columns, self.at_runs, self._cache)
        return Target(theta, self._original.at(theta), substitute=substitute)

    def seen(self, theta: Array, x: Array) -> Array:
        return theta


def matching_columns(new: Layout, old: Layout, argument: str) -> Indices:
    """Where each of the new inputs stands among the old: by name, if both have names."""
    order = new.positions(old.names, argument) if new.named and old.named else None
    return np.array(order or range(new.dim), np.intp)


def _check_randomness(new: Measure, old: Measure, columns: Indices) -> None:
    def kinds(measure: Measure, where: Indices) -> dict[int, tuple[int, ...]]:
        random = {int(where[column]): shape for column, shape in measure.layout.random}
        levels = measure.fidelity
        return random | ({int(where[levels.column]): (-len(levels.costs),)} if levels else {})

    if kinds(new, columns) != kinds(old, np.arange(old.dim)):
        raise ValueError(
            "x_dist must have seeds, draws and a Fidelity where the runs do, and only there."
        )


def with_labels_of(measure: Measure, old: Layout, columns: Indices, argument: str) -> Measure:
    """The same distribution, with its labels numbered as in `old`, which must hold them all."""
    target = old.select(columns)
    theirs = dict(target.labels)
    ours = dict(measure.layout.labels)
    blocks: list[Block] = []
    for block, span in measure.parts():
        axes = range(span.start, span.stop)
        if block.dim == 1 and span.start in theirs.keys() - ours.keys() and not block.free.any():
            value = block.values(np.zeros((1, 1))).item()  # a constant that names a label
            _check_labels([value], theirs[span.start], target.names[span.start], argument)
            blocks.append(Gaussian.constant(theirs[span.start].index(value)))
            continue
        for axis in axes:
            if axis in ours or axis in theirs:
                _check_labels(ours.get(axis), theirs.get(axis, ()), target.names[axis], argument)
        source = measure.layout.select(axes)
        renumber = partial(target.select(axes).renumbered, source=source)
        same = source.labels == target.select(axes).labels
        blocks.append(block if same else block.renumbered(renumber))
    return Measure(tuple(blocks), replace(measure.layout, labels=target.labels))


def _check_labels(
    given: Sequence[Label] | None, known: Sequence[Label], name: str, argument: str
) -> None:
    if given is None or not set(given) <= set(known):
        has = "numbers" if given is None else f"the labels {list(given)}"
        runs = f"the labels {list(known)}" if known else "numbers"
        raise ValueError(
            f"{argument} has {has} for {name!r}, and the runs have {runs}. Keep to those."
        )


def replacing(measure: Measure, old: Layout) -> Measure:
    """A new theta_dist, with its parameters in the order and the form of the old ones."""
    if measure.dim != old.dim:
        raise ValueError(
            f"theta_dist must have the same parameters as the runs, {list(old.names[:40])}. Give a "
            "constant for any that should be held fixed."
        )
    columns = matching_columns(measure.layout, old, "The θ of the runs")
    renumbered = with_labels_of(measure, old, columns, "theta_dist")
    blocks = []
    for block, span in sorted(renumbered.parts(), key=lambda part: columns[part[1]].min()):
        order = np.argsort(columns[span])
        in_order = (order == np.arange(block.dim)).all()
        if np.ptp(columns[span]) >= block.dim or not (in_order or block.reorderable):
            raise ValueError(f"theta_dist must list its parameters in the order {list(old.names)}.")
        blocks.append(block if in_order else block.select(order))
    names = dict(zip(measure.layout.names, (old.names[j] for j in columns), strict=True))
    labelled = {old.names[j] for j, _ in old.labels}
    held = {names[name] for name, _ in measure.layout.constants} - labelled
    whole = Measure(tuple(blocks), old)
    centre = whole.values(np.zeros((1, old.dim)))[0].tolist()
    constants = tuple(pair for pair in zip(old.names, centre, strict=True) if pair[0] in held)
    return replace(whole, layout=replace(old, constants=constants))
