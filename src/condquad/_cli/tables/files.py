"""CSV, xlsx and Parquet files as rows of text."""

import csv
import io
import re
from collections import Counter
from itertools import islice
from pathlib import Path
from typing import Any

_MAX_BYTES = 2**29
_SEPARATORS = "\t;|, "

Rows = list[tuple[int, list[str]]]  # with the row numbers that an editor shows


def read_rows(path: Path) -> tuple[Rows, str | None]:
    """The rows that hold anything, and the separator if the file is text."""
    if path.stat().st_size > _MAX_BYTES:
        raise ValueError(
            f"{path} is larger than {_MAX_BYTES // 2**20} MB. Keep only the columns in use."
        )
    suffix, separator = path.suffix.lower(), None
    if suffix in (".xlsx", ".xlsm", ".parquet", ".pq"):
        rows = _read_binary(path, excel=suffix.startswith(".x"))
    else:
        rows, separator = _read_text(path)
    stripped = ((number, [cell.strip() for cell in row]) for number, row in rows)
    return [(number, row) for number, row in stripped if any(row)], separator


def _read_binary(path: Path, excel: bool) -> Rows:
    import pandas as pd

    try:
        if excel:
            sheets = pd.read_excel(path, None, header=None, dtype=object, na_filter=False)
            tables = {name: s.to_numpy().tolist() for name, s in sheets.items() if not s.empty}
        else:
            frame = pd.read_parquet(path)
            frame = frame.reset_index(drop=frame.index.names == [None])
            tables = {"": [list(frame.columns), *frame.to_numpy(object).tolist()]}
    except Exception as error:  # each engine has errors of its own
        kind = "an xlsx" if excel else "a Parquet"
        raise ValueError(
            f"{path} cannot be read as {kind} file: {error}. Save it again, or as CSV."
        ) from error
    if len(tables) > 1:
        raise ValueError(
            f"{path} has several sheets, {list(tables)}. Save the one to use by itself."
        )
    cells: list[list[Any]] = next(iter(tables.values()), [])
    return [(number, list(map(str, row))) for number, row in enumerate(cells, 1 if excel else 0)]


def _read_text(path: Path) -> tuple[Rows, str]:
    from ftfy import guess_bytes

    decoded, _ = guess_bytes(path.read_bytes())
    if "\0" in decoded:
        raise ValueError(f"{path} is not a text file. Save it as CSV, xlsx or Parquet.")
    text = decoded.lstrip("\ufeff").rstrip("\x1a")
    text = re.sub(r"\Asep=.[^\r\n]*|(?<![^\r\n])# [^\r\n]*", "", text)  # Excel's hint, and comments

    def reader(separator: str) -> Any:
        lines = io.StringIO(text, newline=None)
        return csv.reader(lines, delimiter=separator, skipinitialspace=True)

    try:
        separator = next((s for s in _SEPARATORS if _splits(list(islice(reader(s), 200)), s)), "\t")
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
    texts = (re.sub(r"\d[eE][+-]?\d", "", "".join(row)) for row in several)
    worded = [any(map(str.isalpha, text)) for text in texts]
    if separator == " ":
        return any(worded) and not all(worded) and width > 1
    return separator != "," or any(worded) or width > 2
