"""Reads a file as text, or an xlsx or Parquet file as rows of cells."""

import csv
import io
from collections.abc import Collection
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from .._arrays.layout import name_key
from .._arrays.numerals import is_number
from .tokeniser import Row, Tokens

BINARY = (".xlsx", ".xlsm", ".parquet", ".pq")
_Cells = list[list[str]]


def read_binary(path: Path, expected: Collection[str]) -> Tokens:
    """Reads a workbook or a Parquet file. The keys of names in `expected` pick the sheet."""
    excel = path.suffix.lower().startswith(".x")
    if not excel and find_spec("pyarrow") is None:
        raise ValueError(
            f"{path} is a Parquet file, which needs the extra parquet. Install condquad with it, "
            'as in pip install ".[parquet]", or save the table as CSV.'
        )
    try:
        sheets = _workbook_cells(path) if excel else {"": _parquet_cells(path)}
    except Exception as error:  # each engine has errors of its own
        kind = "an xlsx" if excel else "a Parquet"
        raise ValueError(
            f"{path} cannot be read as {kind} file: {error}. Save it again, or as CSV."
        ) from error
    if len(sheets) > 1:
        sheets = _with_runs(sheets, expected) or sheets
    if len(sheets) > 1:
        raise ValueError(
            f"{path} has several sheets that could be meant, {list(sheets)}. Save the one to use "
            "by itself."
        )
    numbered = enumerate(next(iter(sheets.values()), []), 1 if excel else 0)
    return Tokens([Row(number, list(map(str.strip, row))) for number, row in numbered], [], "")


def _workbook_cells(path: Path) -> dict[str, _Cells]:
    import pandas as pd

    sheets = pd.read_excel(path, None, header=None, dtype=object, na_filter=False)
    return {name: s.map(str).to_numpy().tolist() for name, s in sheets.items() if not s.empty}


def _with_runs(sheets: dict[str, _Cells], expected: Collection[str]) -> dict[str, _Cells]:
    """The sheets that have the expected names, or else numbers. Notes have a few at most."""
    tops = {name: rows[:200] for name, rows in sheets.items()}
    counts = {name: sum(any(map(is_number, row)) for row in top) for name, top in tops.items()}
    matches = {}
    for name, top in tops.items():
        cells = [cell for row in top for cell in row if cell]
        is_wordy = 2 * sum(map(is_number, cells)) <= len(cells)
        if counts[name] and not (is_wordy and 2 * counts[name] <= max(counts.values())):
            matches[name] = max(len(set(expected) & set(map(name_key, row))) for row in top)
    return {name: sheets[name] for name in matches if matches[name] == max(matches.values())}


def _parquet_cells(path: Path) -> _Cells:
    """What a CSV of the same frame would hold: the index comes first, and a null is blank."""
    import pandas as pd

    pq: Any = import_module("pyarrow.parquet")  # which has no type hints
    # read_table refuses repeated names, in words that do not say so.
    table = pq.read_table(path) if path.is_dir() else pq.ParquetFile(path).read()
    frame = table.to_pandas(types_mapper=pd.ArrowDtype)  # which keeps null apart from NaN
    has_index = bool((table.schema.pandas_metadata or {}).get("index_columns"))
    return list(csv.reader(io.StringIO(frame.to_csv(index=has_index))))


def read_text(path: Path) -> str:
    from ftfy import guess_bytes

    decoded: str = guess_bytes(path.read_bytes())[0]
    if "\0" in decoded:
        raise ValueError(f"{path.name} is not a text file. Save it as CSV, xlsx or Parquet.")
    return decoded.lstrip("\ufeff").rstrip("\x1a")
