"""A process carried by a subset of the runs, at a cost linear in their number.

What the centres cannot express counts as extra noise on each run (the FITC approximation)
and stays in full in every integral's variance. The checks are those of calibration.py,
computed from sums over the runs.
"""

from collections.abc import Callable, Iterator, Sequence
from itertools import accumulate
from typing import Any

import numpy as np
from scipy.linalg import blas

from .._kernels.product import ProductKernel
from .._types import Array, Indices, Mask
from .calibration import OUTERMOST_SHARE, blend, overfit_factor
from .cholesky import Cholesky, pivots
from .kriging import inner
from .process import Prediction

MAX_RANK = 2048  # a pass over the runs costs its square for each
_CHUNK = 4096  # runs at a time, which bounds the memory
_SEPARATE_CHECKS = 8  # outputs beyond this share one check, which costs a matrix each


class _Regression:
    """The coefficients of the features, under a standard normal prior on the first `rank`."""

    def __init__(self, information: Array, pull: Array, rank: int) -> None:
        prior = np.where(np.arange(len(pull)) < rank, 1, 1e-13 * np.diagonal(information))
        self.factor = Cholesky((information + np.diag(prior))[None])
        self.coefficients = self.solve(pull)

    def whiten(self, features: Array) -> Array:
        return np.asarray(self.factor.whiten(features[None])[0])

    def solve(self, right: Array) -> Array:
        return np.asarray(self.factor.finish(self.whiten(right)[None])[0])


