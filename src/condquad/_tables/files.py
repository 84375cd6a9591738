"""CSV, xlsx and Parquet files as rows of text."""

import csv
import io
import re
from collections import Counter
from collections.abc import Collection
from importlib import import_module
from importlib.util import find_spec
from itertools import islice
from pathlib import Path
from typing import Any

from .._arrays.layout import name_key
from .._arrays.numerals import is_number
from .comments import SEPARATORS, uncomment, without_warm_up

_MAX_BYTES = 2**29
BINARY = (".xlsx", ".xlsm", ".parquet", ".pq")

Rows = list[tuple[int, list[str]]]  # with the row numbers that an editor shows


def read_rows(path: Path, expected: Collection[str]) -> tuple[Rows, str | None]:
    """The rows that hold anything, and the separator if the file is text.

    `expected` holds the keys of names that mark the header.
    """
    if path.stat().st_size > _MAX_BYTES:
        raise ValueError(
            f"{path} is larger than {_MAX_BYTES // 2**20} MB. Keep only the columns in use."
        )
    suffix = path.suffix.lower()
    separator = None
    if suffix in BINARY:
        rows = _read_binary(path, suffix.startswith(".x"), expected)
    else:
        rows, separator = _read_delimited(path, expected)
    stripped = ((number, [cell.strip() for cell in row]) for number, row in rows)
    return [(number, row) for number, row in stripped if any(row)], separator


def _read_binary(path: Path, excel: bool, expected: Collection[str]) -> Rows:
    import pandas as pd

    if not excel and find_spec("pyarrow") is None:
        raise ValueError(
            f"{path} is a Parquet file, which needs the extra parquet. Install condquad with it, "
            'as in pip install ".[parquet]", or save the table as CSV.'
        )
    try:
        if excel:
            sheets = pd.read_excel(path, None, header=None, dtype=object, na_filter=False)
            tables = {name: s.to_numpy().tolist() for name, s in sheets.items() if not s.empty}
        else:
            tables = {"": _parquet_cells(path)}
    except Exception as error:  # each engine has errors of its own
        kind = "an xlsx" if excel else "a Parquet"
        raise ValueError(
            f"{path} cannot be read as {kind} file: {error}. Save it again, or as CSV."
        ) from error
    if len(tables) > 1:
        tables = _with_runs(tables, expected) or tables
    if len(tables) > 1:
        raise ValueError(
            f"{path} has several sheets that could be meant, {list(tables)}. Save the one to use "
            "by itself."
        )
    cells: list[list[Any]] = next(iter(tables.values()), [])
    return [(number, list(map(str, row))) for number, row in enumerate(cells, 1 if excel else 0)]


def _with_runs(sheets: dict[str, Any], expected: Collection[str]) -> dict[str, Any]:
    """The sheets that have the expected names, or else numbers. Notes have a few at most."""
    tops = {name: [list(map(str, row)) for row in rows[:200]] for name, rows in sheets.items()}
    counts = {name: sum(any(map(is_number, row)) for row in top) for name, top in tops.items()}

    def is_notes(name: str) -> bool:
        cells = [cell for row in tops[name] for cell in row if cell]
        wordy = 2 * sum(map(is_number, cells)) <= len(cells)
        return wordy and 2 * counts[name] <= max(counts.values())

    def names_in(name: str) -> int:
        return max(len(set(expected) & set(map(name_key, row))) for row in tops[name])

    numeric = [name for name in sheets if counts[name] and not is_notes(name)]
    most = max(map(names_in, numeric), default=0)
    return {name: sheets[name] for name in numeric if names_in(name) == most}


def _parquet_cells(path: Path) -> list[list[Any]]:
    """What a CSV of the same frame would hold: the index comes first, and a null is blank."""
    pq: Any = import_module("pyarrow.parquet")  # which has no type hints

    # read_table and pandas refuse repeated names, in words that do not say so.
    table = pq.read_table(path) if path.is_dir() else pq.ParquetFile(path).read()
    about = table.schema.pandas_metadata or {}
    levels = about.get("index_columns", [])
    titles = {column.get("field_name"): column["name"] for column in about.get("columns", [])}
    index = []
    columns = []
    for level in levels:
        if isinstance(level, dict):  # a RangeIndex is described, and not stored
            numbers = range(level["start"], level["stop"], level["step"])
            if len(numbers) == len(table):
                index.append([level["name"], *numbers])
    for name, column in zip(table.column_names, table.columns, strict=True):
        if name in levels:
            index.append([titles[name], *column.to_pylist()])
        else:
            columns.append([name, *column.to_pylist()])
    rows = zip(*index, *columns, strict=True)
    return [["" if cell is None else cell for cell in row] for row in rows]


def read_text(path: Path) -> str:
    from ftfy import guess_bytes

    decoded: str = guess_bytes(path.read_bytes())[0]
    if "\0" in decoded:
        raise ValueError(f"{path.name} is not a text file. Save it as CSV, xlsx or Parquet.")
    return decoded.lstrip("\ufeff").rstrip("\x1a")


def _read_delimited(path: Path, expected: Collection[str]) -> tuple[Rows, str]:
    text = read_text(path)
    lines = re.split(r"\r\n?|\n", re.sub(r"\Asep=.[^\r\n]*", "", text))  # without Excel's hint

    def reader(separator: str) -> Any:
        return csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)

    try:
        lines, separator = uncomment(without_warm_up(lines), expected)
        text = "\n".join(lines)
        fitting = (s for s in SEPARATORS if _splits(list(islice(filter(None, reader(s)), 200)), s))
        separator = separator or next(fitting, "\t")
        rows = reader(separator)
        return [(rows.line_num, row) for row in rows], separator
    except csv.Error as error:
        raise ValueError(
            f"{path} cannot be read as CSV: {error}. Check for an unclosed quote."
        ) from None


def _splits(rows: list[list[str]], separator: str) -> bool:
    """Whether this separator cuts most rows, and a header with them, into several cells."""
    rows = [row for row in rows if any(cell.strip() for cell in row)]
    several = [row for row in rows if len(row) > 1]
    if not several or len(several) < min(len(rows) / 2, 3):
        return False
    width = Counter(map(len, several)).most_common(1)[0][0]
    # One column of decimal commas has no header that splits, and a title alone is no table.
    if separator == " ":  # a header of words, above rows with numbers
        counted = [any(map(is_number, row)) for row in several]
        return any(counted) and not all(counted) and width > 1
    texts = (re.sub(r"\d[eE][+-]?\d", "", "".join(row)) for row in several)
    return separator != "," or width > 2 or any(any(map(str.isalpha, text)) for text in texts)
