"""A fitted process, and the calibrated integrals that it gives."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import numpy as np

from .._types import Array, Indices
from .calibration import Calibration, overfit_factor
from .optimise import Objective


@dataclass(frozen=True)
class Prediction:
    mean: Array  # (m, k)
    variance: Array  # (k, m)
    covariance: Callable[[int], Array]  # (m, m) of one output at a time, if pairs were asked for

    @classmethod
    def rescaled(cls, mean: Array, unit: Array, amplitude: Array) -> "Prediction":
        """From a variance, (m,), or covariance, (m, m), at unit amplitude; amplitudes (m, k)."""
        root = np.sqrt(amplitude.T)
        diagonal = np.diagonal(unit) if unit.ndim == 2 else unit
        return cls(mean, amplitude.T * diagonal, lambda j: root[j, :, None] * unit * root[j])


class Process(Protocol):
    """`means` holds m integrals of the kernel at each centre, then of each regressor."""

    @property
    def centres(self) -> Array: ...

    @property
    def noise(self) -> Array:
        """The learned noise variance of each output."""

    @property
    def residuals(self) -> Array:
        """Each run less its prediction from the others, (n, k)."""

    @property
    def surprise(self) -> Array | None:
        """Each run's squared left-out error over the variance expected of it, (n,), if known."""

    def mean(self, means: Array) -> Array: ...

    def predict(self, means: Array, prior: Array) -> Prediction: ...

    def smooth(self, means: Array, columns: Array) -> Array:
        """The integrals, (m, r), had the runs returned `columns`, (n, r)."""

    def shifts(self, means: Array) -> Array:
        """For each run, (n, k), in proportion to its pull on these integrals."""


class DenseProcess:
    """The exact posterior, at cubic cost."""

    def __init__(
        self,
        objective: Objective,
        parameters: Array,
        radius: Array | None,
        groupings: list[Indices],
    ) -> None:
        (self._training,) = objective.likelihood.training_sets
        self._objective = objective
        self._parameters = parameters
        self._radius = radius
        self._groupings = groupings
        (evaluation,) = objective.likelihood.at(parameters)
        self.kriging = evaluation.kriging
        self.amplitude = evaluation.amplitude
        self.nugget = evaluation.nugget
        self.centres: Array = self._training.points[0]
        self.noise: Array = self.nugget * self.amplitude[0]

    @cached_property
    def _calibration(self) -> Calibration:
        radius = None if self._radius is None else self._radius[None]
        return Calibration(self.kriging, radius, groupings=self._groupings)

    @property
    def residuals(self) -> Array:
        residuals: Array = self._calibration.residuals[0]
        return residuals

    def mean(self, means: Array) -> Array:
        coefficients = np.vstack([self.kriging.alpha[0], self.kriging.coefficients[0]])
        mean: Array = means.T @ coefficients
        return mean

    @property
    def surprise(self) -> Array:
        surprise: Array = (self.residuals * self.kriging.alpha[0] / self.amplitude).mean(axis=1)
        return surprise + np.finfo(float).tiny

    def _split(self, means: Array) -> tuple[Array, Array]:
        return means[None, : len(self.centres)], means[None, len(self.centres) :]

    def weights(self, means: Array) -> Array:
        prior = np.ones((1, means.shape[1]))
        values: Array = self.kriging.weights(*self._split(means), prior).values[0]
        return values

    def predict(self, means: Array, prior: Array) -> Prediction:
        weights = self.kriging.weights(*self._split(means), prior[None])
        amplitude = self._calibration.amplitude(weights.values, self.amplitude)[0]
        amplitude *= overfit_factor(self._tuned, len(self.centres))
        return Prediction.rescaled(self.mean(means), weights.variance[0], amplitude)

    def smooth(self, means: Array, columns: Array) -> Array:
        return self.weights(means).T @ columns

    @cached_property
    def _tuned(self) -> float:
        return self._objective.effective_parameters(self._parameters)

    def shifts(self, means: Array) -> Array:
        return np.asarray(np.linalg.norm(self.weights(means), axis=1)[:, None] * self.residuals)
