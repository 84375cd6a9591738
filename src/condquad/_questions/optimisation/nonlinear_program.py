"""An objective and its limits on the unit cube of θ, with their finite differences."""

from collections.abc import Sequence
from itertools import combinations_with_replacement

import numpy as np
from scipy import special

from ..._measures.sobol import sobol_scores
from ..._quadrature.random_function import RandomFunction
from ..._types import Array, Mask
from ..._uncertainty.uncertain import Uncertain, concatenate
from ..constraints import Constraint
from ..domain import Domain

# In units of the range: steps for the mean's slope, and for its curvature and its error's slope.
FINE_STEP = 1e-4
WIDE_STEP = 4e-3
TRUST_RADIUS = 0.25  # how far a quadratic model is followed, and how near two starts may be
DISTINCT = 0.02  # how near two optima may be
# In units of an excess's typical size.
FEASIBLE = 1e-8
ACTIVE = 1e-6


class NonlinearProgram:
    """The least of `sign` times one output, where r excesses are at most 0. r may be 0."""

    def __init__(
        self, function: RandomFunction, domain: Domain, sign: int, constraints: Sequence[Constraint]
    ) -> None:
        self.function = function
        self.domain = domain
        self.sign = sign
        self.constraints = list(constraints)
        self.axes = np.eye(len(domain.continuous))[domain.searched]  # (n, d)
        self.margins: Array | float = 0.0  # by which the excesses are held below 0, unscaled
        self.candidates = self._candidates()
        sizes = np.abs(self._unscaled_excesses(self.candidates))
        typical = np.median(np.where(np.isfinite(sizes), sizes, 0), axis=0)
        self.scales = np.r_[sign, np.where(typical > 0, typical, 1)]

    def _candidates(self) -> Array:
        """Well spread, with some on the edges, then the best of them changed in a few axes."""
        dim = len(self.domain.continuous)
        count = min(128 * 2**dim, 2048) if self.domain.continuous.all() else 4096
        count = min(count, max(self.function.most_points // 8, 16 * 2**dim))
        unit = np.clip(1.1 * special.ndtr(sobol_scores(dim, 0, count, 0)) - 0.05, 0, 1)
        if dim > 2:
            best = unit[np.argsort(self.objective(unit))[:8]].repeat(count // 16, axis=0)
            changed = np.random.default_rng(0).random(best.shape) < 1.5 / dim
            unit = np.vstack([unit, np.where(changed, unit[: len(best)], best)])
        unit = self.domain.allowed(unit)
        return unit[np.unique(self.domain(unit), axis=0, return_index=True)[1]]

    def objective(self, unit: Array) -> Array:
        """The objective, (m,). Where a ratio is undefined, it is no optimum."""
        values = self.sign * self.function.mean(self.domain(unit))[:, 0]
        return np.where(np.isnan(values), np.inf, values)

    def _unscaled_excesses(self, unit: Array) -> Array:
        if not self.constraints:
            return unit[:, :0]
        theta = self.domain(unit)
        return np.hstack([each.mean(theta) for each in self.constraints]) + self.margins

    def excesses(self, unit: Array) -> Array:
        """The excesses over the limits, (m, r).

        Where one is undefined or infinite, it is only large.
        """
        excesses = self._unscaled_excesses(unit) / self.scales[1:]
        return np.asarray(np.clip(np.where(np.isnan(excesses), np.inf, excesses), -1e9, 1e9))

    def is_feasible(self, unit: Array) -> Mask:
        return np.asarray((self.excesses(unit) <= FEASIBLE).all(axis=1))

    def means(self, unit: Array) -> Array:
        """The objective and then the excesses, (m, 1 + r)."""
        return np.column_stack([self.objective(unit), self.excesses(unit)])

    def predict(self, unit: Array) -> Uncertain:
        """The objective and the excesses with their error, (1 + r, m), before any scaling."""
        theta = self.domain(unit)
        parts = [self.function.predict(theta), *(each.predict(theta) for each in self.constraints)]
        return concatenate([part.rearranged(np.transpose) for part in parts])

    def stencil(self, point: Array, step: float = WIDE_STEP) -> tuple[Array, Array]:
        """The point, then its neighbours above and below along each axis; and their gaps."""
        box = self.domain.piece(point)
        above, below = (np.clip(point + side * step * self.axes, *box) for side in (1, -1))
        return np.vstack([point, above, below]), np.maximum((above - below).sum(axis=1), 1e-300)

    def linearised(self, point: Array, step: float = FINE_STEP) -> tuple[Array, Array]:
        """The means, (1 + r,), and their Jacobian, (1 + r, n)."""
        points, gaps = self.stencil(point, step)
        return central_differences(self.means(points), gaps)

    def hessian(self, point: Array, multipliers: Array) -> Array:
        """The Hessian of the Lagrangian, (n, n)."""
        steps = WIDE_STEP * self.axes
        free = self.domain.searched
        low, high = self.domain.piece(point)
        centre = np.where(free, np.clip(point, low + 2 * WIDE_STEP, high - 2 * WIDE_STEP), point)
        pairs = list(combinations_with_replacement(range(len(steps)), 2))
        signs = ((1, 1), (1, -1), (-1, 1), (-1, -1))
        corners = [centre + a * steps[i] + b * steps[j] for i, j in pairs for a, b in signs]
        lagrangian = self.means(np.array(corners)) @ np.r_[1, multipliers]
        entries = lagrangian.reshape(-1, 4) @ [1, -1, -1, 1] / (2 * WIDE_STEP) ** 2
        matrix = np.empty((len(steps),) * 2)
        rows, columns = np.transpose(pairs)
        matrix[rows, columns] = matrix[columns, rows] = entries
        inside = ((point > low) & (point < high))[free]  # an axis at its edge moves alone
        return np.where(np.outer(inside, inside) | np.eye(len(steps), dtype=bool), matrix, 0)

    def distances(self, unit: Array, others: Array) -> Array:
        return self.domain.distances(self.domain(unit), self.domain(others))

    def limits(self, chosen: Mask) -> list[tuple[Constraint, int]]:
        """The constraint of each of the `chosen` excesses, and its row in that."""
        rows = [(each, row) for each in self.constraints for row in range(len(each.sides))]
        return [rows[j] for j in np.flatnonzero(chosen)]

    def describe(self, point: Array) -> str:
        return self.function.range.layout.describe(self.domain(point[None])[0], 4)


def central_differences(values: Array, gaps: Array) -> tuple[Array, Array]:
    """The centre's values and the slopes, (..., k, n), of a stencil, (..., 1 + 2n, k)."""
    above, below = np.split(values[..., 1:, :], 2, axis=-2)
    return values[..., 0, :], (above - below).swapaxes(-1, -2) / gaps


def violation(means: Array) -> Array:
    """The largest excess, from the objective and the excesses along the last axis."""
    return np.asarray(means[..., 1:].max(axis=-1, initial=-np.inf))
