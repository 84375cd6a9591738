"""Named lines.

marked := name (= | :) values [unit] { [,;] marked }      peak = 3.2 MPa, low = 1.5
unmarked := name values [unit]                            max stress 3.2    or    peak,3.2
labelled := value name                                    2.5e+00 f, as Dakota has it
"""

import re
from collections.abc import Iterator, Sequence
from itertools import takewhile
from typing import TypeAlias

from ..._arrays.numerals import is_unit
from . import tokens
from .tokens import Line, LineError, Row

Found: TypeAlias = tuple[Line | Row, str, list[float]]

# A name may hold anything in brackets, and a colon that no space follows.
_NAME = r"(?![-+.]?\d)(?:\([^()]*\)|\[[^][]*\]|[^=,;|\t()\[\]])+?"
_MARKED = re.compile(rf"({_NAME})\s*(?:[,;|\t]\s*)?(?::?=|:(?=\s|$)|(?<!\d):(?=[-+.]?\d))\s*(.*)")
_NEXT_PAIR = re.compile(r"[,;]\s*(?=[^\W\d][^=:,;]*[=:])|\s+(?=[^\W\d][^\s=]*\s*=)")
_REMARK = re.compile(
    r"\s+(?:[#!]|//)(?![A-Z/0]+[!?]|N/A).*|\s*\([^()]*[a-zA-Z][^()]*\)$(?<!\(ind\))"
)
_LONGEST_NAME = 200


def split_mark(line: Line) -> tuple[str, str] | None:
    """The name and the rest of a marked line. One that holds text, or a date, is a remark."""
    if not re.search("[=:]", line.text[:_LONGEST_NAME]) or not (
        match := _MARKED.fullmatch(line.text)
    ):
        return None
    name = match[1].strip(" \"'")
    rest = _REMARK.sub("", match[2]).strip(" \t,;|")
    if not rest and "=" in line.text:
        raise LineError(line, f"{name!r} has no value")
    first = re.split(r"[\s,;\]]", rest.lstrip("[( "), maxsplit=1)[0]
    is_value = tokens.quantity(first) is not None or tokens.is_garbled(first)
    return (name, rest) if is_value and not tokens.is_stamp(rest) else None


def read_marked(line: Line) -> Iterator[Found]:
    while marked := split_mark(line):
        name, rest = marked
        own, *more = _NEXT_PAIR.split(rest, maxsplit=1)
        if thousands := re.search(r"(?<![\d.])\d{1,3}(,\d{3})+(?!\d)[.\d]*", own):
            raise tokens.comma_error(line, thousands[0])
        own = own.removeprefix("[").replace("]", " ", 1) if own.startswith("[") else own
        cells = [word for part in re.split(r"[,;|]", own) for word in part.split() or [""]]
        values, after = _leading_values(cells)
        if not values or not _is_suffix(after):
            raise LineError(line, f"{own[:60]!r} is not numbers and a unit")
        yield line, name, values
        line = Line(line.number, "".join(more))
        while not split_mark(line) and (more := _NEXT_PAIR.split(line.text, maxsplit=1)[1:]):
            line = Line(line.number, more[0])  # past a pair that holds text


def _leading_values(cells: Sequence[str]) -> tuple[list[float], Sequence[str]]:
    values: list[float] = []
    for count, cell in enumerate(cells):
        if (found := tokens.quantity(cell)) is not None:
            values.append(found)
        elif not (values and is_unit(cell) and cell and cells[count + 1 :] and cell == cells[-1]):
            return values, cells[count:]
    return values, []


def _is_suffix(cells: Sequence[str]) -> bool:
    """Words after the values are a unit or a remark, if no number hides among them."""
    return all(map(tokens.is_name, cells))


def read_unmarked(rows: Sequence[Row], beside_others: bool) -> Iterator[Found]:
    """Sentences are remarks above the first result and, `beside_others`, below it too."""
    started = False
    for row in rows:
        cells = row.cells
        count = 1 + len(list(takewhile(lambda c: tokens.quantity(c) is None, cells[1:])))
        name = " ".join(cells[:count])
        (values, after) = _leading_values(cells[count:])
        if not values:
            if garbled := next(filter(tokens.is_garbled, cells[1:2]), None):
                raise LineError(row, f"{garbled!r} is not a number")
            if started and cells[1:] == [""]:
                raise LineError(row, f"{cells[0]!r} has no value")
            continue
        if tokens.is_numeral(cells[0]) or not all(cells[:count]):
            raise LineError(row, "it has a blank, or numbers with no name, among named results")
        is_sentence = not _is_suffix(after) or name.endswith(":") or ": " in name
        if beside_others:
            is_sentence |= count > 1 and bool(after) and not is_unit(" ".join(after))
        if not is_sentence:
            started = True
            yield row, name, values
        elif (started and not beside_others) or "" in after:
            raise LineError(row, "it is not a name, numbers and a unit")


def read_labelled(rows: Sequence[Row]) -> list[Found] | None:
    """None unless each row is one value and a name of its own."""
    labels = [" ".join(row.cells[1:]) for row in rows]
    if len(set(labels)) < len(labels):
        return None
    found: list[Found] = []
    for row, label in zip(rows, labels, strict=True):
        number = tokens.value(row.cells[0])
        rest = row.cells[1:]
        if number is None or not rest or not _is_suffix(rest) or tokens.value(rest[0]) is not None:
            return None
        found.append((row, label, [number]))
    return found
