"""The distribution of f's result at a θ, by the model that suits each output."""

from collections.abc import Callable
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np

from .._measures.family import Family
from .._measures.importance import Importance
from .._threads import one_thread
from .._types import Array, Indices
from .._uncertainty.arithmetic import add
from .._uncertainty.paths import root_mean_square
from .._uncertainty.sources import Source, key_of
from .._uncertainty.uncertain import Uncertain, concatenate, reach_of, stack
from .distribution_regression import DistributionRegression
from .events import Event
from .noisy_spread import Inputs, NoisySpread
from .over_theta import OverTheta
from .reweighted_spread import ReweightedSpread
from .spread_errors import UNSEEN_RUNS, as_probits, quantile_within
from .statistics import Sample, Statistic, quantile
from .two_valued_spread import TwoValuedSpread
from .view import View

_MOST_RUNS = 8192  # from which the distribution of noise is learned
_FEW_OUTPUTS = 8  # beyond which each gets fewer candidate models
_FINEST_LEVEL = 1e-5  # that a sample of x resolves

OfOneOutput: TypeAlias = NoisySpread | TwoValuedSpread | ReweightedSpread


class Spread:
    """Reweighted draws are their own distribution, and that of two values follows from the mean.

    Other noisy outputs get a distribution regression. Without noise, the emulator is sampled.
    """

    def __init__(self, view: View) -> None:
        fit = view.fit
        self._view = view
        self._reweighted = isinstance(fit.family, Importance)
        has_runs = isinstance(fit.family, Family) and fit.runs.theta.size + fit.runs.x.size
        if not (self._reweighted or has_runs):
            raise TypeError("outcome needs the runs themselves, with x and x_dist or with theta.")
        self._y = y = fit.table.y[:, view.columns]
        self._models: dict[int, DistributionRegression] = {}
        self._f = view.expectation
        if fit.runs.x.size:
            fit = fit.emulated.with_seeds_as_noise
            self._f = view.selected(fit.pointwise)
        self._fit = fit
        self._ends = np.array([y.min(axis=0), y.max(axis=0)])
        scale = fit.terms.scale[view.columns]
        noise, left_out = (each[view.columns] for each in fit.noise_and_left_out_error())
        self._noise = scale * noise * (noise > np.maximum(0.3 * left_out, 1e-12))
        self._two_valued = (y == self._ends[:, None]).any(axis=0).all(axis=0) & (scale > 0)

    @cached_property
    def _sample(self) -> tuple[Array, Array, Array, Array]:
        """Points, results, fitted means and residuals of runs at the true level, shuffled."""
        fit = self._fit
        columns = self._view.columns
        left_out = fit.left_out_errors()
        each_left_out = bool(fit.runs.x.size) and len(left_out) == len(fit.runs) == len(fit.table)
        runs = fit.runs if each_left_out else fit.table
        rows = np.random.default_rng(0).permutation(len(runs))
        if fidelity := runs.measure.fidelity:
            rows = rows[fidelity.levels(runs.x[rows]) == fidelity.top]
        rows = rows[:_MOST_RUNS]
        points = self._f.targets.seen(runs.theta, runs.x)[rows]
        y = runs.y[rows][:, columns]
        means = self._f.mean(points)
        residuals = y - means
        if each_left_out and not any(shape for _, shape in runs.measure.layout.random):
            return points, y, means, left_out[rows][:, columns] * fit.terms.scale[columns]
        sizes = root_mean_square(residuals)
        # A fit follows its own runs a little.
        factors = np.clip(self._noise / np.where(sizes > 0, sizes, 1), 1, None)
        return points, y, means, residuals * (factors if len(runs) <= _MOST_RUNS else 1)

    def _model(self, column: int) -> DistributionRegression:
        if column not in self._models:
            points, y, means, residuals = self._sample
            layout = self._view.theta
            levels = layout.levels or (0,) * layout.dim
            lean = y.shape[1] > _FEW_OUTPUTS
            self._models[column] = DistributionRegression(
                points, y[:, column], means[:, column], residuals[:, column], levels, lean
            )
        return self._models[column]

    @one_thread()
    def _by_output(
        self,
        columns: Indices,
        theta: Array,
        ask: Callable[[OfOneOutput], Uncertain],
        without_noise: Callable[[], Uncertain],
    ) -> Uncertain:
        """`ask` gives (m, T), and `without_noise` (m, T, k)."""
        view = self._view
        learned = ((self._noise > 0) | self._two_valued | self._reweighted)[columns]
        inputs = Inputs(view, self._f, theta) if learned.any() and not self._reweighted else None

        def of(column: int) -> OfOneOutput:
            if inputs is None:
                assert view.whole.rows is not None
                return ReweightedSpread(view.whole.rows, self._y[:, column], theta)
            if self._two_valued[column]:
                return TwoValuedSpread(inputs.integral[:, [column]], self._ends[:, column])
            return NoisySpread(self._model(column), inputs, view, column)

        parts = [ask(of(column))[None] for column in columns[learned].tolist()]
        if not learned.all():
            rest = without_noise()[..., columns[~learned]]
            parts.append(rest.rearranged(lambda values: np.moveaxis(values, 2, 0)))
        order = np.argsort(np.r_[np.flatnonzero(learned), np.flatnonzero(~learned)])
        return concatenate(parts).rearranged(lambda values: np.moveaxis(values[order], 0, 2))

    def _over_x(self, theta: Array, statistic: Statistic, rarity: float = 0.5) -> Uncertain:
        """On the emulator, at each θ."""
        rounding = 1e-12 * np.ptp(self._ends, axis=0)

        def of_results(sample: Sample) -> Any:
            values = sample.values
            for end in self._ends:  # a floor that the model has learned, but for rounding
                values = np.where(np.abs(values - end) <= rounding, end, values)
            return statistic(sample._replace(values=values))

        def at_one(at: Array) -> Uncertain:
            measure, columns = self._view.whole.targets.target(at).averaged

            def place(x: Array) -> Array:
                return np.hstack([at.repeat(len(x), axis=0), x[:, np.argsort(columns)]])

            return OverTheta(self._f, of_results, place)(measure, rarity)

        return stack([at_one(at) for at in theta[:, None]])

    def probits(self, columns: Indices, theta: Array, event: Event) -> Uncertain:
        """Φ⁻¹ of the chance of each row of `event`, for these outputs: (m, rows, columns)."""

        def chance(sample: Sample) -> Any:
            values = np.tile(sample.values, (len(event.above), 1, 1))
            return (event.margins(values, np.ones(1)) > 0).swapaxes(1, 2) @ sample.weights

        def without_noise() -> Uncertain:
            value = self._over_x(theta, chance)
            unsampled = np.full((1, *value.shape), 2.0 ** (-12 if self._fit.runs.x.size else -40))
            key = key_of(self._f.key, "between the values of x")
            error = Uncertain.linear(0 * value.mean, unsampled, key, Source.INTEGRATION)
            return as_probits(add(value, error))

        return self._by_output(columns, theta, lambda one: one.probits(event), without_noise)

    def quantiles(self, columns: Indices, theta: Array, levels: Array) -> Uncertain:
        """(m, levels, columns)."""

        def without_noise() -> Uncertain:
            resolved = np.clip(levels, _FINEST_LEVEL, 1 - _FINEST_LEVEL)
            rarity = float(np.minimum(resolved, 1 - resolved).min())
            value = self._over_x(theta, quantile(np.asarray, resolved), rarity)
            if (resolved == levels).all():
                return value
            low, high = value.mean + reach_of(value) * np.reshape([-1, 1], (2, 1, 1, 1, 1))
            count = UNSEEN_RUNS / _FINEST_LEVEL
            return quantile_within(value, value.mean, low, high, levels[:, None], count)

        return self._by_output(columns, theta, lambda one: one.quantiles(levels), without_noise)

    def stds(self, theta: Array) -> Uncertain:
        """(m, k)."""

        def std(sample: Sample) -> Any:
            deviations = sample.values - sample.weights @ sample.values
            return root_mean_square(deviations * np.sqrt(len(deviations) * sample.weights)[:, None])

        def without_noise() -> Uncertain:
            return self._over_x(theta, std)[:, None]

        columns = np.arange(self._y.shape[1])
        return self._by_output(columns, theta, lambda one: one.stds(), without_noise)[:, 0]
