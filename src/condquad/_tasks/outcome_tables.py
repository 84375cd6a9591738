"""Tables of the options' outcomes: reading them, pairing them, and checking them against x."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import stats

from .._arrays.columns import Columns
from .._arrays.layout import pair_labels
from .._arrays.reading import as_floats, read_columns
from .._types import Array


def read_options(given: Any, argument: str, notes: list[str]) -> Columns:
    table = read_columns(given, argument)
    numbering = table.row_numbers()
    if not numbering.any() or numbering.all():
        return table
    names = table.layout.select(np.flatnonzero(numbering)).names
    notes.append(f"In {argument}, {list(names)} is read as row numbers, and not as an option.")
    return table.select(np.flatnonzero(~numbering))


def read_costs(
    costs: Any, wtp: ArrayLike | None, effects: Columns, concerns: list[str], notes: list[str]
) -> tuple[Columns | None, Array]:
    if (costs is None) != (wtp is None):
        raise TypeError("costs and wtp go together. Give both, or give net benefits as y.")
    if costs is None:
        return None, np.ones(())
    spending, prices = read_options(costs, "costs", notes), as_floats(wtp, "wtp")
    if prices.ndim > 1 or not prices.size or not (np.isfinite(prices) & (prices >= 0)).all():
        raise ValueError(f"wtp is {wtp!r}. Give one amount, or a list of them, not negative.")
    own, theirs = spending.layout, effects.layout
    if own.dim != theirs.dim:
        raise ValueError(
            f"costs has {own.dim} column(s) and the effects have {theirs.dim}. "
            "Give one column for each option in both."
        )
    if own.named and theirs.named:
        if order := pair_labels(theirs.names, own.names, "costs"):
            return spending.select(np.array(order)), prices
        concerns.append(
            f"The costs, {list(own.names)}, and the effects, {list(theirs.names)}, have unrelated "
            "names, so they are paired in that order. Give them the same names."
        )
    return spending, prices


def are_unrelated(x: Array, effects: Array, costs: Columns | None) -> bool:
    """Whether no outcome's rank, or its size, follows any input's rank by more than chance."""
    tables = [effects[:20_000], *([costs.values[:20_000]] if costs else [])]
    y = np.hstack([np.hstack([table, table[:, 1:] - table[:, :1]]) for table in tables])

    def curves(table: Array, degree: int) -> Array:
        ranks = 2 * stats.rankdata(table, axis=0) / (len(table) + 1) - 1
        terms = np.polynomial.legendre.legvander(ranks, degree)[..., 1:].reshape(len(table), -1)
        terms = terms[:, np.ptp(terms, axis=0) > 1e-9]
        return np.asarray((terms - terms.mean(axis=0)) / terms.std(axis=0))

    scores = curves(x[:20_000], 4).T @ curves(y, 2) / np.sqrt(len(y))
    return bool(scores.size and np.abs(scores).max() < stats.norm.isf(0.005 / scores.size))
