"""An emulator with no closed form, integrated by randomised QMC at some θ and regressed between."""

from dataclasses import dataclass, replace

import numpy as np

from .._arrays.layout import Layout
from .._emulators.candidates import FitCache
from .._emulators.data import Data
from .._emulators.emulator import Emulator
from .._emulators.search_space import SearchSpace
from .._kernels.warp import Warp, apply_warps
from .._measures.block import MAX_SCORE
from .._measures.sobol import sobol_scores
from .._measures.target import Target, Targets
from .._threads import one_thread
from .._types import Array, Indices
from .._uncertainty.paths import with_std
from .._uncertainty.prediction import Prediction
from .._uncertainty.replicates import replicate_loadings
from .._uncertainty.sources import Source, key_of
from .regression import ThetaRegression

_NODES = 2**17  # in all, which costs about as much as a search
_ERROR_NODES = 2**14  # in all, on which the emulator's error is summed
_FEWEST_ERROR_NODES = 128  # at one θ
_REPLICATES = 8  # without θ, to show the error of sampling
_PILOT = 256  # nodes that find where a positive f has its mass


class SampledIntegral:
    """A positive integral that may span decades is regressed as its logarithm."""

    @one_thread()
    def __init__(self, emulator: Emulator, targets: Targets, seen: Array) -> None:
        self._logarithmic = emulator.logarithmic
        anchors = _anchors(seen, targets.theta) if seen.size else np.empty((_REPLICATES, 0))
        totals, error = _sampled(emulator, targets.target(anchors))
        if self._logarithmic:
            error = error.scaled(1 / np.maximum(error.mean, 1e-150))
            totals = np.log(totals + 1e-300)
        self._paths = with_std(error.paths(), np.sqrt(error.variance))
        whole = error.variance + 1e-300
        self._shares = {s: (v / whole).mean(axis=0) for s, v in error.variances.items()}
        self._totals = totals
        self._key = key_of(totals)
        self._regression = None
        if seen.size:
            runs = replace(Data.without_x(anchors, totals), theta_levels=targets.theta.levels)
            self._regression = ThetaRegression(runs, SearchSpace(), FitCache(), "")

    def _restored(self, values: Array) -> Array:
        return np.exp(np.minimum(values, 300)) if self._logarithmic else values

    def mean(self, theta: Array) -> Array:
        if self._regression:
            return self._restored(self._regression.mean(theta))
        return self._restored(self._totals.mean(axis=0, keepdims=True)).repeat(len(theta), axis=0)

    def predict(self, theta: Array) -> Prediction:
        if self._regression:
            sampling = self._regression.predict(theta)
            sampling = replace(sampling, variances={Source.INTEGRATION: sampling.variance})
            paths = self._regression.carried(theta, self._paths)
        else:
            loadings = replicate_loadings(self._totals)[:, None].repeat(len(theta), axis=1)
            sampling = Prediction.linear(Source.INTEGRATION, loadings, self._key)
            sampling = sampling.with_mean(sampling.mean + self._totals.mean(axis=0))
            paths = self._paths.mean(axis=1, keepdims=True).repeat(len(theta), axis=1)
        variance = np.mean(paths**2, axis=0)
        variances = {source: share * variance for source, share in self._shares.items()}
        total = sampling + Prediction(0 * variance, variances, lambda: paths)
        if not self._logarithmic:
            return total
        mean = self._restored(total.mean)
        # The variance of a lognormal, over its median squared, is 1 + 1.5v times v at first.
        return total.scaled(mean * np.exp(0.75 * np.minimum(total.variance, 50))).with_mean(mean)


def _anchors(seen: Array, layout: Layout) -> Array:
    """Values of θ that are far from each other. Too few are filled in between, or repeated."""
    wanted = min(32 * 2 ** seen.shape[1], 256)
    rng = np.random.default_rng(0)
    offered = np.unique(seen[rng.permutation(len(seen))[:8192]], axis=0)
    if len(offered) < wanted // 2:
        first, second = offered[rng.integers(len(offered), size=(2, 4 * wanted))]
        continuous = (offered % 1 != 0).any(axis=0) & (np.array(layout.levels) == 0)
        between = first + continuous * rng.random((len(first), 1)) * (second - first)
        offered = np.vstack([offered, between])
    points = apply_warps([Warp.compressing(column) for column in offered.T], offered)
    picks: list[int] = []
    distance = (points**2).sum(axis=1) + 1e9
    while len(picks) < wanted and distance.max() > 0:
        picks.append(int(distance.argmax()))
        distance = np.minimum(distance, ((points - points[picks[-1]]) ** 2).sum(axis=1))
    return np.asarray(offered[np.tile(picks, -(-16 // len(picks)))])


def _sampled(emulator: Emulator, target: Target) -> tuple[Array, Prediction]:
    """Each integral of the emulator's mean, and its error on the first few of the same nodes."""
    count = len(target.theta)
    dim = target.measure.dim
    budget = _NODES * np.clip(len(emulator.base_gp.runs) / 256, 1, 4)
    size = 2 ** int(np.log2(budget / count))
    few = min(max(2 ** int(np.log2(_ERROR_NODES / count)), _FEWEST_ERROR_NODES), 1024, size)
    totals = []
    rules = []
    for row, normals in enumerate(np.split(sobol_scores(dim, 0, size * count, 0), count)):
        proposal = _Proposal.fitted(emulator, target, row, normals[:_PILOT])
        totals.append(emulator.mean(_sums(target, np.array([row]), [proposal.rule(normals)])))
        rules.append(proposal.rule(normals[:few]))
    return np.vstack(totals), emulator.predict(_sums(target, np.arange(count), rules))


def _sums(target: Target, rows: Indices, rules: list[tuple[Array, Array]]) -> Target:
    """For the integrals in these rows, each by a rule of normal scores and weights."""
    weights = np.array([weights for _, weights in rules])
    nodes = target.nodes(rows.repeat(weights.shape[1]), np.vstack([scores for scores, _ in rules]))
    return replace(nodes, weights=weights)


@dataclass(frozen=True)
class _Proposal:
    """Independent normals to sample from, in place of standard ones."""

    shift: Array
    spread: Array
    focused: bool = False  # whether it follows f, so that its weights should not be normalised

    @classmethod
    def fitted(cls, emulator: Emulator, target: Target, row: int, normals: Array) -> "_Proposal":
        """A wider distribution tames the tails. Where a few points hold most of f, go to them."""
        dim = normals.shape[1]
        proposal = cls(np.zeros(dim), np.full(dim, 1 + 1 / dim**2))
        for _ in range(2 if emulator.logarithmic and dim > 1 else 0):
            scores, weights = proposal.rule(normals)
            values = emulator.mean(target.nodes(np.full(len(scores), row), scores))
            mass = weights * values[:, 0] + 1e-300
            mass /= mass.sum()
            if not proposal.focused and mass @ mass < 1.3 / len(mass):
                break
            trust = 1 / (1 + dim * (mass @ mass) / 4)
            shift = proposal.shift + trust * (mass @ scores - proposal.shift)
            proposal = cls(shift, 1.3 * np.sqrt(0.8 * mass @ (scores - shift) ** 2 + 0.2), True)
        return proposal

    def rule(self, normals: Array) -> tuple[Array, Array]:
        scores = np.clip(self.shift + self.spread * normals, -MAX_SCORE, MAX_SCORE)
        weights = np.exp((normals**2 - scores**2).sum(axis=1) / 2) * self.spread.prod()
        return scores, weights / (len(weights) if self.focused else weights.sum())
