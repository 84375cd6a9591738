"""The tables and figures of a cost-effectiveness analysis."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import TYPE_CHECKING, Any

import numpy as np

from ..._arguments import as_whole
from ..._arrays.layout import find_label
from ..._errors import warn
from ..._estimates.estimate import Estimate, Presentation
from ..._estimates.labels import SUMMARIES, Labels
from ..._estimates.printing import as_table
from ..._text import printable
from ..._types import Array, Indices
from ..._uncertainty.uncertain import Uncertain, concatenate
from .appraisal import Appraisal

if TYPE_CHECKING:
    import pandas as pd

_PERCENTILES = np.array([2.5, 97.5])
_CURVE = 101  # prices at which the curves are drawn, if only a few were given
_FEW_PRICES = 8


def frontier(effects: Array, costs: Array) -> tuple[list[int], list[str]]:
    """The options that are best at some price, cheapest first, and each option's standing."""
    standing = ["on the frontier"] * len(costs)
    kept = list[int]()

    def steeper(first: int, second: int, third: int) -> bool:
        rise, run = (
            quantity[[second, third]] - quantity[[first, second]] for quantity in (costs, effects)
        )
        return bool(rise[0] * run[1] > rise[1] * run[0])

    for option in np.lexsort([-effects, costs]).tolist():
        if kept and effects[option] <= effects[kept[-1]]:
            equal = (effects[option], costs[option]) == (effects[kept[-1]], costs[kept[-1]])
            standing[option] = "equal to another" if equal else "dominated"
            continue
        while kept[1:] and steeper(kept[-2], kept[-1], option):
            standing[kept.pop()] = "extendedly dominated"
        kept.append(option)
    return kept, standing


def find_reference(reference: Any, names: Sequence[str]) -> int | None:
    if reference is None:
        return None
    if isinstance(reference, str) and (name := find_label(reference, names, "reference")):
        return names.index(name)
    if as_whole(reference) in range(len(names)):
        return int(reference)
    raise ValueError(
        f"reference is {reference!r}, which is no option. Give one of {list(names[:40])}, or a "
        "position from 0."
    )


def net_benefit_weights(prices: Array, options: int) -> Array:
    """The weights, (prices, k, 2k), of each net benefit on the effects and then the costs."""
    unit = np.eye(2 * options)
    return np.asarray(prices.reshape(-1, 1, 1) * unit[:options] - unit[options:])


@dataclass(frozen=True)
class LabelledValue:
    """A row of labels for each entry of a flat value."""

    name: str
    header: list[str]
    keys: list[list[Any]]
    value: Uncertain

    @classmethod
    def joined(cls, parts: Sequence["LabelledValue"], name: str = "estimates") -> "LabelledValue":
        header = list(dict.fromkeys(label for part in parts for label in part.header))
        rows = (dict(zip(part.header, key, strict=True)) for part in parts for key in part.keys)
        keys = [[row.get(label, "") for label in header] for row in rows]
        return cls(name, header, keys, concatenate([part.value for part in parts]))

    def columns(self, level: float) -> Labels:
        labels = dict(zip(self.header, np.array(self.keys, object).T, strict=True))
        summaries = (self.value.mean, self.value.std, *self.value.interval(level))
        return labels | dict(zip(SUMMARIES, summaries, strict=True))


