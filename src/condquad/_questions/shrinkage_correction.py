"""Corrects a regression's shrinkage, by regressing results on leave-one-out predictions.

A fit to noisy rows shrinks towards their mean, and most where they are few and loud. That suits
each θ alone, but a risk measure reads the fit just where it is highest, and would inherit the bias.
"""

from dataclasses import dataclass

import numpy as np
from scipy import stats

from .._emulators.noise_model import is_audible
from .._quadrature.expectation import Expectation
from .._quadrature.integral import ClosedForm
from .._quadrature.random_function import RandomFunction
from .._types import Array
from .._uncertainty.sources import Source, key_of
from .._uncertainty.uncertain import Uncertain, add
from .arithmetic import Derived

_KNOTS = np.array([0, 0.004, 0.02, 0.1, 0.5, 0.9, 0.98, 0.996, 1])  # as shares of the rows
_FEWEST = 32  # rows beyond the outermost knots
_SIGNIFICANCE = 0.01


@dataclass(frozen=True)
class _Bias:
    """The mean residual, as a broken line in the fitted value."""

    knots: Array
    heights: Array
    loadings: Array  # (q, knots): the linear form of their error


def _hats(values: Array, knots: Array) -> Array:
    return np.column_stack([np.interp(values, knots, row) for row in np.eye(len(knots))])


def _bias(fitted: Array, residuals: Array) -> _Bias | None:
    """The regression's bias, or None if chance explains it. The noise may vary by row."""
    room = np.minimum(_KNOTS, 1 - _KNOTS) * len(fitted)
    knots = np.unique(np.quantile(fitted, _KNOTS[(room == 0) | (room >= _FEWEST)]))
    hats = _hats(fitted, knots)
    if len(knots) < 2 or np.linalg.matrix_rank(hats) < len(knots):
        return None
    influence = np.linalg.pinv(hats)
    heights = influence @ residuals
    leverage = np.minimum(np.einsum("kn,nk->n", influence, hats), 0.99)
    pulls = influence * (residuals - hats @ heights) / (1 - leverage)
    loadings = np.linalg.qr(pulls.T).R
    wald = np.sum(np.linalg.lstsq(loadings.T, heights)[0] ** 2)
    # The left-out values of a flat fit fall as the results rise, which says nothing of I.
    rises = knots[-1] + heights[-1] > knots[0] + heights[0]
    significant = wald > stats.chi2.isf(_SIGNIFICANCE, len(knots))
    return _Bias(knots, heights, loadings) if rises and significant else None


@dataclass(frozen=True, eq=False, kw_only=True)
class _Recalibrated(RandomFunction):
    whole: RandomFunction
    biases: dict[int, _Bias]  # by column

    def _shifts(self, fitted: Array) -> Array:
        shifts = np.zeros(fitted.shape)
        for column, bias in self.biases.items():
            shifts[:, column] = np.interp(fitted[:, column], bias.knots, bias.heights)
        return shifts

    def mean(self, theta: Array) -> Array:
        fitted = self.whole.mean(theta)
        return np.asarray(np.clip(fitted + self._shifts(fitted), *self.bounds))

    def predict(self, theta: Array) -> Uncertain:
        value = self.whole.predict(theta)
        loadings = np.zeros((len(_KNOTS), *value.shape))
        for column, bias in self.biases.items():
            hats = _hats(value.mean[:, column], bias.knots)
            loadings[: len(bias.knots), :, column] = bias.loadings @ hats.T
        key = key_of(self.key, "bias")
        shifts = Uncertain.linear(self._shifts(value.mean), loadings, key, Source.NOISE)
        return add(value, shifts).within(*self.bounds)


def recalibrated(function: RandomFunction) -> RandomFunction:
    """The same function, unless a regression on θ behind it is seen to be biased."""
    if isinstance(function, Derived):
        return function.with_leaves(recalibrated)
    if not isinstance(function, Expectation):
        return function
    terms = function.terms
    runs = terms.runs
    if runs.x.size or len(runs) < 2 * _FEWEST:
        return function
    biases = {}
    for number, integral in function.alone().integrals.items():
        if not isinstance(integral, ClosedForm):
            continue
        summary = integral.emulator.summary()
        each = zip(terms.sets[number], summary.residuals.T, summary.noise, strict=True)
        for term, residuals, noise in each:
            if len(residuals) != len(runs) or not is_audible(noise, residuals):
                continue
            for column in np.flatnonzero(terms.own_term == term).tolist():
                scale = terms.scale[column]
                fitted = terms.centre[column] + scale * (runs.y[:, term] - residuals)
                if bias := _bias(fitted, scale * residuals):
                    biases[column] = bias
    return _Recalibrated(whole=function, biases=biases, **function.facts()) if biases else function
