"""An emulator with no closed form, integrated by randomised QMC at some θ and regressed between."""

from dataclasses import replace

import numpy as np

from .._arrays.layout import Layout
from .._emulators.candidates import FitCache
from .._emulators.data import Data
from .._emulators.emulator import Emulator
from .._emulators.search_space import SearchSpace
from .._kernels.warp import Warp, apply_warps
from .._measures.sobol import rule_scores, sobol_scores
from .._measures.target import Target, Targets
from .._progress import doing
from .._threads import one_thread
from .._types import Array
from .._uncertainty.paths import with_std
from .._uncertainty.prediction import Prediction
from .._uncertainty.replicates import replicate_loadings
from .._uncertainty.sources import Source, key_of
from .regression import ThetaRegression
from .variance_reduction import ImportanceDensity, with_product_control

_NODES = 2**16  # over all θ, which costs about as much as a search
_SPLIT_NODES = 2**17  # at first, where the kernel splits into two small matrices
_ERROR_NODES = 2**13  # on which the emulator's error is summed
_REPLICATES = 8
# Of the emulator's variance. The regression over θ then averages the sampling error down further.
_SETTLED = 0.25


class SampledIntegral:
    """An integral of one sign may span decades, and is regressed as its logarithm."""

    @one_thread()
    def __init__(self, emulator: Emulator, targets: Targets, seen: Array) -> None:
        doing("integrating the model")
        anchors = anchors_among(seen, targets.theta) if seen.size else seen[:1]
        target = targets.target(anchors)
        common = not seen.size or emulator.origin is not None or _splits(emulator, target)
        common = common or bool(target.as_sums(512))
        totals, sampling, error = (_on_common_nodes if common else _on_own_nodes)(emulator, target)
        self._key = key_of(totals)
        error += Prediction.linear(Source.INTEGRATION, sampling, self._key)
        self._origin = emulator.origin
        if self._origin is not None and not _keeps_sign(totals - self._origin, error.variance):
            self._origin = None
        if self._origin is not None:
            sizes = np.abs(totals - self._origin) + 1e-300
            self._sign = np.sign(np.mean(totals - self._origin))
            error = error.scaled(self._sign / np.maximum(sizes, 1e-150))
            totals = np.log(sizes)
        self._paths = with_std(error.paths(), np.sqrt(error.variance))
        whole = error.variance + 1e-300
        self._shares = {s: (v / whole).mean(axis=0) for s, v in error.variances.items()}
        self._totals = totals
        self._regression = None
        if seen.size:
            runs = replace(Data.without_x(anchors, totals), theta_levels=targets.theta.levels)
            self._regression = ThetaRegression(runs, SearchSpace(draft=True), FitCache(), "")

    def _restored(self, values: Array) -> Array:
        if self._origin is None:
            return values
        return np.asarray(self._origin + self._sign * np.exp(np.minimum(values, 300)))

    def mean(self, theta: Array) -> Array:
        if self._regression:
            return self._restored(self._regression.mean(theta))
        return self._restored(self._totals).repeat(len(theta), axis=0)

    def predict(self, theta: Array) -> Prediction:
        if self._regression:
            between = self._regression.predict(theta)
            between = replace(between, variances={Source.INTEGRATION: between.variance})
            paths = self._regression.carried(theta, self._paths)
        else:
            between = Prediction(self._totals.repeat(len(theta), axis=0), {}, lambda: np.zeros(1))
            paths = self._paths.repeat(len(theta), axis=1)
        variance = np.mean(paths**2, axis=0)
        variances = {source: share * variance for source, share in self._shares.items()}
        total = between + Prediction(0 * variance, variances, lambda: paths)
        if self._origin is None:
            return total
        # The variance of a lognormal, over its median squared, is 1 + 1.5v times v at first. The
        # errors were linear in I, so a large v says no more than that.
        logs = np.minimum(total.mean + 0.75 * np.minimum(total.variance, 0.5), 300)
        return total.scaled(self._sign * np.exp(logs)).with_mean(self._restored(total.mean))


def _keeps_sign(sizes: Array, variance: Array) -> bool:
    """A stack's other members may not, and a logarithm would then magnify their errors."""
    sizes = sizes * np.sign(sizes.mean())
    return bool((sizes > np.sqrt(variance) / 3).all())


def anchors_wanted(dim: int) -> int:
    return int(min(16 * 2**dim, 256))


