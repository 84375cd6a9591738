"""A Gaussian process with an unknown linear trend, conditioned on runs."""

from dataclasses import dataclass

import numpy as np

from .._types import Array
from .cholesky import Cholesky, add_to_diagonal


@dataclass(frozen=True)
class Weights:
    """Quadrature weights, (B, n, m), and the variance left at unit amplitude."""

    values: Array
    variance: Array  # (B, m), or (B, m, m) for pairs


class Kriging:
    """B independent systems of n runs and k outputs, at unit amplitude.

    With regressors H under a flat prior, P = K⁻¹ − K⁻¹H(HᵀK⁻¹H)⁻¹HᵀK⁻¹ takes the place of
    K⁻¹, and `alpha` is P·y.
    """

    def __init__(self, gram: Array, noise: Array, y: Array, trend: Array) -> None:
        """`gram`, (B, n, n), is overwritten; noise is (B, n), y (B, n, k), trend (B, n, q)."""
        add_to_diagonal(gram, noise)
        self.noise = noise
        self.cholesky = Cholesky(gram)
        regressors = trend.shape[2]
        whitened = self.cholesky.whiten(np.concatenate([trend, y], axis=2))
        self._basis, self._triangle = _orthonormal(whitened[..., :regressors])
        explained = self._basis.swapaxes(1, 2) @ whitened[..., regressors:]
        self.coefficients = np.linalg.solve(self._triangle, explained)
        self.residual = self.project(whitened[..., regressors:] - self._basis @ explained)
        finished = self.cholesky.finish(np.concatenate([self._basis, self.residual], axis=2))
        self.trend_directions = finished[..., :regressors]
        self.alpha = finished[..., regressors:]
        self.dof = y.shape[1] - regressors

    def project(self, whitened: Array) -> Array:
        return whitened - self._basis @ (self._basis.swapaxes(1, 2) @ whitened)

    @property
    def energy(self) -> Array:
        """yᵀ·P·y, (B, k)."""
        energy: Array = np.einsum("bnk,bnk->bk", self.residual, self.residual)
        return energy

    @property
    def log_determinant(self) -> Array:
        pivots = np.abs(np.diagonal(self._triangle, axis1=1, axis2=2))
        total: Array = self.cholesky.log_determinant + 2 * np.log(pivots).sum(axis=1)
        return total

    def precision(self) -> Array:
        """P, (B, n, n)."""
        upper = self.cholesky.inverse_minus(self.trend_directions)
        return np.triu(upper) + np.triu(upper, 1).swapaxes(1, 2)

    def reduce(self, means: Array, trend_means: Array) -> tuple[Array, Array]:
        """(a, g) such that the posterior covariance is the prior − aᵀa + gᵀg."""
        whitened = self.cholesky.whiten(means)
        gap = np.linalg.solve(self._triangle.swapaxes(1, 2), trend_means)
        return whitened, gap - self._basis.swapaxes(1, 2) @ whitened

    def weights(self, means: Array, trend_means: Array, prior: Array) -> Weights:
        """Integrals with kernel means (B, n, m), regressor means (B, q, m) and this prior.

        `prior` is (B, m) for variances or (B, m, m) for covariances.
        """
        whitened, gap = self.reduce(means, trend_means)
        values = self.cholesky.finish(whitened + self._basis @ gap)
        pairs = prior.ndim == 3
        variance = prior - inner(whitened, pairs) + inner(gap, pairs)
        # The noise alone contributes Σ noise·w², a bound that holds where the above cancels.
        least = np.einsum("bn,bnm,bnm->bm", self.noise, values, values)
        diagonal = np.einsum("bii->bi", variance) if pairs else variance
        if (diagonal < -1e-7 * (1 + np.abs(prior).max())).any():
            raise ArithmeticError(
                "A posterior variance is negative beyond rounding error. This is a fault in "
                "condquad: please report it with the distributions that you used."
            )
        np.maximum(diagonal, least, out=diagonal)
        return Weights(values, variance)


def inner(columns: Array, pairs: bool) -> Array:
    """columnsᵀ·columns over the last two axes, or without `pairs` its diagonal."""
    if pairs:
        return columns.swapaxes(-1, -2) @ columns
    squares: Array = np.einsum("...nm,...nm->...m", columns, columns)
    return squares


def _orthonormal(columns: Array) -> tuple[Array, Array]:
    if columns.shape[2] > 1:
        return np.linalg.qr(columns)
    norm = np.sqrt(inner(columns, pairs=True))
    return columns / norm, norm
