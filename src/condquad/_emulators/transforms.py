"""Output transforms for a GP: f as a known function of a smoother, latent process."""

from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Protocol

import numpy as np
from scipy import special

from .._gp.kriging import Kriging
from .._gp.optimise import NUGGET_FLOOR
from .._kernels.powers import box_cox
from .._measures.target import Target
from .._types import Array, Indices
from .._uncertainty.prediction import Prediction
from .candidates import Candidate, centred_logs, training_set
from .data import Data
from .emulator import Emulator
from .gp import GP, summed
from .main_effects import with_main_effects
from .noise import denoised_runs, is_noisy, retuned
from .search_space import SearchSpace
from .summary import FitSummary

_SCORING_STEPS = 2
_SECANT = 2.0  # stds either side of the mean, over which a transform's slope is taken


@dataclass(frozen=True)
class LatentGP:
    """centre + scale × a process of standardised values."""

    gp: GP
    centre: float = 0.0
    scale: float = 1.0

    @property
    def description(self) -> str:
        return self.gp.candidate.describe(self.gp.runs)

    @property
    def residuals(self) -> Array:
        """Left-out errors, (n,)."""
        return self.scale * self.gp.process.residuals[:, 0]

    def mean(self, points: Target) -> Array:
        return self.centre + self.scale * self.gp.mean(points)

    def predict(self, points: Target) -> Prediction:
        return self.gp.predict(points).affine(self.scale, self.centre)


class Link(Protocol):
    """The map g from a latent process to f."""

    def __call__(self, latent: Array) -> Array:
        """f, given the latent value."""


@dataclass(frozen=True)
class InverseBoxCox:
    """f = origin + unit × (1 + λh)^(1/λ), continued so that it cannot run away beyond the runs.

    A negative power has a pole above them, so there f goes on straight in h. A positive one has a
    zero below them, so there log |f| does.
    """

    power: float
    origin: float
    unit: float
    logs: tuple[float, float]  # of the least and the greatest |f| / unit in the runs

    @cached_property
    def _curved_between(self) -> Array:
        least, most = self.logs
        if (power := self.power) < 0:
            logs = [least - 50, min(most + min(-0.5 / power, 2), -30 / power)]
        else:
            logs = [max(least - 5 / power, -30 / power), most + 50]
        return box_cox(np.array(logs), power)

    def _logs(self, latent: Array) -> tuple[Array, Array | float]:
        """log |f / unit|, and one over its slope."""
        logs = latent
        base: Array | float = 1.0
        if power := self.power:
            inside = np.clip(latent, *self._curved_between)
            base = 1 + power * inside
            above, below = np.maximum(latent - inside, 0), np.minimum(latent - inside, 0)
            logs = np.log(base) / power + np.log1p(above / base) + below / base
            base = base + above
        return np.clip(logs, self.logs[0] - 100, self.logs[1] + 20), base

    def __call__(self, latent: Array) -> Array:
        return np.asarray(self.origin + self.unit * np.exp(self._logs(latent)[0]))

    def slope(self, latent: Array) -> Array:
        logs, base = self._logs(latent)
        return np.asarray(self.unit * np.exp(logs) / base)


@dataclass(frozen=True)
class Censoring:
    """The Tobit link, which clips the latent process to a floor and a ceiling."""

    low: float
    high: float

    def __call__(self, latent: Array) -> Array:
        return np.clip(latent, self.low, self.high)


class WarpedGP(Emulator):
    """f = link(latent). Its error is the latent's, times the link's slope."""

    def __init__(self, latent: LatentGP, link: Link, residuals: Array) -> None:
        """`residuals` are those of f, (runs,)."""
        self._latent = latent
        self._link = link
        self._residuals = residuals

    @property
    def residuals(self) -> Array:
        return self._residuals[:, None]

    @property
    def separable(self) -> bool:
        return not self._latent.gp.candidate.directions

    def mean(self, target: Target) -> Array:
        values = self._link(self._latent.mean(replace(target, weights=None)))
        return summed(values, target.weights)

    @abstractmethod
    def _latent_std(self, points: Target) -> Array | float:
        """Roughly, (count, 1). It only sets how far a secant reaches."""

    def _secants(self, mean: Array, std: Array | float) -> Array:
        """The link's slopes below and above the mean. A secant sees a limit that is near."""
        step = _SECANT * std + 1e-6 * self._latent.scale
        values = self._link(np.array([mean - step, mean, mean + step]))
        return np.asarray(np.diff(values, axis=0) / step)

    def predict(self, target: Target) -> Prediction:
        if (weights := target.weights) is None:
            latent = self._latent.predict(target)
            secants = self._secants(latent.mean, np.sqrt(latent.variance))
            steeper = np.where(np.abs(secants[0]) > np.abs(secants[1]), secants[0], secants[1])
            return latent.scaled(steeper).with_mean(self._link(latent.mean))
        points = replace(target, weights=None)
        mean = self._latent.mean(points)
        slopes = self._secants(mean, self._latent_std(points)).mean(axis=0)
        error = weighted_error(self._latent, target, slopes.reshape(weights.shape))
        return error.with_mean(summed(self._link(mean), weights))


