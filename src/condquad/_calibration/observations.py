"""Observations and their noise as users give them, matched to the outputs of f."""

from collections.abc import Mapping
from dataclasses import dataclass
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

MOST_OBSERVED = 10_000
_FEWEST_TO_LEARN = 3  # observations of one output, for their noise to be learned


@dataclass(frozen=True)
class Matched:
    """The k outputs that were observed."""

    columns: Indices
    values: Array
    noise: Array | None  # their stds, unless those are to be learned
    groups: list[Indices]  # of these k: those that share a learned noise, or else all


@dataclass(frozen=True)
class Observations:
    values: Array
    layout: Layout
    noise: Any
    ordered: bool  # whether its names have an order, by which to pair them with unnamed outputs

    @classmethod
    def read(cls, observed: Any, noise: Any, na_values: NaValues) -> "Observations":
        if is_data_array(observed) and observed.ndim == 1:
            observed = observed.to_pandas()
        if ordered := is_pandas(observed) and observed.ndim == 1:
            named = all(isinstance(label, str) for label in observed.index)
            values = observed.to_numpy(float, na_value=np.nan)
            observed = dict(zip(observed.index, values, strict=True)) if named else values
        elif is_pandas(observed):
            observed = {
                str(name): observed[name].to_numpy(float, na_value=np.nan) for name in observed
            }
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
        stds = None if noise is None else _read_noise(noise, layout)
        observations = cls(values, layout, stds, ordered)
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
        if self.noise is not None:
            groups = [np.arange(len(measured))]
            return Matched(columns[measured], self.values[measured], self.noise[measured], groups)
        numbers = np.arange(self.layout.dim)
        each = (np.isin(measured, numbers[own]) for _, _, own in arrays_of(self.layout))
        groups = [np.flatnonzero(own) for own in each if own.any()]
        return Matched(columns[measured], self.values[measured], None, groups)

    def _columns(self, outputs: Layout) -> Indices:
        """A dict may leave out some of f's outputs."""
        own = self.layout
        position = {name: j for j, name in enumerate(outputs.names)}
        if own.form == outputs.form == "dict":
            shapes = {name: shape for name, shape, _ in arrays_of(outputs)}
            alike = all(shapes.get(name, shape) == shape for name, shape, _ in arrays_of(own))
            # The labels within an array give way to positions where f's array has none.
            numbered = Layout.of_entries(own.entries).names
            for names in (own.names, numbered):
                if alike and all(name in position for name in names):
                    return np.array([position[name] for name in names])
        elif _shape(outputs) == ((own.dim,) if self.ordered and own.dim > 1 else _shape(own)):
            return np.arange(own.dim)
        raise ValueError(
            f"observed has {describe_outputs(own)}, and f returns {describe_outputs(outputs)}. "
            "Give it the names and the shapes of one run's result, with NaN where nothing was "
            "measured."
        )


def _shape(layout: Layout) -> tuple[int, ...] | None:
    """Without axes of length one. Several names have none, as they cannot be paired by position."""
    arrays = arrays_of(layout)
    if layout.form == "dict" and arrays[1:]:
        return None
    shape = arrays[0][1] if layout.form == "dict" else shape_of(layout)
    return tuple(size for size in shape if size > 1)


def _read_noise(noise: Any, layout: Layout) -> Array:
    if is_pandas(noise) and all(isinstance(label, str) for label in noise.keys()):  # noqa: SIM118
        noise = dict(noise.items())
    stds = np.full(layout.dim, np.nan)
    if not isinstance(noise, Mapping):
        noise = read_aligned(noise, "noise", [last_axis_names(layout)])
        return _broadcast(noise, shape_of(layout), "noise")
    shapes = {name: shape for name, shape, _ in arrays_of(layout)}
    for name, given in noise.items():
        columns = require_entry(layout, str(name), "noise")
        if inner := last_axis_names(find_entry(layout, str(name))[1]):  # type: ignore[index]
            given = read_aligned(given, f"noise[{name!r}]", [inner])
        stds[columns] = _broadcast(given, shapes.get(name, ()), f"noise[{name!r}]")
    return stds


def _broadcast(given: Any, shape: tuple[int, ...], argument: str) -> Array:
    stds = as_floats(given, argument)
    if stds.size > 1 and stds.shape != shape:
        raise ValueError(
            f"{argument} has shape {stds.shape}, and observed has {shape}. Give one number, or "
            "one for each observation."
        )
    return np.asarray(
        np.broadcast_to(stds.reshape(stds.shape if stds.size > 1 else ()), shape).ravel()
    )
