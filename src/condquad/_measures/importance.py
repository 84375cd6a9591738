"""Draws that are reweighted for each θ, by Pareto-smoothed importance sampling.

See Vehtari, Simpson, Gelman, Yao and Gabry (2024), and Zhang and Stephens (2009) for the tail.
"""

from collections.abc import Callable
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from .._arrays.layout import Layout
from .._text import printable
from .._types import Array
from .measure import Measure
from .sobol import sobol_scores
from .target import Target

_FEWEST_EFFECTIVE = 20  # draws, below which their spread says little of the error
_STEEPEST = 0.85  # shape to extrapolate with; beyond 0.7, `trouble` takes over
_CACHED_NUMBERS = 2**22


def _tail_length(count: int, time: float) -> int:
    return int(np.ceil(min(count / 5, 3 * np.sqrt(count * time))))


def pareto_smoothed(weights: Array, time: float = 1.0) -> tuple[Array, float]:
    """The largest weights replaced by quantiles of a fitted Pareto tail, and that tail's shape.

    As in the R package loo, the tail grows with the autocorrelation `time`, and a tail with many
    ties is left as it is and not taken to be safe. Its shape comes from spreading the ties out.
    """
    size = _tail_length(len(weights), time)
    top = np.argpartition(weights, -size - 1)[-size - 1 :]
    top = top[np.argsort(weights[top])]
    tail = weights[top]
    levels, ties = np.unique(tail, return_counts=True)
    if tied := ties.max() > max(size / 8, 1) and len(levels) > 2 and levels[0] > 0:
        ties[0] = np.count_nonzero(weights == levels[0])  # more of them lie below the tail
        middles = np.cumsum(ties[::-1]) - (ties[::-1] - 1) / 2  # as ranks from the top
        middles[-1] = max(middles[-1], size + 1)  # or the lowest would stay tied
        ranks = np.arange(size + 1, 0, -1)
        tail = np.exp(np.interp(np.log(ranks), np.log(middles), np.log(levels[::-1])))
    cutoff = tail[0]
    excess = tail[1:] - cutoff
    quartile = excess[int(size / 4 + 0.5) - 1]
    if size < 5 or quartile <= 1e-100 * excess[-1]:  # a level or two, or next to no draws
        return weights, -np.inf
    count = 30 + int(np.sqrt(size))
    rates = 1 / excess[-1] + (1 - np.sqrt(count / np.arange(0.5, count))) / (3 * quartile)
    shapes = np.log1p(-np.outer(rates, excess)).mean(axis=1)
    rate = special.softmax(size * (np.log(-rates / shapes) - shapes - 1)) @ rates
    shape = np.log1p(-rate * excess).mean()
    # A weak prior at 1/2.
    scale = -shape / rate
    shape = (size * shape + 5) / (size + 10)
    if tied:
        return weights, float(shape)
    quantiles = scale * special.boxcox1p(1 / (1 - np.arange(0.5, size) / size) - 1, shape)
    smooth = weights.copy()
    smooth[top[1:]] = np.minimum(cutoff + quantiles, weights[top[-1]])
    return smooth, float(shape)


class Weights(NamedTuple):
    """Both kinds sum to one."""

    raw: Array
    smooth: Array
    shape: float  # of the tail, which has no variance beyond 1/2, and no mean beyond 1
    trouble: float  # 0 while they can be trusted, and 1 or more once they say next to nothing
    effective: float  # the number of independent draws of equal weight that they are worth

    @property
    def doubtful(self) -> bool:
        return self.trouble > 0 or self.effective < min(_FEWEST_EFFECTIVE, len(self.raw) / 4)

    def unreached(self, deviations: Array) -> Array:
        """What weight beyond the largest draw may add to a mean, from each draw's deviation.

        Samples that missed the far tail also understate its shape, so that is taken a standard
        error higher. f is continued along the tail, as a line in the log of the rank.
        """
        size = _tail_length(len(self.raw), 1.0)
        if size < 5 or not np.isfinite(self.shape):
            return np.zeros(deviations.shape[1])
        shape = np.clip(self.shape + (1 + self.shape) / np.sqrt(size), 0, _STEEPEST)
        tail = np.argpartition(self.raw, -size)[-size:]
        few = int(np.ceil(np.sqrt(size)))
        top = deviations[tail[np.argsort(self.raw[tail])[-few:]]].mean(axis=0)
        slope = (top - deviations[tail].mean(axis=0)) / np.log(size / few)
        beyond = top + slope * (np.log(few) - 1 + 1 / (1 - shape))
        # A Pareto tail has the share r of its weight beyond the last of `size` draws. So much of
        # it as is there at a shape of 0 is part of the ordinary error.
        share = size ** (shape - 1)
        weight = self.smooth[tail].sum() * (share - 1 / size) / (1 - share)
        # With a variance to spare, the draws' own spread shows most of this.
        hidden = min(shape / 0.5, 1) ** 2
        return np.asarray(hidden * weight / (1 + weight) * np.abs(beyond))

    @classmethod
    def of(cls, ratios: Array, time: float) -> "Weights":
        smooth, shape = pareto_smoothed(ratios := ratios / ratios.max(), time)
        smooth = smooth / smooth.sum()
        limit = min(1 - 1 / np.log10(len(ratios) + 10), 0.7)
        effective = 1 / (smooth @ smooth)
        few = min(_FEWEST_EFFECTIVE, len(ratios) / 4) / effective - 1
        # Ratios that are all much alike are harmless, whatever shape their largest suggest.
        heavy = (shape - limit) / 0.3 if ratios.sum() < len(ratios) / 4 else 0
        trouble = float(np.clip(max(heavy, few), 0, 3))
        return cls(ratios / ratios.sum(), smooth, shape, trouble, max(effective / time, 1))


