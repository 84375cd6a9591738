"""The form in which a user declared a quantity, and the matching of labels to its names."""

import re
import unicodedata
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from itertools import product
from os.path import commonprefix
from typing import Any, Literal

from .._text import printable
from .._types import Array


@dataclass(frozen=True)
class Layout:
    form: Literal["scalar", "vector", "dict"]
    names: tuple[str, ...]
    titled: bool = field(default=False, compare=False)  # whether a table gave the names

    @classmethod
    def unnamed(cls, stem: str, dim: int | None) -> "Layout":
        """A scalar if `dim` is None, otherwise a vector numbered from 0."""
        if dim is None:
            return cls("scalar", (stem,))
        return cls("vector", tuple(f"{stem}{j}" for j in range(dim)))

    @property
    def dim(self) -> int:
        return len(self.names)

    @property
    def named(self) -> bool:
        return self.form == "dict" or self.titled

    def select(self, columns: Iterable[Any]) -> "Layout":
        return Layout("vector", tuple(self.names[j] for j in columns))

    def present(self, rows: Array) -> Any:
        """(n, d), or one row (d,), in the declared form. A copy, as f may write into it."""
        if self.form == "dict":
            return {name: rows.T[j].copy() for j, name in enumerate(self.names)}
        return rows.T[0].copy() if self.form == "scalar" else rows.copy()

    def describe(self, row: Array) -> str:
        pairs = zip(self.names, row, strict=True)
        return printable(", ".join(f"{name}={value:.10g}" for name, value in pairs))

    def positions(self, labels: Sequence[str], argument: str) -> list[int] | None:
        """Where each name stands among `labels`. None leaves unnamed inputs to their order."""
        found = [find_label(name, labels, argument) for name in self.names]
        if None not in found and len(set(found)) == self.dim:
            return [labels.index(label) for label in found]
        if not self.named and not (self.dim > 1 and any(found)):
            return None
        missing = [n for n, at in zip(self.names, found, strict=True) if not at or n not in labels]
        raise ValueError(
            f"{argument} lacks {missing}. It has {list(labels[:40])}, and needs {list(self.names)}."
        )


NO_THETA = Layout("vector", ())


def name_key(name: str) -> str:
    """Names match whatever their case, and after R has put dots for their punctuation."""
    return re.sub(r"[\W_]+", ".", unicodedata.normalize("NFKC", name).casefold()).strip(".")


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


def _keys(labels: Sequence[str]) -> list[str]:
    return [name_key(label).replace(".", "") for label in labels]


def _cores(labels: Sequence[str]) -> list[str]:
    """Without the start and the end that all share."""
    keys = _keys(labels)
    for _ in range(2):
        keys = [key[len(commonprefix(keys)) :][::-1] for key in keys]  # noqa: RUF071
    return keys
