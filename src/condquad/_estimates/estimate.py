"""A number, or an array of them, with its uncertainty."""

import uuid
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from itertools import cycle
from numbers import Real
from types import NoneType
from typing import TYPE_CHECKING, Any

import numpy as np

from .._arrays.containers import axis_labels
from .._arrays.layout import Layout
from .._arrays.outputs import describe_outputs, find_entry, inner_names, shape_of
from .._arrays.reading import are_names, read_aligned
from .._plots.mark import Mark
from .._text import printable
from .._types import Mask
from .._uncertainty.arithmetic import apply
from .._uncertainty.intervals import half_width
from .._uncertainty.sources import Source
from .._uncertainty.uncertain import Uncertain
from .diagnostics import Diagnostics, merged_diagnostics
from .labels import SUMMARIES, Labels, index_labels, labels_by_axis, output_labels
from .operators import Operators, check_names, operand_names, read_constant
from .printing import MOST_PRINTED, as_html, as_table, as_text

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True)
class Presentation:
    """How an estimate is shown. None of it changes a number."""

    labels: Labels | None = None
    outputs: Layout | None = None  # a dict's, on the last axis
    choices: Any = None  # in the shape of the mean: an optimum's label, or None for a number
    mark: Mark | None = None
    title: str = "Estimate"

    @property
    def is_label(self) -> Mask:
        return np.reshape([each is not None for each in self.choices.flat], self.choices.shape)


