"""A value, and its error as a linear form in keyed sources."""

import operator
from collections.abc import Callable, Iterable, Mapping, Sequence
from copy import copy
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from .._types import Array, Mask
from .intervals import RADII, TAIL_DOF, half_width, offset_at
from .paths import (
    PATHS,
    LazyPaths,
    PathsByKey,
    as_paths,
    blocks,
    can_keep,
    root_mean_square,
    with_std,
)
from .sources import Source

Shares: TypeAlias = Mapping[tuple[int, Source], Array]  # of the variance, for each entry
Ends: TypeAlias = tuple[Array | float, Array | float]
# From the key of a source to the weights, (size, PATHS), that turn its paths into new draws.
Mixing: TypeAlias = Callable[[int], Array]
UNBOUNDED = (-np.inf, np.inf)


@dataclass(frozen=True, eq=False)
class Uncertain:
    """An array of any shape. Sources with different keys are independent.

    `reach` is set where the interval is not the mean ± a multiple of the std; `offset_at` reads it.
    `sites` lists where the model was read for this value, which is what a goal aims at.
    """

    mean: Array
    std: Array
    shares: Shares
    paths: LazyPaths
    bounds: Ends = UNBOUNDED
    reach: Array | None = None
    sites: tuple[Any, ...] = ()

    @classmethod
    def exact(cls, mean: ArrayLike) -> "Uncertain":
        values = np.asarray(mean, float)
        return cls(values, np.zeros(values.shape), {}, LazyPaths(lambda _: {}, 0))

    @classmethod
    def linear(cls, mean: Array, loadings: Array, key: int, source: Source) -> "Uncertain":
        """mean + Σ loadings[q] · ξ_q, for standard normal ξ that belong to `key`."""
        std = root_mean_square(loadings) * np.sqrt(len(loadings))
        paths = LazyPaths(lambda block: {key: as_paths(loadings, key)[block]}, std.size)
        return cls(np.asarray(mean), std, {(key, source): np.ones(std.shape)}, paths)

    @classmethod
    def independent(cls, mean: Array, std: Array, key: int, source: Source) -> "Uncertain":
        """Each entry has an error of its own."""
        mean, std = np.broadcast_arrays(np.asarray(mean, float), np.asarray(std, float))

        def draw(block: slice) -> PathsByKey:
            if std.size <= PATHS:
                normals = as_paths(np.eye(std.size), key)[block]
            else:
                streams = (np.random.default_rng([key, path]) for path in range(PATHS)[block])
                normals = np.array([rng.choice([-1.0, 1.0], std.size) for rng in streams])
            return {key: normals.reshape(len(normals), *std.shape) * std}

        return cls(mean, std, {(key, source): np.ones(std.shape)}, LazyPaths(draw, std.size))

    @property
    def shape(self) -> tuple[int, ...]:
        return self.mean.shape

    @property
    def keys(self) -> list[int]:
        return list(dict.fromkeys(key for key, _ in self.shares))

    def share_of(self, name: tuple[int, Source]) -> Array | float:
        return self.shares.get(name, 0.0)

    def offsets(self, z: Array) -> Array:
        """From the mean to the values that lie z, (points, *shape), standard deviations out."""
        return z * self.std if self.reach is None else offset_at(self.reach, z)

    def values_at(self, z: Array) -> Array:
        return np.asarray(np.clip(self.mean + self.offsets(z), *self.bounds))

    def interval(self, level: float) -> tuple[Array, Array]:
        ends = np.multiply.outer([-half_width(level), half_width(level)], np.ones(self.shape))
        low, high = self.values_at(ends)
        return low, high

    def within(self, low: Array | float, high: Array | float) -> "Uncertain":
        """Known to lie between these, which broadcast against it."""
        return replace(self, mean=np.asarray(np.clip(self.mean, low, high)), bounds=(low, high))

    def rearranged(self, arrange: Callable[[Any], Any]) -> "Uncertain":
        """Indexed, reshaped or broadcast, as `arrange` would do to an array of its shape."""
        index = np.asarray(arrange(np.arange(self.mean.size).reshape(self.shape)))

        def take(values: Array, leading: int = 0) -> Array:
            lead = values.shape[:leading]
            return np.asarray(values.reshape(*lead, -1 if values.size else 0)[..., index])

        low, high = (
            take(np.broadcast_to(end, self.shape)) if np.ndim(end) else end for end in self.bounds
        )
        return Uncertain(
            take(self.mean),
            take(self.std),
            {name: take(share) for name, share in self.shares.items()},
            self.paths.then(partial(take, leading=1), index.size),
            (low, high),
            None if self.reach is None else take(self.reach, 2),
            self.sites,
        )

    def __getitem__(self, index: Any) -> "Uncertain":
        return self.rearranged(lambda values: values[index])

    def reshape(self, shape: tuple[int, ...]) -> "Uncertain":
        return self if shape == self.shape else self.rearranged(lambda a: a.reshape(shape))

    def broadcast_to(self, shape: tuple[int, ...]) -> "Uncertain":
        return self if shape == self.shape else self.rearranged(lambda a: np.broadcast_to(a, shape))

    def with_std(self, std: Array) -> "Uncertain":
        """The same linear form, stretched."""
        factor = np.divide(std, self.std, out=np.ones(self.shape), where=self.std > 0)
        paths = self.paths.then(lambda draws: draws * factor, factor.size)
        return replace(self, std=np.asarray(std), paths=paths)

    def opened(self, ends: Mask, cause: tuple[int, Source]) -> "Uncertain":
        """With these ends, which broadcast to (2, *shape), open. Their cause is all the budget."""
        ends = np.broadcast_to(ends, (2, *self.shape))
        if not (is_open := ends.any(axis=0)).any():
            return self
        reach = np.where(ends[:, None], np.inf, reach_of(self))
        shares = {name: share * ~is_open for name, share in self.shares.items()}
        shares[cause] = shares.get(cause, np.zeros(self.shape)) + is_open
        return replace(self, std=np.where(is_open, np.inf, self.std), reach=reach, shares=shares)

    def total_paths(self) -> Array:
        """(PATHS, *shape): of all sources together."""
        return np.asarray(sum(self.paths().values(), np.zeros((PATHS, *self.shape))))

    def draw(self, size: int, mixing: Mixing) -> Array:
        """Joint draws of the value, (size, *shape)."""
        total = np.zeros((size, *self.shape)) + self.mean
        for block in blocks(self.mean.size):
            for key, paths in self.paths(block).items():
                total += np.tensordot(mixing(key)[:, block], paths, 1)
        return np.asarray(np.clip(total, *self.bounds))

    def covariance(self) -> Array:
        """(size, size)."""
        std = self.std.ravel()
        if (std > 1e150).any():
            raise ValueError(
                "The errors are too large for their covariance to be held, or have no limit. Use "
                "smaller units, or leave out θ at which an interval is open."
            )
        each = [paths.reshape(PATHS, std.size) for paths in self.paths().values()]
        form = with_std(np.vstack([np.zeros((1, std.size)), *each]), std)
        covariance = form.T @ form / len(form)
        np.fill_diagonal(covariance, std**2)
        return np.asarray(covariance)

    def through(self, mean: Array, deviations: Callable[[Array], Array]) -> "Uncertain":
        """An answer that is computed from this value, with its error.

        `deviations` takes some paths, (b, *shape), and returns what each does to the answer.
        """
        parts = [
            {key: deviations(paths) for key, paths in self.paths(block).items()}
            for block in blocks(self.mean.size)
        ]
        draws = {key: np.concatenate([part[key] for part in parts]) for key in self.keys}
        mean = np.asarray(mean)
        sizes = {key: root_mean_square(paths) for key, paths in draws.items()}
        weights = variance_shares(self.std.ravel()[:, None])[:, 0]
        mix = {name: weights @ share.ravel() for name, share in self.shares.items()}
        std, shares = apportion(sizes, mix, mean.shape)
        paths = LazyPaths(lambda block: {key: draws[key][block] for key in draws}, mean.size)
        # Paths cannot carry an end that is open throughout.
        is_open = np.isinf(np.atleast_1d(self.std)).all(axis=0)
        std = np.where(is_open if is_open.shape == mean.shape[-1:] else is_open.any(), np.inf, std)
        return Uncertain(mean, std, shares, paths, sites=self.sites)

    def budget(self) -> dict[str, float]:
        """Each source's share of the variance, averaged over the entries, largest first."""
        totals: dict[str, float] = {}
        for (_, source), share in self.shares.items():
            totals[source.value] = totals.get(source.value, 0.0) + float(share[self.std > 0].sum())
        whole = sum(totals.values())
        ranked = sorted(totals, key=totals.__getitem__, reverse=True)
        return {name: totals[name] / whole for name in ranked if totals[name] > 0}

    def detached(self) -> "Uncertain":
        """Without any hold on the model behind it, which may be large."""
        if not can_keep(self.mean.size):
            return self
        return replace(self, paths=copy(self.paths), sites=())

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"sites": ()}


