"""Comment lines, one of which is the header in a file that np.savetxt wrote."""

import csv
import re
from collections.abc import Collection

from .._arrays.layout import name_key
from .._arrays.numerals import FAILURE_MARKS, is_number

SEPARATORS = "\t;|, "
_COMMENT = re.compile(r"#( |$)")
_INDICES = re.compile(r"[\d\s]*\].*")


def uncomment(lines: list[str], expected: Collection[str]) -> tuple[list[str], str | None]:
    """The lines with comments blanked, and the separator if a comment was the header.

    It is the header only if numbers follow: Stan's comments stand above a header of its own.
    """
    kept = ["" if _COMMENT.match(line) else line for line in lines]
    start = next((i for i, line in enumerate(kept) if line.strip()), None)
    if start is None:
        return kept, None
    separator = next((s for s in SEPARATORS if len(_cells(kept[start], s)) > 1), "\t")
    first = _cells(kept[start], separator)
    numeric = [is_number(cell) or bool(FAILURE_MARKS.fullmatch(cell)) for cell in first]
    if not all(numeric) and (separator == " " or 2 * sum(numeric) < len(first)):
        return kept, None
    # savetxt writes a header as it is given, whatever the delimiter. But 1,5 may be one number.
    marks = separator + SEPARATORS if all(numeric) and not is_number(kept[start]) else separator
    headers = [
        (i, names)
        for i, line in enumerate(lines[:start])
        for mark in marks
        if len(names := _cells(line[1:], mark)) == len(first)
    ]
    if not headers:
        return kept, None

    def merit(header: tuple[int, list[str]]) -> tuple[int, bool, bool, int]:
        i, names = header
        wanted = sum(name_key(name) in expected for name in names)
        single_words = not any(re.search(r"[\s:=]", name) for name in names)
        return wanted, not any(map(is_number, names)), single_words, i

    index, names = max(headers, key=merit)
    kept[index] = separator.join('"' + name.replace('"', '""') + '"' for name in names)
    return kept, separator


def _cells(line: str, separator: str) -> list[str]:
    cells = next(csv.reader([line.strip()], delimiter=separator, skipinitialspace=True))
    return [cell.strip() for cell in rejoined(cells, separator)]


def rejoined(cells: list[str], separator: str) -> list[str]:
    """A name such as rr[2,1] is one cell, even where it was written without quotes."""
    whole: list[str] = []
    for cell in cells:
        is_open = whole and whole[-1].count("[") > whole[-1].count("]")
        if is_open and (cell.isdigit() or _INDICES.fullmatch(cell)):
            whole[-1] += separator + cell
        else:
            whole.append(cell)
    return whole
