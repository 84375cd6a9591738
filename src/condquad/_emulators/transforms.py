"""Output transforms for a GP: f as a known function of a smoother, latent process."""

from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np
from scipy import special

from .._gp.kriging import Kriging
from .._gp.optimise import NUGGET_FLOOR
from .._measures.target import Target
from .._types import Array, Indices
from .._uncertainty.prediction import Prediction
from .candidates import training_set
from .data import Data
from .emulator import Emulator
from .gp import GP, summed
from .search_space import SearchSpace
from .summary import FitSummary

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


class Transformed(Emulator):
    """A model of one output that has no kernel means. `plain` models f itself."""

    def __init__(self, plain: Emulator, residuals: Array, description: str) -> None:
        """`residuals` are the left-out errors of the runs that it was fitted to."""
        self._plain = plain
        self._residuals = residuals
        self._description = description

    @property
    def base_gp(self) -> GP:
        return self._plain.base_gp

    @property
    def untransformed(self) -> Emulator:
        return self._plain

    @property
    def left_out_error(self) -> float:
        return float(np.sqrt(np.mean(self._residuals**2)))

    def summary(self) -> FitSummary:
        plain = self._plain.summary()
        residuals = plain.residuals.copy()
        residuals[latent_rows(self.base_gp.runs), 0] = self._residuals
        noise = np.minimum(plain.noise, self.left_out_error**2)
        return replace(plain, model=self._description, noise=noise, residuals=residuals)


def latent_rows(runs: Data) -> Indices:
    """The runs that a latent process sees. Beyond 1,024 the error of sampling is the larger."""
    return np.sort(runs.shuffle[:1024])


class Link(Protocol):
    def __call__(self, latent: Array) -> Array:
        """The mean of f, given the latent value."""


@dataclass(frozen=True)
class Exponential:
    ceiling: float  # of the exponent, against overflow far from the runs
    noise: float  # its variance

    def __call__(self, latent: Array) -> Array:
        return np.exp(np.minimum(latent, self.ceiling) + self.noise / 2)


@dataclass(frozen=True)
class Censoring:
    """A Tobit model. With both ends open it changes nothing."""

    low: float = -np.inf
    high: float = np.inf

    def __call__(self, latent: Array) -> Array:
        return np.clip(latent, self.low, self.high)


class WarpedGP(Transformed):
    """f = link(latent). Its error is the latent's, times the link's slope."""

    def __init__(
        self, plain: Emulator, latent: LatentGP, link: Link, residuals: Array, description: str
    ) -> None:
        super().__init__(plain, residuals, description)
        self._latent = latent
        self._link = link

    @property
    def logarithmic(self) -> bool:
        return isinstance(self._link, Exponential)

    def mean(self, target: Target) -> Array:
        values = self._link(self._latent.mean(replace(target, weights=None)))
        return summed(values, target.weights)

    def _secants(self, mean: Array, std: Array) -> Array:
        """The link's slopes below and above the mean. A secant sees a limit that is near."""
        step = _SECANT * std + 1e-9 * self._latent.scale
        values = [self._link(mean + side * step) for side in (-1, 0, 1)]
        return np.asarray(np.diff(values, axis=0) / step)

    def _rough_moments(self, points: Target) -> tuple[Array, Array]:
        latent = self._latent
        return latent.mean(points), latent.scale * latent.gp.pointwise_std(points)

    def predict(self, target: Target) -> Prediction:
        if (weights := target.weights) is None:
            latent = self._latent.predict(target)
            slopes = self._secants(latent.mean, np.sqrt(latent.variance)).max(axis=0)
            return latent.scaled(slopes).with_mean(self._link(latent.mean))
        mean, std = self._rough_moments(replace(target, weights=None))
        slopes = self._secants(mean, std).mean(axis=0).reshape(weights.shape)
        return weighted_error(self._latent, target, slopes).with_mean(
            summed(self._link(mean), weights)
        )

    def predictive_std(self, points: Target) -> Array:
        mean, std = self._rough_moments(points)
        return np.asarray((std * self._secants(mean, std).mean(axis=0))[:, 0])


def weighted_error(latent: LatentGP, target: Target, slopes: Array) -> Prediction:
    """That of the target's sums, with each of their weights multiplied by a slope."""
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
