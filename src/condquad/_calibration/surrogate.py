"""The fitted f as a function of the prior's normal scores, with the covariance of its error."""

from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from .._emulators.gp import GP
from .._measures.block import MAX_SCORE
from .._measures.measure import Measure
from .._measures.randomness import Streams
from .._measures.target import Target
from .._quadrature.fit import JointFit
from .._types import Array, Indices, Mask
from .._uncertainty.factors import FACTORS

_NEAR = 1 / 3  # of the runs: the likeliest, whose left-out errors give that covariance
_MOST_DIRECTIONS = 48
_MOST_DIAGONAL = 256  # outputs that each have a direction of error to themselves
_LEAST_NOISE = 0.5  # the noise's std over the left-out error


class Errors(NamedTuple):
    """Factors, (r, k), of two covariances of f's result about its prediction."""

    emulator: Array  # at a leverage of one
    noise: Array  # the simulator's own
    independent: Array  # (k,): the std of a part of both that the outputs do not share

    def principal_axes(
        self, leverage: float, columns: Indices, units: Array
    ) -> tuple[Array, Array, Array]:
        """Orthonormal directions, (k, r), and along each the variances of the two errors."""
        emulator = self.emulator[:, columns] / units
        noise = self.noise[:, columns] / units
        rows = np.linalg.svd(np.vstack([leverage * emulator, noise]), full_matrices=False)[2]
        axes = rows[:_MOST_DIRECTIONS].T
        return axes, ((emulator @ axes) ** 2).sum(axis=0), ((noise @ axes) ** 2).sum(axis=0)


def _of_draws(measure: Measure) -> tuple[Mask, Mask]:
    """The columns of any `Draws`, and those of them that follow from its seed."""
    every, hidden = np.zeros((2, measure.dim), bool)
    for block, columns in measure.parts():
        if isinstance(block, Streams):
            every[columns] = True
            hidden[columns] = block.simplified(np.empty((0, block.dim)))[0].hidden
    return every, hidden


def _with_randomness_as_noise(fit: JointFit) -> JointFit:
    """The likelihood needs the noise of a run, so no seed or hidden draw may explain it away.

    The slowest coefficients of `Draws` stay, and are integrated out with the other inputs.
    """
    measure = fit.table.measure
    if (hidden := _of_draws(measure)[1]).any():
        unrelated = measure.values(np.random.default_rng(0).standard_normal(fit.table.x.shape))
        fit = fit._refitted(replace(fit.table, x=np.where(hidden, unrelated, fit.table.x)))
    return fit.with_seeds_as_noise


class Surrogate:
    def __init__(self, fit: JointFit, columns: Indices) -> None:
        self.fit = fit = _with_randomness_as_noise(fit)
        self.columns = columns
        self.measure = fit.runs.measure
        self.random, hidden = _of_draws(self.measure)
        self.free = self.measure.free & ~self.measure.hidden & ~hidden
        self.terms = fit.terms.select(columns)
        self.y = fit.runs.y[:, columns]

    def points(self, scores: Array) -> Target:
        """From the scores of the inputs that vary, (n, d)."""
        whole = np.zeros((len(scores), len(self.free)))
        whole[:, self.free] = np.clip(scores, -MAX_SCORE, MAX_SCORE)
        return Target(np.empty((1, 0)), self.measure).nodes(np.zeros(len(scores), np.intp), whole)

    def completed(self, scores: Array, rng: np.random.Generator) -> Array:
        """The scores of every input. Those that the emulator does not see are drawn afresh."""
        whole = rng.standard_normal((len(scores), len(self.free)))
        whole[:, self.free] = np.clip(scores, -MAX_SCORE, MAX_SCORE)
        return whole

    def mean(self, points: Target) -> Array:
        values = self.terms.in_own_units(self.fit.terms_at(points, self.terms.used))
        return np.asarray(np.clip(values, *self.fit.bounds[:, self.columns]))

    @cached_property
    def _residuals(self) -> Array:
        residuals = self.fit.left_out_errors()[:, self.columns] * self.terms.scale
        return np.asarray(residuals if self.fit.emulators else 0 * self.y)

    @cached_property
    def _base_gp(self) -> GP | None:
        """The first process that is not exact. All have much the same shape of variance."""
        each = (
            emulator.base_gp
            for emulator, terms in zip(self.fit.emulators, self.terms.sets, strict=True)
            if np.isin(terms, self.terms.used).any()
        )
        return next((gp for gp in each if not gp.candidate.exact), None)

    def leverage(self, points: Target) -> Array:
        """(n,): by how much the emulator's error is scaled at each."""
        if self._base_gp is None:
            return np.ones(points.count)
        return np.asarray(FACTORS.rough_std * self._base_gp.pointwise_std(points)[:, 0])

    def _left_out_leverage(self) -> Array:
        """The std that the process expects of each run's left-out error."""
        if (gp := self._base_gp) is None or len(gp.runs) != len(self.y):
            return np.full(len(self.y), 1.0 if gp is None else gp.left_out_error.mean())
        if (squares := gp.process.squared_standardised_residuals) is None:
            return np.full(len(self.y), gp.left_out_error.mean())
        return np.asarray(np.sqrt(np.mean(gp.process.residuals**2, axis=1) / squares) + 1e-12)

    def left_out_leverage_near(self, likelihoods: Array) -> float:
        """A typical one at the likeliest runs, had they not been made."""
        best = np.argsort(-likelihoods)[:6]
        return float(FACTORS.rough_std * np.median(self._left_out_leverage()[best]))

    def errors(self, likelihoods: Array) -> Errors:
        """Near the runs with the highest of these log likelihoods, (runs,)."""
        count = max(int(_NEAR * len(self.y)), min(12, len(self.y)))
        near = np.argsort(-likelihoods)[:count]
        residuals = self._residuals[near] / np.sqrt(count)
        noise, left_out = (each[self.columns] for each in self.fit.noise_and_left_out_error())
        share = np.minimum(noise / (left_out + 1e-300), 1) * (noise > _LEAST_NOISE * left_out)
        standard = residuals / self._left_out_leverage()[near, None]
        # Few runs span few directions, so the covariance is shrunk towards its diagonal.
        shrinkage = min(len(self.columns) / (2 * count), 0.3) * (len(self.columns) > 1)
        independent = np.sqrt(shrinkage) * np.linalg.norm(residuals * share, axis=0)
        for basis in self.terms.bases:
            independent[basis.columns] += basis.loadings[-1] * self.terms.scale[basis.columns]
        if len(self.columns) <= _MOST_DIAGONAL:
            diagonal = np.diag(np.sqrt(shrinkage * (standard**2).sum(axis=0)))
            standard = np.vstack([standard, diagonal])
        return Errors(standard, np.sqrt(1 - shrinkage) * residuals * share, independent)
