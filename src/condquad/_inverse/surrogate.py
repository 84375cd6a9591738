"""The fitted f as a function of the prior's normal scores, with the covariance of its error."""

from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from .._measures.block import MAX_SCORE
from .._measures.measure import Measure
from .._measures.randomness import Streams
from .._measures.target import Target
from .._quadrature.fit import JointFit
from .._types import Array, Indices, Mask
from .._uncertainty.factors import FACTORS
from .._uncertainty.paths import PATHS, decorrelated, root_mean_square, with_std
from .output_models import FocusedModel, OutputModel, StudyModel

_MOST_DIAGONAL = 256  # outputs that each have a direction of error to themselves
_NEGLIGIBLE_ERROR = 0.02
_LEAST_NOISE = 0.5  # the noise's std over the left-out error


class Errors(NamedTuple):
    """Factors, (r, k), of two covariances of f's result about its prediction."""

    emulator: Array  # at a leverage of one
    noise: Array  # the simulator's own
    independent: Array  # (k,): the std of a part of both that the outputs do not share


def columns_of_draws(measure: Measure) -> tuple[Mask, Mask]:
    """The columns of any `Draws`, and those of them that follow from its seed."""
    every, hidden = np.zeros((2, measure.dim), bool)
    for block, columns in measure.parts():
        if isinstance(block, Streams):
            every[columns] = True
            hidden[columns] = block.simplified(np.empty((0, block.dim)))[0].hidden
    return every, hidden


def sampled_inputs(measure: Measure) -> Mask:
    """The inputs that have a posterior: those that vary, and that the emulator sees."""
    return np.asarray(measure.free & ~measure.hidden & ~columns_of_draws(measure)[1])


def with_randomness_as_noise(fit: JointFit) -> JointFit:
    """The likelihood needs the noise of a run, so no seed or hidden draw may explain it away.

    The slowest coefficients of `Draws` stay, and are integrated out with the other inputs.
    """
    measure = fit.table.measure
    if (hidden := columns_of_draws(measure)[1]).any():
        unrelated = measure.values(np.random.default_rng(0).standard_normal(fit.table.x.shape))
        fit = fit._refitted(replace(fit.table, x=np.where(hidden, unrelated, fit.table.x)))
    return fit.with_seeds_as_noise


class Surrogate:
    """Some outputs of f, by whichever model predicts the likeliest runs best.

    Parameters
    ----------
    fit
        The study's model, with f's randomness as noise.
    columns : (k,)
        The outputs.
    ranking : (runs,)
        The runs, likeliest first.
    """

    def __init__(self, fit: JointFit, columns: Indices, ranking: Indices) -> None:
        self.fit = fit
        self.columns = columns
        self.ranking = ranking
        self.near = ranking[: max(len(ranking) // 3, 12)]
        self.measure = fit.runs.measure
        self.free = sampled_inputs(self.measure)
        self.y = fit.runs.y[:, columns]
        self.model: OutputModel = StudyModel(fit, columns)
        # A weight on the near runs would select their noise, where f has any.
        if not (self.measure.layout.random or self._is_precise()):
            focused = FocusedModel(fit, columns, ranking, len(self.near))
            if focused.improves_on(self.model, self.near):
                self.model = focused

    def _is_precise(self) -> bool:
        """Whether the model's error at the likeliest runs is negligible beside their spread."""
        offsets = self.y[self.near] - self.y[self.ranking[0]]
        errors = root_mean_square(self.model.residuals[self.near])
        return (
            bool((errors <= _NEGLIGIBLE_ERROR * np.median(np.abs(offsets), axis=0)).all())
            or not self.model.gp
        )

    def points(self, scores: Array) -> Target:
        """The inputs of f, from the scores of those that are sampled, (n, d)."""
        whole = np.zeros((len(scores), len(self.free)))
        whole[:, self.free] = np.clip(scores, -MAX_SCORE, MAX_SCORE)
        return Target(np.empty((1, 0)), self.measure).nodes(np.zeros(len(scores), np.intp), whole)

    def mean(self, points: Target) -> Array:
        return np.asarray(np.clip(self.model.mean(points), *self.fit.bounds[:, self.columns]))

    def leverage(self, points: Target) -> Array:
        """The factor, (n,), on the emulator's error at each point."""
        if (gp := self.model.gp) is None:
            return np.ones(points.count)
        return np.asarray(FACTORS.rough_std * gp.pointwise_std(points)[:, 0])

    @cached_property
    def _left_out_leverage(self) -> Array:
        """The std that the process expects of each run's left-out error."""
        if (gp := self.model.gp) is None:
            return np.ones(len(self.y))
        squares = gp.process.squared_standardised_residuals
        if squares is None or len(gp.runs) != len(self.y):
            return np.full(len(self.y), gp.left_out_error.mean())
        return np.asarray(np.sqrt(np.mean(gp.process.residuals**2, axis=1) / squares) + 1e-12)

    @property
    def typical_leverage(self) -> float:
        """The leverage at the likeliest runs, had they not been made."""
        return float(FACTORS.rough_std * np.median(self._left_out_leverage[self.ranking[:6]]))

    @cached_property
    def errors(self) -> Errors:
        """The covariances, from the left-out errors of the likeliest runs."""
        count, outputs = len(self.near), len(self.columns)
        residuals = self.model.residuals[self.near] / np.sqrt(count)
        ratio = self.model.noise_ratio
        share = np.minimum(ratio, 1) * (ratio > _LEAST_NOISE)
        standard = residuals / self._left_out_leverage[self.near, None]
        # Few runs span few directions, so the covariance is shrunk towards its diagonal.
        shrinkage = min(outputs / (2 * count), 0.3) * (outputs > 1)
        independent = np.sqrt(shrinkage * count) * root_mean_square(residuals * share)
        if outputs <= _MOST_DIAGONAL:
            diagonal = np.diag(np.sqrt(shrinkage * count) * root_mean_square(standard))
            standard = np.vstack([standard, diagonal])
        noise = np.sqrt(1 - shrinkage) * residuals * share
        return Errors(standard, noise, independent + self.model.truncation)

    def error_paths(self, points: Target, count: int) -> Array:
        """`count` sample paths of the emulator's error, (count, n, k), with that covariance."""
        factor = self.errors.emulator
        fields = np.random.default_rng(0).standard_normal((PATHS, 1))
        if gp := self.model.gp:
            fields = with_std(gp.predict(points).paths()[..., 0], np.ones(1))
        each = np.stack([decorrelated(fields, row)[:count] for row in range(len(factor))], axis=2)
        return np.asarray(self.leverage(points)[:, None] * (each @ factor))
