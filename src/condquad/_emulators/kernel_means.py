"""A Target as integrals of one kernel, in closed form."""

import numpy as np

from .._kernels.means import (
    Box,
    Cubatures,
    Factor,
    Fixed,
    Integrals,
    Normal,
    Points,
    SharedCubature,
)
from .._kernels.product import ProductKernel
from .._kernels.warp import apply_warps
from .._measures.block import UNIT_BOX, Axes, Block
from .._measures.target import Target
from .._types import Array, Mask
from .coordinates import Coordinates, InputScale
from .data import Data


class KernelMeans:
    """`centres` are the points at which the kernel will be met."""

    def __init__(self, coordinates: Coordinates, kernel: ProductKernel, centres: Array) -> None:
        self._coordinates = coordinates
        self._kernel = kernel
        self._centres = centres
        self._axes = [
            Axes(kernel[columns], coordinates.x_warps[columns], block, centres[:, columns])
            for block, columns in coordinates.runs.measure.parts()
        ]
        self._fixed: dict[int, list[Factor]] = {}  # of blocks that are the same at every θ

    def exist(self, target: Target) -> bool:
        """A rotation has a closed form only in normal scores, and with no input held or changed."""
        coordinates = self._coordinates
        if target.pointwise:
            return True
        if coordinates.rotates_x:
            by_value = coordinates.by_value.any() or coordinates.scale is not InputScale.SCORES
            return not (by_value or target.substitute or target.known is not None)
        for block, columns in target.measure.parts():
            split = target.known is not None and 0 < target.known[columns].sum() < block.dim
            as_values = coordinates.by_value[columns.start] and not block.is_simplex
            if split and not (block.conditions_scores or as_values):
                return False
        return target.substitute is None or self._substituted(target) is not None

    def __call__(self, target: Target) -> Integrals:
        if target.pointwise:
            return self._at_points(target)
        coordinates = self._coordinates
        inputs = target.measure.dim
        theta = apply_warps(coordinates.theta_warps, target.theta)
        order = np.arange(inputs)
        if target.substitute:
            if (factors := self._substituted(target)) is None:
                raise ValueError(
                    "x_dist has a form at this θ that it had at none of the runs' θ. Keep θ "
                    "within the runs, or fit them again under this x_dist."
                )
            order = target.substitute.columns
        elif coordinates.rotates_x:
            factors = self._rotated(theta)
        else:
            factors = self._conditional(target)
        if theta.shape[1]:
            if coordinates.directions and not coordinates.rotates_x:
                theta = theta @ coordinates.rotation[inputs:, inputs:]
            factors.append(Points(self._kernel[inputs:], theta))
        return Integrals(factors, len(theta), np.r_[order, inputs + np.arange(theta.shape[1])])

    def _at_points(self, target: Target) -> Integrals:
        weights = target.weights
        if weights is not None and (product := self._coordinates.as_product(target)):
            kernel = self._kernel
            factors = [
                SharedCubature(kernel[product.by_node], product.nodes, weights),
                Points(kernel[product.by_row], product.rows),
            ]
            return Integrals(factors, len(weights), np.r_[product.by_node, product.by_row])
        points = self._coordinates.of_points(target)
        if weights is None:
            return Integrals([Points(self._kernel, points)], len(points))
        rules = list(zip(np.split(points, len(weights)), weights, strict=True))
        return Integrals([Cubatures(self._kernel, rules)], len(weights))

    def _rotated(self, theta: Array) -> list[Factor]:
        """The kernel means of rotated scores, which given θ are still independent normals."""
        rotation = self._coordinates.rotation
        free = self._coordinates.runs.measure.free
        centres = theta @ rotation[len(free) :, : len(free)]
        spreads = np.linalg.norm(rotation[: len(free)][free], axis=0)
        return [
            Normal(self._kernel[j : j + 1], c if c.any() else np.zeros(1), spreads[j : j + 1])
            for j, c in enumerate(centres.T)
        ]

    def _conditional(self, target: Target) -> list[Factor]:
        """The kernel means over the target's own measure, given any inputs that it holds."""
        inputs = target.measure.dim
        known = np.zeros(inputs, bool) if target.known is None else target.known
        features = held = np.zeros((1, inputs))
        if target.values is not None:
            fixed = Data.of_points(target)
            features = fixed.features
            held = self._coordinates.unrotated(fixed)
        factors: list[Factor] = []
        for (block, columns), axes in zip(target.measure.parts(), self._axes, strict=True):
            given = np.flatnonzero(known[columns])
            by_value = self._coordinates.by_value[columns.start]
            if len(given) == block.dim:
                factors.append(Points(axes.kernel, held[:, columns]))
            elif len(given) and (by_value or block.correlated):
                held_features = features[:, columns][:, given]
                factors += block.means_given(axes, given, held_features, as_scores=not by_value)
            elif len(given) or (by_value and not (block is axes.at_runs and len(block) == 1)):
                factors += self._whole(block, axes, known[columns], held[:, columns], by_value)
            else:
                if columns.start not in self._fixed:
                    whole = self._whole(block, axes, known[columns], held[:, columns], by_value)
                    self._fixed[columns.start] = [Fixed(each.kernel, each) for each in whole]
                factors += self._fixed[columns.start]
        return factors

    def _whole(
        self, block: Block, axes: Axes, known: Mask, held: Array, by_value: bool
    ) -> list[Factor]:
        """A block's scores, or its quantiles, have one distribution at every θ."""
        if by_value:
            return block.kernel_means(axes)
        factors: list[Factor] = []
        for axis, varies in enumerate(axes.at_runs.free.any(axis=0)):
            kernel = axes.kernel[axis : axis + 1]
            if known[axis]:
                factors.append(Points(kernel, held[:, axis : axis + 1]))
            elif varies and self._coordinates.scale is InputScale.QUANTILES:
                factors.append(Box(kernel, -UNIT_BOX, UNIT_BOX))
            else:
                factors.append(Normal(kernel, np.zeros(1), np.full(1, 1.0 if varies else 0.0)))
        return factors

    def _substituted(self, target: Target) -> list[Factor] | None:
        """Each new block is an old one, a constant, or has means through the old coordinates."""
        coordinates = self._coordinates
        substitute = target.substitute
        assert substitute is not None
        old_blocks = {
            tuple(range(columns.start, columns.stop)): (block, axes)
            for (block, columns), axes in zip(target.measure.parts(), self._axes, strict=True)
        }
        factors: list[Factor] = []
        pairs = zip(substitute.measure.parts(), substitute.at_runs.blocks, strict=True)
        for (block, block_columns), at_runs in pairs:
            columns = substitute.columns[block_columns]
            old, old_axes = old_blocks.get(tuple(columns.tolist()), (None, None))
            warps = [warp for column in columns if (warp := coordinates.axis_warps[column])]
            cache = substitute.cache.setdefault((self, block_columns.start), {})
            axes = Axes(self._kernel[columns], warps, at_runs, self._centres[:, columns], cache)
            if old is not None and old_axes and old.equals(block):
                by_value = coordinates.by_value[columns[0]]
                none = np.zeros(block.dim, bool)
                factors += self._whole(old, old_axes, none, np.empty((1, 0)), by_value)
            elif len(warps) == block.dim and block.has_kernel_means(axes):
                factors += block.kernel_means(axes)
            elif not (block.free.any() or target.measure.correlated[columns].any()):
                nodes = target.nodes(np.arange(len(target.theta)), _centre(target))
                held = coordinates.unrotated(Data.of_points(nodes))
                factors.append(Points(axes.kernel, held[:, columns]))
            else:
                return None
        return factors


def _centre(target: Target) -> Array:
    return np.zeros((len(target.theta), target.measure.dim))
