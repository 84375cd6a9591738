"""Plain averages of groups that are stratified in every input, as a rival to the joint model.

Where f jumps along many inputs no kernel resolves it, but such a group balances every jump.
"""

from dataclasses import replace

import numpy as np
from scipy import special

from .._gp.process import Prediction
from .._measures.measure import Target
from .._types import Array, Indices
from .candidates import FitCache, Kernels
from .data import Data
from .joint import FittedCandidate, Joint
from .surrogate import FitSummary, Surrogate
from .two_stage.stage_one import StageOne
from .two_stage.stage_two import TwoStage

GROUP = 16  # runs, with one in each sixteenth of every input
_FEWEST_GROUPS = 8  # whose scatter can show their error


def balanced_groups(runs: Data) -> list[Indices]:
    """The stratified groups of equal θ, if they hold most of the runs."""
    if (
        not runs.theta.size
        or runs.measure.by_value.any()
        or any(runs.levels)
        or (runs.group_sizes == GROUP).sum() < _FEWEST_GROUPS
    ):
        return []

    def stratified(rows: Indices) -> bool:
        cells = np.sort(np.floor(GROUP * special.ndtr(runs.scores[rows])), axis=0)
        return bool((np.arange(GROUP) == cells.T).all())

    groups = [rows for rows in runs.groups() if len(rows) == GROUP and stratified(rows)]
    return groups if len(groups) >= max(_FEWEST_GROUPS, len(runs) / (2 * GROUP)) else []


class Balanced(Surrogate):
    """The averages' regression on θ, blended with the joint model by their variances."""

    stage_one: StageOne | None = None

    def __init__(self, plain: Joint, runs: Data, groups: list[Indices]) -> None:
        self._plain = plain
        self.form = plain.form
        table = np.array(groups)
        mean = runs.y[table].mean(axis=1)
        theta = runs.theta[table[:, 0]]
        none = np.zeros((mean.shape[1], len(mean), 1))
        first = StageOne(theta, table[:, 0], mean, 0 * mean, none, True, plain.summary())
        self._averages = TwoStage(first, Kernels(), FitCache(), "")
        target = runs.typical_target()
        own, other = (np.median(m.predict(target, False).variance) for m in (self._averages, plain))
        self._share = float(other / (own + other))

    def leader(self) -> FittedCandidate:
        return self._plain.leader()

    def mean(self, target: Target) -> Array:
        share = 0 if target.pointwise else self._share
        return share * self._averages.mean(target) + (1 - share) * self._plain.mean(target)

    def predict(self, target: Target, pairs: bool) -> Prediction:
        if target.pointwise:
            return self._plain.predict(target, pairs)
        # The two rest on the same runs, so their variances are averaged and not pooled.
        own, other, share = (
            *(m.predict(target, pairs) for m in (self._averages, self._plain)),
            self._share,
        )
        return Prediction(
            share * own.mean + (1 - share) * other.mean,
            share * own.variance + (1 - share) * other.variance,
            lambda j: share * own.covariance(j) + (1 - share) * other.covariance(j),
        )

    def shifts(self, target: Target) -> Array:
        return self._plain.shifts(target)

    def summary(self) -> FitSummary:
        plain = self._plain.summary()
        return replace(
            plain, model=f"averages of groups, with weight {self._share:.2f}, and {plain.model}"
        )
