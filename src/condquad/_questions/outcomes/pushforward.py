"""The distribution of outputs that follow from x: that of x, pushed through the emulator."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ..._checks.fit_view import View
from ..._checks.heavy_tails import lacks_variance
from ..._quadrature.expectation import Expectation
from ..._types import Array, Indices
from ..._uncertainty.paths import root_mean_square
from ..._uncertainty.sources import Source, key_of
from ..._uncertainty.uncertain import Uncertain, add, stack
from ..at_theta import AtTheta
from ..over_theta import OverTheta
from ..statistics import Sample, Statistic, quantile
from .errors import UNSEEN_RUNS, as_probits, quantile_within
from .events import Event
from .tail_model import TailModel
from .tail_probability import Chances
from .tail_probability import quantiles as tail_quantiles

_FINEST_LEVEL = 1e-5  # that a sample of x resolves
_CHECKED = 8  # outputs whose tails are looked at, and stand for any others


@dataclass(frozen=True)
class Pushforward:
    """The distribution of many outputs, by randomised QMC. Results are (m, T, columns)."""

    view: View
    f: Expectation
    columns: Indices
    ends: Array  # (2, k): the extremes of the runs
    theta: Array

    def _over_x(self, statistic: Statistic, rarity: float = 0.5) -> Uncertain:
        rounding = 1e-12 * np.ptp(self.ends, axis=0)

        def of_results(sample: Sample) -> Any:
            values = sample.values
            for end in self.ends:  # a floor that the model has learned, but for rounding
                values = np.where(np.abs(values - end) <= rounding, end, values)
            return statistic(sample._replace(values=values))

        places = (AtTheta(self.view, at) for at in self.theta[:, None])
        each = [OverTheta(self.f, of_results, at.points)(at.measure, rarity) for at in places]
        return stack(each)[..., self.columns]

    def probits(self, event: Event) -> Uncertain:
        def chance(sample: Sample) -> Any:
            values = np.tile(sample.values, (len(event.above), 1, 1))
            return (event.margins(values, np.ones(1)) > 0).swapaxes(1, 2) @ sample.weights

        value = self._over_x(chance)
        unsampled = np.full((1, *value.shape), 2.0 ** (-12 if self.view.fit.runs.x.size else -40))
        key = key_of(self.f.key, "between the values of x")
        error = Uncertain.linear(0 * value.mean, unsampled, key, Source.INTEGRATION)
        return as_probits(add(value, error))

    def quantiles(self, levels: Array) -> Uncertain:
        resolved = np.clip(levels, _FINEST_LEVEL, 1 - _FINEST_LEVEL)
        rarity = float(np.minimum(resolved, 1 - resolved).min())
        value = self._over_x(quantile(np.asarray, resolved), rarity)
        if (resolved == levels).all():
            return value
        low, high = value.mean + value.offsets * np.reshape([-1, 1], (2, 1, 1, 1, 1))
        count = UNSEEN_RUNS / _FINEST_LEVEL
        return quantile_within(value, value.mean, low, high, levels[:, None], count)

    def stds(self) -> Uncertain:
        def std(sample: Sample) -> Any:
            deviations = sample.values - sample.weights @ sample.values
            return root_mean_square(deviations * np.sqrt(len(deviations) * sample.weights)[:, None])

        heavy = [
            bool(self.view.fit.runs.x.size) and lacks_variance(self.view, j)
            for j in self.columns[:_CHECKED]
        ]
        above = np.resize(heavy, len(self.columns)) if len(self.columns) <= _CHECKED else any(heavy)
        return self._over_x(std).opened(np.array([False, True])[:, None, None] & above)[:, None]


@dataclass(frozen=True)
class TailPushforward:
    """The tails of one output, by an importance sample for each θ and limit or level."""

    view: View
    column: int
    theta: Array

    def _pairs(self, count: int) -> tuple[Array, Indices]:
        return self.theta.repeat(count, axis=0), np.tile(np.arange(count), len(self.theta))

    def probits(self, event: Event) -> Uncertain:
        model = TailModel(self.view, np.array([self.column]), event)
        theta, rows = self._pairs(len(event.above))
        effort = 0.25 if self.view.fit.space.draft else 1.0
        return Chances(model, theta, event.take(rows), effort).probits()

    def quantiles(self, levels: Array) -> Uncertain:
        model = TailModel(self.view, np.array([self.column]))
        theta, rows = self._pairs(len(levels))
        return tail_quantiles(model, theta, levels[rows]).within(*model.ends[:, 0])
