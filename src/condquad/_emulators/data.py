"""Finished runs in the one shape that every model takes."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from .._kernels.powers import PowerWarp
from .._kernels.warp import Warp
from .._measures.block import MAX_SCORE
from .._measures.measure import EMPTY, Measure
from .._measures.target import Target
from .._types import Array, Indices, Mask
from .._uncertainty.sources import key_of
from .clusters import Clusters
from .noise_shape import NoiseShape

MIN_RUNS = 4  # for any fit


@dataclass(frozen=True)
class Data:
    """θ (n, dθ), x (n, dx) and y (n, k), with the distribution that each x belongs to."""

    theta: Array
    x: Array
    y: Array
    measure: Measure
    at: Indices  # each run's row of `measure`
    known_noise: Array | None = None  # variances, (n, k)
    weights: Array | None = None  # (n,), where runs stand for unequal numbers of rows
    theta_levels: tuple[int, ...] = ()  # how many labels each θ has, if any has
    noise_shape: NoiseShape | None = None
    control_slopes: Array | None = None  # (c, k), of control variates that were taken off y
    origin: Array | None = None  # (k,): where f's own zero lies, once y is standardised

    @classmethod
    def without_x(cls, theta: Array, y: Array, known_noise: Array | None = None) -> "Data":
        return cls(theta, theta[:, :0], y, EMPTY, np.zeros(len(y), np.intp), known_noise)

    @classmethod
    def at_inputs(cls, theta: Array, x: Array, measure: Measure) -> "Data":
        """Places where f has not been run, under one distribution or one for each."""
        return cls(theta, x, x[:, :0], measure, np.arange(len(x)))

    @classmethod
    def of_points(cls, target: Target) -> "Data":
        x = target.theta[:, :0] if target.values is None else target.values
        points = cls.at_inputs(target.theta, x, target.measure)
        if target.scores is not None:
            vars(points)["scores"] = target.scores  # which are cached
        return points

    def as_points(self) -> Target:
        return Target.points(self.theta, self.measure.take(self.at), self.x)

    def __len__(self) -> int:
        return len(self.y)

    @cached_property
    def key(self) -> int:
        """A number that only these runs have."""
        rows = slice(None, None, len(self) // 4096 + 1)
        columns = slice(None, None, self.y.shape[1] // 64 + 1)
        return key_of(self.theta[rows], self.x[rows], self.y[rows, columns], self.y.sum(axis=0))

    @cached_property
    def scores(self) -> Array:
        return self.measure.scores(self.x, self.at)

    @cached_property
    def features(self) -> Array:
        return self.measure.features(self.x, self.at)

    def controls(self, draws: Mapping[int, Array] | None = None) -> Array:
        """The control variates of each run, (n, c).

        `draws` holds, by their first column, any that x only summarises.
        """
        each = (
            block.controls(self.x[:, columns], (draws or {}).get(columns.start))
            for block, columns in self.measure.parts()
        )
        return np.hstack([self.x[:, :0], *each])

    @cached_property
    def levels(self) -> tuple[int, ...]:
        """How many labels each input has, in x and then in θ: 0 for a number."""
        dim = self.theta.shape[1]
        return self.measure.levels + (self.theta_levels[:dim] or (0,) * dim)

    @cached_property
    def clusters(self) -> Clusters:
        numbers = np.array(self.levels[self.x.shape[1] :]) == 0
        # Where π moves with θ, common random numbers show only in the scores.
        moving = ~self.measure.by_value & (self.measure.varies and self.possible)
        scores = self.scores[:, moving] if moving.any() else self.x[:, :0]
        return Clusters.find(self.theta[:, numbers], self.x, scores, self.measure, self.at)

    @cached_property
    def rotatable(self) -> tuple[slice, Mask]:
        """The axes that a rotation replaces, and which vary: x's if any does, and else θ's."""
        inputs = self.x.shape[1]
        if (free := self.measure.free).any():
            return slice(0, inputs), free
        return slice(inputs, inputs + self.theta.shape[1]), np.ptp(self.theta, axis=0) > 0

    @cached_property
    def needs_rbf(self) -> Mask:
        return self.measure.needs_rbf

    @cached_property
    def possible(self) -> bool:
        """Whether every x lies in the support. Others have no scores, but their values inform."""
        return not self.measure.impossible(self.x, self.at).any()

    def take(self, rows: Indices) -> "Data":
        noise = None if self.known_noise is None else self.known_noise[rows]
        weights = None if self.weights is None else self.weights[rows]
        theta = self.theta[rows]
        x = self.x[rows]
        y = self.y[rows]
        at = self.at[rows]
        return replace(self, theta=theta, x=x, y=y, at=at, known_noise=noise, weights=weights)

    def __add__(self, other: "Data") -> "Data":
        """Both sets of runs, which are rows of one table that has no weights."""
        names = ("theta", "x", "y", "at")
        joined: Any = {n: np.concatenate([getattr(self, n), getattr(other, n)]) for n in names}
        return replace(self, **joined)

    def outputs(self, columns: Indices) -> "Data":
        noise = None if self.known_noise is None else self.known_noise[:, columns]
        origin = None if self.origin is None else self.origin[columns]
        return replace(self, y=self.y[:, columns], known_noise=noise, origin=origin)

    @cached_property
    def shuffle(self) -> Indices:
        """A fixed shuffle, led by each output's extremes so that no subset looks constant."""
        extremes = np.r_[self.y.argmin(axis=0)[:2], self.y.argmax(axis=0)[:2]]
        order: Indices = np.r_[extremes, np.random.default_rng(0).permutation(len(self))]
        return order[np.sort(np.unique(order, return_index=True)[1])]

    @cached_property
    def group_sizes(self) -> Indices:
        """How many runs each distinct θ has, without listing them."""
        if self.theta.shape[1] == 1:  # which sorts many times faster than rows do
            return np.unique(self.theta, return_counts=True)[1]
        return np.unique(self.theta, axis=0, return_counts=True)[1]

    def groups(self) -> list[Indices]:
        """The rows of each distinct θ."""
        _, labels, counts = np.unique(self.theta, axis=0, return_inverse=True, return_counts=True)
        return np.split(np.argsort(labels.ravel(), kind="stable"), np.cumsum(counts)[:-1])

    @cached_property
    def linear_warps(self) -> list[Warp]:
        """The warps to unit spread of the columns of `by_value`."""
        return Warp.each_linear(self.by_value)

    @cached_property
    def by_value(self) -> Array:
        """What a kernel sees of x by value, beside θ: (n, dx + dθ)."""
        return np.hstack([np.where(self.measure.hidden, 0, self.features), self.theta])

    @cached_property
    def power_warps(self) -> list[PowerWarp | None]:
        """The Box–Cox warp of each column of `by_value` that may be raised to a power."""
        measure = self.measure
        takes = [block.takes_powers for block in measure.blocks for _ in range(block.dim)]
        rows = self.at[:: len(self) // 16 + 1]
        lowest = measure.values(np.full((len(rows), measure.dim), -MAX_SCORE), rows)
        positive = np.r_[(lowest >= 0).all(axis=0), np.zeros(self.theta.shape[1], bool)]
        takes += [True] * self.theta.shape[1]
        columns = zip(self.by_value.T, takes, self.levels, positive, strict=True)
        return [
            PowerWarp.fitted(column, stays_positive) if taken and not labels else None
            for column, taken, labels, stays_positive in columns
        ]

    @cached_property
    def log_sizes(self) -> Array | None:
        """log |f|, (n,), in the units of y, if y is one standardised output of one sign."""
        if self.origin is None or self.y.shape[1] > 1:
            return None
        values = self.y[:, 0] - self.origin[0]
        if self.spans_decades[0] and not self.origin[0]:  # so any zeros have underflowed
            least = values[np.where(values != 0, np.abs(values), np.inf).argmin()]
            values = np.where(values != 0, values, least)
        one_sign = (values > 0).all() or (values < 0).all()
        # Over a narrower range, every power is a straight line.
        varies = np.ptp(values) > 1e-6 * np.abs(values).max()
        return np.log(np.abs(values)) if one_sign and varies else None

    @property
    def spans_decades(self) -> Mask:
        """Which outputs have one sign, or underflow to zero, over two decades or more."""
        sizes = np.abs(self.y)
        least = np.where(sizes > 0, sizes, np.inf).min(axis=0)
        one_sign = (self.y >= 0).all(axis=0) | (self.y <= 0).all(axis=0)
        ratio = np.where(sizes.min(axis=0) > 0, 1e-2, 1e-100)
        return np.asarray((least < ratio * sizes.max(axis=0)) & one_sign)

    def standardised(self) -> tuple["Data", Array, Array]:
        """The same runs with outputs of unit spread, and each output's centre and scale."""
        centre = np.where(self.spans_decades, 0, np.median(self.y, axis=0))  # to keep tiny values
        offsets = self.y - centre
        largest = np.abs(offsets).max(axis=0)
        scale = largest * (offsets / np.where(largest > 0, largest, 1)).std(axis=0)
        if self.known_noise is not None:
            scale = np.hypot(scale, np.sqrt(np.median(self.known_noise, axis=0)))
        divisor = np.where(scale > 0, scale, 1)
        noise = None if self.known_noise is None else self.known_noise / divisor**2
        origin = ((0 if self.origin is None else self.origin) - centre) / divisor
        return replace(self, y=offsets / divisor, known_noise=noise, origin=origin), centre, scale
