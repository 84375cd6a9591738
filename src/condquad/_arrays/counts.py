"""The int64 arrays and scalars that users' functions get, whose arithmetic never wraps round.

NumPy lets n**3 pass 2**63 in silence. With these types such a result is float64 instead, and every
other result is NumPy's own. So a count still serves as an index, in `range` and as a size.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

_INT64_LIMIT = 2.0**63
_LARGEST_SAFE_FACTOR = 2**31  # two smaller numbers have a sum and a product within int64
_GROWING = (np.add, np.subtract, np.multiply, np.power, np.square, np.matmul, np.vecdot)
# For each function that can leave int64, the one that gives its result in floats.
_IN_FLOATS: dict[Any, Any] = {each: each for each in _GROWING} | {np.left_shift: np.ldexp}
_REMAINDERS = (np.remainder, np.fmod, np.divmod)


def as_counts(values: Any) -> Any:
    """Guard a plain int64 array or scalar against overflow, and leave anything else as it is."""
    if type(values) is np.ndarray and values.dtype == np.int64:
        return values.view(Counts)
    return Count(values) if type(values) is np.int64 else values


def _plain(value: Any) -> Any:
    if isinstance(value, Count):
        return np.int64(int(value))
    return value.view(np.ndarray) if isinstance(value, Counts) else value


def _is_rounded(value: Any) -> bool:
    """Whether this is a count that has outgrown int64."""
    return isinstance(value, Counts) and value.dtype == float and _passes_int64(_plain(value))


def _passes_int64(values: Any) -> bool:
    return bool((np.abs(values) >= _INT64_LIMIT).any())


def _is_whole(value: Any) -> bool:
    numeric = isinstance(value, int | list | tuple | np.ndarray | np.generic)
    return numeric and (np.can_cast(np.asarray(value).dtype, np.int64) or _is_rounded(value))


def _guarded(_: Any, function: np.ufunc, method: str, *operands: Any, **options: Any) -> Any:
    """Apply a ufunc as NumPy does, but in floats where the result would not fit in int64."""
    if function in _REMAINDERS and any(map(_is_rounded, operands)):
        raise OverflowError(
            "A whole number has passed 2**63 and been rounded, so its remainder is unknown. Use "
            "Python's exact integers, as in int(n) or n.astype(object)."
        )
    inputs = [_plain(operand) for operand in operands]
    options = {name: _plain(option) for name, option in options.items()}
    targets = options.pop("out", ())
    may_grow = function in _IN_FLOATS and method != "at" and options.get("dtype") is None
    if may_grow and all(map(_is_whole, (*operands, *targets))):
        in_floats = options | {"dtype": float}
        if targets:
            in_floats["out"] = _plain(targets[0]).astype(float)
        floats = getattr(_IN_FLOATS[function], method)(*inputs, **in_floats)
        if _passes_int64(floats) and not targets:
            return np.asarray(floats).view(Counts)
        if _passes_int64(floats) and targets[0].dtype != float:
            raise OverflowError(
                "A whole number has passed 2**63, and an array of integers cannot hold it. Write "
                "a = a * n for a *= n, or start from n.astype(float)."
            )
    if targets:
        options["out"] = tuple(map(_plain, targets))
    result = getattr(function, method)(*inputs, **options)
    return targets[0] if len(targets) == 1 else as_counts(result)


class Counts(np.ndarray[Any, Any]):
    """An array of whole numbers, which passes its guard on to those that are made from it."""

    __array_ufunc__: Any = _guarded

    def __array_function__(self, *call: Any) -> Any:
        return as_counts(super().__array_function__(*call))

    def __getitem__(self, key: Any) -> Any:
        return as_counts(super().__getitem__(key))

    def __repr__(self) -> str:
        return repr(_plain(self))


def _operators(name: str, function: np.ufunc) -> tuple[Callable[..., Any], Callable[..., Any]]:
    """A scalar's operator and its reflection, which NumPy does not route through ufuncs."""
    is_safe_when_small = function not in (np.power, np.left_shift)

    def operator(method: Callable[..., Any], step: int) -> Callable[..., Any]:
        def operate(self: Any, other: Any) -> Any:
            if isinstance(other, int | np.integer):
                is_small = max(abs(int(self)), abs(int(other))) < _LARGEST_SAFE_FACTOR
                if not (is_small and is_safe_when_small):  # the ufunc is ten times slower
                    return function(*(self, other)[::step])
            elif isinstance(other, np.ndarray):
                return function(*(self, other)[::step])
            return as_counts(method(_plain(self), _plain(other)))

        return operate

    forward, reflected = (getattr(np.int64, f"__{side}{name}__") for side in ("", "r"))
    return operator(forward, 1), operator(reflected, -1)


class Count(np.int64):
    """One whole number, with the same guard as `Counts`."""

    __array_ufunc__: Any = _guarded
    __add__, __radd__ = _operators("add", np.add)
    __sub__, __rsub__ = _operators("sub", np.subtract)
    __mul__, __rmul__ = _operators("mul", np.multiply)
    __pow__, __rpow__ = _operators("pow", np.power)
    __floordiv__, __rfloordiv__ = _operators("floordiv", np.floor_divide)
    __mod__, __rmod__ = _operators("mod", np.remainder)
    __lshift__, __rlshift__ = _operators("lshift", np.left_shift)

    def __neg__(self) -> Any:
        return np.negative(self)

    def __abs__(self) -> Any:
        return np.absolute(self)

    def __repr__(self) -> str:
        return repr(_plain(self))
