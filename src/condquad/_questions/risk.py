"""Means and risk measures over θ: their rare tails, and the ends that have to stay open."""

from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Literal

import numpy as np

from .._measures.measure import Measure
from .._measures.sobol import sobol_scores
from .._plots.mark import RiskMark
from .._sampling.tail_nodes import TailDensity
from .._sampling.tempering import LEAST_CHANCE, Threshold, temper
from .._types import Array, Indices, Mask
from .._uncertainty.intervals import half_width
from .._uncertainty.sources import Source, key_of
from .._uncertainty.uncertain import Uncertain, add
from .domain import Domain
from .outer import Outer
from .over_theta import OverTheta
from .poles import approaches_to_zeros, falls_without_limit, has_divisors
from .statistics import Sample

Kind = Literal["mean", "quantile", "shortfall", "chance"]

_RARE_LEVEL = 1e-3  # a plain sample has only a few points in a tail that is smaller than this
_MOST_TAILS = 8  # that are sampled at once
_PLAUSIBLE_STDS = 2.5  # stds of the function, within which a point may be in the tail
_PLAIN = 0.5  # the share of the nodes that serve the bulk
_RULE_OF_THREE = 3.0  # a sample of n has a 5% chance to miss a mass of 3 / n
_LEAST_BOUND = 1e-12  # an upper bound is never below this
_PAIRS = 16  # of opposite paths
_TITLES = {"quantile": "Value at risk", "shortfall": "Expected shortfall", "chance": "Probability"}


