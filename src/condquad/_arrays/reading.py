"""The one door: users' arrays, dicts, Series and frames become float64, matched by label."""

import operator
from collections.abc import Hashable, Mapping, Sequence
from contextlib import suppress
from functools import reduce
from typing import Any

import numpy as np

from .._types import Array
from .columns import Columns, check_same_order
from .containers import (
    axis_labels,
    check_distinct,
    frame_columns,
    is_data_array,
    is_pandas,
    unwrapped,
    with_nan_for_pandas_na,
)
from .from_r import check_no_hidden_na, with_nan_for_na
from .layout import Entry, Layout, find_label
from .numerals import is_number
from .streams import compress


def read(given: Any, argument: str, like: Layout | None = None) -> tuple[Array, tuple[Any, ...]]:
    """The numbers and their labels, if any. Labelled entries go side by side on the last axis.

    With `like`, only its names are read, in its order, and a number serves for every row.
    """
    given = unwrapped(given)
    entries = _entries(given, argument, like)
    if entries is None:
        return _unlabelled(given, argument, like), ()
    if like and like.nested:
        entries = _flattened(entries, like, argument)
    if not entries:
        raise ValueError(f"{argument} has no columns. Give at least one.")
    if like and like.constants:
        text_labels = [label for label in entries if isinstance(label, str)]
        entries |= {
            n: v
            for n, v in like.constants
            if text_labels and not find_label(n, text_labels, argument)
        }
    labels = list(entries)
    if like and (isinstance(given, Mapping) or any(isinstance(label, str) for label in labels)):
        strict = isinstance(given, Mapping) or like.form == "dict" or (like.named and like.dim > 1)
        order = Layout.of_names("vector", like.names, strict).positions(
            list(map(str, labels)), argument
        )
        labels = labels if order is None else [labels[j] for j in order]
    check_same_order({f"{argument}[{label!r}]": entries[label] for label in labels})
    levels = dict(like.labels) if like else {}
    columns = [
        _codes(entries[label], levels[j], f"{argument}[{label!r}]")
        if j in levels
        else _numbers(unwrapped(entries[label]), argument, label)
        for j, label in enumerate(labels)
    ]
    shapes = {column.shape for column in columns if column.ndim or not like}
    if len(shapes) > 1:
        raise ValueError(
            f"The columns of {argument} differ in length, {sorted(shapes)}. Give one row a run."
        )
    return np.stack(np.broadcast_arrays(*columns), axis=-1), tuple(labels)


def read_labelled(given: Any, argument: str) -> tuple[Array, list[tuple[Any, ...]]]:
    """The numbers of any array, dict or frame, and for each axis its labels or ()."""
    if labels := axis_labels(given):
        return as_floats(given, argument), labels
    values, columns = read(given, argument)
    return values, [*[()] * (values.ndim - 1), columns][: values.ndim]


def read_aligned(given: Any, argument: str, wanted: Sequence[tuple[Any, ...]]) -> Array:
    """The numbers, with their last axes in the order of the labels in `wanted`.

    `wanted` has () for an axis without labels. Axes are paired from the last, as in broadcasting.
    """
    values, labels = read_labelled(given, argument)
    if isinstance(given, Mapping) and not (wanted and wanted[-1]):
        raise ValueError(f"{argument} is a dict, but there are no names to match. Give an array.")
    for axis in range(-min(len(labels), len(wanted)), 0):
        if order := label_order(labels[axis], wanted[axis], argument):
            values = values.take(order, axis)
    return values


