"""Stage I by control functionals, where only the score of π is known."""

from dataclasses import replace
from itertools import product
from math import comb

import numpy as np

from ..._gp.likelihood import Likelihood, TrainingSet
from ..._gp.optimise import Objective
from ..._kernels.kernels import Shape
from ..._kernels.stein import SteinKernel, stein_polynomials
from ..._kernels.warp import Warp
from ..._threads import one_thread
from ..._types import Array, Indices
from ..._uncertainty.chains import autocorrelation_time, autocorrelation_times, is_serial
from .common_seeds import shared_loadings
from .stage_one import MIN_GROUP, GroupQuadrature, StageOne, by_size

_MOST_REGRESSORS = 100  # beyond this the trend costs more than the kernel


class WhitenedDraws:
    """Distinct draws in groups, each group whitened, with the scores changed to match."""

    def __init__(self, x: Array, score: Array, groups: list[Indices]) -> None:
        self.points = np.zeros((len(x), 2 * x.shape[1]))
        self.repeats = np.ones(len(x))
        self.serial = is_serial([x[rows] for rows in groups])
        self._all_groups = groups
        for rows in groups:
            centred = x[rows] - x[rows].mean(axis=0)
            spread = np.where(np.ptp(centred, axis=0) > 0, centred.std(axis=0), 1)
            # Shrunk, so that few draws still give a well-conditioned root.
            covariance = (centred / spread).T @ (centred / spread) + 1e-3 * np.eye(len(spread))
            shrinkage = np.eye(len(spread)) if len(rows) < 4 * len(spread) else 0
            values, vectors = np.linalg.eigh(covariance / len(rows) + shrinkage)
            root = spread[:, None] * vectors * np.sqrt(values)
            self.points[rows] = np.hstack([np.linalg.solve(root, centred.T).T, score[rows] @ root])

    @property
    def draws(self) -> Array:
        return self.points[:, : self.points.shape[1] // 2]

    @classmethod
    def on_each_scale(cls, x: Array, score: Array, groups: list[Indices]) -> list["WhitenedDraws"]:
        """The draws as they are and, if any column is skewed, on a log-like scale too."""
        warps = [Warp.logarithmic(column) for column in x.T]
        if not any(warp.bent for warp in warps):
            return [cls(x, score, groups)]
        bent = [warp.with_score(*pair) for warp, *pair in zip(warps, x.T, score.T, strict=True)]
        points, scores = np.transpose(bent, (1, 2, 0))
        return [cls(x, score, groups), cls(points, scores, groups)]

    def merged(self, y: Array) -> list[Indices]:
        """The groups without the repeats that rejected proposals leave, which are counted."""
        groups = []
        for rows in self._all_groups:
            draws = np.hstack([self.points[rows], y[rows]])
            _, first, counts = np.unique(draws, axis=0, return_index=True, return_counts=True)
            self.repeats[rows[first]] = counts
            groups.append(rows[np.sort(first)] if len(first) >= MIN_GROUP else rows[:1])
        return groups


class SteinQuadrature(GroupQuadrature):
    """Control functionals (Oates, Girolami and Chopin, 2017), on each group of draws."""

    def __init__(self, draws: WhitenedDraws, y: Array, shape: Shape, degree: int) -> None:
        self._draws = draws
        self._y = y
        self._shape = shape
        self._degree = degree
        self.serial = draws.serial
        self._dim = draws.points.shape[1] // 2

    def _affordable(self, runs: int) -> int:
        return _highest_degree(self._dim, runs, self._degree)

    def training(self, rows: Indices) -> TrainingSet:
        points = self._draws.points[rows]
        trend = stein_polynomials(points, self._affordable(rows.shape[1]))
        repeats = self._draws.repeats[rows]
        return TrainingSet(points, self._y[rows], _independent(trend), repeats=repeats)

    def objective(self, training_sets: list[TrainingSet]) -> Objective:
        def kernel(lengths: Array) -> SteinKernel:
            return SteinKernel(self._shape, lengths[0] * np.sqrt(self._dim))

        return Objective(Likelihood(training_sets, kernel, 1), np.full(1, np.nan), longest=30.0)

    def integrals(self, rows: Indices, parameters: Array) -> tuple[Array, Array, Array]:
        trend_means = np.zeros((len(rows), self.training(rows).trend.shape[2], 1))
        trend_means[:, 0] = 1
        return np.zeros((*rows.shape, 1)), trend_means, np.zeros((len(rows), 1))

    def describe(self) -> str:
        return f"a {self._shape.label} Stein kernel with polynomials of degree {self._degree}"


def _highest_degree(dim: int, runs: int, most: int) -> int:
    room = min(runs / 2, _MOST_REGRESSORS)
    return max(d for d in range(most + 1) if not d or comb(dim + d, d) <= room)


def _independent(trend: Array) -> Array:
    """The regressors less any that repeat earlier ones, as under a piecewise constant score."""
    pivots = np.abs(np.diagonal(np.linalg.qr(trend, mode="r"), axis1=1, axis2=2))
    return trend[..., (pivots > 1e-7 * np.linalg.norm(trend, axis=1)).all(axis=0)]


def integrate_draws(theta: Array, scaled: list[WhitenedDraws], y: Array) -> StageOne:
    """Use the scale, kernel and degree with which leaving draws out moves the integrals least."""
    groups, *_ = (draws.merged(y) for draws in scaled)  # each scale counts the same repeats
    sizes = [len(rows) for rows in groups]
    if np.median(sizes) < MIN_GROUP + 1:
        raise ValueError(
            f"A fit with a score needs at least {MIN_GROUP + 1} distinct draws at each θ, and most "
            "have fewer. Give more draws at each θ, or leave the score out."
        )
    highest = _highest_degree(scaled[0].points.shape[1] // 2, int(np.median(sizes)), 3)
    best: list[tuple[float, int, SteinQuadrature, Array]] = []
    for draws, degree in product(scaled, range(min(1, highest), highest + 1)):
        for shape in (Shape.RBF, Shape.MATERN52):
            quadrature = SteinQuadrature(draws, y, shape, degree)
            with one_thread():
                objective = quadrature.tuning_objective(groups)
                parameters = objective.minimise(None, steps=12, tolerance=0.3).parameters
            batches = by_size(quadrature.tuning_batches(groups))
            checks = [quadrature.solve(rows, parameters) for _, rows in batches]
            variances = np.concatenate([check.unit_variance * check.amplitude for check in checks])
            best.append((np.log(variances + 1e-32).mean(), len(best), quadrature, parameters))
    _, _, quadrature, parameters = min(best)
    first = quadrature.integrate(theta, groups, y, parameters, quadrature.describe())
    time = autocorrelation_times([y[rows] for rows in groups]).mean()
    if shared_loadings(groups, y, float(time)) is None:
        return first
    # The same draws leave the same gaps at every θ.
    return replace(first, loadings=np.sqrt(first.variance)[None])


def score_mismatch(
    x: Array, score: Array, groups: list[Indices], names: tuple[str, ...]
) -> str | None:
    """A message if E[s] = 0 or E[(x − E x)·s] = −1 fails, as both hold for a true score."""
    usable = [rows for rows in groups if len(rows) >= MIN_GROUP]
    if not usable:
        return None
    centred = np.concatenate([(x[r] - x[r].mean(axis=0)) * len(r) / (len(r) - 1) for r in usable])
    spread = np.concatenate([np.tile(x[r].std(axis=0), (len(r), 1)) for r in usable])
    scores = score[np.concatenate(usable)]
    terms = np.hstack([centred * scores + 1, spread * scores])
    mean = terms.mean(axis=0)
    effective = len(terms) / autocorrelation_time(terms)
    error = terms.std(axis=0) / np.sqrt(effective)
    # The terms are skewed, so a sample that misses their tail understates its own error.
    margin = np.minimum(2 / np.sqrt(effective), 0.25)
    wrong_sign = np.r_[mean[: len(names)] > 1, np.zeros(len(names), bool)]
    wrong = (np.abs(mean) > margin + 4 * error) | (wrong_sign & (mean > 2 * error))
    if not wrong.any():
        return None
    index = int(wrong.argmax())
    return (
        f"The score does not seem to belong to the draws of {names[index % len(names)]!r}"
        f"{': its sign looks wrong' if wrong_sign[index] else ''}. So it is not used. "
        "It must be the gradient of the log density, in the coordinates of x. "
        "Also check that the chains have converged, and "
        "that bounded parameters are mapped to the real line."
    )
