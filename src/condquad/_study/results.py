"""Results of f: reading them in any form, and recording them."""

from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from .._arrays.columns import check_same_order
from .._arrays.containers import row_labels
from .._arrays.layout import Layout
from .._arrays.na_values import GivenNaValues, NaValues
from .._arrays.outputs import describe_outputs, shape_of
from .._estimates.html import html_table
from .._types import Array, Indices
from .store import RunTable, Store

if TYPE_CHECKING:
    import pandas as pd

_MOST_LISTED = 5
_MOST_SHOWN = 20  # rows, and columns, in a notebook


class Runs:
    """Some runs of a study, one entry each. Made by `Study`.

    Attributes
    ----------
    ids : (n,) array of int
    x, theta : array or dict of arrays
        In the form that f gets them. `theta` is None where there is no θ.
    y : array, dict of arrays or None
        The results, for finished runs.
    messages : tuple of str or None
        What went wrong, for failed runs.
    """

    def __init__(
        self, table: RunTable, x: Layout, theta: Layout, outputs: Layout | None, status: str
    ) -> None:
        self._table = table
        self._x = x
        self._theta = theta
        self._outputs = outputs if status == "finished" else None
        self.ids: Indices = table.ids
        self.theta: Any = theta.present(table.theta) if theta.dim else None
        self.y: Any = outputs.present(table.y) if outputs and status == "finished" else None
        self.messages = tuple(map(str, table.messages)) if status == "failed" else None

    @cached_property
    def x(self) -> Any:  # on demand, since a study's Draws may not fit in memory at once
        return self._x.present(self._table.x)

    def _columns(self, rows: slice = slice(None)) -> dict[str, Any]:
        table = self._table
        columns: dict[str, Any] = {"id": self.ids[rows]}
        parts = [("theta", self._theta, table.theta), ("x", self._x, table.x)]
        parts += [("y", self._outputs, table.y)] if self._outputs else []
        for stem, layout, values in parts:
            for name, column in zip(layout.names, _cells(layout, values[rows]), strict=True):
                while name in columns or (self.messages is not None and name == "message"):
                    name = f"{stem}.{name}"
                columns[name] = column
        if self.messages is not None:
            columns["message"] = np.array(self.messages[rows], object)
        return columns

    def to_frame(self) -> "pd.DataFrame":
        """A row for each run, indexed by its id: θ, x, and its results or its message.

        An array has a column for each entry, such as "p[0]". A name that is taken gets "theta.",
        "x." or "y." in front. `Draws` appear as the few numbers that they are made from.
        """
        import pandas as pd

        return pd.DataFrame(self._columns()).infer_objects().set_index("id")

    def _repr_html_(self) -> str:
        columns = list(self._columns(slice(_MOST_SHOWN)).items())
        texts = [
            [name, *(f"{cell:.6g}" if isinstance(cell, float) else str(cell) for cell in cells)]
            for name, cells in columns[:_MOST_SHOWN]
        ]
        cut = max(len(self), len(columns)) > _MOST_SHOWN
        remark = f"[{len(self):,} rows of {len(columns):,} columns; .to_frame() has them all]"
        return html_table(list(zip(*texts, strict=True)), [remark] if cut else [])

    def __repr__(self) -> str:
        return f"<Runs: {len(self):,}>"

    def __len__(self) -> int:
        return len(self.ids)


def _cells(layout: Layout, values: Array) -> list[Any]:
    """Each column, with labels in the place of their numbers, and counts and seeds as integers."""
    columns = list(values.reshape(len(values), layout.dim).T)
    for j in layout.integers | {column for column, shape in layout.random if not shape}:
        if (np.abs(columns[j]) < 2.0**63).all():
            columns[j] = columns[j].astype(np.int64)
    for j, labels in layout.labels:
        columns[j] = np.array(labels, object)[columns[j].astype(np.intp)]
    return columns


def check_labels(given_ids: Any, ids: list[int], y: Any) -> None:
    """Results that are labelled with the ids must have them in the same order."""
    check_same_order({"ids": given_ids, "y": y})
    if row_labels(given_ids) is None and (index := row_labels(y)) is not None:
        labels = list(index)
        if set(labels) == set(ids) and labels not in (ids, list(range(len(ids)))):
            raise ValueError(
                "y is labelled with these ids in another order. Use tell(y.index, y) if its labels "
                "are the ids, or else give y.to_numpy(). Nothing was recorded."
            )


