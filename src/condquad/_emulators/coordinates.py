"""The coordinates that a kernel acts on."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from enum import StrEnum
from functools import cached_property, partial
from typing import NamedTuple, TypeAlias

import numpy as np

from .._kernels.powers import PowerWarp
from .._kernels.warp import Warp
from .._measures.marginal import as_quantile
from .._measures.target import Target
from .._types import Array, Indices, Mask
from .data import Data
from .trend import Basis

Directions: TypeAlias = tuple[tuple[float, ...], ...]


class InputScale(StrEnum):
    """How the kernel sees x. Discrete inputs have no scores, and keep their values."""

    SCORES = "normal scores"
    VALUES = "values"
    QUANTILES = "quantiles"


class Product(NamedTuple):
    """Every row paired with every node, where each coordinate comes from one of the two."""

    by_row: Indices
    rows: Array
    by_node: Indices
    nodes: Array


@dataclass(frozen=True)
class Coordinates:
    """Coordinates of about unit spread, fitted to `runs`: those of x, then those of θ.

    `directions` are unit vectors over normal scores and θ whose parts in x are orthogonal. The
    first coordinates are the positions along them, and the other scores are turned to be
    orthogonal to those. Given θ they are all still independent normals. If no x varies, it is θ
    that is turned.
    """

    runs: Data
    scale: InputScale
    powers: tuple[float, ...] = ()  # one for each axis, unless all are 1
    directions: Directions = ()

    @cached_property
    def by_value(self) -> Mask:
        return self.runs.measure.by_value | (self.scale is InputScale.VALUES)

    @cached_property
    def power_warps(self) -> dict[int, PowerWarp]:
        """The Box–Cox warp of each axis that may be raised to a power."""
        by_value = np.r_[self.by_value, np.ones(self.runs.theta.shape[1], bool)]
        return {j: warp for j, warp in enumerate(self.runs.power_warps) if warp and by_value[j]}

    @cached_property
    def warps(self) -> list[Warp]:
        warps = list(self.runs.linear_warps)
        for axis, warp in self.power_warps.items() if self.powers else ():
            if self.powers[axis] != 1:
                warps[axis] = warp.at_power(self.powers[axis])
        return warps

    @property
    def x_warps(self) -> list[Warp]:
        return self.warps[: self.runs.x.shape[1]]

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

    @property
    def theta_warps(self) -> list[Warp]:
        return self.warps[self.runs.x.shape[1] :]

    @property
    def units(self) -> Array:
        """One unit of each coordinate in the user's units, where that is linear."""
        return np.array([warp.width for warp in self.warps])

    @cached_property
    def points(self) -> Array:
        return self.locate(self.runs)

    @property
    def needs_rbf(self) -> bool:
        """Matérn kernels have no tractable mean under a correlated Gaussian."""
        return bool((self.by_value & self.runs.needs_rbf).any())

    @cached_property
    def _hidden(self) -> Mask:
        return self.runs.measure.hidden

    def _seen(self, columns: Array) -> Array:
        return np.where(self._hidden, 0, columns)

    def locate(self, runs: Data) -> Array:
        return self.rotate(self.unrotated(runs))

    def of_points(self, target: Target) -> Array:
        """The kernel's coordinates of these points, (count, d)."""
        if not (product := self._unrotated_product(target)):
            return self.locate(Data.of_points(target))
        points = np.empty((len(product.rows), len(product.nodes), len(self.warps)))
        points[..., product.by_row] = product.rows[:, None]
        points[..., product.by_node] = product.nodes
        return self.rotate(points.reshape(target.count, -1))

    def as_product(self, target: Target) -> Product | None:
        """The points as rows × nodes, if a product kernel there splits into two small matrices."""
        return None if self.directions else self._unrotated_product(target)

    def _unrotated_product(self, target: Target) -> Product | None:
        if not (rows := target.crossed) or rows.known is None:
            return None
        held = np.r_[rows.known, np.ones(rows.theta.shape[1], bool)]
        at_rows, at_nodes = (self.unrotated(Data.of_points(each)) for each in (rows, target))
        by_row = np.flatnonzero(held)
        by_node = np.flatnonzero(~held)
        return Product(by_row, at_rows[:, by_row], by_node, at_nodes[:, by_node])

    def rotated(self, directions: Directions) -> "Coordinates":
        other = replace(self, directions=directions)
        vars(other).update(warps=self.warps)  # which are cached
        return other

    @cached_property
    def rotation(self) -> Array:
        """The matrix that `rotate` multiplies by."""
        matrix = np.eye(len(self.warps))
        if count := len(self.directions):
            along = np.transpose(self.directions)
            axes, free = self.runs.rotatable
            block = matrix[axes, axes]
            # Axes that never vary go last, and stay pure.
            block[:] = np.eye(len(free))[:, np.argsort(~free, kind="stable")]
            across = np.linalg.qr(np.hstack([along[axes][free], np.eye(free.sum())]))[0]
            block[np.flatnonzero(free), : free.sum()] = across
            matrix[:, axes.start : axes.start + count] = along
        return matrix

    @property
    def rotates_x(self) -> bool:
        return bool(self.directions) and bool(self.runs.measure.free.any())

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
        features = self._seen(runs.features) if self.by_value.any() else runs.x
        points = self._warps_at_once(np.hstack([features, runs.theta]))
        if not self.by_value.all():
            scores = self._seen(runs.scores)
            if self.scale is InputScale.QUANTILES:
                scores = as_quantile(scores)
            np.copyto(points[:, : len(self.by_value)], scores, where=~self.by_value)
        return points

    @cached_property
    def _warps_at_once(self) -> Callable[[Array], Array]:
        linear = self.runs.linear_warps
        centres, widths = np.reshape([(warp.centre, warp.width) for warp in linear], (-1, 2)).T
        powered = {j: warp for j, warp in enumerate(self.warps) if isinstance(warp, PowerWarp)}
        powers = PowerWarp.side_by_side(list(powered.values())) if powered else None
        return partial(_warped, centres, widths, list(powered), powers)


def _warped(
    centres: Array, widths: Array, axes: list[int], powers: PowerWarp | None, values: Array
) -> Array:
    points = (values - centres) / widths
    if powers:
        points[:, axes] = powers(values[:, axes])
    return np.asarray(points)


def distinct_coordinates(runs: Data) -> list[Coordinates]:
    """Coordinates on each scale, less those that repeat an earlier one."""
    # Where π depends on θ, a small difference between scales can still decide the fit.
    tolerance = 1e-9 if runs.measure.varies else 1e-2
    systems: list[Coordinates] = []
    for scale in InputScale if runs.possible else (InputScale.VALUES,):
        coordinates = Coordinates(runs, scale)
        if not any(are_alike(coordinates.points, other.points, tolerance) for other in systems):
            systems.append(coordinates)
    return systems


def are_alike(first: Array, second: Array, tolerance: float) -> bool:
    centred = (points - points.mean(axis=0) for points in (first, second))
    one, other = (c / np.maximum(np.linalg.norm(c, axis=0), 1e-300) for c in centred)
    return bool((np.linalg.norm(one - other, axis=0) < tolerance).all())
