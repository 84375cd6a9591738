"""A value, and its error as sample paths of independent, named sources."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from copy import copy
from dataclasses import dataclass, replace
from functools import cache, cached_property, partial
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from .._types import Array, Mask
from .intervals import AT_95, RADII, TAIL_DOF, half_width, offset_at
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
from .sources import Source, key_of

BySource: TypeAlias = Mapping[tuple[int, Source], Array]
Ends: TypeAlias = tuple[Array | float, Array | float]
# From the key of a source to the weights, (size, PATHS), that turn its paths into new draws.
Mixing: TypeAlias = Callable[[int], Array]
UNBOUNDED = (-np.inf, np.inf)


@dataclass(frozen=True, eq=False)
class Uncertain:
    """An array of any shape. Its std, its error budget and its intervals are all derived.

    Attributes
    ----------
    mean
        The estimate.
    sizes, paths
        The error. `paths` are draws of it, by the key of each independent source, and `sizes` are
        their root mean squares, which closed forms give before any path is drawn.
    bounds
        Between which the value is known to lie.
    quantiles : (2, RADII, *shape), optional
        Where the error is not Student-t: the distances to its quantiles below and above, in units
        of `scale`. An open end is inf.
    sites
        Where the model was read for this value, which is what a goal aims at.
    """

    mean: Array
    sizes: BySource
    paths: LazyPaths
    bounds: Ends = UNBOUNDED
    quantiles: Array | None = None
    sites: tuple[Any, ...] = ()

    @classmethod
    def exact(cls, mean: ArrayLike) -> "Uncertain":
        return cls(np.asarray(mean, float), {}, LazyPaths(lambda _: {}, 0))

    @classmethod
    def of_source(
        cls, mean: Array, std: Array, key: int, source: Source, draw: Callable[[slice], Array]
    ) -> "Uncertain":
        """`draw` gives a block of its paths, whose root mean square is `std`."""
        paths = LazyPaths(lambda block: {key: draw(block)}, np.size(std))
        return cls(np.asarray(mean), {(key, source): np.asarray(std)}, paths)

    @classmethod
    def linear(cls, mean: Array, loadings: Array, key: int, source: Source) -> "Uncertain":
        """mean + Σ loadings[q] · ξ_q, for standard normal ξ that belong to `key`."""
        std = root_mean_square(loadings) * np.sqrt(len(loadings))
        return cls.of_source(mean, std, key, source, lambda block: as_paths(loadings, key)[block])

    @classmethod
    def independent(cls, mean: Array, std: Array, key: int, source: Source) -> "Uncertain":
        """Each entry has an error of its own, which is open where `std` is infinite."""
        mean, std = np.broadcast_arrays(np.asarray(mean, float), np.asarray(std, float))
        finite = np.where(np.isinf(std), 0, std)

        def draw(block: slice) -> Array:
            if std.size <= PATHS:
                normals = as_paths(np.eye(std.size), key)[block]
            else:
                streams = (np.random.default_rng([key, path]) for path in range(PATHS)[block])
                normals = np.array([rng.choice([-1.0, 1.0], std.size) for rng in streams])
            return np.asarray(normals.reshape(len(normals), *std.shape) * finite)

        return cls.of_source(mean, finite, key, source, draw).opened(np.isinf(std))

    @property
    def shape(self) -> tuple[int, ...]:
        return self.mean.shape

    @property
    def keys(self) -> list[int]:
        return list(dict.fromkeys(key for key, _ in self.sizes))

    @cached_property
    def scale(self) -> Array:
        """The root mean square of all the paths, which is finite even where an end is open."""
        return _norm(self.sizes.values(), self.shape)

    @property
    def open_ends(self) -> Mask:
        """Whether the 95% interval is open below, and above: (2, *shape)."""
        if self.quantiles is None:
            return np.zeros((2, *self.shape), bool)
        return np.asarray(np.isinf(self.quantiles[:, AT_95]))

    @property
    def std(self) -> Array:
        if self.quantiles is None:
            return self.scale
        return np.where(self.open_ends.any(axis=0), np.inf, self.scale)

    @property
    def offsets(self) -> Array:
        """The distances from the mean to the interval's ends at each radius: (2, RADII, *shape)."""
        return times(self._standard_quantiles, self.scale, keep_open=True)

    @property
    def _standard_quantiles(self) -> Array:
        if self.quantiles is not None:
            return self.quantiles
        return np.asarray(np.multiply.outer(np.array([RADII, RADII]), np.ones(self.shape)))

    def share_of(self, source: Source) -> Array:
        """This source's share of each entry's variance."""
        part = _norm((size for name, size in self.sizes.items() if name[1] is source), self.shape)
        return np.asarray((part / np.where(self.scale > 0, self.scale, 1)) ** 2)

    def budget(self) -> dict[str, float]:
        """Each source's share, averaged over the entries, largest first. An open end is unseen."""
        is_open = self.open_ends.any(axis=0)
        totals = {Source.UNSEEN: float(is_open.sum())}
        for source in dict.fromkeys(source for _, source in self.sizes):
            totals[source] = totals.get(source, 0.0) + float(self.share_of(source)[~is_open].sum())
        whole = sum(totals.values())
        ranked = sorted(totals, key=totals.__getitem__, reverse=True)
        return {source.value: totals[source] / whole for source in ranked if totals[source] > 0}

    def values_at(self, z: Array) -> Array:
        """The values that lie z, (points, *shape), standard deviations out."""
        standard = z if self.quantiles is None else offset_at(self.quantiles, z)
        offsets = times(standard, self.scale, keep_open=True)
        return np.asarray(np.clip(self.mean + offsets, *self.bounds))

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
            {name: take(size) for name, size in self.sizes.items()},
            self.paths.then(partial(take, leading=1), index.size),
            (low, high),
            None if self.quantiles is None else take(self.quantiles, 2),
            self.sites,
        )

    def __getitem__(self, index: Any) -> "Uncertain":
        return self.rearranged(lambda values: values[index])

    def reshape(self, shape: tuple[int, ...]) -> "Uncertain":
        return self if shape == self.shape else self.rearranged(lambda a: a.reshape(shape))

    def broadcast_to(self, shape: tuple[int, ...]) -> "Uncertain":
        return self if shape == self.shape else self.rearranged(lambda a: np.broadcast_to(a, shape))

    def scaled(self, slope: Array | float) -> "Uncertain":
        """The value with its error, but not its mean or its bounds, multiplied by `slope`."""
        quantiles = self.quantiles
        if quantiles is not None:
            quantiles = times(np.where(np.less(slope, 0), quantiles[::-1], quantiles), slope != 0)
        sizes = {name: np.asarray(size * np.abs(slope)) for name, size in self.sizes.items()}
        paths = self.paths.then(lambda draws: draws * slope, self.mean.size)
        return replace(self, sizes=sizes, paths=paths, quantiles=quantiles)

    def with_scale(self, scale: Array) -> "Uncertain":
        """The same paths, stretched. An entry that had none gets an error of its own."""
        has_error = self.scale > 0
        factor = np.divide(scale, self.scale, out=np.ones(self.shape), where=has_error)
        stretched = replace(self.scaled(factor), quantiles=self.quantiles)
        if not (missing := np.where(has_error, 0, scale)).any():
            return stretched
        key = key_of(self.mean, *self.keys[:1])
        extra = Uncertain.independent(np.zeros(self.shape), missing, key, Source.MODEL)
        return replace(add(stretched, extra), bounds=self.bounds, quantiles=self.quantiles)

    def with_offsets(self, offsets: Array) -> "Uncertain":
        """The same paths, stretched to these `offsets` by the mean of its closed 95% ends."""
        closed = np.where(np.isinf(offsets), 0, offsets)
        ends = np.maximum(np.isfinite(offsets[:, AT_95]).sum(axis=0), 1)
        scale = closed[:, AT_95].sum(axis=0) / ends / RADII[AT_95]
        # Where those ends say nothing, the other levels may.
        scale = np.where(scale > 0, scale, 1e-6 * closed.max(axis=(0, 1)))
        scale = np.where(
            np.isinf(offsets[:, AT_95]).all(axis=0) & (self.scale > 0), self.scale, scale
        )
        return replace(self.with_scale(scale), quantiles=offsets / np.where(scale > 0, scale, 1))

    def opened(self, ends: Mask | np.bool_) -> "Uncertain":
        """The value with these ends, which broadcast to (2, *shape), open at every level."""
        if not np.any(ends):
            return self
        is_open = np.broadcast_to(ends, (2, *self.shape))[:, None]
        return replace(self, quantiles=np.where(is_open, np.inf, self._standard_quantiles))

    def total_paths(self) -> Array:
        """The sample paths of all sources together, (PATHS, *shape)."""
        return np.asarray(sum(self.paths().values(), np.zeros((PATHS, *self.shape))))

    def draw(self, size: int, mixing: Mixing) -> Array:
        """Joint draws of the value, (size, *shape), stretched to its std as the covariance is."""
        total, squares = np.zeros((size, *self.shape)), np.zeros(self.shape)
        for block in blocks(self.mean.size):
            for key, paths in self.paths(block).items():
                standard = paths / np.where(self.scale > 0, self.scale, 1)
                total += np.tensordot(mixing(key)[:, block], standard, 1)
                squares += (standard**2).sum(axis=0) / PATHS
        stretch = self.scale / np.sqrt(np.where(squares > 0, squares, 1))
        return np.asarray(np.clip(self.mean + stretch * total, *self.bounds))

    def covariance(self) -> Array:
        """The covariance between all entries, (size, size)."""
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

    def through(
        self, mean: Array, changes: Callable[[Array], Array], scale: Array | None = None
    ) -> "Uncertain":
        """An answer that is a functional of this value, with the error that it inherits.

        `changes` takes some errors, (b, *shape), and returns what each does to the answer. For an
        answer that is far from linear, the caller finds its `scale`, and the paths are the odd
        part of the changes.
        """

        def path_of(errors: Array) -> Array:
            return changes(errors) if scale is None else (changes(errors) - changes(-errors)) / 2

        parts = [
            {key: path_of(paths) for key, paths in self.paths(block).items()}
            for block in blocks(self.mean.size)
        ]
        draws = {key: np.concatenate([part[key] for part in parts]) for key in self.keys}
        mean = np.asarray(mean)
        by_key = {key: root_mean_square(paths) for key, paths in draws.items()}
        mix = {name: _norm(size.ravel(), ()) for name, size in self.sizes.items()}
        paths = LazyPaths(lambda block: {key: draws[key][block] for key in draws}, mean.size)
        answer = Uncertain(mean, apportion(by_key, mix), paths, sites=self.sites)
        answer = answer if scale is None else answer.with_scale(scale)
        return self._carry_open_ends(answer, changes) if self.open_ends.any() else answer

    def _carry_open_ends(
        self, answer: "Uncertain", changes: Callable[[Array], Array]
    ) -> "Uncertain":
        """Push the open ends a million times their size, and then a million times as far.

        An answer that keeps moving is open on that side. One that levels off, as a chance does,
        may lie anywhere up to that level.
        """
        unit = np.abs(self.mean) + self.scale
        unit = unit.max(axis=tuple(range(unit.ndim - 1)), keepdims=True)
        uneven = np.random.default_rng(0).uniform(-1, 1, self.shape)
        # Opposite patterns move a contrast both ways.
        pushes = np.array([4 + uneven, 4 - uneven]) * np.where(unit > 0, unit, 1)
        below, above = self.open_ends
        probes = np.concatenate([-1.0 * below * pushes, above * pushes])
        try:
            with np.errstate(all="ignore"):
                near, far = changes(1e6 * probes), changes(1e12 * probes)
        except ValueError:  # a user's function of the value overflows out there
            return answer.opened(np.True_)
        grows = ~(np.abs(far) <= 1.2 * np.abs(near) + answer.scale)
        level = np.where(grows, 0, np.abs(far)).max(axis=0) / RADII[AT_95]
        key = key_of("open ends", *self.keys[:1])
        answer = add(answer, Uncertain.linear(0 * level, level[None], key, Source.UNSEEN))
        return answer.opened(np.array([grows & ~(far > 0), grows & ~(far < 0)]).any(axis=1))

    def detached(self) -> "Uncertain":
        """The value without any hold on the model behind it, which may be large."""
        if not can_keep(self.mean.size):
            return self
        return replace(self, paths=copy(self.paths), sites=())

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"sites": ()}


