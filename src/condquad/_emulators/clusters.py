"""Runs that share an input: the same draws at every θ, common seeds, or a few values of θ.

Such runs predict each other well whatever f does elsewhere, so checks leave them out together.
"""

from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from .._measures.measure import Measure
from .._measures.sobol import sobol_scores
from .._types import Array, Indices

_MOST_SINGLETON_SHARE = (
    0.25  # the share of values seen only once, from which single runs are check enough
)
_FRESH = 256  # draws of x; if the runs hold them all, no other value matters
_FEW_GROUPS = 12  # values of one θ; more lie so close that leaving one out shows nothing new
_CHECKED = 2  # groupings by x, and by θ, since each costs a pass over the runs

Found: TypeAlias = list[tuple[Indices, Indices]]  # columns, and the runs' clusters by them


@dataclass(frozen=True)
class Clusters:
    """Groupings of the runs, coarsest first. Each numbers every run's cluster from 0."""

    by_x: list[Indices]
    by_theta: list[Indices]
    # The fewest distinct rows that several inputs have between them, or else the number of runs.
    x_rows: int
    theta_rows: int

    @classmethod
    def find(
        cls, theta: Array, x: Array, scores: Array, measure: Measure, at: Indices
    ) -> "Clusters":
        """`theta` has no labels. `scores` are those that may recur although x does not."""
        if in_x := _recurring(x):
            rows = at[np.random.default_rng(0).integers(len(at), size=_FRESH)]
            fresh = measure.values(sobol_scores(measure.dim, 0, _FRESH, 0), rows)
            in_x = [
                (columns, labels)
                for columns, labels in in_x
                if not _holds(x[:, columns], fresh[:, columns])
            ]
        in_scores = _recurring(scores.round(8))
        in_theta = _recurring(theta)
        return cls(
            _groupings(in_x + in_scores),
            _groupings(in_theta),
            min(_fewest_rows(in_x, len(x)), _fewest_rows(in_scores, len(x))),
            _fewest_rows(in_theta, len(x)),
        )

    @property
    def checked(self) -> list[Indices]:
        sparse = [
            labels
            for labels in self.by_theta
            if labels.max() < _FEW_GROUPS or labels.max() + 1 == self.theta_rows
        ]
        return self.by_x[:_CHECKED] + sparse[:_CHECKED]

    def determine(self, regressors: Array, rows: Indices) -> bool:
        """Whether these runs, less any one cluster, fix the slopes of `regressors`, (n, q)."""
        if not (groupings := self.by_x + self.by_theta):
            return True
        basis = np.linalg.qr(regressors)[0]
        for labels in (grouping[rows] for grouping in groupings):
            suspects = np.flatnonzero(np.bincount(labels, (basis**2).sum(axis=1)) > 0.99)
            if any(np.linalg.norm(basis[labels == members], 2) > 1 - 1e-5 for members in suspects):
                return False
        return True


def _keys(table: Array) -> Array:
    """One sortable value for each row."""
    rows = np.ascontiguousarray(table + 0.0)  # −0 becomes 0
    return (rows.view(f"V{8 * rows.shape[1]}") if rows.shape[1] > 1 else rows).ravel()


def _recurring(table: Array) -> Found:
    """Each column of which most values recur, and those columns together."""
    recurring = []
    for j, column in enumerate(table.T):
        counts = np.unique(column, return_counts=True)[1]
        if len(counts) > 1 and np.mean(counts == 1) < _MOST_SINGLETON_SHARE:
            recurring.append((np.array([j]), _numbered(column)))
    if len(recurring) > 1:
        columns = np.concatenate([group_columns for group_columns, _ in recurring])
        labels = _numbered(_keys(table[:, columns]))
        if np.mean(np.bincount(labels) == 1) < _MOST_SINGLETON_SHARE:
            recurring.append((columns, labels))
    return recurring


def _numbered(keys: Array) -> Indices:
    """A number for each key, in order of appearance, so that equal groupings get equal numbers."""
    _, first, labels = np.unique(keys, return_index=True, return_inverse=True)
    return np.argsort(np.argsort(first))[labels]


def _holds(table: Array, rows: Array) -> bool:
    return set(_keys(rows).tolist()) <= set(np.unique(_keys(table)).tolist())


def _groupings(recurring: Found) -> list[Indices]:
    return sorted({labels.tobytes(): labels for _, labels in recurring}.values(), key=np.max)


def _fewest_rows(recurring: Found, runs: int) -> int:
    for labels in _groupings(recurring):
        if sum(len(columns) for columns, other in recurring if np.array_equal(labels, other)) > 1:
            return int(labels.max()) + 1
    return runs