def label_order(labels: tuple[Any, ...], wanted: tuple[Any, ...], argument: str) -> list[int]:
    """Where each of `wanted` stands among `labels`, or [] if they are to be paired by position.

    Text must match text. Numbers count as labels only where both sides have the same ones.
    """
    if not labels or not wanted or labels == wanted:
        return []
    if are_names(labels) and any(isinstance(name, str) for name in wanted):
        check_distinct(labels, argument)
        matches = [find_label(str(name), labels, argument) for name in wanted]
        if set(matches) != set(labels) or len(set(wanted)) != len(labels):
            raise ValueError(
                f"{argument} is labelled {list(labels[:40])}, and is matched by name to "
                f"{list(wanted[:40])}. Give it those names, or a plain array to go by position."
            )
        return [labels.index(match) for match in matches]
    if set(labels) != set(wanted):
        return []
    if set(labels) == set(range(len(labels))) or len(set(labels)) < len(labels):
        raise ValueError(
            f"{argument} is labelled {list(labels[:40])}, which may number its rows or stand for "
            f"{list(wanted[:40])}. Give a plain array, in the order of the latter."
        )
    return [labels.index(label) for label in wanted]


def are_names(labels: Sequence[Any]) -> bool:
    return bool(labels) and all(isinstance(label, str) for label in labels)


def read_columns(given: Any, argument: str, like: Layout | None = None) -> Columns:
    """A table of finite numbers, one row a run. `like` says where arrays and labels are due."""
    if like and (like.nested or like.labels or like.constants or like.random):
        return Columns(argument, read_points(given, argument, like)[0], like)
    values, labels = read(given, argument)
    if values.ndim not in ((2,) if labels else (1, 2)) or values.shape[1:] == (0,):
        raise ValueError(f"{argument} has shape {values.shape}. Give (n,) or (n, d), a row a run.")
    layout = Layout.unnamed(argument, values.shape[1] if values.ndim == 2 else None)
    if labels and all(isinstance(label, str) for label in labels):
        layout = Layout.of_names("dict", labels)
    elif values.ndim == 1 and isinstance(name := getattr(given, "name", None), str) and name:
        layout = Layout.of_names("scalar", [name], titled=True)
    return Columns(argument, _finite(values.reshape(-1, layout.dim), argument, layout), layout)


def read_points(given: Any, argument: str, like: Layout) -> tuple[Array, bool]:
    """One point or many in the declared form, as (n, d), and whether it was a single one."""
    rows, labels = read(given, argument, like)
    one_vector = like.form == "vector" and rows.shape == (1,)
    if like.dim == 1 and rows.ndim < 2 and not labels and not one_vector:
        rows = rows[..., None]
    if rows.ndim not in (1, 2) or rows.shape[-1] != like.dim:
        expected = "a number or (n,)" if like.dim == 1 else f"({like.dim},) or (n, {like.dim})"
        shape = f"shape {rows.shape}"
        if labels and rows.ndim > 2:
            shape = f"entries of shape {rows.shape[:-1]}"
            expected = "(n,) under each name"
        grid = ". Flatten each array of a grid with .ravel()" if rows.ndim > 1 else ""
        raise ValueError(
            f"{argument} has {shape}, but each point holds {like.dim} value(s): "
            f"{list(like.names)}. Give {expected}{grid}."
        )
    return _finite(np.atleast_2d(rows), argument, like), rows.ndim == 1


def read_table(given: Any, argument: str) -> tuple[Array, list[Entry], dict[int, Any], set[int]]:
    """Rows that may hold arrays or text; their entries; and the columns of labels and integers."""
    given = unwrapped(given)
    columns_by_name = _entries(given, argument, None)
    named = columns_by_name and all(isinstance(key, str) for key in columns_by_name)
    check_same_order(columns_by_name or {})
    columns = list[Array]()
    entries = list[Entry]()
    labels = dict[int, Any]()
    integers = set[int]()
    start = 0
    for key, column in columns_by_name.items() if columns_by_name and named else [(None, given)]:
        column = unwrapped(column)
        cells = np.asarray(column) if key or not columns_by_name else read(given, argument)[0]
        if cells.ndim == 1 and cells.dtype.kind in "OUST" and (words := _words(cells)):
            labels[start] = words
            values = _codes(cells, words, f"{argument}[{key!r}]" if key else argument)
        else:
            values = _numbers(column if key or not columns_by_name else cells, argument, key)
        if not values.ndim or not values.size or (columns and len(values) != len(columns[0])):
            raise ValueError(
                f"{argument} must have equally many rows, at least one, in each column."
            )
        columns.append(values.reshape(len(values), -1))
        entries.append(((key,) if key else (), values.shape[1:]))
        if cells.dtype.kind in "iu":
            integers.update(range(start, start + columns[-1].shape[1]))
        start += columns[-1].shape[1]
    layout = Layout.of_entries([(keys or (argument,), shape) for keys, shape in entries])
    return _finite(np.hstack(columns), argument, layout), entries, labels, integers


