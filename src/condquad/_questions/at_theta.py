"""The model of f at one θ, and statistics of it by randomised quasi-Monte Carlo."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from math import prod
from typing import TypeAlias

import numpy as np
from scipy import special

from .._checks.fit_view import View
from .._measures.sobol import sobol_scores
from .._quadrature.expectation import Expectation
from .._types import Array
from .._uncertainty.replicates import replicate_loadings
from .._uncertainty.sources import Source, key_of
from .._uncertainty.uncertain import Uncertain, add

# Enough of each that their error is small beside the model's.
_REPLICATES = 8
_JOINT_POINTS = 1600
_FEWEST_ROWS = 256
_USUAL_ROWS = 2048
_MOST_VALUES = 2**16  # of f in one replicate, beyond which it is not refined

# A function of f's values, (samples, rows, k).
Statistic: TypeAlias = Callable[[Array], Array]
# From standard normals, (rows, 2d), to samples of x, (samples, rows, d), and their statistic.
Experiment: TypeAlias = Callable[[Array], tuple[Array, Statistic]]


class AtTheta:
    """x is in the order of `measure`, the distribution that is averaged over."""

    def __init__(self, view: View, theta: Array, among: int = 1) -> None:
        """`theta` is (1, d), and one `among` so many that share the effort."""
        self._view = view
        self._theta = theta
        self._among = among
        self.measure, self._columns = view.targets.target(theta).averaged

    @cached_property
    def _function(self) -> Expectation:
        """The extrapolation error counts for the whole distribution, and not for each point."""
        return replace(self._view.selected(self._view.fit.emulated.pointwise), extrapolation=None)

    @property
    def extrapolation_std(self) -> float:
        """The extrapolation error, in stds of f."""
        field = self._view.expectation.extrapolation
        return float(field.std(self._theta)[0]) if field else 0.0

    def scores(self, rows: int, seed: int) -> Array:
        """Enough for two independent samples of x."""
        return sobol_scores(2 * self.measure.dim, 0, rows, seed)

    def points(self, x: Array) -> Array:
        """θ beside each x, as the emulator takes them."""
        rows = x.reshape(prod(x.shape[:-1]), x.shape[-1])[:, np.argsort(self._columns)]
        return np.hstack([self._theta.repeat(len(rows), axis=0), rows])

    def mean(self, x: Array) -> Array:
        """The fitted f, with the outputs in the place of the last axis of x."""
        return self._function.mean(self.points(x)).reshape(*x.shape[:-1], -1)

    def estimate(
        self, experiment: Experiment, enough: Array | float, name: str, most: int = _MOST_VALUES
    ) -> Uncertain:
        """The statistic of an `experiment` on f, with the errors of model and sampling.

        The rows grow until sampling adds less than the model does, or than `enough`.
        """
        samples = len(experiment(self.scores(2, 0))[0])
        rows = max(_JOINT_POINTS // samples, 16)
        # The model's error grows fast in the tails, so no point lies further out than its weight.
        furthest = -special.ndtri(0.5 / rows)
        few, statistic = experiment(np.clip(self.scores(rows, 0), -furthest, furthest))
        value = self._function.predict(self.points(few)).reshape((*few.shape[:2], -1))
        unshifted = statistic(value.mean)
        of_model = value.through(
            np.zeros(unshifted.shape),
            lambda paths: np.array([statistic(value.mean + path) for path in paths]) - unshifted,
        )
        of_model = of_model.scaled(self._view.expectation.failed_checks.factor)
        usual = max(_USUAL_ROWS >> (self._among.bit_length() // 2), _FEWEST_ROWS)
        rows = usual if samples <= 16 else max(usual // 16, 64)  # where each row is dear
        key = key_of(self._view.fit.key, name)
        while True:
            each = (experiment(self.scores(rows, key + number)) for number in range(_REPLICATES))
            replicates = np.array([statistic(self.mean(x)) for x, statistic in each])
            sampled = _median_of(replicates, key)
            rows *= 4
            precise = (sampled.std <= np.maximum(of_model.std, enough)).all()
            is_dear = rows * samples * value.shape[-1] * self._among > most
            if precise or (is_dear and rows > usual):
                return add(of_model, sampled)


def _median_of(replicates: Array, key: int) -> Uncertain:
    """A rare bad scramble spoils the mean, and not the median (Pan and Owen, 2023).

    Tails of f skew the replicates too, and bias the median, so its gap to the mean is an error.
    """
    median = np.median(replicates, axis=0)
    gap = replicates.mean(axis=0) - median
    loadings = np.concatenate([replicate_loadings(replicates), gap[None]])
    return Uncertain.linear(median, loadings, key, Source.INTEGRATION)
