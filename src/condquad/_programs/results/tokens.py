r"""The words of a results file: values, units, dates, and the commas between them.

value := number | failure
number := [+-] digits [. digits] [exponent]      as C and Fortran write it: 1e-3, 1D-3, .1-100
failure := nan | inf | 1.#INF | ***** | NA       in any of their spellings
"""

import re
from collections.abc import Sequence
from typing import NamedTuple

from ..._arrays.numerals import is_unit, plain

NUMBER = r"[+-]?(?:\d+\.?\d*|\.\d+)(?:[eEdDqQ][+-]?\d+)?"
_NUMBER = re.compile(NUMBER, re.ASCII)
_SHORT_EXPONENT = re.compile(r"([+-]?\d*\.\d+)([+-]\d{3})", re.ASCII)  # Fortran, past 1e±99
_FAILURE = re.compile(
    r"[+-]?(?:(?i:[qs]?nan[qs]?(?:\(\w*\))?|inf(?:inity)?)|1\.#[A-Z]+\d*(?:e[+-]\d+)?)"
    r"|\*+|NA|N/A|n/a|#[A-Z/0]+[!?]|#N/A"
)
_WITH_UNIT = re.compile(rf"({NUMBER})\s*(\S.*)", re.ASCII)
_MONTH = r"(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_TIME = r"\d{1,3}:\d\d(?::\d\d(?:[.,]\d+)?)?"
_DAY = rf"\d{{4}}[-/]\d\d?[-/]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{{2,4}}|\d\d?[- ]{_MONTH}[- ]\d{{2,4}}"
DATE = rf"(?:(?:{_DAY})(?:[T ]{_TIME}(?:Z|[+-]\d\d:?\d\d)?)?|\d{{4}}-\d\d|{_TIME})"
_STAMP = re.compile(rf"(?:{DATE}|\d+(?:\.\d+){{2,}})(?:\s.*)?")  # or a version
_WORD = re.compile(rf'"[^"]*"|{DATE}(?!\S)|\S+')
_COMMA_NUMBER = re.compile(r"(?<![\w.,])[+-]?\d+(?:\.\d{3})*,\d+(?:[eEdD][+-]?\d+)?(?![\d.,])")
_POINT_NUMBER = re.compile(r"(?<![\w.])\d*\.\d+(?![\d.])")


class Line(NamedTuple):
    number: int
    text: str


class Row(NamedTuple):
    number: int
    cells: list[str]
    text: str


class LineError(ValueError):
    def __init__(self, line: Line | Row, cause: str) -> None:
        super().__init__(f"line {line.number}: {cause}")
        self.cause = cause


def value(word: str) -> float | None:
    """NaN stands for any failure, and None for a word that is no value."""
    word = word.replace("\u2212", "-")
    if _NUMBER.fullmatch(word):
        return float(re.sub("[dDqQ]", "e", word))
    if short := _SHORT_EXPONENT.fullmatch(word):
        return float(f"{short[1]}e{short[2]}")
    return float("nan") if _FAILURE.fullmatch(word) else None


def quantity(cell: str) -> float | None:
    """A value, which may carry a unit, or separators between its thousands."""
    if (found := value(cell)) is not None or is_stamp(cell):
        return found
    if (number := plain(cell, ".")) and "." in cell:
        return float(number)
    match = _WITH_UNIT.fullmatch(cell)
    return value(match[1]) if match and is_unit(match[2]) else None


def is_numeral(cell: str) -> bool:
    """Unlike a value, it cannot be a name such as inf."""
    return any(map(str.isdigit, cell)) and quantity(cell) is not None


def is_stamp(cell: str) -> bool:
    return bool(_STAMP.fullmatch(cell))


def is_name(cell: str) -> bool:
    return bool(cell) and not (is_numeral(cell) or is_stamp(cell) or is_garbled(cell))


def is_garbled(cell: str) -> bool:
    """Whether it starts as a number does and is none, as where two have run together."""
    return (
        bool(re.match(r"[+-]?\d*[.,]\d|\*\*|[~<>≈$€£]\d", cell))
        and not is_stamp(cell)
        and quantity(cell) is None
    )


def words(text: str) -> list[str]:
    return [word.strip('"') for word in _WORD.findall(text)]


def with_points(lines: Sequence[Line], may_separate: bool) -> list[Line]:
    """The lines with decimal commas as points. A comma that could be read two ways is an error.

    If `may_separate`, 1,5 could be two numbers. In any case 1,234 could be a thousand and more.
    """
    found = [(line, word) for line in lines for word in _COMMA_NUMBER.findall(line.text)]
    if not found:
        return list(lines)
    if may_separate:
        side_by_side = len({line.number for line, _ in found}) < len(found)
        proven = side_by_side or any(re.search(r",0\d", word) for _, word in found)
    else:
        proven = True
    proven &= not all(plain(word, ".") for _, word in found)
    others = (_COMMA_NUMBER.sub("", line.text) for line in lines)
    if not proven or any(
        re.fullmatch(r"[^a-zA-Z]*", t) and _POINT_NUMBER.search(t) for t in others
    ):
        raise comma_error(*found[0])

    def pointed(match: re.Match[str]) -> str:
        return match[0].replace(".", "").replace(",", ".")

    return [Line(line.number, _COMMA_NUMBER.sub(pointed, line.text)) for line in lines]


def comma_error(line: Line, word: str) -> LineError:
    return LineError(
        line,
        f"the comma in {word!r} could be a decimal mark or a separator. Write decimals with a "
        "point, and part numbers with a space or a semicolon, or give a header",
    )
