"""Universal kriging: a Gaussian process with an unknown linear trend, conditioned on runs."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from .._types import Array
from .cholesky import Cholesky, add_to_diagonal


@dataclass(frozen=True)
class Quadrature:
    """Quadrature weights, (B, n, m), and the variance left at unit amplitude."""

    values: Array
    variance: Array  # (B, m)
    from_noise: Array  # the part of it that is due to the noise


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
        whitened = self.cholesky.solve_lower(np.concatenate([trend, y], axis=2))
        self._basis, self._triangle = _orthonormal(whitened[..., :regressors])
        self._explained = self._basis.swapaxes(1, 2) @ whitened[..., regressors:]
        self.residual = self.project(whitened[..., regressors:] - self._basis @ self._explained)
        self.quadratic_form = squared_norms(self.residual)  # yᵀ·P·y, (B, k)
        finished = self.cholesky.solve_upper(np.concatenate([self._basis, self.residual], axis=2))
        self.trend_directions = finished[..., :regressors]
        self.alpha = finished[..., regressors:]
        self.dof = y.shape[1] - regressors

    def project(self, whitened: Array) -> Array:
        return whitened - self._basis @ (self._basis.swapaxes(1, 2) @ whitened)

    @cached_property
    def coefficients(self) -> Array:
        """The regressors' coefficients by generalised least squares, (B, q, k)."""
        return np.asarray(np.linalg.solve(self._triangle, self._explained))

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
        whitened = self.cholesky.solve_lower(means)
        gap = np.linalg.solve(self._triangle.swapaxes(1, 2), trend_means)
        return whitened, gap - self._basis.swapaxes(1, 2) @ whitened

    def coefficients_of(self, y: Array) -> Array:
        """The coefficients, (B, n + q, r), of the kernels and then the regressors, for other y."""
        whitened = self.cholesky.solve_lower(y)
        slopes = np.linalg.solve(self._triangle, self._basis.swapaxes(1, 2) @ whitened)
        return np.concatenate([self.cholesky.solve_upper(self.project(whitened)), slopes], axis=1)

    def weights(self, means: Array, trend_means: Array) -> Array:
        """Quadrature weights, (B, n, m), from kernel means (B, n, m) and regressors' (B, q, m)."""
        whitened, gap = self.reduce(means, trend_means)
        return self.cholesky.solve_upper(whitened + self._basis @ gap)

    def quadrature(self, means: Array, trend_means: Array, prior: Array) -> Quadrature:
        """The same weights, and what is left of the integrals' prior variances, (B, m)."""
        whitened, gap = self.reduce(means, trend_means)
        weights = self.cholesky.solve_upper(whitened + self._basis @ gap)
        variance = prior - squared_norms(whitened) + squared_norms(gap)
        if (variance < -1e-7 * (1 + np.abs(prior).max())).any():
            raise ArithmeticError(
                "A posterior variance is negative beyond rounding error. This is a fault in "
                "condquad: please report it with the distributions that you used."
            )
        # The noise alone contributes Σ noise·w², a bound that holds where the above cancels.
        from_noise = np.einsum("bn,bnm,bnm->bm", self.noise, weights, weights)
        return Quadrature(weights, np.maximum(variance, from_noise), from_noise)


def squared_norms(columns: Array) -> Array:
    """The diagonal of columnsᵀ·columns, over the last two axes."""
    return np.asarray(np.einsum("...nm,...nm->...m", columns, columns))


def _orthonormal(columns: Array) -> tuple[Array, Array]:
    if columns.shape[2] > 1:
        return np.linalg.qr(columns)
    norm = np.sqrt(squared_norms(columns))[:, None]
    return columns / norm, norm
