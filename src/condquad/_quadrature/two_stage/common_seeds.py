"""Common random numbers across θ, found from the results alone.

Groups that were run with the same seeds err together, so a regression on θ cannot average their
errors away. It shows as residuals that match by their place in the group, or else by rank.
"""

import numpy as np
from scipy import ndimage, special

from ..._types import Array, Indices

_SIGNIFICANCE = 1e-3  # of each test, for all outputs together
_TESTED = 8  # outputs
_MOST_GROUPS = 512  # that are tested; more add no power that matters
_BATCHES = 64  # of places, which fix a correlation to within about 0.1
# Sorted residuals of independent groups lie as far apart as shuffled ones. Skew and spreads that
# vary move that ratio a little, so it must be large as well as significant.
_CLOSER = 3.0
_EXACTLY = 1e6  # times closer: three digits


def shared_loadings(groups: list[Indices], y: Array, time: float = 1.0) -> Array | None:
    """The linear form, (r, T, k), of the groups' errors at unit variance, if they share luck.

    Neighbours in `groups` are neighbours in θ. `time` is the autocorrelation time within them.
    """
    tested = [rows for rows in groups if len(rows) > 1][:_MOST_GROUPS]
    if len(tested) < 2:
        return None
    columns = np.unique(np.linspace(0, y.shape[1] - 1, _TESTED).astype(int))
    level = _SIGNIFICANCE / len(columns)
    table = _Table(tested)
    residuals = [table.residuals(y[table.rows, column]) for column in columns]
    residuals = [each for each in residuals if each.any()]
    if any(table.match_by_rank(each, level) for each in residuals):
        return np.ones((1, len(groups), y.shape[1]))
    if not any(table.match_by_place(each, level, time) for each in residuals):
        return None
    sums = np.zeros((min(max(map(len, groups)), _BATCHES), len(groups), y.shape[1]))
    for group, rows in enumerate(groups):
        np.add.at(sums[:, group], np.arange(len(rows)) % len(sums), y[rows] - y[rows].mean(axis=0))
    norms = np.hypot.reduce(sums, axis=0)
    return np.asarray(np.divide(sums, norms, out=np.zeros(sums.shape), where=norms > 0))


class _Table:
    """The rows of all groups, one group after another."""

    def __init__(self, groups: list[Indices]) -> None:
        self.rows = np.concatenate(groups)
        self._sizes = np.array([len(rows) for rows in groups])
        self._group = np.repeat(np.arange(len(groups)), self._sizes)
        self._place = np.concatenate([np.arange(size) for size in self._sizes])
        # The rows whose place the next group has too, and their partners there.
        self._paired = np.flatnonzero(self._place < np.r_[self._sizes[1:], 0][self._group])
        self._partner = self._paired + self._sizes[self._group[self._paired]]

    def residuals(self, y: Array) -> Array:
        """The residuals, in units of the spread in the group and its two neighbours."""
        y = y - y[self._place == 0][self._group]  # so that a constant group gives exact zeros
        y = y / (np.abs(y).max() or 1)
        centred = y - (np.bincount(self._group, y) / self._sizes)[self._group]
        variances = np.bincount(self._group, centred**2) / (self._sizes - 1)
        spread = np.sqrt(ndimage.convolve1d(variances, np.ones(3) / 3, mode="mirror"))
        return np.asarray(centred / np.where(spread > 0, spread, 1)[self._group])

    def match_by_place(self, residuals: Array, level: float, time: float) -> bool:
        """A two-way analysis of variance, then a correlation for luck that drifts with θ."""
        counts = np.bincount(self._place, np.bincount(self._group, residuals**2)[self._group] > 0)
        groups = counts @ counts / counts.sum()
        places = counts.sum() / groups
        dof = (places - 1) / time
        sums = np.bincount(self._place, residuals)
        explained = min(sums @ sums / (groups * (residuals @ residuals)), 1)
        # The F test trusts a perfect match, which a few counts reach by chance. χ² does not.
        is_plain = groups >= 2 and special.chdtrc(dof, dof * groups * explained) < 10 * level
        if is_plain and special.betaincc(dof / 2, dof * (groups - 1) / 2, explained) < level:
            return True
        products = residuals[self._paired] * residuals[self._partner]
        error = np.sqrt(products @ products * places / dof)
        return bool(products.sum() > -special.ndtri(level) * error)

    def match_by_rank(self, residuals: Array, level: float) -> bool:
        """A permutation test, which needs no order of the rows.

        Groups match by chance in shape if one outlier leads each, and in size if spreads vary.
        So both must match, or the shape exactly.
        """
        alike = self._sizes[1:] == self._sizes[:-1]
        # Results with ties match by chance too.
        if not alike.any() or np.mean(np.diff(self._sorted(residuals)) == 0) > 0.1:
            return False
        rng = np.random.default_rng(0)
        shuffles = np.clip(20_000 // len(residuals), 1, 16)
        shuffled = (self.residuals(rng.permutation(residuals)) for _ in range(shuffles))
        null = np.array([self._log_distances(each)[:, alike] for each in shuffled])
        # Neighbouring distances share a group, which at most doubles the variance of their mean.
        error = np.maximum(null.std(axis=(0, 2)), 0.5) * np.sqrt(2 / alike.sum())
        gains = null.mean(axis=(0, 2)) - self._log_distances(residuals)[:, alike].mean(axis=1)
        in_size, in_shape = gains > np.maximum(np.log(_CLOSER), -special.ndtri(level) * error)
        return bool((in_size and in_shape) or gains[1] > np.log(_EXACTLY))

    def _sorted(self, residuals: Array) -> Array:
        return residuals[np.lexsort([residuals, self._group])]

    def _log_distances(self, residuals: Array) -> Array:
        """Log squared distances between neighbouring groups: as they are, and at unit spread."""
        ranked = self._sorted(residuals)
        spread = np.sqrt(np.bincount(self._group, ranked**2) / self._sizes)
        spread = np.where((self._sizes > 2) & (spread > 0), spread, 1)  # a pair has no shape
        both = np.array([ranked, ranked / spread[self._group]])
        squares = (both[:, self._paired] - both[:, self._partner]) ** 2
        return np.log([np.bincount(self._group[self._paired], each) + 1e-12 for each in squares])
