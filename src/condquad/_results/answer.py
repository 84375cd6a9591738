"""What the questions that locate a θ share."""

from dataclasses import dataclass, field

import numpy as np

from .._arrays.outputs import describe_outputs
from .._plots.mark import Mark
from .._types import Array, Indices
from .domain import Domain
from .estimate import half_width
from .expectation import Expectation

DRAWS = 320  # which give a std to 4%, and outnumber the directions in which I is uncertain
_MOST_OUTPUTS = 64  # each needs a search of its own


@dataclass(frozen=True)
class Answer:
    """A θ, (d,), then any further numbers, with their std and their entries on a tape."""

    mean: Array
    std: Array
    entries: Indices | None
    height: float
    concerns: list[str]
    notes: list[str] = field(default_factory=list)

    def mark(self, kind: str, domain: Domain, output: str) -> Mark:
        dim = len(domain.labelled)
        point = self.mean[:dim]
        half = half_width(0.95) * self.std[:dim] * ~domain.labelled
        low, high = (np.clip(point + side * half, *domain.ends) for side in (-1, 1))
        return Mark(
            kind, point, np.minimum(low, point), np.maximum(high, point), output, self.height
        )


def stacked(answers: list[Answer], part: slice | int, shape: tuple[int, ...]) -> list[Array | None]:
    """The means, stds and entries of this part of each answer."""
    rows = zip(*((a.mean, a.std, a.entries) for a in answers), strict=True)
    return [None if own[0] is None else np.array(own)[:, part].reshape(shape) for own in rows]


def searched_columns(integral: Expectation, question: str) -> range:
    if (outputs := integral.model.outputs).dim > _MOST_OUTPUTS:
        raise ValueError(
            f"{question} takes up to {_MOST_OUTPUTS} outputs, and f has "
            f"{describe_outputs(outputs)}. Pick an entry, as in posterior['cost'], or have f also "
            "return the number that matters."
        )
    return range(outputs.dim)


def joint_draws(integral: Expectation, theta: Array, column: int) -> tuple[Array, Array]:
    """One output's mean, (m,), and draws of its error, in opposite pairs."""
    only = Expectation(integral.model.only(np.array([column])), integral.family)
    mean, errors = only.errors(theta, DRAWS // 2, np.random.default_rng(0), tails=False)
    half = np.array([error[:, column] for error in errors])
    return mean[:, column], np.vstack([half, -half])
