"""The one rule that gives candidate models their weights, and the average that follows."""

import operator
from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np

from .._types import Array
from .._uncertainty.prediction import Prediction
from .._uncertainty.sources import Source


@dataclass(frozen=True)
class Weighing:
    """Each member's weight in the mean, and in the spread between members."""

    for_mean: Array
    for_spread: Array
    key: int

    def kept(self, members: Sequence[Any]) -> tuple["Weighing", list[Any]]:
        """Without the members that count for nothing, which cost as much as any."""
        chosen = np.flatnonzero((self.for_mean > 0) | (self.for_spread > 0))
        weighing = Weighing(self.for_mean[chosen], self.for_spread[chosen], self.key)
        return weighing, [members[j] for j in chosen.tolist()]

    def mean(self, members: Sequence[Any], at: Any) -> Array:
        pairs = zip(self.for_mean, members, strict=True)
        return np.asarray(sum(weight * member.mean(at) for weight, member in pairs if weight))

    def average(self, each: Sequence[Prediction]) -> Prediction:
        if len(each) == 1:
            return each[0]
        means = np.array([prediction.mean for prediction in each])
        mean = np.tensordot(self.for_mean, means, 1)
        pairs = zip(self.for_mean, each, strict=True)
        within = reduce(operator.add, (p.scaled(np.sqrt(weight)) for weight, p in pairs if weight))
        # A member that is much less sure than the average says little by differing from it.
        variances = np.array([prediction.variance for prediction in each])
        precision_weight = np.minimum(2 * within.variance / (variances + 1e-300), 1)
        between = (means - mean) * np.sqrt(precision_weight * self.for_spread[:, None, None])
        return (within + Prediction.linear(Source.DISAGREEMENT, between, self.key)).with_mean(mean)


def weigh(members: Sequence[Any], variances: Array | None, key: int) -> Weighing:
    jackknife = np.array([each.base_gp.candidate.jackknife for each in members])
    errors = np.log([np.mean(each.residuals**2) + 1e-300 for each in members])
    scores = errors
    if variances is not None:
        scores = (errors + np.log(variances + 1e-300).mean(axis=1)) / 2
    scores = np.where(jackknife, np.inf, scores)
    scores -= scores.min()
    for_mean = np.exp(-4 * scores)
    for_mean *= for_mean > 0.01
    for_spread = np.exp(-scores)
    for_spread *= for_spread > 0.02
    for_spread /= for_spread.sum()
    return Weighing(
        for_mean / for_mean.sum(), np.where(jackknife, 0.5 * for_mean[0], for_spread), key
    )