def _words(cells: Any) -> tuple[str, ...]:
    """The distinct labels of a column of text. Numbers written as text are none."""
    words = sorted({cell for cell in cells.tolist() if isinstance(cell, str)})
    return () if any(is_number(word.strip()) for word in words) else tuple(words)


def _codes(given: Any, labels: tuple[Any, ...], argument: str) -> Array:
    check_no_hidden_na(given, argument)
    cells = np.asarray(given, dtype=object)
    codes = {label: i for i, label in enumerate(labels)}
    numbers = [codes.get(c, -1) if isinstance(c, Hashable) else -1 for c in cells.ravel().tolist()]
    if -1 in numbers:
        row = numbers.index(-1)
        if str(cells.flat[row]) in ("None", "nan", "<NA>"):
            raise ValueError(f"{argument} is missing in row {row}. Give a label, or drop the row.")
        raise ValueError(
            f"{argument} is {cells.flat[row]!r} in row {row}, which is none of its labels. Use "
            f"one of {list(labels[:40])}."
        )
    return np.array(numbers, float).reshape(cells.shape)


def _unlabelled(given: Any, argument: str, like: Layout | None) -> Array:
    if like and like.labels:
        cells = np.array(given, dtype=object)
        columns = cells[..., None] if like.dim == 1 else cells
        for j, labels in like.labels if columns.shape[-1:] == (like.dim,) else ():
            columns[..., j] = _codes(columns[..., j], labels, argument)
        given = cells
    values = _numbers(given, argument, None)
    if like and like.form != "dict" and (draws := dict(like.random).get(0)):
        return _compressed(values, draws, argument)
    shape = like.entries[0][1] if like and like.nested and like.form != "dict" else None
    if shape and values.shape[-len(shape) :] == shape:
        return values.reshape(*values.shape[: -len(shape)], -1)
    return values


def read_draws(given: Any, like: Layout) -> dict[int, Array]:
    """The arrays of draws, each (n, *shape) and by its first column, in points that were read."""
    arrays = {}
    for (keys, _), columns in like.parts():
        if not (shape := dict(like.random).get(columns.start)):
            continue
        with suppress(KeyError):  # flat names give the coefficients themselves
            entry = reduce(operator.getitem, keys, given) if like.form == "dict" else given
            arrays[columns.start] = as_floats(entry, "x").reshape(-1, *shape)
    return arrays


def _compressed(draws: Array, shape: tuple[int, ...], argument: str) -> Array:
    if draws.shape[-len(shape) :] != shape:
        raise ValueError(f"{argument} has shape {draws.shape}. Give draws of shape {shape} a run.")
    return compress(draws, shape)


def _flattened(entries: dict[Any, Any], like: Layout, argument: str) -> dict[Any, Any]:
    """Arrays and nested tables as one column for each name. Flat names pass as they are."""
    flat = dict(entries)
    for (keys, shape), columns in like.parts():
        node: Any = entries
        for key in keys:
            node = node if isinstance(node, dict) else _entries(node, argument, like)
            label = find_label(key, [k for k in node or () if isinstance(k, str)], argument)
            if (node := None if label is None else node[label]) is None:
                break
        if node is None:
            continue
        if not shape:
            flat[like.names[columns.start]] = node
            continue
        check_no_hidden_na(node, f"{argument}[{keys[-1]!r}]")
        cells = np.asarray(unwrapped(node))
        if draws := dict(like.random).get(columns.start):
            cells = _compressed(as_floats(cells, argument), draws, f"{argument}[{keys[-1]!r}]")
        if cells.shape[-len(shape) :] != shape:
            raise ValueError(
                f"{argument}[{'.'.join(keys)!r}] has shape {cells.shape}. Give {shape} for one "
                "point, or one such array in each row."
            )
        cells = cells.reshape(*cells.shape[: -len(shape)], -1)
        flat |= dict(zip(like.names[columns], np.moveaxis(cells, -1, 0), strict=True))
    return flat


