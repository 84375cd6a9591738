"""Arrays, dicts and data frames of runs as checked float columns."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .._types import Array
from .layout import Layout, as_floats


@dataclass(frozen=True)
class Columns:
    argument: str
    values: Array  # (n, d)
    layout: Layout
    named: bool

    @classmethod
    def read(cls, given: Any, argument: str) -> "Columns":
        if isinstance(given, Mapping) or hasattr(given, "columns"):
            keys = list(given if isinstance(given, Mapping) else given.columns)
            if repeated := [name for name, count in Counter(map(str, keys)).items() if count > 1]:
                raise ValueError(
                    f"{argument} repeats the column name {repeated[0]!r}. Give each column its own."
                )
            named = all(isinstance(key, str) for key in keys)
            layout = Layout("dict", tuple(keys)) if named else Layout.unnamed(argument, len(keys))
            raw = [given[key] for key in keys]
        else:
            table = given if isinstance(given, np.ndarray) else np.asarray(given, dtype=object)
            if table.ndim not in (1, 2):
                raise ValueError(
                    f"{argument} has shape {table.shape}. Give (n,) or (n, d), one row a run."
                )
            named = table.ndim == 1 and isinstance(getattr(given, "name", None), str)
            layout = Layout.unnamed(
                given.name if named else argument, table.shape[1] if table.ndim == 2 else None
            )
            raw = list(table.T) if table.ndim == 2 else [table]
        if not raw:
            raise ValueError(f"{argument} has no columns. Give at least one.")
        columns = [
            _column(column, argument, name) for column, name in zip(raw, layout.names, strict=True)
        ]
        if len(lengths := {len(column) for column in columns}) > 1:
            raise ValueError(
                f"The columns of {argument} differ in length, {sorted(lengths)}. Give one row a "
                f"run."
            )
        return cls(argument, np.column_stack(columns), layout, named)

    def matched(self, declared: Layout, source: str) -> "Columns":
        """In the order and form of a distribution: by name if both have names, else by position."""
        values, names = self.values, self.layout.names
        if declared.form == "dict" and self.named:
            if missing := [name for name in declared.names if name not in names]:
                raise ValueError(
                    f"{self.argument} lacks the column(s) {missing} of {source}. It has "
                    f"{list(names)}."
                )
            values = values[:, [names.index(name) for name in declared.names]]
        elif len(names) != declared.dim:
            raise ValueError(
                f"{self.argument} has {len(names)} column(s), but {source} has {declared.dim} "
                "input(s). Give one row a run, and one column an input."
            )
        elif self.named:
            declared = replace(declared, names=names)
        return replace(self, values=values, layout=declared)

    def redundant(self) -> Iterator[tuple[int, str]]:
        """Each column that the earlier ones determine linearly, with a sentence that says so."""
        basis = np.empty((len(self.values), 0))
        for j, (column, name) in enumerate(zip(self.values.T, self.layout.names, strict=True)):
            subject = f"Column {name!r} of {self.argument}"
            if not np.ptp(column):
                yield j, f"{subject} is constant."
                continue
            rest = (column - column.mean()) / np.ptp(column)
            rest /= np.linalg.norm(rest)
            for _ in range(2):  # the second pass restores orthogonality
                rest -= basis @ (basis.T @ rest)
            if np.linalg.norm(rest) > 1e-6 or len(column) <= basis.shape[1] + 1:
                basis = np.column_stack([basis, rest / (np.linalg.norm(rest) or 1)])
            elif twins := [i for i in range(j) if (self.values[:, i] == column).all()]:
                yield j, f"{subject} duplicates {self.layout.names[twins[0]]!r}."
            else:
                yield j, f"{subject} is collinear with earlier columns."


def _column(given: Any, argument: str, name: str) -> Array:
    def complaint(row: int, cause: str) -> ValueError:
        return ValueError(
            f"{argument}, row {row}, column {name!r}: {cause}. Correct it or drop the row."
        )

    try:
        if getattr(getattr(given, "dtype", None), "kind", "") in ("m", "M"):
            raise ValueError("dates")
        column = as_floats(given, argument)
    except ValueError:
        for row, cell in enumerate(given):
            try:
                float(cell)
            except (TypeError, ValueError):
                raise complaint(row, f"{cell!r} is missing or not a number") from None
        raise
    if column.ndim != 1:
        raise ValueError(
            f"Column {name!r} of {argument} has shape {column.shape}. Give one number a run."
        )
    if (bad := ~np.isfinite(column)).any():
        value = column[bad][0]
        raise complaint(
            int(bad.argmax()), f"the value is {'missing' if np.isnan(value) else value}"
        )
    return column


def check_aligned(**tables: Any) -> None:
    """Tables are joined by position, so they must be equally long and not sorted apart."""
    given = {name: table for name, table in tables.items() if table is not None}
    lengths = {
        name: len(next(iter(t.values())) if isinstance(t, Mapping) else t)
        for name, t in given.items()
    }
    if len(set(lengths.values())) > 1:
        counts = ", ".join(f"{name} has {length}" for name, length in lengths.items())
        raise ValueError(f"The tables differ in length: {counts} rows. Give one row a run in each.")
    labelled = [
        (name, t.index) for name, t in given.items() if hasattr(getattr(t, "index", None), "equals")
    ]
    for name, index in labelled[1:]:
        if not index.equals(labelled[0][1]) and set(index) == set(labelled[0][1]):
            raise ValueError(
                f"{name} and {labelled[0][0]} have the same row labels in different orders. Sort "
                "them alike, for example with .sort_index()."
            )
