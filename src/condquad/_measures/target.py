"""What to integrate f over."""

from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from .._arrays.layout import Layout
from .._types import Array, Indices, Mask
from .measure import EMPTY, Measure


@dataclass(frozen=True)
class Substitute:
    """Another distribution of the same inputs, at the same θ."""

    measure: Measure
    columns: Indices  # where each of its inputs stands among the original ones
    at_runs: Measure  # itself, at the θ of the runs
    cache: dict[Any, Any]  # for quadrature grids, which serve every θ


@dataclass(frozen=True)
class Target:
    """m integrals of f, one at each θ.

    `measure` is the distribution that the runs were made for, which sets an emulator's
    coordinates. The integrals are over it, unless there is a `substitute`.
    """

    theta: Array  # (m, dθ)
    measure: Measure = EMPTY
    known: Mask | None = None  # the inputs that are held at `values`
    values: Array | None = None  # (m, d), with any possible values for the other inputs
    substitute: Substitute | None = None
    scores: Array | None = None  # those of `values`, if they are at hand
    # (sums, N): if the rows are points, add them up with these weights, N at a time.
    weights: Array | None = None

    @classmethod
    def points(
        cls, theta: Array, measure: Measure, x: Array, scores: Array | None = None
    ) -> "Target":
        """f itself, at these inputs."""
        return cls(theta, measure, np.ones(x.shape[1], bool), x, scores=scores)

    @property
    def pointwise(self) -> bool:
        """Whether every input is held, so that nothing is left to average."""
        return self.known is not None and bool(self.known.all())

    @property
    def averaged(self) -> tuple[Measure, Indices]:
        """The distribution that is averaged over, and the column of each of its inputs."""
        if self.substitute:
            return self.substitute.measure, self.substitute.columns
        return self.measure, np.arange(self.measure.dim)

    def nodes(self, rows: Indices, scores: Array) -> "Target":
        """Points that are drawn, by these standard normals, for the integrals in these rows."""
        measure = self.measure.take(rows)
        if self.substitute:
            x = np.empty(scores.shape)
            columns = self.substitute.columns
            x[:, columns] = self.substitute.measure.values(scores[:, columns], rows)
            return Target.points(self.theta[rows], measure, x)
        x = self.measure.values(scores, rows)
        return Target.points(self.theta[rows], measure, x, scores if measure.free.all() else None)


class Targets(Protocol):
    """The integral that is meant at each θ."""

    @property
    def theta(self) -> Layout:
        """The form of θ."""

    @property
    def varies(self) -> bool:
        """Whether each θ costs a call of a user's function."""

    def target(self, theta: Array) -> Target:
        """The integrals at these θ, (m, d)."""

    def seen(self, theta: Array, x: Array) -> Array:
        """The θ, (n, d), that runs at these inputs tell about."""
