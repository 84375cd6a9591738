"""The one place that optimises hyperparameters: damped Newton steps inside a box."""

from dataclasses import dataclass

import numpy as np

from .._types import Array
from .likelihood import Evaluation, Likelihood

# Rounding perturbs a Gram matrix by about n·2e-16, which the nugget must exceed.
NUGGET_FLOOR = 1e-14
_SHORTEST = 2e-3  # a shorter lengthscale cannot be told from noise
# Prior standard deviations: of the log lengthscales about their mean, of that mean, and of
# the log nugget and log amplitude.
_BETWEEN_INPUTS = 2.0
_COMMON = 2.0
_VAGUE = 15.0
_LONGEST_STEP = 2.5  # in log lengthscale, beyond which the quadratic model misleads


@dataclass(frozen=True)
class Minimum:
    parameters: Array
    value: float  # the negative log posterior density


class Objective:
    """The negative log posterior of the hyperparameters, for inputs of unit spread."""

    def __init__(
        self, likelihood: Likelihood, fixed: Array, longest: float = 1e8, noiseless: bool = False
    ) -> None:
        """`fixed` holds lengthscales that the user set, and NaN for those to be learned."""
        self.likelihood = likelihood
        axes = likelihood.axes
        extra = int(likelihood.has_known_noise)
        runs = max(training.y.shape[1] for training in likelihood.training_sets)
        runs *= int(max(1, *(np.max(training.repeats) for training in likelihood.training_sets)))
        learned = np.isnan(fixed)
        low, high = (np.log(np.where(learned, end, fixed)) for end in (_SHORTEST, longest))
        self.low = np.r_[low, np.log(NUGGET_FLOOR * max(runs, 16)), [-40.0] * extra]
        self.high = np.r_[high, self.low[axes] if noiseless else np.log(1e4), [20.0] * extra]
        self.centre = np.r_[np.full(axes, np.log(2 * np.sqrt(axes))), np.log(1e-4), [0.0] * extra]
        covariance = np.diag(np.r_[np.full(axes, _BETWEEN_INPUTS), [_VAGUE] * (1 + extra)] ** 2)
        covariance[:axes, :axes] += _COMMON**2
        free = np.ix_(self.low < self.high, self.low < self.high)
        self.prior_precision = np.zeros_like(covariance)
        self.prior_precision[free] = np.linalg.inv(covariance[free])

    def evaluate(self, parameters: Array) -> tuple[float, list[Evaluation]]:
        evaluations = self.likelihood.at(parameters)
        offset = parameters - self.centre
        penalty = offset @ self.prior_precision @ offset / 2
        return sum(each.value for each in evaluations) + float(penalty), evaluations

    def derivatives(self, parameters: Array, evaluations: list[Evaluation]) -> tuple[Array, Array]:
        parts = [each.derivatives() for each in evaluations]
        gradient = np.sum([part[0] for part in parts], axis=0)
        gradient += self.prior_precision @ (parameters - self.centre)
        return gradient, np.sum([part[1] for part in parts], axis=0) + self.prior_precision

    def effective_parameters(self, parameters: Array) -> float:
        """How many hyperparameters the runs, and not the prior, decide."""
        free = np.ix_(self.low < self.high, self.low < self.high)
        if not self.prior_precision.any():
            return 0.0
        _, curvature = self.derivatives(parameters, self.likelihood.at(parameters))
        from_prior = np.linalg.solve(curvature[free], self.prior_precision[free])
        return max(float(len(from_prior) - np.trace(from_prior)), 0.0)

    def minimise(self, start: Array | None, *, steps: int, tolerance: float = 0.05) -> Minimum:
        """Stop when a step promises to gain less than `tolerance` in log density."""
        point = np.clip(self.centre if start is None else start, self.low, self.high)
        value, evaluations = self.evaluate(point)
        damping = 0.5
        for _ in range(steps):
            gradient, curvature = self.derivatives(point, evaluations)
            for _ in range(5):
                step = self._step(point, gradient, curvature, damping)
                promised = -step @ (gradient + curvature @ step / 2)
                if promised < tolerance:
                    return Minimum(point, value)
                try:
                    trial, evaluations = self.evaluate(point + step)
                except np.linalg.LinAlgError:
                    trial = np.inf  # a step too far, which more damping shortens
                if trial < value:
                    break
                damping = max(4 * damping, float(-(gradient @ step) / (step @ step)))
            else:
                break
            damping *= 0.25 if value - trial > 0.6 * promised else 1.0
            damping *= 3.0 if value - trial < 0.25 * promised else 1.0
            point = point + step
            value = trial
        return Minimum(point, value)

    def _step(self, point: Array, gradient: Array, curvature: Array, damping: float) -> Array:
        """A damped Newton step in which coordinates that reach a limit are held there."""
        longest = np.full(len(point), _LONGEST_STEP)
        longest[self.likelihood.axes :] *= 2  # variances, which go as lengths squared
        low = np.maximum(self.low - point, -longest)
        high = np.minimum(self.high - point, longest)
        matrix = curvature + damping * np.diag((_LONGEST_STEP / longest) ** 2)
        step = np.zeros(len(point))
        pressed = ((low > -1e-9) & (gradient > 0)) | ((high < 1e-9) & (gradient < 0))
        free = ~pressed & (low != high)
        while free.any():
            target = step.copy()
            pull = gradient[free] + matrix[np.ix_(free, ~free)] @ step[~free]
            target[free] = np.linalg.solve(matrix[np.ix_(free, free)], -pull)
            blocked = np.flatnonzero(free & ((target < low) | (target > high)))
            if not len(blocked):
                return target
            room = (np.clip(target, low, high) - step)[blocked] / (target - step)[blocked]
            step = np.clip(step + room.min() * (target - step), low, high)
            free[blocked[room.argmin()]] = False
        return step
