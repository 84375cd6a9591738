"""A model of an f that jumps: the sign of a latent process says on which side a point lies."""

from dataclasses import replace
from functools import partial

import numpy as np
from scipy import special

from .._gp.classifier import Classifier, tune_classifier
from .._kernels.kernels import Shape
from .._measures.target import Target
from .._types import Array, Mask
from .._uncertainty.factors import variance_inflation
from .._uncertainty.prediction import Prediction
from .._uncertainty.sources import Source, key_of
from .candidates import Candidate, ranked
from .coordinates import Coordinates, distinct_coordinates
from .data import Data
from .emulator import Emulator
from .gp import GP, summed
from .summary import FitSummary
from .transforms import LatentGP, weighted_error, with_other_rows

_PATHS = 16  # of the boundary: enough for a std to about a quarter, at little cost
_TUNING_RUNS = 320
_SHARP = 0.03  # the noise's share of the latent variance, below which the side is no matter of luck


class Boundary:
    """A probit classifier of runs whose y is 1 or −1."""

    def __init__(self, runs: Data, candidate: Candidate) -> None:
        self._coordinates = candidate.coordinates(runs)
        signs = runs.y[:, 0]
        kernel = partial(candidate.kernel, runs)
        parameters = np.array(candidate.parameters)
        self._fit = Classifier(kernel, parameters, self._coordinates.points, signs, None)
        self._coefficients = self._fit.draws(_PATHS, np.random.default_rng(0))
        self.description = f"{candidate.x_shape.label} on the {candidate.scale}"
        self.left_out_chances: Array = special.ndtr(self._fit.margins * signs)
        self.is_sharp = self._fit.noise < _SHARP
        self.key = key_of(signs, "boundary")
        self.inflation = variance_inflation(len(runs), hyperparameters=len(parameters))

    def sample_paths(self, target: Target) -> Array:
        """The chance of a 1 at each of these points, under each path: (m, paths)."""
        fit = self._fit
        points = self._coordinates.of_points(target)
        latent = fit.kernel.times(points, fit.points, self._coefficients)
        latent += self._coefficients.sum(axis=0)
        chances = (latent > 0).astype(float)
        near = np.abs(latent) < 6 * np.sqrt(fit.noise)
        chances[near] = special.ndtr(latent[near] / np.sqrt(fit.noise))
        return chances


class ProbitGP(Emulator):
    """f is `level` on one side of a boundary, and a constant or a latent process beyond it."""

    def __init__(
        self, plain: Emulator, runs: Data, boundary: Boundary, held: Mask, beyond: LatentGP | None
    ) -> None:
        """`held` marks the runs at the level. `beyond` was fitted to the others."""
        y = runs.y[:, 0]
        self._boundary = boundary
        self.is_sharp = boundary.is_sharp
        self._level = y[held][0]
        self._other = y[~held][0]
        self._beyond = beyond
        description = f"a jump across a boundary, {boundary.description}"
        predicted = self._far_side(runs.as_points())[:, 0]
        if beyond:
            predicted[~held] = y[~held] - beyond.residuals
            description += f", to {beyond.description}"
        residuals = y - self._level - boundary.left_out_chances * (predicted - self._level)
        self._plain = plain
        self._residuals = with_other_rows(plain, residuals)[:, None]
        self._description = description

    @property
    def base_gp(self) -> GP:
        return self._plain.base_gp

    @property
    def residuals(self) -> Array:
        return self._residuals

    @property
    def has_limit(self) -> bool:
        return True

    @property
    def separable(self) -> bool:
        return False

    def summary(self) -> FitSummary:
        return self._plain.summary().refitted(self._description, self.residuals)

    def _far_side(self, points: Target) -> Array:
        if self._beyond:
            return self._beyond.mean(replace(points, weights=None))
        return np.full((points.count, 1), self._other)

    def _sample_paths(self, points: Target) -> tuple[Array, Array]:
        """The chances under each path of the boundary, and f under each."""
        chances = self._boundary.sample_paths(points)
        return chances, self._level + chances * (self._far_side(points) - self._level)

    def mean(self, target: Target) -> Array:
        return summed(self._sample_paths(target)[1].mean(axis=1, keepdims=True), target.weights)

    def predict(self, target: Target) -> Prediction:
        chances, values = self._sample_paths(target)
        paths = summed(values, target.weights).T[..., None]
        mean = paths.mean(axis=0)
        loadings = (paths - mean) * np.sqrt(self._boundary.inflation / _PATHS)
        error = Prediction.linear(Source.MODEL, loadings, self._boundary.key)
        if self._beyond:
            chance = chances.mean(axis=1, keepdims=True)
            if target.weights is None:
                error += self._beyond.predict(target).scaled(chance)
            else:
                error += weighted_error(self._beyond, target, chance.reshape(target.weights.shape))
        return error.with_mean(mean)

    def rough_std(self, points: Target) -> Array:
        return np.sqrt(self.acquisition_weights(points))[:, None]

    def acquisition_weights(self, points: Target) -> Array:
        """The variance of f."""
        chances, values = self._sample_paths(points)
        if not self._beyond:
            return np.asarray(values.var(axis=1))
        beyond = self._beyond.scale * self._beyond.gp.pointwise_std(points)[:, 0]
        return np.asarray(values.var(axis=1) + (chances.mean(axis=1) * beyond) ** 2)


def select_boundary(runs: Data, earlier: list[Candidate]) -> list[Candidate]:
    """The best classifier of runs whose y is 1 or −1."""
    rows = runs.shuffle[:_TUNING_RUNS]

    def tuned(candidate: Candidate, coordinates: Coordinates, steps: int) -> Candidate:
        start = np.array(candidate.parameters) if candidate.parameters else None
        kernel = partial(candidate.kernel, runs)
        points = coordinates.points[rows]
        best, value = tune_classifier(kernel, start, points, runs.y[rows, 0], steps)
        return replace(candidate, parameters=tuple(best.tolist()), value=value, evidence=len(rows))

    if earlier and earlier[0].evidence >= 128:
        return [tuned(earlier[0], earlier[0].coordinates(runs), 4)]
    systems = {coordinates.scale: coordinates for coordinates in distinct_coordinates(runs)}
    smooth = [tuned(Candidate(s, Shape.RBF, Shape.RBF), c, 6) for s, c in systems.items()]
    best = ranked(smooth)[0]
    rough = replace(best, x_shape=Shape.MATERN32, theta_shape=Shape.MATERN32)
    return ranked([best, tuned(rough, systems[best.scale], 6)])[:1]
