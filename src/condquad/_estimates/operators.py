"""Python's arithmetic operators, as calls of NumPy's elementwise functions."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from .._arrays.reading import are_names, read_aligned, read_labelled
from .._uncertainty.arithmetic import check_function
from .._uncertainty.uncertain import Uncertain


def _unary(function: np.ufunc) -> Callable[[Any], Any]:
    return lambda self: self._apply(function, (self,))


def _binary(function: np.ufunc) -> tuple[Callable[[Any, Any], Any], Callable[[Any, Any], Any]]:
    """The operator, and its reflection."""
    return (
        lambda self, other: self._apply(function, (self, other)),
        lambda self, other: self._apply(function, (other, self)),
    )


class Operators(ABC):
    """NumPy's own mixin would also take over `==`, and so hashing."""

    __pandas_priority__ = 5000  # so that a Series on the left leaves the work to this class

    @abstractmethod
    def _apply(self, function: np.ufunc, operands: tuple[Any, ...]) -> Any:
        """The function of operands that include this one, or NotImplemented."""

    def __array_ufunc__(
        self, function: np.ufunc, method: str, *operands: Any, **options: Any
    ) -> Any:
        if method != "__call__" or options:
            raise TypeError(
                f"{function.__name__} takes a result with an error only elementwise, and with no "
                "options. For a total, use Python's own sum, and write a = a + b for a += b."
            )
        check_function(function)
        return self._apply(function, operands)

    __add__, __radd__ = _binary(np.add)
    __sub__, __rsub__ = _binary(np.subtract)
    __mul__, __rmul__ = _binary(np.multiply)
    __truediv__, __rtruediv__ = _binary(np.divide)
    __pow__, __rpow__ = _binary(np.power)
    __neg__ = _unary(np.negative)
    __pos__ = _unary(np.positive)
    __abs__ = _unary(np.absolute)


def operand_names(given: Any) -> tuple[str, ...]:
    """The names along the last axis of a constant operand, or () if it has none."""
    *_, labels = (), *read_labelled(given, "An operand")[1]
    return labels if are_names(labels) and len(set(labels)) == len(labels) else ()


def read_constant(given: Any, labels: Sequence[tuple[Any, ...]]) -> Uncertain:
    """A constant operand, in the order of the other operand's `labels` along each axis."""
    values = read_aligned(given, "An operand", labels)
    if np.isnan(values).any():
        raise ValueError("An operand holds NaN. Give numbers.")
    return Uncertain.exact(values)


def check_names(names: Iterable[tuple[str, ...] | None]) -> None:
    """Entries are paired by position, so names that differ would be paired in silence."""
    distinct = list(dict.fromkeys(filter(None, names)))
    if len(distinct) > 1 and set(distinct[0]) & set(distinct[1]):
        raise ValueError(
            f"The operands name their entries {list(distinct[0][:8])} and {list(distinct[1][:8])}. "
            "Pick the entries by name, and combine those."
        )
