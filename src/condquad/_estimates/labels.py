"""What each entry of an estimate stands for, as columns that broadcast against its mean."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from .._arrays.layout import Layout
from .._arrays.outputs import arrays_of, inner_names, shape_of
from .._arrays.reading import are_names
from .._types import Array

Labels: TypeAlias = dict[str, NDArray[Any]]
SUMMARIES = ("mean", "std", "low", "high")


def index_labels(shape: tuple[int, ...], stem: str = "index") -> Labels:
    names = [stem] if len(shape) == 1 else [f"{stem}_{axis}" for axis in range(len(shape))]
    return dict(zip(names, np.indices(shape, sparse=True), strict=True))


def output_labels(outputs: Layout) -> Labels:
    """An entry of a dict has None for the indices that it lacks."""
    if outputs.form != "dict":
        if outputs.nested and (names := inner_names(outputs)):
            return {"index": np.array(names, object)}
        return index_labels(shape_of(outputs))
    arrays = arrays_of(outputs)
    axes = list(index_labels((1,) * max(len(shape) for _, shape, _ in arrays)))
    labels: Labels = {key: np.full(outputs.dim, None) for key in ("output", *axes)}
    for name, shape, columns in arrays:
        labels["output"][columns] = name
        for axis, indices in zip(axes, np.indices(shape), strict=False):
            labels[axis][columns] = indices.ravel()
        entry = Layout("vector", outputs.names[columns], (((name,), shape),))
        if names := inner_names(entry):
            labels[axes[0]][columns] = names
    return labels


def labels_by_axis(labels: Labels, shape: tuple[int, ...]) -> list[tuple[Any, ...]]:
    """For each axis, the one column that varies along it alone, or () if there is no such one."""
    columns = {name: np.broadcast_to(column, shape) for name, column in labels.items()}
    by_axis: list[tuple[Any, ...]] = []
    for axis, size in enumerate(shape):
        candidates = []
        for name, column in columns.items() if all(shape) else ():
            rows = np.moveaxis(column, axis, 0).reshape(size, -1)
            is_position = name.startswith("index") and column.dtype.kind == "i"
            varies = size == 1 or (rows != rows[0]).any()
            if varies and not is_position and (rows == rows[:, :1]).all():
                candidates.append(tuple(rows[:, 0].tolist()))
        named = [each for each in candidates if are_names(each)] or candidates
        by_axis.append(named[0] if len(named) == 1 else ())
    return by_axis


def with_theta(labels: Labels, theta: Layout, points: Array, shape: tuple[int, ...]) -> Labels:
    """The columns of θ, each in this shape, and then `labels`."""
    columns = {}
    choices = dict(theta.labels)
    for j, name in enumerate(theta.names):
        values = (
            np.array(choices[j], object)[points[:, j].astype(int)] if j in choices else points[:, j]
        )
        taken = name in labels or name in SUMMARIES
        columns[f"theta.{name}" if taken else name] = values.reshape(shape).copy()
    return columns | labels
