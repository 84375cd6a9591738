"""Arithmetic on functions of θ."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Protocol

import numpy as np

from .._arrays.layout import Layout
from .._arrays.outputs import last_axis_names, shape_of, unnamed_outputs
from .._arrays.reading import read_aligned
from .._arrays.rowwise import mixes_rows
from .._quadrature.random_function import RandomFunction
from .._quadrature.theta_range import ThetaRange
from .._types import Array
from .._uncertainty.arithmetic import apply, evaluate, outside_domain
from .._uncertainty.uncertain import Mixing, Uncertain


class Operand(Protocol):
    """Results are (m, *shape), or broadcast against that."""

    @property
    def shape(self) -> tuple[int, ...]:
        """Of its value at one θ."""

    def mean(self, theta: Array) -> Array:
        """The estimate alone."""

    def predict(self, theta: Array) -> Uncertain:
        """The estimate and its error."""

    def draw(self, theta: Array, size: int, mixing: Mixing) -> Array:
        """Joint draws, along a new first axis."""


@dataclass(frozen=True)
class Shaped:
    """A RandomFunction, with its outputs in their own shape."""

    function: RandomFunction

    @property
    def shape(self) -> tuple[int, ...]:
        return shape_of(self.function.outputs)

    def mean(self, theta: Array) -> Array:
        return self.function.mean(theta).reshape(len(theta), *self.shape)

    def predict(self, theta: Array) -> Uncertain:
        return self.function.predict(theta).reshape((len(theta), *self.shape))

    def draw(self, theta: Array, size: int, mixing: Mixing) -> Array:
        return self.function.draw(theta, size, mixing).reshape(size, len(theta), *self.shape)


@dataclass(frozen=True)
class Constant:
    """The same at every θ."""

    value: Uncertain

    @property
    def shape(self) -> tuple[int, ...]:
        return self.value.shape

    def mean(self, theta: Array) -> Array:
        return self.value.mean[None]

    def predict(self, theta: Array) -> Uncertain:
        return self.value[None]

    def draw(self, theta: Array, size: int, mixing: Mixing) -> Array:
        return self.value.draw(size, mixing)[:, None]


class Deterministic:
    """A user's cheap function of θ."""

    def __init__(
        self, function: Callable[[Any], Any], within: ThetaRange, names: tuple[str, ...] = ()
    ) -> None:
        """If the function returns a table, its columns are matched to `names`."""
        self._function = function
        self._names = names
        self._layout = within.layout
        trial = within.seen[np.linspace(0, len(within.seen) - 1, 7).astype(np.intp)]
        values = self.mean(trial)
        self.shape = values.shape[1:]
        if mixes_rows(lambda rows: self.mean(trial[rows]), values):
            raise ValueError(
                "A function of θ gives a θ one value alone and another among others. It gets many "
                "at once, so sum or take norms along the last axis."
            )

    def mean(self, theta: Array) -> Array:
        returned = self._function(self._layout.present(theta))
        is_column = getattr(returned, "ndim", None) == 1  # whose labels would be those of θ
        values = read_aligned(returned, "A function of θ", [] if is_column else [self._names])
        if not values.ndim:
            return np.full(len(theta), values)
        if len(values) != len(theta):
            raise ValueError(
                f"A function of θ returned shape {values.shape} for {len(theta)} values of θ. It "
                "gets many at once, in the declared form, and must return a result for each."
            )
        if np.isnan(values).any():
            where = self._layout.describe(theta[np.argwhere(np.isnan(values))[0, 0]])
            raise ValueError(f"A function of θ returned NaN at {where}. Make it defined there.")
        return values

    def predict(self, theta: Array) -> Uncertain:
        return Uncertain.exact(self.mean(theta))

    def draw(self, theta: Array, size: int, mixing: Mixing) -> Array:
        return self.mean(theta)[None]


@dataclass(frozen=True, eq=False, kw_only=True)
class Derived(RandomFunction):
    """An elementwise function of some operands."""

    function: np.ufunc
    operands: Sequence[Operand]
    parents: Sequence[RandomFunction]  # those of the operands that are functions of θ with an error

    def _aligned(self, operand: Operand, lead: tuple[int, ...]) -> tuple[int, ...]:
        """The shape in which an operand's values broadcast against the others'."""
        missing = len(shape_of(self.outputs)) - len(operand.shape)
        return lead + (1,) * missing + operand.shape

    def _evaluated(
        self,
        values: Sequence[Array],
        lead: tuple[int, ...],
        by: Callable[[np.ufunc, Sequence[Array]], Any] = evaluate,
    ) -> Array:
        pairs = zip(self.operands, values, strict=True)
        aligned = [v.reshape(self._aligned(each, v.shape[: len(lead)])) for each, v in pairs]
        result = by(self.function, aligned)
        return np.broadcast_to(result, lead + shape_of(self.outputs)).reshape(*lead, -1)

    def mean(self, theta: Array) -> Array:
        return self._evaluated([each.mean(theta) for each in self.operands], (len(theta),))

    def predict(self, theta: Array) -> Uncertain:
        values = [each.predict(theta) for each in self.operands]
        pairs = zip(self.operands, values, strict=True)
        aligned = [value.reshape(self._aligned(each, value.shape[:1])) for each, value in pairs]
        return apply(self.function, aligned).reshape((len(theta), self.outputs.dim))

    def draw(self, theta: Array, size: int, mixing: Mixing) -> Array:
        draws = [each.draw(theta, size, mixing) for each in self.operands]
        lead = (size, len(theta))
        outside = self._evaluated(draws, lead, outside_domain)
        doubtful = np.asarray(outside.all(axis=0)).any(axis=1)
        if doubtful.any():
            self.predict(theta[doubtful])  # which refuses where the function is surely undefined
        return self._evaluated(draws, lead)

    def concerns(self, theta: Array, tolerated: float = 0.0) -> list[str]:
        return [concern for parent in self.parents for concern in parent.concerns(theta, tolerated)]


def derive(
    function: np.ufunc,
    operands: Sequence[Operand],
    parents: Sequence[RandomFunction],
    names: tuple[str, ...],
) -> Derived:
    """The function of these operands, with any `names` that they have along their last axis."""
    first = parents[0]
    for other in parents[1:]:
        _check_same_theta(first.range.layout, other.range.layout)
    shapes = [operand.shape for operand in operands]
    try:
        shape = np.broadcast_shapes(*shapes)
    except ValueError:
        raise ValueError(
            f"At one θ the operands have the shapes {shapes}, which do not broadcast. Pick outputs "
            "by name. For something that changes with θ, give a function of θ."
        ) from None
    alike = [each.outputs for each in parents if shape and shape_of(each.outputs) == shape]
    if names and shape == (len(names),):
        alike = [*filter(last_axis_names, alike), Layout.of_names("dict", names)]
    outputs = alike[0] if alike else unnamed_outputs(shape)
    return Derived(
        outputs=outputs,
        bounds=np.outer([-np.inf, np.inf], np.ones(outputs.dim)),
        range=replace(first.range, costly=any(each.range.costly for each in parents)),
        key=first.key,
        symbol="Result",
        width=max(*(each.width for each in parents), outputs.dim),
        most_points=min(each.most_points for each in parents),
        function=function,
        operands=operands,
        parents=parents,
    )


def _check_same_theta(first: Layout, second: Layout) -> None:
    if (first.names, first.labels) != (second.names, second.labels):
        raise ValueError(
            f"The operands are functions of {list(first.names)} and of {list(second.names)}, or "
            "have other labels. They need the same θ, in the same order. Or else call each at a "
            "θ, and combine those estimates."
        )
