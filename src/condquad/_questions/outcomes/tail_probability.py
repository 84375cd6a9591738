"""The chance of an event, and quantiles, from an importance sample of the fitted f's tail.

The emulator's error matters only near the limit, so its paths are drawn on a subsample from there.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial, reduce
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import special

from ..._errors import NoAnswerError
from ..._measures.sobol import sobol_scores
from ..._quadrature.calibration_error import probit_std
from ..._quadrature.functional import Functional
from ..._sampling.tail_nodes import REPLICATES, tail_nodes
from ..._sampling.tempering import LEAST_CHANCE, Threshold, resample, temper, with_islands
from ..._types import Array, Indices
from ..._uncertainty.arithmetic import apply
from ..._uncertainty.intervals import RADII, half_width, std_of_draws
from ..._uncertainty.replicates import replicate_loadings
from ..._uncertainty.sources import Source, key_of
from ..._uncertainty.uncertain import Uncertain, add
from ..locating import opposite_pairs
from .events import Event
from .tail_model import NodeSet, TailModel

_PLAUSIBLE_STDS = 2.5  # stds of the emulator, within which a point may be past the limit
# On a rough std. Beside a jump the full one is several times larger.
_ROUGH_FACTORS = (1.0, 3.0)
_LEAST_MISCLASSIFICATION = 0.1  # the chance of lying on the other side of the limit
_LEAST_SHARE_AT_STAKE = 0.005  # of what is at stake
_NODES = 2**17  # over all rows
_PARTICLES = 2**12
_ERROR_NODES = 2**11
_ERROR_VALUES = 2**14  # nodes times outputs in one row, which bounds the memory of their paths
_SMOOTHING_NODES = (
    24  # nodes, across which a limit is smoothed so that small errors move its chance
)
_LEAST_BOUND = 1e-12  # an upper bound is never below this


def _per_row(total: int, rows: int, fewest: int, most: int) -> int:
    """A power of two, for each row's share of `total`."""
    return int(np.clip(2 ** int(np.log2(max(total / rows, 1))), fewest, most))


@dataclass(frozen=True)
class TailSample:
    """An importance sample for each of A rows. Margins are positive in the tail."""

    nodes: NodeSet
    weights: Array  # (A, N)
    values: Array  # (A, N, k)
    is_whole: bool
    scores: Array | None = None


def sample_tail(
    model: TailModel,
    theta: Array,
    margin: Callable[[Indices, Array, Array | None], Array],
    tilt: Threshold,
    rng: np.random.Generator,
    effort: float = 1.0,
) -> TailSample:
    """`margin` takes rows, values and any stds. Half of the sample follows what may be the tail."""
    target = model.target(theta)
    count = len(theta)
    size = _per_row(int(effort * _NODES), count, 512, int(effort * 2**15))
    if listed := model.listed(target, 4 * size):
        return TailSample(*listed, model.values(listed[0]), True)

    def evaluate(pessimistic: bool, rows: Indices, scores: Array) -> Array:
        nodes = model.points(target, rows, scores)
        return margin(rows, model.values(nodes), model.rough_std(nodes) if pessimistic else None)

    shape = (count, _per_row(int(effort * _PARTICLES), count, 64, int(effort * 1024)), model.dim)
    kinds = (False, True) if effort >= 1 else (True,)  # a rough sample only steers a design
    clouds = [temper(partial(evaluate, each), tilt, shape, rng) for each in kinds]
    masses = np.exp(np.min([cloud.log_mass for cloud in clouds], axis=0))
    if len(landmarks := model.landmarks(target, clouds[-1].scores.mean(axis=(0, 1)))):
        clouds = [
            with_islands(cloud, partial(evaluate, kind), landmarks, rng)
            for cloud, kind in zip(clouds, kinds, strict=True)
        ]
    scores, weights = tail_nodes(np.array([cloud.scores for cloud in clouds]), masses, size, rng)
    nodes = model.points(target, np.arange(count), scores)
    return TailSample(nodes, weights, model.values(nodes), False, scores)


