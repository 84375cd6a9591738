"""A statistic of a function of θ, where θ is random, with the error of both levels."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .._measures.measure import Measure
from .._measures.sobol import sobol_scores
from .._quadrature.random_function import RandomFunction
from .._threads import one_thread
from .._types import Array
from .._uncertainty.replicates import replicate_error
from .._uncertainty.sources import Source, key_of
from .._uncertainty.uncertain import Uncertain, add
from .statistics import Sample, Statistic

_REPLICATES = 16
_RESAMPLES = 128
_MOST_NUMBERS = 2**20  # values of θ times outputs in a sample, which bounds the memory
_MOST_SUMMED = 2**25  # the same, in a table
_PATH_NUMBERS = 2**17  # for each path, at which the function's own error is drawn


@dataclass(frozen=True)
class OverTheta:
    """`place` turns draws into points of the function, if they are only a part of those."""

    function: RandomFunction
    statistic: Statistic
    place: Callable[[Array], Array] = np.asarray

    @one_thread()
    def __call__(self, measure: Measure | None, rarity: float = 0.5) -> Uncertain:
        """The statistic over `measure`, or else over the runs' own θ.

        `rarity` is the probability of the tail that the statistic depends on.
        """
        function = self.function
        if not function.range.layout.dim:
            raise TypeError("This fit has no θ to average over. Call posterior() for its integral.")
        if measure is None:
            return self._over_runs()
        most = function.most_points * (4 if function.range.costly else 16)
        if listed := measure.all_values(min(most, _MOST_SUMMED // function.outputs.dim)):
            theta = self.place(listed[0])
            return self._with_error(theta, Sample(function.mean(theta), listed[1], is_whole=True))
        return self._by_sampling(measure, rarity)

    def _of(self, sample: Sample, rows: Any) -> Array:
        weights = sample.weights[rows]
        part = Sample(sample.values[rows], weights / weights.sum(), sample.is_whole)
        return np.asarray(self.statistic(part))

    def _with_error(self, theta: Array, sample: Sample, most: int = 2**14) -> Uncertain:
        """The statistic, with the error that is due to the function, from up to `most` points."""
        return self._through(*self._predicted(theta, sample, most), sample)

    def _predicted(self, theta: Array, sample: Sample, most: int) -> tuple[Uncertain, Sample]:
        """The function, with its error, at a part of the sample."""
        count = min(most, max(_PATH_NUMBERS // self.function.width, 64))
        rows: Any = slice(count)
        if sample.is_whole and len(theta) > count:
            rows = np.random.default_rng(0).permutation(len(theta))[:count]
        value = self.function.predict(theta[rows])
        return value, Sample(value.mean, sample.weights[rows], sample.is_whole)

    def _through(self, value: Uncertain, part: Sample, sample: Sample) -> Uncertain:
        unshifted = self._of(part, slice(None))

        def deviations(paths: Array) -> Array:
            shifted = (np.clip(value.mean + path, *value.bounds) for path in paths)
            each = [self._of(part._replace(values=values), slice(None)) for values in shifted]
            return np.array(each) - unshifted

        return value.through(self._of(sample, slice(None)), deviations)

    def _over_runs(self) -> Uncertain:
        """They are a sample, whose error a bootstrap gives."""
        seen = self.function.range.seen
        rng = np.random.default_rng(self.function.key)
        theta = rng.permutation(seen)
        sample = Sample(self.function.mean(theta), np.ones(len(theta)))
        picks = (rng.integers(len(theta), size=len(theta)) for _ in range(_RESAMPLES))
        resampled = np.array([self._of(sample, rows) for rows in picks])
        loadings = (resampled - resampled.mean(axis=0)) / np.sqrt(_RESAMPLES)
        key = key_of(self.function.key, "rows of θ")
        rows = Uncertain.linear(np.zeros(loadings.shape[1:]), loadings, key, Source.ROWS)
        return add(self._with_error(theta, sample, 2**13), rows)

    def _scores(self, dim: int, start: int, stop: int) -> Array:
        """The replicates are interleaved, so any prefix is well spread."""
        seeds = np.random.default_rng(self.function.key).integers(2**32, size=_REPLICATES)
        each = [sobol_scores(dim, start, stop, seed) for seed in seeds.tolist()]
        return np.stack(each, axis=1).reshape(-1, dim)

    def _nodes(self, measure: Measure, rare: bool, start: int, stop: int) -> tuple[Array, Array]:
        """Points and weights."""
        # Sampling more widely and reweighting tames the tails, where replicates understate errors.
        stretch = 1 + (0.9 if rare else 0.35) / measure.dim
        scores = self._scores(measure.dim, start, stop)
        weights = np.exp((1 - stretch**2) / 2 * (scores**2).sum(axis=1))
        return self.place(measure.values(stretch * scores)), weights

    def _first_size(self, rare: bool) -> int:
        """The first size of each replicate. A long curve starts from fewer points."""
        thinning = min(2 ** (self.function.outputs.dim // 1024).bit_length(), 64)
        return int((1024 if rare else 256) // thinning)

    def _by_sampling(self, measure: Measure, rarity: float) -> Uncertain:
        function = self.function
        rare = rarity < 1e-3
        theta, weights = self._nodes(measure, rare, 0, self._first_size(rare))
        sample = Sample(function.mean(theta), weights)
        inner = self._with_error(theta, sample, 2**13 if rarity < 0.05 else 2**11)
        # Whatever `_with_error` adds to the statistic is kept as the sample grows.
        inner = replace(inner, mean=inner.mean - self._of(sample, slice(None)))
        most = min(function.most_points, _MOST_NUMBERS // function.outputs.dim)
        key = key_of(function.key, "scrambles")
        while True:
            rows = (slice(first, None, _REPLICATES) for first in range(_REPLICATES))
            replicates = np.array([self._of(sample, each) for each in rows])
            outer = replicate_error(self._of(sample, slice(None)), replicates, key)
            if len(sample.values) >= most or np.all(outer.std <= 0.3 * inner.std):
                return add(inner, outer)
            done = len(sample.values) // _REPLICATES
            theta, weights = self._nodes(measure, rare, done, 2 * done)
            values = np.vstack([sample.values, function.mean(theta)])
            sample = Sample(values, np.r_[sample.weights, weights])
