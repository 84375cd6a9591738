"""I(θ): a model of f, integrated under a family of distributions. Every question starts here."""

from functools import cached_property

import numpy as np

from .._gp.process import Prediction
from .._kernels.warp import Warp
from .._measures.conditional import Conditional
from .._measures.family import Family
from .._models.model import Model
from .._threads import threads_for
from .._types import Array
from .estimate import TAIL_DOF

_CHUNK = 1024  # values of θ at a time, so that their kernel means stay small
# No check reaches outside the runs, so there the std grows by this share for each range of θ.
_WIDENING = 6.0


class Expectation:
    """θ is (m, d) throughout."""

    def __init__(self, model: Model, family: Family | Conditional) -> None:
        self.model, self.family = model, family
        self.seen = family.seen(model.runs.theta, model.runs.x)

    @cached_property
    def _ranges(self) -> list[tuple[int, Warp, Array]]:
        return [
            (axis, warp, warp(np.array([seen.min(), seen.max()])))
            for axis, seen in enumerate(self.seen.T)
            for warp in (Warp.linear(seen), Warp.compressing(seen))
        ]

    def beyond(self, theta: Array) -> Array:
        """How many of their ranges each entry lies outside the runs, plain or log-like if less."""
        distance = np.full(theta.shape, np.inf)
        for axis, warp, (low, high) in self._ranges:
            outside = np.maximum(low - warp(theta[:, axis]), warp(theta[:, axis]) - high)
            distance[:, axis] = np.minimum(distance[:, axis], outside / max(high - low, 1e-9))
        return np.asarray(np.maximum(distance, 0))

    def mean(self, theta: Array) -> Array:
        """(m, k)."""
        with threads_for(max(len(self.seen), len(theta))):
            return np.vstack([self.model.mean(self.family.target(at)) for at in _chunks(theta)])

    def _predict(self, theta: Array, pairs: bool) -> Prediction:
        model = self.model
        with threads_for(max(len(self.seen), len(theta))):
            prediction = model.predict(self.family.target(theta), pairs)
        mean, variance, varying = prediction.mean, prediction.variance, model.scale > 0
        widening = 1 + _WIDENING * np.minimum(np.linalg.norm(self.beyond(theta), axis=1), 2)
        variance *= np.outer(widening, widening) if pairs else widening**2
        diagonal = np.einsum("kii->ki", variance) if pairs else variance
        diagonal[varying] += (np.spacing(mean[:, varying]) / model.scale[varying]).T ** 2
        return prediction

    def marginals(self, theta: Array) -> tuple[Array, Array]:
        """The mean and the standard deviation of its error, each (m, k)."""
        if not len(theta):
            return self.model.runs.y[:0], self.model.runs.y[:0]
        parts = [self._predict(at, pairs=False) for at in _chunks(theta)]
        std = np.sqrt(np.hstack([part.variance for part in parts])).T * self.model.scale
        return np.vstack([part.mean for part in parts]), std

    @cached_property
    def correlation(self) -> Array:
        theta = self.seen[np.linspace(0, len(self.seen) - 1, 32).astype(int)]
        return self.model.correlation(self.family.target(theta))

    def covariance(self, theta: Array) -> Array:
        """(m, k, m, k)."""
        variance, scale = self._predict(theta, pairs=True).variance, self.model.scale
        roots = symmetric_root(variance) if len(variance) > 1 else variance
        blocks = np.empty((len(variance), *variance.shape))
        for a, b in np.ndindex(*blocks.shape[:2]):
            blocks[a, b] = variance[a] if a == b else self.correlation[a, b] * roots[a] @ roots[b]
        blocks *= np.outer(scale, scale)[..., None, None]
        return blocks.transpose(2, 0, 3, 1)

    def errors(
        self, theta: Array, size: int, rng: np.random.Generator, tails: bool = True
    ) -> tuple[Array, Array]:
        """The mean, (m, k), and draws of its error, (size, m, k): Student-t, or else normal."""
        prediction, mixing = self._predict(theta, pairs=True), symmetric_root(self.correlation)
        draws = rng.standard_normal((size, *prediction.mean.shape)) @ mixing
        draws = (symmetric_root(prediction.variance) @ draws.T).T * self.model.scale
        if tails:
            draws *= np.sqrt((TAIL_DOF - 2) / rng.chisquare(TAIL_DOF, (size, 1, 1)))
        return prediction.mean, draws


def _chunks(theta: Array) -> list[Array]:
    return [theta[start : start + _CHUNK] for start in range(0, len(theta), _CHUNK)]


def symmetric_root(covariance: Array) -> Array:
    """The root of a covariance that rounding left a little indefinite, with its variances kept."""
    values, vectors = np.linalg.eigh(covariance)
    root = vectors * np.sqrt(np.maximum(values, 0))[..., None, :] @ vectors.swapaxes(-1, -2)
    wanted = np.sqrt(np.diagonal(covariance, axis1=-2, axis2=-1))
    norms = np.linalg.norm(root, axis=-1) + np.finfo(float).tiny
    return np.asarray(root * (wanted / norms)[..., None])
