"""The restricted likelihood of a Gaussian process, with its gradient and curvature.

The parameters are the log lengthscales, any powers of the inputs and of y, the log nugget and,
where the runs come with known noise variances, the log of one over the amplitude. Otherwise the
amplitude is integrated out.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import numpy as np

from .._kernels.product import Moves
from .._types import Array
from .kriging import Kriging


class Covariance(Protocol):
    """What the likelihood needs of a kernel: its Gram matrix and that matrix's derivatives."""

    def gram(self, points: Array) -> Array: ...

    def slopes(
        self, points: Array, gram: Array, weights: Array, probe: Array, moves: Moves | None = None
    ) -> tuple[Array, Array]: ...


@dataclass(frozen=True)
class TrainingSet:
    """B groups of n runs each: points (B, n, d), y (B, n, k) and regressors (B, n, q)."""

    points: Array
    y: Array
    trend: Array
    known_noise: Array | None = None
    repeats: Array | float = 1.0  # how many equal runs each one stands for
    log_unit: float = 0.0  # of y, in those of the sets whose likelihoods are compared with its own

    @classmethod
    def around_constant(
        cls, points: Array, y: Array, known_noise: Array | None = None
    ) -> "TrainingSet":
        return cls(points, y, np.ones((*y.shape[:2], 1)), known_noise)

    @cached_property
    def shares(self) -> Array:
        """Each output's weight in the likelihood, (B, k).

        Outputs on the same runs count as one, and constant ones say nothing.
        """
        varies = np.ptp(self.y, axis=1) > 0
        shares: Array = varies / np.maximum(varies.sum(axis=1, keepdims=True), 1)
        return shares


class Powers(Protocol):
    """Parameters that change the one training set itself, at a Jacobian of one."""

    @property
    def reach(self) -> Array:
        """The largest logarithm that each power multiplies."""

    def training(self, powers: Array) -> TrainingSet:
        """The set at these powers."""

    def slopes(self, powers: Array) -> tuple[Moves, Array | None]:
        """The derivatives of the points in the inputs' powers, and of y, (n,), in its own."""


class Evaluation:
    """The negative log likelihood of one training set. Derivatives are computed only on request."""

    def __init__(self, training: TrainingSet, kernel: Covariance, parameters: Array) -> None:
        self._training = training
        self._kernel = kernel
        known = training.known_noise
        self.nugget = float(np.exp(parameters[-1 if known is None else -2]))
        self._known = None if known is None else known * np.exp(parameters[-1])
        self._nuggets = np.full(training.y.shape[:2], self.nugget) / training.repeats
        noise = self._nuggets if self._known is None else self._nuggets + self._known
        self._gram = kernel.gram(training.points)
        self.kriging = kriging = Kriging(self._gram.copy(), noise, training.y, training.trend)
        if known is None:
            # A trend that fits exactly leaves only rounding error, or nothing at all.
            self.amplitude = kriging.quadratic_form / kriging.dof + 1e-32
        else:
            self.amplitude = np.full(training.shares.shape, np.exp(-parameters[-1]))
        terms = kriging.dof * np.log(self.amplitude) + kriging.quadratic_form / self.amplitude
        self.value = float((training.shares * (terms + kriging.log_determinant[:, None])).sum() / 2)

    def derivatives(
        self, moves: Moves | None = None, y_slopes: Array | None = None
    ) -> tuple[Array, Array]:
        """The gradient and the average information matrix, given any `Powers.slopes`.

        The average of observed and expected information needs no more than the gradient's
        own pass over the matrix.
        """
        training = self._training
        kriging = self.kriging
        used = training.shares.any(axis=1).astype(float)
        scaled = kriging.alpha / np.sqrt(self.amplitude)[:, None]
        columns = [kriging.trend_directions, scaled * np.sqrt(training.shares)[:, None]]
        weights = kriging.cholesky.inverse_minus(np.concatenate(columns, axis=2))
        groups = np.arange(len(used))
        typical = training.shares.argmax(axis=1)
        probe = scaled[groups, :, typical]
        traces, pushed = self._kernel.slopes(training.points, self._gram, weights, probe, moves)
        slopes = [traces]
        directions = [pushed]
        if y_slopes is not None:
            change = y_slopes / np.sqrt(self.amplitude)
            slopes.append(2 * (probe * change).sum(axis=1, keepdims=True))
            directions.append(-np.sqrt(2) * change[..., None])  # as Gauss–Newton has it
        diagonal = np.diagonal(weights, axis1=1, axis2=2)
        slopes.append((self._nuggets * diagonal).sum(axis=1, keepdims=True))
        directions.append((self._nuggets * probe)[..., None])
        if self._known is not None:
            misfit = (
                training.shares * (kriging.quadratic_form / self.amplitude - kriging.dof)
            ).sum(axis=1)
            slopes.append(((diagonal * self._known).sum(axis=1) + misfit)[:, None])
            signal = training.y[groups, :, typical] / np.sqrt(self.amplitude[:, :1])
            directions.append((self._known * probe - signal)[..., None])
        pushed = np.concatenate(directions, axis=2)
        whitened = kriging.project(kriging.cholesky.solve_lower(pushed))
        information = whitened.swapaxes(1, 2) @ whitened
        if self._known is None:  # what a change of amplitude would absorb
            absorbed = probe[:, None] @ pushed
            information -= absorbed.swapaxes(1, 2) @ absorbed / kriging.dof
        gradient = used @ np.concatenate(slopes, axis=1) / 2
        return gradient, np.einsum("b,bij->ij", used, information) / 2


@dataclass(frozen=True)
class Likelihood:
    """Training sets that share their hyperparameters; `kernel` builds one from lengthscales."""

    training_sets: Sequence[TrainingSet]
    kernel: Callable[[Array], Covariance]
    axes: int
    powers: Powers | None = None

    @property
    def has_known_noise(self) -> bool:
        return self.training_sets[0].known_noise is not None

    @cached_property
    def power_entries(self) -> slice:
        return slice(self.axes, self.axes + (len(self.powers.reach) if self.powers else 0))

    def at(self, parameters: Array) -> list[Evaluation]:
        kernel = self.kernel(np.exp(parameters[: self.axes]))
        sets = self.training_sets
        if self.powers:
            sets = [self.powers.training(parameters[self.power_entries])]
        return [Evaluation(training, kernel, parameters) for training in sets]

    def derivatives(self, parameters: Array, evaluations: list[Evaluation]) -> tuple[Array, Array]:
        """The gradient and the information, from what `at` gave for these parameters."""
        if self.powers:
            return evaluations[0].derivatives(*self.powers.slopes(parameters[self.power_entries]))
        gradients, informations = zip(*(each.derivatives() for each in evaluations), strict=True)
        return np.sum(gradients, axis=0), np.sum(informations, axis=0)