def _entries(given: Any, argument: str, like: Layout | None) -> dict[Any, Any] | None:
    """The columns of a dict or frame, or the entries of a Series that stands for one point."""
    if (columns := frame_columns(given, argument)) is not None:
        return columns
    if isinstance(given, np.ndarray | np.void) and given.dtype.names:
        return {name: given[name] for name in given.dtype.names}
    if is_data_array(given) and (dims := given.dims):
        names = given.coords[dims[-1]].values.tolist() if dims[-1] in given.coords else []
        if names and isinstance(names[0], str) and (len(dims) == 2 or (like and like.dim > 1)):
            check_distinct(names, argument)
            return dict(zip(names, np.asarray(given).T, strict=True))
    if not (isinstance(given, Mapping) or is_pandas(given)):
        return None
    labels = list(given.keys()) if like or isinstance(given, Mapping) else []
    worded = any(isinstance(label, str) for label in labels)
    if isinstance(given, Mapping) or (
        like and worded and (like.dim > 1 or like.names[0] in labels)
    ):
        check_distinct(labels, argument)
        return {label: given[label] for label in labels}
    return None


def _numbers(given: Any, argument: str, label: Any) -> Array:
    try:
        return as_floats(given, argument if label is None else f"{argument}[{label!r}]")
    except ValueError:
        if isinstance(given, list | tuple) and any(getattr(part, "ndim", 0) > 1 for part in given):
            raise
        cells = np.asarray(given, dtype=object)
        for index in np.ndindex(cells.shape) if cells.ndim in (1, 2) else ():
            try:
                float(cells[index])
            except (TypeError, ValueError):
                name = label or argument + "".join(map(str, index[1:]))
                cause = f"{cells[index]!r} is missing or not a number"
                if isinstance(cells[index], str) and _words(cells.ravel()):
                    cause += ", and labels must be declared as a cq.Categorical"
                raise _bad_cell(argument, index[0], name, cause) from None
        raise


def _finite(rows: Array, argument: str, layout: Layout) -> Array:
    if not np.isfinite(rows).all():
        row, column = np.argwhere(~np.isfinite(rows))[0]
        value = "missing" if np.isnan(rows[row, column]) else rows[row, column]
        raise _bad_cell(argument, row, layout.names[column], f"the value is {value}")
    return rows


def _bad_cell(argument: str, row: int, name: str, cause: str) -> ValueError:
    remedy = "Give a finite number, or drop the row."
    return ValueError(f"{argument}, row {row}, column {name!r}: {cause}. {remedy}")


def as_floats(given: Any, argument: str) -> Array:
    """Real numbers as a float64 array, with masked entries and the NA of R and pandas as NaN."""
    try:
        kind = np.asarray(given).dtype.kind
        if given is None or kind in "cmM":
            got = "None" if given is None else "complex numbers" if kind == "c" else "dates"
            raise TypeError(f"got {got}")
        if np.ma.isMaskedArray(given):
            given = np.ma.filled(given.astype(float), np.nan)
        values = np.asarray(with_nan_for_pandas_na(given) if kind == "O" else given, dtype=float)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{argument} must be an array of real numbers: {error}.") from None
    check_no_hidden_na(given, argument)
    return with_nan_for_na(values)


def check_finite(values: Array, argument: str, remedy: str) -> None:
    if not np.isfinite(values).all():
        index = tuple(np.argwhere(~np.isfinite(values))[0].tolist())
        raise ValueError(f"{argument} is {values[index]} at index {index}. {remedy}")
