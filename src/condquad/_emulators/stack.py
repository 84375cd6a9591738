"""A weighted average of the few best models."""

import operator
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property, reduce

import numpy as np

from .._measures.target import Target, on_few_nodes
from .._types import Array
from .._uncertainty.factors import FACTORS
from .._uncertainty.prediction import Prediction
from .._uncertainty.sources import Source
from .candidates import Candidate
from .data import Data
from .emulator import Emulator, PlainGP
from .gp import GP, MAX_DENSE
from .main_effects import with_main_effects
from .noise import denoised_runs, is_noisy, retuned
from .search_space import SearchSpace
from .summary import FitSummary
from .transforms import PowerGP
from .weighing import squared_errors, weigh

_MANY_RUNS = 512


class Stack(Emulator):
    """A model average, whose variance adds the spread between its members to their own."""

    def __init__(self, members: Sequence[Emulator], variances: Array | None = None) -> None:
        """`variances`, (members, m), are those of some integrals, if those are what is wanted."""
        self.members = members
        weights = weigh(members, variances)
        self._best = members[int(weights.for_mean.argmax())]
        self._in_mean, self._in_spread = (
            {member: weight for member, weight in zip(members, each, strict=True) if weight}
            for each in weights
        )

    @classmethod
    def of(cls, runs: Data, candidates: list[Candidate], space: SearchSpace) -> "Stack":
        dense = len(runs) <= MAX_DENSE and not candidates[0].binned
        if space.draft:
            candidates = candidates[:1]
        elif len(runs) > _MANY_RUNS and not candidates[0].binned:
            candidates = _best_and_one_alternative(candidates)
        members: list[Emulator] = []
        for candidate in (each for each in candidates if each.output_power is not None):
            members.append(PowerGP(runs, candidate, space, dense))
            if is_noisy(members[-1].base_gp):  # then they differ little, and each is costly
                break
        plain = [each for each in candidates if each.output_power is None]
        gps = [GP(runs, each, space, dense) for each in plain[:1]]
        if not (gps and (quieter := denoised_runs(gps[0]))):
            gps += [GP(runs, each, space, dense) for each in plain[1:]]
        elif quieter.noise_shape and len(runs) > _MANY_RUNS:
            # Where f varies most just where it is noisy, weights shrink that variation. With so
            # many runs the bias can outweigh the noise, so the alternative is to have no weights.
            weighted = GP(quieter, retuned(plain[0], quieter, space), space, dense)
            gps = [weighted, GP(replace(quieter, weights=None), plain[0], space, dense)]
        else:
            gps = [GP(quieter, retuned(each, quieter, space), space, dense) for each in plain]
        return cls(members + [PlainGP(with_main_effects(gp, space), space) for gp in gps])

    def for_integrals(self, target: Target) -> Emulator:
        """A model may predict the runs better and yet be less sure of an integral."""
        members = [member.for_integrals(target) for member in self.members]
        variances = None
        if members[1:]:
            closed = all(member.integrates(target) for member in members)
            where = target if closed else on_few_nodes(target)
            variances = squared_errors([member.predict(where) for member in members])
        return Stack(members, variances)

    @property
    def base_gp(self) -> GP:
        return self._best.base_gp

    @property
    def main_part(self) -> Emulator:
        return self._best if len(self._in_mean) > 1 else self

    @property
    def origin(self) -> float | None:
        return self._best.origin

    @property
    def has_limit(self) -> bool:
        return any(member.has_limit for member in self.members)

    @property
    def separable(self) -> bool:
        return all(member.separable for member in self._in_mean)

    @cached_property
    def residuals(self) -> Array:
        return np.asarray(sum(weight * each.residuals for each, weight in self._in_mean.items()))

    def in_closed_form(self, target: Target) -> Emulator | None:
        members = [each.in_closed_form(target) for each in self.members]
        kept = [each for each in members if each]
        return Stack(kept).for_integrals(target) if kept else None

    def rough_std(self, points: Target) -> Array:
        return self._best.rough_std(points)

    def uncensored_at(self, limits: Array) -> Emulator:
        """A model of a power of f takes its sign for granted, so it cannot say if that holds."""
        if self.is_censored:
            return next(each for each in self._in_mean if each.is_censored).uncensored_at(limits)
        members = [each.uncensored_at(limits) for each in self.members if each.spans(limits)]
        return Stack(members) if members and members != list(self.members) else self

    @property
    def is_censored(self) -> bool:
        return any(each.is_censored for each in self._in_mean)

    def acquisition_weights(self, points: Target) -> Array | None:
        """Every member's errors lie along a limit, if one has been found."""
        return next(
            (each for each in self.members if each.has_limit), self._best
        ).acquisition_weights(points)

    def influence(self, target: Target) -> Array:
        return self._best.influence(target)

    def integrates(self, target: Target) -> bool:
        return all(member.integrates(target) for member in self._in_mean | self._in_spread)

    def control_effect(self, points: Target, draws: Mapping[int, Array]) -> Array:
        return self._best.control_effect(points, draws)

    def noise(self, points: Target) -> Array:
        return self._best.noise(points)

    def mean(self, target: Target) -> Array:
        return np.asarray(sum(weight * each.mean(target) for each, weight in self._in_mean.items()))

    def predict(self, target: Target) -> Prediction:
        each = {member: member.predict(target) for member in self._in_mean | self._in_spread}
        if len(each) == 1:
            return each[self._best]
        mean = np.asarray(
            sum(weight * each[member].mean for member, weight in self._in_mean.items())
        )
        parts = (each[member].scaled(np.sqrt(weight)) for member, weight in self._in_mean.items())
        within = reduce(operator.add, parts)
        between = []
        for member, weight in self._in_spread.items():
            # A member that is much less sure than the average says little by differing from it.
            precision_weight = np.minimum(2 * within.variance / (each[member].variance + 1e-300), 1)
            between.append(
                (each[member].mean - mean)
                * np.sqrt(FACTORS.disagreement * weight * precision_weight)
            )
        key = self.members[0].base_gp.key + 1
        return (within + Prediction.linear(Source.DISAGREEMENT, np.array(between), key)).with_mean(
            mean
        )

    def _leader(self) -> tuple[Emulator, float]:
        """The best model and its weight, through any stack that is itself a member."""
        best, weight = self._best._leader() if isinstance(self._best, Stack) else (self._best, 1.0)
        return best, weight * self._in_mean[self._best]

    @cached_property
    def _summary(self) -> FitSummary:
        best, weight = self._leader()
        medians = [np.median(each.residuals**2, axis=0) for each in (self, *self.members)]
        summary = replace(
            best.summary(), residuals=self.residuals, least_median=np.min(medians, axis=0)
        )
        if weight > 0.99:
            return summary
        model = f"{summary.model}, with weight {weight:.2f} in an average of models"
        return replace(summary, model=model)

    def summary(self) -> FitSummary:
        return self._summary


def _best_and_one_alternative(candidates: list[Candidate]) -> list[Candidate]:
    """Each costs a pass over the runs, so the least like the best stands for all the others."""
    best, *others = candidates
    unlike = [candidate for candidate in others if candidate.family != best.family]
    return [best, *(unlike or others)[:1]]