class NearLimit(NamedTuple):
    """A subsample of the nodes near a limit, on which the emulator's paths are drawn."""

    picks: Indices  # (A, M)
    weights: Array  # (A, M), with which they stand for all the nodes
    width: Array  # (A, 1), over which the limit is smoothed


def near_limit(
    margins: Array,
    stds: Array,
    weights: Array,
    size: int,
    rng: np.random.Generator,
    factors: tuple[float, ...] = _ROUGH_FACTORS,
) -> NearLimit:
    """An equal share of the picks follows each of these `factors` on the stds."""
    gaps = np.sort(np.abs(margins), axis=1)[:, :_SMOOTHING_NODES]
    width = gaps[:, -1:] - gaps[:, :1] + 1e-12
    reach = np.hypot(width, _PLAUSIBLE_STDS * np.multiply.outer(factors, stds))
    log_closeness = -8 * np.log1p((margins / reach) ** 2 / 4)
    chances = special.softmax(np.log(weights + 1e-300) + log_closeness, axis=2).mean(axis=0)
    picks = resample(chances, size, rng)
    return NearLimit(picks, _picked(weights, picks) / (size * _picked(chances, picks)), width)


def _picked(table: NDArray[Any], picks: Indices) -> NDArray[Any]:
    return np.take_along_axis(table, picks.reshape(picks.shape + (1,) * (table.ndim - 2)), axis=1)


def _replicates(terms: Array) -> Array:
    """Each replicate's estimate, (REPLICATES, A), from terms (A, N) that sum to the whole."""
    return np.asarray(terms.reshape(len(terms), -1, REPLICATES).sum(axis=1).T * REPLICATES)


def _probit(chance: Array) -> Array:
    return np.asarray(special.ndtri(np.clip(chance, LEAST_CHANCE, 1 - LEAST_CHANCE)))


def _own_error(std: Array, key: int, source: Source) -> Uncertain:
    return Uncertain.independent(np.zeros(len(std)), std, key, source)


