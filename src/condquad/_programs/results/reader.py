"""Reads a results file, whatever its layout. Each line is a result, a remark or an error."""

import re
from pathlib import Path
from typing import Any

import numpy as np

from ..._arrays.numerals import are_units, decimal_mark, is_number
from ..._tables.cells import LOGICAL, is_garbled, is_name, is_numeral, is_value, split_unit
from ..._tables.files import BINARY, read_binary, read_text
from ..._tables.table import TextTable, counting, find_table, has_data, read_column
from ..._tables.tokeniser import LineError, Row, Tokens, text_lines, tokenise
from ..._types import Array
from . import named
from .from_json import read_json
from .named import Named

_MAX_BYTES = 2**25  # over 300 characters for each of the most outputs that a run may have
_JSON = re.compile(r'\s*(?:\{\s*"|\[\s*[\[{]|\[[^\]]*,[^\]]*\]\s*$)')
_COLOUR = re.compile(r"\x1b\[[\d;]*m")
# Dakota's mark of a failed run. In "fail = 0" and in the header "FAIL,load" it names an output.
_FAIL = re.compile(r"FAIL(?:ED|URE)?\b(?!\s*[=,;\t|]).*|(?i:fail(?:ed|ure)?[.!]?|fail\s+-?\d+)")
_GENERIC_HEADING = re.compile(r"|0|x|values?|results?", re.IGNORECASE)
_REMEDY = "For any other layout, give results= a function of the run's folder"


def read_results(path: Path) -> Any:
    """Returns a number, an array, or a dict of them."""
    if not path.is_file():
        raise ValueError(f"the command wrote no {path.name}")
    if path.stat().st_size > _MAX_BYTES:
        raise ValueError(f"{path.name} is larger than {_MAX_BYTES // 2**20} MB. {_REMEDY}")
    suffix = path.suffix.lower()
    text = "" if suffix in BINARY else read_text(path)
    if _FAIL.fullmatch(first_line := "".join(text.strip().splitlines()[:1]).strip()):
        raise ValueError(f"{path.name} starts with {first_line[:60]!r}, which marks a failed run")
    try:
        if suffix in BINARY:
            results = _read_tokens(read_binary(path, ()), [], is_csv=True)
        elif suffix == ".json" or _JSON.match(text):
            results = read_json(text)
        else:
            results = _read_text(text, is_csv=suffix == ".csv")
    except ValueError as error:
        raise ValueError(f"{path.name}, {str(error).rstrip('.')}. {_REMEDY}") from None
    if isinstance(results, dict) and not results:
        raise ValueError(f"{path.name} holds no numbers")
    return results


def read_last_line(text: str) -> Any:
    """Reads JSON, or bare numbers, which may follow R's [1] or stand in Python's brackets."""
    if text.startswith("{") and (results := read_json(text)):
        return results
    bracketed = re.fullmatch(r"\[1\] (.*)|\[([^][]*)\]|\(([^()]*)\)", text)
    try:
        results = _read_text("".join(bracketed.groups("")) if bracketed else text, is_csv=False)
    except LineError as error:
        raise ValueError(f"in the command's last line, {error.cause}") from None
    if isinstance(results, dict):
        raise ValueError(
            f"the command's last line, {text[:200]!r}, is not numbers. To read all its output, "
            'give results="stdout.txt"'
        )
    return results


def _read_text(text: str, is_csv: bool) -> Any:
    lines = list(text_lines(_COLOUR.sub("", text)))
    marked = [result for line in lines for result in named.read_marked(line)]
    _check_commas([row for _, row in marked])
    taken = {row.number for _, row in marked}
    tokens = tokenise([line for line in lines if line.number not in taken])
    return _read_tokens(tokens, marked, is_csv or tokens.separator == ",")