def _independent() -> float:
    return 1.0


class Importance:
    """The weights at any θ. Where f is known on every draw, it is also the family."""

    varies = True

    def __init__(
        self, ratios: Callable[[Array], Array], count: int, theta: Layout, span: Array
    ) -> None:
        """`ratios` gives the `count` weights at one θ. `span` holds θ that cover its range."""
        self.theta = theta
        self.count = count
        self.span = span
        self.ratios = ratios
        self.time: Callable[[], float] = _independent  # of autocorrelation, which depends on f too
        self._cache: dict[bytes, Weights] = {}

    def __call__(self, theta: Array) -> Weights:
        key = theta.tobytes()
        weights = self._cache.pop(key, None) or Weights.of(self.ratios(theta), self.time())
        self._cache[key] = weights
        if len(self._cache) > max(_CACHED_NUMBERS // self.count, 2):
            self._cache.pop(next(iter(self._cache)), None)
        return weights

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_cache": {}}

    def target(self, theta: Array) -> Target:
        return Target(theta)

    def seen(self, theta: Array, x: Array) -> Array:
        return self.span

    @cached_property
    def _safe(self) -> str:
        """Where the weights are sound, in words.

        Along one θ it is the longest safe stretch, and otherwise a box around them.
        """
        span = self.span[np.argsort(self.span[:, 0])]
        safe = np.array([not self(point).doubtful for point in span])
        if not safe.any():
            return "No θ in the range is safe."
        names = self.theta.names
        stretches = np.cumsum(~safe)[safe]
        if span.shape[1] == 1:
            kept = span[safe][stretches == np.bincount(stretches).argmax()]
        else:  # the largest box, around the θ with the evenest weights, that holds no unsafe one
            centre = min(span[safe], key=lambda point: self(point).smooth.max())
            widths = np.maximum(np.ptp(span, axis=0), 1e-300)
            distance = (np.abs(span - centre) / widths).max(axis=1)
            kept = span[distance < distance[~safe].min(initial=np.inf)]
        ends = zip(names, kept.min(axis=0), kept.max(axis=0), strict=True)
        ranges = " and ".join(f"{low:.3g} ≤ {name} ≤ {high:.3g}" for name, low, high in ends)
        return f"They are safe for {printable(ranges)}."

    def concern(self, theta: Array, tolerated: float = 0.0) -> str | None:
        """A concern, if the weights degenerate at more than the share `tolerated` of these θ."""
        points = theta[:256] if tolerated else theta
        doubtful = np.array([self(point).doubtful for point in points])
        if not doubtful.any() or doubtful.mean() <= tolerated:
            return None
        point = max(points[doubtful], key=lambda at: (self(at).trouble, -self(at).effective))
        worst = self(point)
        if not worst.trouble:
            return (
                f"The draws count as {worst.effective:.0f} at {self.theta.describe(point)}, as the "
                "chains disagree or move slowly. The interval is widened for that. Run them longer."
            )
        tail = f"Pareto k is {worst.shape:.2f}, and " if worst.shape > 0.5 else ""
        return (
            f"The weights degenerate at {self.theta.describe(point)}: {tail}the draws count as "
            f"{worst.effective:.0f}. The interval is widened there. {self._safe} Beyond that, "
            "sample again nearer to it."
        )


def span_of(theta: Measure) -> Array:
    return np.unique(theta.values(sobol_scores(theta.dim, 0, 256, 0)), axis=0)
