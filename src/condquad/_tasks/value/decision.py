"""A choice between options, at each willingness to pay, and what information adds to it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from ..._arrays.reading import as_floats
from ..._estimates.diagnostics import Diagnostics
from ..._estimates.estimate import Estimate, Presentation
from ..._estimates.labels import Labels
from ..._questions.statistics import Sample
from ..._types import Array
from ..._uncertainty.arithmetic import apply
from ..._uncertainty.sources import Source, key_of
from ..._uncertainty.uncertain import Uncertain, add, stack

MOST_PRICES = 10_000
_BLOCK = 2**16  # net benefits at a time, so that they stay in cache


def read_prices(wtp: ArrayLike | None) -> Array | None:
    if wtp is None:
        return None
    prices = as_floats(wtp, "wtp")
    if prices.ndim > 1 or not prices.size or not (np.isfinite(prices) & (prices >= 0)).all():
        raise ValueError(f"wtp is {wtp!r}. Give one amount, or a list of them, not negative.")
    if prices.size > MOST_PRICES:
        raise ValueError(f"wtp has {prices.size:,} values. Give up to {MOST_PRICES:,}.")
    return prices


def read_population(population: ArrayLike, sizes: Array | None = None) -> Array:
    """One number or, for a list of trials' `sizes`, one for each."""
    people = as_floats(population, "population")
    shape = () if sizes is None else sizes.shape
    if people.shape not in ((), shape) or not (np.isfinite(people) & (people > 0)).all():
        each = f", or one for each of the {shape[0]} sizes" if shape else ""
        raise ValueError(f"population is {population!r}. Give a positive number of people{each}.")
    return people


def with_rival(table: Array) -> Array:
    """A single column is a difference between two options, and its rival is zero."""
    return table if table.shape[1] > 1 else np.hstack([np.zeros_like(table), table])


def favourite(tables: Sequence[Array], prices: Array | None) -> int:
    """The option that is best on average, at the middle price."""
    means = [with_rival(table).mean(axis=0) for table in tables]
    return int(np.argmax(means[0] if prices is None else np.median(prices) * means[0] - means[1]))


def advantages(table: Array, over: int) -> Array:
    return np.delete(table - table[:, [over]], over, axis=1)


@dataclass(frozen=True)
class Decision:
    """k net benefits from m outputs: (price × effects − costs) @ outputs, with both (k, m)."""

    effects: Array
    costs: Array
    prices: Array | None

    @classmethod
    def of(cls, maps: Sequence[Array], prices: Array | None) -> "Decision":
        """The decision from a map for net benefits, or from maps for effects and then costs."""
        if prices is None:
            return cls(maps[0], 0 * maps[0], None)
        effects, costs = maps
        return cls(np.hstack([effects, 0 * costs]), np.hstack([0 * effects, costs]), prices)

    @classmethod
    def between(cls, tables: Sequence[Array], prices: Array | None) -> tuple["Decision", Array]:
        """The decision with its outputs: the advantages of the other options over the favourite."""
        best = favourite(tables, prices)
        tables = list(map(with_rival, tables))
        others = np.delete(np.eye(tables[0].shape[1]), best, axis=1)
        return cls.of([others] * len(tables), prices), np.hstack(
            [advantages(t, best) for t in tables]
        )

    def loadings(self, rows: int) -> Iterator[Array]:
        """The loadings, (prices, k, m), for as many prices at a time as suits this many rows."""
        prices = np.ones(1) if self.prices is None else self.prices.ravel()
        step = max(_BLOCK // (rows * len(self.costs)), 1)
        for start in range(0, len(prices), step):
            yield prices[start : start + step, None, None] * self.effects - self.costs

    def gain(self, sample: Sample) -> Array:
        """For each price, what choosing in each row adds to choosing once for all rows."""
        values, weights, _ = sample
        columns = np.ascontiguousarray(values.T)
        overall = weights @ values
        each = (over_best(loading, overall) @ columns for loading in self.loadings(len(values)))
        return np.concatenate([benefit.max(axis=1) @ weights for benefit in each])

    def by_price(self, entries: Sequence[Uncertain], labels: Labels) -> tuple[Uncertain, Labels]:
        """Entries, each (prices,), along a last axis. A single price has no axis of its own."""
        value = stack(entries).rearranged(np.transpose)
        if self.prices is None or not self.prices.ndim:
            return value[0], labels
        return value, {"wtp": self.prices[:, None]} | labels

    def value_of_information(
        self,
        entries: Sequence[Uncertain],
        population: Array,
        checks: Diagnostics | None,
        labels: Labels,
    ) -> Estimate:
        value, labels = self.by_price(entries, labels)
        total = apply(np.multiply, [value, Uncertain.exact(population)]).within(0.0, np.inf)
        return Estimate._of(total, checks, None, Presentation(labels, title="Value of information"))


def over_best(loadings: Array, overall: Array) -> Array:
    """Loadings of each option's advantage over the one that is best at these mean outputs."""
    best = (loadings @ overall).argmax(axis=1)
    return np.asarray(loadings - loadings[np.arange(len(best)), best][:, None])


def choices(benefit: Array) -> Array:
    """1 for the best option on axis 1, shared among ties."""
    best = (benefit == benefit.max(axis=1, keepdims=True)).astype(float)
    ties = best.sum() > best.size // best.shape[1]
    return np.asarray(best / best.sum(axis=1, keepdims=True) if ties else best)


def with_unseen_wins(chances: Uncertain, rows: int) -> Uncertain:
    """An option that never won may yet have a chance of about one row in all."""
    unseen = np.full((1, *chances.shape), 1.5 / rows)
    key = key_of(*chances.keys, "unseen")
    error = Uncertain.linear(0 * chances.mean, unseen, key, Source.UNSEEN)
    return add(chances, error).within(0.0, 1.0)


def regret_of_errors(benefit: Array, variance: Array) -> Array:
    """What errors in net benefits, (prices, k, n), do to a gain by turning close choices."""
    best = choices(benefit)
    spread = np.sqrt(variance + (best * variance).sum(axis=1, keepdims=True)) * (best == 0)
    gap = benefit.max(axis=1, keepdims=True) - benefit
    gap = np.minimum(gap, 30 * spread) / np.where(spread > 0, spread, 1)
    # Within a tenth of the root mean square of a standard normal's excess over the gap.
    return np.asarray((0.71 * spread * np.exp(-gap * (0.78 + 0.17 * gap))).max(axis=1).mean(axis=1))


def unseen_gain(benefit: Array) -> Array:
    """What one more row beyond the most extreme would add, which no resampling can show.

    `benefit` is over the best option's. The tail is taken to be generalised Pareto of shape 1/4,
    with the scale of the top rows' excess.
    """
    count = benefit.shape[2]
    rival = np.where(benefit.any(axis=2, keepdims=True), benefit, benefit.min()).max(axis=1)
    rival = np.where(np.ptp(benefit, axis=(1, 2))[:, None] > 0, rival, 0)
    top = np.partition(rival, kth := count - int(np.sqrt(count)) - 1, axis=1)[:, kth:]
    excess = np.maximum((top[:, 1:] - top[:, :1]).mean(axis=1), np.ptp(rival, axis=1) / 20)
    short = np.maximum(-top.max(axis=1), 0) / np.where(excess > 0, 3 * excess, 1)
    return np.asarray(excess / count / (1 + short) ** 3)
