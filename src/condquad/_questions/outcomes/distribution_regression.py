"""The distribution of one noisy output, given the inputs.

A location–scale model with pooled residuals gives the odds of an event. A ridge logistic regression
of the event's indicator then corrects them, as far as the runs show that one shape does not serve.
See Foresi and Peracchi (1995), and Chernozhukov, Fernández-Val and Galichon (2010).
"""

from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import special
from scipy.spatial.distance import cdist

from ..._types import Array
from .errors import holds_for
from .events import Event
from .ridge_glm import Coefficients, fit_glms, gamma, log_evidence, logistic

_CENTRES = 48  # of a kernel's Nyström features
_MOST_FEATURES = 16  # of each kernel
_LEAST_CHANCE = 1e-6  # of the location–scale model, whose far tails are a guess
_INFORMED = 5.0  # the Fisher information of 20 runs with even odds
_STEP = 0.25  # in stds of the noise, for differences that see past single residuals
# Prior stds of the constant, and of the features of: the mean, smooth θ, rough θ, all inputs.
_VARIANCE_PRIORS = np.array(
    [
        [3, 0, 0.3, 0, 0],
        [3, 1.5, 0.3, 0, 0],
        [3, 0.3, 1.5, 0, 0],
        [3, 2, 2, 0, 0],
        [3, 0, 1.5, 1.5, 0],
        [3, 0.3, 0, 0, 1.5],
    ]
)
# The same for log odds, and last for the slope on the location–scale model's own.
_ODDS_PRIORS = np.array(
    [
        [0.25, 0, 0.15, 0, 0, 0.05],
        [2, 1.5, 1.5, 0, 0, 0.7],
        [1, 0.5, 0.7, 0, 0, 0.3],
        [2, 0, 1.5, 0.7, 0, 0.7],
        [2, 0.5, 0, 0, 1.5, 0.7],
    ]
)


class Features:
    """Smooth functions of the ranks of θ, of x, and of the mean of f."""

    def __init__(self, points: Array, means: Array, levels: tuple[int, ...]) -> None:
        """The first columns of `points` are θ, which has this many labels in each."""
        self._levels = levels
        self._ranks = []
        for column in np.c_[points, means].T:
            values, counts = np.unique(column, return_counts=True)
            self._ranks.append((values, (np.cumsum(counts) - counts / 2) / len(column)))
        self._centres = self._coordinates(points[:_CENTRES], means[:_CENTRES])
        self._bases = []
        for centres in self._centres:
            values, vectors = np.linalg.eigh(self._kernel(centres, centres))
            kept = np.flatnonzero(values > 1e-3 * values[-1])[-_MOST_FEATURES:]
            self._bases.append(vectors[:, kept] / np.sqrt(values[kept]))
        self.sizes = [1, *(basis.shape[1] for basis in self._bases)]

    @staticmethod
    def _kernel(left: Array, right: Array) -> Array:
        return np.asarray(np.exp(-cdist(left, right, "sqeuclidean") / 2))

    def _coordinates(self, points: Array, means: Array) -> list[Array]:
        """The points' coordinates for each kernel, in its lengthscales."""
        pairs = zip(np.c_[points, means].T, self._ranks, strict=True)
        ranks = [np.interp(column, *known)[:, None] for column, known in pairs]
        for axis, count in enumerate(self._levels):
            if count:
                ranks[axis] = 0.5 * (points[:, [axis]] == np.arange(count))
        dim = len(self._levels)
        theta = np.hstack([0 * ranks[-1], *ranks[:dim]]) / np.sqrt(max(dim, 1))
        return [
            ranks[-1] / 0.35,
            theta / 0.5,
            theta / 0.12,
            np.hstack(ranks) / np.sqrt(len(ranks)) / 0.35,
        ]

    def __call__(self, points: Array, means: Array) -> Array:
        each = zip(self._coordinates(points, means), self._centres, self._bases, strict=True)
        blocks = [
            self._kernel(coordinates, centres) @ basis for coordinates, centres, basis in each
        ]
        return np.hstack([np.ones((len(points), 1)), *blocks])


class Nodes(NamedTuple):
    """N values of x at one θ."""

    means: Array
    stds: Array
    features: Array
    weights: Array


class Curve(NamedTuple):
    """The probits of T events at one θ, and their errors."""

    probits: Array
    loadings: Array  # (q, T)
    slopes: Array  # with respect to the mean of f


