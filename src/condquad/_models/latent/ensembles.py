"""Smooth latent functions, each as a few plausible versions that can be evaluated anywhere."""

from dataclasses import replace
from functools import partial

import numpy as np
from scipy import special

from ..._gp.classifier import Classifier, tune_classifier
from ..._gp.kriging import Kriging
from ..._kernels.kernels import Shape
from ..._types import Array
from ..candidates import Candidate, ranked
from ..coordinates import Coordinates, InputScale, distinct_coordinates
from ..data import Data

VERSIONS = 16  # enough for a std to about a quarter, at little cost beside the kernel's
MOST_RUNS = 1024  # the cost is their cube, and by then the error of sampling is the larger
_TUNING_RUNS = 320
# Left-out errors overstate those of a model that has all its runs, unless they are noise.
_LEFT_OUT_SHARE = 0.55


class Smooth:
    """A process fitted to standardised runs. Its versions have them shifted by left-out errors."""

    def __init__(self, runs: Data, candidate: Candidate) -> None:
        self.candidate = candidate
        self._coordinates = candidate.coordinates(runs)
        self._kernel = candidate.kernel(runs)
        self._trend = candidate.trend(self._coordinates)
        self._nugget = max(candidate.nugget(runs), 1e-14 * MOST_RUNS)
        self.description = candidate.describe(runs)
        self._condition(self._coordinates.points, runs.y)

    def _solved(self, y: Array) -> Kriging:
        points = self._points
        noise = np.full((1, len(y)), self._nugget)
        trend = self._trend(points).T
        return Kriging(self._kernel.gram(points[None]), noise, y[None], trend[None])

    def _condition(self, points: Array, y: Array) -> None:
        self._points = points
        self._y = y
        self._fit = self._solved(y)
        self.left_out: Array = self._fit.alpha[0, :, 0] / np.diagonal(self._fit.precision()[0])
        signs = np.random.default_rng(0).choice([-1, 1], (len(y), VERSIONS))
        noisy = min(self.noise / (np.mean(self.left_out**2) + 1e-300), 1)
        share = _LEFT_OUT_SHARE + (1 - _LEFT_OUT_SHARE) * noisy
        versions = self._solved(y + share * self.left_out[:, None] * np.c_[0 * y, signs])
        self._coefficients = np.vstack([versions.alpha[0], versions.coefficients[0]])

    @property
    def noise(self) -> float:
        return float(self._nugget * self._fit.energy[0, 0] / self._fit.dof)

    def __call__(self, at: Data) -> Array:
        """(m, 1 + versions), with the mean first."""
        points = self._coordinates.locate(at)
        n = len(self._points)
        values = self._trend(points).T @ self._coefficients[n:]
        if self.candidate.exact:
            return np.asarray(values)
        return np.asarray(values + self._kernel(points, self._points) @ self._coefficients[:n])

    def hold_beyond(self, at: Data, limits: Array, sides: Array) -> None:
        """Learn that at these runs the function is beyond `limits`: above where `sides` is 1.

        The run that is most in doubt is given its expected value, and so on in turn.
        """
        points = self._coordinates.locate(at)
        fit = self._fit
        whitened, gap = fit.reduce(
            self._kernel(self._points, points)[None], self._trend(points)[None]
        )
        cov = self._kernel(points, points) - whitened[0].T @ whitened[0] + gap[0].T @ gap[0]
        cov = (cov + self._nugget * np.eye(len(cov))) * (fit.energy[0, 0] / fit.dof + 1e-32)
        mean = self(at)[:, 0]
        floor = self.noise + 1e-40
        rows = list[int]()
        values = []
        while len(rows) < len(mean) and not self.candidate.exact:
            std = np.sqrt(np.maximum(np.diagonal(cov), floor))
            margins = sides * (mean - limits) / std
            margins[rows] = np.inf
            if margins[row := int(margins.argmin())] > 2:
                break
            hazard = np.sqrt(2 / np.pi) / special.erfcx(-margins[row] / np.sqrt(2))
            column = cov[row] / std[row]
            rows.append(row)
            values.append(mean[row] + sides[row] * hazard * std[row])
            mean = mean + sides[row] * hazard * column
            cov = cov - np.outer(column, column)
        if rows:
            self._condition(
                np.vstack([self._points, points[rows]]), np.vstack([self._y, np.c_[values]])
            )


class Gate:
    """The chance that f is off its floor: a smooth function's sign."""

    def __init__(self, runs: Data, candidate: Candidate) -> None:
        """`runs.y` is 1 or −1."""
        self._coordinates = candidate.coordinates(runs)
        parameters = np.array(candidate.parameters)
        points = self._coordinates.points
        signs = runs.y[:, 0]
        self.description = f"{candidate.x_shape.label} on the {candidate.scale}"
        self._fit = Classifier(partial(candidate.kernel, runs), parameters, points, signs, None)
        self._draws = self._fit.draws(VERSIONS, np.random.default_rng(0))
        self.left_out: Array = special.ndtr(self._fit.margins * signs)

    def __call__(self, at: Data) -> Array:
        """(m, 1 + versions), with the mean first."""
        fit = self._fit
        latent = fit.kernel(self._coordinates.locate(at), fit.points) @ self._draws
        latent += self._draws.sum(axis=0)
        chances = (latent > 0) * 1.0
        near = np.abs(latent) < 6 * np.sqrt(fit.noise)
        chances[near] = special.ndtr(latent[near] / np.sqrt(fit.noise))
        return np.column_stack([chances.mean(axis=1), chances])


def choose_gate(runs: Data, earlier: list[Candidate]) -> list[Candidate]:
    """The best classifier of runs whose y is 1 or −1."""
    rows = runs.shuffle[:_TUNING_RUNS]

    def tuned(candidate: Candidate, coordinates: Coordinates, steps: int) -> Candidate:
        start = np.array(candidate.parameters) if candidate.parameters else None
        found = tune_classifier(
            partial(candidate.kernel, runs), start, coordinates.points[rows], runs.y[rows, 0], steps
        )
        return replace(
            candidate, parameters=tuple(found[0].tolist()), value=found[1], evidence=len(rows)
        )

    if earlier and earlier[0].evidence >= 128:
        return [tuned(earlier[0], earlier[0].coordinates(runs), 4)]
    systems = {own.scale: own for own in distinct_coordinates(runs)}
    systems.pop(InputScale.WARPED, None)
    found = [tuned(Candidate(s, Shape.RBF, Shape.RBF), own, 6) for s, own in systems.items()]
    best = ranked(found)[0]
    rough = replace(best, x_shape=Shape.MATERN32, theta_shape=Shape.MATERN32)
    return ranked([best, tuned(rough, systems[best.scale], 6)])[:1]
