"""Writing CSV that a spreadsheet opens safely."""

import csv
import io
from collections.abc import Iterable, Sequence

from .._text import printable


def as_csv(header: Sequence[str], rows: Iterable[Sequence[float | str]]) -> str:
    """Numbers keep every digit."""
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(map(inert, row) for row in (header, *rows))
    return text.getvalue()


def inert(cell: float | str) -> float | str:
    """A spreadsheet would run text that starts like a formula, and a terminal obey escapes."""
    if not isinstance(cell, str):
        return cell
    return printable(f"'{cell}" if cell.lstrip().startswith(("=", "+", "-", "@")) else cell)
