"""The results that a program wrote: JSON, a table, named lines, or bare numbers."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from .._arrays.numerals import FAILURE_MARKS, decimal_mark, is_number, plain
from .._tables.files import read_rows
from .._tables.sheet import Sheet
from .._types import Array


def read_results(path: Path) -> Any:
    """A number, an array, or a dict of them."""
    if not path.is_file():
        raise ValueError(f"the command wrote no {path.name}")
    found = _from_json(path) if path.suffix.lower() == ".json" else _from_table(path)
    if isinstance(found, dict) and not found:
        raise ValueError(f"{path.name} holds no numbers")
    return found


def _from_json(path: Path) -> Any:
    def entries(item: Any, name: str) -> Iterator[tuple[str, Array]]:
        if isinstance(item, dict):
            for key, value in item.items():
                yield from entries(value, f"{name}.{key}" if name else key)
        elif not isinstance(item, str) or is_number(item) or FAILURE_MARKS.fullmatch(item):
            try:  # other text is a remark, such as "status": "converged"
                yield name, np.array(item, float)
            except (TypeError, ValueError):
                raise ValueError(f"{name!r} in {path.name} is no array of numbers") from None

    try:
        found = dict(entries(json.loads(path.read_bytes()), ""))
    except json.JSONDecodeError as error:
        raise ValueError(f"{path.name} is not JSON: {error}") from None
    return found.get("", found)


def _is_value(cell: str) -> bool:
    return bool(is_number(cell) or FAILURE_MARKS.fullmatch(cell))


def _is_name(cell: str) -> bool:
    """It starts as a word does, and no number hides among its words."""
    first, *rest = cell.split()
    return bool(re.match(r"[^\W\d]", first)) and not any(map(_is_value, [first, *rest[-1:]]))


def _from_table(path: Path) -> Any:
    rows, separator = read_rows(path, ())
    lines = [list(filter(None, row)) for _, row in rows]
    if separator and all(len(cells) == 1 for cells in lines):
        # Commas part the cells if points are the decimal marks.
        gaps = r"[\s=,]+" if any("." in cells[0] for cells in lines) else r"[\s=]+"
        lines = [re.split(gaps, cells[0]) for cells in lines]
    lines = [[cell for cell in cells if cell not in ("=", ":")] for cells in lines]
    data = [cells for cells in lines if cells and _is_value(cells[-1])]
    named = bool(data) and all(_is_name(c[0]) and all(map(_is_value, c[1:])) for c in data)
    if not (named or (lines and all(all(map(_is_value, cells)) for cells in lines))):
        sheet = Sheet(path)
        columns = (n for n in sheet.names if not sheet.is_prose(n) and not n.startswith("unnamed"))
        return {n: _squeezed([cell or "nan" for cell in sheet.text(n, gaps=True)]) for n in columns}
    mark = decimal_mark(cell for cells in data for cell in cells) if separator else "."

    def number(cell: str) -> str:
        text = "nan" if FAILURE_MARKS.fullmatch(cell) else plain(cell, mark or ".")
        if text is None or (mark is None and "," in cell):
            raise ValueError(
                f"in {path.name} the decimal mark of {cell!r} is in doubt; write a point"
            )
        return text

    if named:
        found = {cells[0].rstrip(":="): _squeezed(list(map(number, cells[1:]))) for cells in data}
        if len(found) < len(data):
            raise ValueError(f"{path.name} names a result twice")
        return found
    if len(set(map(len, data))) > 1:
        raise ValueError(f"the rows of {path.name} differ in length")
    return _squeezed([list(map(number, cells)) for cells in data])


def _squeezed(numbers: list[Any]) -> Array:
    return np.array(numbers, float).squeeze()
