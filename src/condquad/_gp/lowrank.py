"""A process carried by a subset of the runs, at a cost linear in their number.

What the centres cannot express counts as extra noise on each run (the FITC approximation)
and stays in full in every integral's variance. The checks are those of
cross_validation.py, computed from sums over the runs.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from itertools import accumulate
from typing import Any

import numpy as np
from scipy.linalg import blas

from .._kernels.means import Integrals
from .._kernels.product import ProductKernel
from .._progress import doing
from .._types import Array, Indices, Mask
from .._uncertainty.factors import FACTORS, blend_checks, variance_inflation
from .._uncertainty.paths import PATHS
from .._uncertainty.sources import key_of
from .cholesky import Cholesky, pivots
from .fourier import PriorPaths
from .kriging import squared_norms
from .process import Variance

MAX_RANK = 2048  # a pass over the runs costs its square for each
_CHUNK = 4096  # runs at a time, which bounds the memory
_NEGLIGIBLE = 0.02  # of the posterior's variance, at the run that the centres express worst
_CHECKED_RUNS = 2**15  # which fix a variance to a few percent
_SEPARATE_CHECKS = 8  # outputs beyond this share one check, which costs a matrix each


class _Regression:
    """The coefficients of the features, under a standard normal prior on the first `rank`."""

    def __init__(self, information: Array, pull: Array, rank: int) -> None:
        prior = np.where(np.arange(len(pull)) < rank, 1, 1e-13 * np.diagonal(information))
        self.factor = Cholesky((information + np.diag(prior))[None])
        self.coefficients = self.solve(pull)

    def solve_lower(self, features: Array) -> Array:
        return np.asarray(self.factor.solve_lower(features[None])[0])

    def solve(self, right: Array) -> Array:
        return np.asarray(self.factor.solve_upper(self.solve_lower(right)[None])[0])


def _inducing_rows(gram: Array, noise: Array) -> Indices:
    """The inducing points, by pivoted Cholesky, until the rest is small beside the noise.

    A fit of r coefficients to n runs has a variance of about r / n times their noise.
    """
    per_coefficient = _NEGLIGIBLE / float((1 / noise).sum())
    rows, variances = pivots(gram, max(1e-13, 16 * per_coefficient))
    enough = variances < per_coefficient * np.arange(len(rows))
    return rows[: int(enough.argmax()) if enough.any() else None][:MAX_RANK]


class LowRankProcess:
    """The constant mean is a term of unit variance in the kernel, as the outputs are centred."""

    squared_standardised_residuals = None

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
        chosen = _inducing_rows(kernel.gram(points[offered][None])[0] + 1, noise)
        self.centres: Array = points[offered[chosen]]
        self._prior = Cholesky(kernel.gram(self.centres[None]) + 1 + 1e-14 * np.eye(len(chosen)))
        quarter = np.random.default_rng(0).permutation(len(y)) % 4
        outer = np.zeros(len(y), bool)
        if radius is not None:
            outer[np.argsort(-radius)[: int(FACTORS.outermost_share * len(y))]] = True
        sides = (~outer, outer)
        sums = [[self._sums(y, (quarter == q) & side, noise) for q in range(4)] for side in sides]

        def regression(parts: list[tuple[Array, Array]]) -> _Regression:
            information, pull = (np.asarray(sum(each)) for each in zip(*parts, strict=True))
            return _Regression(information, pull, len(chosen))

        self._fit = regression(sums[0] + sums[1])
        self._quarters = [
            regression([side[j] for side in sums for j in range(4) if j != q]) for q in range(4)
        ]
        self._outermost = [regression(sums[0])] if outer.any() else []
        sums.clear()
        self._clustered = []
        for labels in groupings:
            count = min(4, clusters := int(labels.max()) + 1)
            folds = np.random.default_rng(0).permutation(clusters)[labels] % count
            parts = [self._sums(y, folds == q, noise) for q in range(count)]
            self._clustered.append([regression(parts[:q] + parts[q + 1 :]) for q in range(count)])
        self.residuals: Array = self._left_out_errors(y, quarter)
        self._check(quarter)
        self.noise: Array = np.median(noise) * self._amplitude

    def _features(self, means: Array) -> Array:
        rank = len(self.centres)
        return np.vstack(
            [self._prior.solve_lower(means[None, :rank] + means[rank])[0], means[rank + 1 :]]
        )

    def _chunks(self, rows: Indices | None = None) -> Iterator[tuple[Indices, Array]]:
        rows = np.arange(len(self._points)) if rows is None else rows
        for start in range(0, len(rows), _CHUNK):
            doing(f"passing over {len(self._points):,} runs")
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
            self._noise[rows] = noise[rows] + np.maximum(2 - squared_norms(features[:rank]), 0)
            _add_outer(information, features / np.sqrt(self._noise[rows]))
            pull += features @ (y[rows] / self._noise[rows, None])
        return information, pull

    def _as_kernels(self, fit: _Regression) -> Array:
        """The fit's coefficients on each centre's kernel and then the regressors, (r + q, k)."""
        rank = len(self.centres)
        of_kernels = self._prior.solve_upper(fit.coefficients[None, :rank])[0]
        return np.vstack([of_kernels, of_kernels.sum(axis=0), fit.coefficients[rank:]])

    @cached_property
    def coefficients(self) -> Array:
        coefficients = self._as_kernels(self._fit)
        coefficients[len(self.centres) :] += self._offsets
        return coefficients

    def _left_out_errors(self, y: Array, quarter: Indices) -> Array:
        """Each run is predicted without its quarter.

        Leaving it out alone would divide by one less its leverage, which is lost to rounding in
        the tails.
        """
        errors = y.copy()
        for number, others in enumerate(self._quarters):
            of_kernels, slopes = np.split(self._as_kernels(others), [len(self.centres)])
            left_out = np.flatnonzero(quarter == number)
            errors[left_out] -= self._kernel.times(self._points[left_out], self.centres, of_kernels)
            for rows in np.array_split(left_out, len(left_out) // _CHUNK + 1):
                errors[rows] -= self._trend(self._points[rows]).T @ slopes
        return errors

    def _check(self, quarter: Indices) -> None:
        """Sum the squared left-out errors, and their variances, into sandwich matrices.

        Of many runs, a sample that favours the large errors is enough (Horvitz–Thompson).
        """
        count, outputs = self.residuals.shape
        sizes = (self.residuals**2).sum(axis=1) / self._noise + np.finfo(float).tiny
        chances = np.minimum(_CHECKED_RUNS * (1 / count + sizes / sizes.sum()), 1)
        sampled = np.random.default_rng(1).random(count) < chances
        pooled = outputs > _SEPARATE_CHECKS
        rank = len(self._fit.coefficients)
        sandwiches = np.zeros((2 if pooled else 1 + outputs, rank, rank))
        misfit = 0.0
        for number, others in enumerate(self._quarters):
            for rows, features in self._chunks(np.flatnonzero(sampled & (quarter == number))):
                noise = self._noise[rows, None]
                variance = noise + squared_norms(others.solve_lower(features))[:, None]
                squares = self.residuals[rows] ** 2
                misfit += (squares / variance / chances[rows, None]).sum(axis=0)
                shares = np.hstack([variance, squares.mean(axis=1)[:, None] if pooled else squares])
                shares /= chances[rows, None]
                whitened = self._fit.solve_lower(features)
                for matrix, share in zip(sandwiches, (np.sqrt(shares) / noise).T, strict=True):
                    _add_outer(matrix, whitened * share)
        self._amplitude: Array = np.asarray(misfit) / count + 1e-32
        self._sandwiches = sandwiches

    def variance(self, means: Array, prior: Array) -> Variance:
        rank = len(self.centres)
        features = self._features(means)
        whitened = self._fit.solve_lower(features)
        variance = squared_norms(whitened)
        # What the centres cannot express is no less than the jitter on them.
        unexpressed = np.maximum(prior + means[rank] ** 2 - squared_norms(features[:rank]), 1e-14)
        expected, *observed = (_quadratic(matrix, whitened) for matrix in self._sandwiches)
        single = np.transpose(observed) / (expected[:, None] + np.finfo(float).tiny)
        if len(observed) < len(self._amplitude):
            single = single * self._amplitude / self._amplitude.mean()

        def shifted(others: list[_Regression]) -> Array:
            shifts = [features.T @ (self._fit.coefficients - each.coefficients) for each in others]
            gained = sum(squared_norms(each.solve_lower(features)) - variance for each in others)
            gained = np.maximum(gained, 1e-6 * variance + np.finfo(float).tiny)
            return np.asarray(np.square(shifts).sum(axis=0) / gained[:, None])

        quarters = shifted(self._quarters)
        outermost = shifted(self._outermost) if self._outermost else quarters
        clustered = list(map(shifted, accumulate(self._clustered)))
        amplitude = blend_checks(single, quarters, outermost, self._amplitude, clustered)
        runs, dim = self._points.shape
        amplitude *= variance_inflation(min(runs, 1024), hyperparameters=dim + 1)
        unit = unexpressed + variance
        return Variance(unit, amplitude, variance / unit)

    def unit_variance(self, means: Array) -> Array:
        return self.variance(means, np.ones(means.shape[1])).unit

    @cached_property
    def _paths(self) -> tuple[PriorPaths, Array]:
        """Draws of the prior, and the features' coefficients in what is added to them.

        The centres' own view of the prior is taken off, and the fit's error takes its place.
        """
        rng = np.random.default_rng(key_of(self.residuals[:256], repr(self._kernel.shapes)))

        def interpolation(points: Array) -> Array:
            whitened = self._prior.solve_lower(self._kernel(self.centres, points)[None] + 1)
            return np.asarray(self._prior.solve_upper(whitened)[0])

        prior = PriorPaths(self._kernel, self.centres, interpolation, rng)
        normals = rng.standard_normal((1, len(self._fit.coefficients), PATHS))
        coefficients = self._fit.factor.solve_upper(normals)[0]
        expressed = self._prior.solve_lower(prior.at(self.centres)[None])[0]
        coefficients[: len(expressed)] -= expressed
        return prior, coefficients

    def sample_paths(self, means: Array, integrals: Integrals) -> Array:
        prior, coefficients = self._paths
        return np.asarray(prior.integrated(integrals).T + coefficients.T @ self._features(means))

    def smooth(self, means: Array, columns: Array) -> Array:
        weighted = columns / self._noise[:, None]
        pull = sum(features @ weighted[rows] for rows, features in self._chunks())
        return self._features(means).T @ self._fit.solve(np.asarray(pull))

    def leverage(self, means: Array) -> Array:
        directions = self._fit.solve(self._features(means))
        weights = [np.linalg.norm(directions.T @ each, axis=0) for _, each in self._chunks()]
        return np.asarray(np.concatenate(weights) / self._noise)


def _add_outer(upper: Array, columns: Array) -> None:
    blas.dsyrk(1.0, columns.T, beta=1.0, c=upper.T, trans=1, lower=1, overwrite_c=1)


def _quadratic(upper: Array, columns: Array) -> Array:
    forms: Array = (blas.dsymm(1.0, upper.T, columns, lower=1) * columns).sum(axis=0)
    return forms
