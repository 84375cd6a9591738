"""The Cholesky factorisation of Gram matrices, and solves with it."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.linalg import blas, lapack

from .._types import Array, Indices


class Cholesky:
    """K = L·Lᵀ for a stack of matrices, (B, n, n), given by their upper triangles.

    The stack is overwritten. Read in Fortran order, each matrix then holds L, so LAPACK
    works in place. Raises LinAlgError where a matrix is not positive definite.
    """

    def __init__(self, matrices: Array) -> None:
        self._stack = np.ascontiguousarray(matrices)
        for matrix in self._stack:
            _, failed = lapack.dpotrf(matrix.T, lower=1, clean=0, overwrite_a=1)
            if failed:
                raise np.linalg.LinAlgError("A Gram matrix is not positive definite.")

    @property
    def log_determinant(self) -> Array:
        total: Array = 2 * np.log(np.diagonal(self._stack, axis1=1, axis2=2)).sum(axis=1)
        return total

    def _triangular(self, operation: Callable[..., Any], right: Array, transposed: int) -> Array:
        result = np.array(right, order="C")
        if result.shape[::2] == (1, 1):  # BLAS's routines for one vector are several times faster
            of_vector = blas.dtrsv if operation is blas.dtrsm else blas.dtrmv
            of_vector(
                self._stack[0].T, result.ravel(), lower=1, trans=1 - transposed, overwrite_x=1
            )
            return result
        for matrix, columns in zip(self._stack, result, strict=True):
            operation(1.0, matrix.T, columns.T, side=1, lower=1, trans_a=transposed, overwrite_b=1)
        return result

    def times_upper(self, right: Array) -> Array:
        """Lᵀ·right, for (B, n, k)."""
        return self._triangular(blas.dtrmm, right, 0)

    def solve_lower(self, right: Array) -> Array:
        """L⁻¹·right, for (B, n, k)."""
        return self._triangular(blas.dtrsm, right, 1)

    def solve_upper(self, whitened: Array) -> Array:
        """L⁻ᵀ·whitened, so that solve_upper(solve_lower(b)) = K⁻¹·b."""
        return self._triangular(blas.dtrsm, whitened, 0)

    def inverse_lower(self) -> Array:
        """L⁻¹, (B, n, n)."""
        return np.tril([lapack.dtrtri(matrix.T, lower=1)[0] for matrix in self._stack])

    def inverse_minus(self, columns: Array) -> Array:
        """The upper triangles of K⁻¹ − columns·columnsᵀ, for traces and leave-out formulas."""
        result = self._stack.copy()
        for matrix, update in zip(result, columns, strict=True):
            lapack.dpotri(matrix.T, lower=1, overwrite_c=1)
            blas.dsyrk(-1.0, update.T, beta=1.0, c=matrix.T, trans=1, lower=1, overwrite_c=1)
        return result


def pivots(upper: Array, tolerance: float) -> tuple[Indices, Array]:
    """Rows in the order of greedy pivoting, and their conditional variances above `tolerance`."""
    factor, order, rank, _ = lapack.dpstrf(upper.T, tol=tolerance, lower=1, overwrite_a=1)
    return np.asarray(order[:rank] - 1, dtype=np.intp), np.diagonal(factor)[:rank] ** 2


def add_to_diagonal(matrices: Array, amount: Array | float) -> None:
    np.einsum("bii->bi", matrices)[...] += amount