class Chances:
    """The chance of one event at each θ. The rarer of it and its complement is what is sampled."""

    def __init__(self, model: TailModel, theta: Array, event: Event, effort: float = 1.0) -> None:
        self.model = model
        self._theta = theta
        self._key = key_of(model.function.key, theta, event.above, event.below, event.needs_all)
        self._rng = np.random.default_rng(self._key)
        self._event, self._blurred = model.strict(event)
        self._unrun = model.unrun_levels(theta)
        rows = np.arange(len(theta))
        pilot = np.tile(sobol_scores(model.dim, 0, 64, 0), (len(theta), 1, 1))
        values = model.values(model.points(model.target(theta), rows, pilot))
        likely = np.median(self._event.margin(values, model.units), axis=1) > 0
        self._sides = np.where(likely, -1.0, 1.0)[:, None]
        tilt = Threshold(np.full(len(theta), LEAST_CHANCE))
        self.sample = sample_tail(model, theta, self._margin, tilt, self._rng, effort)
        self._margins = self._margin(rows, self.sample.values, None)
        self._terms = self.sample.weights * (self._margins > 0)
        self._tails = np.minimum(self._terms.sum(axis=1), 1)

    def _margin(self, rows: Indices, values: Array, stds: Array | None) -> Array:
        sides = self._sides[rows]
        shifts = (
            0.0 if stds is None else sides[..., None] * _PLAUSIBLE_STDS * stds / self.model.units
        )
        return np.asarray(sides * self._event.take(rows).margin(values, self.model.units, shifts))

    @cached_property
    def _deciding(self) -> tuple[Indices, Array]:
        """At each node, the output that may decide, and its std in its own spreads."""
        units = self.model.units
        stds = self.model.rough_std(self.sample.nodes) / units
        margins = self._event.margins(self.sample.values, units)
        deciding = self._event.deciding(margins + self._sides[..., None] * stds)
        return deciding[..., 0], np.take_along_axis(stds, deciding, 2)[..., 0]

    def _near(self, size: int, factors: tuple[float, ...] = _ROUGH_FACTORS) -> NearLimit:
        stds = self._deciding[1]
        return near_limit(self._margins, stds, self.sample.weights, size, self._rng, factors)

    def probits(self) -> Uncertain:
        """Φ⁻¹ of each chance, (A,), whose error is closer to normal than that of the chance."""
        most = _per_row(_ERROR_VALUES, len(self.model.units), 32, 512)
        near = self._near(_per_row(_ERROR_NODES, len(self._tails), 32, most))
        values = _picked(self.sample.values, near.picks)
        centre = _probit(self._tails)

        def smoothed(errors: Array | float) -> Array:
            margins = self._sides * self._event.margin(values + errors, self.model.units)
            return np.asarray((near.weights * special.ndtr(margins / near.width)).sum(axis=-1))

        def changes(errors: Array) -> Array:
            change = smoothed(errors) - smoothed(0.0)
            # A subsample could lose more than there is.
            kept = self._tails**2 / (self._tails + np.abs(change) + 1e-300)
            return _probit(np.where(change > 0, self._tails + change, kept)) - centre

        error = self.model.error(self.sample.nodes.take(near.picks))
        drawn = changes(opposite_pairs(error))
        of_model = error.through(centre, changes, std_of_draws(drawn))
        others = [self._sampling_error(centre), self._unseen_error(centre)]
        std = probit_std(self.model.target(self._theta), centre, self.sample.scores, self._terms)
        if std.any():
            others.append(_own_error(std, self._key + 2, Source.CALIBRATION))
        total = reduce(add, others, of_model)
        # Far in a tail, probits neither add nor rise as far as they fall. So the upper end comes
        # from what each source can add to the chance itself.
        chance = special.ndtr(centre)
        larger = np.maximum(*np.split(drawn, 2)).clip(0)
        gains = [RADII[:, None] * std_of_draws(special.ndtr(centre + larger) - chance)]
        gains += [special.ndtr(centre + RADII[:, None] * each.scale) - chance for each in others]
        offsets = total.offsets
        upper = np.maximum(_probit(chance + np.linalg.norm(gains, axis=0)) - centre, 0)
        offsets[1] = np.where(np.isinf(offsets[1]), np.inf, upper)
        total = total.with_offsets(offsets)
        return apply(np.multiply, [total, Uncertain.exact(self._sides[:, 0])])

    def _reaching(self, centre: Array, chances: Array) -> Array:
        """The std whose 95% interval reaches these chances."""
        return np.asarray(np.abs(_probit(chances) - centre) / half_width(0.95))

    def _sampling_error(self, centre: Array) -> Uncertain:
        bound = self._tails + _LEAST_BOUND
        if not self.sample.is_whole:
            std = np.linalg.norm(replicate_loadings(_replicates(self._terms)), axis=0)
            closest = np.argpartition(np.abs(self._margins), 8, axis=1)[:, :8]
            # With no node in the tail, it may still be as large as three of the nearest.
            missed = 3 * _picked(self.sample.weights, closest).max(axis=1) * (self._tails == 0)
            # Replicates along one input may all count the same nodes, and be a node out together.
            nearest = _picked(self.sample.weights, closest).mean(axis=1)
            bound += np.maximum(half_width(0.95) * np.maximum(std, nearest), missed)
        return _own_error(self._reaching(centre, bound), self._key, Source.INTEGRATION)

    def _unseen_error(self, centre: Array) -> Uncertain:
        """The error from levels that were never run, and from where runs give no result."""
        unrun = sum(chance for _, _, chance in self._unrun)
        std = self._reaching(centre, self._tails * (1 + self._blurred) + unrun)
        if (lost := self.model.lost(self.sample.nodes)) is not None:
            inside = (lost * self._terms).sum(axis=1)
            outside = (lost * self.sample.weights).sum(axis=1) - inside
            std = np.maximum(std, self._reaching(centre, self._tails + 1.1 * outside))
            std = np.maximum(std, self._reaching(centre, self._tails - 0.9 * inside))
        return _own_error(std, self._key + 1, Source.UNSEEN)

    def aim(self, size: int = 384) -> Functional:
        """Points that may lie on either side of the limit, each weighed by how much that matters.

        Their variances stand in for that of the chance (Bect and others, 2012).
        """
        count = len(self._tails)
        near = self._near(size // count, (1.0,))
        deciding, stds = self._deciding
        wrong_side = special.ndtr(-np.abs(self._margins) / (2 * stds + 1e-12))
        misclassified = (self.sample.weights * wrong_side).sum(axis=1, keepdims=True)
        at_stake = misclassified + self._tails[:, None]
        worth = misclassified / (at_stake + 1e-9) + 1e-6
        stds = _picked(stds, near.picks)
        sizes = np.sqrt(worth) / (stds + 0.1 * np.median(stds) + 1e-12)
        columns = _picked(deciding, near.picks).ravel()
        weights = np.zeros((sizes.size, sizes.size, len(self.model.units)))
        each = np.arange(sizes.size)
        weights[each, each, columns] = sizes.ravel() / self.model.units[columns]
        rows = self.sample.nodes.take(near.picks).rows
        wanted = self._contested(self._near(size // count), at_stake)
        for column, value, chance in self._unrun:
            if (chance > _LEAST_SHARE_AT_STAKE * at_stake[:, 0]).any():
                at_level = rows[:: len(rows) // 3].copy()  # several, so that they check each other
                at_level[:, column - self.model.inputs] = value
                wanted = np.vstack([at_level, wanted])
        return Functional(self.model.function, rows, weights, rows, False, wanted)

    def _contested(self, near: NearLimit, at_stake: Array) -> Array:
        """Rows to run where the kernel is too sure to choose them, at most one beside each run.

        They halve the gap across a jump. `at_stake`, (A, 1), adds the disputed mass to a chance.
        """
        nodes = self.sample.nodes.take(near.picks)
        stds = self.model.error(nodes).std
        largest = (stds / self.model.units).max(axis=2)
        wrong_side = special.ndtr(-np.abs(_picked(self._margins, near.picks)) / (largest + 1e-12))
        runs = np.where(
            wrong_side > _LEAST_MISCLASSIFICATION, self.model.understated(nodes, stds), -1
        ).ravel()
        shares = near.weights * wrong_side / (len(at_stake) * at_stake + 1e-300)
        totals = np.bincount(runs + 1, shares.ravel())[1:]
        ranked = np.argsort(-totals)[: np.count_nonzero(totals > _LEAST_SHARE_AT_STAKE)]
        priority = (runs == ranked[:, None]) * (wrong_side * largest).ravel()
        return np.asarray(nodes.rows[priority.argmax(axis=1)])

    def inputs(self, size: int) -> tuple[Array, Array | None]:
        """Draws of x given the first row's event, (size, d), and their scores if they have any."""
        inside = self._sides[0] * self._margins[0] > 0
        if not inside.any():
            raise NoAnswerError(
                "The fitted f never passes this limit, so it has no inputs to show. Check the "
                "limit, or aim runs at it with cq.probability."
            )
        picks = resample((self.sample.weights[0] * inside)[None], size, self._rng)[0]
        values = self.sample.nodes.inputs.values
        assert values is not None
        scores = self.sample.scores
        return values[picks], None if scores is None else scores[0, picks]


def as_chance(probits: Uncertain) -> Uncertain:
    """What lies below the sampler's reach becomes exactly 0, or 1."""
    chance = apply(special.ndtr, [probits])
    stretched = apply(np.multiply, [chance, Uncertain.exact(1 + 4 * LEAST_CHANCE)])
    return apply(np.subtract, [stretched, Uncertain.exact(2 * LEAST_CHANCE)]).within(0.0, 1.0)


def quantiles(model: TailModel, theta: Array, levels: Array) -> Uncertain:
    """Quantiles of a single output: at each θ, (A, d), that of its own level, (A,)."""
    key = key_of(model.function.key, theta, levels)
    rng = np.random.default_rng(key)
    sides = np.where(levels < 0.5, -1.0, 1.0)[:, None]
    masses = np.minimum(levels, 1 - levels)

    def height(rows: Indices, values: Array, stds: Array | None) -> Array:
        return np.asarray(sides[rows] * values[..., 0] + (0 if stds is None else stds[..., 0]))

    sample = sample_tail(model, theta, height, Threshold(masses, ends_at_zero=False), rng)
    heights = sides * sample.values[..., 0]
    quantile = _from_the_top(heights, sample.weights, masses + 1e-12 * sides[:, 0], sample.is_whole)
    margins = heights - quantile[:, None]
    stds = model.rough_std(sample.nodes)[..., 0]
    # Sure nodes hold the quantile back, so the subsample needs them as far as it may move.
    moved = [_from_the_top(heights + s * stds, sample.weights, masses, False) for s in (1, -1)]
    stds = np.hypot(stds, np.ptp(moved, axis=0)[:, None] / 2)
    size = _per_row(_ERROR_NODES, len(theta), 32, 512)
    near = near_limit(margins, stds, sample.weights, size, rng)
    picked = _picked(margins, near.picks)
    mass = (near.weights * special.ndtr(picked / near.width)).sum(axis=1)

    def changes(errors: Array) -> Array:
        """The shift of the limit that keeps the mass beyond it, by bisection.

        That is on a logarithmic scale, since a far node's error may be thousands of times as large.
        """
        errors = sides * errors[..., 0]
        unit = 0.01 * near.width[:, 0]
        low, high = (np.arcsinh(end / unit) for end in (errors.min(axis=2), errors.max(axis=2)))
        for _ in range(9):
            middle = (low + high) / 2
            shifts = unit * np.sinh(middle)
            beyond = special.ndtr((picked + errors - shifts[..., None]) / near.width)
            too_low = (near.weights * beyond).sum(axis=2) > mass
            low, high = np.where(too_low, middle, low), np.where(too_low, high, middle)
        return np.asarray(sides[:, 0] * unit * np.sinh((low + high) / 2))

    error = model.error(sample.nodes.take(near.picks))
    value = error.through(sides[:, 0] * quantile, changes)
    if not sample.is_whole:
        parts = (slice(first, None, REPLICATES) for first in range(REPLICATES))
        each = [
            _from_the_top(heights[:, part], REPLICATES * sample.weights[:, part], masses, False)
            for part in parts
        ]
        std = np.linalg.norm(replicate_loadings(np.array(each)), axis=0)
        value = add(value, _own_error(std, key, Source.INTEGRATION))
    if (lost := model.lost(sample.nodes)) is not None:
        # Where runs give no result, f may be as high or as low as it likes.
        unknown = (lost * sample.weights).sum(axis=1)
        ends = [
            _from_the_top(heights, sample.weights, masses + s * unknown, False) for s in (1, -1)
        ]
        std = np.abs(np.array(ends) - quantile).max(axis=0) / half_width(0.95)
        value = add(value, _own_error(std, key + 1, Source.UNSEEN))
    probits = _probit(masses)
    std = probit_std(model.target(theta), probits, sample.scores, sample.weights * (margins >= 0))
    if std.any():
        shifted = (special.ndtr(probits + side * std) for side in (1, -1))
        ends = [_from_the_top(heights, sample.weights, each, False) for each in shifted]
        value = add(value, _own_error(np.ptp(ends, axis=0) / 2, key + 2, Source.CALIBRATION))
    return value


def _from_the_top(heights: Array, weights: Array, masses: Array, is_whole: bool) -> Array:
    """For each row, the height that has this mass above it."""
    results = []
    for row, shares, mass in zip(heights, weights, masses, strict=True):
        order = np.argsort(-row)
        above = np.cumsum(shares[order])
        if is_whole:
            results.append(row[order][np.searchsorted(above[:-1], mass)])
        else:
            results.append(np.interp(mass, above - shares[order] / 2, row[order]))
    return np.array(results)
