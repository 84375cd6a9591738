"""Finds the table among rows of cells, and reads its columns as numbers.

file := { title } [header { units }] row { row } { remark }
"""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from itertools import takewhile
from typing import NamedTuple

from .._arrays.layout import name_key
from .._arrays.numerals import are_units, is_number, plain
from .cells import LOGICAL, is_garbled, is_name, is_numeral, is_value, marks_failure, split_unit
from .tokeniser import LineError, Row, Tokens, sample, split

_NO_HEADINGS = frozenset({"NA", "NaN", "nan", "TRUE", "FALSE", "True", "False", "true", "false"})


class TextTable(NamedTuple):
    above: list[Row]
    header: Row | None
    rows: list[Row]  # from the header to the end of the file, with any rows of blanks


def has_data(row: Row) -> bool:
    """Whether the row holds a number, or nothing but marks of failure."""
    filled = [cell for cell in row.cells if cell]
    if not filled:
        return False
    return any(map(is_numeral, filled)) or all(map(is_value, filled)) or is_garbled(filled[0])


def find_table(tokens: Tokens, expected: Collection[str] | None = None) -> TextTable:
    """Splits the rows at the header, and drops its units and any repeats of the two.

    `expected` holds the keys of names that mark the header, or is empty if none are known. None
    means that numbers may stand bare, so that a line which does not fit them is a title.
    """
    rows = [row for row in tokens.rows if any(row.cells)]
    if not rows:
        return TextTable([], None, [])
    first = _first_data(rows)
    named = [_count_expected(row.cells, expected) for row in rows[:200]]
    if any(named):  # the header may hold numbers, and so may a title above it
        first = max(first, named.index(max(named)) + 1)
    body = rows[first:]
    data = list(filter(has_data, body[:200]))
    if len(body) > 1 and _is_pandas_header(body[0], body[1]):
        header: Row | None = body[0]
    else:
        header = _find_header(tokens, rows[:first], data or body or rows, expected)
    if header is None:
        return TextTable(rows[:first], None, body)
    above = [row for row in rows if row.number < header.number]
    under = (row.cells for row in rows if row.number > header.number)
    repeated = [header.cells, split(header.text, tokens.separator or " ")]
    repeated += takewhile(are_units, under)
    body = [row for row in tokens.rows if row.number > header.number and row.cells not in repeated]
    if _has_row_names(header.cells, body, tokens.separator):
        header = header._replace(cells=["", *header.cells])
    return TextTable(above, header, body)


def _count_expected(names: list[str], expected: Collection[str] | None) -> int:
    return len(set(expected) & set(map(name_key, names))) if expected else 0


def _first_data(rows: list[Row]) -> int:
    """Finds the first row with values where most rows have them. A title may hold a number too."""
    data = [row for row in sample(rows) if has_data(row)]
    if not data:
        return 1
    typical = [row for row in data if is_numeral(row.cells[0])] or data
    votes = Counter(j for row in typical for j, cell in enumerate(row.cells) if is_value(cell))
    most = max(votes.values(), default=0)
    numeric = {j for j, count in votes.items() if 2 * count >= most}

    def is_data(row: Row) -> bool:
        filled = {j for j, cell in enumerate(row.cells) if is_value(cell)} & numeric
        starts_alike = 0 in filled or 0 not in numeric or not is_name(row.cells[0])
        return has_data(row) and starts_alike and 2 * len(filled) > len(numeric)

    first = rows.index(next(filter(is_data, rows), data[0]))
    while first and has_data(rows[first - 1]) and not any(map(is_name, rows[first - 1].cells)):
        first -= 1  # a row that is short of values, or pandas' header
    return first


def _is_pandas_header(row: Row, following: Row) -> bool:
    """Whether the row is what pandas writes over an index and columns with no names: ,0,1,2."""
    names = row.cells[1:] if row.cells[0] == "" else row.cells
    has_index = row.cells[0] == "" or following.cells[0] == "0"
    return has_index and len(following.cells) == len(names) + 1 and names == counting(len(names))


def counting(count: int) -> list[str]:
    return [str(number) for number in range(count)]


