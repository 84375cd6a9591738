"""The coordinates that a kernel acts on."""

from dataclasses import dataclass, replace
from enum import StrEnum
from functools import cached_property
from typing import TypeAlias

import numpy as np

from .._kernels.warp import Warp, apply_warps
from .._measures.marginal import as_quantile
from .._types import Array, Mask
from .data import Data
from .trend import Basis

Directions: TypeAlias = tuple[tuple[float, ...], ...]

_THETA_WARPS = (Warp.linear, Warp.compressing, Warp.logarithm)
LOG_THETA = 2


class InputScale(StrEnum):
    """How the kernel sees x. Discrete inputs have no scores, and keep their values."""

    SCORES = "normal scores"
    VALUES = "values"
    QUANTILES = "quantiles"
    WARPED = "log-like values"


@dataclass(frozen=True)
class Coordinates:
    """Coordinates of about unit spread, fitted to `runs`: those of x, then those of θ.

    `directions` are unit vectors over normal scores and θ whose parts in x are orthogonal. The
    first coordinates are the positions along them, and the other scores are turned to be
    orthogonal to those. Given θ they are all still independent normals.
    """

    runs: Data
    scale: InputScale
    theta_warped: int = 0  # one of _THETA_WARPS
    directions: Directions = ()

    @cached_property
    def by_value(self) -> Mask:
        return self.runs.measure.by_value | (self.scale in (InputScale.VALUES, InputScale.WARPED))

    @cached_property
    def x_warps(self) -> list[Warp]:
        return [
            block.log_like_warp(column) if self.scale is InputScale.WARPED else Warp.linear(column)
            for block, columns in self.runs.measure.parts()
            for column in self._seen(self.runs.features)[:, columns].T
        ]

    @cached_property
    def axis_warps(self) -> list[Warp | None]:
        """For each input, the map to its coordinate, if that depends on no other and not on θ."""
        runs = self.runs
        warps: list[Warp | None] = []
        for block, columns in runs.measure.parts():
            if self.by_value[columns.start]:
                direct = np.array_equal(runs.features[:, columns], runs.x[:, columns])
                warps += self.x_warps[columns] if direct else [None] * block.dim
            elif len(block) == 1:
                warps += block.score_warps(self.scale is InputScale.QUANTILES)
            else:
                warps += [None] * block.dim
        return warps

    @cached_property
    def theta_warps(self) -> list[Warp]:
        return [_THETA_WARPS[self.theta_warped](column) for column in self.runs.theta.T]

    @property
    def units(self) -> Array:
        """One unit of each coordinate in the user's units, where that is linear."""
        return np.array([warp.width for warp in self.x_warps + self.theta_warps])

    @cached_property
    def points(self) -> Array:
        return self.locate(self.runs)

    @property
    def needs_rbf(self) -> bool:
        """Matérn kernels have no tractable mean under a correlated Gaussian."""
        return bool((self.by_value & self.runs.needs_rbf).any())

    def _seen(self, columns: Array) -> Array:
        return np.where(self.runs.measure.hidden, 0, columns)

    def locate(self, runs: Data) -> Array:
        return self.rotate(self.unrotated(runs))

    def rotated(self, directions: Directions) -> "Coordinates":
        other = replace(self, directions=directions)
        vars(other).update(x_warps=self.x_warps, theta_warps=self.theta_warps)  # which are cached
        return other

    @cached_property
    def rotation(self) -> Array:
        """The matrix that `rotate` multiplies by."""
        inputs = self.runs.x.shape[1]
        matrix = np.eye(self.runs.x.shape[1] + len(self.theta_warps))
        if count := len(self.directions):
            along = np.transpose(self.directions)
            free = self.runs.measure.free  # scores that never vary go last, and stay pure
            matrix[:inputs, :inputs] = np.eye(inputs)[:, np.argsort(~free, kind="stable")]
            across = np.linalg.qr(np.hstack([along[:inputs][free], np.eye(free.sum())]))[0]
            matrix[np.flatnonzero(free), : free.sum()] = across
            matrix[:, :count] = along
        return matrix

    def rotate(self, points: Array) -> Array:
        return points @ self.rotation if self.directions else points

    def _bounded(self) -> Mask:
        """Which axes end where the runs do. θ is asked about only there."""
        bounded = np.ones(self.points.shape[1], bool)
        for block, columns in self.runs.measure.parts():
            as_quantiles = self.scale is InputScale.QUANTILES and block.has_scores
            bounded[columns] = as_quantiles or (block.is_box and self.by_value[columns.start])
        return bounded

    @cached_property
    def basis(self) -> Basis:
        points = self.points[:: len(self.runs) // 4096 + 1]
        complete = np.zeros(points.shape[1], bool)
        for block, columns in self.runs.measure.parts():
            listed = block.all_values(len(np.unique(points[:, columns], axis=0)))
            complete[columns] = listed is not None
        levels = np.array(self.runs.levels)
        seen = [len(np.unique(column)) for column in points.T]
        basis = Basis(points, complete | (levels == seen), self._bounded())
        basis.highest[(levels > 0) & (basis.highest < levels - 1)] = 0  # labels have no order
        return basis

    def unrotated(self, runs: Data) -> Array:
        """Coordinates with one axis for each input."""
        x = apply_warps(self.x_warps, self._seen(runs.features)) if self.by_value.any() else runs.x
        if not self.by_value.all():
            scores = self._seen(runs.scores)
            if self.scale is InputScale.QUANTILES:
                scores = as_quantile(scores)
            x = np.where(self.by_value, x, scores)
        return np.hstack([x, apply_warps(self.theta_warps, runs.theta)])


def distinct_coordinates(runs: Data) -> list[Coordinates]:
    """Coordinates on each scale, less those that repeat an earlier one."""
    # Where π depends on θ, a small difference between scales can still decide the fit.
    tolerance = 1e-9 if runs.measure.varies else 1e-2
    systems: list[Coordinates] = []
    for scale in InputScale if runs.possible else (InputScale.VALUES, InputScale.WARPED):
        coordinates = Coordinates(runs, scale)
        if not any(_alike(coordinates.points, other.points, tolerance) for other in systems):
            systems.append(coordinates)
    return systems


def _alike(first: Array, second: Array, tolerance: float) -> bool:
    centred = (points - points.mean(axis=0) for points in (first, second))
    one, other = (c / np.maximum(np.linalg.norm(c, axis=0), 1e-300) for c in centred)
    return bool((np.linalg.norm(one - other, axis=0) < tolerance).all())
