"""A process carried by a subset of the runs, at a cost linear in their number.

What the centres cannot express counts as extra noise on each run (the FITC
approximation) and stays in full in every integral's variance.
"""

from collections.abc import Iterator

import numpy as np
from scipy.linalg import blas

from .._kernels.product import ProductKernel
from .._types import Array, Indices
from .calibration import blend, optimism
from .cholesky import Cholesky, pivots
from .process import Prediction, rescaled
from .solved import inner

MAX_RANK = 2048
_CHUNK = 4096
_SEPARATE_CHECKS = 8  # outputs beyond this share one check, which costs a matrix each


class LowRankProcess:
    """The constant mean is a term of unit variance in the kernel, as the outputs are centred."""

    def __init__(
        self, kernel: ProductKernel, points: Array, y: Array, noise: Array, offered: Indices
    ) -> None:
        """`noise`, (n,), is at unit amplitude. The centres are chosen from the rows `offered`."""
        self._kernel, self._points = kernel, points
        # Averaging brings the noise down about n-fold, and the approximation should stay below.
        tolerance = max(1e-13, 0.1 * float(noise.min()) / len(y))
        chosen = pivots(kernel.gram(points[offered][None])[0] + 1, tolerance)[:MAX_RANK]
        self.centres: Array = points[offered[chosen]]
        gram = kernel.gram(self.centres[None]) + 1 + 1e-14 * np.eye(len(chosen))
        self._prior = Cholesky(gram)
        self._noise = noise.copy()
        information, pull = np.zeros_like(gram), np.zeros((len(chosen), y.shape[1]))
        for rows, features in self._chunks():
            self._noise[rows] += np.maximum(2 - inner(features, pairs=False), 0)
            _add_outer(information[0], features / np.sqrt(self._noise[rows]))
            pull += features @ (y[rows] / self._noise[rows, None])
        self._posterior = Cholesky(information + np.eye(len(chosen)))
        self._coefficients = self._solve(pull)
        self._check(y, information[0])
        self.noise: Array = np.median(noise) * self._amplitude

    def _features(self, means: Array) -> Array:
        features: Array = self._prior.whiten(means[None] + 1)[0]
        return features

    def _solve(self, right: Array) -> Array:
        solved: Array = self._posterior.finish(self._posterior.whiten(right[None]))[0]
        return solved

    def _chunks(self) -> Iterator[tuple[slice, Array]]:
        for start in range(0, len(self._points), _CHUNK):
            rows = slice(start, start + _CHUNK)
            yield rows, self._features(self._kernel(self.centres, self._points[rows]))

    def _check(self, y: Array, information: Array) -> None:
        """Sum the left-out residuals into sandwich matrices, one for each output."""
        self.residuals: Array = np.empty_like(y)
        pooled = y.shape[1] > _SEPARATE_CHECKS
        observed = np.zeros((1 if pooled else y.shape[1], *information.shape))
        energy = np.zeros(y.shape[1])
        for rows, features in self._chunks():
            noise = self._noise[rows, None]
            leverage = (
                inner(self._posterior.whiten(features[None])[0], pairs=False)[:, None] / noise
            )
            kept = np.maximum(1 - leverage, 1e-6)
            self.residuals[rows] = (y[rows] - features.T @ self._coefficients) / kept
            squares = self.residuals[rows] ** 2 * kept / noise
            energy += squares.sum(axis=0)
            shares = squares.mean(axis=1, keepdims=True) if pooled else squares
            for matrix, share in zip(observed, (shares / noise).T, strict=True):
                _add_outer(matrix, features * np.sqrt(share))
        self._amplitude = energy / len(y) + 1e-32
        self._observed = observed / (
            self._amplitude.mean() if pooled else self._amplitude[:, None, None]
        )
        self._expected = information

    def mean(self, means: Array) -> Array:
        return self._features(means).T @ self._coefficients

    def predict(self, means: Array, prior: Array) -> Prediction:
        features, pairs = self._features(means), prior.ndim == 2
        whitened = self._posterior.whiten(features[None])
        directions = self._posterior.finish(whitened)[0]
        unit = prior + 1 - inner(features, pairs)
        diagonal = np.einsum("ii->i", unit) if pairs else unit
        np.maximum(diagonal, 1e-14, out=diagonal)  # no less than the jitter on the centres
        unit += inner(whitened[0], pairs)
        ratios = np.transpose([_quadratic(matrix, directions) for matrix in self._observed])
        ratios /= _quadratic(self._expected, directions)[:, None] + np.finfo(float).tiny
        factor = optimism(self._points.shape[1] + 1, len(self._points))
        amplitude = self._amplitude * blend(ratios) * factor
        return Prediction(features.T @ self._coefficients, rescaled(unit, amplitude))

    def smooth(self, means: Array, columns: Array) -> Array:
        pulls = [
            features @ (columns[rows] / self._noise[rows, None])
            for rows, features in self._chunks()
        ]
        return self._features(means).T @ self._solve(np.sum(pulls, axis=0))

    def shifts(self, means: Array) -> Array:
        directions = self._solve(self._features(means))
        weights = [
            np.linalg.norm(directions.T @ features, axis=0) for _, features in self._chunks()
        ]
        shifts: Array = (np.concatenate(weights) / self._noise)[:, None] * self.residuals
        return shifts


def _add_outer(upper: Array, columns: Array) -> None:
    blas.dsyrk(1.0, columns.T, beta=1.0, c=upper.T, trans=1, lower=1, overwrite_c=1)


def _quadratic(upper: Array, columns: Array) -> Array:
    forms: Array = (blas.dsymm(1.0, upper.T, columns, lower=1) * columns).sum(axis=0)
    return forms
