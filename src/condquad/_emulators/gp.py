"""One candidate, conditioned on the runs: a Gaussian process over (x, θ)."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cached_property

import numpy as np

from .._gp.lowrank import MAX_RANK, LowRankProcess
from .._gp.optimise import NUGGET_FLOOR
from .._gp.process import DenseProcess, Process
from .._kernels.means import Integrals, Points
from .._measures.sobol import sobol_scores
from .._measures.target import Target
from .._types import Array, Indices, Mask
from .._uncertainty.factors import variance_inflation
from .._uncertainty.paths import with_std
from .._uncertainty.prediction import Prediction
from .._uncertainty.sources import Source, key_of
from .candidates import Candidate, training_set
from .coordinates import Coordinates, Product
from .data import Data
from .hidden_jump import Margin, find_margin
from .kernel_means import KernelMeans
from .noise_model import is_audible
from .search_space import SearchSpace
from .unresolved import variance_along_theta

MAX_DENSE = 2048  # beyond this many runs an exact fit takes seconds and gigabytes
_CHUNK = 1024  # points at a time, so that their kernel matrix stays in cache
_MOST_PAIRED = 4096  # runs
_STAND_IN_NODES = 4096  # in all


class GP:
    """A candidate's posterior process, dense or low-rank, with its integrals over any target."""

    def __init__(
        self,
        runs: Data,
        candidate: Candidate,
        space: SearchSpace,
        dense: bool = True,
        coordinates: Coordinates | None = None,
    ) -> None:
        """`coordinates` are those in which the candidate was tuned, if that was on other runs."""
        self.runs = runs
        self.candidate = candidate
        self.dense = dense
        self.coordinates = coordinates or candidate.coordinates(runs)
        self.points = self.coordinates.locate(runs) if coordinates else self.coordinates.points
        self.kernel = candidate.kernel(runs)
        self.trend = candidate.trend(self.coordinates)
        self.process = self._dense(space) if dense else self._low_rank()
        self.kernel_means = KernelMeans(self.coordinates, self.kernel, self.process.centres)

    def _radius(self, axes: int) -> Array | None:
        """How far out each run lies along the first axes, as the kernel sees it."""
        offsets = (self.points - np.median(self.points, axis=0)) * self.kernel.rates
        return (offsets[:, :axes] ** 2).sum(axis=1) if axes else None

    def _dense(self, space: SearchSpace) -> Process:
        runs = self.runs
        training = training_set(runs, self.points, self.trend, slice(None))
        objective = self.candidate.objective(self.coordinates, space, [training])
        parameters = np.clip(self.candidate.parameters, objective.low, objective.high)
        radius = self._radius(runs.x.shape[1])
        return DenseProcess(
            objective, parameters, self.kernel, self.trend, radius, runs.clusters.checked
        )

    def _low_rank(self) -> Process:
        runs = self.runs
        nugget, *precision = np.exp(self.candidate.parameters[self.points.shape[1] :])
        nugget = max(nugget, NUGGET_FLOOR * len(runs))  # it was tuned on fewer runs
        noise = np.full(len(runs), nugget) / (1 if runs.weights is None else runs.weights)
        if runs.known_noise is not None:
            noise += precision[0] * runs.known_noise.mean(axis=1)
        radius = np.asarray(self._radius(self.points.shape[1]))
        size = MAX_RANK // 4 if self.candidate.binned else MAX_RANK
        offered = np.union1d(runs.shuffle[: 3 * size // 2], np.argsort(-radius)[: size // 4])
        along_x = self._radius(runs.x.shape[1])
        groupings = runs.clusters.checked
        return LowRankProcess(
            self.kernel, self.points, runs.y, noise, offered, along_x, self.trend, groupings
        )

    @property
    def amplitude(self) -> float:
        return float(self.process.noise.mean()) / self.candidate.nugget(self.runs)

    @cached_property
    def left_out_error(self) -> Array:
        """The root mean square of the left-out residuals, (k,)."""
        return np.asarray(np.sqrt(np.mean(self.process.residuals**2, axis=0)))

    def noise_shape(self, theta: Array) -> Array:
        """The variance of the noise at each θ, over its mean."""
        shape = self.runs.noise_shape
        return shape(theta) if shape else np.ones(len(theta))

    def noise(self, theta: Array) -> Array:
        """The variance of the noise at each θ, (m, k)."""
        return np.outer(self.noise_shape(theta), self.process.noise)

    def control_effect(self, points: Target, draws: Mapping[int, Array]) -> Array:
        """The part of f at these points that control variates explain."""
        if (slopes := self.runs.control_slopes) is None:
            return np.zeros((1, 1))
        controls = replace(Data.of_points(points), measure=self.runs.measure).controls(draws)
        return np.asarray(np.sqrt(self.noise_shape(points.theta))[:, None] * (controls @ slopes))

    def _means(self, integrals: Integrals) -> Array:
        return np.vstack([integrals.mean(self.process.centres).T, self.trend.means(integrals)])

    @cached_property
    def _centres(self) -> Array:
        """The kernels' centres. Beside an exact polynomial, their part is rounding error."""
        return self.process.centres[: 0 if self.candidate.exact and self.dense else None]

    @property
    def _slopes(self) -> Array:
        """The trend's coefficients."""
        return self.process.coefficients[len(self.process.centres) :]

    def at(self, points: Array) -> Array:
        """The fitted f, (m, k), at points in its coordinates."""
        of_kernels = self.process.coefficients[: len(self._centres)]
        values = self.kernel.times(points, self._centres, of_kernels)
        for start in range(0, len(points), _CHUNK):
            rows = slice(start, start + _CHUNK)
            values[rows] += self.trend(points[rows]).T @ self._slopes
        return values

    def _on_product(self, product: Product) -> Array:
        """The posterior mean on rows × nodes, (rows × nodes, k).

        The kernel and the trend's terms both split into two factors.
        """

        def factor(axes: Indices, values: Array) -> Array:
            kernels = self.kernel[axes](self._centres[:, axes], values)
            return np.vstack([kernels, self.trend.factor(axes, values)])

        by_row = factor(product.by_row, product.rows)
        coefficients = self.process.coefficients[-len(by_row) :]
        weighted = (by_row[..., None] * coefficients[:, None]).reshape(len(by_row), -1).T
        chunks = np.array_split(product.nodes, len(product.nodes) // _CHUNK + 1)
        values = np.hstack([weighted @ factor(product.by_node, chunk) for chunk in chunks])
        outputs = coefficients.shape[1]
        return values.reshape(len(product.rows), outputs, -1).swapaxes(1, 2).reshape(-1, outputs)

    def mean(self, target: Target) -> Array:
        if product := self.coordinates.as_product(target):
            return summed(self._on_product(product), target.weights)
        if target.pointwise:
            return summed(self.at(self.coordinates.of_points(target)), target.weights)
        integrals = self.kernel_means(target).exact()
        trend = self.trend.means(integrals).T @ self._slopes
        if not len(self._centres):
            return np.asarray(trend)
        of_kernels = self.process.coefficients[: len(self._centres)]
        return np.asarray(trend + integrals.times(self._centres, of_kernels))

    def predict(self, target: Target) -> Prediction:
        integrals = self.kernel_means(target)
        means = self._means(integrals)
        exact = integrals.exact()
        mean = (means if exact is integrals else self._means(exact)).T @ self.process.coefficients
        unit, amplitude, noise_share = self.process.variance(means, integrals.double_mean())
        variance = unit[:, None] * amplitude * self._selection_inflation
        from_noise = variance * noise_share[:, None] * self._is_noisy
        if target.weights is not None or not target.pointwise:  # at a point, noise has it
            variance = variance + self._unresolved
        if self._margin:
            variance = variance + self._jump_variance(self._margin, exact, means)

        def paths() -> Array:
            drawn = self.process.sample_paths(self._means(integrals), integrals)
            return with_std(drawn[..., None], variance**0.5)

        variances = {Source.MODEL: variance - from_noise, Source.NOISE: from_noise}
        prediction = Prediction(mean, variances, paths)
        if not self.candidate.terms:
            return prediction
        source = Source.INTEGRATION if self.candidate.exact else Source.MODEL
        bias = self._trend_bias(integrals, means[len(self.process.centres) :])
        return prediction + Prediction.linear(source, bias[None], self.key)

    @cached_property
    def key(self) -> int:
        return key_of(self.runs.y[:256], repr(self.kernel.shapes))

    @cached_property
    def _is_noisy(self) -> Mask:
        told = self.runs.known_noise is not None
        audible = is_audible(self.process.noise, self.process.residuals)
        return np.asarray(told | audible & (not self.candidate.exact))

    @cached_property
    def _unresolved(self) -> Array | float:
        """The variance, (k,), of what the model misses and yet is a function of θ."""
        if not self.runs.theta.size:
            return 0.0
        rows = self.runs.shuffle[:_MOST_PAIRED]
        return variance_along_theta(self.runs.theta[rows], self.process.residuals[rows])

    @cached_property
    def _margin(self) -> Margin | None:
        first = self.runs.rotatable[0].start if self.candidate.directions else 0
        axes = range(first, first + len(self.candidate.directions))
        return find_margin(self.at, self.points, axes)

    def _jump_variance(self, margin: Margin, integrals: Integrals, means: Array) -> Array:
        """The squared change, (m, k), as the fitted ramp moves to the edge of the margin."""
        centres = self.process.centres
        shift = np.eye(centres.shape[1])[margin.axis] * margin.width / 2
        moved = np.zeros_like(means)
        moved[: len(centres)] = (
            integrals.mean(centres + shift) - integrals.mean(centres - shift)
        ).T
        beyond = (self.points[:, [margin.axis]] > margin.middle).astype(float)
        return np.asarray((self.process.smooth(moved / 2, beyond) * margin.height) ** 2)

    @cached_property
    def _selection_inflation(self) -> float:
        """Picked terms flatter every check, and so do lengthscales that rest on few rows."""
        if self.candidate.exact:
            return 1.0
        runs = self.runs
        distinct = (
            (runs.measure.free.sum(), runs.clusters.x_rows),
            (runs.theta.shape[1], runs.clusters.theta_rows),
        )
        few_rows = max(
            variance_inflation(rows, hyperparameters=inputs)
            / variance_inflation(len(runs), hyperparameters=inputs)
            for inputs, rows in distinct
        )
        picked = variance_inflation(self.candidate.evidence, picked_terms=len(self.candidate.terms))
        powers = np.count_nonzero(np.not_equal(self.candidate.powers, 1))
        few_rows *= variance_inflation(len(runs), powers=int(powers))
        return float(few_rows * picked)

    def _trend_bias(self, integrals: Integrals, term_means: Array) -> Array:
        """The std of the trend's bias, (m, k).

        For an exact polynomial, the error of the moments, and what it leaves out.
        """
        if self.candidate.exact:
            errors = self.trend.moment_errors(integrals) + 4e-16 * (1 + np.abs(term_means))
            return np.asarray(errors.T @ np.abs(self._slopes) + self.left_out_error)
        # A term whose mean far exceeds its unit size on the runs grows beyond them. So will the
        # first term left out, whose size on the runs is that of the left-out errors.
        growth = np.maximum(np.abs(term_means).max(axis=0) - 4 * np.abs(term_means[0]), 0)
        return np.outer(growth, self.left_out_error)

    def pointwise_std(self, points: Target) -> Array:
        """The posterior std at points, (m, k), from the likelihood's amplitude alone."""
        if self.candidate.exact:
            return np.zeros((points.count, 1))
        at = self.coordinates.of_points(points)
        parts = [
            self.process.unit_variance(self._means(Integrals([Points(self.kernel, c)], len(c))))
            for c in np.array_split(at, len(at) // _CHUNK + 1)
        ]
        return np.sqrt(np.concatenate(parts)[:, None] * self.amplitude)

    def smooth(self, target: Target, columns: Array) -> Array:
        """The integrals, (m, r), had the runs returned `columns`, (n, r)."""
        return self.process.smooth(self._means(self.kernel_means(target).exact()), columns)

    def integrals(self, target: Target) -> Integrals:
        """The kernel means: in closed form, or else as sums over a few nodes, to steer by."""
        if not self.kernel_means.exist(target):
            target = _with_nodes(target)
        return self.kernel_means(target)

    def leverage(self, target: Target) -> Array:
        """The size of each run's weight in these integrals, (runs,)."""
        return self.process.leverage(self._means(self.integrals(target).exact()))

    def relevance(self, link: Callable[[Array], Array] = np.asarray) -> Array:
        """Half the mean squared change in the fitted f when each input of x is shuffled, (d, k)."""
        runs = self.runs.take(np.resize(self.runs.shuffle[:256], 256))
        # A design's own x lie too far out to stand for x_dist.
        scores = np.random.default_rng(0).permutation(sobol_scores(runs.x.shape[1], 0, 256, 0))
        points = self.coordinates.unrotated(replace(runs, x=runs.measure.values(scores, runs.at)))
        others = np.roll(points, 1, axis=0)
        fitted = link(self.at(self.coordinates.rotate(points)))
        changes = np.zeros((self.runs.x.shape[1], fitted.shape[1]))
        for axis in np.flatnonzero(np.ptp(points[:, : len(changes)], axis=0)):
            swapped = np.where(np.arange(points.shape[1]) == axis, others, points)
            moved = link(self.at(self.coordinates.rotate(swapped)))
            changes[axis] = np.mean((moved - fitted) ** 2, axis=0)
        return changes / 2


def summed(values: Array, weights: Array | None) -> Array:
    """Values at points, (m·N, k), added up as a Target's weights say."""
    if weights is None:
        return values
    return np.asarray(np.einsum("mn,mnk->mk", weights, values.reshape(*weights.shape, -1)))


def _with_nodes(target: Target) -> Target:
    """Each integral as an average over Sobol points of its own."""
    count = len(target.theta)
    size = max(_STAND_IN_NODES // count, 8)
    scores = sobol_scores(target.measure.dim, 0, count * size, 0)
    nodes = target.nodes(np.arange(count).repeat(size), scores)
    return replace(nodes, weights=np.full((count, size), 1 / size))
