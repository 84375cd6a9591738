"""The coordinates that a kernel acts on, and the distributions in those coordinates."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from enum import StrEnum
from functools import cached_property
from typing import TypeAlias

import numpy as np
from scipy import special

from .._kernels.means import Box, Factor, Integrals, Normal, Points
from .._kernels.product import ProductKernel
from .._kernels.warp import Warp, apply_warps
from .._measures.block import Axes, Block
from .._measures.measure import Target
from .._types import Array, Mask
from .data import Data
from .trend import Basis

Directions: TypeAlias = tuple[tuple[float, ...], ...]

_UNIT_BOX = np.sqrt(3)  # the half-width of a uniform distribution of unit variance
_THETA_WARPS = (Warp.linear, Warp.compressing, Warp.logarithm)
LOG_THETA = 2


class InputScale(StrEnum):
    """How the kernel sees x. Discrete inputs have no scores, and keep their values."""

    SCORES = "normal scores"
    QUANTILES = "quantiles"
    VALUES = "values"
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
        return self.turn(self.unturned(runs))

    def turned(self, directions: Directions) -> "Coordinates":
        other = replace(self, directions=directions)
        vars(other).update(x_warps=self.x_warps, theta_warps=self.theta_warps)  # which are cached
        return other

    @cached_property
    def rotation(self) -> Array:
        """The matrix that `turn` multiplies by."""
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

    def turn(self, points: Array) -> Array:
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

    def unturned(self, runs: Data) -> Array:
        """Coordinates with one axis for each input."""
        x = apply_warps(self.x_warps, self._seen(runs.features))
        if not self.by_value.all():
            scores = self._seen(runs.scores)
            if self.scale is InputScale.QUANTILES:
                scores = _UNIT_BOX * special.erf(scores / np.sqrt(2))
            x = np.where(self.by_value, x, scores)
        return np.hstack([x, apply_warps(self.theta_warps, runs.theta)])


class KernelMeans:
    """Integrals of a kernel, for any Target. `centres` are the points it will be met at."""

    def __init__(self, coordinates: Coordinates, kernel: ProductKernel, centres: Array) -> None:
        self._coordinates = coordinates
        self._kernel = kernel
        self._axes = [
            Axes(kernel[columns], coordinates.x_warps[columns], block, centres[:, columns])
            for block, columns in coordinates.runs.measure.parts()
        ]

    def __call__(self, target: Target) -> Integrals:
        coordinates = self._coordinates
        theta = target.theta
        inputs = target.measure.dim
        known = np.zeros(inputs, bool) if target.known is None else target.known
        values = held = np.zeros((1, inputs))
        if target.values is not None:
            fixed = Data.at_inputs(theta, target.values, target.measure)
            if target.pointwise:
                return Integrals([Points(self._kernel, coordinates.locate(fixed))], len(theta))
            values = fixed.features
            held = coordinates.unturned(fixed)
        factors: list[Factor] = []
        for (block, columns), axes in zip(target.measure.parts(), self._axes, strict=True):
            own = np.flatnonzero(known[columns])
            by_value = coordinates.by_value[columns.start]
            if len(own) == block.dim:
                factors.append(Points(axes.kernel, held[:, columns]))
            elif len(own) and (by_value or block.correlated):
                rest = block.given(own, values[:, columns][:, own], as_scores=not by_value)
                plain = replace(axes, warps=[Warp(0.0, 1.0)] * block.dim)
                factors += rest.kernel_means(axes if by_value else plain)
            elif by_value:
                factors += block.kernel_means(axes)
            else:
                factors += self._standard(axes.at_runs, columns.start, known, held)
        at = apply_warps(coordinates.theta_warps, theta)
        if coordinates.directions:
            centres = at @ coordinates.rotation[inputs:, :inputs]
            spreads = np.linalg.norm(
                coordinates.rotation[:inputs][coordinates.runs.measure.free], axis=0
            )
            factors = [
                Normal(
                    self._kernel[j : j + 1],
                    centres[:, j] if centres[:, j].any() else np.zeros(1),
                    spreads[j : j + 1],
                )
                for j in range(inputs)
            ]
        if theta.shape[1]:
            factors.append(Points(self._kernel[inputs:], at))
        return Integrals(factors, len(theta))

    def _standard(self, block: Block, start: int, known: Mask, held: Array) -> Iterator[Factor]:
        for axis, varies in enumerate(np.ravel(block.free.any(axis=0)), start):
            kernel = self._kernel[axis : axis + 1]
            if known[axis]:
                yield Points(kernel, held[:, axis : axis + 1])
            elif varies and self._coordinates.scale is InputScale.QUANTILES:
                yield Box(kernel, -_UNIT_BOX, _UNIT_BOX)
            else:
                yield Normal(kernel, np.zeros(1), np.full(1, 1.0 if varies else 0.0))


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
