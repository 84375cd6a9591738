"""A table of runs that has been read, and checks on it."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .._types import Array, Indices, Mask
from .containers import row_labels
from .layout import Layout


@dataclass(frozen=True)
class Columns:
    argument: str
    values: Array  # (n, d)
    layout: Layout

    def select(self, columns: Indices) -> "Columns":
        layout = replace(self.layout.select(columns), titled=self.layout.named)
        return Columns(self.argument, self.values[:, columns], layout)

    def matched(self, declared: Layout, source: str) -> "Columns":
        """These columns in a distribution's order and form: by name if both have names."""
        if (present := self.layout) is declared:
            return self
        if present.named and (order := declared.positions(present.names, self.argument)):
            return Columns(self.argument, self.values[:, order], declared)
        if present.dim != declared.dim:
            raise ValueError(
                f"{self.argument} has {present.dim} column(s), but {source} has {declared.dim} "
                "input(s). Give one row a run, and one column an input."
            )
        layout = (
            Layout.of_names(declared.form, present.names, titled=True)
            if present.named
            else declared
        )
        return Columns(self.argument, self.values, layout)

    def row_numbers(self) -> Mask:
        """Which columns only count the rows, from 0 or from 1, in any order."""
        offsets = np.sort(self.values, axis=0) - np.arange(len(self.values))[:, None]
        return np.asarray((offsets == 0).all(axis=0) | (offsets == 1).all(axis=0))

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


def check_aligned(*tables: tuple[Any, Columns | None]) -> None:
    """Tables, as given and as read, are joined by position: they must not be sorted apart."""
    given = {read.argument: table for table, read in tables if read}
    lengths = {read.argument: len(read.values) for _, read in tables if read}
    if len(set(lengths.values())) > 1:
        counts = ", ".join(f"{name} has {length}" for name, length in lengths.items())
        raise ValueError(f"The tables differ in length: {counts} rows. Give one row a run in each.")
    check_same_order(given)


def check_same_order(tables: Mapping[str, Any]) -> None:
    labelled = [(name, index) for name, t in tables.items() if (index := row_labels(t)) is not None]
    for name, index in labelled[1:]:
        if not index.equals(labelled[0][1]) and set(index) == set(labelled[0][1]):
            raise ValueError(
                f"{name} and {labelled[0][0]} have the same row labels in different orders. Sort "
                "them alike, with .sort_index() in pandas or .sortby('sample') in xarray."
            )
