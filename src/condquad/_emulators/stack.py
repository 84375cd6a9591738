"""A weighted average of the few best models."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from .._measures.target import Target
from .._types import Array
from .._uncertainty.prediction import Prediction
from .candidates import Candidate
from .data import Data
from .emulator import Emulator, PlainGP
from .gp import GP, MAX_DENSE
from .search_space import SearchSpace
from .summary import FitSummary
from .transforms import PowerGP
from .weighing import Weighing, weigh

_MANY_RUNS = 512


class Stack(Emulator):
    def __init__(self, members: Sequence[Emulator], control_slopes: Array | None = None) -> None:
        """`control_slopes`, (c, k), are those of the control variates taken off the runs."""
        self._members = members
        self._control_slopes = control_slopes
        weighing = self.weighing()
        self._best = members[int(weighing.for_mean.argmax())]
        self._weighing, self._weighed = weighing.kept(members)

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
            candidates = _best_and_one_alternative(candidates, dense)
        return cls([conditioned(runs, each, space, dense) for each in candidates], control_slopes)

    def members(self) -> Sequence[Emulator]:
        return self._members

    def weighing(self, variances: Array | None = None) -> Weighing:
        if len(self._members) == 1:
            return super().weighing()
        return weigh(self._members, variances, self._members[0].base_gp.key + 1)

    @property
    def base_gp(self) -> GP:
        return self._best.base_gp

    @property
    def origin(self) -> float | None:
        return self._best.origin

    @property
    def separable(self) -> bool:
        return all(member.separable for member in self._weighed)

    @cached_property
    def residuals(self) -> Array:
        each = [member.residuals for member in self._weighed]
        return np.tensordot(self._weighing.for_mean, each, 1)

    def emphasis(self, points: Target) -> Array | None:
        return self._best.emphasis(points)

    def influence(self, target: Target) -> Array:
        return self._best.influence(target)

    def integrates(self, target: Target) -> bool:
        return all(member.integrates(target) for member in self._weighed)

    def control_effect(self, points: Target, draws: Mapping[int, Array]) -> Array:
        if self._control_slopes is None:
            pairs = zip(self._weighing.for_mean, self._weighed, strict=True)
            return np.asarray(sum(w * each.control_effect(points, draws) for w, each in pairs))
        runs = replace(Data.of_points(points), measure=self.base_gp.runs.measure)
        std = np.sqrt(self.base_gp.noise_shape(points.theta))
        return np.asarray(std[:, None] * (runs.controls(draws) @ self._control_slopes))

    def mean(self, target: Target) -> Array:
        return self._weighing.mean(self._weighed, target)

    def predict(self, target: Target) -> Prediction:
        return self._weighing.average([member.predict(target) for member in self._weighed])

    @cached_property
    def _summary(self) -> FitSummary:
        summary = replace(self._best.summary(), residuals=self.residuals)
        if (weight := self._weighing.for_mean.max()) > 0.99:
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


def _best_and_one_alternative(candidates: list[Candidate], dense: bool) -> list[Candidate]:
    """Each costs a pass over the runs, so the least like the best stands for all the others."""
    best = candidates[0]
    others = [candidate for candidate in candidates[1:] if not candidate.jackknife]
    unlike = [candidate for candidate in others if candidate.family != best.family]
    jackknives = [candidate for candidate in candidates if candidate.jackknife and dense]
    return [best, *(unlike or others)[:1], *jackknives]
