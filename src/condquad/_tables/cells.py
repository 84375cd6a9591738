"""Classifies the text of one cell as a number, a mark of failure, a date or a name."""

import re

from .._arrays.numerals import is_number, is_unit

LOGICAL = {"true": "1", "false": "0"}
# C, Fortran, R and spreadsheets write these in place of a number.
_FAILURE = re.compile(
    r"[+-]?(?:(?i:[qs]?nan[qs]?(?:\(\w*\))?|inf(?:inity)?)|1\.#[A-Z]+\d*(?:e[+-]\d+)?)"
    r"|\*+|NA|N/A|n/a|#[^\s,;]+[!?]|#N/A"
)
_WITH_UNIT = re.compile(r"([+\u2212-]?[\d.,]+(?:[eEdDqQ][+-]?\d+)?)\s*(\S.*)")
_MONTH = r"(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_TIME = r"\d{1,3}:\d\d(?::\d\d(?:[.,]\d+)?)?"
_DAY = rf"\d{{4}}[-/]\d\d?[-/]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{{2,4}}|\d\d?[- ]{_MONTH}[- ]\d{{2,4}}"
DATE = rf"(?:(?:{_DAY})(?:[T ]{_TIME}(?:Z|[+-]\d\d:?\d\d)?)?|\d{{4}}-\d\d|{_TIME})"
DATE_OR_VERSION = re.compile(rf"(?:{DATE}|\d+(?:\.\d+){{2,}})(?:\s.*)?")


def split_unit(cell: str) -> tuple[str, str]:
    """Splits a cell such as "3.2 MPa" in two. Any other cell comes back whole, with no unit."""
    match = None if is_number(cell) else _WITH_UNIT.fullmatch(cell)
    return (match[1], match[2]) if match and is_unit(match[2]) else (cell, "")


def is_numeral(cell: str) -> bool:
    """Whether the cell is a number in digits, with either decimal mark and any unit."""
    return is_number(split_unit(cell)[0])


def is_value(cell: str) -> bool:
    """Whether the cell is a numeral, or a mark of failure such as nan."""
    return is_numeral(cell) or bool(_FAILURE.fullmatch(cell))


def marks_failure(cell: str) -> bool:
    """Whether a cell among numbers marks a failure. Elsewhere None and Na are ordinary words."""
    return bool(_FAILURE.fullmatch(cell)) or cell.lower() in ("na", "n/a", "#n/a", "null", "none")


def is_garbled(cell: str) -> bool:
    """Whether the cell starts as a number does and is none, as where two have run together."""
    starts_as_number = re.match(r"[+-]?\d*[.,]\d|\*\*+[-+.\d]|[~<>≈$€£]\d", cell)
    return bool(starts_as_number) and not (is_value(cell) or DATE_OR_VERSION.fullmatch(cell))


def is_name(cell: str) -> bool:
    """Whether the cell is text that could name a result or label a row."""
    is_other = is_numeral(cell) or is_garbled(cell) or DATE_OR_VERSION.fullmatch(cell)
    return bool(cell) and not is_other
