"""The options' effects and costs over the inputs: from a table's rows, or from a model of f."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Protocol

import numpy as np

from ..._estimates.diagnostics import Diagnostics
from ..._measures.conditional import Conditional
from ..._measures.measure import Measure
from ..._measures.sobol import sobol_scores
from ..._quadrature.expectation import Expectation
from ..._questions import statistics
from ..._questions.over_theta import OverTheta
from ..._results.posterior import Posterior
from ..._types import Array
from ..._uncertainty.intervals import RADII
from ..._uncertainty.sources import Source, key_of
from ..._uncertainty.uncertain import Uncertain, concatenate, stack
from .decision import Decision, choices, with_rival, with_unseen_wins
from .modelled import decision_of, given_inputs
from .outcome_tables import Outcomes

_BLOCK = 2**20  # numbers at a time
_ROUNDING = 16  # units in the last place that a few sums can lose
_MOST_DRAWS = 2**15  # which give a chance to about 0.001
_DRAWS = 4096  # of a model: those that are plotted, and the fewest that a chance rests on


class Appraisal(Protocol):
    """There are 2k quantities: the effects of k options, and then their costs."""

    @property
    def diagnostics(self) -> Diagnostics | None:
        """The model's diagnostics, if there is a model."""

    @property
    def draws(self) -> Array:
        """Draws of the effects and then the costs, (n, 2k)."""

    def mean(self, weights: Array) -> Uncertain:
        """The means of r weighted sums of the quantities, from weights (r, 2k)."""

    def quantiles(self, levels: Array) -> Uncertain:
        """Quantiles of the effects and then the costs, (levels, 2k)."""

    def chances(self, prices: Array) -> Uncertain:
        """Each option's chance of having the greatest net benefit, (prices, k)."""


@dataclass(frozen=True)
class FromRows:
    """An appraisal from the rows of a table, with their sampling error."""

    outcomes: Outcomes
    diagnostics = None

    @cached_property
    def draws(self) -> Array:
        return np.hstack(list(map(with_rival, self.outcomes.tables)))

    def mean(self, weights: Array) -> Uncertain:
        step = max(_BLOCK // len(self.draws), 1)
        blocks = (weights[start : start + step] for start in range(0, len(weights), step))
        return concatenate(list(map(self._mean, blocks)))

    def _mean(self, weights: Array) -> Uncertain:
        """A sum that varies only by rounding, as a fixed extra cost does, is a constant."""
        sums = weights @ self.draws.T
        rounding = _ROUNDING * np.spacing(np.abs(weights) @ self._largest)
        constants = np.zeros(len(sums))
        for row in np.flatnonzero(np.ptp(sums, axis=1) <= rounding):
            constants[row] = round(float(sums[row, 0]), -int(np.ceil(np.log10(rounding[row]))))
            sums[row] = 0
        value = self.outcomes.mean_of(sums)
        return replace(value, mean=value.mean + constants)

    @cached_property
    def _largest(self) -> Array:
        return np.asarray(np.abs(self.draws).max(axis=0))

    def quantiles(self, levels: Array) -> Uncertain:
        columns = np.sort(self.draws, axis=0).T
        pairs = ((level, j) for level in levels.tolist() for j in range(len(columns)))
        each = [self._quantile(level, self.draws[:, j], columns[j]) for level, j in pairs]
        return stack(each).reshape((len(levels), -1))

    def _quantile(self, level: float, column: Array, ordered: Array) -> Uncertain:
        """Woodruff's interval: that of the share of rows below it, read off the ordered rows."""
        value = np.asarray(np.quantile(ordered, level))
        if ordered[0] == ordered[-1]:
            return Uncertain.exact(value)
        count = len(ordered)
        share = self.outcomes.mean_of((column <= value)[None].astype(float)).std[0]
        share = max(share, np.sqrt(level * (1 - level) / count))
        sides = np.array([[-1.0], [1.0]])
        ranks = count * (level + sides * share * RADII) + (sides + 1) / 2
        ends = np.interp(ranks, np.arange(count) + 1, ordered, -np.inf, np.inf)
        key = key_of(column, np.array(level))
        error = Uncertain.independent(value, np.ones(()), key, Source.ROWS)
        return error.with_offsets(np.maximum(sides * (ends - value), 0))

    def chances(self, prices: Array) -> Uncertain:
        return replace(self.outcomes, prices=prices).chances()


class FromModel:
    """An appraisal from a model of f, with its error."""

    def __init__(self, posterior: Posterior, joint: Measure, prices: Array) -> None:
        self.diagnostics = posterior.diagnostics
        self._fit = fit = posterior._fit
        self._inputs = Conditional(joint, np.arange(joint.dim))
        means = fit.expectation.predict(np.empty((1, 0)))[0]
        decision, used = decision_of(fit, prices)
        options = len(decision.costs)
        loadings = np.zeros((2, options, fit.outputs.dim))
        loadings[..., used] = decision.effects, decision.costs
        if fit.outputs.dim > 2:
            # Those give differences. The level comes from the option that is best known.
            for table, start in zip(loadings, (0, fit.outputs.dim // 2), strict=True):
                anchor = int(means.std[start : start + options].argmin())
                table -= table[anchor].copy()
                table[:, start + anchor] += 1
        self._used = np.flatnonzero(loadings.any(axis=(0, 1)))
        self._loadings = np.vstack(list(loadings))[:, self._used]
        self._means = means[self._used]

    @cached_property
    def _f(self) -> Expectation:
        f = given_inputs(self._fit, self._used, self._inputs)
        return replace(f, most_points=min(f.most_points, _MOST_DRAWS))

    @cached_property
    def draws(self) -> Array:
        joint = self._inputs.theta_measure
        x = joint.values(sobol_scores(joint.dim, 0, _DRAWS, 0))
        return np.asarray(self._f.mean(x) @ self._loadings.T)

    def mean(self, weights: Array) -> Uncertain:
        loadings = (weights @ self._loadings).T
        return self._means.through(self._means.mean @ loadings, lambda paths: paths @ loadings)

    def quantiles(self, levels: Array) -> Uncertain:
        statistic = statistics.quantile(lambda values: values @ self._loadings.T, levels)
        return OverTheta(self._f, statistic)(self._inputs.theta_measure, levels.min())

    def chances(self, prices: Array) -> Uncertain:
        effects, costs = np.vsplit(self._loadings, 2)
        decision = Decision(effects, costs, prices)

        def wins(sample: statistics.Sample) -> Array:
            each = (loading @ sample.values.T for loading in decision.loadings(len(sample.values)))
            return np.concatenate([choices(benefit) @ sample.weights for benefit in each])

        return with_unseen_wins(OverTheta(self._f, wins)(self._inputs.theta_measure), _DRAWS)
