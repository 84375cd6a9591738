"""One Gaussian process over (x, θ), averaged over the few best candidates."""

from dataclasses import replace

import numpy as np

from .._gp.calibration import overfit_factor
from .._gp.lowrank import MAX_RANK, LowRankProcess
from .._gp.optimise import NUGGET_FLOOR
from .._gp.process import DenseProcess, Prediction, Process
from .._kernels.means import Integrals
from .._measures.measure import Target
from .._types import Array
from .candidates import Candidate, Kernels
from .coordinates import KernelMeans
from .data import Data
from .surrogate import FitSummary, Surrogate
from .two_stage.stage_one import StageOne

MAX_DENSE = 2048  # beyond this many runs an exact fit takes seconds and gigabytes

# No candidate is the true model, so likelihood ratios overstate the case for the leader. They
# are tempered as if there were this many runs: a little for the mean, more for the spread.
_RUNS_FOR_MEAN = 64
_RUNS_FOR_SPREAD = 4
_PICKING = 2.0  # log(P/k), for the best k of P terms: about 250 of 2,000


class FittedCandidate:
    """One candidate, conditioned on the runs."""

    def __init__(self, runs: Data, candidate: Candidate, kernels: Kernels, dense: bool) -> None:
        self.candidate = candidate
        self.coordinates = candidate.coordinates(runs)
        self.kernel = candidate.kernel(runs)
        self.trend = candidate.trend(self.coordinates)
        self._is_dense = dense
        self.process = self._dense(kernels) if dense else self._low_rank()
        self.integrals = KernelMeans(self.coordinates, self.kernel, self.process.centres)

    def noise_shape(self, theta: Array) -> Array:
        """The variance of the noise at each θ, over its mean."""
        shape = self.coordinates.runs.noise_shape
        return shape(theta) if shape else np.ones(len(theta))

    def _radius(self, axes: int) -> Array | None:
        """How far out each run lies along the first axes, as the kernel sees it."""
        points = self.coordinates.points
        offsets = (points - np.median(points, axis=0)) * self.kernel.rates
        return (offsets[:, :axes] ** 2).sum(axis=1) if axes else None

    def _dense(self, kernels: Kernels) -> Process:
        training = self.candidate.training(self.coordinates, slice(None))
        objective = self.candidate.objective(self.coordinates, kernels, [training])
        parameters = np.clip(self.candidate.parameters, objective.low, objective.high)
        radius = self._radius(self.coordinates.runs.x.shape[1])
        return DenseProcess(objective, parameters, radius, self.coordinates.runs.clusters.checked)

    @property
    def amplitude(self) -> float:
        return float(self.process.noise.mean()) / self.candidate.nugget(self.coordinates.runs)

    def _low_rank(self) -> Process:
        runs = self.coordinates.runs
        points = self.coordinates.points
        nugget, *precision = np.exp(self.candidate.parameters[points.shape[1] :])
        nugget = max(nugget, NUGGET_FLOOR * len(runs))  # it was tuned on fewer runs
        noise = np.full(len(runs), nugget) / (1 if runs.weights is None else runs.weights)
        if runs.known_noise is not None:
            noise += precision[0] * runs.known_noise.mean(axis=1)
        radius = np.asarray(self._radius(points.shape[1]))
        size = MAX_RANK // 4 if self.candidate.binned else MAX_RANK
        offered = np.union1d(runs.shuffle[: 3 * size // 2], np.argsort(-radius)[: size // 4])
        along_x = self._radius(runs.x.shape[1])
        return LowRankProcess(
            self.kernel, points, runs.y, noise, offered, along_x, self.trend, runs.clusters.checked
        )

    def mean(self, target: Target) -> Array:
        if not (self.candidate.exact and self._is_dense):
            return self.process.mean(self.kernel_means(target))
        terms = len(self.candidate.terms) + 1  # the kernel's part is rounding error
        slopes = self.process.mean(
            np.eye(len(self.process.centres) + terms, terms, -len(self.process.centres))
        )
        return np.asarray(self.trend.means(self.integrals(target).exact()).T @ slopes)

    def kernel_means(self, target: Target) -> Array:
        return self._means(self.integrals(target).exact())

    def _means(self, integrals: Integrals) -> Array:
        kernel = integrals.mean(self.process.centres).T
        return np.vstack([kernel, self.trend.means(integrals)])

    def at(self, points: Array) -> Array:
        """The fitted f, (m, k), at points in its coordinates."""
        means = np.vstack([self.kernel(self.process.centres, points), self.trend(points)])
        return self.process.mean(means)

    def predict(self, target: Target, pairs: bool) -> Prediction:
        integrals = self.integrals(target)
        means = self._means(integrals)
        found = self.process.predict(means, integrals.double_mean(pairs))
        if (exact := integrals.exact()) is not integrals:
            found = replace(found, mean=self.process.mean(self._means(exact)))
        luck = 1.0 if self.candidate.exact else self._luck_of_few_rows()
        slip: Array = np.zeros(found.variance.shape)
        if self.candidate.exact:  # what is left is the error of the moments
            unit = np.eye(len(means), len(self.candidate.terms) + 1, -len(self.process.centres))
            slip = np.abs(self.process.mean(unit)).T @ self.trend.slack(integrals)
        elif self.candidate.terms:
            # Terms were picked for fitting these runs, which flatters every check on them.
            terms = len(self.candidate.terms)
            luck *= np.exp(_PICKING * terms / (self.candidate.evidence - terms))
            # A term whose mean far exceeds its unit size on the runs grows beyond them. So will
            # the first term left out, whose size on the runs is that of the left-out errors.
            growth = np.maximum(np.abs(means[len(self.process.centres) :]).max(axis=0) - 4, 0)
            slip = np.outer(np.sqrt(np.mean(self.process.residuals**2, axis=0)), growth)
        return Prediction(
            found.mean,
            luck * found.variance + slip**2,
            lambda j: luck * found.covariance(j) + np.outer(slip[j], slip[j]),
        )

    def _luck_of_few_rows(self) -> float:
        """Lengthscales rest on the distinct rows, which flatters the checks if those are few."""
        runs = self.coordinates.runs
        clusters = self.coordinates.runs.clusters
        parts = (
            (runs.measure.free.sum(), clusters.x_rows),
            (runs.theta.shape[1], clusters.theta_rows),
        )
        return float(max(overfit_factor(d, n) / overfit_factor(d, len(runs)) for d, n in parts))

    def smooth(self, target: Target, columns: Array) -> Array:
        return self.process.smooth(self.kernel_means(target), columns)

    def relevance(self) -> Array:
        """Half the mean squared change in the fitted f when each input is shuffled, (d, k)."""
        runs = self.coordinates.runs
        points = self.coordinates.unturned(runs.take(runs.shuffle[:256]))

        def fitted(at: Array) -> Array:
            return self.at(self.coordinates.turn(at))

        base = fitted(points)
        others = np.roll(points, 5, axis=0)
        swaps = (np.where(axis, others, points) for axis in np.eye(points.shape[1], dtype=bool))
        changes = np.array([((fitted(swapped) - base) ** 2).mean(axis=0) / 2 for swapped in swaps])
        return np.asarray(np.minimum(changes, 1))


class Joint(Surrogate):
    stage_one: StageOne | None = None

    def __init__(self, runs: Data, candidates: list[Candidate], kernels: Kernels) -> None:
        dense = len(runs) <= MAX_DENSE and not candidates[0].binned
        self.form = "dense" if dense else "low-rank"
        if len(runs) > MAX_DENSE and not candidates[0].binned:
            # Each candidate costs a pass over the runs, so one rival stands for all.
            rivals = [candidate for candidate in candidates[1:] if not candidate.jackknife]
            unlike = [rival for rival in rivals if rival.scale != candidates[0].scale]
            candidates = candidates[:1] + (unlike or rivals)[:1]
        jackknives = [candidate for candidate in candidates if candidate.jackknife]
        candidates = [candidate for candidate in candidates if not candidate.jackknife][:3]
        deficits = np.array([candidate.value - candidates[0].value for candidate in candidates])
        for_mean, for_spread = (
            np.exp(-deficits / (1 + candidates[0].evidence / size))
            for size in (_RUNS_FOR_MEAN, _RUNS_FOR_SPREAD)
        )
        kept = for_spread > (1e-3 if len(runs) <= 512 else 0.1)  # a large one is costly
        chosen = candidates[: kept.sum()] + jackknives
        self.fitted = [FittedCandidate(runs, each, kernels, dense) for each in chosen]
        self.shares = np.r_[for_mean[kept] / for_mean[kept].sum(), [0.0] * len(jackknives)]
        halves = np.full(len(jackknives), 0.5)
        self._spread_shares = np.r_[for_spread[kept] / for_spread[kept].sum(), halves]

    def leader(self) -> FittedCandidate:
        return self.fitted[0]

    def mean(self, target: Target) -> Array:
        voting = [pair for pair in zip(self.shares, self.fitted, strict=True) if pair[0] > 1e-16]
        means = [share * each.mean(target) for share, each in voting]
        return np.asarray(np.sum(means, axis=0))

    def predict(self, target: Target, pairs: bool) -> Prediction:
        each = [fitted.predict(target, pairs) for fitted in self.fitted]
        means = np.array([prediction.mean for prediction in each])
        mean = np.tensordot(self.shares, means, 1)
        within = np.tensordot(self.shares, [prediction.variance for prediction in each], 1)
        # A rival that is much less sure than the average says little by differing from it.
        own = np.array([prediction.variance for prediction in each])
        heed = np.minimum(2 * within / (own + 1e-300), 1).swapaxes(1, 2)
        apart = ((means - mean) * np.sqrt(heed * self._spread_shares[:, None, None])).T

        def covariance(j: int) -> Array:
            parts = zip(self.shares, each, strict=True)
            return np.asarray(sum(s * p.covariance(j) for s, p in parts) + apart[j] @ apart[j].T)

        return Prediction(mean, within + (apart**2).sum(axis=2), covariance)

    def shifts(self, target: Target) -> Array:
        best = self.fitted[0]
        return best.process.shifts(best.kernel_means(target))

    def summary(self) -> FitSummary:
        best = self.fitted[0]
        model = best.candidate.describe(best.coordinates.runs)
        if self.shares[0] < 0.99:
            model += f", with weight {self.shares[0]:.2f} in an average of models"
        return FitSummary(model, best.relevance(), best.process.noise, best.process.residuals)
