"""What to integrate f over."""

from dataclasses import dataclass, replace
from typing import Any, Protocol

import numpy as np
from scipy import special

from .._arrays.layout import Layout
from .._types import Array, Indices, Mask
from .block import MAX_SCORE
from .measure import EMPTY, Measure
from .sobol import sobol_scores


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
    # Further points: then each of those is paired with all of these, and gives θ and the inputs
    # that it holds.
    crossed: "Target | None" = None

    @classmethod
    def points(
        cls, theta: Array, measure: Measure, x: Array, scores: Array | None = None
    ) -> "Target":
        """f itself, at these inputs."""
        return cls(theta, measure, np.ones(x.shape[1], bool), x, scores=scores)

    @property
    def pointwise(self) -> bool:
        """Whether every input is held, so that nothing is left to average."""
        return not self.measure.dim or (self.known is not None and bool(self.known.all()))

    @property
    def averaged(self) -> tuple[Measure, Indices]:
        """The distribution that is averaged over, and the column of each of its inputs."""
        if self.substitute:
            return self.substitute.measure, self.substitute.columns
        return self.measure, np.arange(self.measure.dim)

    @property
    def is_product(self) -> bool:
        """Whether the inputs that are averaged over have one distribution in every integral."""
        if self.measure.varies or self.averaged[0].varies:
            return False
        return self.known is None or not any(
            block.correlated and 0 < self.known[columns].sum() < block.dim
            for block, columns in self.measure.parts()
        )

    def take(self, rows: Indices) -> "Target":
        """Some of the integrals."""
        substitute = self.substitute
        return replace(
            self,
            theta=self.theta[rows],
            measure=self.measure.take(rows),
            values=None if self.values is None else self.values[rows],
            scores=None if self.scores is None else self.scores[rows],
            substitute=substitute and replace(substitute, measure=substitute.measure.take(rows)),
        )

    def nodes(self, rows: Indices, scores: Array) -> "Target":
        """Points that are drawn, by these standard normals, for the integrals in these rows."""
        measure = self.measure.take(rows)
        if self.substitute:
            x = np.empty(scores.shape)
            columns = self.substitute.columns
            x[:, columns] = self.substitute.measure.values(scores[:, columns], rows)
            return Target.points(self.theta[rows], measure, x)
        if self.known is not None and self.values is not None:
            x = self.measure.values_given(scores, self.known, self.values[rows])
            return Target.points(self.theta[rows], measure, x)
        x = self.measure.values(scores, rows)
        return Target.points(self.theta[rows], measure, x, scores if measure.free.all() else None)

    def grid(self, scores: Array) -> "Target":
        """The same nodes for each integral in turn."""
        rows = np.arange(len(self.theta))
        if not self.is_product:
            return self.nodes(rows.repeat(len(scores)), np.tile(scores, (len(rows), 1)))
        return self._crossed_with(self.nodes(np.zeros(len(scores), np.intp), scores))

    def _crossed_with(self, nodes: "Target") -> "Target":
        dim = self.measure.dim
        firsts = self.nodes(np.arange(len(self.theta)), np.zeros((len(self.theta), dim)))
        held = np.zeros(dim, bool) if self.known is None else self.known
        return replace(nodes, crossed=replace(firsts, known=held))

    def as_sums(self, most: int) -> "Target | None":
        """The same integrals exactly, if x has no more than `most` values."""
        measure, columns = self.averaged
        if not (self.is_product and self.known is None and (listed := measure.all_values(most))):
            return None
        values, mass = listed
        theta = self.theta[:1].repeat(len(mass), axis=0)
        nodes = Target.points(theta, self.measure, values[:, np.argsort(columns)])
        return replace(self._crossed_with(nodes), weights=np.tile(mass, (len(self.theta), 1)))

    def coordinates(self) -> tuple[Array, Array]:
        """θ and x of each of its points."""
        x = self.theta[:, :0] if self.values is None else self.values
        if not (rows := self.crossed):
            return self.theta, x
        assert rows.known is not None
        assert rows.values is not None
        whole = np.where(rows.known, rows.values[:, None], x)
        return rows.theta.repeat(len(x), axis=0), whole.reshape(-1, x.shape[1])

    def flattened(self) -> "Target":
        """The same points, each in a row of its own."""
        if not self.crossed:
            return self
        theta, x = self.coordinates()
        return Target.points(theta, self.measure, x)

    @property
    def count(self) -> int:
        """The number of points, or of integrals if there are no weights."""
        return len(self.theta) * (len(self.crossed.theta) if self.crossed else 1)


def on_few_nodes(target: Target) -> Target:
    """The first few integrals as sums that reach into the tails, to compare models on."""
    target = target.take(np.arange(min(len(target.theta), 8)))
    dim = target.measure.dim
    normals = sobol_scores(dim, 0, 512 if target.is_product else 256, 0)
    # A quarter of them come from a normal twice as wide, and all are weighted as from the mixture.
    scores = np.where(np.arange(len(normals))[:, None] < 0.75 * len(normals), 1, 2) * normals
    log_ratio = 0.375 * (scores**2).sum(axis=1) - dim * np.log(2)
    weights = special.softmax(-np.logaddexp(np.log(3), log_ratio))
    scores = np.clip(scores, -MAX_SCORE, MAX_SCORE)
    return replace(target.grid(scores), weights=np.tile(weights, (len(target.theta), 1)))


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
