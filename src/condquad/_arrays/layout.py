"""The form in which a user declared a quantity, and the matching of labels to its names."""

import re
import unicodedata
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import product
from math import prod
from os.path import commonprefix
from typing import Any, Literal, TypeAlias

import numpy as np

from .._text import printable
from .._types import Array
from .counts import as_counts
from .streams import expand

Form: TypeAlias = Literal["scalar", "vector", "dict"]
Label: TypeAlias = str | float | bool
Entry: TypeAlias = tuple[tuple[str, ...], tuple[int, ...]]  # keys through nested dicts, and a shape


@dataclass(frozen=True)
class Layout:
    """Inside, every quantity is a row of floats with one name for each."""

    form: Form
    names: tuple[str, ...]
    entries: tuple[Entry, ...]  # the numbers and arrays that the columns make up, in order
    titled: bool = field(default=False, compare=False)  # whether a table gave the names
    labels: tuple[tuple[int, tuple[Label, ...]], ...] = ()  # columns that number their labels
    # By first column, f's own randomness: the shape of its draws, or () for a seed.
    random: tuple[tuple[int, tuple[int, ...]], ...] = ()
    # By name, the inputs that never vary, which a table or a question need not repeat.
    constants: tuple[tuple[str, float], ...] = field(default=(), compare=False)
    integers: frozenset[int] = field(default=frozenset(), compare=False)  # columns of counts

    @classmethod
    def of_names(cls, form: Form, names: Iterable[str], titled: bool = False) -> "Layout":
        """One plain number for each name."""
        names = tuple(names)
        return cls(form, names, tuple(((name,), ()) for name in names), titled)

    @classmethod
    def of_entries(cls, entries: Sequence[Entry]) -> "Layout":
        """A dict of arrays or dicts. Their columns are named like "p[0,1]" and "patient.age"."""
        names = tuple(
            ".".join(keys) + (f"[{','.join(map(str, index))}]" if shape else "")
            for keys, shape in entries
            for index in np.ndindex(shape)
        )
        return cls("dict", names, tuple(entries))

    @classmethod
    def unnamed(cls, stem: str, dim: int | None) -> "Layout":
        """A scalar if `dim` is None, otherwise a vector numbered from 0."""
        if dim is None:
            return cls.of_names("scalar", [stem])
        return cls.of_names("vector", (f"{stem}{j}" for j in range(dim)))

    @property
    def dim(self) -> int:
        return len(self.names)

    @property
    def named(self) -> bool:
        return self.form == "dict" or self.titled

    @cached_property
    def nested(self) -> bool:
        """Whether some entry is an array, or lies in an inner dict."""
        return any(shape or len(keys) > 1 for keys, shape in self.entries)

    @property
    def numbers_per_run(self) -> int:
        """How many f receives, once its draws are written out."""
        return self.dim + sum(prod(shape) for _, shape in self.random)

    @property
    def levels(self) -> tuple[int, ...]:
        """How many labels each column has: 0 for a number."""
        counts = {column: len(labels) for column, labels in self.labels}
        return tuple(counts.get(column, 0) for column in range(self.dim))

    def parts(self) -> Iterator[tuple[Entry, slice]]:
        """Each entry of a dict, with its columns."""
        start = 0
        for entry in self.entries:
            yield entry, slice(start, start := start + prod(entry[1]))

    def select(self, columns: Iterable[Any]) -> "Layout":
        chosen = list(columns)
        labels = dict(self.labels)
        kept = tuple((new, labels[old]) for new, old in enumerate(chosen) if old in labels)
        return replace(Layout.of_names("vector", (self.names[j] for j in chosen)), labels=kept)

    def __add__(self, other: "Layout") -> "Layout":
        labels = self.labels + tuple((self.dim + column, names) for column, names in other.labels)
        return replace(Layout.of_names("vector", self.names + other.names), labels=labels)

    def renumbered(self, rows: Array, source: "Layout") -> Array:
        """Rows that number their labels as `source` does, with this layout's numbers."""
        rows = rows.copy()
        labels = dict(self.labels)
        for column, theirs in source.labels:
            numbers = np.array([labels[column].index(label) for label in theirs])
            rows[:, column] = numbers[rows[:, column].astype(int)]
        return rows

    def cells(self, row: Array) -> list[Label]:
        """One row, with labels in place of their numbers."""
        cells = row.tolist()
        for column, labels in self.labels:
            cells[column] = labels[int(cells[column])]
        return list(cells)

    def present(self, rows: Array) -> Any:
        """Rows (n, d), or one row (d,), in the declared form. A copy, as f may write into it."""
        labels = dict(self.labels)
        random = dict(self.random)

        def part(columns: slice, shape: tuple[int, ...]) -> Any:
            values = rows[..., columns].copy()
            if (wanted := random.get(columns.start)) is not None:
                return expand(values, wanted) if wanted else values[..., 0].astype(np.int64)[()]
            if labelled := [j for j in labels if columns.start <= j < columns.stop]:
                arrays = [_as_array(labels[j]) for j in labelled]
                numbers = all(array.dtype.kind in "bif" for array in arrays)
                values = values.astype(
                    arrays[0].dtype if not shape else float if numbers else object
                )
                for j, array in zip(labelled, arrays, strict=True):
                    values[..., j - columns.start] = array[rows[..., j].astype(int)]
            elif self.integers.issuperset(range(columns.start, columns.stop)):
                values = _as_integers(values)
            return as_counts(values.reshape(rows.shape[:-1] + shape)[()])

        if self.form != "dict":
            shape = self.entries[0][1] if self.nested else (self.dim,)
            return part(slice(0, self.dim), () if self.form == "scalar" else shape)
        result: dict[str, Any] = {}
        for ((*outer, key), shape), columns in self.parts():
            holder = result
            for name in outer:
                holder = holder.setdefault(name, {})
            holder[key] = part(columns, shape)
        return result

    def describe(self, row: Array, digits: int = 10) -> str:
        cells = (
            cell if isinstance(cell, str) else f"{cell:.{digits}g}" for cell in self.cells(row)
        )
        return printable(", ".join(map("{}={}".format, self.names, cells)))

    def positions(self, labels: Sequence[str], argument: str) -> list[int] | None:
        """Where each name stands among `labels`. None leaves unnamed inputs to their order."""
        matches = [find_label(name, labels, argument) for name in self.names]
        if None not in matches and len(set(matches)) == self.dim:
            return [labels.index(label) for label in matches]
        if not self.named and not (self.dim > 1 and any(matches)):
            return None
        missing = [
            n for n, at in zip(self.names, matches, strict=True) if not at or n not in labels
        ]
        raise ValueError(
            f"{argument} lacks {missing}. It has {list(labels[:40])}, and needs {list(self.names)}."
        )


