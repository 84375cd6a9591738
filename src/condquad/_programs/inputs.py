"""A run's inputs, by the names that commands and templates use."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from .._arrays.numerals import without_point


def by_name(arguments: Sequence[Any], stems: Sequence[str]) -> dict[str, Any]:
    """The inputs of x and any θ, by name.

    A name that they share, or "id", goes under "x" or "theta".
    """
    tables = [_named(given, stem) for given, stem in zip(arguments, stems, strict=False)]
    taken = {"id"} | (set(tables[0]) & set(tables[1]) if len(tables) > 1 else set())
    inputs: dict[str, Any] = {}
    for owner, table in zip(("x", "theta"), tables, strict=False):
        for name, value in table.items():
            holder = inputs.setdefault(owner, {}) if name in taken else inputs
            holder[name] = value
    return inputs


def _named(given: Any, stem: str) -> dict[str, Any]:
    if isinstance(given, Mapping):
        return dict(given)
    if np.ndim(given) == 1 and stem != "draws":
        return {f"{stem}{j}": value for j, value in enumerate(given)}
    return {stem: given}


def dotted(inputs: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Each number, label or array by its whole name, such as patient.age."""
    cells: dict[str, Any] = {}
    for key, value in inputs.items():
        cells |= (
            dotted(value, f"{prefix}{key}.")
            if isinstance(value, Mapping)
            else {prefix + key: value}
        )
    return cells


def flattened(inputs: Mapping[str, Any], whole: frozenset[str]) -> dict[str, Any]:
    """Each number or label by its flat name, such as p[0]. Those in `whole` stay arrays."""
    by_name: dict[str, Any] = {}
    for name, value in dotted(inputs).items():
        if name in whole or not np.ndim(value):
            by_name[name] = value
        else:
            cells = np.ndenumerate(np.asarray(value))
            by_name |= {f"{name}[{','.join(map(str, at))}]": cell for at, cell in cells}
    return by_name


def as_text(value: Any) -> str:
    """Whole numbers have no point, and an array has a line for each row."""
    value = value.tolist() if isinstance(value, np.ndarray | np.generic) else value
    if isinstance(value, list):
        return ("\n" if value and isinstance(value[0], list) else " ").join(map(as_text, value))
    if isinstance(value, Mapping):
        raise TypeError(f"a group of inputs is no value; name one of {list(value)}")
    return str(without_point(value) if isinstance(value, float) else value)
