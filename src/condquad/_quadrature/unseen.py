"""The price of what no run has seen.

No check on the runs reaches beyond them, and there f may change its ways: a cap, a penalty, another
regime. Such a change is taken to alter f's slope by about as much as that slope itself.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import special
from scipy.spatial.distance import cdist

from .._emulators.data import Data
from .._emulators.missing import MissingRegion
from .._kernels.warp import apply_warps
from .._measures.sobol import sobol_scores
from .._measures.target import Target, Targets
from .._types import Array
from .theta_range import ThetaRange, even_scale, typical_rows

_NODES = 2**12  # over all the θ at which x_dist is looked at
_ANCHORS = 16
# A change is as likely anywhere along an input, and a 95% interval need not allow for what is much
# less likely than 1 in 20. So the price fades within this share of the runs' range,
_NEAR = 0.2
_BY_CHANCE = 0.2  # and below this share of x_dist, if so few runs would miss it by chance,
_RARE = 0.02  # or else below this one. It does not fade where x_dist lies a whole range away.
_BRIDGED = 0.15  # of the range: how far between runs the kernel's own variance is price enough
_NARROW = 0.5  # a std of the runs along a slanted direction, where each input has 1
_FINE_ALONE = 0.2  # of the price, for a change that only the last level of fidelity would show
_NO_RESULT = 2.0  # spreads by which f may differ where runs give no result


def deviation(distance: Array) -> Array:
    """How far f may stray, in its spreads, at this many of the runs' ranges from them.

    A straight f changes by √12 spreads over a uniform range. Close by, twice that is allowed.
    """
    return np.asarray(
        (3 * distance + 5 * np.minimum(distance, 0.5)) * np.minimum(distance / _NEAR, 1) ** 2
    )


@dataclass(frozen=True, eq=False)
class UnseenMass:
    """What the part of x_dist that lies far from every run may add to I, in spreads of f."""

    targets: Targets
    within: ThetaRange
    runs: Data
    missing: MissingRegion | None

    def __call__(self, theta: Array) -> Array:
        """(m,), which changes smoothly between a few θ."""
        anchors, prices = self._at_anchors
        if len(anchors) == 1 or not prices.any():
            return np.full(len(theta), prices[0])
        at, places = (apply_warps(self.within.scales, each) for each in (theta, anchors))
        squares = cdist(at, places, "sqeuclidean") / theta.shape[1]
        return np.asarray(special.softmax(-8 * squares, axis=1) @ prices)

    @cached_property
    def _at_anchors(self) -> tuple[Array, Array]:
        anchors = typical_rows(self.within.seen, _ANCHORS)
        size = min(_NODES // len(anchors), 1024)
        scores = np.tile(sobol_scores(self.runs.x.shape[1], 0, size, 0), (len(anchors), 1))
        nodes = self.targets.target(anchors).nodes(np.arange(len(anchors)).repeat(size), scores)
        prices = _prices(self.runs, nodes, len(anchors))
        if fidelity := self.runs.measure.fidelity:
            finest = self.runs.take(np.flatnonzero(fidelity.levels(self.runs.x) == fidelity.top))
            prices = np.maximum(prices, _FINE_ALONE * _prices(finest, nodes, len(anchors)))
        if self.missing:
            lost = self.missing.chance(nodes).reshape(len(anchors), size).mean(axis=1)
            prices = np.hypot(prices, _NO_RESULT * lost)
        return anchors, prices


def _prices(runs: Data, nodes: Target, anchors: int) -> Array:
    """At each anchor, that of the worst axis."""
    assert nodes.values is not None
    distances, distinct = _distances(runs, nodes.theta, nodes.values)
    distances = distances.reshape(anchors, nodes.count // anchors, -1)
    prices = deviation(distances).mean(axis=1) * _plausibility(distances, distinct)
    return np.asarray(prices.max(axis=1, initial=0.0))


def _plausibility(distances: Array, distinct: Array) -> Array:
    """The factor on each axis's price, (anchors, axes), from distances (anchors, nodes, axes).

    Runs that stop short for a reason are a sign that f changes where they stop.
    """
    mass = (distances > 0).mean(axis=1)
    # Random draws leave 2/n beyond their range, and each further 1/n is about e times less likely.
    surprise = distinct * mass - 4 - np.log(mass.size + 1)
    on_purpose = 1.5 * np.clip(surprise / 3, 0, 1) * np.minimum(mass / _RARE, 1) ** 2
    # With many inputs, each has less of f's spread, and some tail is always missed.
    by_chance = np.minimum(mass / _BY_CHANCE, 1) ** 2 / np.sqrt(max(mass.shape[1], 1))
    nearest = np.where(distances > 0, distances, np.inf).min(axis=1)
    apart = np.clip(2 * nearest - 1, 0, 1) * (mass > 0)
    return np.asarray(np.max([on_purpose, by_chance, apart], axis=0))


def _distances(runs: Data, theta: Array, x: Array) -> tuple[Array, Array]:
    """From the runs, (points, axes), and how many distinct values they have along each axis.

    The axes are the inputs, and any directions that the runs neglect.
    """
    measure = runs.measure
    is_label = np.array(measure.layout.levels) > 0
    is_seed = np.array(measure.levels) > np.array(measure.layout.levels)
    is_number = ~(measure.hidden | is_seed | is_label)
    labels = [~np.isin(x[:, j], runs.x[:, j]) for j in np.flatnonzero(is_label & ~measure.hidden)]
    known = np.hstack([runs.x[:, is_number], runs.theta])
    warps = [even_scale(column) for column in known.T]
    known = apply_warps(warps, known)
    asked = apply_warps(warps, np.hstack([x[:, is_number], theta]))
    axes = np.eye(known.shape[1], is_number.sum())
    axes = np.hstack([axes, _neglected_directions(known, int(is_number.sum()))])
    along = [_along(*pair) for pair in zip((known @ axes).T, (asked @ axes).T, strict=True)]
    distinct = [1] * len(labels) + [len(np.unique(each)) for each in (known[:4096] @ axes).T]
    return np.reshape(labels + along, (-1, len(x))).T.astype(float), np.array(distinct, float)


def _neglected_directions(known: Array, inputs: int) -> Array:
    """(d, r): those with a part in x along which the runs hardly vary, beyond chance."""
    count, dim = known.shape
    spread = known.std(axis=0)
    if dim < 2 or count < 12 * dim or not spread.all():
        return np.empty((dim, 0))
    variances, directions = np.linalg.eigh(np.corrcoef(known.T))
    narrow = (variances < _NARROW**2) & (variances > 1e-12)
    in_x = np.linalg.norm(directions[:inputs], axis=0) > 0.3
    return np.asarray(directions[:, narrow & in_x] / spread[:, None])


def _along(known: Array, asked: Array) -> Array:
    """In units of the range of `known`. If that has none, any other value is one away."""
    known = np.unique(known)
    if len(known) == 1:
        return np.asarray(1.0 * ~np.isclose(asked, known[0], 1e-9, 1e-12))
    above = np.clip(np.searchsorted(known, asked), 1, len(known) - 1)
    gaps = np.minimum(np.abs(asked - known[above - 1]), np.abs(asked - known[above]))
    between = (asked > known[0]) & (asked < known[-1])
    return np.asarray(np.clip(gaps / np.ptp(known) - _BRIDGED * between - 1e-9, 0, 1e9))


def unseen_price(within: ThetaRange, mass: UnseenMass | None, theta: Array) -> Array:
    """(m,), in spreads of f: for θ that lie beyond the runs, and for x_dist at each."""
    beyond = deviation(within.beyond(theta).max(axis=1, initial=0.0))
    return np.asarray(np.hypot(beyond, mass(theta))) if mass else beyond
