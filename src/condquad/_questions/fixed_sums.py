"""Parameters that keep a weighted sum fixed, as the shares of a mixture do."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse.csgraph import connected_components

from .._types import Array, Indices

# The spread across a plane, in standard deviations of the columns, below which runs lie in it.
# Three shares that are rounded to whole percents have 0.012.
_FLAT = 0.03


@dataclass(frozen=True)
class Tie:
    """θ[columns] · weights = total."""

    columns: Indices
    weights: Array
    total: float

    def place(self, unit: Array, ends: Array) -> Array:
        """Each column takes a fraction of the room that the earlier ones leave between `ends`."""
        low, high = np.sort(ends * self.weights, axis=0)
        left = np.full(len(unit), self.total)
        terms = np.empty_like(unit)
        for j in range(len(self.columns)):
            least = np.maximum(low[j], left - high[j + 1 :].sum())
            most = np.minimum(high[j], left - low[j + 1 :].sum())
            terms[:, j] = least + unit[:, j] * (most - least)
            left = left - terms[:, j]
        return np.asarray(np.clip(terms / self.weights, *ends))


def find_ties(seen: Array, columns: Indices) -> list[Tie]:
    """The weighted sums of these columns that every run keeps fixed. Two may share a column."""
    columns = columns[np.ptp(seen[:, columns], axis=0) > 0]
    if len(columns) < 2:
        return []
    rows = np.unique(seen[:, columns], axis=0)
    spread = rows.std(axis=0)
    if len(rows) < 2 * len(columns) + 2:  # so few lie near some plane by chance
        sums = rows.sum(axis=1)
        is_mixture = len(rows) > 2 and sums.std() < _FLAT * spread.min()
        return [Tie(columns, np.ones(len(columns)), float(np.median(sums)))] if is_mixture else []
    variances, axes = np.linalg.eigh(np.corrcoef(rows.T))
    normals = axes[:, variances < _FLAT**2]
    # A column takes part if it moves the sum by more than the runs stray from the plane.
    stray = np.sqrt(variances[variances < _FLAT**2].max(initial=1e-16))
    projector = normals @ normals.T
    groups = connected_components(np.abs(projector) > stray)[1]
    ties = []
    for group in np.unique(groups):
        members = np.flatnonzero(groups == group)
        sizes, directions = np.linalg.eigh(projector[np.ix_(members, members)])
        for normal in directions.T[sizes > 0.5]:
            weights = normal / spread[members]
            weights /= weights[np.abs(weights).argmax()]
            if (rows[:, members].sum(axis=1)).std() < 2 * (
                rows[:, members] @ weights
            ).std() + 1e-12 * spread[members].max():
                weights = np.ones(len(members))
            ties.append(
                Tie(columns[members], weights, float(np.median(rows[:, members] @ weights)))
            )
    return ties
