"""All outputs together, in the user's units."""

from collections.abc import Callable, Iterator
from functools import cached_property
from typing import TypeAlias

import numpy as np

from .._arrays.layout import Layout
from .._gp.process import Prediction
from .._kernels.warp import Warp
from .._measures.family import Family
from .._measures.measure import Measure
from .._results.estimate import TAIL_DOF
from .._threads import threads_for
from .._types import Array, Indices
from .data import Data
from .surrogate import Surrogate

Builder: TypeAlias = Callable[[Data, str], Surrogate]

# Up to this many outputs get a model each. More share their hyperparameters and factorisation.
SEPARATE_OUTPUTS = 8
_CHUNK = 1024
# No check reaches outside the runs, so there the std grows by this share for each range of θ.
_WIDENING = 6.0


class Model:
    def __init__(
        self, runs: Data, family: Family, outputs: Layout, method: str, build: Builder
    ) -> None:
        self.runs, self.family, self.outputs, self.method = runs, family, outputs, method
        self.inflation = 1.0  # on every variance, for correlation between runs
        standard, self.centre, self.scale = runs.standardised()
        varying = np.flatnonzero(self.scale > 0)
        sets = list(varying[:, None]) if len(varying) <= SEPARATE_OUTPUTS else [varying]
        with threads_for(len(runs)):
            self.parts: list[tuple[Indices, Surrogate]] = [
                (columns, build(standard.outputs(columns), f"output {columns[0]}"))
                for columns in sets
            ]

    def _chunks(self, theta: Array, size: int) -> Iterator[tuple[slice, Array, Measure]]:
        for start in range(0, len(theta), size):
            rows = slice(start, start + size)
            yield rows, theta[rows], self.family.at(theta[rows])

    def _threads(self, theta: Array) -> int:
        return max(len(self.runs), len(theta))

    @cached_property
    def _theta_ranges(self) -> list[list[tuple[Warp, Array]]]:
        return [
            [
                (warp, warp(np.array([seen.min(), seen.max()])))
                for warp in (Warp.linear(seen), Warp.compressing(seen))
            ]
            for seen in self.runs.theta.T
        ]

    def beyond(self, theta: Array) -> Array:
        """How far each entry lies outside the runs, in units of their range.

        It is the lesser of that on a plain scale and on a log-like one.
        """
        distance = np.full(theta.shape, np.inf)
        for axis, ranges in enumerate(self._theta_ranges):
            for warp, (low, high) in ranges:
                outside = np.maximum(low - warp(theta[:, axis]), warp(theta[:, axis]) - high)
                distance[:, axis] = np.minimum(distance[:, axis], outside / max(high - low, 1e-9))
        return np.asarray(np.maximum(distance, 0))

    def mean(self, theta: Array) -> Array:
        mean = np.zeros((len(theta), len(self.scale)))
        with threads_for(self._threads(theta)):
            for rows, points, measure in self._chunks(theta, _CHUNK):
                for columns, part in self.parts:
                    mean[rows, columns] = part.mean(points, measure)
        return self.centre + self.scale * mean

    def predict(self, theta: Array, pairs: bool = False) -> Prediction:
        """The mean in the user's units, with variances in units of `scale` squared.

        Keeping `scale` out lets outputs of any magnitude be squared.
        """
        count, outputs = len(theta), len(self.scale)
        mean = np.zeros((count, outputs))
        variance = np.zeros((outputs, count, count) if pairs else (outputs, count))
        with threads_for(self._threads(theta)):
            for rows, points, measure in self._chunks(theta, max(count, 1) if pairs else _CHUNK):
                for columns, part in self.parts:
                    prediction = part.predict(points, measure, pairs)
                    mean[rows, columns], variance[columns, rows] = (
                        prediction.mean,
                        prediction.variance,
                    )
        mean = self.centre + self.scale * mean
        widening = 1 + _WIDENING * np.minimum(np.linalg.norm(self.beyond(theta), axis=1), 2)
        variance *= self.inflation * (np.outer(widening, widening) if pairs else widening**2)
        varying = self.scale > 0
        diagonal = np.einsum("kii->ki", variance) if pairs else variance
        diagonal[varying] += (np.spacing(mean[:, varying]) / self.scale[varying]).T ** 2
        return Prediction(mean, variance)

    def left_out_errors(self) -> Array:
        """Each run less its prediction from the others, (n, k), for joint models."""
        errors = np.zeros(self.runs.y.shape)
        for columns, part in self.parts:
            errors[:, columns] = part.summary().residuals
        return errors * self.scale

    @cached_property
    def correlation(self) -> Array:
        """Between the errors of the outputs, from how alike the runs pull on them."""
        correlation = np.eye(len(self.scale))
        varying = np.flatnonzero(self.scale > 0)
        if len(varying) > 1:
            theta = self.runs.theta[np.linspace(0, len(self.runs) - 1, 32).astype(int)]
            shifts = np.hstack(
                [part.shifts(theta, self.family.at(theta)) for _, part in self.parts]
            )
            shifts /= np.linalg.norm(shifts, axis=0) + np.finfo(float).tiny
            correlation[np.ix_(varying, varying)] = shifts.T @ shifts
            np.fill_diagonal(correlation, 1)
        return correlation

    def covariance(self, theta: Array) -> Array:
        """(m, k, m, k)."""
        variance = self.predict(theta, pairs=True).variance
        roots = symmetric_root(variance) if len(variance) > 1 else variance
        blocks = np.empty((len(variance), *variance.shape))
        for a, b in np.ndindex(*blocks.shape[:2]):
            blocks[a, b] = variance[a] if a == b else self.correlation[a, b] * roots[a] @ roots[b]
        blocks *= np.outer(self.scale, self.scale)[..., None, None]
        return blocks.transpose(2, 0, 3, 1)

    def errors(
        self, theta: Array, size: int, rng: np.random.Generator, tails: bool = True
    ) -> tuple[Array, Array]:
        """The mean, (m, k), and draws of its error, (size, m, k): Student-t, or else normal."""
        prediction = self.predict(theta, pairs=True)
        draws = rng.standard_normal((size, *prediction.mean.shape)) @ symmetric_root(
            self.correlation
        )
        draws = (symmetric_root(prediction.variance) @ draws.T).T * self.scale
        if tails:
            draws *= np.sqrt((TAIL_DOF - 2) / rng.chisquare(TAIL_DOF, (size, 1, 1)))
        return prediction.mean, draws


def symmetric_root(covariance: Array) -> Array:
    """The root of a covariance that rounding left a little indefinite, with its variances kept."""
    values, vectors = np.linalg.eigh(covariance)
    root = vectors * np.sqrt(np.maximum(values, 0))[..., None, :] @ vectors.swapaxes(-1, -2)
    wanted = np.sqrt(np.diagonal(covariance, axis1=-2, axis2=-1))
    result: Array = (
        root * (wanted / (np.linalg.norm(root, axis=-1) + np.finfo(float).tiny))[..., None]
    )
    return result
