"""Maximum a posteriori hyperparameters, by Levenberg–Marquardt steps inside a box."""

from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.linalg import lapack

from .._types import Array
from .likelihood import Evaluation, Likelihood

# Rounding perturbs a Gram matrix by about n·2e-16, which the nugget must exceed.
NUGGET_FLOOR = 1e-14
_LEAST_LENGTHSCALE = 2e-3  # a shorter lengthscale cannot be told from noise
# Prior standard deviations: of the log lengthscales about their mean, of that mean, and of
# the log nugget and log amplitude.
_LENGTHSCALE_STD = 2.0
_MEAN_LENGTHSCALE_STD = 2.0
_VARIANCE_PRIOR_STD = 15.0
_LONGEST_STEP = 2.5  # in log lengthscale, beyond which the quadratic model misleads


# Powers lie about a common one, between the logarithm and the plain value.
_POWER_CENTRE = 0.6
_POWER_STD = 0.7
_MEAN_POWER_STD = 0.7
_LARGEST_POWER = 3.0
_MOST_OCCAM_PENALTY = 4.0  # in log density: one that is pinned down more sharply is a round number
_LARGEST_EXPONENT = 12.0  # of a power times a logarithm, beyond which one run outweighs all


@dataclass(frozen=True)
class Minimum:
    parameters: Array
    value: float  # the negative log posterior density
    information: Array  # the likelihood's curvature in each parameter, a step or less away


