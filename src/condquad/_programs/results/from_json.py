"""JSON. Numbers and arrays of them are results, and text is a remark."""

import json
from collections import Counter
from collections.abc import Iterator
from typing import Any

import numpy as np

from ..._arrays.numerals import plain
from ..._tables.cells import is_garbled, is_numeral, is_value, split_unit
from ..._types import Array


def read_json(text: str) -> Any:
    try:
        document = json.loads(text, object_pairs_hook=_without_repeats)
    except json.JSONDecodeError as error:
        raise ValueError(f"line {error.lineno}: it is not JSON ({error.msg})") from None
    except RecursionError:
        raise ValueError("it is nested too deeply") from None
    entries = _without_repeats(list(_entries(document, "")))
    return entries[""] if list(entries) == [""] else entries


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if twice := [name for name, count in Counter(name for name, _ in pairs).items() if count > 1]:
        raise ValueError(f"{twice[0]!r} is named twice")
    return dict(pairs)


def _entries(item: Any, name: str) -> Iterator[tuple[str, Array]]:
    if isinstance(item, dict) and item and list(item) == list(map(str, range(len(item)))):
        item = list(item.values())  # pandas, with its default index
    if isinstance(item, list) and item and all(isinstance(each, dict) for each in item):
        keys = dict.fromkeys(key for record in item for key in record)
        item = {key: [record.get(key) for record in item] for key in keys}
    if isinstance(item, dict):
        for key, value in item.items():
            yield from _entries(value, f"{name}.{key}" if name else key)
        return
    cells = np.array(item, dtype=object)
    numbers = list(map(_number, cells.flat))
    if all(number is None for number in numbers) or _is_remark(cells):
        if any(isinstance(cell, list | dict) and any(_entries(cell, "")) for cell in cells.flat):
            raise ValueError(f"the rows of {name or 'the array'!r} differ in length")
        return
    if None in numbers:
        raise ValueError(
            f"{name or 'the array'!r} mixes numbers with {cells.flat[numbers.index(None)]!r}"
        )
    yield name, np.reshape(np.array(numbers, float), cells.shape).squeeze()


def _is_remark(cells: Any) -> bool:
    """Text with gaps in it."""
    texts = [cell for cell in cells.flat if cell is not None]
    return (
        bool(texts)
        and all(isinstance(t, str) for t in texts)
        and any(_number(t) is None for t in texts)
    )


def _number(cell: Any) -> float | None:
    """null is NaN, as JavaScript and pandas write it."""
    if isinstance(cell, str):
        number = plain(split_unit(cell)[0], ".")
        if number and ("." in cell or "," not in cell):
            return float(number)
        if is_numeral(cell) or is_garbled(cell):
            raise ValueError(f"{cell!r} is not a number. Write decimals with a point")
        return np.nan if is_value(cell) else None
    return np.nan if cell is None else None if isinstance(cell, list | dict) else float(cell)
