"""The posterior of a calibration, as a distribution of the prior's own inputs."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from .._kernels.means import Factor, Mixed
from .._kernels.warp import apply_warps
from .._types import Array, Distribution, Indices, Mask
from .block import Axes, Block
from .gaussian import Gaussian
from .mapped import side_by_side
from .measure import Measure
from .mixture import GaussianMixture
from .randomness import Unseen
from .rows import Rows, WeightedRows


@dataclass(frozen=True, eq=False, repr=False)
class Calibrated:
    """The `x_dist` of a Calibration. f gets its inputs in the form of the prior."""

    prior: Distribution
    # Over the free scores of the `untied` blocks. Where some input has no scores, a table of draws.
    posterior: GaussianMixture | WeightedRows
    error_share: float = 0.0  # of its variance, that is error of the calibration

    def block(self, prior: Measure) -> Block:
        """What takes the place of these blocks, which are the `learned` ones."""
        if isinstance(self.posterior, WeightedRows):
            return Rows((self.posterior,), False, self.error_share)
        return MixtureOfScores(self.posterior, untied(prior), self.error_share)

    def __repr__(self) -> str:
        if isinstance(self.posterior, WeightedRows):
            return f"<Calibrated distribution: {len(self.posterior.rows):,} distinct draws>"
        return f"<Calibrated distribution of {self.posterior.means.shape[1]} input(s)>"


def learned(blocks: Sequence[Block]) -> Mask:
    """The blocks that data can move, and the numbers between them, which so keep their places."""
    plain = np.array([not (isinstance(block, Unseen) or block.all_values(1)) for block in blocks])
    varies = plain & np.array([block.free.any() for block in blocks])
    return np.asarray(plain & (varies.cumsum() > 0) & (varies[::-1].cumsum()[::-1] > 0))


def untied(prior: Measure) -> Measure:
    """The prior with a block for each input where it can be, so that each has its own score."""
    return side_by_side([each for block in prior.blocks for each in block.untied()])


@dataclass(frozen=True, eq=False)
class MixtureOfScores(Block):
    """The values of `outer`, at free scores that have the distribution `mixture`.

    Those are its features. Its own scores come from them by Rosenblatt's (1952) map.
    """

    mixture: GaussianMixture
    outer: Measure
    error_share: float = 0.0

    @property
    def dim(self) -> int:
        return self.outer.dim

    @property
    def kind(self) -> str:
        return f"calibrated in {self.dim} dimension(s)"

    @property
    def correlated(self) -> bool:
        return self.dim > 1

    @property
    def needs_rbf(self) -> bool:
        return self.correlated

    @property
    def divisible(self) -> bool:
        return len(self.outer.blocks) == self.dim

    @property
    def conditions_scores(self) -> bool:
        """Rosenblatt's map is linear only for one component."""
        return len(self.mixture.weights) == 1

    @cached_property
    def _varying(self) -> Indices:
        return np.flatnonzero(self.outer.free)

    @property
    def free(self) -> Mask:
        return self.outer.free[None]

    @classmethod
    def stack(cls, rows: Sequence[Self]) -> Self:
        if not all(row is rows[0] or row.equals(rows[0]) for row in rows):
            raise ValueError(
                "x_dist returns different calibrations for different θ. Return the same one at "
                "every θ, or make one call for each."
            )
        return rows[0]

    def _spread(self, points: Array) -> Array:
        """The points with a zero for each score that does not vary."""
        whole = np.zeros((*points.shape[:-1], self.dim))
        whole[..., self._varying] = points
        return whole

    def values(self, scores: Array) -> Array:
        return self.outer.values(self._spread(self.mixture.values(scores[:, self._varying])))

    def features(self, values: Array) -> Array:
        return self.outer.scores(values)

    def scores(self, values: Array) -> Array:
        return self._spread(self.mixture.scores(self.features(values)[:, self._varying]))

    def impossible(self, values: Array) -> Mask:
        return self.outer.impossible(values)

    def out_of_range(self, values: Array) -> Mask:
        return self.outer.out_of_range(values)

    def gaps(self) -> Array:
        return self.outer.blocks[0].gaps() if self.dim == 1 else super().gaps()

    def constants(self) -> dict[int, float]:
        parts = self.outer.parts()
        return {
            columns.start + j: v for block, columns in parts for j, v in block.constants().items()
        }

    def untied(self) -> Sequence[Block]:
        return self.outer.blocks

    def _places(self, columns: Indices) -> Indices:
        """The mixture's axis for each of these inputs that varies."""
        return np.searchsorted(self._varying, columns[self.outer.free[columns]])

    def select(self, columns: Indices) -> Block:
        outer = side_by_side([self.outer.blocks[j] for j in columns])
        if not outer.free.any():
            return Gaussian(outer.values(np.zeros((1, outer.dim))), 0 * np.eye(outer.dim)[None])
        return replace(self, mixture=self.mixture.select(self._places(columns)), outer=outer)

    def _known_first(self, known: Indices, features: Array) -> tuple[Indices, Array]:
        """An order of the mixture's axes, and the values of the first ones."""
        first = self._places(known)
        order = np.r_[first, np.setdiff1d(np.arange(len(self._varying)), first)]
        return order, features[:, self.outer.free[known]]

    def values_given(self, scores: Array, known: Indices, features: Array) -> Array:
        order, held = self._known_first(known, features)
        rest = scores[:, self._varying[order[held.shape[1] :]]]
        points = self.mixture.select(order).values(rest, held)
        return self.outer.values(self._spread(points[:, np.argsort(order)]))

    def kernel_means(self, axes: Axes) -> list[Factor]:
        return self.means_given(axes, np.zeros(0, np.intp), np.zeros((1, 0)), False)

    def means_given(
        self, axes: Axes, known: Indices, features: Array, as_scores: bool
    ) -> list[Factor]:
        if as_scores:
            (cov,) = self._spread(self._spread(self.mixture.covs).swapaxes(1, 2))
            alone = Gaussian(self._spread(self.mixture.means), cov[None])
            return alone.means_given(axes, known, features, as_scores)
        order, held = self._known_first(known, features)
        weights, means, roots = self.mixture.select(order).given(held)
        back = np.argsort(order)
        centres = self._spread(means[..., back])
        centres = apply_warps(axes.warps, centres.reshape(-1, self.dim)).reshape(centres.shape)
        units = np.array([warp.width for warp in axes.warps])
        scaled = self._spread(roots[:, back].swapaxes(1, 2)) / units
        return [Mixed(axes.kernel, weights, centres, scaled.swapaxes(1, 2) @ scaled)]
