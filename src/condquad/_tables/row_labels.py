"""Telling the columns that label the rows from those that hold data."""

import re
from collections.abc import Collection
from itertools import combinations

import numpy as np

from .._arrays.layout import is_seed, name_key
from .._arrays.numerals import is_number
from .._types import Array
from .sheet import Sheet

_LABEL = re.compile(r"id|row|run|sim|simulation|iter|iteration|draw|chain|index|level\.\d+")
_UNNAMED = re.compile(r"unnamed(\.column)?(\.\d+)+|index\.level\.\d+")
_RENAMED = re.compile(r"x(\.\d+)?")  # R's read.csv, for a column without a heading
_TIES = 10  # whole numbers that would tie this often by chance, and never do, are labels


def is_unnamed(name: str) -> bool:
    """Whether the column has no heading, or the one that pandas gives to such a column."""
    return bool(_UNNAMED.fullmatch(name_key(name)))


def is_renamed(name: str) -> bool:
    return bool(_RENAMED.fullmatch(name_key(name)))


def is_whole(values: Array | None) -> bool:
    return values is not None and bool(((values % 1 == 0) & (values >= 0)).all())


def counts_rows(values: Array) -> bool:
    """Whether these are the numbers from 0 or 1, in any order."""
    return values.min() in (0, 1) and bool((np.diff(np.sort(values)) == 1).all())


def row_labels(sheet: Sheet, data: Collection[str] = (), strict: bool = True) -> list[str]:
    """The labels among the columns not in `data`. If `strict`, a doubtful one is an error."""
    if sheet.draw_column:
        return [sheet.draw_column]
    labels: list[str] = []
    for position, name in enumerate(sheet.names):
        if name in data:
            continue
        verdict = _is_label(sheet, name, leading=position == len(labels))
        if verdict is None and strict:
            raise ValueError(
                f"{sheet.path}: {name!r} could label the rows or hold data. If it labels them, "
                "delete it. If not, give it a name and move it to the right."
            )
        if verdict:
            labels.append(name)
    return labels


def _is_label(sheet: Sheet, name: str, leading: bool) -> bool | None:
    """A heading alone never decides, as an option may be called X or Index. None is doubt."""
    titled = is_unnamed(name) or bool(_LABEL.fullmatch(name_key(name)))
    cells = sheet.cells(name)
    if 2 * sum(map(is_number, cells)) < sum(map(bool, cells)):
        return titled or (is_renamed(name) and leading)
    distinct = len(set(cells)) == len(cells)
    values = sheet.numbers(name) if titled or distinct else None
    if values is None or not is_whole(values):
        return None if is_unnamed(name) else False
    dense = distinct and len(values) ** 2 > 2 * _TIES * np.ptp(values)
    rising = bool((np.diff(values) > 0).all())
    if counts_rows(values) or name_key(name) in ("id", "chain") or is_seed(name):
        return True
    if titled:  # a comparator's cost may be constant, and any cost may be rounded
        return True if dense or rising or (leading and np.ptp(values)) else None
    if dense:
        return True if leading or is_renamed(name) else None
    if leading and rising:
        return True if is_renamed(name) else None
    if leading and is_renamed(name):  # whole numbers throughout are amounts that were rounded
        return False if all(is_whole(sheet.numbers(other)) for other in sheet.names) else None
    return False


def check_same_rows(labelled: list[tuple[Sheet, list[str]]]) -> None:
    """Tables are joined by position, so their labels must not show them to be sorted apart."""
    if len({len(sheet) for sheet, _ in labelled}) > 1:
        counts = ", ".join(f"{sheet.path} has {len(sheet)}" for sheet, _ in labelled)
        raise ValueError(f"The tables differ in length: {counts} rows. Give one row a run in each.")
    for (first, ours), (second, theirs) in combinations([p for p in labelled if p[1]], 2):
        shared = [(name, name) for name in ours if name in theirs and not is_unnamed(name)]
        for one, other in shared or [(ours[-1], theirs[-1])]:
            left = _comparable(first, one)
            right = _comparable(second, other)
            if first.draw_column and second.draw_column and first.cells(one) != second.cells(other):
                raise ValueError(f"{second.path} and {first.path} hold different draws.")
            if left != right and set(left) == set(right):
                raise ValueError(
                    f"{second.path} and {first.path} list the runs in different orders. Sort them "
                    "alike."
                )


def _comparable(sheet: Sheet, name: str) -> list[str]:
    """The same whether rows count from 0 or 1, and whether written 1 or 1.0."""
    values = sheet.numbers(name)
    return sheet.cells(name) if values is None else list(map(str, values - values.min()))
