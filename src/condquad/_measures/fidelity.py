"""Levels of a model, from cheap to true."""

from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np

from .._types import Array, Mask
from .randomness import Unseen

_MOST_LEVELS = 8


class Fidelity:
    """Which version of the model to run. The answer is for the last, and the rest inform it.

    Parameters
    ----------
    costs : dict
        From each level, a number or text, to the cost of a run. `budget` counts in runs of the
        last level.

    Examples
    --------
    >>> import numpy as np, condquad as cq
    >>> from scipy import stats
    >>> def growth(x):  # by Euler steps
    ...     return (1 + x["rate"] / x["steps"]) ** x["steps"]
    >>> inputs = {"rate": stats.uniform(), "steps": cq.Fidelity({10: 1, 10_000: 50})}
    >>> round(cq.integrate(growth, inputs, budget=16, rng=0).mean, 3)
    1.718
    """

    def __init__(self, costs: Mapping[Any, float]) -> None:
        if not isinstance(costs, Mapping):
            raise TypeError(f"costs is {costs!r}. Give a dict from each level to its cost a run.")
        if not 2 <= len(costs) <= _MOST_LEVELS:
            raise ValueError(f"costs has {len(costs)} level(s). Give from 2 to {_MOST_LEVELS}.")
        self._levels = tuple(
            item.item() if isinstance(item, np.generic) else item for item in costs
        )
        for level, cost in zip(self._levels, costs.values(), strict=True):
            if not isinstance(level, str | int | float) or level != level:
                raise TypeError(f"costs has the level {level!r}. Use text or numbers.")
            if not (isinstance(cost, Real) and 0 < float(cost) < np.inf):
                raise ValueError(f"costs[{level!r}] is {cost!r}. Give a positive number.")
        self._costs = tuple(map(float, costs.values()))
        if self._costs[-1] < min(self._costs[:-1]):
            raise ValueError(
                f"costs ends with its cheapest level, {self._levels[-1]!r}, and the answer is for "
                "the last. Put the true model last."
            )

    def __repr__(self) -> str:
        return f"Fidelity({dict(zip(self._levels, self._costs, strict=True))})"


@dataclass(frozen=True)
class Levels(Unseen):
    """The number of a level. Averages are at the last, and a design sets any other."""

    costs: tuple[float, ...]

    @property
    def kind(self) -> str:
        return f"levels that cost {self.costs}"

    @property
    def hidden(self) -> Mask:
        return np.ones(1, bool)

    def values(self, scores: Array) -> Array:
        return np.full(scores.shape, len(self.costs) - 1.0)
