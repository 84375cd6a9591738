"""Whole numbers that f can count and index with, and that are float64 in every other way."""

from collections.abc import Callable
from typing import Any

import numpy as np


def _staying_whole(name: str) -> Callable[..., Any]:
    operation = getattr(np.float64, name)

    def method(self: Any, *others: Any) -> Any:
        result = operation(np.float64(self), *map(_plain, others))
        integral = all(isinstance(other, int | np.integer | Whole) for other in others)
        return _marked(result) if integral else result

    return method


class Whole(np.float64):
    """Not an int, which would change `n ** -1`, overflow and the dtype of arrays made from it."""

    def __index__(self) -> int:
        return int(self)

    def __repr__(self) -> str:
        return repr(np.float64(self))

    def __reduce__(self) -> tuple[Any, ...]:
        return Whole, (float(self),)


# So that range(n + 1) and table[n - 1] work too.
for _name in ("add", "sub", "mul", "floordiv", "mod", "pow"):
    for _method in (f"__{_name}__", f"__r{_name}__"):
        setattr(Whole, _method, _staying_whole(_method))
for _method in ("__neg__", "__pos__", "__abs__"):
    setattr(Whole, _method, _staying_whole(_method))


class Point(np.ndarray[Any, np.dtype[np.float64]]):
    """A float64 vector that hands out its whole entries as `Whole`."""

    def __getitem__(self, key: Any) -> Any:
        return _marked(super().__getitem__(key))

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
        """What is computed from it is a plain array or number."""
        return array[()] if return_scalar else array

    def __repr__(self) -> str:
        return repr(np.asarray(self))


def _plain(value: Any) -> Any:
    return np.float64(value) if isinstance(value, Whole) else value


def _marked(value: Any) -> Any:
    return Whole(value) if isinstance(value, np.float64) and value.is_integer() else value


def countable(point: Any) -> Any:
    """One run's x or θ, in any declared form. Going by value also serves what phi returns."""
    if isinstance(point, dict):
        return {name: countable(value) for name, value in point.items()}
    if isinstance(point, np.ndarray) and point.dtype == float and (point == np.floor(point)).any():
        return point.view(Point)
    return _marked(point)
