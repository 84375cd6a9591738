"""Writing CSV that a spreadsheet opens safely."""

import csv
import io
import re
from collections.abc import Iterable, Sequence

from .._text import printable

# A spreadsheet that splits at semicolons also starts a cell after each of those, and each newline.
_FORMULA = re.compile(r'(?:^|(?<=[;\n]))[\s"]*[=+@-][^;\n]*')
# A sign alone, or an amount such as +10% or -5 mg/kg, can call nothing and refer to nothing.
_SIGNED_LABEL = re.compile(r"[+-]+|[+-][$€£]?\.?\d[\d.,]*(?:[eE][+-]\d+)?[\w\s%°]*(?:/[a-z]+)?")


def as_csv(header: Sequence[str], rows: Iterable[Sequence[float | str]]) -> str:
    """Numbers keep every digit."""
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(map(inert, row) for row in (header, *rows))
    return text.getvalue()


def inert(cell: float | str) -> float | str:
    """A spreadsheet would run text that starts like a formula, and a terminal obey escapes."""

    def disarmed(match: re.Match[str]) -> str:
        return match[0] if _SIGNED_LABEL.fullmatch(match[0].strip()) else f"'{match[0]}"

    return printable(_FORMULA.sub(disarmed, cell)) if isinstance(cell, str) else cell
