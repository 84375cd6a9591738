"""The coordinates that a kernel acts on, and the distributions in those coordinates."""

from collections.abc import Iterator
from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property

import numpy as np
from scipy import special

from .._kernels.kernels import Shape
from .._kernels.means import Box, Correlated, Factor, Integrals, Normal, Points, Weighted
from .._kernels.product import ProductKernel
from .._kernels.warp import Warp
from .._measures.gaussian import Gaussian
from .._measures.grid import Grid
from .._measures.marginal import Marginal
from .._measures.measure import Block, Measure
from .._types import Array, Mask
from .data import Data

_UNIT_BOX = np.sqrt(3)  # the half-width of a uniform distribution of unit variance
_MAX_EXACT_ATOMS = 4096


class InputScale(StrEnum):
    """How the kernel sees x. Discrete inputs have no scores, and keep their values."""

    SCORES = "normal scores"
    QUANTILES = "quantiles"
    VALUES = "values"
    WARPED = "log-like values"


@dataclass(frozen=True)
class Coordinates:
    """Coordinates of about unit spread, fitted to `runs`: those of x, then those of θ.

    With `ridge`, a unit vector over normal scores and θ, the first coordinate is the
    position along it and the other scores are turned to be orthogonal to it. Given θ they
    are still independent normals.
    """

    runs: Data
    scale: InputScale
    theta_warped: bool = False
    ridge: tuple[float, ...] = ()

    @cached_property
    def by_value(self) -> Mask:
        return self.runs.measure.discrete | (self.scale in (InputScale.VALUES, InputScale.WARPED))

    @cached_property
    def x_warps(self) -> list[Warp]:
        warps = []
        for block, columns in self.runs.measure.parts():
            fit = Warp.linear
            if (
                self.scale is InputScale.WARPED
                and isinstance(block, Marginal)
                and _unbounded(block)
            ):
                fit = Warp.compressing if block.discrete else Warp.logarithmic
            warps += [fit(column) for column in self.runs.x[:, columns].T]
        return warps

    @cached_property
    def theta_warps(self) -> list[Warp]:
        fit = Warp.compressing if self.theta_warped else Warp.linear
        return [fit(column) for column in self.runs.theta.T]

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
        return self.scale in (InputScale.VALUES, InputScale.WARPED) and self.runs.measure.correlated

    def locate(self, runs: Data) -> Array:
        return self.turn(self.unturned(runs))

    def turn(self, points: Array) -> Array:
        if not self.ridge:
            return points
        ridge, inputs = np.array(self.ridge), self.runs.x.shape[1]
        across = np.linalg.qr(np.column_stack([ridge[:inputs], np.eye(inputs)]))[0][:, 1:]
        return np.column_stack([points @ ridge, points[:, :inputs] @ across, points[:, inputs:]])

    def unturned(self, runs: Data) -> Array:
        """Coordinates with one axis for each input."""
        x = _apply(self.x_warps, runs.x)
        if not self.by_value.all():
            scores = runs.scores
            if self.scale is InputScale.QUANTILES:
                scores = _UNIT_BOX * special.erf(scores / np.sqrt(2))
            x = np.where(self.by_value, x, scores)
        return np.hstack([x, _apply(self.theta_warps, runs.theta)])