def _read_tokens(tokens: Tokens, marked: list[Named], is_csv: bool) -> Any:
    rows = _without_last_blanks([row for row in tokens.rows if any(row.cells)])
    is_spaced = tokens.separator == " "
    table = find_table(tokens._replace(rows=rows))
    body = table.rows[: _table_length(table, is_spaced)]
    outside = [*table.above, *table.rows[len(body) :]] if body else rows
    if results := [*(row for _, row in marked[:1]), *body[:1]]:
        first_line = results[-1].number
        outside = [row for row in outside if row.number > first_line or not _is_title(row)]
    unmarked = list(named.read_unmarked(outside, beside_others=bool(results)))
    if is_spaced:
        _check_commas([*(row for _, row in unmarked), *([] if table.header else body)])
    columns: list[Named] | Array = []
    if body and table.header:
        columns = _read_columns(table.header, body, is_spaced)
    elif body:
        body = _without_pandas_header(body) if is_csv else body
        columns = named.read_labelled(body) or _read_bare(body)
    if isinstance(columns, list):
        return _by_name([*marked, *unmarked, *columns])
    if marked or unmarked:
        raise LineError(body[0], "it has numbers with no name among named results")
    return columns


def _without_last_blanks(rows: list[Row]) -> list[Row]:
    """Many programs end every line with the separator. Under a heading, a blank is a gap."""
    while (wide := [row for row in rows if row.cells[1:]]) and not any(r.cells[-1] for r in wide):
        rows = [row._replace(cells=row.cells[:-1] or row.cells) for row in rows]
    return rows


def _table_length(table: TextTable, is_spaced: bool) -> int:
    """Counts the rows before any remarks or named lines. It is 0 if all are named lines."""
    rows = table.rows
    data = [j for j, row in enumerate(rows) if has_data(row)]
    has_names = any(has_data(row) and not is_value(row.cells[0]) for row in [*table.above, *rows])

    def is_label(cell: str) -> bool:
        """Among other names inf is one too, as in an epidemic."""
        return is_name(cell) and (not is_value(cell) or (has_names and cell == "inf"))

    unnamed = [j for j in data if not is_label(rows[j].cells[0])]
    if not unnamed:  # labelled rows need a header, and with spaces several numbers each
        if not data or not table.header:
            return 0
        is_even = len({len(rows[j].cells) for j in data}) == 1
        if is_spaced and not (is_even and sum(map(is_numeral, rows[data[0]].cells)) > 1):
            return 0
    width = len(rows[data[0]].cells)
    stop = 1 + (unnamed or [j for j in data if len(rows[j].cells) == width])[-1]
    while stop < len(rows) and len(rows[stop].cells) == width > 1:
        if is_spaced and not has_data(rows[stop]):
            break
        stop += 1
    return stop


def _is_title(row: Row) -> bool:
    """Above the results, a line is one more only if it is a word and a number with a point."""
    cells = named.spaced_cells(row)
    is_result = len(cells) > 1 and is_value(cells[1]) and not cells[1].isdigit()
    return not (is_result or is_number(cells[0]))


def _check_commas(rows: list[Row]) -> None:
    """Refuses 1,25 where it could be two numbers: unless two stand on a line, or one is 1,05."""
    numbers = [(row, split_unit(cell)[0]) for row in rows for cell in row.cells if "," in cell]
    numbers = [(row, number) for row, number in numbers if is_number(number)]
    side_by_side = len({row.number for row, _ in numbers}) < len(numbers)
    is_proven = side_by_side or any(re.search(r",0\d", number) for _, number in numbers)
    if numbers and not (is_proven and decimal_mark(number for _, number in numbers) == ","):
        row, number = numbers[0]
        raise LineError(
            row,
            f"the comma in {number!r} could be a decimal mark or a separator. Write decimals with "
            "a point, and part numbers with a space or a semicolon, or give a header",
        )


def _without_pandas_header(rows: list[Row]) -> list[Row]:
    """A first row 0,1,2 above floats is what pandas writes where it is told to write no index."""
    width = len(rows[0].cells)
    if len(rows) < 2 or rows[0].cells != counting(width):
        return rows
    floats = not any(cell.lstrip("-").isdigit() for row in rows[1:] for cell in row.cells)
    if floats and width > 1:
        return rows[1:]
    if floats or width > 2:
        raise LineError(rows[0], "it could be pandas' header or results. Name the columns")
    return rows


