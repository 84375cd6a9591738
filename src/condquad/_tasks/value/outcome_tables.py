"""Tables of the options' outcomes: reading them, pairing them, and checking them against x."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..._arrays.columns import Columns, check_aligned
from ..._arrays.containers import frame_columns, in_order_of
from ..._arrays.layout import Layout, is_seed, name_key, pair_options
from ..._arrays.long_tables import LongTable
from ..._arrays.na_values import GivenNaValues, NaValues
from ..._arrays.reading import read_columns
from ..._emulators.data import Data
from ..._emulators.repeats import without_copies
from ..._errors import warn
from ..._estimates.diagnostics import Diagnostics
from ..._quadrature.fitting import check_size
from ..._types import Array
from ..._uncertainty.chains import is_counter, is_monotone, is_sorted, sampling_error
from ..._uncertainty.sources import key_of
from ..._uncertainty.uncertain import Uncertain, concatenate
from .controls import association, beyond_chance, rank_curves
from .decision import Decision, choices, read_prices, with_unseen_wins

_WTP = re.compile(r"(wtp|willingness\.to\.pay)(\.(threshold|value|per\.qaly))?")


@dataclass(frozen=True)
class Outcomes:
    """Net benefits, or effects and costs, with the options in one order."""

    tables: list[Array]
    options: Layout
    prices: Array | None
    x: Array
    notes: list[str]

    @classmethod
    def read(
        cls,
        y: Any,
        costs: Any,
        wtp: ArrayLike | None,
        na_values: GivenNaValues,
        x: tuple[Any, Columns | None] = (None, None),
    ) -> "Outcomes":
        """`x` is the table of inputs, as given and as read."""
        if (costs is None) != (wtp is None):
            raise TypeError("costs and wtp go together. Give both, or give net benefits as y.")
        notes = list[str]()
        prices = read_prices(wtp)
        y, draws = _widened(y, "y", "net benefits" if costs is None else "effects")
        costs, their_draws = _widened(costs, "costs", "costs")
        if draws and their_draws and draws != their_draws:
            raise ValueError("y and costs hold different draws. Keep those that both have.")
        y, costs = (in_order_of(x[0], y, "y"), in_order_of(x[0] if x[1] else y, costs, "costs"))
        effects = _read_options(y, "y", notes)
        spending = None
        if costs is not None:
            spending = _paired(_read_options(costs, "costs", notes), effects.layout)
        check_aligned((y, effects), x, (costs, spending))
        for table in filter(None, (effects, spending)):
            NaValues.read(na_values).check_table(table)
        check_size(*effects.values.shape)
        tables = [table.values for table in (effects, spending) if table]
        inputs = x[1].values if x[1] else tables[0][:, :0]
        if x[1]:  # without inputs, equal rows may be chance
            once = without_copies(Data.without_x(inputs, np.hstack(tables)))
            tables = np.hsplit(once.y, len(tables))
            inputs = once.theta
        return cls(tables, effects.layout, prices, inputs, notes)

    @property
    def names(self) -> tuple[str, ...]:
        """The options' names, with the rival of a single one."""
        return self.options.names if self.options.dim > 1 else ("baseline", *self.options.names)

    @cached_property
    def differences(self) -> tuple[Decision, Array, Layout]:
        decision, y = Decision.between(self.tables, self.prices)
        stems = [""] if self.prices is None else ["effect ", "cost "]
        names = (f"{stem}difference {j}" for stem in stems for j in range(y.shape[1] // len(stems)))
        return decision, y, Layout.of_names("vector", names)

    @cached_property
    def in_order(self) -> bool:
        """Whether the rows may be as they were drawn, and are not sorted by anything at hand."""
        decision, y, _ = self.differences
        benefit = y @ next(decision.loadings(len(y)))[0].T
        return not is_sorted(np.hstack([t[:20_000] for t in (self.x, *self.tables, y, benefit)]))

    @cached_property
    def _key(self) -> int:
        return key_of(*self.tables)

    def mean_of(self, rows: Array) -> Uncertain:
        """The mean over the rows, which lie along the last axis, with its sampling error."""
        return sampling_error(rows, self.in_order, self._key)

    def chances(self) -> Uncertain:
        """Each option's of having the greatest net benefit, (prices, k)."""
        decision, y, _ = self.differences
        each = (self.mean_of(choices(loading @ y.T)) for loading in decision.loadings(len(y)))
        return with_unseen_wins(concatenate(list(each)), len(y))

    @cached_property
    def are_unrelated(self) -> bool:
        """Whether no outcome's rank, or its size, follows any input's rank by more than chance.

        An outcome that is sorted as well has lost its rows, and is refused.
        """
        rows = slice(None, None, len(self.x) // 20_000 + 1)
        x = self.x[rows]
        if np.ptp(others := x[:, ~is_counter(x)], axis=0).any():
            x = others  # row numbers would explain whatever is sorted
        y = np.hstack([np.hstack([t, t[:, 1:] - t[:, :1]])[rows] for t in self.tables])
        scores = association(rank_curves(x, 4), rank_curves(y, 2))
        if not scores.any():
            return False
        explained = scores.max(axis=0) >= beyond_chance(8 * int(np.count_nonzero(scores)), 0.01)
        ordered = is_monotone(y) & (np.count_nonzero(np.diff(y, axis=0), axis=0) > 8)
        if (ordered & ~explained).any() and not is_monotone(x).any():
            raise ValueError(
                "An outcome is sorted, and no column of x explains it, so the tables' rows are in "
                "different orders. Give every table in the order of the runs."
            )
        return not explained.any()

    def diagnostics(self, checks: Mapping[str, Diagnostics | None]) -> Diagnostics | None:
        """The diagnostics of every fit, whose keys join the names of its outputs. Concerns warn."""
        fits = {key: checked for key, checked in checks.items() if checked}
        if not fits:
            return None
        concerns = []
        if self.are_unrelated:
            concerns.append(
                "No column of x explains any of the outcomes. Either these inputs do not matter, "
                "or the tables' rows are in different orders, so intervals reach up to the EVPI. "
                "Check that they list the same runs."
            )
        concerns += (concern for checked in fits.values() for concern in checked.concerns)
        concerns = list(dict.fromkeys(concerns))
        notes = dict.fromkeys(
            self.notes + [note for checked in fits.values() for note in checked.notes]
        )
        for concern in concerns:
            warn(concern)
        outputs = {
            name + key: one
            for key, checked in fits.items()
            for name, one in checked.outputs.items()
        }
        first = next(iter(fits.values()))
        return replace(first, outputs=outputs, concerns=tuple(concerns), notes=tuple(notes))


def _widened(given: Any, argument: str, quantity: str) -> tuple[Any, list[str]]:
    """A table with a column for each option, and the labels of its draws if it was long."""
    entries = given if isinstance(given, dict) else frame_columns(given, argument) or {}
    arrays = {str(name): np.asarray(column) for name, column in entries.items()}
    if (
        len({array.shape for array in arrays.values()}) != 1
        or next(iter(arrays.values())).ndim != 1
    ):
        return given, []
    long = LongTable.find({name: array.tolist() for name, array in arrays.items()}, argument)
    if not long:
        return given, []
    values = arrays[long.column_of(quantity)][long.rows]
    return dict(zip(long.strategies, values.T, strict=True)), long.draws


def _read_options(given: Any, argument: str, notes: list[str]) -> Columns:
    table = read_columns(given, argument)
    columns = zip(table.layout.names, table.values.T, strict=True)
    left_out = table.row_numbers() | [_is_a_setting(*column, argument) for column in columns]
    if not left_out.any() or left_out.all():
        return table
    names = table.layout.select(np.flatnonzero(left_out)).names
    notes.append(
        f"In {argument}, {list(names)} is read as row numbers or a setting, and no option."
    )
    return table.select(np.flatnonzero(~left_out))


def _is_a_setting(name: str, values: Array, argument: str) -> bool:
    """Whether a column holds seeds, or the willingness to pay that the table is for."""
    key = name_key(name)
    varies = bool(np.ptp(values))
    if _WTP.fullmatch(key) and varies:
        raise ValueError(f"{argument} has several values of {name!r}. Keep the rows for one.")
    is_price = bool(_WTP.fullmatch(key)) or (key in ("lambda", "threshold") and not varies)
    return is_price or (is_seed(name) and not (values % 1).any())


def _paired(costs: Columns, effects: Layout) -> Columns:
    layout = costs.layout
    if layout.dim != effects.dim:
        raise ValueError(
            f"costs has {layout.dim} column(s) and the effects have {effects.dim}. "
            "Give one column for each option in both."
        )
    if layout.named and effects.named:
        return costs.select(np.array(pair_options(effects.names, layout.names)))
    return costs
