"""The value of what is known in each row of a table, by regressing the outcomes on it."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from ..._arrays.columns import Columns
from ..._arrays.layout import Layout
from ..._checks.fit_checks import checked_view, diagnose
from ..._checks.fit_view import View
from ..._estimates.diagnostics import Diagnostics
from ..._measures.family import check_width
from ..._quadrature.fitting import regress
from ..._threads import one_thread
from ..._types import Array, Indices
from ..._uncertainty.sources import Source, key_of
from ..._uncertainty.uncertain import Uncertain, add, concatenate
from .controls import Controls
from .decision import Decision, choices, over_best, regret_of_errors, unseen_gain

_REGRET_ROWS = 2048  # at which the regression's own error is looked up


class Regression:
    """E[y | known], and y less the noise that other columns explain."""

    def __init__(
        self,
        known: Columns,
        y: Array,
        outputs: Layout,
        controls: Controls,
        reads: Callable[[Indices], bool] | None = None,
    ) -> None:
        redundant = [column for column, _ in known.redundant()]
        self._columns = np.delete(np.arange(known.layout.dim), redundant)
        theta = known.select(self._columns)
        check_width(theta.layout.dim, known.argument)
        self.noise = controls.noise(known.values, reads)
        self._theta = theta.values
        self.y = y - self.noise.values
        self._integral = None
        self.diagnostics: Diagnostics | None = None
        if theta.layout.dim and np.ptp(y, axis=0).any():
            # What is left of an outcome that the other columns explain in full is rounding error.
            flat = np.ptp(self.y, axis=0) < 1e-10 * np.ptp(y, axis=0)
            self.y = np.where(flat, y.mean(axis=0), self.y)
        if theta.layout.dim and np.ptp(self.y, axis=0).any():
            fit = regress(theta.values, self.y, outputs, theta.layout)
            view = checked_view(View.of(fit), options=True)
            self._integral = view.expectation
            self.diagnostics = diagnose(view)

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
        rows = np.random.default_rng(0).permutation(len(self._theta))[:_REGRET_ROWS]
        fitted = self._integral.predict(self._theta[rows])
        return fitted.mean, fitted.std

    def expected_regret(self, loadings: Array) -> Array:
        """What its own error may do to a gain, for each price."""
        mean, std = self._marginals
        unit = np.abs(loadings).max() * std.max() or 1.0
        variance = (loadings * (std.max() / unit)) ** 2 @ (std.T / (std.max() or 1)) ** 2
        return np.asarray(unit * regret_of_errors(loadings @ mean.T / unit, variance))


def _covariance_root(table: Array) -> Array:
    return np.array(np.linalg.qr((table - table.mean(axis=0)) / np.sqrt(len(table)), "r")).T


@one_thread()
def value_in_table(
    decision: Decision,
    y: Array,
    regression: Regression | None,
    fits: Sequence[Array],
    mean_of: Callable[[Array], Uncertain],
) -> Uncertain:
    """The value at each price, where choices go by `fits`, each (n, m).

    One fit is valued by its own gain. With several, from fresh trials, their choices are scored
    on y. The sampling error comes from each row's influence on that score.
    """
    overall = y.mean(axis=0)
    actual = np.ascontiguousarray((regression.y if regression else y).T)
    columns = [np.ascontiguousarray(fit.T) for fit in fits]
    values = []
    roots = [_covariance_root(y) / np.sqrt(len(y)), _covariance_root(fits[0])]
    for loadings in decision.loadings(len(y)):
        advantages = over_best(loadings, overall if fits[1:] else fits[0].mean(axis=0))
        first = advantages @ columns[0]
        chosen = sum((choices(advantages @ fit) for fit in columns[1:]), choices(first)) / len(fits)
        gains = (chosen * (advantages @ actual)).sum(axis=1)
        value = np.maximum((gains if fits[1:] else first.max(axis=1)).mean(axis=1), 0)
        regret = unseen_gain(first)
        if regression:
            gains += regression.noise.influence(advantages, chosen)
            regret = np.hypot(regret, regression.expected_regret(loadings))
            # Were the options level after all, even a slight effect would have some value.
            level, slight = (np.hypot.reduce(advantages @ root, axis=2) for root in roots)
            unit = level.max() or 1.0
            tie = regret_of_errors(
                (advantages @ overall / unit)[..., None], (level[..., None] / unit) ** 2
            )
            regret = np.hypot(regret, np.minimum(unit * tie / 2, 0.4 * slight.max(axis=1)))
        from_rows = mean_of(gains)
        key = key_of(*from_rows.keys, fits[0][:256])
        from_fit = Uncertain.linear(
            value, regret[None], key, Source.NOISE if regression else Source.UNSEEN
        )
        values.append(add(replace(from_rows, mean=0 * value), from_fit))
    return concatenate(values)
