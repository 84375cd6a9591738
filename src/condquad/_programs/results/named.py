"""Reads results that stand each on a line with its name.

marked := name (= | :) values [unit] { [,;] marked }      peak = 3.2 MPa, low = 1.5
unmarked := name values [unit]                            max stress 3.2    or    peak,3.2
labelled := value name                                    2.5e+00 f, as Dakota has it
"""

import re
from collections.abc import Iterator, Sequence
from itertools import takewhile
from typing import TypeAlias

from ..._arrays.numerals import is_number, is_unit
from ..._tables.cells import DATE_OR_VERSION, is_garbled, is_name, is_numeral, is_value
from ..._tables.tokeniser import LineError, Row, is_comment, split

Named: TypeAlias = tuple[str, Row]  # the row's cells are the values alone

# A name may hold anything in brackets, and a colon that no space follows.
_NAME = r"(?![-+.]?\d)(?:\([^()]*\)|\[[^][]*\]|[^=,;|\t()\[\]])+?"
_MARKED = re.compile(rf"({_NAME})\s*(?:[,;|\t]\s*)?(?::?=|:(?=\s|$)|(?<!\d):(?=[-+.]?\d))\s*(.*)")
_NEXT_PAIR = re.compile(r"[,;]\s*(?=[^\W\d][^=:,;]*[=:])|\s+(?=[^\W\d][^\s=]*\s*=)")
_REMARK = re.compile(
    r"\s+(?:[#!]|//)(?![A-Z/0]+[!?]|N/A).*|\s*\([^()]*[a-zA-Z][^()]*\)$(?<!\(ind\))"
)
_LONGEST_NAME = 200


def split_mark(line: Row) -> tuple[str, str] | None:
    """Returns the name and the rest of a marked line. One with text or a date is a remark."""
    if is_comment(line.text) or not re.search("[=:]", line.text[:_LONGEST_NAME]):
        return None
    if not (match := _MARKED.fullmatch(line.text.replace("\u00a0", " ").strip())):
        return None
    name = match[1].strip(" \"'")
    rest = _REMARK.sub("", match[2]).strip(" \t,;|")
    if not rest and "=" in line.text:
        raise LineError(line, f"{name!r} has no value")
    first = re.split(r"[\s,;\]]", rest.lstrip("[( "), maxsplit=1)[0]
    is_result = (is_value(first) or is_garbled(first)) and not DATE_OR_VERSION.fullmatch(rest)
    return (name, rest) if is_result else None


def read_marked(line: Row) -> Iterator[Named]:
    while marked := split_mark(line):
        name, rest = marked
        text, *more = _NEXT_PAIR.split(rest, maxsplit=1)
        text = text.removeprefix("[").replace("]", " ", 1) if text.startswith("[") else text
        parts = re.split(r"[;|]|,(?!\d)", text)
        words = [word for part in parts for word in split(part, " ") or [""]]
        cells = [cell for word in words for cell in ([word] if is_value(word) else word.split(","))]
        values, after = _leading_values(cells)
        if not values or not all(map(is_name, after)):
            raise LineError(line, f"{text[:60]!r} is not numbers and a unit")
        yield name, line._replace(cells=values)
        line = line._replace(text="".join(more))
        while not split_mark(line) and (more := _NEXT_PAIR.split(line.text, maxsplit=1)[1:]):
            line = line._replace(text=more[0])  # past a pair that holds text


def _leading_values(cells: Sequence[str]) -> tuple[list[str], Sequence[str]]:
    """Splits cells into values and what follows them. Each value may repeat the last's unit."""
    values: list[str] = []
    for count, cell in enumerate(cells):
        if is_value(cell):
            values.append(cell)
        elif not (values and is_unit(cell) and cell and cells[count + 1 :] and cell == cells[-1]):
            return values, cells[count:]
    return values, []


def read_unmarked(rows: Sequence[Row], beside_others: bool) -> Iterator[Named]:
    """Sentences are remarks above the first result and, `beside_others`, below it too."""
    started = False
    for row in rows:
        cells = spaced_cells(row)
        count = 1 + len(list(takewhile(lambda cell: not is_value(cell), cells[1:])))
        name = " ".join(cells[:count])
        values, after = _leading_values(cells[count:])
        if is_number(cells[0]) or (values and (is_numeral(cells[0]) or not all(cells[:count]))):
            raise LineError(row, "it has numbers with no name, or a blank, among named results")
        if not values:
            if garbled := next(filter(is_garbled, cells[1:2]), None):
                raise LineError(row, f"{garbled!r} is not a number")
            if started and cells[1:] == [""]:
                raise LineError(row, f"{cells[0]!r} has no value")
            continue
        is_sentence = not all(map(is_name, after)) or name.endswith(":") or ": " in name
        if beside_others:
            is_sentence |= count > 1 and bool(after) and not is_unit(" ".join(after))
        if not is_sentence:
            started = True
            yield name, row._replace(cells=values)
        elif (started and not beside_others) or "" in after:
            raise LineError(row, "it is not a name, numbers and a unit")


def spaced_cells(row: Row) -> list[str]:
    """Returns the cells of a row, or its words if the file's separator is not in it."""
    return split(row.text, " ") if len(row.cells) == 1 and row.text else row.cells


def read_labelled(rows: Sequence[Row]) -> list[Named] | None:
    """Returns None unless each row is one value and then a name that no other row has."""
    results = {}
    for row in rows:
        value, *words = row.cells
        if not (is_value(value) and words and all(map(is_name, words))) or is_value(words[0]):
            return None
        results[" ".join(words)] = row._replace(cells=[value])
    return list(results.items()) if len(results) == len(rows) else None
