"""A weighted average of the few best models."""

import operator
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property, reduce

import numpy as np

from .._measures.target import Target, on_few_nodes
from .._types import Array
from .._uncertainty.prediction import Prediction
from .._uncertainty.sources import Source
from .candidates import Candidate
from .data import Data
from .emulator import Emulator, PlainGP
from .gp import GP, MAX_DENSE
from .search_space import SearchSpace
from .summary import FitSummary
from .transforms import PowerGP
from .weighing import weigh

_MANY_RUNS = 512


class Stack(Emulator):
    def __init__(
        self,
        members: Sequence[Emulator],
        control_slopes: Array | None = None,
        variances: Array | None = None,
    ) -> None:
        """`control_slopes`, (c, k), are those of the control variates taken off the runs.

        `variances`, (members, m), are those of some integrals, if it is integrals that are wanted.
        """
        self.members = members
        self._control_slopes = control_slopes
        weights = weigh(members, variances)
        self._best = members[int(weights.for_mean.argmax())]
        self._in_mean, self._in_spread = (
            {member: weight for member, weight in zip(members, each, strict=True) if weight}
            for each in weights
        )

    @classmethod
    def of(
        cls,
        runs: Data,
        candidates: list[Candidate],
        space: SearchSpace,
        control_slopes: Array | None = None,
    ) -> "Stack":
        dense = len(runs) <= MAX_DENSE and not candidates[0].binned
        if space.draft:
            candidates = candidates[:1]
        elif len(runs) > _MANY_RUNS and not candidates[0].binned:
            candidates = _best_and_one_alternative(candidates)
        return cls([conditioned(runs, each, space, dense) for each in candidates], control_slopes)

    def for_integrals(self, target: Target) -> Emulator:
        """A model may predict the runs better and yet be less sure of an integral."""
        members = [member.for_integrals(target) for member in self.members]
        variances = None
        if members[1:]:
            closed = all(member.integrates(target) for member in members)
            where = target if closed else on_few_nodes(target)
            variances = np.array([member.predict(where).variance.ravel() for member in members])
        return Stack(members, self._control_slopes, variances)

    @property
    def base_gp(self) -> GP:
        return self._best.base_gp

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

    def emphasis(self, points: Target) -> Array | None:
        return self._best.emphasis(points)

    def influence(self, target: Target) -> Array:
        return self._best.influence(target)

    def integrates(self, target: Target) -> bool:
        return all(member.integrates(target) for member in self._in_mean | self._in_spread)

    def control_effect(self, points: Target, draws: Mapping[int, Array]) -> Array:
        if self._control_slopes is None:
            pairs = self._in_mean.items()
            return np.asarray(sum(w * each.control_effect(points, draws) for each, w in pairs))
        runs = replace(Data.of_points(points), measure=self.base_gp.runs.measure)
        std = np.sqrt(self.base_gp.noise_shape(points.theta))
        return np.asarray(std[:, None] * (runs.controls(draws) @ self._control_slopes))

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
            between.append((each[member].mean - mean) * np.sqrt(weight * precision_weight))
        key = self.members[0].base_gp.key + 1
        return (within + Prediction.linear(Source.DISAGREEMENT, np.array(between), key)).with_mean(
            mean
        )

    @cached_property
    def _summary(self) -> FitSummary:
        summary = replace(self._best.summary(), residuals=self.residuals)
        if (weight := self._in_mean[self._best]) > 0.99:
            return summary
        model = f"{summary.model}, with weight {weight:.2f} in an average of models"
        return replace(summary, model=model)

    def summary(self) -> FitSummary:
        return self._summary


def conditioned(
    runs: Data, candidate: Candidate, space: SearchSpace, dense: bool = True
) -> Emulator:
    if candidate.output_power is None:
        return PlainGP(GP(runs, candidate, space, dense), space)
    return PowerGP(runs, candidate, space, dense)


def _best_and_one_alternative(candidates: list[Candidate]) -> list[Candidate]:
    """Each costs a pass over the runs, so the least like the best stands for all the others."""
    best, *others = candidates
    unlike = [candidate for candidate in others if candidate.family != best.family]
    return [best, *(unlike or others)[:1]]
