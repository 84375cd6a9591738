"""Fused loops over pairs of points. Imported on first use, since Numba is slow to load.

Points are (d, n), already multiplied by rate / lengthscale. `shapes` holds Shape values,
and 4 for an axis of labels, on which all that differ are one rate apart.
Inner loops run along contiguous rows with no branches, so that they vectorise.
"""

import math
from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.core.caching import FunctionCache

from .._types import Array, Indices

_Function = TypeVar("_Function", bound=Callable[..., Any])

# Entries below exp(−this) are set to that, since subnormal numbers slow LAPACK tenfold.
_MAX_EXPONENT = 230.0
_EXPONENT_IN_LOW_BITS = 2.0**52 + 1023.0
_LOG2_E = 1 / math.log(2)
_LN2_HIGH = 0.6931471803691238
_LN2_LOW = 1.9082149292705877e-10
_SINE = tuple((-1) ** j / math.factorial(2 * j + 1) for j in range(10, -1, -1))
_COSINE = tuple((-1) ** j / math.factorial(2 * j) for j in range(11, -1, -1))
# Of exp, in pairs of an even and an odd power, so that two chains of products run side by side.
_TAYLOR = tuple((1 / math.factorial(j), 1 / math.factorial(j + 1)) for j in range(12, -1, -2))


class _OptionalCache(FunctionCache):
    """Numba's own raises if its folder is full or a file is damaged. This one compiles again."""

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        try:
            return super().load_overload(sig, target_context)  # type: ignore[no-untyped-call]
        except Exception:  # unpickling damaged bytes can raise anything
            with suppress(OSError):
                # An empty index lets the next save mend it.
                self.flush()  # type: ignore[no-untyped-call]
            return None

    def save_overload(self, sig: Any, data: Any) -> None:
        with suppress(Exception):
            super().save_overload(sig, data)  # type: ignore[no-untyped-call]


def _compiled(*relaxed: str) -> Callable[[_Function], _Function]:
    def compile_(function: _Function) -> _Function:
        options: Any = {"nogil": True, "error_model": "numpy", "fastmath": set(relaxed)}
        compiled: Any = numba.njit(**options)(function)
        with suppress(RuntimeError, OSError):  # neither the install nor the home can be written to
            # This is what cache=True does, with Numba's own class.
            compiled._cache = _OptionalCache(function)  # type: ignore[no-untyped-call]
        return cast("_Function", compiled)

    return compile_


@_compiled("contract", "nnan")
def fill_kernel(
    left: Array, right: Array, shapes: Indices, rates: Array, upper: bool, out: Array
) -> None:
    """The kernel between all pairs, or only on and above the diagonal."""
    scratch = np.empty(right.shape[1])
    for i in range(left.shape[1]):
        start = i if upper else 0
        row = out[i, start:]
        exponent = scratch[start:]
        for k in range(len(row)):  # assigning to a slice would take a second to compile
            row[k] = 1.0
            exponent[k] = 0.0
        for axis in range(len(shapes)):
            here = left[axis, i]
            others = right[axis, start:]
            if shapes[axis] == 3:
                for k in range(len(row)):
                    exponent[k] += (others[k] - here) ** 2
            elif shapes[axis] == 4:
                for k in range(len(row)):
                    exponent[k] += rates[axis] if others[k] != here else 0.0
            else:
                linear = 1.0 if shapes[axis] >= 1 else 0.0
                square = 1 / 3 if shapes[axis] == 2 else 0.0
                for k in range(len(row)):
                    r = abs(others[k] - here)
                    exponent[k] += r
                    row[k] *= 1.0 + r * (linear + r * square)
        for k in range(len(row)):  # row *= exp(−exponent), since libm's exp would not vectorise
            within = exponent[k] < _MAX_EXPONENT
            x = -exponent[k] if within else -_MAX_EXPONENT
            twos = np.floor(x * _LOG2_E + 0.5)
            r = (x - twos * _LN2_HIGH) - twos * _LN2_LOW
            even = odd = 0.0
            for of_even, of_odd in _TAYLOR:
                even = even * (r * r) + of_even
                odd = odd * (r * r) + of_odd
            biased = np.float64(twos + _EXPONENT_IN_LOW_BITS).view(np.int64)
            power = np.int64(biased << 52).view(np.float64)
            row[k] = (row[k] if within else 1.0) * (even + r * odd) * power


@_compiled("contract", "nnan", "reassoc", "nsz", "arcp")
def contract_slopes(
    points: Array,
    shapes: Indices,
    rates: Array,
    rows: Indices,
    moves: Array,
    gram: Array,
    weights: Array,
    probe: Array,
    pushed: Array,
) -> Array:
    """For each derivative D of K: return Σ weights∘D, and add D·probe to its row of `pushed`.

    Row j is for log ℓ_j. Where rows[j] ≥ 0, that row is for moving the points along axis j at
    the speeds moves[j]. Only the upper triangles of `gram` and `weights` are read.
    """
    dim, n = points.shape
    traces = np.zeros(len(pushed))
    scratch = np.empty(n)
    for i in range(n - 1):
        row = gram[i, i + 1 :]
        weight = weights[i, i + 1 :]
        tail = probe[i + 1 :]
        decline = scratch[i + 1 :]  # minus the slope of K in the gap between two points
        probe_value = probe[i]
        for axis in range(dim):
            here = points[axis, i]
            others = points[axis, i + 1 :]
            if shapes[axis] == 3:
                for k in range(len(row)):
                    decline[k] = row[k] * 2.0 * (others[k] - here)
            elif shapes[axis] == 4:
                for k in range(len(row)):
                    gap = others[k] - here
                    decline[k] = row[k] * rates[axis] / gap if gap != 0.0 else 0.0
            elif shapes[axis] == 2:
                for k in range(len(row)):
                    gap = others[k] - here
                    r = abs(gap)
                    decline[k] = row[k] * gap * (1.0 + r) / (3.0 + r * (3.0 + r))
            elif shapes[axis] == 1:
                for k in range(len(row)):
                    gap = others[k] - here
                    decline[k] = row[k] * gap / (1.0 + abs(gap))
            else:
                for k in range(len(row)):
                    decline[k] = row[k] * np.sign(others[k] - here)
            for turn in range(2 if rows[axis] >= 0 else 1):
                at = rows[axis] if turn else axis
                shrinking = moves[axis] if turn else points[axis]
                sign = -1.0 if turn else 1.0
                first = shrinking[i]
                rest = shrinking[i + 1 :]
                target = pushed[at, i + 1 :]
                trace = 0.0
                inner = 0.0
                for k in range(len(row)):
                    slope = sign * decline[k] * (rest[k] - first)
                    trace += slope * weight[k]
                    inner += slope * tail[k]
                    target[k] += slope * probe_value
                traces[at] += 2.0 * trace
                pushed[at, i] += inner
    return traces


@_compiled("contract", "nnan")
def fill_waves(turns: Array, out: Array) -> None:
    """The cosine and sine of 2π·turns, interleaved. libm's would not vectorise."""
    for k in range(len(turns)):
        half = np.pi * (turns[k] - np.floor(turns[k] + 0.5))
        square = half * half
        sine = 0.0
        for coefficient in _SINE:
            sine = sine * square + coefficient
        cosine = 0.0
        for coefficient in _COSINE:
            cosine = cosine * square + coefficient
        sine *= half
        out[2 * k] = (cosine - sine) * (cosine + sine)
        out[2 * k + 1] = 2.0 * sine * cosine