def _numbers(rows: list[Row], places: dict[int, str]) -> list[list[str]]:
    """Reads the columns that are keys of `places`. Its values say where an error lies."""
    decimal = decimal_mark(split_unit(row.cells[j])[0] for row in rows for j in places)
    columns = []
    for j, place in places.items():
        try:
            columns.append(read_column(rows, j, decimal))
            if "" in columns[-1]:
                raise LineError(rows[columns[-1].index("")], "the value is missing")
        except LineError as error:
            raise LineError(error.row, f"{place}, {error.cause}") from None
    return columns


def _read_bare(rows: list[Row]) -> Array:
    if all(len(row.cells) > 1 and are_units(row.cells[-1:]) for row in rows):
        rows = [row._replace(cells=row.cells[:-1]) for row in rows]
    width = len(rows[0].cells)
    for row in rows:
        if len(row.cells) != width:
            raise LineError(row, f"there are {len(row.cells)} values, where {width} are due")
    columns = _numbers(rows, {j: f"in column {j + 1}" for j in range(width)})
    return np.array(columns, float).T.squeeze()


def _read_columns(header: Row, rows: list[Row], is_spaced: bool) -> list[Named] | Array:
    """Returns each column of numbers by its name, or an array if the columns have no names."""
    names = header.cells
    for row in rows:
        if any(row.cells[len(names) :]) or (is_spaced and len(row.cells) < len(names)):
            raise LineError(row, f"there are {len(row.cells)} values under {len(names)} headings")
        row.cells.extend([""] * (len(names) - len(row.cells)))
    columns = [[row.cells[j] for row in rows] for j in range(len(names))]
    numeric = [
        j for j, cells in enumerate(columns) if (names[j] or any(cells)) and not _is_text(cells)
    ]
    if not names[0] and len(numeric) > 1 and all(map(str.isdigit, columns[0])):
        numeric.remove(0)  # row numbers
    if not numeric:
        raise LineError(header, "the table holds no numbers")
    labels = columns[0]
    lists_results = numeric == [1] and len(set(labels)) == len(rows) and all(map(is_name, labels))
    if lists_results and (len(rows) > 1 or _GENERIC_HEADING.fullmatch(names[1])):  # name,value
        return [(row.cells[0], row._replace(cells=row.cells[1:2])) for row in rows]
    numbers = _numbers(rows, {j: f"under {names[j]!r}" for j in numeric})
    if [names[j] for j in numeric] == counting(len(numeric)):
        return np.array(numbers, float).T.squeeze()
    titles = [names[j] or f"column {j + 1}" for j in numeric]
    return list(zip(titles, (header._replace(cells=cells) for cells in numbers), strict=True))


def _is_text(cells: list[str]) -> bool:
    """Whether a column holds labels, dates or remarks."""
    if any(is_numeral(cell) or is_garbled(cell) for cell in cells):
        return False
    return any(cell and not is_value(cell) and cell.lower() not in LOGICAL for cell in cells)


def _by_name(results: list[Named]) -> dict[str, Array]:
    """Each value has its own unit and decimal mark, so it is read as a column of one cell."""
    cells = (split_unit(cell)[0] for _, row in results for cell in row.cells if "," in cell)
    comma_mark = decimal_mark(cells)
    arrays: dict[str, Array] = {}
    for name, row in sorted(results, key=lambda result: result[1].number):
        if name in arrays or "" in row.cells:
            cause = "is named a second time" if name in arrays else "has no value"
            raise LineError(row, f"{name!r} {cause}")
        marks = [comma_mark if "," in cell else "." for cell in row.cells]
        numbers = [read_column([row], j, mark) for j, mark in enumerate(marks)]
        arrays[name] = np.array(numbers, float).squeeze()
    return arrays