class Objective:
    """The negative log posterior of the hyperparameters, for inputs of unit spread."""

    def __init__(
        self, likelihood: Likelihood, fixed: Array, longest: float = 1e8, noiseless: bool = False
    ) -> None:
        """`fixed` holds lengthscales that the user set, and NaN for those to be learned."""
        self.likelihood = likelihood
        axes = likelihood.axes
        reach = likelihood.powers.reach if likelihood.powers else np.empty(0)
        extra = int(likelihood.has_known_noise)
        runs = max(training.y.shape[1] for training in likelihood.training_sets)
        runs *= int(max(1, *(np.max(training.repeats) for training in likelihood.training_sets)))

        def joined(lengths: Any, powers: Any, nugget: float, precision: float) -> Array:
            parts = (np.full(axes, lengths), np.full(len(reach), powers))
            return np.concatenate([*parts, [nugget] + [precision] * extra])

        learned = np.isnan(fixed)
        low, high = (np.log(np.where(learned, end, fixed)) for end in (_LEAST_LENGTHSCALE, longest))
        power = np.minimum(_LARGEST_POWER, _LARGEST_EXPONENT / reach)
        floor = np.log(NUGGET_FLOOR * max(runs, 16))
        self.low = joined(low, -power, floor, -40.0)
        self.high = joined(high, np.maximum(power, 1), floor if noiseless else np.log(1e4), 20.0)
        self.centre = joined(np.log(2 * np.sqrt(axes)), _POWER_CENTRE, np.log(1e-4), 0.0)
        # Variances go as lengths squared.
        self._longest = joined(1.0, np.minimum(1 / reach, 0.5), 2.0, 2.0) * _LONGEST_STEP
        covariance = np.diag(
            joined(_LENGTHSCALE_STD, _POWER_STD, _VARIANCE_PRIOR_STD, _VARIANCE_PRIOR_STD) ** 2
        )
        covariance[:axes, :axes] += _MEAN_LENGTHSCALE_STD**2
        covariance[likelihood.power_entries, likelihood.power_entries] += _MEAN_POWER_STD**2
        free = np.ix_(self.low < self.high, self.low < self.high)
        self.prior_precision = np.zeros_like(covariance)
        self.prior_precision[free] = np.linalg.inv(covariance[free])

    def evaluate(self, parameters: Array) -> tuple[float, list[Evaluation]]:
        evaluations = self.likelihood.at(parameters)
        offset = parameters - self.centre
        penalty = offset @ self.prior_precision @ offset / 2
        return sum(each.value for each in evaluations) + float(penalty), evaluations

    def derivatives(self, parameters: Array, evaluations: list[Evaluation]) -> tuple[Array, Array]:
        gradient, information = self.likelihood.derivatives(parameters, evaluations)
        gradient += self.prior_precision @ (parameters - self.centre)
        return gradient, information + self.prior_precision

    def with_round_powers(self, best: Minimum) -> tuple[Minimum, float]:
        """Powers are rounded, to 1 if possible, where the likelihood does not mind.

        Their prior is then taken out of the value, and returned as their penalty, with the Occam
        factor of Laplace's approximation.
        """
        entries = self.likelihood.power_entries
        information = np.maximum(best.information[entries], 0)

        def prior(parameters: Array) -> float:
            offset = (parameters - self.centre)[entries]
            return float(offset @ self.prior_precision[entries, entries] @ offset / 2)

        powers = best.parameters[entries]
        rounded = best.parameters.copy()
        for target in (np.round(2 * powers) / 2, 1.0):
            gaps = np.abs(powers - target)
            near = (information * gaps**2 < 1) | (gaps < 0.003)
            rounded[entries] = np.where(near, target, rounded[entries])
        rounded = np.clip(rounded, self.low, self.high)
        penalty = np.minimum(np.log1p(information * _POWER_STD**2) / 2, _MOST_OCCAM_PENALTY)
        best = replace(best, value=best.value - prior(best.parameters))
        if changed := np.count_nonzero(rounded != best.parameters):
            with suppress(np.linalg.LinAlgError):
                if (value := self.evaluate(rounded)[0] - prior(rounded)) < best.value + changed:
                    best = replace(best, parameters=rounded, value=value)
        return best, float(penalty @ (best.parameters[entries] != 1))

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
        curvature = self.prior_precision
        damping = 0.5
        for _ in range(steps):
            gradient, curvature = self.derivatives(point, evaluations)
            trial = np.inf
            for _ in range(5):
                step = self._step(point, gradient, curvature, damping)
                promised = -step @ (gradient + curvature @ step / 2)
                if promised < tolerance:
                    break
                with suppress(np.linalg.LinAlgError):  # a step too far, which damping shortens
                    trial, tried = self.evaluate(point + step)
                if trial < value:
                    break
                length = np.sum((step * _LONGEST_STEP / self._longest) ** 2)
                damping = max(4 * damping, float(-(gradient @ step) / length))
            if not trial < value:
                break
            damping *= 0.25 if value - trial > 0.6 * promised else 1.0
            damping *= 3.0 if value - trial < 0.25 * promised else 1.0
            point = point + step
            value = trial
            evaluations = tried
        return Minimum(point, value, np.diagonal(curvature - self.prior_precision))

    def _step(self, point: Array, gradient: Array, curvature: Array, damping: float) -> Array:
        """A damped Newton step in which coordinates that reach a limit are held there."""
        low = np.maximum(self.low - point, -self._longest)
        high = np.minimum(self.high - point, self._longest)
        matrix = curvature + np.diag(damping * (_LONGEST_STEP / self._longest) ** 2)
        step = np.zeros(len(point))
        pressed = ((low > -1e-9) & (gradient > 0)) | ((high < 1e-9) & (gradient < 0))
        free = ~pressed & (low != high)
        identity = np.eye(len(point))
        while True:  # the equation of a held coordinate says that it stays
            system = np.where(free[:, None], matrix, identity)
            *_, target, singular = lapack.dgesv(system, np.where(free, -gradient, step))
            if singular:
                raise np.linalg.LinAlgError("The curvature of the likelihood is singular.")
            target = np.where(free, target, step)
            if not len(blocked := np.flatnonzero(free & ((target < low) | (target > high)))):
                return np.asarray(target)
            room = (np.clip(target, low, high) - step)[blocked] / (target - step)[blocked]
            first = room.argmin()
            step = np.minimum(np.maximum(step + room[first] * (target - step), low), high)
            free[blocked[first]] = False