@dataclass(frozen=True, eq=False)
class Estimate(Operators):
    """An estimate with its uncertainty.

    Attributes
    ----------
    mean, std : float or array
        The estimate, and the standard deviation of its error. Where an optimum's θ is a label,
        they are that label and NaN.
    names : tuple of str or None
        What the last axis holds, where its entries have names. ``estimate[name]`` picks one,
        or a whole array of a dict in its own shape.
    diagnostics : Diagnostics or None
        The model behind the estimate, whether to trust it, and where its error comes from.

    Notes
    -----
    Arithmetic and NumPy's elementwise functions give an `Estimate`. Estimates from the same runs
    keep their correlation. ``Estimate(mean, std)`` makes one whose errors are independent of all
    others. An interval may then be skewed, and that of a ratio is open where its denominator may
    be 0.

    References
    ----------
    Fieller, "Some problems in interval estimation", JRSS B 16 (1954).
    """

    mean: Any
    std: Any
    names: tuple[str, ...] | None = None
    diagnostics: Diagnostics | None = None
    _shown: Presentation = field(default=Presentation(), init=False)
    _form: Uncertain | None = field(default=None, init=False)
    _key: int = field(default_factory=lambda: uuid.uuid4().int, init=False)

    def __post_init__(self) -> None:
        if isinstance(self.std, float | int) and self.std < 0:
            raise ValueError(f"std is {self.std!r}. Give a number that is not negative.")
        if (labels := axis_labels(self.mean)) or axis_labels(self.std):
            if self.names:
                labels[-1:] = [tuple(self.names)]
            elif labels and are_names(labels[-1]):
                object.__setattr__(self, "names", labels[-1])
            for name in ("mean", "std"):
                object.__setattr__(self, name, read_aligned(getattr(self, name), name, labels))
        for name in ("mean", "std"):
            value = getattr(self, name)
            if isinstance(value, np.ndarray | np.generic) and value.ndim == 0:
                object.__setattr__(
                    self, name, value.item() if value.dtype == object else float(value)
                )

    @classmethod
    def _of(
        cls,
        value: Uncertain,
        diagnostics: Diagnostics | None = None,
        names: tuple[str, ...] | None = None,
        shown: Presentation | None = None,
    ) -> "Estimate":
        shown = shown or Presentation()
        mean, std = value.mean, value.std
        if shown.choices is not None:
            is_label = shown.is_label
            mean = np.where(is_label, shown.choices, mean)
            std = np.where(is_label, np.nan, std)
        if diagnostics:
            diagnostics = replace(diagnostics, error_budget=value.budget())
        estimate = cls(mean, std, names, diagnostics)
        object.__setattr__(estimate, "_form", value)
        object.__setattr__(estimate, "_shown", shown)
        return estimate

    @property
    def _value(self) -> Uncertain:
        """The value and its error: for a label, its number and the chance that another wins."""
        if self._form is not None:
            return self._form
        return Uncertain.independent(self.mean, self.std, self._key, Source.GIVEN)

    def _detached(self) -> "Estimate":
        return self._of(self._value.detached(), self.diagnostics, self.names, self._shown)

    def _named(self, names: tuple[str, ...] | None) -> "Estimate":
        return self._of(self._value, self.diagnostics, names, self._shown)

    def interval(self, level: float = 0.95) -> tuple[Any, Any]:
        """(low, high), which hold the true value with probability `level`. An open end is inf."""
        if self._form is None:  # it may be traced, or on a device
            half = half_width(level) * self.std
            return self.mean - half, self.mean + half
        low, high = self._form.interval(level)
        if (choices := self._shown.choices) is not None:
            is_label = self._shown.is_label
            return np.where(is_label, choices, low)[()], np.where(is_label, choices, high)[()]
        return (low, high) if np.ndim(low) else (float(low), float(high))

    def _apply(self, function: np.ufunc, operands: tuple[Any, ...]) -> Any:
        estimates = [each for each in operands if isinstance(each, Estimate)]
        if any(isinstance(each, Operators) and not isinstance(each, Estimate) for each in operands):
            return NotImplemented
        if any(each._shown.choices is not None for each in estimates):
            raise TypeError("This estimate holds a label. Pick a parameter that is a number.")
        check_names(each.names for each in estimates)
        constants = [each for each in operands if not isinstance(each, Estimate)]
        names = next(filter(None, (each.names for each in estimates)), None)
        labels = []
        if any(not isinstance(each, Real | np.ndarray | list) for each in constants):
            labels = labels_by_axis(self._shown.labels or {}, np.shape(self.mean))
            names = names or (None if labels else operand_names(constants[0]) or None)
            labels[-1:] = [names] if names else labels[-1:]
        values = [
            x._value if isinstance(x, Estimate) else read_constant(x, labels) for x in operands
        ]
        result = apply(function, values)
        diagnostics = merged_diagnostics([each.diagnostics for each in estimates])
        names = names if names and result.shape[-1:] == (len(names),) else None
        for like in estimates:
            if np.shape(like.mean) == result.shape:
                shown = Presentation(like._shown.labels, like._shown.outputs)
                return self._of(result, diagnostics, names, shown)
        return self._of(result, diagnostics, names)

    def __getitem__(self, key: Any) -> "Estimate":
        if isinstance(key, str):
            return self._entry(key)
        keeps_last_axis = np.ndim(self.mean) > 1 and isinstance(key, int | slice)
        if self._form is None and not isinstance(self.mean, np.ndarray | float):
            return Estimate(self.mean[key], self.std[key], self.names if keeps_last_axis else None)
        value, shown = self._part(lambda values: values[key])
        if keeps_last_axis:
            shown = replace(shown, outputs=self._shown.outputs)
        return self._of(value, self.diagnostics, self.names if keeps_last_axis else None, shown)

    def _entry(self, name: str) -> "Estimate":
        names = self.names or ()
        outputs = self._shown.outputs
        if name in names:
            return self[..., names.index(name)]
        if not (outputs and (entry := find_entry(outputs, name))):
            listed = describe_outputs(outputs) if outputs else self.names
            raise KeyError(f"There is no entry {name!r}. The names are {listed}.")
        columns, layout = entry
        shape = self.mean.shape[:-1] + shape_of(layout)
        value, shown = self._part(lambda values: values[..., columns].reshape(shape))
        others = output_labels(outputs)
        kept = {key: column for key, column in (shown.labels or {}).items() if key not in others}
        shown = replace(shown, labels=kept | output_labels(layout))
        return self._of(value, self.diagnostics, inner_names(layout), shown)

    def _part(self, pick: Callable[[Any], Any]) -> tuple[Uncertain, Presentation]:
        """The same part of the value, and of everything that goes with it."""

        def spread(values: Any) -> Any:
            return pick(np.broadcast_to(values, np.shape(self.mean)))

        shown = self._shown
        labels = shown.labels and {name: spread(column) for name, column in shown.labels.items()}
        choices = None if shown.choices is None else np.array(spread(shown.choices), object)
        if choices is not None and all(each is None for each in choices.flat):
            choices = None
        part = replace(shown, labels=labels, outputs=None, choices=choices)
        return self._value.rearranged(pick), part

    def _columns(self, level: float) -> Labels:
        """Labels, then summaries, each in the shape of the mean."""
        shape = np.shape(self.mean)
        labels = self._shown.labels
        if labels is None:
            labels = index_labels(shape)
            if self.names:
                labels = {key: at[..., None] for key, at in index_labels(shape[:-1]).items()}
                labels["name"] = np.array(self.names, object)
        summaries = zip(SUMMARIES, (self.mean, self.std, *self.interval(level)), strict=True)
        columns = (*labels.items(), *summaries)
        return {name: np.broadcast_to(column, shape) for name, column in columns}

    def to_frame(self, level: float = 0.95) -> "pd.DataFrame":
        """A table with a row for each entry: its labels, then mean, std, low and high."""
        import pandas as pd

        columns = {name: column.flatten() for name, column in self._columns(level).items()}
        frame = pd.DataFrame(columns).infer_objects()
        ragged = [name for name, c in columns.items() if c.dtype == object and None in c]
        indices = [name for name in ragged if set(map(type, columns[name])) <= {int, NoneType}]
        return frame.astype(dict.fromkeys(indices, "Int64"))

    def plot(self, ax: Any = None, *, level: float = 0.95) -> Any:
        """Draw it with its intervals, and return the axes.

        A first axis over numbers, such as `wtp` or `size`, gives curves. Names give bars.
        """
        from .chart import chart

        title = f"{self._shown.title}, with {100 * level:g}% interval"
        return chart(self._columns(level), ax, title)

    def __float__(self) -> float:
        return float(self.mean)

    def __str__(self) -> str:
        if self._shown.choices is not None:
            return printable(self._with_labels())
        if not isinstance(self.mean, float | np.ndarray):  # it may be traced, or on a device
            return f"{self.mean} ± {self.std}"
        if np.size(self.mean) > MOST_PRINTED:
            return as_table(self._columns(0.95))
        low = self._form.interval(0.95)[0] if self._form else -1.0
        return printable(as_text(np.asarray(self.mean), np.asarray(self.std), self.names, low))

    def _with_labels(self) -> str:
        value = self._value
        entries = zip(self._shown.choices.flat, value.mean.flat, value.std.flat, strict=True)
        texts = [
            as_text(mean, std, None) if label is None else f"{label} ({1 - min(std, 1):.0%} sure)"
            for label, mean, std in entries
        ]
        named = [f"{name}: {text}" for name, text in zip(cycle(self.names or ()), texts)]
        return ", ".join(named or texts)

    def __format__(self, spec: str) -> str:
        return f"{self.mean:{spec}} ± {self.std:{spec}}" if spec else str(self)

    def __repr__(self) -> str:
        is_table = np.size(self.mean) > MOST_PRINTED
        return f"Estimate(\n{self}\n)" if is_table else f"Estimate({self})"

    @property
    def _concerns(self) -> tuple[str, ...]:
        return self.diagnostics.concerns if self.diagnostics else ()

    def _repr_html_(self) -> str | None:
        """None leaves labels, and arrays on a device, to `repr`."""
        if self._shown.choices is not None or not isinstance(self.mean, float | np.ndarray):
            return None
        return as_html(self._columns(0.95), self._concerns)


def by_output(
    value: Uncertain, outputs: Layout, diagnostics: Diagnostics, labels: Labels | None
) -> Estimate:
    """An estimate whose last axes are those of these outputs."""
    is_dict = outputs.form == "dict"
    shown = Presentation(labels, outputs if is_dict else None)
    return Estimate._of(value, diagnostics, outputs.names if is_dict else None, shown)
