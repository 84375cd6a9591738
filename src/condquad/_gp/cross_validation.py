"""Checking a model's stated variance against the runs themselves.

Leaving a set of runs out shifts an integral by an amount whose variance the model predicts.
The ratio of the squared shifts to that prediction rescales the integral's variance. It is
taken for each integral apart, so it follows the runs on which that integral rests.
"""

from collections.abc import Sequence
from itertools import accumulate

import numpy as np

from .._types import Array, Indices
from .._uncertainty.calibration import CHECK_WEIGHTS, OUTERMOST_SHARE, blend_checks
from .cholesky import Cholesky, add_to_diagonal
from .kriging import Kriging, squared_norms


class CrossValidation:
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
            checks.append([np.argsort(-radius, axis=1)[:, : max(1, int(OUTERMOST_SHARE * n))]])
        self._checks = [[self._prepare(precision, rows) for rows in check] for check in checks]
        self._clustered = [
            [self._prepare(precision, np.tile(part, (batch, 1))) for part in _quarters(labels)]
            for labels in groupings
        ]
        self._serial = serial

    def _prepare(self, precision: Array, rows: Indices) -> tuple[Indices, Cholesky, Array]:
        groups = np.arange(len(rows))[:, None]
        factor = Cholesky(precision[groups[..., None], rows[:, :, None], rows[:, None, :]])
        return rows, factor, factor.solve_lower(self._alpha[groups, rows])

    @property
    def residuals(self) -> Array:
        """Each run less its prediction from the others, (B, n, k)."""
        return np.asarray(self._alpha / self._diagonal[..., None])

    def amplitude(self, weights: Array, stated: Array) -> Array:
        """The amplitude that the runs support for each integral: (B, n, m) to (B, m, k)."""
        squares = (weights**2).swapaxes(1, 2)
        expected = squares @ (1 / self._diagonal[..., None]) + np.finfo(float).tiny
        single = squares @ self.residuals**2 / expected
        quarters, *outermost = ((_shifts(each, weights) ** 2).sum(axis=0) for each in self._checks)
        if self._serial:  # a chain's neighbours predict each other too well
            single = np.maximum(single, quarters)
        clustered = [
            (_shifts(each, weights) ** 2).sum(axis=0) for each in accumulate(self._clustered)
        ]
        outer = outermost[0] if outermost else quarters
        return blend_checks(single, quarters, outer, stated[:, None], clustered)

    def terms(self, weights: Array) -> Array:
        """For B = m = 1: (terms, k), linear in y, whose squares sum to `amplitude`."""
        own = weights[0]
        single = own * self.residuals[0] / np.sqrt((own[:, 0] ** 2 / self._diagonal[0]).sum())
        quarters, outermost = (_shifts(check, weights)[:, 0, 0] for check in self._checks)
        stated = self._kriging.residual[0] / np.sqrt(self._kriging.dof)
        shares = np.sqrt(CHECK_WEIGHTS)
        parts = zip(shares, (single, quarters, outermost, stated), strict=True)
        return np.concatenate([share * part for share, part in parts])


def _quarters(labels: Indices) -> list[Indices]:
    """The runs in each quarter of the clusters, for three shuffles of them."""
    count = int(labels.max()) + 1
    shuffle = np.random.default_rng(0).permutation
    parts = (part for _ in range(3) for part in np.array_split(shuffle(count), min(4, count)))
    return [np.flatnonzero(np.isin(labels, part)) for part in parts]


def _shifts(check: list[tuple[Indices, Cholesky, Array]], weights: Array) -> Array:
    """(sets, B, m, k), scaled so that the model expects their squares to sum to one."""
    groups = np.arange(len(weights))[:, None]
    whitened = [(factor.solve_lower(weights[groups, rows]), alpha) for rows, factor, alpha in check]
    expected = np.sum([squared_norms(own) for own, _ in whitened], axis=0)
    observed = np.array([own.swapaxes(1, 2) @ alpha for own, alpha in whitened])
    shifts: Array = observed / np.sqrt(expected[..., None] + np.finfo(float).tiny)
    return shifts
