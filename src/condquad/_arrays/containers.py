"""Other libraries' containers: data frames through Narwhals, and the draws of xarray and ArviZ.

A library that has not been imported cannot have made an argument, so none is imported here.
"""

import sys
from collections import Counter
from collections.abc import Iterable, Mapping
from numbers import Number
from typing import Any

import numpy as np

_BUILT_IN = (np.ndarray, np.generic, Number, str, list, tuple, dict, type(None))


def _is_a(given: Any, module: str, *names: str) -> bool:
    kinds = (getattr(sys.modules.get(module), name, None) for name in names)
    return isinstance(given, tuple(kind for kind in kinds if kind))


def is_pandas(given: Any) -> bool:
    return _is_a(given, "pandas", "Series", "DataFrame")


def is_data_array(given: Any) -> bool:
    return _is_a(given, "xarray", "DataArray")


def with_nan_for_pandas_na(given: Any) -> Any:
    """Replace pd.NA with NaN in an array of objects, where NumPy already reads None as NaN."""
    if not (pandas := sys.modules.get("pandas")):
        return given
    cells = np.asarray(given)
    missing = np.reshape([cell is pandas.NA for cell in cells.flat], cells.shape)
    return np.where(missing, np.nan, cells) if missing.any() else given


def axis_labels(given: Any) -> list[tuple[Any, ...]]:
    """The labels along each axis of a pandas or xarray array. Default row numbers are none."""
    if is_data_array(given):
        return [tuple(given.indexes.get(dim, ())) for dim in given.dims]
    axes = given.axes if is_pandas(given) else []
    return [() if _counts_rows(index) else tuple(index) for index in axes]


def _counts_rows(index: Any) -> bool:
    return _is_a(index, "pandas", "RangeIndex") and (index.start, index.step) == (0, 1)


def check_distinct(labels: Iterable[Any], argument: str) -> None:
    if twice := [name for name, count in Counter(map(str, labels)).items() if count > 1]:
        raise ValueError(f"{argument} repeats the column name {twice[0]!r}. Give each its own.")


def frame_columns(given: Any, argument: str) -> dict[Any, Any] | None:
    """The columns of a data frame, eager or lazy. Those of pandas keep their index."""
    if isinstance(given, _BUILT_IN):
        return None
    import narwhals.stable.v2 as nw

    if _is_a(given, "pyarrow", "RecordBatch"):
        given = sys.modules["pyarrow"].table(given)
    if nw.dependencies.is_pyarrow_table(given):
        check_distinct(given.column_names, argument)
    elif nw.dependencies.is_pandas_like_dataframe(given):
        check_distinct(given.columns, argument)
        return {label: given[label] for label in given.columns}
    frame: Any = nw.from_native(given, pass_through=True)
    frame = frame.collect() if isinstance(frame, nw.LazyFrame) else frame
    if not isinstance(frame, nw.DataFrame):
        return None
    return {name: _with_gaps(column) for name, column in frame.to_dict().items()}


def _with_gaps(column: Any) -> Any:
    """Arrow's own conversion turns a null among categories into one of them."""
    if not column.null_count():
        return column.to_numpy()
    return column.to_numpy() if column.dtype.is_numeric() else np.array(column.to_list(), object)


def unwrapped(given: Any) -> Any:
    """The draws with any chains end to end, and an ArviZ object as its posterior."""
    if isinstance(given, dict):
        first = next((item for item in given.values() if draw_labels(item) is not None), None)
        if first is None:
            return given
        return {key: in_order_of(first, item, repr(key)) for key, item in given.items()}
    if isinstance(given, _BUILT_IN):
        return given
    if _is_a(given, "pyarrow", "Array", "ChunkedArray") and given.null_count:
        return np.array(given.to_pylist(), object)
    if _is_a(given, "arviz.data.inference_data", "InferenceData") or _is_a(
        given, "xarray", "DataTree"
    ):
        given = given.get("posterior", given)
        given = given.to_dataset() if _is_a(given, "xarray", "DataTree") else given
    if not _is_a(given, "xarray", "DataArray", "Dataset"):
        return given
    if {"chain", "draw"} <= set(given.dims):
        given = given.stack(sample=("chain", "draw"))
    return given.transpose("sample", ...) if "sample" in given.dims else given


def draw_labels(given: Any) -> Any:
    """The chain and draw of each row, as a pandas index, where xarray has them."""
    if isinstance(given, _BUILT_IN) or is_pandas(given):
        return None
    given = unwrapped(given)
    if not (_is_a(given, "xarray", "DataArray", "Dataset") and "sample" in given.dims):
        return None
    if not all(name in given.coords and given[name].ndim == 1 for name in ("chain", "draw")):
        return None
    columns = [given["chain"].to_numpy(), given["draw"].to_numpy()]
    return sys.modules["pandas"].MultiIndex.from_arrays(columns, names=["chain", "draw"])


def row_labels(table: Any) -> Any:
    """The pandas index of a Series, a frame, a DataArray, or a dict of these, if there is one."""
    if is_pandas(table):
        return table.index
    if (labels := draw_labels(table)) is not None:
        return labels
    if not isinstance(table, dict):
        return table.indexes.get(table.dims[0]) if is_data_array(table) and table.dims else None
    return next((index for index in map(row_labels, table.values()) if index is not None), None)


def in_order_of(reference: Any, given: Any, argument: str) -> Any:
    """`given`, with its draws in the order of those of `reference`, if both have labels."""
    if isinstance(given, dict):
        return {key: in_order_of(reference, item, argument) for key, item in given.items()}
    labels = draw_labels(given)
    if isinstance(reference, Mapping) and labels is not None:
        reference = next(iter(reference.values())) if isinstance(reference, dict) else reference
    if labels is None or (wanted := draw_labels(reference)) is None or labels.equals(wanted):
        return given
    rows = labels.get_indexer(wanted) if labels.is_unique else np.array([-1])
    if (rows < 0).any():
        raise ValueError(
            f"{argument} lacks chain {wanted[rows.argmin()][0]}, draw {wanted[rows.argmin()][1]}, "
            "or holds a draw twice. Take all the tables from the same draws."
        )
    return unwrapped(given).isel(sample=rows)