def student_mixing(size: int, rng: np.random.Generator) -> Mixing:
    """For `size` joint draws, which are Student-t."""
    scales = np.sqrt((TAIL_DOF - 2) / rng.chisquare(TAIL_DOF, (size, 1)) / PATHS)
    return cache(lambda key: scales * rng.standard_normal((size, PATHS)))


def variance_shares(stds: Array) -> Array:
    """Each row's share of the sum of squares, at any scale. Infinite ones share all of it."""
    stds = np.where(np.isinf(stds).any(axis=0), np.isinf(stds), stds)
    largest = stds.max(axis=0, initial=0.0)
    squares = (stds / np.where(largest > 0, largest, 1)) ** 2
    return np.asarray(squares / np.where(largest > 0, squares.sum(axis=0), 1))


def apportion(
    sizes: Mapping[int, Array], mix: Shares, shape: tuple[int, ...]
) -> tuple[Array, Shares]:
    """The std and the shares, from each key's std and the weights of the sources within it."""
    stacked = np.array(list(sizes.values())).reshape(len(sizes), *shape)
    shares: dict[tuple[int, Source], Array] = {}
    for key, of_key in zip(sizes, variance_shares(stacked), strict=True):
        weights = {name: weight + 1e-300 for name, weight in mix.items() if name[0] == key}
        whole = sum(weights.values())
        shares |= {name: np.asarray(of_key * weight / whole) for name, weight in weights.items()}
    return np.asarray(np.hypot.reduce(stacked, axis=0, initial=0.0)), shares