def times(values: Array | float, factor: Any, keep_open: bool = False) -> Array:
    """A product in which an open end times zero is zero or, with `keep_open`, still open."""
    if keep_open:
        return np.asarray(values * np.where(np.isinf(values), 1, factor))
    return np.asarray(np.where(np.equal(factor, 0), 0, values) * factor)


def _norm(parts: Iterable[Array], shape: tuple[int, ...]) -> Array:
    stacked = parts if isinstance(parts, np.ndarray) else np.array([np.zeros(shape), *parts])
    return np.asarray(np.hypot.reduce(stacked, axis=0, initial=0.0))


def add(left: Uncertain, right: Uncertain) -> Uncertain:
    """The sum of two values of one shape. Any skewed or open ends add in quadrature."""

    def draw(block: slice) -> PathsByKey:
        first, second = left.paths(block), right.paths(block)
        return (
            first | second | {key: first[key] + second[key] for key in first.keys() & second.keys()}
        )

    paths = LazyPaths(draw, left.mean.size)
    mean = np.asarray(left.mean + right.mean)
    bounds = (left.bounds[0] + right.bounds[0], left.bounds[1] + right.bounds[1])
    total = Uncertain(
        mean, {**left.sizes, **right.sizes}, paths, bounds, None, merged_sites([left, right])
    )
    apart = np.asarray(np.hypot(left.scale, right.scale))
    if share_a_source(left, right):
        mix = {
            name: np.hypot(left.sizes.get(name, 0), right.sizes.get(name, 0))
            for name in total.sizes
        }
        total = replace(total, sizes=apportion(sizes_of(paths, mean.size), mix))
    else:  # neither the paths nor a pass over all the sources is needed yet
        vars(total)["scale"] = apart
        if len(total.sizes) > 16 and can_keep(mean.size):  # a long sum would nest too deeply
            paths()
    rounding = np.spacing(np.maximum(np.abs(left.mean), np.abs(right.mean)))
    if (lost := (total.scale > 0) & (total.scale < rounding)).any():
        total = total.with_scale(np.where(lost, rounding, total.scale))
    if left.quantiles is None and right.quantiles is None:
        return total
    quantiles = np.hypot(left.offsets, right.offsets) / np.where(apart > 0, apart, 1)
    return replace(total, quantiles=quantiles)


