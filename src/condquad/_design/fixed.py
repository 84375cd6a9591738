"""Designs that ignore the results, and can be continued at any time."""

from dataclasses import dataclass
from math import isqrt

import numpy as np

from .._measures.family import Family
from .._measures.measure import Measure
from .._measures.sobol import sobol_scores, stretch
from .._types import Array, Indices, Mask

DESIGNS = ("auto", "sobol", "iid", "shared", "active")
NO_CELL = -1
FEW_INPUTS = 4  # with which a few runs reach the tails and still cover the bulk
_FARTHEST = 5.5  # a normal score, beyond which simulators often make no sense

# Without groups, θ comes round again after this many runs, as each new one costs an x_dist call.
_DISTINCT_THETA = 4096
_FEW_VALUES = 1024  # combinations of discrete inputs that a budget might cover


@dataclass(frozen=True)
class Proposal:
    """Runs to make. `cells`, (n, 2), numbers each one's θ and x within a fixed design."""

    theta: Array
    latent: Array
    cells: Indices

    @classmethod
    def adaptive(cls, theta: Array, latent: Array) -> "Proposal":
        return cls(theta, latent, np.full((len(theta), 2), NO_CELL))

    def take(self, rows: slice | Mask) -> "Proposal":
        return Proposal(self.theta[rows], self.latent[rows], self.cells[rows])

    def __add__(self, other: "Proposal") -> "Proposal":
        pairs = zip(vars(self).values(), vars(other).values(), strict=True)
        return Proposal(*(np.concatenate(pair) for pair in pairs))


def grid_shape(runs: int, n_theta: int | None, used: Indices) -> tuple[int, int]:
    """The groups, and the runs in each, of the largest full grid around the cells `used`."""
    least_groups, least_size = (int(end) + 1 for end in used.max(axis=0, initial=-1))
    if used.size and len(used) < least_groups * least_size // 2:  # an ungrouped design came first
        least_groups = least_size = 1
    groups = n_theta or max(least_groups, min(isqrt(runs), runs // max(least_size, 1)))
    return groups, runs // groups


@dataclass(frozen=True)
class FixedDesign:
    """Sobol points or independent draws, singly or in groups that share a θ."""

    family: Family
    theta_measure: Measure
    kind: str  # "sobol", "iid" or "shared"
    seed: int
    grouped: bool
    n_theta: int | None
    widened: bool = True  # which helps a model, and harms a plain average
    far: bool = False  # whether x should reach the radius at which rare events lie

    def _scores(self, dim: int, stop: int, *stream: int) -> Array:
        if self.kind == "iid":
            return np.random.default_rng([self.seed, *stream]).standard_normal((stop, dim))
        widening = stretch(dim) if self.widened else 1
        return widening * sobol_scores(dim, 0, stop, [self.seed, *stream])

    def propose(self, count: int, used: Indices) -> Proposal:
        """The next `count` runs after the cells `used`."""
        used = used[used[:, 0] != NO_CELL]
        fill = self._grid if self.grouped else self._sequence
        cells, theta_scores, x_scores = fill(count, used)
        if self.far and self.kind != "iid":
            x_scores = x_scores * (1 + min(5 / x_scores.shape[1], 1) ** 0.5)
            x_scores = np.clip(x_scores, -_FARTHEST, _FARTHEST)
        theta = self.theta_measure.values(theta_scores)[cells[:, 0]]
        measure, at = self.family.at_distinct(theta)
        if self.kind == "sobol" and not theta.size and (listed := measure.all_values(_FEW_VALUES)):
            sequence = measure.values(self._scores(measure.dim, cells[:, 1].max() + 1, 0))
            return Proposal(theta, _covering(sequence, *listed)[cells[:, 1]], cells)
        return Proposal(theta, measure.values(x_scores, at), cells)

    def _sequence(self, count: int, used: Indices) -> tuple[Indices, Array, Array]:
        inputs = self.family.latent.dim
        start = used[:, 1].max(initial=-1) + 1
        scores = self._scores(self.theta_measure.dim + inputs, start + count, 0)
        index = np.arange(start, start + count)
        theta_index = index % _DISTINCT_THETA if self.family.varies else index
        return np.column_stack([theta_index, index]), scores[:, :-inputs], scores[start:, -inputs:]

    def _grid(self, count: int, used: Indices) -> tuple[Indices, Array, Array]:
        """Fill the grid that suits the new total, one x at a time across all groups."""
        total = len(used) + count
        groups = grid_shape(total, self.n_theta, used)[0]
        free = np.ones((-(-total // groups), groups), bool)
        inside = used[(used < free.shape[::-1]).all(axis=1)]
        free[inside[:, 1], inside[:, 0]] = False
        cells = np.argwhere(free)[:count, ::-1]
        inputs = self.family.latent.dim
        size = len(free)
        if self.kind == "shared":
            x_scores = self._scores(inputs, size, 1)[cells[:, 1]]
        else:
            each = np.array([self._scores(inputs, size, 2, group) for group in range(groups)])
            x_scores = each[tuple(cells.T)]
        return cells, self._scores(self.theta_measure.dim, groups, 0), x_scores


def _covering(sequence: Array, values: Array, mass: Array) -> Array:
    """Repeats give way to the likeliest values not yet run. Every fourth stays, to show noise."""
    order = np.argsort(-mass, kind="stable")
    waiting = dict.fromkeys(map(tuple, values[order[mass[order] > 1e-12]]))
    seen = set()
    repeats = 0
    for row in sequence:
        if not waiting:
            break
        if tuple(row) in seen and (repeats := repeats + 1) % 4:
            row[:] = next(iter(waiting))
        seen.add(tuple(row))
        waiting.pop(tuple(row), None)
    return sequence
