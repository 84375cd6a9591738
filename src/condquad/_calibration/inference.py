"""Sampling the posterior of x on the emulator, and the runs that would sharpen it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy import special, stats

from .._errors import NoAnswerError
from .._measures.family import Family
from .._measures.mixture import GaussianMixture
from .._quadrature.fit import JointFit
from .._quadrature.functional import Functional
from .._quadrature.tail_nodes import REPLICATES, replicate_normals
from .._quadrature.tempering import Particles, Power, temper
from .._types import Array, Indices
from .._uncertainty.chains import autocorrelation_time
from .._uncertainty.replicates import replicate_loadings
from .._uncertainty.uncertain import Uncertain
from .likelihoods import (
    RULED_OUT,
    CheckedLikelihood,
    MarginalLikelihood,
    NormalLikelihood,
    UserLikelihood,
)
from .observations import Observations
from .surrogate import Surrogate

_IMPLAUSIBLE = 1e-3  # the chance of so large a misfit, below which the model does not fit
_MOVES = 8
_NODES = 2**14
_LEAST_POWER = 1 / 8
_SETTLED = 1.5  # a std of the log evidence, above which the emulator decides the posterior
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
    def __init__(self, fit: JointFit, evidence: Evidence, seed: int) -> None:
        self.rng = np.random.default_rng([seed, fit.key])
        observations = evidence.observations
        self.data = observations.matched(fit.outputs) if observations else None
        columns = self.data.columns if self.data else np.arange(fit.outputs.dim)
        self.surrogate = Surrogate(fit, columns)
        self.inflation = 1.0  # of a known noise's std, where the model does not fit
        self.misfits: Array | None = None  # then, of the best fit, in stds of the noise
        self.power = 1.0  # of the likelihood, once it is flattened
        self._least_leverage = 0.0
        self._beyond = RULED_OUT  # the log likelihood where f is −inf
        self.likelihood: MarginalLikelihood
        if self.data:
            self.likelihood = NormalLikelihood(self.surrogate, self.data)
            return
        assert evidence.log_likelihood is not None
        assert isinstance(fit.family, Family)
        function = CheckedLikelihood(evidence.log_likelihood, fit.outputs, fit.family)
        self.likelihood = UserLikelihood(self.surrogate, function)
        if (runs := fit.infinite) is not None:
            self._beyond = float(np.median(function(runs.y, runs.x, runs.theta)))

    def log_likelihood(self, scores: Array, std_factor: float = 1.0) -> Array:
        surrogate = self.surrogate
        points = surrogate.points(scores)
        leverage = np.maximum(std_factor * surrogate.leverage(points), self._least_leverage)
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
        power = max(_SETTLED / max(evidence_std, _SETTLED), 2 * (1 - share), _LEAST_POWER)
        if power < 1:
            self.power = power
            self._least_leverage = self.surrogate.left_out_leverage_near(self.likelihood.at_runs)
        return power < 1

    def particles(self, size: int, std_factor: float = 1.0) -> Particles:
        """If the model cannot fit the data, the noise is widened until it can."""

        def evaluate(rows: Indices, scores: Array) -> Array:
            return self.log_likelihood(scores[0], std_factor)[None]

        shape = (1, size, int(self.surrogate.free.sum()))
        particles = temper(evaluate, Power(), shape, self.rng, _MOVES)
        if particles.values.max() <= RULED_OUT / 2:
            raise NoAnswerError(
                "log_likelihood rules out every x that was tried. Check it, and widen the prior."
            )
        if self.misfits is None and self._widen_for_misfit(particles.scores[0]):
            return temper(evaluate, Power(), shape, self.rng, _MOVES)
        return particles

    def _widen_for_misfit(self, scores: Array) -> bool:
        likelihood = self.likelihood
        if not self.data or self.data.noise is None:
            return False
        assert isinstance(likelihood, NormalLikelihood)
        points = self.surrogate.points(scores)
        predicted = (self.surrogate.mean(points), self.surrogate.leverage(points))
        deviances = likelihood.deviance(*predicted)
        count = len(self.data.values)
        if stats.chi2.sf(deviances.min(), count) > _IMPLAUSIBLE:
            return False
        self.misfits = likelihood.standardised(*predicted)[deviances.argmin()]
        # A model errs alike at neighbouring observations, which so count as fewer.
        correlation_length = float(autocorrelation_time(self.misfits[:, None])[0])
        freedom = max(count - scores.shape[1], count / 2)
        self.inflation = float(np.sqrt(deviances.min() / freedom * correlation_length))
        self.likelihood = NormalLikelihood(self.surrogate, self.data, self.inflation)
        return True

    def draws(self) -> WeightedDraws:
        """An importance sample from a mixture that is fitted to the particles, if that is sound."""
        particles = self.particles(2048)
        cloud = particles.scores[0]
        proposal = GaussianMixture.fitted(cloud, len(cloud) / 2).with_wider_copy(0.25, 1.7)
        scores = proposal.draws(replicate_normals(cloud.shape[1], _NODES, self.rng))
        logs = np.concatenate([self.log_likelihood(part) for part in np.split(scores, 8)])
        logs += stats.norm.logpdf(scores).sum(axis=1) - proposal.log_density(scores)
        weights = special.softmax(logs)
        log_evidence = float(special.logsumexp(logs) - np.log(len(logs)))
        gap = abs(log_evidence - particles.log_mass[0])
        if (weights**2).sum() > 1 / 400:
            equal = np.full(len(cloud), 1 / len(cloud))
            return WeightedDraws(cloud, equal, float(particles.log_mass[0]), max(min(gap, 1), 0.2))
        replicates = REPLICATES * weights.reshape(-1, REPLICATES).sum(axis=0)
        # The particles' own estimate is good to about 0.1, and may have seen mass that these miss.
        std = np.hypot(np.linalg.norm(replicate_loadings(replicates)), max(gap - 0.3, 0) / 2)
        return WeightedDraws(scores, weights, log_evidence, float(std))

    def aim(self) -> Functional:
        """The emulator's variance, at points that may be in the posterior."""
        surrogate = self.surrogate
        scores = self.particles(384, _DESIGN_STD_FACTOR).scores[0]
        some = scores[self.rng.permutation(len(scores))[:256]]
        rows = surrogate.measure.values(surrogate.completed(some, self.rng))
        errors = np.abs(surrogate.fit.left_out_errors()[:, surrogate.columns]).mean(axis=0)
        errors *= surrogate.terms.scale / self.likelihood.units
        function = surrogate.fit.pointwise.select(surrogate.columns[[errors.argmax()]])
        wanted = None
        if region := surrogate.fit.infinite_region:  # whose edge only runs on it can place
            chance = region.chance(surrogate.points(scores))
            edge = np.argsort(-chance * (1 - chance))[:48]
            wanted = surrogate.points(scores[self.rng.permutation(edge[chance[edge] > 0.1])]).values
        return Functional(function, rows, np.eye(len(rows))[..., None], rows, False, wanted, True)

    def predictive(self, scores: Array, rng: np.random.Generator) -> Array:
        """A new set of observations at each, or f's result if the likelihood is the user's."""
        surrogate = self.surrogate
        points = surrogate.points(scores)
        values = surrogate.mean(points)
        leverage = surrogate.leverage(points)
        errors = self.likelihood.errors
        emulator, noise = (rng.normal(size=(len(scores), len(each))) @ each for each in errors[:2])
        bounds = surrogate.fit.bounds[:, surrogate.columns]
        results = np.clip(values + leverage[:, None] * emulator + noise, *bounds)
        return np.asarray(
            rng.normal(results, self.likelihood.noise_stds(values[:64], leverage[:64]))
        )

    def emulator_error(self, scores: Array) -> tuple[Uncertain, float]:
        """That of the log evidence, and the share of the posterior's variance that is due to it.

        `scores` are draws of the posterior.
        """
        surrogate = self.surrogate
        points = surrogate.points(scores)
        assert points.values is not None
        value = surrogate.fit.pointwise.select(surrogate.columns).predict(points.values)
        marginal = self.likelihood(points, value.mean, surrogate.leverage(points))
        variances = []

        def changes(paths: Array) -> Array:
            none = np.zeros(len(scores))
            logs = np.array([self.likelihood(points, value.mean + path, none) for path in paths])
            weights = special.softmax(logs - marginal, axis=1)
            variances.append(np.mean((weights @ scores - scores.mean(axis=0)) ** 2, axis=0))
            return np.asarray(special.logsumexp(logs - marginal, axis=1) - np.log(len(scores)))

        error = value.through(np.zeros(()), changes)
        # By the law of total variance, that of the mean between paths is the emulator's share.
        share = np.sum(variances, axis=0) / (scores.var(axis=0) + 1e-300)
        return error, float(min(share.max(initial=0.0), 1))
