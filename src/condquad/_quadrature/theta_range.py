"""The values of θ that the runs tell about, and how far others lie beyond them."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from .._arrays.layout import Layout
from .._kernels.warp import Warp, apply_warps
from .._text import printable
from .._types import Array

_FAR = 0.25  # of the runs' range, beyond which widening is not enough and a warning is due


@dataclass(frozen=True, eq=False)
class ThetaRange:
    """The region of θ that the runs cover, against which extrapolation is measured."""

    layout: Layout
    seen: Array  # (n, d)
    costly: bool = False  # whether each θ costs a call of a user's function, which may refuse it
    has_runs: bool = True  # if not, `seen` only spans it, and no θ is an extrapolation

    @cached_property
    def scales(self) -> list[Warp]:
        return [even_scale(column) for column in self.seen.T]

    @cached_property
    def ends(self) -> Array:
        """The least and the greatest θ, (2, d)."""
        return np.array([self.seen.min(axis=0), self.seen.max(axis=0)])

    def beyond(self, theta: Array) -> Array:
        """How many of their ranges each entry lies outside the runs."""
        if not self.has_runs:
            return 0 * theta
        low, high = apply_warps(self.scales, self.ends)
        at = apply_warps(self.scales, theta)
        distance = np.maximum(np.maximum(low - at, at - high), 0) / np.maximum(high - low, 1e-9)
        return np.asarray(np.minimum(distance, 1e9))

    def concern(self, theta: Array, tolerated: float = 0.0) -> str | None:
        """A concern, if more than the share `tolerated` of these θ lie far outside the runs."""
        low, high = self.ends
        outside = np.maximum(low - theta, theta - high)
        far = (self.beyond(theta) > _FAR) | (outside > 3 * (high - low))
        if not (self.has_runs and far.any()) or far.any(axis=1).mean() <= tolerated:
            return None
        row, axis = np.argwhere(far)[0]
        name = printable(self.layout.names[axis])
        subject = f"{name} = {theta[row, axis]:.6g}"
        if tolerated:
            subject = f"{far.any(axis=1).mean():.1%} of the distribution of {name}"
        return (
            f"{subject} lies far outside the runs, which span {low[axis]:.6g} to {high[axis]:.6g}. "
            "The interval is wide, since I may behave otherwise there. Add runs nearer to it."
        )


def typical_rows(seen: Array, count: int) -> Array:
    """A spread of these θ, which does not depend on the order of a table."""
    seen = seen[:: len(seen) // 4096 + 1]
    if not seen.size:
        return seen[:1]
    ordered = seen[np.lexsort(seen.T)]
    return ordered[np.random.default_rng(0).permutation(len(ordered))[:count]]


def even_scale(values: Array) -> Warp:
    """The plain scale or a log-like one: that on which these values are less skewed."""

    def skew(warp: Warp) -> float:
        low, middle, high = np.quantile(warp(values), [0.02, 0.5, 0.98])
        return float(abs(low + high - 2 * middle) / (high - low + np.finfo(float).tiny))

    return min(Warp.linear(values), Warp.compressing(values), key=skew)