def concatenate(parts: Sequence[Uncertain]) -> Uncertain:
    """Along the first axis."""
    if len(parts) == 1:
        return parts[0]
    names = dict.fromkeys(name for part in parts for name in part.shares)
    keys = dict.fromkeys(key for key, _ in names)

    def joined(pick: Callable[[Uncertain], Any]) -> Array:
        return np.concatenate([np.broadcast_to(pick(part), part.shape) for part in parts])

    def draw(block: slice) -> PathsByKey:
        count = block.stop - block.start
        each = [(part.paths(block), np.broadcast_to(0.0, (count, *part.shape))) for part in parts]
        return {
            key: np.concatenate([draws.get(key, zeros) for draws, zeros in each], axis=1)
            for key in keys
        }

    mean = joined(lambda part: part.mean)
    reach = None
    if any(part.reach is not None for part in parts):
        reach = np.concatenate([reach_of(part) for part in parts], axis=2)
    return Uncertain(
        mean,
        joined(lambda part: part.std),
        {name: joined(operator.methodcaller("share_of", name)) for name in names},
        LazyPaths(draw, mean.size),
        (joined(lambda part: part.bounds[0]), joined(lambda part: part.bounds[1])),
        reach,
        merged_sites(parts),
    )


def stack(parts: Sequence[Uncertain]) -> Uncertain:
    """Along a new first axis."""
    return concatenate([part[None] for part in parts])


def reach_of(value: Uncertain) -> Array:
    if value.reach is not None:
        return value.reach
    return np.asarray(np.multiply.outer(np.array([RADII, RADII]), value.std))


def merged_sites(parts: Iterable[Uncertain]) -> tuple[Any, ...]:
    return tuple(dict.fromkeys(site for part in parts for site in part.sites))