def anchors_among(seen: Array, layout: Layout) -> Array:
    """Values of θ that are far from each other. Too few are filled in between, or repeated."""
    wanted = anchors_wanted(seen.shape[1])
    rng = np.random.default_rng(0)
    offered = np.unique(seen[rng.permutation(len(seen))[:8192]], axis=0)
    if len(offered) < wanted // 2:
        first, second = offered[rng.integers(len(offered), size=(2, 4 * wanted))]
        continuous = (offered % 1 != 0).any(axis=0) & (np.array(layout.levels) == 0)
        between = first + continuous * rng.random((len(first), 1)) * (second - first)
        offered = np.vstack([offered, between])
    # On both scales, since an active design may crowd its runs at one end.
    warps = (Warp.compressing, Warp.linear)
    points = np.hstack([apply_warps([*map(warp, offered.T)], offered) for warp in warps])
    picks: list[int] = []
    distance = (points**2).sum(axis=1) + 1e9
    while len(picks) < wanted and distance.max() > 0:
        picks.append(int(distance.argmax()))
        distance = np.minimum(distance, ((points - points[picks[-1]]) ** 2).sum(axis=1))
    return np.asarray(offered[np.tile(picks, -(-16 // len(picks)))])


def _splits(emulator: Emulator, target: Target) -> bool:
    return target.is_product and emulator.separable


def _nodes_each(total: float, target: Target, fewest: int, most: int) -> int:
    return int(np.clip(2 ** int(np.log2(total / len(target.theta))), fewest, most))


def _on_common_nodes(emulator: Emulator, target: Target) -> tuple[Array, Array, Prediction]:
    """The integrals, (m, k), the linear form of their sampling error, and the emulator's error."""
    count = len(target.theta)
    splits = _splits(emulator, target)
    dim = target.measure.dim
    size = _nodes_each(_SPLIT_NODES if splits else _NODES, target, 512, _NODES // 2)
    normals = rule_scores(dim, size)
    density = ImportanceDensity.fitted(emulator, target, normals)
    few = _nodes_each(_ERROR_NODES * (1 + splits), target, 512 if splits else 64, 1024)
    scores, weights = density.rule(normals[:few])
    rough = replace(target.grid(scores), weights=np.tile(weights, (count, 1)))
    error = emulator.predict(target.as_sums(1024) or rough)
    if sums := target.as_sums(8 * size):
        return emulator.mean(sums), np.zeros((0, *error.mean.shape)), error

    def sampled(normals: Array) -> tuple[Array, Array]:
        scores, weights = density.rule(normals)
        values = emulator.mean(target.grid(scores)).reshape(count, len(scores), -1)
        terms = with_product_control(values, scores, weights, emulator.origin)
        blocks = terms.reshape(count, _REPLICATES, -1, terms.shape[2]).sum(axis=2) * _REPLICATES
        return terms.sum(axis=1), replicate_loadings(blocks.swapaxes(0, 1))

    totals, loadings = sampled(normals)
    excess = np.median((loadings**2).sum(axis=0) / (error.variance + 1e-300))
    if excess > (_SETTLED if emulator.may_jump else 1 if splits else np.inf):
        totals, loadings = sampled(rule_scores(dim, 8 * size))
    return totals, loadings, error


def _on_own_nodes(emulator: Emulator, target: Target) -> tuple[Array, Array, Prediction]:
    """The same. Here the sampling error is independent at each θ, so the regression finds it."""
    count = len(target.theta)
    dim = target.measure.dim
    size = _nodes_each(_NODES * np.clip(len(emulator.residuals) / 128, 1, 8), target, 256, _NODES)
    scores, weights = ImportanceDensity.widened(dim).rule(sobol_scores(dim, 0, size * count, 0))
    scores = scores.reshape(count, size, dim)
    weights = weights.reshape(count, size)

    def averages(start: int, stop: int) -> Target:
        rows = np.arange(count).repeat(stop - start)
        points = target.nodes(rows, scores[:, start:stop].reshape(-1, dim))
        shares = weights[:, start:stop]
        return replace(points, weights=shares / shares.sum(axis=1, keepdims=True))

    error = emulator.predict(averages(0, _nodes_each(_ERROR_NODES, target, 64, 1024)))
    done = max(size // 8, min(size // 2, 1024))
    first = averages(0, done)
    main = emulator.main_part
    totals = main.mean(first)
    rest = 0 if main is emulator else emulator.mean(first) - totals  # small, so these nodes do
    while done < size:
        share = weights[:, done : 2 * done].sum(axis=1) / weights[:, : 2 * done].sum(axis=1)
        change = share[:, None] * (main.mean(averages(done, 2 * done)) - totals)
        totals = totals + change
        done *= 2
        if (np.mean(change**2, axis=0) < _SETTLED * np.mean(error.variance, axis=0)).all():
            break
    return totals + rest, np.zeros((0, *error.mean.shape)), error