def share_a_source(left: Uncertain, right: Uncertain) -> bool:
    few, many = sorted([left, right], key=lambda value: len(value.sizes))
    return any((key, source) in many.sizes for key in few.keys for source in Source)


def sizes_of(paths: LazyPaths, size: int) -> dict[int, Array]:
    """Each key's root mean square, for paths with `size` entries."""
    sizes: dict[int, Array] = {}
    for block in blocks(size):
        for key, draws in paths(block).items():
            part = root_mean_square(draws) * np.sqrt(len(draws) / PATHS)
            sizes[key] = np.hypot(sizes.get(key, 0), part)
    return sizes


def apportion(by_key: Mapping[int, Array], mix: BySource) -> BySource:
    """Each key's size, split among its sources as their sizes in `mix` are."""
    sizes: dict[tuple[int, Source], Array] = {}
    for key, size in by_key.items():
        names = [(key, source) for source in Source if (key, source) in mix]
        parts = np.array(np.broadcast_arrays(*(mix[name] for name in names)))
        parts = np.where(parts.any(axis=0), parts, 1)
        shares = parts / _norm(parts, ())
        sizes |= {name: np.asarray(size * share) for name, share in zip(names, shares, strict=True)}
    return sizes


def student_mixing(size: int, rng: np.random.Generator) -> Mixing:
    """Weights on the paths for `size` joint draws, which are Student-t."""
    scales = np.sqrt((TAIL_DOF - 2) / rng.chisquare(TAIL_DOF, (size, 1)) / PATHS)
    return cache(lambda key: scales * rng.standard_normal((size, PATHS)))


