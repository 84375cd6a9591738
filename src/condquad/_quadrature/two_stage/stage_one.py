"""Stage I: an integral and its variance for each group of runs with equal θ."""

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from scipy.spatial import KDTree

from ..._emulators.candidates import Candidate
from ..._emulators.coordinates import Coordinates
from ..._emulators.summary import FitSummary
from ..._gp.cross_validation import CrossValidation
from ..._gp.likelihood import TrainingSet
from ..._gp.optimise import Objective
from ..._kernels.warp import Warp
from ..._threads import one_thread
from ..._types import Array, Indices
from ..._uncertainty.factors import variance_inflation
from ..._uncertainty.paths import PATHS
from ..._uncertainty.prediction import Prediction
from ..._uncertainty.sources import Source, key_of

# Larger groups are cut into batches whose integrals are averaged, to keep the cost linear.
MAX_BATCH = 1024
MIN_GROUP = 3  # a mean, a slope and one run to check them
# More do not change the few hyperparameters.
_TUNING_RUNS = 1024
_TUNING_BATCH = 256
# The share of each group's variance that is taken to be common to all groups. With few runs
# they miss the same tails, and stage II cannot average that away.
COMMON_SHARE = 0.25


@dataclass(frozen=True)
class StageOne:
    """Each group's integral. As an `Integral`, its θ is the number of a group."""

    theta: Array  # (T, dθ)
    sizes: Indices
    estimate: Array  # (T, k)
    variance: Array  # (T, k)
    loadings: Array  # (r, T, k): the linear form of the errors that are common to the groups
    shared: bool  # whether those are the whole of the errors
    summary: FitSummary
    kernel: tuple[Candidate, Coordinates] | None = None  # on x, where its distribution is known

    @classmethod
    def independent(
        cls, theta: Array, sizes: Indices, estimate: Array, variance: Array, summary: FitSummary
    ) -> "StageOne":
        loadings = np.sqrt(COMMON_SHARE * variance)[None]
        return cls(theta, sizes, estimate, variance, loadings, False, summary)

    @property
    def source(self) -> Source:
        unexplained = np.mean(self.summary.residuals**2)
        return Source.NOISE if self.summary.noise.mean() > 0.5 * unexplained else Source.MODEL

    @property
    def key(self) -> int:
        return key_of(self.estimate)

    def mean(self, theta: Array) -> Array:
        return self.estimate[theta[:, 0].astype(np.intp)]

    def predict(self, theta: Array) -> Prediction:
        groups = theta[:, 0].astype(np.intp)
        common = Prediction.linear(self.source, self.loadings[:, groups], self.key)
        if self.shared:
            return common.with_mean(self.mean(theta))
        variance = np.maximum(self.variance[groups] - common.variance, 0)

        def paths() -> Array:
            signs = np.random.default_rng(self.key).choice([-1, 1], (PATHS, len(self.theta), 1))
            return np.asarray(signs[:, groups] * np.sqrt(variance))

        return common + Prediction(self.mean(theta), {self.source: variance}, paths)


@dataclass(frozen=True)
class BatchQuadrature:
    """The quadrature of B batches of n runs."""

    mean: Array  # (B, k)
    unit_variance: Array  # (B, 1)
    amplitude: Array  # (B, k)
    residuals: Array  # (B, n, k)
    whitened: Array  # (B, n, k)
    noise: Array  # (B, k)


