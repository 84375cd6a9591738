"""A weighted average of the few best Gaussian processes."""

import operator
from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property, reduce

import numpy as np

from .._measures.target import Target
from .._types import Array
from .._uncertainty.prediction import Prediction
from .._uncertainty.sources import Source
from .candidates import Candidate
from .data import Data
from .emulator import Emulator
from .gp import GP, MAX_DENSE
from .search_space import SearchSpace, skipped_proposers
from .summary import FitSummary

# No candidate is the true model, so likelihood ratios overstate the case for the best. They are
# tempered as if there were this many runs: a little for the mean, more for the spread.
_RUNS_FOR_MEAN = 64
_RUNS_FOR_SPREAD = 4


class Stack(Emulator):
    def __init__(
        self,
        runs: Data,
        candidates: list[Candidate],
        space: SearchSpace,
        control_slopes: Array | None = None,
    ) -> None:
        """`control_slopes`, (c, k), are those of the control variates taken off `runs`."""
        self._space = space
        self._control_slopes = control_slopes
        dense = len(runs) <= MAX_DENSE and not candidates[0].binned
        if len(runs) > MAX_DENSE and not candidates[0].binned:
            candidates = _best_and_one_alternative(candidates)
        jackknives = [candidate for candidate in candidates if candidate.jackknife]
        candidates = [candidate for candidate in candidates if not candidate.jackknife][:3]
        for_mean = _tempered(candidates, _RUNS_FOR_MEAN)
        for_spread = _tempered(candidates, _RUNS_FOR_SPREAD)
        kept = for_spread > (1e-3 if len(runs) <= 512 else 0.1)  # a large one is costly
        chosen = candidates[: kept.sum()] + jackknives
        self.members = [GP(runs, candidate, space, dense) for candidate in chosen]
        self.weights = np.r_[for_mean[kept] / for_mean[kept].sum(), [0.0] * len(jackknives)]
        halves = np.full(len(jackknives), 0.5)
        self._spread_weights = np.r_[for_spread[kept] / for_spread[kept].sum(), halves]

    @property
    def base_gp(self) -> GP:
        return self.members[0]

    def integrates(self, target: Target) -> bool:
        return all(member.kernel_means.exist(target) for member in self.members)

    def control_effect(self, points: Target, draws: Mapping[int, Array]) -> Array:
        if self._control_slopes is None:
            return np.zeros((1, 1))
        runs = replace(Data.of_points(points), measure=self.base_gp.runs.measure)
        std = np.sqrt(self.base_gp.noise_shape(points.theta))
        return np.asarray(std[:, None] * (runs.controls(draws) @ self._control_slopes))

    def mean(self, target: Target) -> Array:
        pairs = zip(self.weights, self.members, strict=True)
        means = [weight * member.mean(target) for weight, member in pairs if weight > 1e-16]
        return np.asarray(np.sum(means, axis=0))

    def predict(self, target: Target) -> Prediction:
        each = [member.predict(target) for member in self.members]
        means = np.array([prediction.mean for prediction in each])
        mean = np.tensordot(self.weights, means, 1)
        parts = []
        for weight, prediction in zip(self.weights, each, strict=True):
            part = prediction.scaled(np.sqrt(weight))
            # A slight member's paths would cost as much as the best's, and change nothing.
            parts.append(part if weight > 1e-3 else replace(part, paths=lambda: np.zeros(1)))
        within = reduce(operator.add, parts)
        if len(each) > 1:
            # A member that is much less sure than the average says little by differing from it.
            variances = np.array([prediction.variance for prediction in each])
            precision_weight = np.minimum(2 * within.variance / (variances + 1e-300), 1)
            weights = precision_weight * self._spread_weights[:, None, None]
            between = (means - mean) * np.sqrt(weights)
            within += Prediction.linear(Source.DISAGREEMENT, between, self.base_gp.key + 1)
        return within.with_mean(mean)

    @cached_property
    def _summary(self) -> FitSummary:
        best = self.base_gp
        model = best.candidate.describe(best.runs)
        if self.weights[0] < 0.99:
            model += f", with weight {self.weights[0]:.2f} in an average of models"
        skipped = {} if best.candidate.exact else skipped_proposers(best.runs, self._space)
        process = best.process
        return FitSummary(model, best.relevance(), process.noise, process.residuals, skipped)

    def summary(self) -> FitSummary:
        return self._summary


def _tempered(candidates: list[Candidate], runs: int) -> Array:
    best = candidates[0]
    deficits = np.array([candidate.value - best.value for candidate in candidates])
    return np.asarray(np.exp(-deficits / (1 + best.evidence / runs)))


def _best_and_one_alternative(candidates: list[Candidate]) -> list[Candidate]:
    """Each candidate costs a pass over the runs, so one stands for all the others."""
    others = [candidate for candidate in candidates[1:] if not candidate.jackknife]
    unlike = [candidate for candidate in others if candidate.scale != candidates[0].scale]
    return candidates[:1] + (unlike or others)[:1]
