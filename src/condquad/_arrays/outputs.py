"""Results of f, which may be arrays of any shape or a dict of them, as (n, k) with a layout."""

from collections.abc import Mapping
from dataclasses import replace
from functools import lru_cache
from math import prod
from typing import Any

import numpy as np

from .._types import Array
from .columns import Columns, check_same_order
from .containers import axis_labels, unwrapped
from .layout import Entry, Layout, pair_options
from .reading import are_names, check_finite, read, read_columns

MAX_OUTPUTS = 100_000


def check_outputs(count: int) -> None:
    if count > MAX_OUTPUTS:
        raise ValueError(
            f"There are {count:,} outputs, and the limit is {MAX_OUTPUTS:,}. Fit them in "
            "parts, or use cq.Rule, which takes any number."
        )


def read_outputs(given: Any, count: int | None, argument: str) -> tuple[Array, Layout]:
    """The results of `count` runs, or of a single one if None."""
    given = _with_names_as_keys(given) if count is None else given
    if arrays := _array_entries(given, count is None, argument):
        values, layout = _side_by_side(arrays, 1 if count is None else count, argument)
        return values, _with_inner_names(layout, given, argument)
    values, labels = read(given, argument)
    if labels and values.ndim == 2 + (count is not None) and values.shape[-2] == 1:
        values = values[..., 0, :]  # each entry is a column
    rows = values[None] if count is None else values
    runs = 1 if count is None else count
    if rows.shape[:1] != (runs,) or (labels and rows.ndim != 2) or 0 in rows.shape[1:]:
        if labels:
            raise ValueError(f"{argument} must hold one number a run under each of its names.")
        expected = "a number or (k,)" if count is None else f"({count},) or ({count}, k)"
        raise ValueError(
            f"{argument} has shape {values.shape}, where {expected} is needed for k outputs."
        )
    check_outputs(prod(rows.shape[1:]))
    layout = (
        Layout.of_names("dict", map(str, labels)) if labels else unnamed_outputs(rows.shape[1:])
    )
    return rows.reshape(len(rows), layout.dim), layout


def _with_names_as_keys(result: Any) -> Any:
    """One run's result, with a dict for each Series or DataArray that names several values."""
    if isinstance(result, dict):
        return {key: _with_names_as_keys(entry) for key, entry in result.items()}
    labels = axis_labels(result)
    if len(labels) == 1 and are_names(names := labels[0]) and 1 < len(names) == len(set(names)):
        return dict(zip(names, np.asarray(result), strict=True))
    return result


def read_output_table(given: Any, argument: str) -> Columns:
    """Finite results, one row a run."""
    given = unwrapped(given)
    if arrays := _array_entries(given, False, argument):
        runs = max(len(array) for array in arrays.values() if array.ndim)
        values, layout = _side_by_side(arrays, runs, argument)
        layout = _with_inner_names(layout, given, argument)
    elif (whole := read(given, argument)[0]).ndim > 2 and not isinstance(given, Mapping):
        arrays = {"": whole}
        (values, layout) = read_outputs(whole, len(whole), argument)
    else:
        return read_columns(given, argument)
    for name, array in arrays.items():
        subject = f"{argument}[{name!r}]" if name else argument
        check_finite(array, subject, "Give a finite number, or drop the run.")
    return Columns(argument, values, layout)


def _array_entries(given: Any, single: bool, argument: str) -> dict[str, Array]:
    """The entries of a dict, with the runs first, if any holds more than one number a run."""
    if not isinstance(given, Mapping):
        return {}
    try:
        arrays = {str(key): read(value, argument)[0] for key, value in given.items()}
    except ValueError:  # reading the whole dict then says which entry is at fault
        return {}
    arrays = {name: array[None] if single else array for name, array in arrays.items()}
    if len(arrays) < len(given) or all(a.shape[1:] in ((), (1,)) for a in arrays.values()):
        return {}
    check_same_order({f"{argument}[{key!r}]": value for key, value in given.items()})
    if set(arrays) == {"costs", "effects"}:  # the columns of both are a decision's options
        options, layout = (read(given[key], argument)[1] for key in ("effects", "costs"))
        if options and layout and len(options) == len(layout):
            order = pair_options(list(map(str, options)), list(map(str, layout)))
            arrays["costs"] = arrays["costs"][..., order]
    return arrays