def _find_header(
    tokens: Tokens, above: list[Row], body: list[Row], expected: Collection[str] | None
) -> Row | None:
    """Picks, of the rows and comments above `body`, the one most like its header."""
    separator = tokens.separator
    usual = Counter(sum(map(bool, row.cells)) for row in body).most_common(1)[0][0]
    comments = [row for row in tokens.comments if row.number < body[0].number]
    if expected is None:  # any sentence splits at spaces, so only the nearest can count
        is_labelled = is_name(body[0].cells[0]) and not is_value(body[0].cells[0])
        comments = [] if is_labelled else _nearest(comments)
        above = _nearest(above) if separator == " " else above
    ranked = []
    for row in [*comments, *above]:
        is_comment = not row.cells
        names = _names(row, separator, len(body[0].cells))
        fits = _fits(names, body, separator)
        wanted = _count_expected(names, expected)
        are_words = not any(re.search(r"[\s:=]", name) for name in names)
        has_numerals = any(map(is_numeral, [*names, *row.cells]))
        if is_comment:  # over one column, it must be a single word
            is_eligible = fits and (wanted or (not has_numerals and (names[1:] or are_words)))
        else:  # a line such as a,b is no title, though it may not fit
            is_list = all(names) and re.search(r"[,;|]\S|\t", row.text) and "." not in row.text
            is_eligible = expected is not None or is_list or (fits and not has_numerals)
        if is_eligible:
            are_names = not has_numerals and _NO_HEADINGS.isdisjoint(names)
            filled = min(sum(map(bool, names)) + (not names[0]), usual)
            merit = (wanted, fits, are_names, not is_comment, filled, not are_units(names))
            ranked.append((merit, are_words or not is_comment, row._replace(cells=names)))
    return max(ranked)[-1] if ranked else None  # among equals, the lowest line wins


def _nearest(lines: list[Row]) -> list[Row]:
    """Returns the last line, with the one before it if the last gives units."""
    return lines[-2:] if lines and are_units(re.split(r"[\s,;|]+", lines[-1].text)) else lines[-1:]


def _names(row: Row, separator: str, width: int) -> list[str]:
    """Reads a line as `width` names if it can. Between spaces, a name may be several words."""
    if row.cells and separator != " ":
        return row.cells
    words = split(row.text, " ") or [""]
    if width == 1:
        return [" ".join(words)]
    # np.savetxt writes its commented header as it is given, whatever the delimiter.
    marks = [mark for mark in "\t;|," if mark in row.text and not row.cells]
    with_units = re.findall(r"\S+(?: +[(\[][^)\]]*[)\]])?", row.text)
    spellings = [split(row.text, mark) for mark in marks]
    spellings += [words, with_units, re.split(r"\s{2,}", row.text)]
    return next((names for names in spellings if len(names) == width), spellings[0])


def _fits(names: list[str], rows: list[Row], separator: str) -> bool:
    """Whether there is a name for each cell of some row, but for row numbers and last blanks."""
    first = rows[0]
    is_indexed = first.cells[0] in ("0", "1") or first.text.startswith('"')
    if (is_indexed or (separator != " " and len(names) > 1)) and _has_row_names(
        names, rows, separator
    ):
        return True
    is_title = 2 * sum(map(bool, names)) < len(names) and len(names) > 1 and not any(names[1:])
    rows = rows[:1] if separator == " " else rows
    widths = [len(row.cells) for row in rows if not any(row.cells[len(names) :])]
    return not is_title and any(width >= len(names) or not any(names[width:]) for width in widths)


def _has_row_names(names: list[str], rows: list[Row], separator: str) -> bool:
    """Whether each row starts with a label that has no heading, as R and pandas write it."""
    data = [row for row in rows[:200] if has_data(row)]
    labels = [row.cells[0] for row in data if len(row.cells) == len(names) + 1 and row.cells[-1]]
    if not data or len(set(labels)) < len(data):
        return False
    if separator == ",":  # an extra cell may come of a decimal comma instead
        is_numbered = labels[0] in ("0", "1") and "." in data[0].text
        return is_numbered or data[0].text.startswith('"')
    may_be_thousands = all(is_number(row.text) for row in data)  # as in 1 234
    return not may_be_thousands and all(label.isdigit() or is_name(label) for label in labels)


def read_column(rows: Sequence[Row], column: int, decimal: str | None) -> list[str]:
    """Returns a column as Python writes numbers. A blank stays blank, and a failure is "nan".

    `decimal` is the decimal mark, or None if the file leaves it in doubt. A unit is dropped if
    every number has it.
    """
    cells = [row.cells[column] for row in rows]
    unit = next((split_unit(cell)[1] for cell in cells if is_numeral(cell)), "")
    numbers = []
    for row, cell in zip(rows, cells, strict=True):
        digits, cell_unit = split_unit(cell) if unit else (cell, "")
        is_doubtful = decimal is None and ("," in digits or "." in digits)
        if not is_doubtful and (number := plain(digits, decimal or ".")):
            if cell_unit != unit:
                raise LineError(row, f"{cell!r} is not in {unit}, as the cells above it are")
        elif is_number(digits):
            cause = f"in {cell!r} the mark could be a decimal mark or a separator of thousands"
            raise LineError(row, cause + (f", as decimals follow {decimal!r}" if decimal else ""))
        elif cell and not marks_failure(cell) and cell.lower() not in LOGICAL:
            raise LineError(row, f"{cell[:40]!r} is not a number")
        else:
            number = LOGICAL.get(cell.lower(), "nan" if cell else "")
        numbers.append(number)
    return numbers
