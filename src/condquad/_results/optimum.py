"""The θ at which I is least or greatest."""

from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import chain, combinations
from typing import Any

import numpy as np
from scipy import optimize, special

from .._errors import NoAnswerError
from .._kernels.warp import apply_warps
from .._measures.sobol import sobol_scores
from .._quadrature.random_function import RandomFunction
from .._text import printable
from .._types import Array, Mask
from .._uncertainty.intervals import std_of_draws
from .answer import Answer, located, opposite_pairs
from .domain import Domain
from .estimate import Estimate
from .poles import approach_to, approaches_to_zeros, falls_without_limit, has_divisors

MAX_PARAMETERS = 30  # a curvature costs the square of them
STARTS = 5
ANCHORS = 200
# In units of the range: steps for the mean's slope, and for its curvature and its error's slope.
FINE = 1e-4
WIDE = 4e-3
REACH = 0.25  # how far a quadratic model is followed, and how near two starts may be
_NAMED = 0.1  # the chance of being the best from which another optimum is named


@dataclass(frozen=True, eq=False, repr=False)
class Optimum:
    """Made by `minimum` and `maximum`.

    Attributes
    ----------
    theta : Estimate
        Where it lies, with a last axis for θ if there are several.
    value : Estimate
        I there.
    probability : float or array
        The chance that no other label, and no other local optimum, is better.
    """

    theta: Estimate
    value: Estimate
    probability: Any = 1.0
    _notes: tuple[str, ...] = field(default=(), kw_only=True)

    def __str__(self) -> str:
        return "\n".join([f"{self.value} at {self.theta}", *self._notes])

    def __repr__(self) -> str:
        return f"Optimum({self})"


