"""The one door: users' arrays, dicts, Series and frames become float64, matched by label."""

from collections import Counter
from collections.abc import Mapping
from typing import Any

import numpy as np

from .._types import Array
from .columns import Columns, check_same_order
from .layout import Layout


def read(given: Any, argument: str, like: Layout | None = None) -> tuple[Array, tuple[Any, ...]]:
    """The numbers and their labels, if any. Labelled entries go side by side on the last axis.

    With `like`, only its names are read, in its order, and a number serves for every row.
    """
    given = _pooled(given)
    entries = _entries(given, argument, like)
    if entries is None:
        return _numbers(given, argument, None), ()
    if not entries:
        raise ValueError(f"{argument} has no columns. Give at least one.")
    labels = list(entries)
    if like and (isinstance(given, Mapping) or any(isinstance(label, str) for label in labels)):
        strict = isinstance(given, Mapping) or like.form == "dict" or (like.named and like.dim > 1)
        order = Layout("vector", like.names, strict).positions(list(map(str, labels)), argument)
        labels = labels if order is None else [labels[j] for j in order]
    check_same_order({f"{argument}[{label!r}]": entries[label] for label in labels})
    columns = [_numbers(_pooled(entries[label]), argument, label) for label in labels]
    shapes = {column.shape for column in columns if column.ndim or not like}
    if len(shapes) > 1:
        raise ValueError(
            f"The columns of {argument} differ in length, {sorted(shapes)}. Give one row a run."
        )
    return np.stack(np.broadcast_arrays(*columns), axis=-1), tuple(labels)


def read_columns(given: Any, argument: str) -> Columns:
    """A table of finite numbers, one row a run."""
    values, labels = read(given, argument)
    if values.ndim not in ((2,) if labels else (1, 2)) or values.shape[1:] == (0,):
        raise ValueError(f"{argument} has shape {values.shape}. Give (n,) or (n, d), a row a run.")
    layout = Layout.unnamed(argument, values.shape[1] if values.ndim == 2 else None)
    if labels and all(isinstance(label, str) for label in labels):
        layout = Layout("dict", labels)
    elif values.ndim == 1 and isinstance(name := getattr(given, "name", None), str) and name:
        layout = Layout("scalar", (name,), titled=True)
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
            shape, expected = f"entries of shape {rows.shape[:-1]}", "(n,) under each name"
        grid = ". Flatten each array of a grid with .ravel()" if rows.ndim > 1 else ""
        raise ValueError(
            f"{argument} has {shape}, but each point holds {like.dim} value(s): "
            f"{list(like.names)}. Give {expected}{grid}."
        )
    return _finite(np.atleast_2d(rows), argument, like), rows.ndim == 1


def _entries(given: Any, argument: str, like: Layout | None) -> dict[Any, Any] | None:
    """The columns of a dict or frame, or the entries of a Series that stands for one point."""
    if hasattr(given, "columns"):
        import narwhals

        _check_distinct(getattr(given, "column_names", given.columns), argument)
        frame = narwhals.from_native(given, eager_only=True, pass_through=True)
        if frame is not given:
            return dict(frame.to_dict())
        return {label: given[label] for label in given.columns}
    if fields := getattr(getattr(given, "dtype", None), "names", None):
        return {name: given[name] for name in fields}
    if (dims := getattr(given, "dims", ())) and not isinstance(given, Mapping):  # xarray
        names = given.coords[dims[-1]].values.tolist() if dims[-1] in given.coords else []
        if names and isinstance(names[0], str) and (len(dims) == 2 or (like and like.dim > 1)):
            _check_distinct(names, argument)
            return dict(zip(names, np.asarray(given).T, strict=True))
    if not hasattr(given, "keys"):
        return None
    labels = list(given.keys()) if like or isinstance(given, Mapping) else []
    worded = any(isinstance(label, str) for label in labels)
    if isinstance(given, Mapping) or (
        like and worded and (like.dim > 1 or like.names[0] in labels)
    ):
        _check_distinct(labels, argument)
        return {label: given[label] for label in labels}
    return None


def _check_distinct(labels: Any, argument: str) -> None:
    if twice := [name for name, count in Counter(map(str, labels)).items() if count > 1]:
        raise ValueError(f"{argument} repeats the column name {twice[0]!r}. Give each its own.")


def _pooled(given: Any) -> Any:
    """An xarray of chains by draws, as ArviZ gives it, with the chains end to end in rows."""
    if isinstance(given, Mapping) or not hasattr(given, "stack"):
        return given
    if {"chain", "draw"} <= set(getattr(given, "dims", ())):
        given = given.stack(sample=("chain", "draw"), create_index=False)
    return given.transpose("sample", ...) if "sample" in getattr(given, "dims", ()) else given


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
    """Real numbers as a float64 array, with masked entries as NaN."""
    try:
        kind = np.asarray(given).dtype.kind
        if given is None or kind in "cmM":
            got = "None" if given is None else "complex numbers" if kind == "c" else "dates"
            raise TypeError(f"got {got}")
        if np.ma.isMaskedArray(given):
            given = np.ma.filled(given.astype(float), np.nan)
        return np.asarray(given, dtype=float)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{argument} must be an array of real numbers: {error}.") from None


def check_finite(values: Array, argument: str, remedy: str) -> None:
    if not np.isfinite(values).all():
        index = tuple(np.argwhere(~np.isfinite(values))[0].tolist())
        raise ValueError(f"{argument} is {values[index]} at index {index}. {remedy}")
