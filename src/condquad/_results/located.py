"""Optima and crossings as users ask for them: for each output, in the form of their θ."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from .._arguments import as_whole
from .._arrays.layout import Layout, find_label
from .._arrays.outputs import shape_of
from .._arrays.reading import as_floats, read_points
from .._errors import NoAnswerError
from .._quadrature.random_function import RandomFunction
from .._types import Array
from .._uncertainty.uncertain import stack
from .answer import Answer, single_outputs
from .constrained import ConstrainedSearch
from .constraints import Constraint
from .crossing import find_crossing
from .derived import Shaped
from .diagnostics import Diagnostics
from .domain import Domain
from .estimate import Estimate, Presentation
from .optimum import MAX_PARAMETERS, Optimum, Search


def _checked(
    function: RandomFunction, answers: list[Answer], diagnostics: Diagnostics
) -> Diagnostics:
    places = np.array([answer.value.mean[: function.range.layout.dim] for answer in answers])
    concerns = [concern for answer in answers for concern in answer.concerns]
    notes = [note for answer in answers for note in answer.notes]
    return diagnostics._warned([*concerns, *function.concerns(places)], notes)


def _marked(
    function: RandomFunction, domain: Domain, answers: list[Answer], kind: str
) -> Presentation:
    """A plot can show a single answer."""
    mark = None if answers[1:] else answers[0].mark(kind, domain, function.outputs.names[0])
    return Presentation(mark=mark)


def optimum(
    function: RandomFunction,
    domain: Domain,
    sign: int,
    diagnostics: Diagnostics,
    constraints: Sequence[Constraint] = (),
) -> Optimum:
    kind = "minimum" if sign > 0 else "maximum"
    if domain.continuous.sum() > MAX_PARAMETERS:
        raise ValueError(f"{kind} takes up to {MAX_PARAMETERS} continuous parameters. Fix some.")
    tied = [column for tie in domain.ties for column in tie.columns]
    if len(set(tied)) < len(tied):
        listed = [function.range.layout.names[column] for column in sorted(set(tied))]
        raise NoAnswerError(
            f"In every run {listed} move together in more than one way, so the runs say nothing "
            f"of a {kind} where they differ. Leave out those that follow from the others."
        )
    searches = [
        ConstrainedSearch(each, domain, sign, constraints)
        if constraints
        else Search(each, domain, sign)
        for each in single_outputs(function, kind)
    ]
    for search in searches:
        search.check_bounded(function, kind)
    answers = [search.answer() for search in searches]
    diagnostics = _checked(function, answers, diagnostics)
    for operand in (each.operand for each in constraints):
        if isinstance(operand, Shaped):
            diagnostics = _checked(operand.function, answers, diagnostics)
    shown = _marked(function, domain, answers, kind)
    layout = function.range.layout
    outputs = function.outputs
    shape = shape_of(outputs)
    names = outputs.names if outputs.form == "dict" else None
    both = stack([answer.value for answer in answers])
    height = both[:, -1].within(*function.bounds).reshape(shape)
    place = both[:, :-1].reshape((*shape, layout.dim))
    place = place.within(
        np.minimum(domain.ends[0], place.mean), np.maximum(domain.ends[1], place.mean)
    )
    choices = None
    if layout.labels:
        cells = np.array(list(map(layout.cells, place.mean.reshape(-1, layout.dim))), object)
        choices = np.where(domain.labelled, cells, None).reshape(place.shape)  # type: ignore[call-overload]
    theta = Estimate._of(place, diagnostics, layout.names, replace(shown, choices=choices))
    if layout.form == "scalar":
        theta = theta[..., 0]._named(names)
    probability = np.reshape([answer.probability for answer in answers], shape)
    return Optimum(
        theta,
        Estimate._of(height, diagnostics, names, shown),
        probability if shape else float(probability),
        _notes=tuple(dict.fromkeys(note for answer in answers for note in answer.notes)),
    )


def _read_axis(along: Any, domain: Domain, layout: Layout) -> int:
    axes = np.flatnonzero(~domain.labelled & (np.ptp(domain.ends, axis=0) > 0)).tolist()
    if isinstance(along, str) and (name := find_label(along, layout.names, "along")):
        along = layout.names.index(name)
    if along is None and len(axes) == 1:
        return int(axes[0])
    if as_whole(along) in axes:
        return int(along)
    names = [layout.names[axis] for axis in axes]
    remedy = f"Name one of {names}, and fix the rest with at." if axes else "No θ here is a number."
    raise ValueError(f"along is {along!r}, and a crossing lies along one numeric θ. {remedy}")


def _read_rest(at: Any, axis: int, layout: Layout) -> tuple[Array, bool]:
    """Points with any value on `axis`, and whether there is a single one."""
    fixed = dict(layout.constants)
    rest = [j for j, name in enumerate(layout.names) if j != axis and name not in fixed]
    if (at is None) == bool(rest):
        names = [layout.names[j] for j in rest]
        raise TypeError(
            f"at is missing. Give a value for {names}."
            if rest
            else "There is no other θ for at to fix."
        )
    values = np.empty((1, 0))
    single = True
    if rest:
        like = replace(layout.select(rest), titled=layout.named)
        values, single = read_points(at, "at", like)
    points = np.tile([fixed.get(name, 0.0) for name in layout.names], (len(values), 1))
    points[:, rest] = values
    return points, single


def crossing(
    function: RandomFunction,
    domain: Domain,
    diagnostics: Diagnostics,
    level: Any,
    along: Any,
    at: Any,
    within: Any,
) -> Estimate:
    layout = function.range.layout
    outputs = function.outputs
    levels = as_floats(level, "level")
    axis = _read_axis(along, domain, layout)
    if not levels.size or not np.isfinite(levels).all():
        raise ValueError(f"level is {level!r}. Give a finite value of I, or a list of them.")
    points, single = _read_rest(at, axis, layout)
    if within is not None:
        ends = as_floats(within, "within")
        if ends.shape != (2,) or not np.diff(ends := np.clip(ends, *domain.ends[:, axis]))[0] > 0:
            low, high = domain.ends[:, axis]
            raise ValueError(
                f"within is {within!r}. Give (low, high), inside {low:.6g} to {high:.6g}."
            )
        domain.ends[:, axis] = ends
    answers = [
        find_crossing(output, domain, point, axis, height)
        for point in points
        for height in levels.flat
        for output in single_outputs(function, "crossing")
    ]
    shape = (() if single else (len(points),)) + levels.shape + shape_of(outputs)
    value = stack([answer.value[axis] for answer in answers]).reshape(shape)
    return Estimate._of(
        value.within(*domain.ends[:, axis]),
        _checked(function, answers, diagnostics),
        outputs.names if outputs.form == "dict" else None,
        _marked(function, domain, answers, "crossing"),
    )
