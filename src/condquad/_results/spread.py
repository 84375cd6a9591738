"""The spread of f itself at a θ: from its inputs by way of the emulator, and from its noise."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy import special, stats

from .._emulators.noise_shape import fit_shape
from .._kernels.warp import apply_warps
from .._measures.family import Family
from .._measures.measure import Measure
from .._types import Array, Indices
from .._uncertainty.arithmetic import add
from .._uncertainty.paths import root_mean_square
from .._uncertainty.sources import Source, key_of
from .._uncertainty.uncertain import UNBOUNDED, Uncertain, stack
from .events import Event
from .over_theta import OverTheta
from .statistics import Sample, Statistic, quantile
from .view import View

_MOST_RUNS = 8192  # whose residuals stand for the noise
_RESAMPLES = 48
_GOLDEN = (np.sqrt(5) - 1) / 2


class Spread:
    def __init__(self, view: View) -> None:
        fit = view.fit
        if not (isinstance(fit.family, Family) and fit.runs.theta.size + fit.runs.x.size):
            raise TypeError("outcome needs the runs themselves, with x and x_dist or with theta.")
        self.view = view
        self.runs = fit.table.outputs(view.columns)
        self.ends = np.array([self.runs.y.min(axis=0), self.runs.y.max(axis=0)])
        self.f = view.expectation
        if fit.runs.x.size:
            fit = fit.emulated.with_seeds_as_noise
            self.f = view.selected(fit.pointwise)
        scale = fit.terms.scale[view.columns]
        noise, left_out = (each[view.columns] for each in fit.noise_and_left_out_error())
        self.noise = scale * noise * (noise > np.maximum(0.3 * left_out, 1e-12))
        self.binary = (self.runs.y == self.ends[:, None]).any(axis=0).all(axis=0) & (scale > 0)

    def _nearest_runs(self, theta: Array) -> Indices:
        """All that are at the true level, the nearest to this θ first."""
        runs = self.runs
        within = self.view.expectation.range
        gaps = apply_warps(within.scales, runs.theta) - apply_warps(within.scales, theta)
        gaps = np.where(np.array(within.layout.levels, int) > 0, 9.0 * (gaps != 0), gaps)
        shuffled = runs.shuffle[::-1]
        order = shuffled[np.argsort((gaps[shuffled] ** 2).sum(axis=1), kind="stable")]
        if fidelity := runs.measure.fidelity:
            return np.asarray(order[fidelity.levels(runs.x[order]) == fidelity.top])
        return order

    def residuals(self, theta: Array) -> Array:
        """Those of the runs nearest to one θ, (1, d), scaled to the noise there."""
        runs = self.runs
        if not self.noise.any():
            return runs.y[:0]
        order = self._nearest_runs(theta)
        near = order[:_MOST_RUNS]
        residuals = runs.y[near] - self.f.mean(self.f.range.seen[near])
        sizes = root_mean_square(residuals)
        if len(near) == len(order):  # a fit follows its own runs a little
            residuals *= np.maximum(self.noise / np.where(sizes > 0, sizes, 1), 1)
        levels = self.view.theta.levels
        for j in np.flatnonzero(self.noise * sizes > 0)[:64]:
            if shape := fit_shape(runs.theta[near], levels, residuals[:, j] / sizes[j]):
                residuals[:, j] *= np.sqrt(shape(theta) / shape(runs.theta[near]))
        count = max(int(len(order) ** 0.85), 32) if theta.size else len(order)
        return np.asarray(residuals[:count] * (self.noise > 0))

    def _with_noise(self, statistic: Statistic, pool: Array) -> Statistic:
        """For a result that takes two values, the fitted mean is the chance of the higher."""
        noise = np.sort(pool - pool.mean(axis=0), axis=0) if len(pool) else 0 * self.ends[:1]
        rounding = 1e-12 * np.ptp(self.ends, axis=0)

        def noisy(sample: Sample) -> Any:
            values, weights, is_whole = sample
            copies = max(8 * len(noise) // len(values), 1)
            turns = (np.arange(copies * len(values)) * _GOLDEN % 1 * len(noise)).astype(int)
            drawn = np.clip(np.repeat(values, copies, axis=0) + noise[turns], *self.f.bounds)
            for end in self.ends:  # a floor that the model has learned, but for rounding
                drawn = np.where(np.abs(drawn - end) <= rounding, end, drawn)
            shares = np.repeat(weights, copies) / copies
            result = np.array(statistic(Sample(drawn, shares, is_whole and not len(pool))))
            for j in np.flatnonzero(self.binary):
                high = np.interp(weights @ values[:, j], self.ends[:, j], [0, 1])
                two_values = Sample(self.ends[:, [j]], np.array([1 - high, high]), True)
                result[..., j] = statistic(two_values)[..., 0]
            return result

        return noisy

    def _over_x(self, theta: Array, statistic: Statistic, pool: Array) -> tuple[OverTheta, Measure]:
        measure, columns = self.view.whole.targets.target(theta).averaged
        order = np.argsort(columns)

        def place(x: Array) -> Array:
            return np.hstack([theta.repeat(len(x), axis=0), x[:, order]])

        return OverTheta(self.f, self._with_noise(statistic, pool), place), measure

    def _each(self, theta: Array, statistic: Statistic, rarity: float, step: float) -> Uncertain:
        return stack([self._summarise(at[None], statistic, rarity, step) for at in theta])

    def probits(self, columns: Indices, theta: Array, event: Event) -> Uncertain:
        """Φ⁻¹ of the chance of each row of `event`, for these outputs: (m, rows, columns)."""

        def chance(sample: Sample) -> Any:
            values = np.tile(sample.values, (len(event.above), 1, 1))
            return (event.margins(values, np.ones(1)) > 0).swapaxes(1, 2) @ sample.weights

        value = self._each(theta, chance, 0.5, 1.0)[..., columns]
        centre = special.ndtri(np.clip(value.mean, 1e-6, 1 - 1e-6))
        slope = np.minimum(1 / stats.norm.pdf(centre), 1 / (value.std + 1e-300))
        return replace(value.with_std(value.std * slope), mean=centre, bounds=UNBOUNDED)

    def quantiles(self, columns: Indices, theta: Array, levels: Array) -> Uncertain:
        """(m, levels, columns)."""
        rarity = float(np.minimum(levels, 1 - levels).min())
        return self._each(theta, quantile(np.asarray, levels), rarity, 0.0)[..., columns]

    def stds(self, theta: Array) -> Uncertain:
        """(m, k)."""

        def spread(sample: Sample) -> Any:
            deviations = sample.values - sample.weights @ sample.values
            return root_mean_square(deviations * np.sqrt(len(deviations) * sample.weights)[:, None])

        return self._each(theta, spread, 0.5, 0.0)

    def _summarise(
        self, theta: Array, statistic: Statistic, rarity: float, step: float
    ) -> Uncertain:
        """At one θ, (1, d). `step` is what one run, unseen so far, could change."""
        pool = self.residuals(theta)
        over_x, measure = self._over_x(theta, statistic, pool)
        value = over_x(measure, rarity)
        key = key_of(self.f.key, "the distribution of noise")
        if not len(pool):
            unseen = np.full((1, *value.shape), step / 2**17)
            return add(value, Uncertain.linear(0 * value.mean, unseen, key, Source.INTEGRATION))
        rng = np.random.default_rng(0)
        values = self.f.mean(over_x.place(measure.values(rng.standard_normal((4096, measure.dim)))))
        sample = Sample(values, np.full(len(values), 1 / len(values)))

        def given(rows: Any) -> Any:
            return self._with_noise(statistic, pool[rows])(sample)

        resampled = np.array(
            [given(rng.integers(len(pool), size=len(pool))) for _ in range(_RESAMPLES)]
        )
        bootstrap = (resampled - resampled.mean(axis=0)) / np.sqrt(len(resampled))
        # The nearer half shows how the noise changes with θ, and errs as much by chance.
        local = given(slice(len(pool) // 2)) - given(slice(None))
        loadings = np.array([*bootstrap, local, 0 * local + step / len(pool)]) * ~self.binary
        return add(value, Uncertain.linear(0 * value.mean, loadings, key, Source.NOISE))
