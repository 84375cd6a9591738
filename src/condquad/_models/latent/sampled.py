"""A latent model, integrated by sampling at some of the runs' θ and regressed between them."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from ..._gp.calibration import overfit_factor
from ..._gp.process import Prediction
from ..._kernels.warp import Warp, apply_warps
from ..._measures.block import MAX_SCORE
from ..._measures.measure import Target
from ..._measures.sobol import sobol_scores
from ..._threads import one_thread
from ..._types import Array, Indices
from ..candidates import FitCache, Kernels
from ..data import Data
from ..joint import FittedCandidate, Joint
from ..surrogate import FitSummary, Surrogate
from ..two_stage.stage_one import StageOne
from ..two_stage.stage_two import MIN_GROUPS, TwoStage
from .ensembles import MOST_RUNS, VERSIONS
from .links import Link, Links

_POINTS = 2**17  # in all, which costs about as much as a search
_CHUNK = 1024  # points at a time, so that their kernel matrix stays in cache
_REPLICATES = 8  # without θ, to show the error of sampling


def with_latent_rival(
    plain: Joint, runs: Data, kernels: Kernels, cache: FitCache, name: str
) -> Surrogate:
    """`plain`, with a rival if some link predicts the runs better."""
    best = plain.leader()
    open_choice = kernels == Kernels() and runs.known_noise is None and runs.y.shape[1] == 1
    if (
        not (open_choice and runs.x.size)
        or best.candidate.exact
        or len(runs) < 16
        or not np.ptp(runs.y)
    ):
        return plain
    if any(block.levels for block in runs.measure.blocks):  # no new seed's f is ever predicted
        return plain
    if runs.clusters.by_x:  # a link is judged by leaving out single runs
        return plain
    if runs.theta.size and len(runs.group_sizes) < max(2 * MIN_GROUPS, 4 * sum(runs.theta_levels)):
        return plain
    rows = np.sort(runs.shuffle[:MOST_RUNS])
    errors = best.process.residuals[rows, 0]
    error = float(np.sqrt(np.mean(errors**2)))
    with one_thread():
        offers = Links(runs.take(rows), cache, name).offers(
            [f.candidate for f in plain.fitted], error
        )
        link = min(offers, key=lambda offer: offer.error, default=None)
    return Sampled(plain, runs, link, rows) if link and link.error < error else plain


class Sampled(Surrogate):
    """It answers in the plain model's place if its integrals are the surer."""

    stage_one: StageOne | None = None

    def __init__(self, plain: Joint, runs: Data, link: Link, rows: Indices) -> None:
        self._plain = plain
        self._runs = runs
        self._link = link
        self._rows = rows
        self.form = plain.form

    def leader(self) -> FittedCandidate:
        return self._plain.leader()

    def doubt(self, pool: Data) -> Array | None:
        return np.asarray(self._link.versions(pool)[:, 1:].std(axis=1))

    def _anchors(self) -> Indices:
        """Runs whose θ are far from each other."""
        theta = self._runs.theta
        if not theta.size:
            return np.zeros(_REPLICATES, np.intp)
        rows = self._runs.shuffle[:8192]
        points = apply_warps([Warp.compressing(column) for column in theta.T], theta[rows])
        picks = list[int]()
        distance = (points**2).sum(axis=1) + 1e9
        while len(picks) < min(32 * 2 ** theta.shape[1], 256) and distance.max() > 0:
            picks.append(int(distance.argmax()))
            distance = np.minimum(distance, ((points - points[picks[-1]]) ** 2).sum(axis=1))
        return rows[picks]

    def _integral(self, anchor: int, normal: Array) -> Array:
        """Of each version at one θ, by importance sampling from these standard normals."""
        runs = self._runs
        dim = normal.shape[1]
        measure = runs.measure.take(runs.at[anchor : anchor + 1])

        def terms(shift: Array, spread: Array, draws: Array) -> tuple[Array, Array, Array]:
            scores = np.clip(shift + spread * draws, -MAX_SCORE, MAX_SCORE)
            weights = np.exp((draws**2 - scores**2).sum(axis=1) / 2) * spread.prod()
            at = Data.at_inputs(
                np.tile(runs.theta[anchor], (len(draws), 1)), measure.values(scores), measure
            )
            if measure.free.all():
                vars(at)["scores"] = scores  # which are cached
            return scores, weights, self._link.versions(at)

        # A wider distribution tames the tails. Where a few points hold most of f, go to them.
        stretch = 1 + 1 / dim**2
        focused = False
        shift = np.zeros(dim)
        spread = np.full(dim, stretch)
        for _ in range(2 if self._link.logarithmic and dim > 1 else 0):
            scores, weights, values = terms(shift, spread, normal[:256])
            mass = weights * values[:, 0] + 1e-300
            mass /= mass.sum()
            if not focused and (mass**2).sum() < 1.3 / len(mass):
                break
            focused = True
            trust = 1 / (1 + dim * (mass**2).sum() / 4)
            shift = shift + trust * (mass @ scores - shift)
            spread = 1.3 * np.sqrt(0.8 * mass @ (scores - shift) ** 2 + 0.2)
        parts = [
            terms(shift, spread, normal[i : i + _CHUNK]) for i in range(0, len(normal), _CHUNK)
        ]
        total = len(normal) if focused else sum(weights.sum() for _, weights, _ in parts)
        return np.asarray(sum(weights @ values for _, weights, values in parts) / total)

    @cached_property
    def _over_theta(self) -> TwoStage:
        anchors = self._anchors()
        runs = self._runs
        dim = self._runs.x.shape[1]
        size = 2 ** int(np.log2(_POINTS * np.clip(len(runs) / 256, 1, 4) / len(anchors)))
        normals = np.split(sobol_scores(dim, 0, size * len(anchors), 0), len(anchors))
        with one_thread():
            totals = np.array(list(map(self._integral, anchors, normals)))
        totals = np.log(totals + 1e-300) if self._link.logarithmic else totals
        theta = self._runs.theta[anchors]
        mean = totals[:, :1]
        tuning = overfit_factor(dim + theta.shape[1] + 1, len(self._rows))
        loadings = (totals[:, 1:] - mean)[None] * np.sqrt(tuning / VERSIONS)
        variance = (loadings[0] ** 2).sum(axis=1, keepdims=True)
        if not theta.size:
            variance = variance.mean(keepdims=True) + 2 * mean.var(ddof=1) / len(mean)
            theta = theta[:1]
            mean = mean.mean(keepdims=True)
        first = StageOne(theta, anchors, mean, variance, loadings, True, self._summary)
        return TwoStage(replace(first, theta_levels=runs.theta_levels), Kernels(), FitCache(), "")

    def _own(self, target: Target, pairs: bool) -> Prediction:
        found = self._over_theta.predict(target, pairs)
        if not self._link.logarithmic:
            return found
        mean = np.exp(np.minimum(found.mean, 300))
        # The variance of a lognormal, over its median squared, is 1 + 1.5v times v at first.
        size = mean[:, 0] * np.exp(0.75 * np.minimum(found.variance[0], 50))
        return Prediction(
            mean, size**2 * found.variance, lambda j: np.outer(size, size) * found.covariance(j)
        )

    @cached_property
    def _wins(self) -> bool:
        target = self._runs.typical_target()
        own = self._own(target, False).variance
        plain = self._plain.predict(target, False).variance
        return bool(np.log((own + 1e-300) / (plain + 1e-300)).mean() < 0)

    def _at_points(self, target: Target) -> Prediction:
        assert target.values is not None
        versions = self._link.versions(Data.at_inputs(target.theta, target.values, target.measure))
        mean = versions[:, :1]
        inputs = target.measure.dim + target.theta.shape[1]
        tuning = overfit_factor(inputs + 1, len(self._rows))
        apart = (versions[:, 1:] - mean) * np.sqrt(tuning / VERSIONS)
        return Prediction(mean, (apart**2).sum(axis=1)[None], lambda _: apart @ apart.T)

    def mean(self, target: Target) -> Array:
        if target.pointwise:
            return self._at_points(target).mean
        if not self._wins:
            return self._plain.mean(target)
        mean = self._over_theta.mean(target)
        return np.exp(np.minimum(mean, 300)) if self._link.logarithmic else mean

    def predict(self, target: Target, pairs: bool) -> Prediction:
        if target.pointwise:
            return self._at_points(target)
        return (self._own if self._wins else self._plain.predict)(target, pairs)

    def shifts(self, target: Target) -> Array:
        return self._plain.shifts(target)

    @cached_property
    def _summary(self) -> FitSummary:
        plain = self._plain.summary()
        residuals = plain.residuals.copy()
        noise = np.minimum(plain.noise, self._link.error**2)
        residuals[self._rows, 0] = self._link.left_out
        return replace(plain, model=self._link.description, noise=noise, residuals=residuals)

    def summary(self) -> FitSummary:
        return self._summary if self._wins else self._plain.summary()
