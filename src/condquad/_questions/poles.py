"""Where arithmetic on functions of θ runs off to infinity, as a ratio does."""

from collections.abc import Callable, Iterator

import numpy as np
from scipy.spatial.distance import cdist

from .._quadrature.random_function import RandomFunction, Selected
from .._types import Array
from .arithmetic import Derived, Operand, Shaped
from .domain import Domain

# The operand at whose zeros each function may be infinite.
_SINGULAR = {np.divide: 1, np.reciprocal: 0, np.power: 0, np.float_power: 0, np.log: 0}
_APPROACH = np.array([1e-3, 1e-5, 1e-7])  # distances from a zero, as shares of a segment
_MOST_ENTRIES = 64


def _divisors(function: RandomFunction) -> Iterator[Operand]:
    """The operands whose zeros may be poles: divisors, and whatever goes into a divisor."""
    pending = [(function, False)]
    visited = set(pending)
    while pending:
        step, below = pending.pop()
        while isinstance(step, Selected):
            step = step.whole
        for position, operand in enumerate(step.operands) if isinstance(step, Derived) else ():
            assert isinstance(step, Derived)
            if divides := below or _SINGULAR.get(step.function) == position:
                yield operand
            if isinstance(operand, Shaped) and (operand.function, divides) not in visited:
                visited.add((operand.function, divides))
                pending.append((operand.function, divides))


def has_divisors(function: RandomFunction) -> bool:
    return any(True for _ in _divisors(function))


def _around_zero(values: Callable[[Array], Array], start: Array, end: Array) -> Array:
    """Points, (2, 3, d), that approach a change of sign between these two from either side."""
    low, high = 0.0, 1.0
    for _ in range(6):
        steps = np.linspace(low, high, 33)
        positive = values(start + np.outer(steps, end - start)) > 0
        change = np.diff(positive).argmax()
        low, high = steps[change : change + 2]
    steps = low + np.outer([-1, 1], _APPROACH)
    return np.asarray(np.clip(start + steps[..., None] * (end - start), 0, 1))


def approach_to(point: Array, domain: Domain) -> Array:
    """Three points, ever nearer to this one from within. A pole on an edge changes no sign."""
    return np.asarray(point + np.outer(_APPROACH, (0.5 - point) * domain.searched))


def approaches_to_zeros(function: RandomFunction, domain: Domain, unit: Array) -> Iterator[Array]:
    """Three points at a time, ever nearer to a zero of a divisor that lies among `unit`."""
    for divisor in _divisors(function):
        means = divisor.mean(domain(unit))
        positive = means.reshape(len(means), -1) > 0
        mixed = np.flatnonzero(positive.any(axis=0) & ~positive.all(axis=0))
        for entry in mixed[:_MOST_ENTRIES]:
            above = unit[positive[:, entry]]
            below = unit[~positive[:, entry]]
            # A change of sign between labels or whole numbers is no zero.
            weights = np.where(domain.searched, 1.0, 1e6)
            distances = cdist(above * weights, below * weights)
            row, column = np.unravel_index(distances.argmin(), distances.shape)

            def values(points: Array, of: Operand = divisor, at: np.intp = entry) -> Array:
                return of.mean(domain(points)).reshape(len(points), -1)[:, at]

            yield from _around_zero(values, above[row], below[column])


def falls_without_limit(values: Array) -> bool:
    """Whether three values on the way to a zero diverge.

    Each fall of a bounded function is far smaller than the last, while those of a logarithm are
    equal.
    """
    with np.errstate(invalid="ignore"):
        first, second = -np.diff(values)
    return bool(first > 1e-6 * abs(values[0]) and second > first / 2)
