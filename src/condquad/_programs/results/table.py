"""A table with a header, and bare numbers.

table := header [units] row { row }      each column is numbers throughout, or text throughout
bare := row { row }                      of values alone, equally many in each
"""

import re
from collections.abc import Sequence

import numpy as np

from ..._arrays.numerals import LOGICAL, are_units
from ..._types import Array
from . import tokens
from .named import Found
from .tokens import LineError, Row

_GENERIC = re.compile(r"|0|x|values?|results?", re.IGNORECASE)


def find_header(above: Sequence[Row], first: Row) -> tuple[Row | None, Sequence[Row]]:
    """The header of rows like `first`, just above it or its units, and the rows before that."""
    has_units = len(above) > 1 and are_units(above[-1].cells)
    for position in [-2, -1] if has_units else [-1] if above else []:
        row = above[position]
        if is_index_header(row, first):
            return row._replace(cells=["", *filter(None, row.cells)]), above[:position]
        if not any(map(tokens.is_numeral, row.cells)) and (names := _names(row, first)):
            return row._replace(cells=names), above[:position]
    return None, above


def _names(row: Row, first: Row) -> list[str] | None:
    """One for each cell of `first`. Between spaces, a name may have a unit or several words."""
    width = len(first.cells)
    if width == 1:
        return [" ".join(row.cells)]
    with_units = re.findall(r"\S+(?: +[(\[][^)\]]*[)\]])?", row.text)
    options = [row.cells, with_units, re.split(r"\s{2,}", row.text)]
    if first.cells[0] in ("0", "1"):  # R and pandas give the row numbers no heading
        options.append(["", *row.cells])
    return next((names for names in options if len(names) == width), None)


def commented_header(comments: Sequence[Row], first: Row) -> Row | None:
    """As np.savetxt and gnuplot have it. Over one column, only a single word is taken."""
    earlier = [row for row in comments if row.number < first.number]
    header, _ = find_header(earlier, first)
    is_prose = header and (not header.cells[0] or (len(first.cells) == 1 and " " in header.text))
    return None if is_prose else header


def is_index_header(row: Row, following: Row) -> bool:
    """Whether it is what pandas writes over an index and columns with no names: ,0,1,2."""
    names = row.cells[1:] if row.cells[0] == "" else row.cells
    has_index = row.cells[0] == "" or following.cells[0] == "0"
    return has_index and len(following.cells) == len(names) + 1 and names == _counting(len(names))


def _counting(count: int) -> list[str]:
    return list(map(str, range(count)))


def without_pandas_header(rows: list[Row]) -> list[Row]:
    """A first row 0,1,2 above floats is what pandas writes where it is told to write no index."""
    width = len(rows[0].cells)
    if len(rows) < 2 or rows[0].cells != _counting(width):
        return rows
    floats = not any(cell.lstrip("-").isdigit() for row in rows[1:] for cell in row.cells)
    if floats and width > 1:
        return rows[1:]
    if floats or width > 2:
        raise LineError(rows[0], "it could be pandas' header or results. Name the columns")
    return rows


def check_untitled(above: Sequence[Row], first: Row) -> None:
    """Bare numbers may have a title, but not a header that does not fit them."""
    if above and all(above[-1].cells) and re.search(r"[,;|]\S|\t", above[-1].text):
        counts = len(first.cells), len(above[-1].cells)
        raise LineError(first, "there are {} values under {} headings".format(*counts))


def _check_widths(rows: Sequence[Row], width: int) -> None:
    for row in rows:
        if len(row.cells) != width:
            raise LineError(row, f"there are {len(row.cells)} values, where {width} are due")


def _numbers(rows: Sequence[Row], column: int, name: str) -> list[float]:
    found = []
    for row in rows:
        cell = row.cells[column]
        if (number := tokens.quantity(LOGICAL.get(cell.lower(), cell))) is None:
            cause = f"{cell[:40]!r} is not a number" if cell else "the value is missing"
            raise LineError(row, f"{name}, {cause}")
        found.append(number)
    return found


def read_bare(rows: Sequence[Row]) -> Array:
    if all(len(row.cells) > 1 and are_units(row.cells[-1:]) for row in rows):
        rows = [row._replace(cells=row.cells[:-1]) for row in rows]
    _check_widths(rows, width := len(rows[0].cells))
    return np.transpose([_numbers(rows, j, f"in column {j + 1}") for j in range(width)]).squeeze()


def _is_text(cells: list[str]) -> bool:
    """A column of labels, dates or remarks."""
    if any(tokens.is_numeral(cell) or tokens.is_garbled(cell) for cell in cells):
        return False
    return any(
        cell and tokens.value(cell) is None and cell.lower() not in LOGICAL for cell in cells
    )


def read_table(header: Row, rows: Sequence[Row]) -> list[Found] | Array:
    """Each column of numbers by its name. An array if the columns have no names."""
    names = header.cells
    rows = [row for row in rows if row.cells != names]  # a header is repeated on each page
    _check_widths(rows, len(names))
    columns = [[row.cells[j] for row in rows] for j in range(len(names))]
    numeric = [
        j for j, cells in enumerate(columns) if (names[j] or any(cells)) and not _is_text(cells)
    ]
    if not names[0] and len(numeric) > 1 and all(map(str.isdigit, columns[0])):
        numeric.remove(0)  # row numbers
    if not numeric:
        raise LineError(header, "the table holds no numbers")
    values = {j: _numbers(rows, j, f"under {names[j]!r}") for j in numeric}
    if _lists_results(names, columns, numeric):
        each = zip(rows, columns[0], values[numeric[0]], strict=True)
        return [(row, name, [number]) for row, name, number in each]
    if [names[j] for j in numeric] == _counting(len(numeric)):
        return np.transpose(list(values.values())).squeeze()
    return [(header, names[j] or f"column {j + 1}", values[j]) for j in numeric]


def _lists_results(names: list[str], columns: list[list[str]], numeric: list[int]) -> bool:
    """Whether each row is a name and its value, under a header such as name,value."""
    labels = columns[0]
    if numeric != [1] or len(set(labels)) < len(labels) or not all(map(tokens.is_name, labels)):
        return False
    return len(labels) > 1 or bool(_GENERIC.fullmatch(names[1]))