class PowerGP(WarpedGP):
    """A process on a Box–Cox power of |f| (Snelson, Rasmussen and Ghahramani, 2004).

    Under noise the mean of a power is not the power of the mean. The process is then fitted to
    working responses, as in quasi-likelihood (Wedderburn, 1974), which holds for any noise.
    """

    def __init__(self, runs: Data, candidate: Candidate, space: SearchSpace, dense: bool) -> None:
        assert runs.origin is not None
        assert runs.log_sizes is not None
        assert candidate.output_power is not None
        self._candidate = candidate
        self._origin = float(runs.origin[0])
        unit = np.sign(runs.y.mean() - self._origin) * np.exp(runs.log_sizes.mean())
        logs = centred_logs(runs, slice(None))
        link = InverseBoxCox(candidate.output_power, self._origin, unit, (logs.min(), logs.max()))
        standard, centre, scale = replace(
            runs, y=candidate.results(runs, slice(None))
        ).standardised()
        gp = GP(standard, replace(candidate, output_power=None), space, dense)
        # Any slope gives the same fit in the end, and one near zero would overshoot on the way.
        least_slope = np.abs(link.slope(np.quantile(centre + scale * standard.y, [0.1, 0.9]))).min()
        for _ in range(_SCORING_STEPS if is_noisy(gp) else 0):
            fitted = centre + scale * gp.at(gp.points)
            slopes = np.sign(unit) * np.maximum(np.abs(link.slope(fitted)), least_slope)
            working = fitted + (runs.y - link(fitted)) / slopes
            standard = replace(standard, y=(working - centre) / scale)
            gp = GP(standard, retuned(gp.candidate, standard, space), space, dense)
        if quieter := denoised_runs(gp):
            gp = GP(quieter, retuned(gp.candidate, quieter, space), space, dense)
        gp = with_main_effects(gp, space)
        latent = LatentGP(gp, centre[0], scale[0])
        predicted = centre + scale * (gp.runs.y - gp.process.residuals)
        residuals = runs.y - link(predicted)
        if quieter:
            residuals -= link.slope(predicted) * scale * (standard.y - quieter.y)
        self._slope = link.slope
        self._sign = np.sign(unit)
        super().__init__(latent, link, residuals[:, 0])

    def _slopes(self, points: Target) -> Array:
        """The derivative of f in the standardised latent process."""
        return self._latent.scale * self._slope(self._latent.mean(points))

    def noise(self, points: Target) -> Array:
        return self._slopes(points) ** 2 * self.base_gp.noise(points.theta)

    def rough_std(self, points: Target) -> Array:
        return np.asarray(np.abs(self._slopes(points)) * super().rough_std(points))

    def spans(self, limits: Array) -> bool:
        return bool((self._sign * (limits - self._origin) > 1e-12).all())

    def control_effect(self, points: Target, draws: Mapping[int, Array]) -> Array:
        effect = self.base_gp.control_effect(points, draws)
        return self._slopes(points) * effect if effect.any() else effect

    @property
    def base_gp(self) -> GP:
        return self._latent.gp

    @property
    def origin(self) -> float:
        return self._origin

    def summary(self) -> FitSummary:
        latent = self._latent
        gp = latent.gp
        relevance = gp.relevance(lambda values: self._link(latent.centre + latent.scale * values))
        share = min(gp.process.noise[0] / (gp.left_out_error[0] ** 2 + 1e-300), 1)
        noise = share * np.mean(self.residuals**2, axis=0)
        return FitSummary(self._candidate.describe(gp.runs), relevance, noise, self.residuals)

    def _latent_std(self, points: Target) -> float:
        return float(np.median(np.abs(self._latent.residuals)))

    def acquisition_weights(self, points: Target) -> Array:
        """The link's slope, so that errors in f count and not those in its power."""
        return np.abs(self._slopes(points)[:, 0])


