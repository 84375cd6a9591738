"""What the left-out residuals of nearby runs say about the model's error at a point.

A stationary kernel states one size of error for all of f. Where f jumps the error is far larger,
and only the runs beside the jump show it. So each residual counts as an error of its own, which
vanishes at every run and is whole midway to the next.
"""

from functools import cached_property
from typing import Any

import numpy as np
from scipy.spatial import KDTree

from ..._emulators.coordinates import Coordinates, InputScale
from ..._emulators.data import Data
from ..._measures.target import Target
from ..._types import Array, Indices
from ..._uncertainty.sources import Source
from ..._uncertainty.uncertain import Uncertain

_MOST_RUNS = 1024  # as many as a study aims
_NEIGHBOURS = 3  # a jump may lie anywhere on the way to the next runs, and not only halfway
_WORST = 8
_ROUNDING = 1e-6


class LocalError:
    """Distances are in normal scores, since a kernel may ignore the input along which f jumps."""

    def __init__(self, runs: Data, sizes: Array, key: int) -> None:
        """`sizes`, (n, k), are those of the residuals, in units of each output's spread."""
        rows = runs.shuffle[:_MOST_RUNS] if len(runs) > _MOST_RUNS else np.arange(len(runs))
        scale = InputScale.SCORES if runs.possible else InputScale.VALUES
        self._runs = runs.take(rows)
        self._sizes = sizes[rows]
        self._coordinates = Coordinates(self._runs, scale)
        self._tree = KDTree(self._coordinates.points)
        self.unit_errors = Uncertain.independent(0 * self._sizes, np.ones(1), key, Source.MODEL)

    def at(self, points: Target) -> tuple[Indices, Array]:
        """The run whose residual counts most at each point, (m,), and the error's std, (m, k)."""
        if not self._sizes.any():
            return np.zeros(points.count, np.intp), np.zeros((points.count, self._sizes.shape[1]))
        ranks = np.arange(min(_NEIGHBOURS, len(self._sizes))) + 1
        nearest: Any = self._tree.query(self._coordinates.of_points(points), ranks)
        distances, runs = nearest
        second = distances[:, :2].max(axis=1, keepdims=True)
        shares = distances[:, :1] / (np.maximum(distances, second) + 1e-300)
        stds = shares[..., None] * self._sizes[runs]
        largest = stds.max(axis=2).argmax(axis=1)
        return runs[np.arange(len(runs)), largest], stds.max(axis=1)

    @cached_property
    def outliers(self) -> Array:
        """The normal scores, (R, d), of the runs that the others predict worst, if not exactly."""
        sizes = self._sizes.max(axis=1)
        worst = np.argsort(-sizes)[:_WORST]
        return np.asarray(self._runs.scores[worst[sizes[worst] > _ROUNDING]])
