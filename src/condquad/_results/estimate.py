"""A number, or an array of them, with its uncertainty."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from itertools import cycle
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import special

from .._arrays.layout import Layout
from .._arrays.outputs import describe_outputs, find_entry, shape_of
from .._plots.mark import Mark
from .._text import printable
from .diagnostics import Diagnostics
from .labels import SUMMARIES, Labels, index_labels, output_labels

if TYPE_CHECKING:
    import pandas as pd

# Errors are Student-t with this many degrees of freedom, since their scale is itself estimated.
TAIL_DOF = 5
# Entries on a line, and rows of a table.
_MOST_PRINTED = 12
_MOST_ROWS = 60


def root_mean_square(rows: Any) -> Any:
    """Along the first axis, at any scale."""
    return np.hypot.reduce(rows, axis=0) / np.sqrt(len(rows))


def spread_of(deviations: Any) -> Any:
    """A std for draws of an error, on the first axis, whose interval holds 95% of them."""
    tail = np.quantile(np.abs(deviations), 0.95, axis=0) / half_width(0.95)
    return np.maximum(root_mean_square(deviations), tail)


def half_width(level: float) -> float:
    """Half the width of a central interval, in standard deviations."""
    if np.ndim(level) or not 0 < level < 1:
        raise ValueError(f"level is {level!r}. Give a probability between 0 and 1, such as 0.95.")
    return float(special.stdtrit(TAIL_DOF, (1 + level) / 2) * math.sqrt(1 - 2 / TAIL_DOF))


@dataclass(frozen=True, eq=False)
class Estimate:
    """An estimate with its uncertainty. Made by condquad's functions, not by users.

    Attributes
    ----------
    mean, std : float or array
        The estimate, and the standard deviation of its error. Where an optimum's θ is a label,
        they are that label and the chance that another is better.
    names : tuple of str or None
        What the last axis holds, where its entries have names. ``estimate[name]`` picks one,
        or a whole array of a dict in its own shape.
    diagnostics : Diagnostics or None
        The model behind the estimate and whether to trust it, where a model was fitted.
    """

    mean: Any
    std: Any
    names: tuple[str, ...] | None = None
    diagnostics: Diagnostics | None = None
    _range: tuple[Any, ...] | None = field(default=None, kw_only=True)
    _labels: Labels | None = field(default=None, kw_only=True)
    _outputs: Layout | None = field(default=None, kw_only=True)  # a dict's, on the last axis
    _entries: Any = field(default=None, kw_only=True)  # their numbers on a goal's tape
    _nominal: Any = field(default=None, kw_only=True)  # which entries are labels, if any is
    _mark: Mark | None = field(default=None, kw_only=True)
    _title: str = field(default="Estimate", kw_only=True)

    def __post_init__(self) -> None:
        for name in ("mean", "std"):
            value = getattr(self, name)
            if (
                isinstance(value, np.ndarray | np.generic)
                and value.ndim == 0
                and not (name == "mean" and self._nominal)
            ):
                object.__setattr__(self, name, float(value))

    @property
    def _numbers(self) -> Any:
        """The mean, with 0 for a label."""
        if self._nominal is None:
            return self.mean
        return np.where(self._nominal, 0, np.array(self.mean, object)).astype(float)

    def interval(self, level: float = 0.95) -> tuple[Any, Any]:
        """(low, high), which hold the true value with probability `level`."""
        half = half_width(level) * self.std
        low = self._numbers - half
        high = self._numbers + half
        if self._range is None:
            return low, high
        low = np.clip(low, *self._range)
        high = np.clip(high, *self._range)
        if self._nominal is not None:
            labels = np.array(self.mean, object)
            low, high = (np.where(self._nominal, labels, end)[()] for end in (low, high))
            return low, high
        return (low, high) if np.ndim(low) else (float(low), float(high))

    def __getitem__(self, key: Any) -> "Estimate":
        if isinstance(key, str):
            return self._entry(key)
        keeps_last_axis = np.ndim(self.mean) > 1 and isinstance(key, int | slice)
        names, outputs = (self.names, self._outputs) if keeps_last_axis else (None, None)
        return replace(self._each(lambda values: values[key]), names=names, _outputs=outputs)

    def _entry(self, name: str) -> "Estimate":
        if name in (self.names or ()):
            return self[..., (self.names or ()).index(name)]
        if not (self._outputs and (found := find_entry(self._outputs, name))):
            names = describe_outputs(self._outputs) if self._outputs else self.names
            raise KeyError(f"There is no entry {name!r}. The names are {names}.")
        (columns, layout) = found
        lead = self.mean.shape[:-1]
        entry = self._each(lambda values: values[..., columns].reshape(lead + shape_of(layout)))
        others = output_labels(self._outputs)
        kept = {key: own for key, own in (entry._labels or {}).items() if key not in others}
        return replace(entry, _labels=kept | output_labels(layout))

    def _each(self, pick: Callable[[Any], Any]) -> "Estimate":
        """The same part of the mean, and of everything that goes with it."""

        def spread(values: Any) -> Any:
            return pick(np.broadcast_to(values, np.shape(self.mean)))

        limits = self._range and tuple(spread(end) if np.ndim(end) else end for end in self._range)
        labels = self._labels and {name: spread(own) for name, own in self._labels.items()}
        mean = pick(self.mean)
        std = pick(self.std)
        entries, nominal = (None if a is None else pick(a) for a in (self._entries, self._nominal))
        if nominal is not None and not np.any(nominal):
            mean = np.asarray(mean, float)
            nominal = None
        parts: Any = {"_range": limits, "_labels": labels, "_entries": entries, "_nominal": nominal}
        return replace(self, mean=mean, std=std, names=None, _outputs=None, **parts)

    def _columns(self, level: float) -> Labels:
        """Labels, then summaries, each in the shape of the mean."""
        shape = np.shape(self.mean)
        labels = self._labels
        if labels is None:
            labels = index_labels(shape)
            if self.names:
                labels = index_labels(shape[:-1]) | {"name": np.array(self.names, object)}
                labels = {k: v if k == "name" else v[..., None] for k, v in labels.items()}
        summaries = zip(SUMMARIES, (self.mean, self.std, *self.interval(level)), strict=True)
        return {name: np.broadcast_to(own, shape) for name, own in (*labels.items(), *summaries)}

    def to_frame(self, level: float = 0.95) -> "pd.DataFrame":
        """A table with a row for each entry: its labels, then mean, std, low and high."""
        import pandas as pd

        columns = {name: own.flatten() for name, own in self._columns(level).items()}
        frame = pd.DataFrame(columns).infer_objects()
        ragged = [name for name, own in columns.items() if own.dtype == object and None in own]
        return frame.astype(dict.fromkeys(ragged, "Int64"))

    def plot(self, ax: Any = None, *, level: float = 0.95) -> Any:
        """Draw it with its intervals, and return the axes.

        A first axis over numbers, such as `wtp` or `size`, gives curves. Names give bars.
        """
        from .chart import chart

        return chart(self._columns(level), ax, f"{self._title}, with {100 * level:g}% interval")

    def __float__(self) -> float:
        return float(self.mean)

    def __str__(self) -> str:
        if self._nominal is not None:
            each = zip(
                np.array(self.mean, object).flat,
                np.ravel(self.std),
                np.ravel(self._nominal),
                strict=True,
            )
            texts = [
                f"{mean} ({1 - std:.0%} sure)" if label else _text(np.array(mean), std, None)
                for mean, std, label in each
            ]
            named = zip(cycle(self.names or ()), texts)
            return printable(", ".join([f"{name}: {text}" for name, text in named] or texts))
        if not isinstance(self.mean, float | np.ndarray):  # it may be traced, or on a device
            return f"{self.mean} ± {self.std}"
        if np.size(self.mean) > _MOST_PRINTED:
            return _table(self._columns(0.95))
        return printable(_text(np.asarray(self.mean), np.asarray(self.std), self.names))

    def __format__(self, spec: str) -> str:
        return f"{self.mean:{spec}} ± {self.std:{spec}}" if spec else str(self)

    def __repr__(self) -> str:
        return (
            f"Estimate(\n{self}\n)" if np.size(self.mean) > _MOST_PRINTED else f"Estimate({self})"
        )


def _text(mean: Any, std: Any, names: tuple[str, ...] | None) -> str:
    if mean.ndim == 0:
        return f"{rounded(float(mean), float(std))} ± {rounded(float(std), float(std))}"
    labels = [f"{name}: " for name in names] if names and mean.ndim == 1 else [""] * len(mean)
    entries = (labels[i] + _text(mean[i], std[i], names) for i in range(len(mean)))
    return "[" + (", " if mean.ndim == 1 else ",\n ").join(entries) + "]"


def _table(columns: Labels) -> str:
    count = columns["mean"].size
    labels = list(columns)[: -len(SUMMARIES)]

    def cells(row: int) -> list[str]:
        keys = (columns[name].flat[row] for name in labels)
        std = float(columns["std"].flat[row])
        texts = ["" if k is None else f"{k:.6g}" if isinstance(k, float) else str(k) for k in keys]
        return texts + [rounded(float(columns[name].flat[row]), std) for name in SUMMARIES]

    cut = count > _MOST_ROWS
    rows = [[*labels, "mean", "std", "95% low", "95% high"]]
    rows += map(cells, [*range(5), *range(count - 5, count)] if cut else range(count))
    if cut:
        rows.insert(6, ["..."] * len(columns))
    rows = [[printable(cell).replace("\n", " ") for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    table = "\n".join("  ".join(map(str.rjust, row, widths)) for row in rows)
    return f"{table}\n[{count:,} rows; .to_frame() has them all]" if cut else table


def rounded(value: float, std: float) -> str:
    """`value` to the place of the second significant digit of `std`."""
    if not (std > 0 and math.isfinite(std) and math.isfinite(value)):
        return f"{value:.15g}"
    place = math.floor(math.log10(float(f"{std:.1e}"))) - 1
    value = round(value, -place) + 0.0
    leading = math.floor(math.log10(abs(value))) if value else place
    if -5 < leading < 12:
        return f"{value:.{max(-place, 0)}f}"
    if not value:
        return "0"
    return f"{value:.{min(leading - place, 16)}e}"
