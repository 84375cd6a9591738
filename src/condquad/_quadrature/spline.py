"""A penalised spline in one input: a regression that is quick enough to run on every column."""

from typing import NamedTuple

import numpy as np
from scipy import sparse, special
from scipy.interpolate import BSpline

from .._emulators.data import Data
from .._emulators.summary import FitSummary
from .._measures.target import Target
from .._types import Array
from .._uncertainty.prediction import Prediction
from .._uncertainty.sources import Source, key_of

_DEGREE = 3
_MOST_KNOTS = 64
# The prior variance of the leading term over that of its noise: from next to nothing to exact.
_STRENGTHS = np.logspace(0, 12, 37)


class Spline:
    """Each output takes the prior with the most evidence: a line, or a smooth or rough curve."""

    def __init__(self, runs: Data) -> None:
        x = runs.theta[:, 0]
        count = len(runs)
        reach = -special.ndtri(1 / count)
        levels = special.ndtr(np.linspace(-reach, reach, min(int(6 * count**0.25), _MOST_KNOTS)))
        knots = np.unique(np.r_[x.min(), np.quantile(x, levels[1:-1], method="nearest"), x.max()])
        self._knots = np.pad(knots, _DEGREE, mode="edge")
        design = self._design(runs.theta)
        self._centre = design.T @ np.full(count, 1 / count)
        self._level = runs.y.mean(axis=0)
        gram = (design.T @ design).toarray() - count * np.outer(self._centre, self._centre)
        centred = runs.y - self._level
        priors = [_whitened(prior, gram) for prior in self._priors(np.sort(x))]
        pulls = design.T @ centred
        fits = [
            _best_fit(priors, pull, y @ y, count)
            for pull, y in zip(pulls.T, centred.T, strict=True)
        ]
        self._slopes = np.transpose([fit.slopes for fit in fits])
        free = np.array([1 + fit.freedom for fit in fits])
        errors = runs.y - self.mean(runs.theta)
        self._residuals = errors / np.maximum(1 - free / count, 1 / count)
        self._key = key_of(runs.theta[:256])
        self._roots = []
        for fit, residuals in zip(fits, self._residuals.T, strict=True):
            # A sandwich, since the noise of a product grows with its factors.
            scaled = sparse.diags_array(residuals) @ design
            shift = np.outer(
                scaled.T @ residuals - residuals @ residuals / 2 * self._centre, self._centre
            )
            meat = (scaled.T @ scaled).toarray() - shift - shift.T
            bread = fit.directions * fit.kept
            noise = bread @ (fit.directions.T @ _root(meat))
            self._roots.append(
                np.hstack([noise, bread * np.sqrt(np.mean(residuals**2) / fit.strength)])
            )

    def _design(self, theta: Array) -> "sparse.csr_array":
        inside = np.clip(theta[:, 0], self._knots[0], self._knots[-1])
        return BSpline.design_matrix(inside, self._knots, _DEGREE)

    def _priors(self, ordered: Array) -> list[Array]:
        """The priors of the coefficients.

        Curves are in the normal scores of x, so skew does no harm.
        """
        places = np.convolve(self._knots[1:-1], np.ones(_DEGREE) / _DEGREE, "valid")
        line = (places - ordered.mean()) / np.ptp(ordered)
        line /= (ordered / np.ptp(ordered)).std()
        values, first, counts = np.unique(ordered, return_index=True, return_counts=True)
        scores = np.interp(places, values, special.ndtri((first + counts / 2) / len(ordered)))
        gaps = np.abs(scores[:, None] - scores)
        straight = np.outer(line, line)
        smooth = np.exp(-((gaps / 2) ** 2))
        rough = (1 + gaps) * np.exp(-gaps)
        # Even a line keeps room to bend, or its interval would rule out what few rows can show.
        return [straight + share * smooth for share in (1e-4, 1e-2, 1, 100)] + [rough]

    def mean(self, theta: Array) -> Array:
        fitted = self._design(theta) @ self._slopes
        return np.asarray(self._level + fitted - self._centre @ self._slopes)

    def predict(self, theta: Array) -> Prediction:
        rows = self._design(theta).toarray() - self._centre
        loadings = np.zeros(
            (1 + max(r.shape[1] for r in self._roots), len(theta), len(self._roots))
        )
        loadings[0] = np.sqrt(np.mean(self._residuals**2, axis=0) / len(self._residuals))
        for column, root in enumerate(self._roots):
            loadings[1 : 1 + root.shape[1], :, column] = (rows @ root).T
        return Prediction.linear(Source.NOISE, loadings, self._key).with_mean(self.mean(theta))

    def influence(self, target: Target) -> Array:
        return np.asarray(self._residuals)

    def summary(self) -> FitSummary:
        noise = np.mean(self._residuals**2, axis=0)
        return FitSummary("a penalised spline", np.empty((0, len(noise))), noise, self._residuals)


def _root(covariance: Array) -> Array:
    """Rounding may leave an eigenvalue a little below zero."""
    values, vectors = np.linalg.eigh(covariance)
    return np.asarray(vectors * np.sqrt(np.maximum(values, 0)))


def _whitened(prior: Array, gram: Array) -> tuple[Array, Array]:
    """Directions that are independent before and after the runs, and the runs' weight on each."""
    root = _root(prior)
    weights, turn = np.linalg.eigh(root.T @ gram @ root)
    seen = weights > 1e-12 * weights[-1]
    return root @ turn[:, seen] / np.sqrt(weights[-1]), weights[seen] / weights[-1]


class _Fit(NamedTuple):
    cost: float  # minus twice the log evidence
    directions: Array
    kept: Array  # the inverse of the penalised normal equations, along each direction
    strength: float
    slopes: Array
    freedom: float


def _best_fit(priors: list[tuple[Array, Array]], pulls: Array, total: float, count: int) -> _Fit:
    fits = []
    for directions, weights in priors:
        kept = 1 / (weights + 1 / _STRENGTHS[:, None])
        along = pulls @ directions
        left = np.maximum(total - kept @ along**2, 1e-13 * total)
        cost = (count - 1) * np.log(left) + np.log1p(np.outer(_STRENGTHS, weights)).sum(axis=1)
        kept = kept[best := cost.argmin()]
        slopes = directions @ (kept * along)
        fits.append(_Fit(cost[best], directions, kept, _STRENGTHS[best], slopes, kept @ weights))
    return min(fits, key=lambda fit: fit.cost)
