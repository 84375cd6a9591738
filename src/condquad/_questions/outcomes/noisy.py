"""The distribution of one noisy output at a θ: its regression, averaged over x."""

from dataclasses import replace

import numpy as np
from scipy import special

from ..._checks.fit_view import View
from ..._measures.sobol import sobol_scores
from ..._quadrature.expectation import Expectation
from ..._quadrature.extrapolation import deviation
from ..._types import Array
from ..._uncertainty.intervals import AT_95, RADII
from ..._uncertainty.sources import Source, key_of
from ..._uncertainty.uncertain import Uncertain, add
from ..at_theta import AtTheta
from .distribution_regression import Curve, DistributionRegression, Nodes
from .errors import CERTAIN, quantile_within, scaled, shown_levels, with_ends
from .events import Event

_NODES = 256  # values of x at each θ
_WIDEST = 100.0  # factor on a std, beyond which its interval is open
_LOADINGS = 144  # which hold those of any regression


class Inputs:
    """Values of x at each θ, with the mean of f there and its error, for all outputs at once."""

    def __init__(self, view: View, f: Expectation, theta: Array) -> None:
        # A tail too heavy for the mean to have a limit leaves the bulk well defined.
        checks = view.expectation.failed_checks
        self.is_heavy = np.asarray(checks.open_ends.any(axis=0))
        closed = replace(checks, open_ends=np.zeros_like(checks.open_ends))
        self.integral = replace(view.expectation, failed_checks=closed).predict(theta)
        self.beyond = deviation(view.expectation.range.beyond(theta).max(axis=1, initial=0))
        self.points, self.weights, self.is_whole = zip(
            *(_nodes_at(AtTheta(view, at)) for at in theta[:, None]), strict=True
        )
        splits = np.cumsum([len(each) for each in self.points])[:-1]
        self.means = np.split(f.mean(np.vstack(self.points)), splits)


def _nodes_at(place: AtTheta) -> tuple[Array, Array, bool]:
    """Points, their weights, and whether they are every value of x."""
    measure = place.measure
    if listed := measure.all_values(_NODES):
        return place.points(listed[0]), listed[1], True
    x = measure.values(sobol_scores(measure.dim, 0, _NODES, 0))
    return place.points(x), np.full(_NODES, 1 / _NODES), False


class NoisyOutcome:
    def __init__(self, model: DistributionRegression, inputs: Inputs, view: View, column: int):
        self._model = model
        self._inputs = inputs
        self._bounds = view.expectation.bounds[:, column]
        self._is_heavy = inputs.is_heavy[column]
        self._mean = inputs.integral[:, column]
        self._key = key_of(view.fit.key, "the distribution of noise")
        self._order = np.random.default_rng(view.columns[column]).permutation(_LOADINGS)
        each = zip(inputs.points, inputs.means, inputs.weights, strict=True)
        self._nodes = [model.nodes(at, means[:, column], weights) for at, means, weights in each]

    def _linear(self, mean: Array, loadings: Array) -> Uncertain:
        """Each output has its own order of the loadings, so that their errors differ."""
        placed = np.zeros((_LOADINGS, *mean.shape))
        placed[self._order[: len(loadings)]] = loadings
        return Uncertain.linear(mean, placed, self._key, Source.NOISE)

    def _uncertain(self, curves: list[Curve]) -> Uncertain:
        """(m, T)."""
        probits, loadings, slopes = (np.stack(each, axis=-2) for each in zip(*curves, strict=True))
        beyond = np.broadcast_to(self._inputs.beyond[:, None], (1, *probits.shape))
        moved = scaled(self._mean[:, None].broadcast_to(probits.shape), slopes)
        return add(self._linear(probits, np.concatenate([loadings, beyond])), moved)

    def probits(self, event: Event) -> Uncertain:
        corrections = self._model.corrections(event)
        value = self._uncertain([self._model.curve(at, event, corrections) for at in self._nodes])
        shown = special.ndtri(shown_levels(np.ones(1), len(self._model.y)))
        unseen = (np.abs(value.mean) - shown) / RADII[AT_95]
        return replace(value, quantiles=None).with_scale(np.clip(value.std, unseen, CERTAIN))

    def quantiles(self, levels: Array) -> Uncertain:
        """Quantiles, by inverting the distribution function and its confidence band."""
        count = len(self._model.y)
        wanted = special.ndtri(levels)
        shown = special.ndtri(shown_levels(levels, count))
        values = np.zeros((1 + 2 * len(RADII), len(self._nodes), len(levels)))
        curves = []
        for row, nodes in enumerate(self._nodes):
            limits, (probits, loadings, slopes) = self._model.distribution(nodes)
            moved = np.where(slopes == 0, 0, self._mean.std[row]) * slopes
            stds = np.hypot(np.linalg.norm(loadings, axis=0), moved)
            stds = np.minimum(np.hypot(stds, self._inputs.beyond[row]), CERTAIN)
            centre = np.interp(wanted, probits, limits)
            # The error at the quantile counts, since far from it the band widens without limit.
            reach = np.outer(RADII, np.interp(shown, probits, stds))
            ends = [np.minimum(wanted, shown) - reach, np.maximum(wanted, shown) + reach]
            values[:, row] = np.vstack([centre, np.interp(np.vstack(ends), probits, limits)])
            near = np.abs(probits[:, None] - shown).argmin(axis=0)
            curves.append(Curve(probits[near], -loadings[:, near], -slopes[near]))
        values = self._model.snapped(np.clip(values, *self._bounds))
        low, high = np.split(values[1:], 2)
        low = np.where(np.isinf(self._mean.std)[:, None], -np.inf, low)
        high = np.where(np.isinf(self._mean.std)[:, None], np.inf, high)
        return quantile_within(self._uncertain(curves), values[0], low, high, levels, count)

    def _std(self, row: int, nodes: Nodes) -> tuple[float, Array]:
        """The std of one run, with the loadings of its logarithm."""
        unit = nodes.stds.max()
        deviations = ((nodes.means - nodes.weights @ nodes.means) / unit) ** 2
        noise = nodes.weights * (nodes.stds / unit) ** 2
        from_x = nodes.weights @ deviations
        variance = from_x + noise.sum()
        from_noise = self._model.variance.root[0] @ (noise @ nodes.features)
        # The slope of f in x is known about as well as its level.
        from_model = 2 * np.sqrt(from_x) * min(self._mean.std[row] / unit, 1e3)
        # The last node stands for a tail of x that the others do not reach.
        from_nodes = 0 if self._inputs.is_whole[row] else deviations.max() / len(deviations)
        loadings = np.r_[from_noise, from_model, from_nodes] / (2 * variance)
        return unit * np.sqrt(variance), np.r_[loadings, self._inputs.beyond[row]]

    def stds(self) -> Uncertain:
        each = [self._std(row, nodes) for row, nodes in enumerate(self._nodes)]
        mean = np.array([std for std, _ in each])
        logs = self._linear(0 * mean, np.transpose([loadings for _, loadings in each]))
        factors = np.exp(np.minimum(np.outer(RADII, logs.std), 50))
        is_open = self._is_heavy | (factors > _WIDEST)
        value = with_ends(logs, mean, mean / factors, np.where(is_open, np.inf, mean * factors))
        return replace(value, sites=self._mean.sites)[:, None]
