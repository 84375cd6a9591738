"""A simulator's own randomness, as a seed or as its draws."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import prod

import numpy as np
from scipy import special

from .._arguments import as_whole
from .._arrays.streams import SEEDS, compress, expand, kept, seeds_from
from .._kernels.means import Factor, Moments, Normal
from .._types import Array, Complex, Mask
from .block import Axes, Block

MAX_DRAWS = 100_000
_ALWAYS_SEEN = 2  # coefficients of each stream: its level and its trend


@dataclass(frozen=True)
class Seed:
    """A seed for f's own generator: an integer in [0, 2³¹), stored with each run.

    Runs with the same seed are modelled as correlated.

    Examples
    --------
    >>> import numpy as np, condquad as cq
    >>> def f(seed):
    ...     return np.random.default_rng(seed).exponential(size=100).mean()
    >>> round(cq.integrate(f, cq.Seed(), budget=64, vectorized=False, rng=0).mean, 1)
    1.0
    """


class Draws:
    """All of f's random numbers, as standard normals that the library can learn from.

    Parameters
    ----------
    shape : int or tuple of int
        Of one run's draws, up to 100,000 in all. The last axis is time.

    Examples
    --------
    >>> import condquad as cq
    >>> def f(z):
    ...     return z.cumsum(axis=1)[:, -1] ** 2
    >>> round(cq.integrate(f, cq.Draws(50), budget=64, rng=0).mean, 6)
    50.0
    """

    def __init__(self, shape: int | Sequence[int]) -> None:
        sizes = tuple(shape) if isinstance(shape, Sequence | np.ndarray) else (shape,)
        if not sizes or not all(as_whole(n) and n > 0 for n in sizes):
            raise ValueError(
                f"shape is {shape!r}. Give a positive whole number, or a tuple of them."
            )
        self._shape = tuple(map(int, sizes))
        if prod(self._shape) > MAX_DRAWS:
            raise ValueError(
                f"shape holds {prod(self._shape):,} draws, and the limit is {MAX_DRAWS:,}. Declare "
                "the ones that matter most, and make the rest from a cq.Seed()."
            )

    def __repr__(self) -> str:
        return f"Draws({self._shape})"


class Unseen(Block):
    """A block that is the same for every θ, and whose last column the kernel does not see."""

    def values(self, scores: Array) -> Array:
        return np.hstack([scores[:, :-1], seeds_from(scores[:, -1:])])

    def scores(self, values: Array) -> Array:
        return np.where(self.hidden, 0, values)

    def equals(self, other: Block) -> bool:
        return self.kind == other.kind

    @property
    def free(self) -> Mask:
        return ~self.hidden[None]

    def kernel_means(self, axes: Axes) -> list[Factor]:
        stds = ~axes.at_runs.hidden / np.array([warp.width for warp in axes.warps])
        return [
            Normal(axes.kernel[j : j + 1], warp(np.zeros(1)), stds[j : j + 1])
            for j, warp in enumerate(axes.warps)
        ]


@dataclass(frozen=True)
class Seeds(Unseen):
    shared: bool = True  # if no two runs share a seed, it is plain noise

    @property
    def kind(self) -> str:
        return "a seed"

    @property
    def hidden(self) -> Mask:
        return np.array([not self.shared])

    @property
    def has_scores(self) -> bool:
        return not self.shared

    @property
    def levels(self) -> int:
        return SEEDS if self.shared else 0

    def simplified(self, values: Array) -> Sequence[Block]:
        return [Seeds(shared=len(np.unique(values)) < len(values))]

    def kernel_means(self, axes: Axes) -> list[Factor]:
        return [FreshSeed(axes.kernel)] if axes.at_runs.shared else super().kernel_means(axes)


@dataclass(frozen=True)
class FreshSeed(Factor):
    """A new seed differs from every other, and from another new one."""

    def mean(self, points: Array) -> Array:
        return np.full((1, len(points)), np.exp(-self.kernel.rates[0]))

    def double_mean(self) -> Array:
        return np.full(1, np.exp(-self.kernel.rates[0]))

    def characteristic(self, frequencies: Array) -> Complex:
        return np.asarray((frequencies.T == 0).astype(np.complex128))

    def moments(self) -> Moments:
        return lambda powers: np.full(1, np.nan)  # no trend has a term in a seed


@dataclass(frozen=True)
class Streams(Unseen):
    """The slowest coefficients of each stream, of which the kernel sees the first `seen`."""

    shape: tuple[int, ...]
    seen: int = MAX_DRAWS

    correlated = True  # its columns mean nothing apart

    @property
    def dim(self) -> int:
        return prod(kept(self.shape)) + 1

    @property
    def kind(self) -> str:
        return f"draws of shape {self.shape}"

    @property
    def hidden(self) -> Mask:
        streams, each = kept(self.shape)
        return np.append(np.tile(np.arange(each) >= self.seen, streams), True)

    def values(self, scores: Array) -> Array:
        """A design's reach into the tails would bias a coefficient that is taken as noise."""
        values = super().values(scores)
        faint = np.flatnonzero(replace(self, seen=_ALWAYS_SEEN).hidden)[:-1]
        values[:, faint] = special.ndtri((seeds_from(values[:, -1:] + faint / 64) + 0.5) / SEEDS)
        return values

    def controls(self, values: Array, draws: Array | None = None) -> Array:
        """The hidden coefficients, and the slowest ones of the squares of what is hidden."""
        rest = np.where(self.hidden, values, 0)
        (streams, each) = kept(self.shape)
        seen = np.c_[np.eye(self.dim)[~self.hidden][:, :-1], np.zeros((~self.hidden).sum())]
        blank = expand(np.zeros(self.dim), self.shape)
        variance = 1 - ((expand(seen, self.shape) - blank) ** 2).sum(axis=0)
        squares = []
        for rows in np.array_split(np.arange(len(rest)), len(rest) * prod(self.shape) // 2**21 + 1):
            hidden = expand(rest[rows], self.shape)
            if draws is not None:
                hidden += draws[rows] - expand(values[rows], self.shape)
            squares.append(compress(hidden**2 - variance, self.shape))
        slowest = np.append(np.tile(np.arange(each) < _ALWAYS_SEEN, streams), False)
        return np.hstack([values[:, self.hidden][:, :-1], np.vstack(squares)[:, slowest] / 2**0.5])

    def simplified(self, values: Array) -> Sequence[Block]:
        """Forms of the block with fewer coefficients, as under noise faint ones do not pay."""
        counts = sorted({min(count, kept(self.shape)[1]) for count in (_ALWAYS_SEEN, 4, 8)})
        return [replace(self, seen=count) for count in counts]
