"""Labels and arrays, as they are written in tables and arguments."""

import re
from collections.abc import Sequence
from math import prod

from .._arrays.layout import Entry, Label, Layout
from .._arrays.numerals import plain, without_point
from .._tables.sheet import Sheet
from .._tables.writing import inert

_INDEXED = re.compile(r"(.+)\[(\d{1,6}(?:,\d{1,6})*)\]")


def written(cell: Label) -> float | str:
    """A cell as a table holds it."""
    return str(cell) if isinstance(cell, str | bool) else without_point(cell)


def label_number(text: str, labels: Sequence[Label], place: str, decimal: str = ".") -> int:
    """Which label `text` is. Tables drop spaces and the mark that keeps text inert."""

    def resembles(label: Label) -> bool:
        if isinstance(label, str):
            return text in (label.strip(), f"'{label}".strip(), str(inert(label)).strip())
        if isinstance(label, bool):
            return text.lower() == str(label).lower()
        number = plain(text, decimal) or plain(text, ",")
        return number is not None and abs(float(number) - label) <= 1e-14 * abs(label)

    exact = [j for j, label in enumerate(labels) if label == text]
    matches = exact or [j for j, label in enumerate(labels) if resembles(label)]
    if len(matches) != 1:
        raise ValueError(
            f"{place}: {text!r} is not one of the labels. Use one of {list(labels)[:40]}."
        )
    return matches[0]


def label_numbers(sheet: Sheet, name: str, labels: Sequence[Label]) -> list[int]:
    cells = sheet.cells(name)
    rows = {cell: row for row, cell in reversed(list(enumerate(cells)))}
    numbers = {
        cell: label_number(cell, labels, sheet.place(row, name)) for cell, row in rows.items()
    }
    return [numbers[cell] for cell in cells]


def with_arrays(sheet: Sheet, names: list[str]) -> list[str]:
    """A name such as "curve" stands for all of the columns "curve[0]", "curve[1]" and so on."""
    columns = []
    for name in names:
        parts = [
            heading
            for heading in sheet.names
            if (m := _INDEXED.fullmatch(heading)) and m[1] == name
        ]
        columns += parts if parts and name not in sheet.names else [name]
    return columns


def layout_of(names: Sequence[str]) -> Layout:
    """The layout of result columns.

    Those that count from 0 through a whole array, in order, are one.
    """
    shapes: dict[str, tuple[int, ...]] = {}
    for name in names:
        match = _INDEXED.fullmatch(name)
        stem, last = (match[1], match[2].split(",")) if match else (name, [])
        shapes[stem] = tuple(int(index) + 1 for index in last)
    entries: list[Entry] = [((stem,), shape) for stem, shape in shapes.items()]
    if sum(map(prod, shapes.values())) == len(names) and (1,) not in shapes.values():
        layout = Layout.of_entries(entries)
        if layout.names == tuple(names):
            return layout
    return Layout.of_names("dict", names)
