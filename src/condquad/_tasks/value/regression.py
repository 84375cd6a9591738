"""The value of what is known in each row of a table, by regressing the outcomes on it."""

from collections.abc import Callable, Sequence
from functools import cached_property

import numpy as np

from ..._arrays.columns import Columns
from ..._arrays.layout import Layout
from ..._measures.family import Family, check_width
from ..._models.fitting import regress
from ..._models.two_stage.averages import autocorrelation_times
from ..._results.checks import diagnose
from ..._results.diagnostics import Diagnostics
from ..._results.expectation import Expectation
from ..._threads import one_thread
from ..._types import Array
from .controls import Controls
from .decision import Decision, choices, cost_of_doubt, over_best, unseen_gain

_DOUBTED_ROWS = 2048  # at which the regression's own error is looked up


class Regression:
    """E[y | known], and y less the noise that other columns explain."""

    def __init__(self, known: Columns, y: Array, outputs: Layout, controls: Controls) -> None:
        redundant = [column for column, _ in known.redundant()]
        self._columns = np.delete(np.arange(known.layout.dim), redundant)
        theta = known.select(self._columns)
        check_width(theta.layout.dim, known.argument)
        self.noise = controls.noise(known.values)
        self._theta = theta.values
        self.y = y - self.noise.values
        self._integral = None
        self.diagnostics: Diagnostics | None = None
        if theta.layout.dim and np.ptp(y, axis=0).any():
            # What is left of an outcome that the other columns explain in full is rounding error.
            flat = np.ptp(self.y, axis=0) < 1e-10 * np.ptp(y, axis=0)
            self.y = np.where(flat, y.mean(axis=0), self.y)
        if theta.layout.dim and np.ptp(self.y, axis=0).any():
            model = regress(theta.values, self.y, outputs)
            self._integral = Expectation(model, Family(None, theta.layout, theta.values[:1]))
            self.diagnostics = diagnose(model, theta.layout, [], [], options=True)

    def __call__(self, known: Array) -> Array:
        if not self._integral:
            return np.tile(self.y.mean(axis=0), (len(known), 1))
        if len(self._columns) > 1:
            return self._integral.mean(known[:, self._columns])
        distinct, at = np.unique(known[:, self._columns[0]], return_inverse=True)
        return self._integral.mean(distinct[:, None])[at]

    @cached_property
    def _marginals(self) -> tuple[Array, Array]:
        if not self._integral:
            return self.y.mean(axis=0)[None], 0 * self.y[:1]
        rows = np.random.default_rng(0).permutation(len(self._theta))[:_DOUBTED_ROWS]
        return self._integral.marginals(self._theta[rows])

    def doubt(self, loadings: Array) -> Array:
        """What its own error may do to a gain, for each price."""
        mean, std = self._marginals
        unit = np.abs(loadings).max() * std.max() or 1.0
        variance = (loadings * (std.max() / unit)) ** 2 @ (std.T / (std.max() or 1)) ** 2
        return np.asarray(unit * cost_of_doubt(loadings @ mean.T / unit, variance))


def sampling_error(in_order: bool) -> Callable[[Array], Array]:
    """The std of the mean of each row. Unless they were sorted, draws may come from a chain."""

    def std(draws: Array) -> Array:
        unit = np.abs(draws).max(axis=1, keepdims=True) + np.finfo(float).tiny
        time = autocorrelation_times([(draws / unit).T])[0] if in_order else 1.0
        return np.asarray(
            unit[:, 0] * (draws / unit).std(axis=1, ddof=1) * np.sqrt(time / draws.shape[1])
        )

    return std


def _covariance_root(table: Array) -> Array:
    return np.array(np.linalg.qr((table - table.mean(axis=0)) / np.sqrt(len(table)), "r")).T


@one_thread()
def value_in_table(
    decision: Decision,
    y: Array,
    regression: Regression | None,
    fits: Sequence[Array],
    error: Callable[[Array], Array],
) -> tuple[Array, Array]:
    """The value and its std at each price, where choices go by `fits`, each (n, m).

    One fit is valued by its own gain. With several, from fresh trials, their choices are scored
    on y. The sampling error comes from each row's influence on that score.
    """
    overall = y.mean(axis=0)
    actual = np.ascontiguousarray((regression.y if regression else y).T)
    columns = [np.ascontiguousarray(fit.T) for fit in fits]
    found = []
    roots = [_covariance_root(y) / np.sqrt(len(y)), _covariance_root(fits[0])]
    for loadings in decision.loadings(len(y)):
        own = over_best(loadings, overall if fits[1:] else fits[0].mean(axis=0))
        first = own @ columns[0]
        chosen = sum((choices(own @ fit) for fit in columns[1:]), choices(first)) / len(fits)
        gains = (chosen * (own @ actual)).sum(axis=1)
        value = np.maximum((gains if fits[1:] else first.max(axis=1)).mean(axis=1), 0)
        doubt = unseen_gain(first)
        if regression:
            gains += regression.noise.influence(own, chosen)
            doubt = np.hypot(doubt, regression.doubt(loadings))
            # Were the options level after all, even a slight effect would have some value.
            level, slight = (np.hypot.reduce(own @ root, axis=2) for root in roots)
            unit = level.max() or 1.0
            tie = cost_of_doubt((own @ overall / unit)[..., None], (level[..., None] / unit) ** 2)
            doubt = np.hypot(doubt, np.minimum(unit * tie / 2, 0.4 * slight.max(axis=1)))
        found.append([value, np.hypot(error(gains), doubt)])
    value, std = np.hstack(found)
    return value, std
