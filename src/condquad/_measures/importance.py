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
_CACHED_NUMBERS = 2**22


def pareto_smoothed(weights: Array) -> tuple[Array, float]:
    """The largest weights replaced by quantiles of a fitted Pareto tail, and that tail's shape."""
    size = int(np.ceil(min(len(weights) / 5, 3 * np.sqrt(len(weights)))))
    top = np.argpartition(weights, -size - 1)[-size - 1 :]
    top = top[np.argsort(weights[top])]
    cutoff = weights[top[0]]
    excess = weights[top[1:]] - weights[top[0]]
    quartile = excess[int(size / 4 + 0.5) - 1]
    if size < 5 or quartile <= 1e-100 * excess[-1]:  # ties, or next to no draws: no tail to fit
        return weights, -np.inf
    count = 30 + int(np.sqrt(size))
    rates = 1 / excess[-1] + (1 - np.sqrt(count / np.arange(0.5, count))) / (3 * quartile)
    shapes = np.log1p(-np.outer(rates, excess)).mean(axis=1)
    rate = special.softmax(size * (np.log(-rates / shapes) - shapes - 1)) @ rates
    shape = np.log1p(-rate * excess).mean()
    # A weak prior at 1/2.
    scale = -shape / rate
    shape = (size * shape + 5) / (size + 10)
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

    @classmethod
    def of(cls, ratios: Array) -> "Weights":
        smooth, shape = pareto_smoothed(ratios := ratios / ratios.max())
        smooth = smooth / smooth.sum()
        limit = min(1 - 1 / np.log10(len(ratios) + 10), 0.7)
        effective = 1 / (smooth @ smooth)
        few = min(_FEWEST_EFFECTIVE, len(ratios) / 4) / effective - 1
        # Ratios that are all much alike are harmless, whatever shape their largest suggest.
        heavy = (shape - limit) / 0.3 if ratios.sum() < len(ratios) / 4 else 0
        return cls(ratios / ratios.sum(), smooth, shape, float(np.clip(max(heavy, few), 0, 3)))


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
        self._ratios = ratios
        self._cache: dict[bytes, Weights] = {}

    def __call__(self, theta: Array) -> Weights:
        key = theta.tobytes()
        weights = self._cache.pop(key, None) or Weights.of(self._ratios(theta))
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
        """In words. Along one θ it is the longest safe stretch, and otherwise a box around them."""
        span = self.span[np.argsort(self.span[:, 0])]
        safe = np.array([not self(point).trouble for point in span])
        if not safe.any():
            return "No θ in the range is safe."
        names = self.theta.names
        stretches = np.cumsum(~safe)[safe]
        if span.shape[1] == 1:
            kept = span[safe][stretches == np.bincount(stretches).argmax()]
        else:  # the largest box, around the θ with the evenest weights, that holds no unsafe one
            centre = min(span[safe], key=lambda point: self(point).smooth.max())
            distance = (np.abs(span - centre) / np.maximum(np.ptp(span, axis=0), 1e-300)).max(
                axis=1
            )
            kept = span[distance < distance[~safe].min(initial=np.inf)]
        ends = zip(names, kept.min(axis=0), kept.max(axis=0), strict=True)
        ranges = " and ".join(f"{low:.3g} ≤ {name} ≤ {high:.3g}" for name, low, high in ends)
        return f"They are safe for {printable(ranges)}."

    def concern(self, theta: Array, tolerated: float = 0.0) -> str | None:
        """If the weights degenerate at more than the share `tolerated` of these θ."""
        points = theta[:256] if tolerated else theta
        trouble = np.array([self(point).trouble for point in points])
        if not trouble.any() or np.mean(trouble > 0) <= tolerated:
            return None
        worst = self(point := points[trouble.argmax()])
        tail = f"Pareto k is {worst.shape:.2f}, and " if worst.shape > 0.5 else ""
        return (
            f"The weights degenerate at {self.theta.describe(point)}: {tail}the draws count as "
            f"{1 / (worst.smooth @ worst.smooth):.0f}. The interval is widened there, and may "
            f"still be too narrow. {self._safe} Beyond that, sample again nearer to it."
        )


def span_of(theta: Measure) -> Array:
    return np.unique(theta.values(sobol_scores(theta.dim, 0, 256, 0)), axis=0)