@dataclass(frozen=True, kw_only=True)
class Risk(OverTheta):
    """Results are (given, columns), in any shape, where `outer` gives the columns."""

    kind: Kind
    outer: Outer
    given: Array  # levels or thresholds, (g,); 0.5 for a mean
    measure: Measure | None
    samples: list[Sample] = field(default_factory=list)  # those that errors were drawn on

    @cached_property
    def rarity(self) -> float:
        """The mass of the smallest tail, if that is known beforehand."""
        levels = np.empty(0) if self.kind == "chance" else self.given
        return float(np.minimum(levels, 1 - levels).min(initial=0.5))

    def estimate(self) -> Uncertain:
        value = self(self.measure, self.rarity)
        table = value.reshape((len(self.given), value.mean.size // max(len(self.given), 1)))
        if self.kind == "chance":
            table = add(table, self._missed(table.mean))
        return table.opened(self._beyond_the_runs() | self._has_pole()).reshape(value.shape)

    def mark(self, value: Uncertain, symbol: str) -> RiskMark | None:
        """A mark for a plot, if this is a risk measure of one number."""
        if self.kind == "mean" or not 0 < value.mean.size == len(self.given) <= _MOST_TAILS:
            return None
        flat = value.reshape((len(self.given),))
        means, (low, high) = flat.mean, flat.interval(0.95)
        sign = "above" if self.kind == "chance" else "at"
        each = zip(self.given, means, low, high, strict=True)
        labels = [f"{sign} {at:g}: {mean:.4g} ({a:.4g} to {b:.4g})" for at, mean, a, b in each]
        places = [self.given] * 3 if self.kind == "chance" else [means, low, high]
        values, weights, _ = self.samples[-1]
        losses = self._losses(values)[:, 0]
        point, low, high = places
        return RiskMark(_TITLES[self.kind], point, low, high, symbol, 0.0, losses, weights, labels)

    def _losses(self, values: Array) -> Array:
        return self.outer(values).reshape(len(values), -1)

    @cached_property
    def _tails(self) -> tuple[Indices, Array, Array]:
        """Each rare tail's column, its side, and its level or threshold."""
        assert self.measure is not None
        if self.kind == "chance":
            scores = sobol_scores(self.measure.dim, 0, 512, 0)
            losses = self._losses(self.function.mean(self.measure.values(scores)))
            below = (losses <= self.given[:, None, None]).mean(axis=1)
        else:
            columns = self._losses(self.function.mean(self.function.range.seen[:2])).shape[1]
            below = np.outer(self.given, np.ones(columns))
        rows, columns = np.nonzero(np.minimum(below, 1 - below) < _RARE_LEVEL)
        order = np.argsort(self.given[rows], kind="stable")
        picks = order[np.linspace(0, len(rows) - 1, min(len(rows), _MOST_TAILS)).astype(np.intp)]
        rows, columns = rows[picks], columns[picks]
        return columns, np.where(below[rows, columns] > 0.5, 1.0, -1.0), self.given[rows]

    def _margins(self, doubtful: bool, rows: Indices, scores: Array) -> Array:
        """They rise into each tail, which begins at 0 if it has a threshold."""
        assert self.measure is not None
        columns = self._tails[0][rows]
        sides, given = (each[rows] for each in self._tails[1:])
        theta = self.measure.values(scores.reshape(-1, scores.shape[2]))
        if doubtful:
            value = self.function.predict(theta)
            reach = _PLAUSIBLE_STDS * value.scale
            ends = [np.clip(value.mean + side * reach, *value.bounds) for side in (-1, 1)]
        else:
            ends = [self.function.mean(theta)]
        losses = np.array([self._losses(end).reshape(*scores.shape[:2], -1) for end in ends])
        chosen = np.take_along_axis(losses, columns[None, :, None, None], 3)[..., 0]
        limits = given[:, None] * (self.kind == "chance")
        return np.asarray((sides[:, None] * (chosen - limits)).max(axis=0))

    @cached_property
    def _density(self) -> TailDensity | None:
        """An importance density over where the rare tails are, and where they may be."""
        assert self.measure is not None
        if (self.kind != "chance" and self.rarity >= _RARE_LEVEL) or not len(
            given := self._tails[2]
        ):
            return None
        tilt = Threshold(np.full(len(given), LEAST_CHANCE))
        if self.kind != "chance":
            tilt = Threshold(np.minimum(given, 1 - given), ends_at_zero=False)
        rng = np.random.default_rng(self.function.key)
        size = int(np.clip(self.function.most_points // 512, 32, 256))
        shape = (len(given), size, self.measure.dim)
        clouds = [temper(partial(self._margins, each), tilt, shape, rng) for each in (False, True)]
        density = TailDensity.around(np.vstack([cloud.scores for cloud in clouds]), rng)
        tilted = density.shares[1:] / density.shares[1:].sum()
        return replace(density, shares=np.r_[_PLAIN, (1 - _PLAIN) * tilted])

    def _first_size(self, rare: bool) -> int:
        return super()._first_size(rare or self._density is not None)

    def _nodes(self, measure: Measure, rare: bool, start: int, stop: int) -> tuple[Array, Array]:
        if self._density is None:
            return super()._nodes(measure, rare, start, stop)
        scores, weights = self._density.nodes(self._scores(1 + measure.dim, start, stop))
        return measure.values(scores), weights * len(weights)

    def _with_error(self, theta: Array, sample: Sample, most: int = 2**14) -> Uncertain:
        value, part = self._predicted(theta, sample, most)
        self.samples.append(part)
        result = self._through(value, part, sample)
        if self.kind != "mean":
            result = replace(result, mean=result.mean + self._roughness(value, part))
        return result

    def _roughness(self, value: Uncertain, part: Sample) -> Array | float:
        """How the statistic of a sample path differs on average from that of their smoother mean.

        Only noise counts, since the other sources are bounds more than they are sizes.
        """
        noisy = np.sqrt(value.share_of(Source.NOISE))
        if not noisy.any():
            return 0.0
        paths = noisy * sum(value.paths(slice(0, _PAIRS)).values())
        shifted = (np.clip(value.mean + path, *value.bounds) for path in (*paths, *-paths))
        each = [self._of(part._replace(values=values), slice(None)) for values in shifted]
        return np.asarray(np.mean(each, axis=0) - self._of(part, slice(None)))

    def _missed(self, chances: Array) -> Uncertain:
        """A tail in which no point fell may still have some mass, unless every θ was summed."""
        sample = self.samples[-1]
        bound = np.zeros(chances.shape)
        if not sample.is_whole:
            losses = self._losses(sample.values)
            shares = sample.weights / sample.weights.sum()
            lowest, highest = shares[losses.argmin(axis=0)], shares[losses.argmax(axis=0)]
            nearest = np.where(chances > 0.5, lowest, highest)
            is_empty = np.minimum(chances, 1 - chances) < _RULE_OF_THREE * nearest
            bound = _RULE_OF_THREE * nearest * is_empty + _LEAST_BOUND
        key = key_of(self.function.key, "missed")
        return Uncertain.linear(0 * bound, bound[None] / half_width(0.95), key, Source.UNSEEN)

    def _beyond_the_runs(self) -> Mask:
        """The ends to open, (2, g, 1).

        Too few of the runs' own θ lie beyond these levels to bound them.
        """
        beyond = np.array([self.given, 1 - self.given])[..., None] * len(self.function.range.seen)
        sides = {"quantile": [True, True], "shortfall": [False, True]}.get(self.kind, [False] * 2)
        return np.asarray(
            (beyond < _RULE_OF_THREE) & np.reshape(sides, (2, 1, 1)) & (not self.measure)
        )

    def _has_pole(self) -> bool:
        """Whether the terms of a mean grow as fast as 1 / x somewhere between the points."""
        function = self.function
        sampled = self.measure and not self.samples[-1].is_whole
        if self.kind not in ("mean", "shortfall") or not (sampled and has_divisors(function)):
            return False
        domain = Domain(function.range, self.measure)
        unit = np.random.default_rng(0).random((256, function.range.layout.dim))
        for approach in approaches_to_zeros(function, domain, unit):
            losses = self._losses(function.mean(domain(approach)))
            sizes = np.abs(losses) if self.kind == "mean" else losses
            # The points are each 100 times nearer. A logarithm or a root has a mean.
            if any(
                falls_without_limit(-sizes_near) and sizes_near[2] > 30 * abs(sizes_near[1])
                for sizes_near in sizes.T
            ):
                return True
        return False