class CensoredGP(WarpedGP):
    """A Tobit model: f is smooth until it meets a floor or a ceiling, as a payoff does."""

    def __init__(
        self, plain: Emulator, latent: LatentGP, link: Censoring, residuals: Array
    ) -> None:
        """`plain` models f itself. `residuals` are those of `latent_rows`."""
        super().__init__(latent, link, with_other_rows(plain, residuals))
        self._plain = plain

    @property
    def base_gp(self) -> GP:
        return self._plain.base_gp

    @property
    def has_limit(self) -> bool:
        return True

    @property
    def is_censored(self) -> bool:
        return True

    def uncensored_at(self, limits: Array) -> Emulator:
        return _Uncensored(self._latent, self)

    def summary(self) -> FitSummary:
        return self._plain.summary().refitted(
            f"{self._latent.description}, cut off at a limit", self.residuals
        )

    def _latent_std(self, points: Target) -> Array:
        return self._latent.scale * self._latent.gp.pointwise_std(points)

    def acquisition_weights(self, points: Target) -> Array:
        """The variance of f."""
        std = self._latent_std(points)
        return np.asarray(
            (std * self._secants(self._latent.mean(points), std).mean(axis=0))[:, 0] ** 2
        )


class _Uncensored(WarpedGP):
    """The latent process of a Tobit model, which shows how far f is from leaving its limit."""

    def __init__(self, latent: LatentGP, whole: CensoredGP) -> None:
        super().__init__(latent, Censoring(-np.inf, np.inf), whole.residuals[:, 0])
        self._whole = whole

    @property
    def base_gp(self) -> GP:
        return self._latent.gp

    def summary(self) -> FitSummary:
        return self._whole.summary()

    def rough_std(self, points: Target) -> Array:
        return self._latent.scale * super().rough_std(points)

    def _latent_std(self, points: Target) -> float:
        return 0.0


def latent_rows(runs: Data) -> Indices:
    """The runs that a model with a limit sees. Beyond 1,024 the error of sampling is the larger."""
    return np.sort(runs.shuffle[:1024])


def with_other_rows(plain: Emulator, residuals: Array) -> Array:
    """Residuals for all runs: those given at `latent_rows`, and elsewhere `plain`'s, to scale."""
    rows = latent_rows(plain.base_gp.runs)
    whole = plain.residuals[:, 0] * (residuals.std() / (plain.residuals[rows].std() + 1e-300))
    whole[rows] = residuals
    return np.asarray(whole)


def weighted_error(latent: LatentGP, target: Target, slopes: Array) -> Prediction:
    """The error of the target's sums, with each of their weights multiplied by a slope."""
    assert target.weights is not None
    weights = target.weights * slopes
    size = np.abs(weights).sum(axis=1, keepdims=True)
    unit = replace(target, weights=weights / np.where(size > 0, size, 1))
    return latent.predict(unit).scaled(size)


def with_censored(latent: LatentGP, censored: Data, sides: Array) -> LatentGP:
    """Learn that at these runs the latent is beyond their y: above it where `sides` is 1.

    The run that is least sure to be so is given its expected value, and so on in turn.
    """
    gp = latent.gp
    if gp.candidate.exact:
        return latent
    points = gp.coordinates.locate(censored)
    limits = (censored.y[:, 0] - latent.centre) / latent.scale
    nugget = max(gp.candidate.nugget(gp.runs), NUGGET_FLOOR * 1024)
    training = training_set(gp.runs, gp.points, gp.trend, slice(None))
    noise = np.full((1, len(gp.runs)), nugget)
    kriging = Kriging(gp.kernel.gram(training.points), noise, training.y, training.trend)
    whitened, gap = kriging.reduce(gp.kernel(gp.points, points)[None], gp.trend(points)[None])
    cov = gp.kernel(points, points) - whitened[0].T @ whitened[0] + gap[0].T @ gap[0]
    amplitude = kriging.quadratic_form[0, 0] / kriging.dof + 1e-32
    cov = (cov + nugget * np.eye(len(cov))) * amplitude
    mean = gp.at(points)[:, 0]
    imputed: dict[int, float] = {}
    while len(imputed) < len(mean):
        std = np.sqrt(np.maximum(np.diagonal(cov), nugget * amplitude))
        margins = sides * (mean - limits) / std
        margins[list(imputed)] = np.inf
        row = int(margins.argmin())
        if margins[row] > 2:
            break
        hazard = np.sqrt(2 / np.pi) / special.erfcx(-margins[row] / np.sqrt(2))
        column = cov[row] / std[row]
        imputed[row] = mean[row] + sides[row] * hazard * std[row]
        mean = mean + sides[row] * hazard * column
        cov = cov - np.outer(column, column)
    if not imputed:
        return latent
    added = replace(censored.take(np.array(list(imputed))), y=np.c_[list(imputed.values())])
    whole = GP(gp.runs + added, gp.candidate, SearchSpace(latent=True), True, gp.coordinates)
    return replace(latent, gp=whole)