class KernelMeans:
    """Integrals of a kernel over x, at any θ. `centres` are the points it will be met at."""

    def __init__(self, coordinates: Coordinates, kernel: ProductKernel, centres: Array) -> None:
        self._coordinates, self._kernel, self._centres = coordinates, kernel, centres
        self._grids: dict[int, Grid] = {}

    def __call__(self, theta: Array, measure: Measure) -> Integrals:
        factors: list[Factor] = []
        for (block, columns), typical in zip(
            measure.parts(), self._coordinates.runs.measure.blocks, strict=True
        ):
            if not self._coordinates.by_value[columns.start]:
                factors += self._standard(typical, columns.start)
            elif isinstance(block, Gaussian):
                factors += self._gaussian(block, columns)
            else:
                assert isinstance(typical, Marginal)
                factors.append(self._marginal(block, typical, columns.start))
        at = _apply(self._coordinates.theta_warps, theta)
        if self._coordinates.ridge:
            along_x, along_theta = np.split(np.array(self._coordinates.ridge), [measure.dim])
            factors[0] = Normal(
                self._axis(0), at @ along_theta, np.full(1, np.linalg.norm(along_x))
            )
        if theta.shape[1]:
            factors.append(Points(self._kernel[measure.dim :], at))
        return Integrals(factors, len(theta))

    def _axis(self, axis: int) -> ProductKernel:
        return self._kernel[axis : axis + 1]

    def _standard(self, typical: Block, start: int) -> Iterator[Factor]:
        free = np.ravel(typical.free.any(axis=0)) if isinstance(typical, Gaussian) else [True]
        for axis, varies in enumerate(free, start):
            if varies and self._coordinates.scale is InputScale.QUANTILES:
                yield Box(self._axis(axis), -_UNIT_BOX, _UNIT_BOX)
            else:
                yield Normal(self._axis(axis), np.zeros(1), np.full(1, 1.0 if varies else 0.0))

    def _gaussian(self, block: Gaussian, columns: slice) -> Iterator[Factor]:
        warps = self._coordinates.x_warps[columns]
        centre, units = _apply(warps, block.mean), self._coordinates.units[columns]
        if block.dim > 1 and set(self._kernel.shapes[columns]) == {Shape.RBF}:
            yield Correlated(self._kernel[columns], centre, block.cov / np.outer(units, units))
            return
        if not block.independent:
            raise ValueError(
                "x_dist is correlated at this θ but was not at any run, so the fitted kernel "
                "does not apply. Widen theta_dist to include it, or pass kernel=cq.RBF()."
            )
        for j in range(block.dim):
            yield Normal(self._axis(columns.start + j), centre[:, j], block.std[:, j] / units[j])

    def _marginal(self, block: Marginal, typical: Marginal, axis: int) -> Factor:
        kernel, warp = self._axis(axis), self._coordinates.x_warps[axis]
        if block.is_box and typical.is_box and not warp.bent:
            return Box(kernel, *(float(warp(end)[0]) for end in block.support()))
        if block.discrete and (atoms := block.common_atoms(_MAX_EXACT_ATOMS)):
            return Weighted(kernel, warp(atoms[0]), atoms[1])
        if axis not in self._grids:
            shape, rate = kernel.shapes[0], kernel.rates[0]
            self._grids[axis] = Grid(shape, rate, warp, typical, self._centres[:, axis])
        grid = self._grids[axis]
        weights = grid.weights(block)
        panels, nodes = grid.occupied(weights)
        correction = None if kernel.shapes[0] is Shape.RBF else grid.kink_correction[panels]
        return Weighted(kernel, grid.nodes[nodes], weights[:, nodes], correction)


def distinct_coordinates(runs: Data) -> list[Coordinates]:
    """Coordinates on each scale, less those that repeat an earlier one."""
    # Where π depends on θ, a small difference between scales can still decide the fit.
    fixed = all(len(block) == 1 for block in runs.measure.blocks)
    systems: list[Coordinates] = []
    for scale in InputScale:
        coordinates = Coordinates(runs, scale)
        if not any(
            _alike(coordinates.points, other.points, 1e-2 if fixed else 1e-9) for other in systems
        ):
            systems.append(coordinates)
    return systems


def _alike(first: Array, second: Array, tolerance: float) -> bool:
    centred = (points - points.mean(axis=0) for points in (first, second))
    one, other = (c / np.maximum(np.linalg.norm(c, axis=0), 1e-300) for c in centred)
    return bool((np.linalg.norm(one - other, axis=0) < tolerance).all())


def _apply(warps: list[Warp], values: Array) -> Array:
    result = np.empty_like(values)
    for j, warp in enumerate(warps):
        result[:, j] = warp(values[:, j])
    return result


def _unbounded(marginal: Marginal) -> bool:
    return bool(np.isinf(marginal.support()).any())
