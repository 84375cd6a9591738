"""Sampling the posterior of x on the emulator, and choosing the runs that would sharpen it.

The sampler is sequential Monte Carlo over powers of the likelihood (Del Moral, Doucet and Jasra,
2006), and an importance sample then refines its particles.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from scipy import special, stats

from .._errors import NoAnswerError
from .._measures.block import MAX_SCORE
from .._measures.family import Family
from .._measures.mixture import GaussianMixture
from .._quadrature.fit import JointFit
from .._quadrature.functional import Functional
from .._sampling.tail_nodes import REPLICATES, replicate_normals
from .._sampling.tempering import Power, temper
from .._types import Array, Indices, Mask
from .._uncertainty.paths import root_mean_square
from .._uncertainty.replicates import replicate_loadings
from .error_learning import Learned, Linearised, has_choices, learn_errors
from .error_model import ErrorModel
from .laplace import LaplaceApproximation, laplace
from .likelihoods import (
    RULED_OUT,
    CheckedLikelihood,
    MarginalLikelihood,
    NormalLikelihood,
    UserLikelihood,
    profile_log_likelihood,
)
from .observations import Observations
from .output_models import FocusedModel
from .surrogate import Surrogate, with_randomness_as_noise

_MOVES = 8
_NODES = 2**14
_MANY_INPUTS = 12  # from which tempering starts at Laplace's approximation
_LEAST_OVERLAP = 0.8  # between two rankings' likeliest runs, for one surrogate to serve both
_MOST_ROUNDS = 5  # of learning the errors
_LEAST_POWER = 1 / 8
_MOST_EVIDENCE_STD = (
    1.5  # a std of the log evidence, above which the emulator decides the posterior
)
_DESIGN_STD_FACTOR = 2.0  # on the emulator's std, so that runs also go where it may be wrong


@dataclass(frozen=True)
class Evidence:
    """What the user knows: observations, or else a likelihood of their own."""

    observations: Observations | None
    log_likelihood: Callable[[Any, Any], Any] | None


class WeightedDraws(NamedTuple):
    scores: Array  # (n, d)
    weights: Array  # (n,), which sum to one
    log_evidence: float
    sampling_std: float  # of that


class Inference:
    """The posterior of x under one fit: its likelihood, its sampler, and its aim for a design."""

    def __init__(self, fit: JointFit, evidence: Evidence, seed: int) -> None:
        self.rng = np.random.default_rng([seed, fit.key])
        fit = with_randomness_as_noise(fit)
        runs = fit.runs
        observations = evidence.observations
        self.data = data = observations.matched(fit.outputs) if observations else None
        self.learned: Learned | None = None  # the form of the observations' errors
        self.power = 1.0  # of the likelihood, once it is flattened
        self._least_leverage = 0.0
        self._mode: Array | None = None  # where the last search ended, and the next one starts
        self._beyond = RULED_OUT  # the log likelihood where f is −inf
        # Runs that are ranked by their own noise would misrepresent it.
        results = runs.y
        if runs.measure.layout.random:
            results = results - fit.left_out_errors() * fit.terms.scale
        self._results = results
        self.likelihood: MarginalLikelihood
        if data:
            white = ErrorModel.white(data)
            ranking = np.argsort(-profile_log_likelihood(white, results[:, data.columns]))
            self.surrogate = Surrogate(fit, data.columns, ranking)
            self.likelihood = NormalLikelihood(self.surrogate, white)
            return
        assert evidence.log_likelihood is not None
        assert isinstance(fit.family, Family)
        function = CheckedLikelihood(evidence.log_likelihood, fit.outputs, fit.family)
        ranking = np.argsort(-function(results, runs.x, runs.theta, predicted=True))
        self.surrogate = Surrogate(fit, np.arange(fit.outputs.dim), ranking)
        self.likelihood = UserLikelihood(self.surrogate, function)
        if (infinite := fit.infinite) is not None:
            self._beyond = float(np.median(function(infinite.y, infinite.x, infinite.theta)))

    def log_likelihood(self, scores: Array, std_factor: float = 1.0, least: float = 0.0) -> Array:
        """Averaged over the emulator's error, whose leverage is scaled, and at least `least`."""
        surrogate = self.surrogate
        points = surrogate.points(scores)
        leverage = np.full(len(scores), max(least, self._least_leverage))
        if std_factor:
            leverage = np.maximum(std_factor * surrogate.leverage(points), leverage)
        logs = self.likelihood(points, surrogate.mean(points), leverage)
        if region := surrogate.fit.infinite_region:
            chance = np.clip(region.chance(points), 1e-300, 1 - 1e-9)
            logs = np.logaddexp(logs + np.log1p(-chance), self._beyond + np.log(chance))
        return np.where(logs > RULED_OUT / 2, self.power * logs, RULED_OUT)

    def temper_for_error(self, evidence_std: float, share: float) -> bool:
        """Temper the likelihood if the emulator's error governs it, and say whether it does.

        Averaging over that error then favours the places where it is least, next to the runs, and
        counts as independent the errors of outputs that a few runs cannot tell apart.
        """
        power = max(
            _MOST_EVIDENCE_STD / max(evidence_std, _MOST_EVIDENCE_STD),
            2 * (1 - share),
            _LEAST_POWER,
        )
        if power < 1:
            self.power = power
            self._least_leverage = self.surrogate.typical_leverage
        return power < 1

    def _reference(self, std_factor: float) -> LaplaceApproximation:
        """The distribution from which tempering starts: as a rule, the prior."""
        surrogate = self.surrogate
        dim = int(surrogate.free.sum())
        prior = LaplaceApproximation(np.zeros(dim), np.eye(dim))
        measure = surrogate.measure
        if dim < _MANY_INPUTS or (measure.by_value | measure.discrete)[surrogate.free].any():
            return prior
        # One leverage for all, or the likelihood would have a peak at every run.
        leverage = std_factor * surrogate.typical_leverage
        runs = surrogate.fit.runs.scores[surrogate.near][:, surrogate.free]
        starts = np.vstack([prior.mean if self._mode is None else self._mode, runs])
        normal = laplace(lambda scores: self.log_likelihood(scores, 0, leverage), starts)
        self._mode = normal and normal.mean
        return normal or prior

    def particles(
        self, size: int, std_factor: float = 1.0, moves: int = _MOVES
    ) -> tuple[Array, float]:
        """Draws of the posterior, (size, d), and the log evidence."""
        mean, root = self._reference(std_factor)

        def evaluate(rows: Indices, normals: Array) -> Array:
            scores = mean + normals[0] @ root
            log_ratio = (normals[0] ** 2 - scores**2).sum(axis=1) / 2
            return np.asarray(self.log_likelihood(scores, std_factor) + log_ratio)[None]

        particles = temper(evaluate, Power(), (1, size, len(mean)), self.rng, moves)
        if particles.values.max() <= RULED_OUT / 2:
            raise NoAnswerError(
                "log_likelihood rules out every x that was tried. Check it, and widen the prior."
            )
        log_evidence = particles.log_mass[0] + np.linalg.slogdet(root)[1]
        return mean + particles.scores[0] @ root, float(log_evidence)

    def learn_errors(self) -> None:
        """Choose the form of the observations' errors, in the posterior under white ones.

        Errors that grow with f take their size from the best fit, which they move in turn. So
        their form is learned again until that fit stays within the posterior.
        """
        before = None
        for _ in range(_MOST_ROUNDS if self.data and has_choices(self.data) else 0):
            cloud = self.particles(256, moves=_MOVES // 2)[0]
            self._learn_errors_in(cloud)
            assert self.learned is not None
            centre = cloud.mean(axis=0)
            is_settled = (
                before is not None and (np.abs(centre - before) <= cloud.std(axis=0) / 2).all()
            )
            if is_settled or not any(form.proportion for form in self.learned.model.forms):
                return
            before = centre

    def _learn_errors_in(self, cloud: Array) -> None:
        """Learn with f linearised among these scores, and refocus the surrogate if need be."""
        data = self.data
        assert data is not None
        self.learned = learn_errors(data, self._linearised(cloud))
        old = self.surrogate
        ranking = np.argsort(
            -profile_log_likelihood(self.learned.model, self._results[:, data.columns])
        )
        if np.isin(ranking[: len(old.near)], old.near).mean() < _LEAST_OVERLAP:
            self.surrogate = Surrogate(old.fit, data.columns, ranking)
        self.likelihood = NormalLikelihood(self.surrogate, self.learned.model)

    def _linearised(self, cloud: Array) -> Linearised:
        """f at the observations, by central differences at the likeliest of these draws."""
        assert self.data is not None
        surrogate, take = self.surrogate, self.data.take
        centre = cloud[np.argmax(self.log_likelihood(cloud) - (cloud**2).sum(axis=1) / 2)]
        lengths = np.clip(0.3 * cloud.std(axis=0), 1e-4, 0.5)
        offsets = np.vstack([0 * centre, np.diag(lengths), -np.diag(lengths)])
        values = surrogate.mean(surrogate.points(centre + offsets))[:, take]
        above, below = np.split(values[1:], 2)
        leverage = root_mean_square(surrogate.leverage(surrogate.points(cloud)))
        emulator, noise, independent = surrogate.errors
        errors = np.vstack([leverage * emulator, noise])[:, take]
        is_smooth = ~(surrogate.measure.by_value | surrogate.measure.discrete)[surrogate.free]
        slopes = (above - below) * (is_smooth / (2 * lengths))[:, None]
        return Linearised(centre, values[0], slopes, errors, independent[take])

    def draws(self) -> WeightedDraws:
        """An importance sample from a mixture that is fitted to the particles, if that is sound."""
        size = 2048 if self.surrogate.free.sum() >= _MANY_INPUTS else 1024
        cloud, of_particles = self.particles(size)
        proposal = GaussianMixture.fitted(cloud, len(cloud) / 2).with_wider_copy(0.25, 1.7)
        scores = proposal.draws(replicate_normals(cloud.shape[1], _NODES, self.rng))
        logs = np.concatenate([self.log_likelihood(part) for part in np.split(scores, 16)])
        logs += stats.norm.logpdf(scores).sum(axis=1) - proposal.log_density(scores)
        weights = special.softmax(logs)
        log_evidence = float(special.logsumexp(logs) - np.log(len(logs)))
        gap = abs(log_evidence - of_particles)
        if (weights**2).sum() > 1 / 400:
            return WeightedDraws(
                cloud, np.full(size, 1 / size), of_particles, max(min(gap, 1), 0.2)
            )
        replicates = REPLICATES * weights.reshape(-1, REPLICATES).sum(axis=0)
        # The particles' own estimate is good to about 0.15, and may have seen mass that these miss.
        std = np.hypot(np.linalg.norm(replicate_loadings(replicates)), max(gap - 0.4, 0) / 2)
        return WeightedDraws(scores, weights, log_evidence, float(std))

    def emulator_error(self, scores: Array) -> tuple[float, float]:
        """The std of the log evidence, and the share of the posterior's variance, that it causes.

        Each sample path of the emulator has its own posterior, as weights on the draws `scores`.
        """
        surrogate = self.surrogate
        points = surrogate.points(scores)
        values = surrogate.mean(points)
        marginal = self.likelihood(points, values, surrogate.leverage(points))
        paths = surrogate.error_paths(points, int(np.clip(2**22 // values.size, 12, 48)))
        none = np.zeros(len(scores))
        logs = np.array([self.likelihood(points, values + path, none) for path in paths]) - marginal
        changes = special.logsumexp(logs, axis=1) - np.log(len(scores))
        # By the law of total variance, that of the mean between paths is the emulator's share.
        shifts = special.softmax(logs, axis=1) @ scores - scores.mean(axis=0)
        shares = np.mean(shifts**2, axis=0) / (scores.var(axis=0) + 1e-300)
        return float(root_mean_square(changes)), float(min(shares.max(initial=0.0), 1))

    def frozen_scale_error(self, scores: Array) -> float:
        """The std of the log evidence from holding proportional errors at one fit of f.

        It is the change in the likelihood of these draws when each sets that scale for itself.
        """
        if not (self.learned and any(form.proportion for form in self.learned.model.forms)):
            return 0.0
        surrogate, model = self.surrogate, self.learned.model
        changes = []
        for draw in scores:
            point = surrogate.points(draw[None])
            at = (point, surrogate.mean(point), surrogate.leverage(point))
            moved = NormalLikelihood(surrogate, replace(model, fitted=at[1][0, model.data.take]))
            changes.append(moved(*at) - self.likelihood(*at))
        return float(root_mean_square(np.ravel(changes)))

    def aim(self) -> Functional:
        """The emulator's variance, at points that may be in the posterior."""
        fit = self.surrogate.fit
        if self.data and any(record.positions is not None for record in self.data.records):
            likeliest = fit.runs.scores[self.surrogate.near[:8]]
            self._learn_errors_in(likeliest[:, self.surrogate.free])
        surrogate = self.surrogate
        scores = self.rng.permutation(self.particles(256, _DESIGN_STD_FACTOR, _MOVES // 2)[0])
        rows = surrogate.measure.values(completed(scores, surrogate.free, self.rng))
        errors = np.abs(fit.left_out_errors()[:, surrogate.columns]).mean(axis=0)
        errors *= fit.terms.scale[surrogate.columns] / self.likelihood.units
        function = fit.pointwise.select(surrogate.columns[[errors.argmax()]])
        wanted = [self._at_unrun_levels(rows)]
        if region := fit.infinite_region:  # whose edge only runs on it can place
            chance = region.chance(surrogate.points(scores))
            edge = np.argsort(-chance * (1 - chance))[:48]
            wanted.append(rows[self.rng.permutation(edge[chance[edge] > 0.1])])
        if isinstance(surrogate.model, FocusedModel):  # which the design's own model cannot serve
            wanted.append(rows)
        weights = np.eye(len(rows))[..., None]
        return Functional(function, rows, weights, rows, False, np.vstack(wanted), True)

    def _at_unrun_levels(self, rows: Array) -> Array:
        """Some of these rows, with each label that no run has had. Data may favour any label."""
        measure, runs = self.surrogate.measure, self.surrogate.fit.runs
        wanted = [rows[:0]]
        for column in np.flatnonzero(
            np.array(measure.layout.levels) * measure.free * ~measure.hidden
        ):
            for level in np.setdiff1d(np.arange(measure.layout.levels[column]), runs.x[:, column]):
                wanted.append(np.where(np.arange(measure.dim) == column, level, rows[:2]))
        return np.vstack(wanted)


def completed(scores: Array, free: Mask, rng: np.random.Generator) -> Array:
    """The scores of every input, from those of the inputs `free`. The others are drawn afresh."""
    whole = rng.standard_normal((len(scores), len(free)))
    whole[:, free] = np.clip(scores, -MAX_SCORE, MAX_SCORE)
    return whole
