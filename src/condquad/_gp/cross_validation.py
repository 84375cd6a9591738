"""Checking a model's stated variance against the runs themselves.

Leaving a set of runs out shifts an integral by an amount whose variance the model predicts.
The ratio of the squared shifts to that prediction rescales the integral's variance. It is
taken for each integral apart, so it follows the runs on which that integral rests.
"""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from .._types import Array, Indices, Mask
from .._uncertainty.factors import FACTORS, blend_checks
from .cholesky import Cholesky, add_to_diagonal
from .kriging import Kriging, squared_norms


class CrossValidation:
    """Closed-form errors from leaving out single runs, quarters, and the outermost runs."""

    def __init__(
        self,
        kriging: Kriging,
        radius: Array | None = None,
        serial: bool = False,
        groupings: Sequence[Indices] = (),
    ) -> None:
        """`radius`, (B, n), ranks the runs from the centre out; `serial` runs form a chain.

        Each of `groupings`, (n,), numbers clusters of runs that share an input.
        """
        precision = kriging.precision()
        self._alpha = kriging.alpha
        self._kriging = kriging
        batch, n, _ = precision.shape
        # Where the trend alone fits a run, its diagonal entry is lost in the rounding of K⁻¹.
        diagonal = np.einsum("bii->bi", precision)
        add_to_diagonal(precision, 1e-15 * n * diagonal)
        if kriging.trend_directions.shape[2] > 1:
            add_to_diagonal(precision, 1e-9 * (kriging.trend_directions**2).sum(axis=2))
        self._diagonal = diagonal.copy()
        quarters = np.array_split(np.arange(n), min(4, n)) if serial else _quarters(np.arange(n))
        checks = [[np.tile(part, (batch, 1)) for part in quarters]]
        if radius is not None:
            checks.append(
                [np.argsort(-radius, axis=1)[:, : max(1, int(FACTORS.outermost_share * n))]]
            )
        self._checks = [_LeftOut(precision, self._alpha, check) for check in checks]
        self._clustered = [
            _LeftOut(precision, self._alpha, [np.tile(p, (batch, 1)) for p in _quarters(labels)])
            for labels in groupings
        ]
        self._serial = serial

    @property
    def residuals(self) -> Array:
        """Each run less its prediction from the others, (B, n, k)."""
        return np.asarray(self._alpha / self._diagonal[..., None])

    def amplitude(self, weights: Array, stated: Array) -> Array:
        """The amplitude that the runs support for each integral: (B, n, m) to (B, m, k)."""
        squares = (weights**2).swapaxes(1, 2)
        expected = squares @ (1 / self._diagonal[..., None]) + np.finfo(float).tiny
        single = squares @ self.residuals**2 / expected
        quarters, *outermost = (_pooled([each.shifts(weights)]) for each in self._checks)
        if self._serial:  # a chain's neighbours predict each other too well
            single = np.maximum(single, quarters)
        shifts = [each.shifts(weights) for each in self._clustered]
        clustered = [_pooled(shifts[: count + 1]) for count in range(len(shifts))]
        outer = outermost[0] if outermost else quarters
        return blend_checks(single, quarters, outer, stated[:, None], clustered)

    def terms(self, weights: Array) -> Array:
        """Terms, (terms, k), linear in y, whose squares sum to `amplitude`, for B = m = 1."""
        first_weights = weights[0]
        single = (
            first_weights
            * self.residuals[0]
            / np.sqrt((first_weights[:, 0] ** 2 / self._diagonal[0]).sum())
        )
        shifts = (check.shifts(weights) for check in self._checks)
        quarters, outermost = (seen[:, 0, 0] / np.sqrt(expected[0, 0]) for seen, expected in shifts)
        stated = self._kriging.residual[0] / np.sqrt(self._kriging.dof)
        shares = np.sqrt(FACTORS.check_weights)
        parts = zip(shares, (single, quarters, outermost, stated), strict=True)
        return np.concatenate([share * part for share, part in parts])


def _quarters(labels: Indices) -> list[Indices]:
    """The runs in each quarter of the clusters, for three shuffles of them."""
    return [np.flatnonzero(held[labels]) for held in _quarter_masks(int(labels.max()) + 1)]


@lru_cache(maxsize=16)
def _quarter_masks(count: int) -> list[Mask]:
    shuffle = np.random.default_rng(0).permutation
    parts = (part for _ in range(3) for part in np.array_split(shuffle(count), min(4, count)))
    return [np.bincount(part, minlength=count) > 0 for part in parts]


class _LeftOut:
    """Sets of runs, each (B, r), that are left out in turn.

    That shifts an integral by its weights times the set's errors, whose covariance is the inverse
    of the set's block of the precision.
    """

    def __init__(self, precision: Array, alpha: Array, sets: list[Indices]) -> None:
        groups = np.arange(len(alpha))[:, None]
        # Several sets cover all the runs between them.
        self._runs: Any = (groups, sets[0]) if len(sets) == 1 else np.s_[:, :]
        errors = np.zeros((len(sets), *alpha.shape))
        covariance = np.zeros(precision.shape)
        for set_errors, rows in zip(errors, sets, strict=True):
            block = groups[..., None], rows[:, :, None], rows[:, None, :]
            factor = Cholesky(precision[block])
            set_errors[groups, rows] = factor.solve_upper(factor.solve_lower(alpha[groups, rows]))
            root = factor.inverse_lower()
            covariance[block] += root.swapaxes(1, 2) @ root
        if len(sets) == 1:
            covariance = covariance[block]
        add_to_diagonal(covariance, 1e-15 * len(covariance[0]) * np.einsum("bii->bi", covariance))
        self._errors = np.array([each[self._runs] for each in errors])
        self._covariance = Cholesky(covariance)

    def shifts(self, weights: Array) -> tuple[Array, Array]:
        """The integrals' left-out shifts, (sets, B, m, k), and expected squares, (B, m, 1)."""
        weights = weights[self._runs]
        expected = squared_norms(self._covariance.times_upper(weights)) + np.finfo(float).tiny
        return weights.swapaxes(1, 2) @ self._errors, expected[..., None]


def _pooled(shifts: list[tuple[Array, Array]]) -> Array:
    """The squared shifts over what the model expects of them, (B, m, k)."""
    squares = sum((seen**2).sum(axis=0) for seen, _ in shifts)
    return np.asarray(squares / sum(expected for _, expected in shifts))
