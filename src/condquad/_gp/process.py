"""A Gaussian process that is conditioned on runs, and the integrals that it gives."""

from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple, Protocol

import numpy as np

from .._kernels.means import Integrals
from .._kernels.product import ProductKernel
from .._types import Array, Indices
from .._uncertainty.factors import variance_inflation
from .._uncertainty.paths import PATHS
from .._uncertainty.sources import key_of
from .cross_validation import CrossValidation
from .fourier import PriorPaths
from .kriging import squared_norms
from .optimise import Objective


class Variance(NamedTuple):
    """The variance of m integrals, as unit × amplitude. Their variance is unit × amplitude."""

    unit: Array  # (m,), of the posterior at unit amplitude
    amplitude: Array  # (m, k), as cross-validation finds it for each integral
    noise_share: Array  # (m,), of `unit`, which is due to the runs' noise


class Process(Protocol):
    """`means`, (n + q, m), holds m integrals of each centre's kernel, then of each regressor."""

    @property
    def centres(self) -> Array:
        """The points, (n, d), at which the posterior mean has its kernels."""

    @property
    def noise(self) -> Array:
        """The learned noise variance of each output, (k,)."""

    @property
    def residuals(self) -> Array:
        """Each run less its prediction from the others, (runs, k)."""

    @property
    def squared_standardised_residuals(self) -> Array | None:
        """The squared residuals over their expected variance, (runs,), if that is known."""

    @property
    def coefficients(self) -> Array:
        """The posterior mean's coefficients on each kernel and then each regressor, (n + q, k)."""

    def variance(self, means: Array, prior: Array) -> Variance:
        """`prior`, (m,), is their variance before any run, at unit amplitude."""

    def unit_variance(self, means: Array) -> Array:
        """The variance of f at points, (m,), at unit amplitude and with no cross-validation."""

    def sample_paths(self, means: Array, integrals: Integrals) -> Array:
        """Draws of the integrals' errors at unit amplitude, (PATHS, m), the same in every call."""

    def smooth(self, means: Array, columns: Array) -> Array:
        """The integrals, (m, r), had the runs returned `columns`, (runs, r)."""

    def leverage(self, means: Array) -> Array:
        """The size of each run's weight in these integrals, (runs,)."""


class DenseProcess:
    """The exact posterior, at cubic cost."""

    def __init__(
        self,
        objective: Objective,
        parameters: Array,
        kernel: ProductKernel,
        trend: Callable[[Array], Array],
        radius: Array | None,
        groupings: list[Indices],
    ) -> None:
        """`radius` and `groupings` are those of `CrossValidation`."""
        (self._training,) = objective.likelihood.training_sets
        self._objective = objective
        self._parameters = parameters
        self._kernel = kernel
        self._trend = trend
        self._radius = radius
        self._groupings = groupings
        (evaluation,) = objective.likelihood.at(parameters)
        self.kriging = evaluation.kriging
        self.amplitude = evaluation.amplitude
        self.centres: Array = self._training.points[0]
        self.noise: Array = evaluation.nugget * self.amplitude[0]

    @cached_property
    def _checks(self) -> CrossValidation:
        radius = None if self._radius is None else self._radius[None]
        return CrossValidation(self.kriging, radius, groupings=self._groupings)

    @cached_property
    def _inflation(self) -> float:
        tuned = self._objective.effective_parameters(self._parameters)
        return float(variance_inflation(len(self.centres), hyperparameters=tuned))

    @property
    def residuals(self) -> Array:
        return np.asarray(self._checks.residuals[0])

    @property
    def squared_standardised_residuals(self) -> Array:
        squares = (self.residuals * self.kriging.alpha[0] / self.amplitude).mean(axis=1)
        return np.asarray(squares + np.finfo(float).tiny)

    @cached_property
    def coefficients(self) -> Array:
        return np.vstack([self.kriging.alpha[0], self.kriging.coefficients[0]])

    def _split(self, means: Array) -> tuple[Array, Array]:
        return means[None, : len(self.centres)], means[None, len(self.centres) :]

    def _weights(self, means: Array) -> Array:
        return np.asarray(self.kriging.weights(*self._split(means))[0])

    def variance(self, means: Array, prior: Array) -> Variance:
        weights = self.kriging.quadrature(*self._split(means), prior[None])
        amplitude = self._checks.amplitude(weights.values, self.amplitude)[0]
        share = weights.from_noise[0] / (weights.variance[0] + np.finfo(float).tiny)
        return Variance(weights.variance[0], self._inflation * amplitude, share)

    def unit_variance(self, means: Array) -> Array:
        whitened, gap = self.kriging.reduce(*self._split(means))
        variance = 1 - squared_norms(whitened[0]) + squared_norms(gap[0])
        return np.asarray(np.maximum(variance, self.kriging.noise.min() / len(self.centres)))

    @cached_property
    def _paths(self) -> tuple[PriorPaths, Array]:
        """Draws of the prior, and the coefficients of their own kriging (Matheron's rule)."""
        rng = np.random.default_rng(key_of(self._training.y, repr(self._kernel.shapes)))

        def interpolation(points: Array) -> Array:
            means = np.vstack([self._kernel(self.centres, points), self._trend(points)])
            return self._weights(means)

        prior = PriorPaths(self._kernel, self.centres, interpolation, rng)
        noise = rng.standard_normal((len(self.centres), PATHS)) * np.sqrt(self.kriging.noise.T)
        return prior, self.kriging.coefficients_of((prior.at(self.centres) + noise)[None])[0]

    def sample_paths(self, means: Array, integrals: Integrals) -> Array:
        prior, coefficients = self._paths
        return np.asarray(prior.integrated(integrals).T - coefficients.T @ means)

    def smooth(self, means: Array, columns: Array) -> Array:
        return np.asarray(self._weights(means).T @ columns)

    def leverage(self, means: Array) -> Array:
        return np.asarray(np.linalg.norm(self._weights(means), axis=1))
