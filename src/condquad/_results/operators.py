"""Python's arithmetic operators, as calls of NumPy's elementwise functions."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import Any

import numpy as np

from .._arrays.reading import as_floats
from .._uncertainty.arithmetic import check_function
from .._uncertainty.uncertain import Uncertain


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

    def __add__(self, other: Any) -> Any:
        return self._apply(np.add, (self, other))

    def __radd__(self, other: Any) -> Any:
        return self._apply(np.add, (other, self))

    def __sub__(self, other: Any) -> Any:
        return self._apply(np.subtract, (self, other))

    def __rsub__(self, other: Any) -> Any:
        return self._apply(np.subtract, (other, self))

    def __mul__(self, other: Any) -> Any:
        return self._apply(np.multiply, (self, other))

    def __rmul__(self, other: Any) -> Any:
        return self._apply(np.multiply, (other, self))

    def __truediv__(self, other: Any) -> Any:
        return self._apply(np.divide, (self, other))

    def __rtruediv__(self, other: Any) -> Any:
        return self._apply(np.divide, (other, self))

    def __pow__(self, other: Any) -> Any:
        return self._apply(np.power, (self, other))

    def __rpow__(self, other: Any) -> Any:
        return self._apply(np.power, (other, self))

    def __neg__(self) -> Any:
        return self._apply(np.negative, (self,))

    def __pos__(self) -> Any:
        return self._apply(np.positive, (self,))

    def __abs__(self) -> Any:
        return self._apply(np.absolute, (self,))


def read_constant(given: Any) -> Uncertain:
    values = as_floats(given, "An operand")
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
