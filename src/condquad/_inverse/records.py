"""Observations once they are matched to the outputs of f."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._types import Array, Indices

FEWEST_IN_CURVE = 10  # observed places, from which the form of their errors is learned


class Axis(NamedTuple):
    """The labels of the observations along a curve."""

    name: str
    labels: NDArray[Any]  # numbers or dates

    @property
    def positions(self) -> Array:
        """The labels as positions, in typical steps.

        Labels that do not ascend say nothing of distance.
        """
        steps = np.diff(self.labels).astype(float)
        if not (steps.size and (steps > 0).all()):
            return np.arange(len(self.labels), dtype=float)
        return np.asarray(np.r_[0, np.cumsum(steps)] / np.median(steps))


@dataclass(frozen=True)
class Record:
    """The observations whose errors share their parameters: those of one output, as a rule."""

    name: str
    rows: Indices  # among all observations, by replicate and then along the curve
    outputs: Indices  # the columns of f that it stands for, whether observed or not
    at: Indices  # each row's index in `outputs`
    positions: Array | None = None  # of each of `outputs`, if they are a curve
    covariance: Array | None = None  # of the rows, if it was given
    axis: Axis | None = None


@dataclass(frozen=True)
class Matched:
    """k observations, of some of f's outputs."""

    columns: Indices  # those outputs, each once
    take: Indices  # (k,): each observation's index in `columns`, which replicates share
    values: Array
    noise: Array | None  # their stds, unless those are to be learned
    records: list[Record]

    @property
    def groups(self) -> list[Indices]:
        """The observations that share a learned scale, or else all."""
        if self.noise is None:
            return [np.sort(record.rows) for record in self.records]
        return [np.arange(len(self.values))]


def positions_in(shape: tuple[int, ...], axis: Axis | None) -> Array:
    """The position of each entry of an array.

    Its lines along the longest axis lie end to end, with gaps.
    """
    longest = int(np.argmax(shape))
    has_labels = axis is not None and len(axis.labels) == shape[longest]
    along = axis.positions if axis and has_labels else np.arange(shape[longest], dtype=float)
    others = (*shape[:longest], *shape[longest + 1 :])
    lines = np.arange(np.prod(others, dtype=int)).reshape(others)
    positions = np.add.outer(1.5 * along[-1] * lines, along)
    return np.asarray(np.moveaxis(positions, -1, longest).ravel())
