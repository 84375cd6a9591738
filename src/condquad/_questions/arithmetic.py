"""Arithmetic on functions of θ."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Protocol, TypeVar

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

_Value = TypeVar("_Value")


class Operand(Protocol):
    """Results are (m, *shape), or broadcast against that."""

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of its value at one θ."""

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
    operands: Sequence[Operand] = field(repr=False)

    def steps(self) -> list[RandomFunction]:
        """Each function that goes into this one, once and after its own operands. This is last."""
        ordered: dict[RandomFunction, None] = {}
        pending: list[RandomFunction] = [self]
        while pending:
            if waiting := [each for each in _parents(pending[-1]) if each not in ordered]:
                pending.append(waiting[0])
            else:
                ordered[pending.pop()] = None
        return list(ordered)

    def _folded(
        self,
        read: Callable[[Operand], _Value],
        combine: Callable[["Derived", list[_Value]], _Value],
    ) -> _Value:
        """The value of the last step, with each held only until its last use."""
        steps = self.steps()
        uses = Counter(parent for step in steps for parent in _parents(step))
        values: dict[RandomFunction, _Value] = {}
        for step in steps:
            if not isinstance(step, Derived):
                values[step] = read(Shaped(step))
                continue
            operands = [
                values[each.function] if isinstance(each, Shaped) else read(each)
                for each in step.operands
            ]
            values[step] = combine(step, operands)
            for parent in _parents(step):
                uses[parent] -= 1
                if not uses[parent]:
                    del values[parent]
        return values[self]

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
        return np.broadcast_to(result, lead + shape_of(self.outputs))

    def mean(self, theta: Array) -> Array:
        values = self._folded(
            lambda operand: operand.mean(theta),
            lambda step, operands: step._evaluated(operands, (len(theta),)),
        )
        return values.reshape(len(theta), self.outputs.dim)

    def predict(self, theta: Array) -> Uncertain:
        return self._with_error(theta, lambda operand: operand.predict(theta))

    def at(self, theta: Array) -> Uncertain:
        def read(operand: Operand) -> Uncertain:
            if isinstance(operand, Shaped):
                return operand.function.at(theta).reshape((len(theta), *operand.shape))
            return operand.predict(theta)

        return self._with_error(theta, read)

    def _with_error(self, theta: Array, read: Callable[[Operand], Uncertain]) -> Uncertain:
        def combine(step: Derived, values: list[Uncertain]) -> Uncertain:
            pairs = zip(step.operands, values, strict=True)
            aligned = [value.reshape(step._aligned(each, value.shape[:1])) for each, value in pairs]
            return apply(step.function, aligned)

        return self._folded(read, combine).reshape((len(theta), self.outputs.dim))

    def draw(self, theta: Array, size: int, mixing: Mixing) -> Array:
        lead = (size, len(theta))

        def combine(step: Derived, draws: list[Array]) -> Array:
            outside = step._evaluated(draws, lead, outside_domain).reshape(*lead, -1)
            if (doubtful := np.asarray(outside.all(axis=0)).any(axis=1)).any():
                step.predict(theta[doubtful])  # which refuses where it is surely undefined
            return step._evaluated(draws, lead)

        draws = self._folded(lambda operand: operand.draw(theta, size, mixing), combine)
        return draws.reshape(*lead, self.outputs.dim)

    def concerns(self, theta: Array, tolerated: float = 0.0) -> list[str]:
        leaves = (step for step in self.steps() if not isinstance(step, Derived))
        return [concern for leaf in leaves for concern in leaf.concerns(theta, tolerated)]

    def with_leaves(self, change: Callable[[RandomFunction], RandomFunction]) -> RandomFunction:
        """The same arithmetic on other functions."""
        changed: dict[RandomFunction, RandomFunction] = {}
        for step in self.steps():
            if not isinstance(step, Derived):
                changed[step] = change(step)
                continue
            operands = [
                Shaped(changed[each.function]) if isinstance(each, Shaped) else each
                for each in step.operands
            ]
            changed[step] = replace(step, operands=operands)
        return changed[self]


def _parents(function: RandomFunction) -> Iterator[RandomFunction]:
    for operand in function.operands if isinstance(function, Derived) else ():
        if isinstance(operand, Shaped):
            yield operand.function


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
    )


def _check_same_theta(first: Layout, second: Layout) -> None:
    if (first.names, first.labels) != (second.names, second.labels):
        raise ValueError(
            f"The operands are functions of {list(first.names)} and of {list(second.names)}, or "
            "have other labels. They need the same θ, in the same order. Or else call each at a "
            "θ, and combine those estimates."
        )
