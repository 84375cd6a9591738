"""Observations and their noise as users give them, matched to the outputs of f."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from .._arrays.containers import is_data_array, is_pandas
from .._arrays.layout import Layout
from .._arrays.na_values import NaValues
from .._arrays.outputs import (
    arrays_of,
    describe_outputs,
    find_entry,
    last_axis_names,
    read_outputs,
    require_entry,
    shape_of,
)
from .._arrays.reading import as_floats, read_aligned
from .._types import Array, Indices
from .records import FEWEST_IN_CURVE, Axis, Matched, Record, positions_in

MOST_OBSERVED = 10_000
_MOST_CORRELATED = 2_000  # under a given covariance, which costs their square at each x
_FEWEST_TO_LEARN = 3  # observations of one output, for their noise to be learned


@dataclass(frozen=True)
class Observations:
    values: Array
    layout: Layout
    noise: Any
    ordered: bool  # whether its names have an order, by which to pair them with unnamed outputs
    covariances: Mapping[str, Array] = field(default_factory=dict)  # by output, or "" for all
    axes: Mapping[str, Axis] = field(default_factory=dict)  # by output

    @classmethod
    def read(cls, observed: Any, noise: Any, na_values: NaValues) -> "Observations":
        observed, ordered, axes = _without_pandas(observed)
        rows, layout = read_outputs(observed, None, "observed")
        na_values.check(rows, layout, "observed")
        values = na_values.blanked(rows[0])
        if np.isinf(values).any() or np.isnan(values).all():
            raise ValueError(
                "observed has an infinite value, or none at all. Give finite numbers, with NaN "
                "where nothing was measured."
            )
        if (count := np.isfinite(values).sum()) > MOST_OBSERVED:
            raise ValueError(
                f"observed has {count:,} values, and the limit is {MOST_OBSERVED:,}. Average "
                "neighbouring ones, in f too."
            )
        stds, covariances = (None, {}) if noise is None else _read_noise(noise, layout)
        if "" in axes:
            axes = {arrays_of(layout)[0][0]: axes[""]}
        observations = cls(values, layout, stds, ordered, covariances, axes)
        observations._check_noise()
        return observations

    def _check_noise(self) -> None:
        measured = np.isfinite(self.values)
        if self.noise is not None:
            if not (np.isfinite(self.noise) & (self.noise > 0))[measured].all():
                raise ValueError(
                    "noise must be positive and finite for every observation. Give its standard "
                    "deviation, or leave noise out to learn it."
                )
            return
        for name, _, columns in arrays_of(self.layout):
            if 0 < (count := measured[columns].sum()) < _FEWEST_TO_LEARN:
                of = f" of {name!r}" if self.layout.form == "dict" else ""
                raise ValueError(
                    f"noise is None, and it cannot be learned from {count} observation(s){of}. "
                    "Give its standard deviation."
                )

    def matched(self, outputs: Layout) -> Matched:
        columns = self._columns(outputs)
        measured = np.flatnonzero(np.isfinite(self.values))
        distinct, take = np.unique(columns[measured], return_inverse=True)
        noise = None if self.noise is None else self.noise[measured]
        records = list(self._records(outputs, columns, measured))
        return Matched(distinct, take, self.values[measured], noise, records)

    def _records(self, outputs: Layout, columns: Indices, measured: Indices) -> Iterator[Record]:
        """The records."""
        arrays = arrays_of(outputs)
        starts = [where.start for _, _, where in arrays]
        whole = [("", (), slice(0, self.layout.dim))]
        few = []
        for name, _, span in whole if "" in self.covariances else arrays_of(self.layout):
            rows = np.flatnonzero((span.start <= measured) & (measured < span.stop))
            if not rows.size:
                continue
            entries = measured[rows] - span.start
            wanted, at = np.unique(columns[span], return_inverse=True)
            record = Record(name, rows, wanted, at[entries], axis=self.axes.get(name))
            _, shape, where = arrays[np.searchsorted(starts, wanted[0], "right") - 1]
            if name in self.covariances:
                yield replace(record, covariance=self.covariances[name][np.ix_(entries, entries)])
            elif len(np.unique(record.at)) >= FEWEST_IN_CURVE and shape:
                positions = positions_in(shape, record.axis)[wanted - where.start]
                order = np.lexsort([positions[record.at], entries // len(wanted)])
                yield replace(record, rows=rows[order], at=record.at[order], positions=positions)
            elif self.noise is None:
                yield record
            else:
                few.append(record)
        if few[1:]:
            rows = np.concatenate([record.rows for record in few])
            yield Record("", rows, *np.unique(columns[measured[rows]], return_inverse=True))
        else:
            yield from few

    def _columns(self, outputs: Layout) -> Indices:
        """f's output for each value. A dict may omit some, and a further axis repeats them."""
        layout = self.layout
        if layout.form == outputs.form == "dict":
            arrays = {name: (shape, where) for name, shape, where in arrays_of(outputs)}
            position = {name: j for j, name in enumerate(outputs.names)}
            # The labels within an array give way to positions where f's array has none.
            numbered = Layout.of_entries(layout.entries).names
            columns: list[int] = []
            for name, shape, where in arrays_of(layout):
                wanted, theirs = arrays.get(name, (shape, where))
                matches = [
                    n[where] for n in (layout.names, numbered) if position.keys() >= {*n[where]}
                ]
                if shape == wanted and matches:
                    columns += [position[each] for each in matches[0]]
                elif shape and shape[1:] == wanted:
                    columns += [*range(theirs.start, theirs.stop)] * shape[0]
            if len(columns) == layout.dim:
                return np.array(columns)
        elif (
            given := (layout.dim,) if self.ordered and layout.dim > 1 else _shape(layout)
        ) is not None:
            is_named = layout.form == "dict" and self.ordered
            if _shape(outputs) == given or (not is_named and _shape(outputs) == given[1:]):
                return np.arange(layout.dim) % outputs.dim
        raise ValueError(
            f"observed has {describe_outputs(layout)}, and f returns {describe_outputs(outputs)}. "
            "Give it the names and the shapes of one run's result, with NaN where nothing was "
            "measured. Replicates go along a further first axis."
        )


