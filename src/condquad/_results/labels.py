"""What each entry of an estimate stands for, as columns that broadcast against its mean."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from .._arrays.layout import Layout
from .._arrays.outputs import arrays_of, inner_names, shape_of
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


def with_theta(labels: Labels, theta: Layout, points: Array, shape: tuple[int, ...]) -> Labels:
    """The columns of θ, each in this shape, and then `labels`."""
    columns = {}
    own = dict(theta.labels)
    for j, name in enumerate(theta.names):
        values = np.array(own[j], object)[points[:, j].astype(int)] if j in own else points[:, j]
        taken = name in labels or name in SUMMARIES
        columns[f"theta.{name}" if taken else name] = values.reshape(shape).copy()
    return columns | labels