def conform(y: Array, layout: Layout, known: Layout, argument: str) -> Array:
    """`y` in the order of the study's earlier results."""
    if layout == known:
        return y
    if layout.form == known.form == "dict" and set(layout.names) == set(known.names):
        columns = {name: j for j, name in enumerate(layout.names)}
        return y[:, [columns[name] for name in known.names]]
    if layout.entries == known.entries and Layout.of_entries(known.entries) in (layout, known):
        return y  # only one of them names the columns of its arrays
    reshaped = layout.form == known.form and (
        layout.form == "dict" or shape_of(layout) != shape_of(known)
    )
    if layout.dim != known.dim or reshaped:
        raise ValueError(
            f"{argument} has the output(s) {describe_outputs(layout)}, but earlier results have "
            f"{describe_outputs(known)}. Every run must give the same outputs, in the same shapes."
        )
    return y


def record(
    store: Store, ids: Sequence[int], y: Array, layout: Layout, argument: str, strict: bool
) -> None:
    """Store results in one transaction; a row with NaN, infinity or a mark is a failure.

    If `strict`, unknown ids and changed results are errors, and nothing is stored.
    """
    with store.transaction():
        marked = (na_values := store.na_values).reasons(y)
        y = na_values.blanked(y)
        finite = np.isfinite(y).all(axis=1)
        known = store.outputs
        if known and (finite.any() or layout.dim == known.dim):
            y = conform(y, layout, known, argument)
        if strict:
            _check_new(store, ids, y)
        if finite.any() and not known:
            store.set_layout("y", layout)
        numbers = np.array(ids, np.intp)
        store.finish(numbers[finite].tolist(), y[finite])
        reasons = [
            marked.get(row) or f"the result is {y[row][~np.isfinite(y[row])][0]}"
            for row in np.flatnonzero(~finite).tolist()
        ]
        store.fail(numbers[~finite].tolist(), reasons)


def declare_na_values(store: Store, given: GivenNaValues) -> None:
    """Keep `na_values` in the study, and sort its earlier results by them. None changes nothing."""
    na_values = NaValues.read(given)
    if given is None or na_values == store.na_values:
        return
    with store.transaction():
        store.set("na_values", na_values.values)
        table = store.read(withdrawn=True)
        marked = na_values.reasons(table.y)
        real = np.isfinite(na_values.blanked(table.y)).all(axis=1) & bool(table.y.size)
        store.finish(table.ids[real].tolist(), table.y[real])
        store.withdraw({int(table.ids[row]): reason for row, reason in marked.items()})


def check_for_marks(store: Store, finished: RunTable) -> None:
    """Refuse results that may be marks of failure, unless `na_values` has settled that."""
    if len(finished.ids) > 1:
        store.na_values.check(finished.y, store.layout("y"), "The result of f")


def _check_new(store: Store, ids: Sequence[int], y: Array) -> None:
    table = store.read(ids=ids)
    if unknown := sorted(set(ids) - set(table.ids.tolist())):
        raise ValueError(
            f"Unknown ids: {listed(unknown)}. They were never asked for in {store.name}. "
            "Nothing was recorded."
        )
    finished = np.isfinite(table.y).any(axis=1)
    earlier = dict(zip(table.ids[finished].tolist(), table.y[finished], strict=True))
    for id_, row in zip(ids, y, strict=True):
        before: Any = earlier.setdefault(id_, row)
        if not np.array_equal(before, row, equal_nan=True):
            shown = np.flatnonzero(before != row)[:8] if len(row) > 8 else slice(None)
            raise ValueError(
                f"Run {id_} already has the result {before[shown].tolist()}, which differs from "
                f"{row[shown].tolist()}. Check that results go with their own ids. "
                "Nothing was recorded."
            )


def listed(items: Sequence[Any]) -> str:
    shown = ", ".join(map(str, items[: 2 * _MOST_LISTED]))
    more = len(items) - 2 * _MOST_LISTED
    return f"{shown} and {more} more" if more > 0 else shown


def describe_failures(store: Store, most: int = _MOST_LISTED) -> list[str]:
    """One line for each of the first failed runs, with its inputs."""
    failed = store.read("failed")
    inputs = store.inputs
    rows = np.hstack([failed.theta, failed.x])
    runs = zip(failed.ids[:most], rows, failed.messages, strict=False)
    lines = [f"run {id_} ({inputs.describe(row)}): {message}" for id_, row, message in runs]
    rest = failed.ids[most:].tolist()
    return [*lines, f"and runs {listed(rest)}"] if rest else lines


def tally(store: Store) -> str:
    return ", ".join(f"{store.count(state)} {state}" for state in ("finished", "pending", "failed"))