class CostEffectiveness:
    """Made by `cost_effectiveness` and `cost_effectiveness_from_runs`.

    Every Estimate has the options on its last axis, by name. Its interval is for its own error,
    and is not the spread of the outcome. An array `wtp` adds a first axis to those that need it.

    Attributes
    ----------
    options, frontier : tuple of str
        All the options, and those that are best at some willingness to pay, cheapest first.
    reference : str
    standing : dict
        By option: on the frontier, dominated, extendedly dominated, or equal to another.
    costs, effects : Estimate
        The means.
    cost_percentiles, effect_percentiles : Estimate
        The spread over the inputs: the 2.5% and 97.5% points, on the first axis.
    incremental_costs, incremental_effects, incremental_net_benefit : Estimate
        Over the reference.
    icers : Estimate or None
        Of each option on the frontier against the one before it. None if it has only one.
    net_benefit, net_health_benefit : Estimate
        ``wtp * effect - cost``, and that divided by `wtp`.
    best : str or tuple of str
        The option with the greatest mean net benefit, at each `wtp`.
    shortfall : Estimate
        How far each option's mean net benefit lies below that one's.
    acceptability : Estimate
        The chance of having the greatest net benefit.
    diagnostics : Diagnostics or None
        Of the model of f, if there is one.
    """

    def __init__(
        self, source: Appraisal, options: tuple[str, ...], prices: Array, reference: int | None
    ) -> None:
        self._source = source
        self._prices = prices
        self.options = options
        self.diagnostics = source.diagnostics
        effects, costs = np.vsplit(np.eye(2 * len(options)), 2)
        self.effects = self._estimate(source.mean(effects), "Mean effect")
        self.costs = self._estimate(source.mean(costs), "Mean cost")
        spread = source.quantiles(_PERCENTILES / 100)
        levels = {"percentile": _PERCENTILES[:, None]}
        self.effect_percentiles = self._estimate(spread[:, : len(options)], "Effect", levels)
        self.cost_percentiles = self._estimate(spread[:, len(options) :], "Cost", levels)

        self._base = base = int(self.costs.mean.argmin()) if reference is None else reference
        self.reference = options[base]
        extra_effects = source.mean(effects - effects[base])
        self.incremental_effects = self._estimate(extra_effects, "Incremental effect")
        extra_costs = source.mean(costs - costs[base])
        self.incremental_costs = self._estimate(extra_costs, "Incremental cost")

        self._kept, standing = frontier(extra_effects.mean, extra_costs.mean)
        self.frontier = tuple(options[j] for j in self._kept)
        self.standing = dict(zip(options, standing, strict=True))
        self.icers = self._icers(effects, costs) if self._kept[1:] else None

        benefit = net_benefit_weights(prices, len(options))
        self._best = self._best_at(prices)
        self.best = tuple(options[j] for j in self._best) if prices.ndim else options[self._best[0]]
        self.net_benefit = self._by_price(self._mean(benefit), "Net monetary benefit")
        # The options share most of their variation, so their differences are far better known.
        extra = self._mean(benefit - benefit[:, [base]])
        self.incremental_net_benefit = self._by_price(extra, "Incremental net benefit")
        lost = self._mean(benefit[np.arange(prices.size), self._best][:, None] - benefit)
        self.shortfall = self._by_price(lost, "Net benefit short of the best")
        self._chances = source.chances(prices.ravel())
        self.acceptability = self._by_price(self._chances, "Chance of being best")

    @property
    def net_health_benefit(self) -> Estimate:
        if not self._prices.all():
            raise ValueError("Net health benefit has no value at wtp=0. Leave that out of wtp.")
        return self._by_price(self._health_benefit(self._prices.ravel()), "Net health benefit")

    def _health_benefit(self, prices: Array) -> Uncertain:
        return self._mean(net_benefit_weights(prices, len(self.options)) / prices[:, None, None])

    def _best_at(self, prices: Array) -> Indices:
        return np.asarray((np.outer(prices, self.effects.mean) - self.costs.mean).argmax(axis=1))

    def _mean(self, weights: Array) -> Uncertain:
        return self._source.mean(weights.reshape(-1, weights.shape[-1])).reshape(weights.shape[:-1])

    def _estimate(self, value: Uncertain, title: str, labels: Labels | None = None) -> Estimate:
        shown = Presentation((labels or {}) | {"name": np.array(self.options, object)}, title=title)
        return Estimate._of(value.detached(), self.diagnostics, self.options, shown)

    def _by_price(self, value: Uncertain, title: str) -> Estimate:
        if not self._prices.ndim:
            return self._estimate(value[0], title)
        return self._estimate(value, title, {"wtp": self._prices[:, None]})

    def _icers(self, effects: Array, costs: Array) -> Estimate:
        steps = (
            self._source.mean(np.diff(quantity[self._kept], axis=0))
            for quantity in (costs, effects)
        )
        rise, run = map(Estimate._of, steps)
        icers = (rise / run)._value.detached()
        if (unsure := np.isinf(icers.std)).any():
            warn(
                f"The extra effect of {self.frontier[unsure.argmax() + 1]!r} may be zero, so its "
                "ICER has no limit. Go by net benefit."
            )
        return Estimate._of(icers, self.diagnostics, self.frontier[1:], Presentation(title="ICER"))

    def _tables(self) -> list[LabelledValue]:
        names = self.options

        def flat(*estimates: Estimate) -> Uncertain:
            return concatenate([estimate._value.rearranged(np.ravel) for estimate in estimates])

        both = ("cost", "effect")
        header = ["quantity", "option"]
        keys: list[list[Any]] = [[q, *pair] for q in both for pair in self.standing.items()]
        tables = [
            LabelledValue("estimates", [*header, "standing"], keys, flat(self.costs, self.effects))
        ]
        keys = [[f"{p}% point of {q}", name] for q in both for p in _PERCENTILES for name in names]
        spread = flat(self.cost_percentiles, self.effect_percentiles)
        tables.append(LabelledValue("percentiles", header, keys, spread))
        header = [*header, "against"]
        others = np.delete(np.arange(len(names)), self._base)
        keys = [[f"incremental {q}", names[j], self.reference] for q in both for j in others]
        extra = flat(self.incremental_costs[others], self.incremental_effects[others])
        tables.append(LabelledValue("increments", header, keys, extra))
        if self.icers is not None:
            keys = [["ICER", new, old] for old, new in pairwise(self.frontier)]
            tables.append(LabelledValue("icers", header, keys, flat(self.icers)))
        return tables + self._tables_by_price()

    def _tables_by_price(self) -> list[LabelledValue]:
        prices = self._prices.ravel()
        rows = [
            [option, price, "best" * int(j == best)]
            for price, best in zip(prices.tolist(), self._best, strict=True)
            for j, option in enumerate(self.options)
        ]

        def table(
            name: str, quantity: str, value: Uncertain, keys: list[list[Any]]
        ) -> LabelledValue:
            header = ["quantity", "option", "wtp", "choice"]
            return LabelledValue(
                name, header, [[quantity, *k] for k in keys], value.rearranged(np.ravel)
            )

        tables = [table("net_benefit", "net benefit", self.net_benefit._value, rows)]
        if paid := [row for row in rows if row[1]]:
            health = self._health_benefit(prices[prices > 0])
            tables.append(table("net_health_benefit", "net health benefit", health, paid))
        extra = self.incremental_net_benefit._value
        return [
            *tables,
            table("incremental_net_benefit", "incremental net benefit", extra, rows),
            table("shortfall", "short of the best", self.shortfall._value, rows),
            table("acceptability", "chance of being best", self._chances, rows),
        ]

    def to_frame(self, level: float = 0.95) -> "pd.DataFrame":
        """One long table: quantity, option and further labels, then mean, std, low and high."""
        import pandas as pd

        columns = LabelledValue.joined(self._tables()).columns(level)
        columns["wtp"] = np.where(columns["wtp"] == "", np.nan, columns["wtp"]).astype(float)
        return pd.DataFrame(columns).infer_objects()

    def plot(self, ax: Any = None, *, level: float = 0.95) -> Any:
        """Draw the plane, the acceptability curves and their frontier, and return the three axes.

        With only a few values of `wtp`, the curves run from 0 to twice the greatest.
        """
        from ..._plots.cost_effectiveness import Curves, Plane, draw

        given = np.sort(self._prices.ravel())
        order = np.argsort(self._prices.ravel())
        prices = given if len(given) > _FEW_PRICES else np.linspace(0, 2 * given[-1] or 1, _CURVE)
        chances = self._chances[order] if prices is given else self._source.chances(prices)
        effects, costs = (
            quantity - quantity[:, [self._base]] for quantity in np.hsplit(self._source.draws, 2)
        )
        means = np.array([self.incremental_effects.mean, self.incremental_costs.mean])
        plane = Plane(effects, costs, means, self._kept, self._base, given[len(given) // 2])
        curves = Curves(prices, chances.mean, *chances.interval(level), self._best_at(prices))
        return draw(ax, list(map(printable, self.options)), plane, curves, level)

    def __str__(self) -> str:
        return "\n\n".join(as_table(table.columns(0.95)) for table in self._tables())

    def __repr__(self) -> str:
        return f"CostEffectiveness(\n{self}\n)"
