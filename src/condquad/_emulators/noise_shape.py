"""How the variance of the noise changes with θ, from a gamma regression of squared errors."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import stats

from .._types import Array

_ROWS = 20_000  # more would not change so few coefficients
# A kernel's own misfit shows most where f is quiet, so nowhere counts as quieter than this.
_FLOOR = 0.01
# Of squared errors over their variances; 2 for normal noise. Beyond it, noise is made of rare
# events, and a stretch of θ may look quiet only because its runs have missed them.
_LIGHT_TAILS = 4.0


@dataclass(frozen=True)
class NoiseShape:
    """The variance over its mean. Its logarithm is a polynomial in the ranks of θ."""

    ordered: Array  # (n, d): each θ of the runs, sorted
    levels: tuple[int, ...]
    degree: int
    slopes: Array

    def terms(self, theta: Array) -> Array:
        columns = [np.ones((len(theta), 1))]
        for column, seen, count in zip(theta.T, self.ordered.T, self.levels, strict=True):
            ranks = np.interp(column, seen, np.linspace(-1, 1, len(seen)))
            curves = np.polynomial.legendre.legvander(ranks, self.degree)[:, 1:]
            columns.append(1.0 * (column[:, None] == np.arange(count)) if count else curves)
        return np.hstack(columns)

    def __call__(self, theta: Array) -> Array:
        return np.asarray(np.exp(self.terms(theta) @ self.slopes) + _FLOOR) / (1 + _FLOOR)


def fit_shape(theta: Array, levels: tuple[int, ...], errors: Array) -> NoiseShape | None:
    """The noise's variance over θ, or None if it changes by no more than chance explains."""
    rows = slice(None, None, len(theta) // _ROWS + 1)
    theta = theta[rows]
    squares = errors[rows] ** 2 / np.mean(errors[rows] ** 2) + 1e-9
    for degree in (3, 1) if theta.size else ():
        shape = NoiseShape(np.sort(theta, axis=0), levels, degree, np.empty(0))
        terms = shape.terms(theta)
        ridge = np.diag(np.r_[0, np.ones(terms.shape[1] - 1)])
        slopes = np.zeros(terms.shape[1])
        step = np.linalg.inv(terms.T @ terms + ridge)
        for _ in range(30):  # Fisher scoring
            ratios = squares * np.exp(-terms @ slopes)
            slopes += np.clip(step @ (terms.T @ (ratios - 1) - ridge @ slopes), -0.5, 0.5)
        gain = 2 * (len(theta) - (ratios + terms @ slopes).sum()) / max(ratios.var(), 1)
        if degree == 1 or ratios.var() < _LIGHT_TAILS:
            significant = gain > stats.chi2.isf(0.005, len(slopes) - 1)
            return replace(shape, slopes=slopes) if significant else None
    return None