def _axis(index: Any) -> Axis | None:
    """A pandas index as labels, unless it holds text or merely counts."""
    if hasattr(index, "to_timestamp"):  # periods
        index = index.to_timestamp()
    if getattr(index, "tz", None):
        index = index.tz_localize(None)
    labels = np.asarray(index)
    counts = (
        labels.dtype.kind == "i" and index.name is None and (labels == np.arange(len(labels))).all()
    )
    if counts or labels.dtype.kind not in "iufM" or not np.isfinite(labels).all():
        return None
    return Axis(str(index.name or ("date" if labels.dtype.kind == "M" else "position")), labels)


def _without_pandas(observed: Any) -> tuple[Any, bool, dict[str, Axis]]:
    """The observations as arrays, whether they were a Series, and each output's labels."""
    if is_data_array(observed) and observed.ndim == 1:
        observed = observed.to_pandas()
    is_series = is_pandas(observed) and observed.ndim == 1
    if is_series and all(isinstance(label, str) for label in observed.index):
        values = observed.to_numpy(float, na_value=np.nan)
        return dict(zip(observed.index, values, strict=True)), True, {}
    if is_series:
        axis = _axis(observed.index)
        return observed.to_numpy(float, na_value=np.nan), True, {"": axis} if axis else {}
    if is_pandas(observed):
        axis = _axis(observed.index)
        columns = {str(name): observed[name].to_numpy(float, na_value=np.nan) for name in observed}
        return columns, False, dict.fromkeys(columns, axis) if axis else {}
    axes = {}
    if isinstance(observed, Mapping):
        observed = dict(observed)
        for name, entry in observed.items():
            if is_pandas(entry) and (axis := _axis(entry.axes[-1])):
                axes[str(name)] = axis
                observed[name] = entry.to_numpy(float, na_value=np.nan)
    return observed, False, axes


def _shape(layout: Layout) -> tuple[int, ...] | None:
    """The shape, less axes of length one.

    Several names have none, as they cannot be paired by position.
    """
    arrays = arrays_of(layout)
    if layout.form == "dict" and arrays[1:]:
        return None
    shape = arrays[0][1] if layout.form == "dict" else shape_of(layout)
    return tuple(size for size in shape if size > 1)


def _read_noise(noise: Any, layout: Layout) -> tuple[Array, dict[str, Array]]:
    """Each value's std, and any covariances."""
    if is_pandas(noise) and all(isinstance(label, str) for label in noise.keys()):  # noqa: SIM118
        noise = dict(noise.items())
    if _is_distribution(noise):
        covariance = _covariance(noise, layout.dim, "noise")
        return np.sqrt(np.diag(covariance)), {"": covariance}
    if not isinstance(noise, Mapping):
        noise = read_aligned(noise, "noise", [last_axis_names(layout)])
        return _broadcast(noise, shape_of(layout), "noise"), {}
    stds = np.full(layout.dim, np.nan)
    covariances = {}
    shapes = {name: shape for name, shape, _ in arrays_of(layout)}
    for name, given in noise.items():
        columns = require_entry(layout, str(name), "noise")
        argument = f"noise[{name!r}]"
        if _is_distribution(given):
            covariances[str(name)] = _covariance(given, len(stds[columns]), argument)
            stds[columns] = np.sqrt(np.diag(covariances[str(name)]))
            continue
        if inner := last_axis_names(find_entry(layout, str(name))[1]):  # type: ignore[index]
            given = read_aligned(given, argument, [inner])
        stds[columns] = _broadcast(given, shapes.get(name, ()), argument)
    return stds, covariances


def _is_distribution(given: Any) -> bool:
    return hasattr(given, "rvs")


def _covariance(given: Any, count: int, argument: str) -> Array:
    if not hasattr(given, "cov_object") or np.any(given.mean):
        raise TypeError(
            f"{argument} is a distribution, and the only one that it takes is "
            "stats.multivariate_normal(cov=C), with no mean. For any other, give log_likelihood."
        )
    if given.dim != count or count > _MOST_CORRELATED:
        raise ValueError(
            f"{argument} has a covariance of {given.dim:,} values, and observed has {count:,}. "
            f"Give a row for each, gaps included, up to {_MOST_CORRELATED:,}."
        )
    if given.cov_object.rank < count:
        raise ValueError(f"{argument} has a singular covariance. Add a variance to its diagonal.")
    return np.asarray(given.cov, float)


def _broadcast(given: Any, shape: tuple[int, ...], argument: str) -> Array:
    stds = as_floats(given, argument)
    if stds.size > 1 and stds.shape not in (shape, shape[1:]):
        raise ValueError(
            f"{argument} has shape {stds.shape}, and observed has {shape}. Give one number, or "
            "one for each observation."
        )
    return np.asarray(
        np.broadcast_to(stds.reshape(stds.shape if stds.size > 1 else ()), shape).ravel()
    )