NO_THETA = Layout.of_names("vector", ())


def _as_integers(values: Array) -> Any:
    """A question may ask between the values of a count, and those are never cut off."""
    whole = (values == np.floor(values)) & (np.abs(values) < 2.0**63)
    return values.astype(np.int64) if whole.all() else values


def _as_array(labels: tuple[Label, ...]) -> Any:
    """NumPy would turn numbers among text into text."""
    return np.array(
        labels, object if len({isinstance(label, str) for label in labels}) > 1 else None
    )


def in_order(labels: Iterable[Label]) -> tuple[Label, ...]:
    """Numbers, then text. There is one order inside, so that the order given changes nothing."""
    return tuple(sorted(labels, key=lambda label: (isinstance(label, str), label)))


def name_key(name: str) -> str:
    """Names match whatever their case, and after R has put dots for their punctuation."""
    return re.sub(r"[\W_]+", ".", unicodedata.normalize("NFKC", name).casefold()).strip(".")


def is_seed(name: str) -> bool:
    return bool(re.fullmatch(r"(\w+\.|rng|random)?seeds?|random\.state", name_key(name)))


def find_label(name: str, labels: Collection[str], argument: str) -> str | None:
    if name in labels:
        return name
    matches = [label for label in labels if name_key(label) == name_key(name) != ""]
    if len(matches) > 1:
        raise ValueError(f"{argument}: {name!r} could be any of {matches}. Spell it exactly.")
    return matches[0] if matches else None


def pair_labels(wanted: Sequence[str], labels: Sequence[str], argument: str) -> list[int] | None:
    """Which of `labels` goes with each of `wanted`, as "Cost new" goes with "qaly_NEW".

    None if the labels have nothing in common. The two are equally many.
    """
    spellings = [(wanted, labels), *((form(wanted), form(labels)) for form in (_keys, _cores))]
    for first, second in spellings:
        if set(first) == set(second) and len(set(first)) == len(first):
            return [second.index(label) for label in first]
    alike = {
        (i, j)
        for first, second in spellings
        for (i, one), (j, other) in product(enumerate(first), enumerate(second))
        if one == other
    }
    if any(i != j for i, j in alike):
        raise ValueError(
            f"The columns of {argument}, {list(labels)}, cannot be paired with {list(wanted)}. "
            "Give them the same names."
        )
    return list(range(len(labels))) if len(alike) >= len(labels) - 1 else None


def pair_options(effects: Sequence[str], costs: Sequence[str]) -> list[int]:
    """Which column of the costs goes with each of the effects."""
    if (order := pair_labels(effects, costs, "costs")) is None:
        raise ValueError(
            f"The costs, {list(costs)}, and the effects, {list(effects)}, have unrelated names, so "
            "it is unclear which go together. Give them the same names."
        )
    return order


def _keys(labels: Sequence[str]) -> list[str]:
    return [name_key(label).replace(".", "") for label in labels]


def _cores(labels: Sequence[str]) -> list[str]:
    """The labels without the start and the end that all share."""
    keys = _keys(labels)
    for _ in range(2):
        keys = [key[len(commonprefix(keys)) :][::-1] for key in keys]  # noqa: RUF071
    return keys