class GroupQuadrature(ABC):
    """One model for every group. `rows`, (B, n), picks B batches of the runs."""

    serial = False

    @abstractmethod
    def training(self, rows: Indices) -> TrainingSet:
        """The batches' points, results and regressors."""

    @abstractmethod
    def objective(self, training_sets: list[TrainingSet]) -> Objective:
        """The objective of the hyperparameters that these sets share."""

    @abstractmethod
    def integrals(self, rows: Indices, parameters: Array) -> tuple[Array, Array, Array]:
        """Kernel means (B, n, 1), regressor means (B, q, 1) and prior variances (B, 1)."""

    def exact_means(self, rows: Indices, parameters: Array) -> Array | None:
        """The kernel means for the estimate, if those above only stand in for them."""
        return None

    def tuning_objective(self, groups: list[Indices]) -> Objective:
        batches = by_size(self.tuning_batches(groups))
        return self.objective([self.training(rows) for _, rows in batches])

    @staticmethod
    def tuning_batches(groups: list[Indices]) -> list[Indices]:
        groups = [rows for rows in groups if len(rows) >= MIN_GROUP]
        size = min(max(map(len, groups)), _TUNING_BATCH)
        picks = np.unique(np.linspace(0, len(groups) - 1, max(_TUNING_RUNS // size, 1)).astype(int))
        return [groups[pick][:size] for pick in picks]

    def solve(self, rows: Indices, parameters: Array, y: Array | None = None) -> BatchQuadrature:
        training = self.training(rows) if y is None else replace(self.training(rows), y=y)
        objective = self.objective([training])
        with one_thread():
            (fitted,) = objective.likelihood.at(np.maximum(parameters, objective.low))
            means, trend_means, prior = self.integrals(rows, parameters)
            weights = fitted.kriging.quadrature(means, trend_means, prior)
            if (exact := self.exact_means(rows, parameters)) is not None:
                weights = replace(weights, values=fitted.kriging.weights(exact, trend_means))
            radius = (training.points[..., : objective.likelihood.axes] ** 2).sum(axis=2)
            calibration = CrossValidation(
                fitted.kriging, None if self.serial else radius, self.serial
            )
            return BatchQuadrature(
                (weights.values.swapaxes(1, 2) @ training.y)[:, 0],
                weights.variance,
                calibration.amplitude(weights.values, fitted.amplitude)[:, 0],
                calibration.residuals,
                fitted.kriging.residual,
                fitted.nugget * fitted.amplitude,
            )

    def integrate(
        self, theta: Array, groups: list[Indices], y: Array, parameters: Array, model: str
    ) -> StageOne:
        """`theta` has one row for each group. One too small for quadrature gives its average."""
        sizes = np.array([len(rows) for rows in groups])
        large = sizes >= MIN_GROUP
        mean = np.array([y[rows].mean(axis=0) for rows in groups])
        chosen = [groups[index] for index in np.flatnonzero(large)]
        spread = np.array([y[rows].var(axis=0, ddof=1) for rows in chosen])
        variance = np.maximum(spread.max(axis=0), y.var(axis=0) / len(groups)) / sizes[:, None]
        solved = self._integrate(theta[large], chosen, parameters, model)
        mean[large], variance[large], summary = solved
        return StageOne.independent(theta, sizes, mean, variance, summary)

    def _integrate(
        self, theta: Array, groups: list[Indices], parameters: Array, model: str
    ) -> tuple[Array, Array, FitSummary]:
        pieces = [np.array_split(rows, -(-len(rows) // MAX_BATCH)) for rows in groups]
        owners = np.repeat(np.arange(len(groups)), [len(parts) for parts in pieces])
        batches = [part for parts in pieces for part in parts]
        solutions = [(which, self.solve(rows, parameters)) for which, rows in by_size(batches)]
        order = np.argsort(np.concatenate([which for which, _ in solutions]))

        def gathered(name: str) -> Array:
            return np.concatenate([getattr(solution, name) for _, solution in solutions])[order]

        sizes = np.array([len(rows) for rows in groups])
        share = (np.array([len(rows) for rows in batches]) / sizes[owners])[:, None]

        def pooled(values: Array) -> Array:
            return np.add.reduceat(values, np.searchsorted(owners, np.arange(len(groups))))

        amplitude = pool_with_neighbours(theta[owners], gathered("amplitude"), sizes.mean())
        variance = gathered("unit_variance") * amplitude
        variance *= variance_inflation(sizes.sum(), hyperparameters=len(parameters))
        separate = pooled(share**2 * variance)
        common = pooled(share * np.sqrt(variance)) ** 2
        variance, k = (1 - COMMON_SHARE) * separate + COMMON_SHARE * common, variance.shape[1]
        residuals = np.concatenate([s.residuals.reshape(-1, k) for _, s in solutions])
        summary = FitSummary(model, np.empty((0, k)), gathered("noise").mean(axis=0), residuals)
        return pooled(share * gathered("mean")), variance, summary


def by_size(batches: list[Indices]) -> Iterator[tuple[Indices, Indices]]:
    """Batches of equal size in stacks of bounded memory, as (their positions, their rows)."""
    positions = defaultdict(list)
    for position, rows in enumerate(batches):
        positions[len(rows)].append(position)
    for size, same in positions.items():
        for which in np.array_split(same, min(-(-len(same) * size**2 // 2**21), len(same))):
            yield which, np.array([batches[position] for position in which])


def pool_with_neighbours(theta: Array, amplitude: Array, runs_each: float) -> Array:
    """Each group's amplitude, (T, k), drawn towards those of its neighbours in θ.

    A group that happened to miss the large values reports a small variance as well as a small
    mean. Taken at its word it would dominate stage II.
    """
    if len(theta) < 2 or not theta.shape[1]:
        return amplitude
    points = np.transpose([Warp.compressing(column)(column) for column in theta.T])
    _, nearest = KDTree(points).query(points, k=list(range(1, min(5, len(theta)) + 1)))
    credibility = runs_each / (runs_each + 32)
    nearby: Array = amplitude[nearest].mean(axis=1)
    unseen = (amplitude <= 1e-30) * amplitude.mean(axis=0) / runs_each  # for constant groups
    return np.asarray(credibility * amplitude + (1 - credibility) * nearby + unseen)
