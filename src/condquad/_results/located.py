"""Optima and crossings as users ask for them: for each output, in the form of their θ."""

from dataclasses import replace
from typing import Any

import numpy as np

from .._arguments import as_whole
from .._arrays.layout import Layout, find_label
from .._arrays.outputs import shape_of
from .._arrays.reading import as_floats, read_points
from .._types import Array
from .answer import Answer, searched_columns, stacked
from .crossing import find_crossing
from .diagnostics import Diagnostics
from .domain import Domain
from .estimate import Estimate
from .expectation import Expectation
from .optimum import MAX_PARAMETERS, Optimum, Search


def _estimate(
    integral: Expectation,
    domain: Domain,
    answers: list[Answer],
    kind: str,
    diagnostics: Diagnostics,
) -> Estimate:
    """What the parts of these answers share."""
    places = np.array([answer.mean[: len(domain.labelled)] for answer in answers])
    concerns = [*(c for answer in answers for c in answer.concerns), integral.far_outside(places)]
    found = diagnostics._warned(concerns, (note for answer in answers for note in answer.notes))
    mark = answers[0].mark(kind, domain, integral.model.outputs.names[0])
    return Estimate(0.0, 0.0, None, found, _mark=None if answers[1:] else mark)


def optimum(integral: Expectation, domain: Domain, sign: int, diagnostics: Diagnostics) -> Optimum:
    kind = "minimum" if sign > 0 else "maximum"
    layout = integral.family.theta
    if domain.continuous.sum() > MAX_PARAMETERS:
        raise ValueError(f"{kind} takes up to {MAX_PARAMETERS} continuous parameters. Fix some.")
    outputs = integral.model.outputs
    columns = searched_columns(integral, kind)
    answers = [Search(integral, domain, column, sign).answer() for column in columns]
    shared = _estimate(integral, domain, answers, kind, diagnostics)
    shape = shape_of(outputs)
    mean, std, entries = stacked(answers, -1, shape)
    limits = tuple(integral.model.bounds.reshape(2, *shape))
    names = outputs.names if outputs.form == "dict" else None
    value = replace(shared, mean=mean, std=std, names=names, _range=limits, _entries=entries)

    mean, std, entries = stacked(answers, slice(-1), (*shape, layout.dim))
    assert mean is not None
    theta = replace(shared, mean=mean, std=std, names=layout.names, _entries=entries)
    theta = replace(
        theta, _range=(np.minimum(domain.ends[0], mean), np.maximum(domain.ends[1], mean))
    )
    if layout.labels:
        cells = np.array(list(map(layout.cells, mean.reshape(-1, layout.dim))), object)
        nominal = np.broadcast_to(domain.labelled, mean.shape)
        theta = replace(theta, mean=cells.reshape(mean.shape), _nominal=nominal)
    if layout.form == "scalar":
        theta = replace(theta[..., 0] if shape else theta[0], names=names)
    return Optimum(theta, value)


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
    integral: Expectation,
    domain: Domain,
    diagnostics: Diagnostics,
    level: Any,
    along: Any,
    at: Any,
    within: Any,
) -> Estimate:
    layout = integral.family.theta
    outputs = integral.model.outputs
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
        find_crossing(integral, domain, point, axis, column, height)
        for point in points
        for height in levels.flat
        for column in searched_columns(integral, "crossing")
    ]
    shape = (() if single else (len(points),)) + levels.shape + shape_of(outputs)
    mean, std, entries = stacked(answers, axis, shape)
    found = _estimate(integral, domain, answers, "crossing", diagnostics)
    names = outputs.names if outputs.form == "dict" else None
    limits = tuple(domain.ends[:, axis])
    return replace(found, mean=mean, std=std, names=names, _range=limits, _entries=entries)
