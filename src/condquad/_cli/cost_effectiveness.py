"""The tables and pictures of `condquad summary`."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np

from .._results.estimate import Estimate
from .._tasks.acceptability import chances_of
from .._tasks.value.decision import advantages, with_rival
from .._tasks.value.outcome_tables import Outcomes
from .._text import printable
from .._types import Array
from .._uncertainty.uncertain import concatenate, stack
from .report import Section


def frontier(effects: Array, costs: Array) -> tuple[list[int], list[str]]:
    """The options that are best at some price, cheapest first, and each option's standing."""
    standing = ["on the frontier"] * len(costs)
    kept = list[int]()

    def steeper(first: int, second: int, third: int) -> bool:
        rise, run = (own[[second, third]] - own[[first, second]] for own in (costs, effects))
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


def sections(outcomes: Outcomes, joined: bool) -> list[Section]:
    """Means, ICERs, net benefits and chances. If `joined`, they come as one long table."""
    (effects, costs) = map(with_rival, outcomes.tables)
    names = outcomes.names
    prices = np.array(outcomes.prices).tolist()

    def means(columns: Array) -> Estimate:
        return Estimate._of(outcomes.mean_of(columns.T))

    kept, standing = frontier(effects.mean(axis=0), costs.mean(axis=0))
    keys: list[list[Any]] = [
        [q, *pair] for q in ("cost", "effect") for pair in zip(names, standing, strict=True)
    ]
    found = [Section(["quantity", "option", "standing"], keys, means(np.hstack([costs, effects])))]
    if kept[1:]:
        icers = means(np.diff(costs[:, kept])) / means(np.diff(effects[:, kept]))
        keys = [["ICER", names[new], names[old]] for old, new in pairwise(kept)]
        found.append(Section(["quantity", "option", "against"], keys, icers, "icers"))
        if (unsure := np.isinf(icers.std)).any():
            outcomes.concerns.append(
                f"The extra effect of {names[kept[unsure.argmax() + 1]]!r} may be zero, so its "
                "ICER has no limit. Go by net benefit."
            )

    def by_price(tables: Iterator[Array]) -> Estimate:
        return Estimate._of(stack([outcomes.mean_of(table.T) for table in tables]))

    benefit = by_price(price * effects - costs for price in prices)
    header = ["quantity", "option", "wtp", "choice"]
    best = benefit.mean.argmax(axis=1)
    keys = [
        [name, p, "best" * int(j == top)]
        for p, top in zip(prices, best, strict=True)
        for j, name in enumerate(names)
    ]
    found.append(Section(header, [["net benefit", *key] for key in keys], benefit, "net_benefit"))
    # The options share most of their variation, so their differences are far better known.
    tables = (price * effects - costs for price in prices)
    lost = by_price(table[:, [top]] - table for table, top in zip(tables, best, strict=True))
    found.append(Section(header, [["short of the best", *key] for key in keys], lost, "shortfall"))
    chances = [["chance of being best", *key] for key in keys]
    found.append(Section(header, chances, chances_of(outcomes), "acceptability"))
    return [_joined(found)] if joined else found


def _joined(parts: list[Section]) -> Section:
    header = list(dict.fromkeys(name for part in parts for name in part.header))
    rows = (dict(zip(part.header, key, strict=True)) for part in parts for key in part.keys)
    values = [part.estimate._value.rearranged(np.ravel) for part in parts]
    keys = [[row.get(name, "") for name in header] for row in rows]
    return Section(header, keys, Estimate._of(concatenate(values)))


def draw(outcomes: Outcomes, level: float) -> Any:
    """The plane, against the cheapest option, and the curves: up to twice a single price."""
    from .._plots import panels

    (effects, costs) = map(with_rival, outcomes.tables)
    names = list(map(printable, outcomes.names))
    prices = np.array(outcomes.prices)
    base = int(costs.mean(axis=0).argmin())
    left, right = panels.axes_for(None, 2, 2, (5.0, 4.0))
    extra_effect = advantages(effects, base)
    extra_cost = advantages(costs, base)
    over = names.pop(base)
    panels.plane(left, names, extra_effect, extra_cost, prices[len(prices) // 2], over)
    prices = prices if len(prices) > 1 else np.linspace(0, 2 * prices[0] or 1, 101)
    return chances_of(replace(outcomes, prices=prices)).plot(right, level=level)