def concatenate(parts: Sequence[Uncertain]) -> Uncertain:
    """Join values along their first axis."""
    if len(parts) == 1:
        return parts[0]
    names = dict.fromkeys(name for part in parts for name in part.sizes)
    keys = dict.fromkeys(key for key, _ in names)

    def joined(values: Iterable[Any]) -> Array:
        pairs = zip(values, parts, strict=True)
        return np.concatenate([np.broadcast_to(value, part.shape) for value, part in pairs])

    def draw(block: slice) -> PathsByKey:
        count = block.stop - block.start
        each = [(part.paths(block), np.broadcast_to(0.0, (count, *part.shape))) for part in parts]
        return {
            key: np.concatenate([draws.get(key, zeros) for draws, zeros in each], axis=1)
            for key in keys
        }

    mean = joined(part.mean for part in parts)
    quantiles = None
    if any(part.quantiles is not None for part in parts):
        quantiles = np.concatenate([part._standard_quantiles for part in parts], axis=2)
    return Uncertain(
        mean,
        {name: joined(part.sizes.get(name, 0.0) for part in parts) for name in names},
        LazyPaths(draw, mean.size),
        (joined(part.bounds[0] for part in parts), joined(part.bounds[1] for part in parts)),
        quantiles,
        merged_sites(parts),
    )


def stack(parts: Sequence[Uncertain]) -> Uncertain:
    """Join values along a new first axis."""
    return concatenate([part[None] for part in parts])


def merged_sites(parts: Iterable[Uncertain]) -> tuple[Any, ...]:
    return tuple(dict.fromkeys(site for part in parts for site in part.sites))
