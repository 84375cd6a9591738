"""Where runs give no result, because they fail or are slow."""

import numpy as np
from scipy import stats

from .._measures.target import Target
from .._threads import one_thread
from .._types import Array
from .data import Data
from .probit import Boundary, select_boundary

_FEWEST = 3  # runs without a result
_MOST_RUNS = 512
_EVIDENCE = 3.0  # in log density, over that of results which are missing at random


class MissingRegion:
    """A probit classifier of the runs that have no result."""

    def __init__(self, boundary: Boundary) -> None:
        self._boundary = boundary

    @classmethod
    @one_thread()
    def find(cls, runs: Data) -> "MissingRegion | None":
        """The region, or None if runs are missing at random.

        `runs` have a y of 1 where they are, and else −1.
        """
        lost = runs.y[runs.shuffle[:_MOST_RUNS], 0] > 0  # in the classifier's order
        if min(lost.sum(), (~lost).sum()) < _FEWEST:
            return None
        region = cls.around(runs)
        chances = np.clip(region._boundary.left_out_chances, 0.01, 0.99)
        gain = stats.bernoulli.logpmf(lost, chances) - stats.bernoulli.logpmf(lost, lost.mean())
        return region if np.sum(gain) > _EVIDENCE else None

    @classmethod
    @one_thread()
    def around(cls, runs: Data) -> "MissingRegion":
        """The same, where it is known not to be at random."""
        runs = runs.take(runs.shuffle[:_MOST_RUNS])
        return cls(Boundary(runs, select_boundary(runs, [])[0]))

    def chance(self, points: Target) -> Array:
        """The chance that a run at each of these points gives no result, (m,)."""
        return np.asarray(self.sample_paths(points).mean(axis=1))

    def sample_paths(self, points: Target) -> Array:
        """The same, under each of some draws of the region, (m, paths)."""
        return self._boundary.sample_paths(points)
