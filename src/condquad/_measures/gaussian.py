"""A Gaussian vector with any covariance, singular too, at one θ or at many."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import scipy

from .._kernels.kernels import Shape
from .._kernels.means import Correlated, Factor, Normal
from .._kernels.warp import Warp, apply_warps
from .._types import Array, Indices, Mask
from .block import Axes, Block
from .marginal import Marginal

# A conditional variance below this share of the marginal one is rounding error.
_SINGULAR = 1e-12


@dataclass(frozen=True)
class Gaussian(Block):
    """`mean` is (m, d) and `cov` is (m, d, d); either may have m = 1 and broadcast."""

    mean: Array
    cov: Array

    divisible = True

    @property
    def dim(self) -> int:
        return int(self.mean.shape[1])

    @property
    def kind(self) -> str:
        return f"normal in {self.dim} dimension(s)"

    def __len__(self) -> int:
        return max(len(self.mean), len(self.cov))

    @classmethod
    def constant(cls, value: float) -> "Gaussian":
        return cls(np.full((1, 1), value), np.zeros((1, 1, 1)))

    @classmethod
    def stack(cls, rows: Sequence["Gaussian"]) -> "Gaussian":
        mean = np.concatenate([row.mean for row in rows])
        cov = np.concatenate([row.cov for row in rows])
        return cls(*(part[:1] if (part == part[0]).all() else part for part in (mean, cov)))

    def take(self, rows: Indices) -> "Gaussian":
        if len(self) == 1:
            return self
        return Gaussian(*(part if len(part) == 1 else part[rows] for part in (self.mean, self.cov)))

    def select(self, columns: Indices) -> "Gaussian":
        return Gaussian(self.mean[:, columns], self.cov[:, columns[:, None], columns])

    def untied(self) -> Sequence[Block]:
        return list(map(self.select, np.arange(self.dim)[:, None])) if self.free.all() else [self]

    @property
    def std(self) -> Array:
        return np.sqrt(np.diagonal(self.cov, axis1=1, axis2=2))

    @cached_property
    def correlated(self) -> bool:
        return bool((self.cov * (1 - np.eye(self.dim))).any())

    @property
    def needs_rbf(self) -> bool:
        return self.correlated

    @cached_property
    def root(self) -> Array:
        """The Cholesky factor, with a zero column for each input that the earlier ones fix.

        Unlike an eigenvector basis it moves continuously with θ and ignores the units.
        """
        root = np.zeros_like(self.cov)
        for j in range(self.dim):
            column = self.cov[:, j:, j] - np.einsum("mik,mk->mi", root[:, j:, :j], root[:, j, :j])
            free = column[:, 0] > _SINGULAR * self.cov[:, j, j]
            root[free, j:, j] = column[free] / np.sqrt(column[free, :1])
        return root

    @cached_property
    def free(self) -> Mask:
        return np.diagonal(self.root, axis1=1, axis2=2) > 0

    def values(self, scores: Array) -> Array:
        return np.asarray(self.mean + np.einsum("...ij,...j->...i", self.root, scores))

    def scores(self, values: Array) -> Array:
        offsets = values - self.mean
        scores = np.zeros_like(offsets)
        for j in range(self.dim):
            rest = offsets[:, j] - (self.root[:, j, :j] * scores[:, :j]).sum(axis=1)
            np.divide(rest, self.root[:, j, j], out=scores[:, j], where=self.free[:, j])
        return scores

    def impossible(self, values: Array) -> Mask:
        """Which entries lie off the subspace that a singular covariance allows."""
        tolerance = 1e-4 * self.std + 1e-6 * np.abs(values)
        return np.abs(self.values(self.scores(values)) - values) > tolerance

    def invalid(self) -> Mask:
        return np.asarray(~np.isfinite(self.mean.sum(axis=1) + self.cov.sum(axis=(1, 2))))

    def values_given(self, scores: Array, known: Indices, features: Array) -> Array:
        """Conditional draws by Matheron's rule: free ones, moved by kriging to the held values."""
        (cov,) = self.cov
        std = np.where(self.std[0, known] > 0, self.std[0, known], 1)
        inverse = np.linalg.pinv(cov[np.ix_(known, known)] / np.outer(std, std), _SINGULAR, True)
        free = self.mean + scores @ self.root[0].T
        return np.asarray(
            free + (features - free[:, known]) / std @ (inverse @ (cov[known] / std[:, None]))
        )

    def given(self, known: Indices, features: Array, as_scores: bool) -> "Gaussian":
        part = self.select(known)
        root = self.root[0]
        fixed = Gaussian(0 * part.mean, part.cov).scores(root[known].T)  # orthonormal directions
        mean = part.scores(features) @ fixed.T
        left = np.diag(self.free[0]) - fixed @ fixed.T
        if not as_scores:
            mean = self.values(mean)
            left = root @ left
        return Gaussian(mean, (left @ left.T)[None])

    def _marginal(self, axis: int) -> Marginal:
        parameters = np.column_stack(np.broadcast_arrays(self.mean[:, axis], self.std[:, axis]))
        return Marginal([scipy.stats.norm], parameters, False)

    def score_warps(self, as_quantiles: bool) -> Sequence[Warp | None]:
        if self.correlated or not self.free.all():
            return [None] * self.dim
        if as_quantiles:
            return [self._marginal(axis).score_warps(True)[0] for axis in range(self.dim)]
        return list(map(Warp, self.mean[0], self.std[0]))

    @property
    def takes_powers(self) -> bool:
        return self.dim == 1 and bool(self.free.all())

    def has_kernel_means(self, axes: Axes) -> bool:
        if any(warp.bent for warp in axes.warps):
            return self.takes_powers
        return not self.correlated or set(axes.kernel.shapes) == {Shape.RBF}

    def kernel_means(self, axes: Axes) -> list[Factor]:
        if axes.warps[0].bent:
            return self._marginal(0).kernel_means(replace(axes, at_runs=axes.at_runs._marginal(0)))
        centre = apply_warps(axes.warps, self.mean)
        units = np.array([warp.width for warp in axes.warps])
        if self.dim > 1 and set(axes.kernel.shapes) == {Shape.RBF}:
            return [Correlated(axes.kernel, centre, self.cov / np.outer(units, units))]
        if self.correlated:
            raise ValueError(
                "x_dist is correlated at this θ but was not at any run, so the fitted kernel "
                "does not apply. Widen theta_dist to include it, or pass kernel=cq.RBF()."
            )
        std = self.std / units
        return [Normal(axes.kernel[j : j + 1], centre[:, j], std[:, j]) for j in range(self.dim)]
