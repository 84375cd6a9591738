"""Prior variance of f outside the region that the runs cover (extrapolation error).

No check on the runs reaches beyond them, and there f may meet a cap, a penalty or another regime.
So each sample path of f gains the random field

    Σ_c a_c(x, θ) · g_c(θ),

with a channel c for each side of each input. The amplitude a_c is 0 among the runs and grows with
the distance from them, and the g_c are independent unit processes. An integral of f inherits the
mean of each a_c, so differences and other distributions need no rule of their own.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import special
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist

from .._emulators.data import Data
from .._emulators.missing import MissingRegion
from .._kernels.warp import apply_warps
from .._measures.sobol import sobol_scores
from .._measures.target import Target, Targets
from .._types import Array, Indices, Mask
from .._uncertainty.factors import FACTORS
from .._uncertainty.paths import as_paths, root_mean_square
from .theta_range import ThetaRange, even_scale, typical_rows

_NODES = 2**12  # over all the θ at which x_dist is looked at
_ANCHORS = 16
_NEGLECTED_STD = 0.5  # a std of the runs along a slanted direction, where each input has 1
_OTHER_CHANNELS = 4  # a slanted direction's two sides, holes, and where runs give no result
_HOLE_NODES = 64  # at each anchor


def deviation(distance: Array) -> Array:
    """The std of f about its model, in f's own stds, at this many of the runs' ranges from them.

    A straight f changes by √12 stds over a uniform range. Close by, twice that is allowed. It
    fades near the runs, since a change is unlikely to lie just there.
    """
    fading = np.minimum(distance / FACTORS.near_the_runs, 1) ** 2
    return np.asarray(
        FACTORS.extrapolation * (3 * distance + 5 * np.minimum(distance, 0.5)) * fading
    )


@dataclass(frozen=True, eq=False)
class Extrapolation:
    """The extrapolation error of `targets`, which are asked for at points `within` some range."""

    targets: Targets
    within: ThetaRange
    runs: Data
    missing: MissingRegion | None

    def amplitudes(self, theta: Array) -> Array:
        """The mean of each a_c, (m, channels), in stds of f."""
        inputs = self.runs.theta.shape[1] + self.runs.x.shape[1]
        amplitudes = np.zeros((len(theta), 2 * inputs + _OTHER_CHANNELS))
        if (beyond := self.within.beyond(theta)).any():
            above = theta > self.within.ends[1]
            sides = np.stack([~above, above], axis=2) * deviation(beyond)[..., None]
            amplitudes[:, : 2 * theta.shape[1]] = sides.reshape(len(theta), -1)
        if self.runs.x.size and theta.shape[1] == self.runs.theta.shape[1]:
            amplitudes[:, 2 * theta.shape[1] :] = self._over_x(theta)
        return amplitudes

    def std(self, theta: Array) -> Array:
        return np.asarray(np.linalg.norm(self.amplitudes(theta), axis=1))

    def paths(self, theta: Array, amplitudes: Array, key: int) -> Array:
        """Draws of Σ_c amplitudes[:, c] · g_c(θ), (PATHS, m).

        Each g_c is a random level plus a random slope of one std over the runs' range of θ,
        scaled to unit variance.
        """
        dim = self.runs.theta.shape[1]
        scales = self.within.scales[:dim]
        low, high = apply_warps(scales, self.within.ends[:, :dim])
        offsets = (apply_warps(scales, theta[:, :dim]) - (low + high) / 2) / (high - low + 1e-9)
        basis = np.c_[np.ones(len(theta)), offsets]
        basis /= np.hypot.reduce(basis, axis=1, keepdims=True)
        used = np.flatnonzero(amplitudes.any(axis=0))
        # A frame of its own for each channel, so that no draw depends on which others are used.
        frames = [as_paths(np.eye(dim + 1), key + channel) for channel in used.tolist()]
        loadings = (amplitudes[:, used, None] * basis[:, None]).reshape(len(theta), -1)
        return np.asarray(np.hstack(frames) @ loadings.T)

    def _over_x(self, theta: Array) -> Array:
        """The amplitudes of the channels of x. It changes smoothly between a few θ."""
        anchors, amplitudes = self._at_anchors
        if len(anchors) == 1 or not amplitudes.any():
            return amplitudes[:1]
        at, places = (apply_warps(self.within.scales, each) for each in (theta, anchors))
        squares = cdist(at, places, "sqeuclidean") / theta.shape[1]
        return np.asarray(special.softmax(-8 * squares, axis=1) @ amplitudes)

    @cached_property
    def _at_anchors(self) -> tuple[Array, Array]:
        anchors = typical_rows(self.within.seen, _ANCHORS)
        size = min(_NODES // len(anchors), 1024)
        scores = np.tile(sobol_scores(self.runs.x.shape[1], 0, size, 0), (len(anchors), 1))
        nodes = self.targets.target(anchors).nodes(np.arange(len(anchors)).repeat(size), scores)
        amplitudes = _mean_amplitudes(self.runs, nodes, len(anchors))
        if fidelity := self.runs.measure.fidelity:
            finest = self.runs.take(np.flatnonzero(fidelity.levels(self.runs.x) == fidelity.top))
            at_finest = FACTORS.finest_level * _mean_amplitudes(finest, nodes, len(anchors))
            amplitudes = np.maximum(amplitudes, at_finest)
        lost = np.zeros(len(anchors))
        if self.missing:
            lost = self.missing.chance(nodes).reshape(len(anchors), size).mean(axis=1)
        return anchors, np.c_[
            amplitudes, _in_holes(self.runs, nodes, len(anchors)), FACTORS.no_result * lost
        ]


@dataclass(frozen=True, eq=False)
class ConstantExtrapolation(Extrapolation):
    """The extrapolation error given some inputs, which are averaged over in the end."""

    def amplitudes(self, theta: Array) -> Array:
        return super().amplitudes(theta[:1, :0]).repeat(len(theta), axis=0)


def _mean_amplitudes(runs: Data, nodes: Target, anchors: int) -> Array:
    """Mean amplitudes, (anchors, 2 inputs + 2), by side of each input and of the worst slant."""
    assert nodes.values is not None
    signed, distinct = _distances(runs, nodes.theta, nodes.values)
    signed = signed.reshape(anchors, nodes.count // anchors, -1)
    sides = np.stack([deviation(np.maximum(s * signed, 0)).mean(axis=1) for s in (-1, 1)], axis=2)
    sides *= _plausibility(np.abs(signed), distinct)[..., None]
    of_inputs, slanted = np.split(sides, [runs.x.shape[1]], axis=1)
    return np.hstack([of_inputs.reshape(anchors, -1), slanted.max(axis=1, initial=0.0)])


def _in_holes(runs: Data, nodes: Target, anchors: int) -> Array:
    """The amplitude, (anchors,), due to runs that crowd together and leave much of x_dist empty.

    An optimiser's history does. Distances count beyond those to as many evenly spread runs.
    """
    assert nodes.values is not None
    columns = _are_numbers(runs) & (np.ptp(runs.x, axis=0) > 0)
    if columns.sum() < 2:  # the gaps along one input have their own channels
        return np.zeros(anchors)
    rows = runs.shuffle[:1024]
    known = runs.x[rows][:, columns]
    asked = nodes.values.reshape(anchors, -1, len(columns))[:, :_HOLE_NODES, columns]
    warps = [even_scale(column) for column in np.vstack([*asked, known[:16]]).T]
    known, asked = apply_warps(warps, known), apply_warps(warps, np.vstack(list(asked)))
    low, spans = known.min(axis=0), np.ptp(known, axis=0) + np.finfo(float).tiny
    asked = np.clip(asked - low, 0, spans) / spans
    even = special.ndtr(sobol_scores(len(spans), 0, min(len(known), 128), 0))
    known = (known - low) / spans
    usual = cdist(asked, even, "chebyshev").min(axis=1).mean()
    distinct = np.unique(known, axis=0)
    spacing = KDTree(distinct).query(distinct, [2], p=np.inf)[0]
    if np.median(spacing) > FACTORS.crowding * usual * min(128 / len(distinct), 1) ** (
        1 / len(spans)
    ):
        return np.zeros(anchors)  # a design may leave the middle empty on purpose
    gaps = cdist(asked, known, "chebyshev")
    distances = np.maximum(gaps.min(axis=1) - 2 * usual, 0).reshape(anchors, -1)
    share = np.clip((distances > 0).mean(axis=1) / FACTORS.chance_mass - 1, 0, 1.5)
    # Crowded runs understate f's std, so each counts by the mass that is nearest to it.
    y = runs.y[rows, :: runs.y.shape[1] // 64 + 1]
    spreads = root_mean_square(y[gaps.argmin(axis=1)] - y.mean(axis=0))
    understated = np.max(spreads / (root_mean_square(y - y.mean(axis=0)) + 1e-300), initial=1.0)
    return np.asarray(understated * share * deviation(distances).mean(axis=1))


def _are_numbers(runs: Data) -> Mask:
    """Which inputs are neither labels, nor seeds, nor hidden from the model."""
    return np.asarray(~runs.measure.hidden & (np.array(runs.measure.levels) == 0))


def _plausibility(distances: Array, distinct: Array) -> Array:
    """The factor on each axis's amplitude, (anchors, axes), from distances (anchors, nodes, axes).

    Runs that stop short for a reason are a sign that f changes where they stop.
    """
    mass = (distances > 0).mean(axis=1)
    axes = max(int(np.count_nonzero(distinct)), 1)
    # Random draws leave 2/n beyond their range, and each further 1/n is about e times less likely.
    surprise = distinct * mass - 4 - np.log(len(mass) * axes + 1)
    on_purpose = 1.5 * np.clip(surprise / 3, 0, 1) * np.minimum(mass / FACTORS.rare_mass, 1) ** 2
    # With many inputs, each has less of f's spread, and some tail is always missed.
    by_chance = np.minimum(mass / FACTORS.chance_mass, 1) ** 2 / axes**0.75
    nearest = np.where(distances > 0, distances, np.inf).min(axis=1)
    apart = np.clip(2 * nearest - 1, 0, 1) * (mass > 0)
    return np.asarray(np.max([on_purpose, by_chance, apart], axis=0))


def _distances(runs: Data, theta: Array, x: Array) -> tuple[Array, Array]:
    """Signed distances from the runs, (points, axes), and their distinct values along each axis.

    The axes are the inputs, and then any directions that the runs neglect.
    """
    measure = runs.measure
    is_label = np.array(measure.layout.levels) > 0
    is_number = _are_numbers(runs)
    known = np.hstack([runs.x[:, is_number], runs.theta])
    warps = [even_scale(column) for column in known.T]
    known = apply_warps(warps, known)
    asked = apply_warps(warps, np.hstack([x[:, is_number], theta]))
    slanted = _neglected_directions(known, int(is_number.sum()))
    axes = np.hstack([np.eye(known.shape[1], is_number.sum()), slanted])
    distances = np.zeros((len(x), x.shape[1] + slanted.shape[1]))
    distinct = np.zeros(distances.shape[1])
    columns = np.flatnonzero(np.r_[is_number, np.ones(slanted.shape[1], bool)])
    for j, values, points in zip(columns, (known @ axes).T, (asked @ axes).T, strict=True):
        distances[:, j], distinct[j] = _along(values, points), len(np.unique(values[:4096]))
    for j in np.flatnonzero(is_label & ~measure.hidden):
        distances[:, j], distinct[j] = ~np.isin(x[:, j], runs.x[:, j]), 1
    return distances, distinct


def _neglected_directions(known: Array, inputs: int) -> Array:
    """The directions, (d, r), with a part in x along which the runs hardly vary."""
    count, dim = known.shape
    spread = known.std(axis=0)
    if dim < 2 or count < 12 * dim or not spread.all():
        return np.empty((dim, 0))
    variances, directions = np.linalg.eigh(np.corrcoef(known.T))
    narrow = (variances < _NEGLECTED_STD**2) & (variances > 1e-12)
    in_x = np.linalg.norm(directions[:inputs], axis=0) > 0.3
    return np.asarray(directions[:, narrow & in_x] / spread[:, None])


def _along(known: Array, asked: Array) -> Array:
    """Distances to `known` in units of its range, negative below its middle.

    With no range, it is ±1.
    """
    known = np.unique(known)
    sides = np.where(asked < (known[0] + known[-1]) / 2, -1, 1)
    if len(known) == 1:
        return np.asarray(1.0 * sides * ~np.isclose(asked, known[0], 1e-9, 1e-12))
    above = np.clip(np.searchsorted(known, asked), 1, len(known) - 1)
    gaps = np.minimum(np.abs(asked - known[above - 1]), np.abs(asked - known[above]))
    between = (asked > known[0]) & (asked < known[-1])
    return np.asarray(
        sides * np.clip(gaps / np.ptp(known) - FACTORS.bridged_gap * between - 1e-9, 0, 1e9)
    )


@dataclass(frozen=True)
class FailedChecks:
    """Extra terms in the error of I(θ) for k outputs, from diagnostics that failed."""

    std: Array  # (k,), in the outputs' units, of what rare values may add
    open_ends: Mask  # (2, k), below and above
    factor: float = 1.0  # on the error of the model

    @classmethod
    def none(cls, outputs: int) -> "FailedChecks":
        return cls(np.zeros(outputs), np.zeros((2, outputs), bool))

    def select(self, columns: Indices) -> "FailedChecks":
        return FailedChecks(self.std[columns], self.open_ends[:, columns], self.factor)
