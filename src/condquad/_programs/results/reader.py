"""Which layout a results file has. Each line is a result, a remark or an error."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ..._tables.files import BINARY, read_rows, read_text
from ..._types import Array
from . import named, table, tokens
from .document import Document
from .from_json import read_json
from .named import Found
from .tokens import LineError, Row

_MAX_BYTES = 2**25  # over 300 characters for each of the most outputs that a run may have
_JSON = re.compile(r'\s*(?:\{\s*"|\[\s*[\[{]|\[[^\]]*,[^\]]*\]\s*$)')
_REMEDY = "For any other layout, give results= a function of the run's folder"


def read_results(path: Path) -> Any:
    """A number, an array, or a dict of them."""
    if not path.is_file():
        raise ValueError(f"the command wrote no {path.name}")
    if path.stat().st_size > _MAX_BYTES:
        raise ValueError(f"{path.name} is larger than {_MAX_BYTES // 2**20} MB. {_REMEDY}")
    suffix = path.suffix.lower()
    try:
        if suffix in BINARY:
            rows = [Row(number, cells, "") for number, cells in read_rows(path, ())[0]]
            found = _read(Document(rows, delimited=True, maybe_from_pandas=True))
        elif suffix == ".json" or _JSON.match(text := read_text(path)):
            found = read_json(read_text(path))
        else:
            found = _read(Document.parse(text, is_csv=suffix == ".csv"))
    except ValueError as error:
        raise ValueError(f"{path.name}, {str(error).rstrip('.')}. {_REMEDY}") from None
    if isinstance(found, dict) and not found:
        raise ValueError(f"{path.name} holds no numbers")
    return found


def read_last_line(text: str) -> Any:
    """JSON, or bare numbers, which may follow R's [1] or stand in Python's brackets."""
    if text.startswith("{") and (found := read_json(text)):
        return found
    bracketed = re.fullmatch(r"\[1\] (.*)|\[([^][]*)\]|\(([^()]*)\)", text)
    inner = "".join(bracketed.groups("")) if bracketed else text
    try:
        found = _read(Document.parse(inner, is_csv=False))
    except LineError as error:
        raise ValueError(f"in the command's last line, {error.cause}") from None
    if isinstance(found, dict):
        raise ValueError(
            f"the command's last line, {text[:200]!r}, is not numbers. To read all its output, "
            'give results="stdout.txt"'
        )
    return found


def _read(document: Document) -> Any:
    rows = document.rows
    marked = document.marked
    block = _unnamed_block(document) or _labelled_block(document)
    if block is None:
        rows = _without_titles(rows, marked[0][0].number) if marked else rows
        return _by_name([*marked, *named.read_unmarked(rows, beside_others=bool(marked))])
    body = rows[block]
    header, above = table.find_header(rows[: block.start], body[0])
    if not (header or above):
        header = table.commented_header(document.comments, body[0])
    outside = _without_titles([*above, *rows[block.stop :]], body[0].number)
    others = [*marked, *named.read_unmarked(outside, beside_others=True)]
    if header:
        found = table.read_table(header, body)
    else:
        table.check_untitled(above, body[0])
        body = table.without_pandas_header(body) if document.maybe_from_pandas else body
        found = named.read_labelled(body) or table.read_bare(body)
    if isinstance(found, list):
        return _by_name(others + found)
    if others:
        raise LineError(body[0], "it has numbers with no name among named results")
    return found


def _has_data(row: Row) -> bool:
    only_values = all(tokens.value(cell) is not None for cell in row.cells if cell)
    return only_values or any(map(tokens.is_numeral, row.cells)) or tokens.is_garbled(row.cells[0])


def _unnamed_block(document: Document) -> slice | None:
    """From the first row of data that starts with no name to the last, with rows like them."""
    rows = document.rows
    data = {j for j, row in enumerate(rows) if _has_data(row)}
    has_names = any(tokens.value(rows[j].cells[0]) is None for j in data)

    def is_named(first: str) -> bool:
        is_word = tokens.value(first) is None or (has_names and first == "inf")  # as in an epidemic
        return is_word and tokens.is_name(first)

    unnamed = sorted(j for j in data if not is_named(rows[j].cells[0]))
    if not unnamed:
        return None
    start = unnamed[0]
    stop = unnamed[-1] + 1
    if start + 1 < len(rows) and table.is_index_header(rows[start], rows[start + 1]):
        return slice(start + 1, len(rows))
    width = len(rows[start].cells)

    def is_alike(j: int) -> bool:
        return 0 <= j < len(rows) and len(rows[j].cells) == width > 1

    while document.delimited and start > 1 and start - 1 in data and is_alike(start - 1):
        start -= 1
    while is_alike(stop) and (document.delimited or stop in data):
        stop += 1
    return slice(start, stop)


def _labelled_block(document: Document) -> slice | None:
    """Rows that start with text and fit a header. With spaces and one number, they are names."""
    rows = document.rows
    data = [j for j, row in enumerate(rows) if _has_data(row)]
    widths = [len(row.cells) for row in rows]
    stop = data[-1] + 1 if data else 0
    alike = next((j for j in range(stop, 0, -1) if widths[j - 1] != widths[stop - 1]), 0)
    start = next((j for j in data if j >= alike), None)
    if start is None or table.find_header(rows[:start], rows[start])[0] is None:
        return None
    if not document.delimited:
        several = sum(map(tokens.is_numeral, rows[start].cells)) > 1
        return slice(start, stop) if several else None
    while stop < len(rows) and widths[stop] == widths[start]:
        stop += 1
    return slice(start, stop)


def _without_titles(rows: Sequence[Row], first_result: int) -> list[Row]:
    """Above the results, a line is one more if it is a single word and a number with a point."""

    def is_result(cells: list[str]) -> bool:
        return len(cells) > 1 and tokens.quantity(cells[1]) is not None and not cells[1].isdigit()

    return [row for row in rows if row.number > first_result or is_result(row.cells)]


def _by_name(found: list[Found]) -> dict[str, Array]:
    results: dict[str, Array] = {}
    for line, name, values in sorted(found, key=lambda each: each[0].number):
        if name in results:
            raise LineError(line, f"{name!r} is named a second time")
        results[name] = np.array(values).squeeze()
    return results