class DistributionRegression:
    def __init__(
        self,
        points: Array,
        y: Array,
        means: Array,
        residuals: Array,
        levels: tuple[int, ...],
        few_priors: bool,
    ) -> None:
        """The runs are in random order. `few_priors` suits one output among many."""
        self.y = y
        self._few_priors = few_priors
        self._is_count = bool((y % 1 == 0).all())
        self._features = Features(points, means, levels)
        features = self._features(points, means)
        largest = np.abs(residuals).max()
        self._unit = largest * np.sqrt(np.mean((residuals / largest) ** 2))
        squares = (residuals / self._unit) ** 2 + 1e-4
        priors = _VARIANCE_PRIORS.repeat(self._features.sizes, axis=1)
        dispersion = max(float(squares.var()), 1.5)  # from above, or the fits would chase outliers
        for tried in (priors[3:5], priors[3:5], priors[[0, 3]] if few_priors else priors):
            self.variance = fit_glms(features[None], tried, gamma(squares, dispersion))
            ratios = squares * np.exp(-features @ self.variance.mean[0])
            dispersion = max(1.2 * float(ratios.var()), 1.5)  # a fit follows its own runs a little
        # The features keep the fitted means: the ranks of left-out ones could give each y away.
        runs = self.nodes(points, means, np.full(len(y), 1 / len(y)))
        self._runs = runs._replace(means=y - residuals)
        self._scores = np.linspace(-1, 1, 21) * special.ndtri(1 - 1 / (len(y) + 1))
        shape = np.quantile(residuals / self._runs.stds, special.ndtr(self._scores))
        shape += 1e-3 * self._scores  # so that it rises strictly
        # Past the last residuals, the tails go on as they went over their last stretch.
        further = (special.ndtri(1 - _LEAST_CHANCE) - self._scores[-1]) / np.ptp(self._scores[:5])
        lowest = shape[0] - further * np.ptp(shape[:5])
        self._shape = np.r_[lowest, shape, shape[-1] + further * np.ptp(shape[-5:])]
        ends = special.ndtri([_LEAST_CHANCE, 1 - _LEAST_CHANCE])
        self._scores = np.r_[ends[0], self._scores, ends[1]]

    def nodes(self, points: Array, means: Array, weights: Array) -> Nodes:
        features = self._features(points, means)
        stds = self._unit * np.exp(features @ self.variance.mean[0] / 2)
        return Nodes(means, stds, features, weights)

    def _offsets(self, nodes: Nodes, event: Event) -> Array:
        """The log odds, (T, N), under the model of location and scale."""
        above, below = event.above, event.below
        if self._is_count:
            above, below = np.floor(above) + 0.5, np.ceil(below) - 0.5

        def under(limits: Array) -> Array:
            standard = (limits - nodes.means) / nodes.stds
            return np.asarray(special.ndtr(np.interp(standard, self._shape, self._scores)))

        chances = np.zeros((len(above), len(nodes.means))) - (event.above < event.below)
        if not np.isnan(above).all():
            chances += np.where(np.isnan(above), 0, 1 - under(above))
        if not np.isnan(below).all():
            chances += np.where(np.isnan(below), 0, under(below))
        return np.asarray(special.logit(np.clip(chances, _LEAST_CHANCE, 1 - _LEAST_CHANCE)))

    @cached_property
    def _priors(self) -> Array:
        return _ODDS_PRIORS[: 2 if self._few_priors else None].repeat([*self._features.sizes, 1], 1)

    @cached_property
    def _log_weights(self) -> Array:
        """The priors' log weights, (priors, 1), by how the residuals' shape changes."""
        runs = self._runs
        levels = np.array([[0.15], [0.5], [0.85]])
        standard = (self.y - runs.means) / runs.stds
        below = np.asarray(standard < np.quantile(standard, levels), float)
        features = np.broadcast_to(runs.features, (len(levels), *runs.features.shape))
        likelihood = logistic(below, special.logit(levels))
        evidence = log_evidence(features, self._priors[:, :-1], likelihood)
        return np.asarray(evidence.mean(axis=1, keepdims=True))

    def corrections(self, event: Event) -> Coefficients:
        parts = []
        step = max(2**14 // len(self.y), 1)  # which bounds the memory
        for start in range(0, len(event.above), step):
            some = event.take(np.arange(len(event.above))[start : start + step])
            offsets = self._offsets(self._runs, some)
            happened = holds_for(some, self.y)
            common = np.broadcast_to(
                self._runs.features, (len(offsets), *self._runs.features.shape)
            )
            features = np.concatenate([common, offsets[..., None]], axis=2)
            # Under a steep trend, few runs lie near a limit, and the others must choose the prior.
            information = (special.expit(offsets) * special.expit(-offsets)).sum(axis=1)
            log_weights = self._log_weights / (1 + information / _INFORMED)
            likelihood = logistic(happened.astype(float), offsets)
            parts.append(fit_glms(features, self._priors, likelihood, log_weights))
        return Coefficients(*(np.concatenate(each) for each in zip(*parts, strict=True)))

    def curve(self, nodes: Nodes, event: Event, corrections: Coefficients) -> Curve:
        shifts = corrections.mean[:, :-1] @ nodes.features.T
        stretch = 1 + corrections.mean[:, -1:]

        def chances(offsets: Array) -> Array:
            return np.asarray(special.expit(np.clip(stretch * offsets + shifts, -16, 16)))

        def change(name: str, up: Array, down: Array) -> Array:
            ends = [self._offsets(nodes._replace(**{name: at}), event) for at in (up, down)]
            high, low = (special.ndtri(chances(end) @ nodes.weights) for end in ends)
            return np.asarray(high - low) / 2

        offsets = self._offsets(nodes, event)
        each = chances(offsets)
        probits = special.ndtri(each @ nodes.weights)
        density = np.exp(-(probits**2) / 2) / np.sqrt(2 * np.pi)
        pulls = each * (1 - each) * nodes.weights / density[:, None]
        gradient = np.c_[pulls @ nodes.features, (pulls * offsets).sum(axis=1)]
        from_odds = (corrections.root @ gradient[..., None])[..., 0].T
        step = _STEP * (nodes.weights @ nodes.stds)
        slopes = change("means", nodes.means + step, nodes.means - step) / step
        by_scale = change("stds", nodes.stds * np.exp(_STEP), nodes.stds / np.exp(_STEP)) / _STEP
        log_std = self.variance.root[0] @ (nodes.weights @ nodes.features) / 2
        return Curve(probits, np.vstack([from_odds, np.outer(log_std, by_scale)]), slopes)

    @cached_property
    def _grid(self) -> tuple[Array, Coefficients]:
        """Limits that span the runs and enclose each atom, and corrections for lying below them."""
        scores = np.linspace(-2.5, 2.5, 7 if self._few_priors else 17)
        spaced = np.quantile(self.y, np.r_[0, special.ndtr(scores), 1], method="nearest")
        values, counts = np.unique(self.y, return_counts=True)
        atoms = values[counts > max(len(self.y) / 25, 2)]
        limits = np.unique(np.r_[spaced, atoms, np.nextafter(np.r_[atoms, values[-1]], np.inf)])
        return limits, self.corrections(_below(limits))

    def distribution(self, nodes: Nodes) -> tuple[Array, Curve]:
        """Ascending limits, and the probits of lying below them, which are sorted to rise too."""
        knots, corrections = self._grid
        centre = nodes.weights @ nodes.means
        noise = nodes.weights @ nodes.stds
        local = (
            centre
            + noise * self._shape
            + nodes.weights @ np.abs(nodes.means - centre) * (1.25 * self._scores)
        )
        limits = np.r_[knots, local, (local[1:] + local[:-1]) / 2]
        if self._is_count:  # the distribution is a staircase
            limits = np.r_[np.round(limits), np.nextafter(np.round(limits), np.inf)]
        limits = np.unique(limits)
        place = np.interp(limits, knots, np.arange(len(knots)))
        place = np.where(np.isin(limits, knots), np.searchsorted(knots, limits), place)
        shares = np.maximum(1 - np.abs(place[:, None] - np.arange(len(knots))), 0)
        between = Coefficients(*(np.tensordot(shares, each, 1) for each in corrections))
        curve = self.curve(nodes, _below(limits), between)
        return limits, curve._replace(probits=np.sort(curve.probits))

    def snapped(self, values: Array) -> Array:
        """The values moved to the nearest that a run can give."""
        return np.round(values) if self._is_count else values


def _below(limits: Array) -> Event:
    return Event(np.full((len(limits), 1), np.nan), limits[:, None])