class Search:
    """For the least of `sign` times one output. Points are those of the domain's unit cube."""

    def __init__(self, function: RandomFunction, domain: Domain, sign: int) -> None:
        self._function = function
        self._domain = domain
        self._sign = sign
        self._steps = np.eye(len(domain.continuous))[domain.searched]

    def _mean(self, unit: Array) -> Array:
        """Where a ratio is undefined, it is no optimum."""
        values = self._sign * self._function.mean(self._domain(unit))[:, 0]
        return np.where(np.isnan(values), np.inf, values)

    def _allows(self, unit: Array) -> Mask:
        """Which of these points may be the answer."""
        return np.ones(len(unit), bool)

    def _candidates(self) -> Array:
        """Well spread, with some on the edges, then the best of them changed in a few axes."""
        dim = len(self._domain.continuous)
        count = min(128 * 2**dim, 2048) if self._domain.continuous.all() else 4096
        count = min(count, max(self._function.most_points // 8, 16 * 2**dim))
        unit = np.clip(1.1 * special.ndtr(sobol_scores(dim, 0, count, 0)) - 0.05, 0, 1)
        if dim > 2:
            best = unit[np.argsort(self._mean(unit))[:8]].repeat(count // 16, axis=0)
            changed = np.random.default_rng(0).random(best.shape) < 1.5 / dim
            unit = np.vstack([unit, np.where(changed, unit[: len(best)], best)])
        unit = self._domain.allowed(unit)
        return unit[np.unique(self._domain(unit), axis=0, return_index=True)[1]]

    def _across(self, point: Array, step: float) -> tuple[Array, Array]:
        """The point, then its neighbours above and below along each axis; and their gaps."""
        box = self._domain.piece(point)
        above, below = (np.clip(point + side * step * self._steps, *box) for side in (1, -1))
        return np.vstack([point, above, below]), np.maximum((above - below).sum(axis=1), 1e-300)

    def _slope(self, point: Array, step: float = FINE) -> tuple[float, Array]:
        points, gaps = self._across(point, step)
        values = self._mean(points)
        return values[0], np.subtract(*values[1:].reshape(2, -1)) / gaps

    def _polished(self, start: Array, base: float, scale: float) -> Array:
        point = start.copy()
        free = self._domain.searched

        def objective(own: Array) -> tuple[float, Array]:
            point[free] = own
            value, slope = self._slope(point)
            return (value - base) / scale, slope / scale

        if free.any():
            point[free] = optimize.minimize(
                objective,
                start[free],
                method="L-BFGS-B",
                jac=True,
                bounds=self._domain.piece(start).T[free].tolist(),
                options={"ftol": 1e-14, "gtol": 1e-9, "maxfun": 20 + 5 * free.sum(), "maxls": 8},
            ).x
        return point

    def _distances(self, unit: Array, others: Array) -> Array:
        return self._gaps(self._domain(unit), self._domain(others))

    def _gaps(self, theta: Array, others: Array) -> Array:
        """The largest along any axis, in units of its range. Labels are far apart."""
        domain = self._domain
        a, b, ends = (apply_warps(domain.warps, t) for t in (theta, others, domain.ends))
        gaps = np.abs(a[:, None] - b) / (np.ptp(ends, axis=0) + 1e-300)
        return np.asarray(np.where(domain.labelled, gaps > 0, gaps).max(axis=2))

    def _basins(self, unit: Array, values: Array, contending: Array) -> Array:
        """Distinct local optima, best first."""
        order = np.argsort(values)[: max(contending.sum(), len(unit) // 10)]
        starts = list[Array]()
        while len(order) and len(starts) < STARTS:
            starts.append(start := unit[order[0]])
            order = order[self._distances(unit[order], start[None])[:, 0] > REACH]
        scale = np.median(values) - values.min() or 1.0
        found = np.array([self._polished(start, values.min(), scale) for start in starts])
        found = found[np.argsort(self._mean(found), kind="stable")]
        return np.asarray(found[~np.tril(self._distances(found, found) < 0.02, -1).any(axis=1)])

    def _curvature(self, point: Array, of: Callable[[Array], Array]) -> Array:
        steps = WIDE * self._steps
        free = self._domain.searched
        low, high = self._domain.piece(point)
        centre = np.where(free, np.clip(point, low + 2 * WIDE, high - 2 * WIDE), point)
        pairs = [*zip(*[range(len(steps))] * 2, strict=True), *combinations(range(len(steps)), 2)]
        signs = ((1, 1), (1, -1), (-1, 1), (-1, -1))
        corners = [centre + a * steps[i] + b * steps[j] for i, j in pairs for a, b in signs]
        bends = of(np.array(corners)).reshape(-1, 4) @ [1, -1, -1, 1] / (2 * WIDE) ** 2
        matrix = np.empty((len(steps),) * 2)
        (rows, columns) = np.transpose(pairs)
        matrix[rows, columns] = matrix[columns, rows] = bends
        inside = ((point > low) & (point < high))[free]  # an axis at its edge moves alone
        return np.where(np.outer(inside, inside) | np.eye(len(steps), dtype=bool), matrix, 0)

    def _newton(self, point: Array) -> Callable[[Array], tuple[Array, Array]]:
        """From errors across this optimum of the mean, each draw's own optimum and its value."""
        value, slope = self._slope(point)
        if not len(slope):
            return lambda errors: (np.tile(point, (len(errors), 1)), value + errors[:, 0])
        gaps = self._across(point, WIDE)[1]
        box = self._domain.piece(point)
        curvatures, axes = np.linalg.eigh(self._curvature(point, self._mean))

        def step(errors: Array) -> tuple[Array, Array]:
            slopes = slope + np.subtract(*np.split(errors[:, 1:], 2, axis=1)) / gaps
            bends = np.maximum(curvatures, np.abs(slopes @ axes) / REACH) + 1e-300
            moved = np.clip(point - (slopes @ axes / bends) @ axes.T @ self._steps, *box)
            steps = (moved - point) @ self._steps.T
            gains = (slopes * steps + bends * (steps @ axes) ** 2 / 2).sum(axis=1)
            return moved, value + errors[:, 0] + np.minimum(gains, 0)

        return step

    def _search_error(self, point: Array, newton: Callable[[Array], tuple[Array, Array]]) -> Array:
        """Of θ and of the value, from the slope that is left and the error of that slope."""
        if not len(self._steps):
            return np.zeros(len(point) + 1)
        value, slope = self._slope(point)
        # Truncation grows as the square of the step, so this is three times that of the slope.
        truncation = np.abs(self._slope(point, 2 * FINE)[1] - slope)
        rounding = np.spacing(abs(value)) / FINE
        rises = np.diag((truncation + rounding) * self._across(point, WIDE)[1])
        errors = np.c_[np.zeros(len(slope)), rises, -rises] / 2
        moved, values = newton(np.r_[errors, -errors])
        shifts = np.c_[self._domain(moved) - self._domain(point[None]), values - value]
        return np.asarray(np.hypot.reduce(shifts, axis=0) / np.sqrt(2))

    def check_bounded(self, whole: RandomFunction, kind: str) -> None:
        """`whole` is the function that this output was picked from."""
        if not has_divisors(whole):
            return
        unit = self._candidates()
        if not (allowed := unit[self._allows(unit)]).size:
            return
        best = allowed[np.argmin(self._mean(allowed))]
        approaches = chain(
            approaches_to_zeros(whole, self._domain, unit), [approach_to(best, self._domain)]
        )
        poles = (points[-1] for points in approaches if falls_without_limit(self._mean(points)))
        pole = next((pole for pole in poles if self._allows(pole[None])[0]), None)
        if pole is None and self._mean(best[None])[0] > -np.inf:
            ends = self._function.predict(self._domain(best[None])).interval(0.95)
            if np.min(self._sign * np.array(ends)) > -np.inf:
                return
        theta = self._domain((best if pole is None else pole)[None])[0]
        raise NoAnswerError(
            f"There is no sure {kind}: the result may grow without limit near "
            f"{whole.range.layout.describe(theta, 4)}, where a denominator, or the argument of a "
            "logarithm, can reach 0. Keep θ away from there with under(theta_dist=...), or ask "
            "about a difference instead."
        )

    def _contenders(self) -> tuple[Array, Array]:
        """The local optima, and anywhere else that a draw might favour, the likeliest first."""
        unit = self._candidates()
        value = self._function.predict(self._domain(unit))[:, 0]
        if not (defined := np.isfinite(value.mean) & np.isfinite(value.std)).any():
            raise NoAnswerError(
                "The interval is open at every θ, so there is no optimum. Add runs."
            )
        unit = unit[defined]
        values = self._sign * value.mean[defined]
        std = value.std[defined]
        margins = (values - (values + 2 * std).min()) / (std + np.spacing(np.abs(values)))
        others = unit[np.argsort(margins)[: (margins < 3).sum()]]
        most = min(ANCHORS, self._function.most_points // 32)
        picks = np.unique(np.geomspace(1, len(others), most).astype(int) - 1)
        return self._basins(unit, values, margins < 3), others[picks]

    def answer(self) -> Answer:
        domain = self._domain
        sign = self._sign
        basins, others = self._contenders()
        anchors = np.vstack([*(self._across(point, WIDE)[0] for point in basins), others])
        value = self._function.predict(domain(anchors))[:, 0]
        size = 1 + 2 * len(self._steps)
        newtons = [self._newton(point) for point in basins]
        best = np.r_[domain(basins[:1])[0], value.mean[0]]
        labelled = np.r_[domain.labelled, False]

        def optima(errors: Array) -> tuple[Array, Array]:
            """Each draw's, in the unit cube, and as θ with its value."""
            errors = sign * errors
            options = [step(errors[:, j * size :][:, :size]) for j, step in enumerate(newtons)]
            far = (sign * value.mean + errors)[:, size * len(basins) :]
            options.append((others[far.argmin(axis=1)], far.min(axis=1)))
            places, heights = (np.array(each) for each in zip(*options, strict=True))
            places = places[heights.argmin(axis=0), np.arange(len(errors))]
            return places, np.c_[domain(places), sign * heights.min(axis=0)]

        def changes(drawn: Array) -> Array:
            return np.asarray(np.where(labelled, drawn != best, drawn - best))

        places, drawn = optima(opposite_pairs(value))
        ranges = np.ptp(domain.ends, axis=0)
        floor = np.r_[1e-12 * ranges * domain.continuous, np.spacing(abs(best[-1]))]
        floor = np.hypot(floor, self._search_error(basins[0], newtons[0]))
        moved = changes(drawn)
        std = np.where(labelled, moved.mean(axis=0), np.hypot(std_of_draws(moved), floor))
        result = located(value, best, std, lambda e: changes(optima(e)[1]), drawn[:80, :-1])
        nearest = self._distances(places, basins).argmin(axis=1)
        probability = float(np.mean((nearest == 0) & ~moved[:, labelled].any(axis=1)))
        concerns = self._alternatives(basins, np.bincount(nearest) / len(nearest))
        return Answer(result, best[-1], concerns, self._edges(basins[0]), probability)

    def _alternatives(self, basins: Array, chances: Array) -> list[str]:
        layout = self._function.range.layout
        theta = self._domain(basins)
        return [
            f"There is another optimum, near {layout.describe(theta[j], 4)}, with a chance of "
            f"{chances[j]:.0%} of being the best. The result is the likelier one, at "
            f"{layout.describe(theta[0], 4)}, and its interval is widened to reach the other."
            for j in 1 + np.flatnonzero(chances[1:] >= _NAMED)[:2]
        ]

    def _edges(self, point: Array) -> list[str]:
        domain = self._domain
        stepped = ~domain.continuous & ~domain.labelled & (np.ptp(domain.ends, axis=0) > 0)
        at_end = stepped & (domain(point[None]) == domain.ends).any(axis=0)
        edge = at_end | (domain.continuous & (point == domain.piece(point)).any(axis=0))
        on_face = np.abs(domain(point[None]) - domain.ends) <= 1e-9 * np.ptp(domain.ends, axis=0)
        for tie in domain.ties:
            edge[tie.columns] = on_face.any(axis=0)[tie.columns]
        if not edge.any():
            return []
        listed = printable(", ".join(np.array(self._function.range.layout.names)[edge]))
        return [
            f"The optimum lies on the edge of the range of {listed}, and may improve beyond it."
        ]
