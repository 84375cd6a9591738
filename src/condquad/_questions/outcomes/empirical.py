"""The distribution of one output over reweighted draws, with their Monte Carlo error."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from ..._measures.importance import Importance
from ..._quadrature.importance import RowSampling
from ..._types import Array
from ..._uncertainty.intervals import AT_95, RADII
from ..._uncertainty.sources import Source
from ..._uncertainty.uncertain import Uncertain, stack
from .errors import UNSEEN_RUNS, as_probits, holds_for, quantile_within, scaled, shown_levels
from .events import Event


class WeightedEmpirical:
    def __init__(self, rows: RowSampling, y: Array, theta: Array) -> None:
        self._rows = rows
        self._y = y
        self._theta = theta
        self._order = np.argsort(y)
        self._counts = np.array([rows.importance(at).effective for at in theta])

    def _mean(self, values: Callable[[Array], Array], least: float = 0.0) -> Uncertain:
        """The mean of `values(θ)`, (n, t), whose error is that of `least` draws or more."""
        shared = self._rows.importance
        # A sampler tells its weights of the autocorrelation, so each needs its own.
        importance = Importance(shared.ratios, shared.count, shared.theta, shared.span)
        rows = RowSampling(importance, values, False, self._rows.key)
        mean, loadings = rows.predict(self._theta)
        unseen = np.broadcast_to(least / self._counts[:, None], mean.shape)
        loadings[-1] = np.hypot(loadings[-1], unseen)
        return Uncertain.linear(mean, loadings, rows.key, Source.ROWS)

    def _quantiles(self, theta: Array, levels: Array) -> Array:
        below = np.cumsum(self._rows.importance(theta).smooth[self._order])
        return np.asarray(self._y[self._order[np.searchsorted(below[:-1], levels - 1e-12)]])

    def probits(self, event: Event) -> Uncertain:
        holds = holds_for(event, self._y).T.astype(float)
        chance = self._mean(lambda _: holds, UNSEEN_RUNS / RADII[AT_95])
        return as_probits(self._rows.opened(chance, self._theta))

    def quantiles(self, levels: Array) -> Uncertain:
        """Quantiles with Woodruff's intervals, whose ends are quantiles at the level's own ends."""

        def exceeds(theta: Array) -> Array:
            return (self._y[:, None] > self._quantiles(theta, levels)).astype(float)

        error = self._mean(exceeds, 1.0)
        parts = []
        for row, (theta, count) in enumerate(zip(self._theta, self._counts, strict=True)):
            shown = shown_levels(levels, count)
            # Next to an atom, the draws above the quantile are too few to show the error.
            binomial = np.sqrt(shown * (1 - shown) / count)
            reach = np.outer(RADII, np.maximum(error.std[row], binomial))
            low = self._quantiles(theta, shown - reach)
            high = self._quantiles(theta, shown + reach)
            mean = self._quantiles(theta, levels)
            parts.append(quantile_within(error[row], mean, low, high, levels, count))
        return self._rows.opened(stack(parts), self._theta)

    def stds(self) -> Uncertain:
        unit = np.ptp(self._y) or 1.0
        y = (self._y[:, None] - self._y[0]) / unit
        variance = self._mean(lambda at: (y - self._rows.importance(at).smooth @ y) ** 2)
        std = np.sqrt(variance.mean)
        error = scaled(variance, unit / (2 * np.where(std > 0, std, 1)))
        return self._rows.opened(replace(error, mean=unit * std), self._theta)