class LowRankProcess:
    """The constant mean is a term of unit variance in the kernel, as the outputs are centred."""

    surprise = None

    def __init__(
        self,
        kernel: ProductKernel,
        points: Array,
        y: Array,
        noise: Array,
        offered: Indices,
        radius: Array | None,
        trend: Callable[[Array], Array],
        groupings: Sequence[Indices] = (),
    ) -> None:
        """`noise`, (n,), is at unit amplitude. The centres are chosen from the rows `offered`."""
        self._kernel = kernel
        self._points = points
        self._noise = noise.copy()
        self._trend = trend
        self._offsets: Any = np.zeros((1, y.shape[1]))
        if len(regressors := trend(points[offered])) > 1:  # a first fit, so that nothing cancels
            self._offsets = np.linalg.lstsq(regressors.T, y[offered])[0]
            chunks = np.array_split(points, len(y) // _CHUNK + 1)
            y = y - np.vstack([trend(chunk).T @ self._offsets for chunk in chunks])
        # Averaging brings the noise down about n-fold, and the approximation should stay below.
        tolerance = max(1e-13, 0.1 * float(noise.min()) / len(y))
        chosen = pivots(kernel.gram(points[offered][None])[0] + 1, tolerance)[:MAX_RANK]
        self.centres: Array = points[offered[chosen]]
        self._prior = Cholesky(kernel.gram(self.centres[None]) + 1 + 1e-14 * np.eye(len(chosen)))
        quarter = np.random.default_rng(0).permutation(len(y)) % 4
        outer = np.zeros(len(y), bool)
        if radius is not None:
            outer[np.argsort(-radius)[: int(OUTERMOST_SHARE * len(y))]] = True
        sides = (~outer, outer)
        sums = [[self._sums(y, (quarter == q) & side, noise) for q in range(4)] for side in sides]

        def regression(parts: list[tuple[Array, Array]]) -> _Regression:
            information, pull = (np.asarray(sum(each)) for each in zip(*parts, strict=True))
            return _Regression(information, pull, len(chosen))

        self._fit = regression(sums[0] + sums[1])
        self._quarters = [
            regression([side[j] for side in sums for j in range(4) if j != q]) for q in range(4)
        ]
        self._outermost = [regression(sums[0])] if outer.any() else self._quarters
        sums.clear()
        self._clustered = []
        for labels in groupings:
            count = min(4, clusters := int(labels.max()) + 1)
            folds = np.random.default_rng(0).permutation(clusters)[labels] % count
            parts = [self._sums(y, folds == q, noise) for q in range(count)]
            self._clustered.append([regression(parts[:q] + parts[q + 1 :]) for q in range(count)])
        self._check(y, quarter)
        self.noise: Array = np.median(noise) * self._amplitude

    def _features(self, means: Array) -> Array:
        rank = len(self.centres)
        return np.vstack([self._prior.whiten(means[None, :rank] + 1)[0], means[rank + 1 :]])

    def _chunks(self, rows: Indices | None = None) -> Iterator[tuple[Indices, Array]]:
        rows = np.arange(len(self._points)) if rows is None else rows
        for start in range(0, len(rows), _CHUNK):
            part = rows[start : start + _CHUNK]
            at = self._points[part]
            yield part, self._features(np.vstack([self._kernel(self.centres, at), self._trend(at)]))

    def _sums(self, y: Array, among: Mask, noise: Array) -> tuple[Array, Array]:
        """The information and the pull of these runs, whose noise is raised on the way."""
        rank = len(self.centres)
        size = len(self.centres) + len(self._offsets) - 1
        information = np.zeros((size, size))
        pull = np.zeros((size, y.shape[1]))
        for rows, features in self._chunks(np.flatnonzero(among)):
            self._noise[rows] = noise[rows] + np.maximum(2 - inner(features[:rank], pairs=False), 0)
            _add_outer(information, features / np.sqrt(self._noise[rows]))
            pull += features @ (y[rows] / self._noise[rows, None])
        return information, pull

    def _check(self, y: Array, quarter: Indices) -> None:
        """Sum the squared left-out errors, and their variances, into sandwich matrices.

        Each run is predicted without its quarter: leaving it out alone would divide by one
        less its leverage, which is lost to rounding in the tails.
        """
        self.residuals: Array = np.empty_like(y)
        pooled = y.shape[1] > _SEPARATE_CHECKS
        rank = len(self._fit.coefficients)
        sandwiches = np.zeros((2 if pooled else 1 + y.shape[1], rank, rank))
        energy = 0.0
        for number, others in enumerate(self._quarters):
            for rows, features in self._chunks(np.flatnonzero(quarter == number)):
                noise = self._noise[rows, None]
                variance = noise + inner(others.whiten(features), pairs=False)[:, None]
                self.residuals[rows] = y[rows] - features.T @ others.coefficients
                squares = self.residuals[rows] ** 2
                energy += (squares / variance).sum(axis=0)
                shares = np.hstack([variance, squares.mean(axis=1)[:, None] if pooled else squares])
                whitened = self._fit.whiten(features)
                for matrix, share in zip(sandwiches, (np.sqrt(shares) / noise).T, strict=True):
                    _add_outer(matrix, whitened * share)
        self._amplitude: Array = np.asarray(energy) / len(y) + 1e-32
        self._sandwiches = sandwiches

    def mean(self, means: Array) -> Array:
        offset = means[len(self.centres) :].T @ self._offsets
        return np.asarray(self._features(means).T @ self._fit.coefficients + offset)

    def predict(self, means: Array, prior: Array) -> Prediction:
        features = self._features(means)
        pairs = prior.ndim == 2
        whitened = self._fit.whiten(features)
        unit = prior + 1 - inner(features[: len(self.centres)], pairs)
        diagonal = np.einsum("ii->i", unit) if pairs else unit
        np.maximum(diagonal, 1e-14, out=diagonal)  # no less than the jitter on the centres
        unit += inner(whitened, pairs)
        expected, *observed = (_quadratic(matrix, whitened) for matrix in self._sandwiches)
        single = np.transpose(observed) / (expected[:, None] + np.finfo(float).tiny)
        if len(observed) < len(self._amplitude):
            single = single * self._amplitude / self._amplitude.mean()
        variance = inner(whitened, pairs=False)

        def shifted(others: list[_Regression]) -> Array:
            shifts = [features.T @ (self._fit.coefficients - each.coefficients) for each in others]
            gained = sum(inner(each.whiten(features), pairs=False) - variance for each in others)
            gained = np.maximum(gained, 1e-6 * variance + np.finfo(float).tiny)
            return np.asarray(np.square(shifts).sum(axis=0) / gained[:, None])

        quarters = shifted(self._quarters)
        outermost = shifted(self._outermost)
        clustered = list(map(shifted, accumulate(self._clustered)))
        amplitude = blend(single, quarters, outermost, self._amplitude, clustered)
        amplitude *= overfit_factor(self._points.shape[1] + 1, min(len(self._points), 1024))
        return Prediction.rescaled(self.mean(means), unit, amplitude)

    def smooth(self, means: Array, columns: Array) -> Array:
        weighted = columns / self._noise[:, None]
        pull = sum(features @ weighted[rows] for rows, features in self._chunks())
        return self._features(means).T @ self._fit.solve(np.asarray(pull))

    def shifts(self, means: Array) -> Array:
        directions = self._fit.solve(self._features(means))
        weights = [np.linalg.norm(directions.T @ each, axis=0) for _, each in self._chunks()]
        shifts: Array = (np.concatenate(weights) / self._noise)[:, None] * self.residuals
        return shifts


def _add_outer(upper: Array, columns: Array) -> None:
    blas.dsyrk(1.0, columns.T, beta=1.0, c=upper.T, trans=1, lower=1, overwrite_c=1)


def _quadratic(upper: Array, columns: Array) -> Array:
    forms: Array = (blas.dsymm(1.0, upper.T, columns, lower=1) * columns).sum(axis=0)
    return forms