def _with_inner_names(layout: Layout, given: Any, argument: str) -> Layout:
    """An entry that was a dict or a table keeps its labels, as in "costs[drug]"."""
    inner = {
        str(key): read(value, argument)[1]
        for key, value in given.items()
        if not isinstance(value, np.ndarray | list)
    }
    if set(map(str, given)) == {"costs", "effects"}:  # which are now in one order
        shared = inner.get("effects") or inner.get("costs", ())
        if all(len(inner_labels) in (0, len(shared)) for inner_labels in inner.values()):
            inner = dict.fromkeys(("costs", "effects"), shared)
    names = list(layout.names)
    for name, shape, columns in arrays_of(layout):
        labels = inner.get(name, ())
        if shape == (len(labels),) and all(isinstance(label, str) for label in labels):
            names[columns] = (f"{name}[{label}]" for label in labels)
    if len(set(names)) < len(names):
        raise ValueError(f"{argument} has a name like 'a[b]' beside a dict 'a'. Rename it.")
    return layout if tuple(names) == layout.names else replace(layout, names=tuple(names))


def inner_names(entry: Layout) -> tuple[str, ...] | None:
    """The labels within a single array, if it has any but its indices."""
    (((name, *_), shape),) = entry.entries
    labels = tuple(label.removeprefix(name)[1:-1] for label in entry.names)
    return labels if len(shape) == 1 and labels != tuple(map(str, range(entry.dim))) else None


def last_axis_names(outputs: Layout) -> tuple[str, ...]:
    """The names along the last axis of a result, or () if it has only indices."""
    if outputs.form == "dict":
        return outputs.names
    return (outputs.nested and inner_names(outputs)) or ()


def _side_by_side(arrays: dict[str, Array], runs: int, argument: str) -> tuple[Array, Layout]:
    for name, array in arrays.items():
        if array.shape[:1] != (runs,) or 0 in array.shape[1:]:
            raise ValueError(
                f"{argument}[{name!r}] has shape {array.shape}, where ({runs},) or ({runs}, ...) "
                "is needed. Put the runs on the first axis, with at least one value each."
            )
    shapes = {name: () if a.shape[1:] == (1,) else a.shape[1:] for name, a in arrays.items()}
    check_outputs(sum(map(prod, shapes.values())))
    layout = _named(tuple(((name,), shape) for name, shape in shapes.items()))
    if len(set(layout.names)) < layout.dim:
        raise ValueError(f"{argument} has a name like 'a[0]' beside an array 'a'. Rename it.")
    return np.hstack([a.reshape(runs, prod(a.shape[1:])) for a in arrays.values()]), layout


# Naming 100,000 columns takes longer than many a call of f.
@lru_cache(maxsize=4)
def _named(entries: tuple[Entry, ...]) -> Layout:
    return Layout.of_entries(entries)


@lru_cache(maxsize=4)
def unnamed_outputs(shape: tuple[int, ...]) -> Layout:
    if len(shape) < 2:
        return Layout.unnamed("y", shape[0] if shape else None)
    return replace(Layout.of_entries([(("y",), shape)]), form="vector")


def shape_of(outputs: Layout) -> tuple[int, ...]:
    """The shape of the result at one θ. A dict has all its values along one axis."""
    if outputs.form == "vector" and outputs.nested:
        return outputs.entries[0][1]
    return () if outputs.form == "scalar" else (outputs.dim,)


def arrays_of(outputs: Layout) -> list[tuple[str, tuple[int, ...], slice]]:
    """The name, shape and columns of each entry of a dict, or of the one array."""
    if outputs.form != "dict" and not outputs.nested:
        name = outputs.names[0] if outputs.form == "scalar" else "y"
        return [(name, shape_of(outputs), slice(0, outputs.dim))]
    return [(keys[0], shape, columns) for (keys, shape), columns in outputs.parts()]


def find_entry(outputs: Layout, name: str) -> tuple[slice, Layout] | None:
    """The columns of an entry, or of one value such as "curve[3]", and their layout alone."""
    for array_name, shape, columns in arrays_of(outputs):
        if array_name == name and shape:
            return columns, Layout("vector", outputs.names[columns], (((name,), shape),))
    if name not in outputs.names:
        return None
    column = outputs.names.index(name)
    return slice(column, column + 1), Layout.of_names("scalar", [name], titled=True)


def require_entry(outputs: Layout, name: str, argument: str) -> slice:
    if entry := find_entry(outputs, name):
        return entry[0]
    raise ValueError(
        f"{argument} names {name!r}, but the outputs are {describe_outputs(outputs)}. "
        "Use one of their names."
    )


def describe_outputs(outputs: Layout) -> str:
    arrays = arrays_of(outputs)
    shown = [f"{name!r} of shape {shape}" if shape else repr(name) for name, shape, _ in arrays[:8]]
    return ", ".join(shown) + (f" and {len(arrays) - 8} more" if arrays[8:] else "")
