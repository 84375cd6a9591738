"""The best θ among those that meet some limits."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
from scipy import optimize

from .._errors import NoAnswerError
from .._quadrature.random_function import RandomFunction
from .._types import Array, Mask
from .._uncertainty.intervals import RADII, half_width, std_of_draws
from .._uncertainty.uncertain import Uncertain, concatenate, reach_of
from .answer import Answer, located, opposite_pairs
from .constraints import Constraint
from .domain import Domain
from .optimum import ANCHORS, FINE, REACH, STARTS, WIDE, Search
from .quadratic_programs import solve_elastic

# In units of an excess's spread over θ.
_MET = 1e-8
_BINDS = 1e-6
_PINS = 3
_SETTLED = 0.01  # of the range: a move that needs no further pin
_DOUBT = 4  # stds, within which a limit may be met or broken

# From errors, (draws, points, 1 + r), each draw's optimum, its value and what excess is left.
LocalModel = Callable[[Array], tuple[Array, Array, Array]]


class ConstrainedSearch(Search):
    """The means are searched by SQP. Each draw of the errors then takes one SQP step of its own."""

    def __init__(
        self, function: RandomFunction, domain: Domain, sign: int, limits: Sequence[Constraint]
    ) -> None:
        super().__init__(function, domain, sign)
        self._constraints = list(limits)
        self._rows = [(j, row) for j, each in enumerate(limits) for row in range(len(each.sides))]
        self._unit = self._candidates()
        theta = domain(self._unit)
        sizes = np.abs(np.hstack([each.mean(theta) for each in limits]))
        typical = np.median(np.where(np.isfinite(sizes), sizes, 0), axis=0)
        self._scales = np.where(typical > 0, typical, 1)

    def _excesses(self, unit: Array) -> Array:
        """(m, r). Where one is undefined or infinite, it is only large."""
        theta = self._domain(unit)
        excesses = np.hstack([each.mean(theta) for each in self._constraints]) / self._scales
        return np.asarray(np.clip(np.where(np.isnan(excesses), np.inf, excesses), -1e9, 1e9))

    def _allows(self, unit: Array) -> Mask:
        return np.asarray(self._excesses(unit).max(axis=1) <= _MET)

    def _means(self, unit: Array) -> Array:
        """(m, 1 + r): the objective, then the excesses."""
        return np.column_stack([self._mean(unit), self._excesses(unit)])

    def _predict(self, unit: Array) -> Uncertain:
        """Those, as (1 + r, m), before their signs and scales."""
        theta = self._domain(unit)
        parts = [self._function.predict(theta), *(c.predict(theta) for c in self._constraints)]
        return concatenate([part.rearranged(np.transpose) for part in parts])

    def _slopes(self, point: Array) -> tuple[Array, Array]:
        """(1 + r,) and (1 + r, n)."""
        points, gaps = self._across(point, FINE)
        values = self._means(points)
        return values[0], np.subtract(*np.split(values[1:], 2)).T / gaps

    def _descended(self, start: Array, to_meet: bool = False) -> Array:
        """To a local optimum or, with `to_meet`, to where the excesses are least."""
        free = self._domain.searched
        if not free.any():
            return start
        point = start.copy()
        known: dict[bytes, tuple[Array, Array]] = {}

        def at(own: Array) -> tuple[Array, Array]:
            if own.tobytes() not in known:
                point[free] = own
                known[own.tobytes()] = self._slopes(point)
            return known[own.tobytes()]

        values, slopes = at(start[free])
        scale = np.linalg.norm(slopes[0]) / REACH or 1.0

        def objective(own: Array) -> tuple[float, Array]:
            here, slopes = at(own)
            if to_meet:
                broken = np.maximum(here[1:], 0)
                return broken @ broken / 2, broken @ slopes[1:]
            return (here[0] - values[0]) / scale, slopes[0] / scale

        limits = {"type": "ineq", "fun": lambda u: -at(u)[0][1:], "jac": lambda u: -at(u)[1][1:]}
        point[free] = optimize.minimize(  # type: ignore[call-overload]
            objective,
            start[free],
            method="SLSQP",
            jac=True,
            bounds=self._domain.piece(start).T[free].tolist(),
            constraints=[] if to_meet else [limits],
            options={"ftol": 1e-18 if to_meet else 1e-11, "maxiter": 20 + 3 * free.sum()},
        ).x
        box = self._domain.piece(start)
        on_edge = np.abs(point - box) < 1e-10
        return np.where(on_edge[0], box[0], np.where(on_edge[1], box[1], point))

    def _starts(self) -> Array:
        """Far apart: the best that meet the limits, in turn with the nearest that are better."""
        means = self._means(self._unit)
        worst = np.where(np.isfinite(means[:, 0]), means[:, 1:].max(axis=1), np.inf)
        met = np.flatnonzero(worst <= _MET)
        better = np.flatnonzero(means[:, 0] < means[met, 0].min(initial=np.inf))
        orders = [met[np.argsort(means[met, 0])], better[np.argsort(worst[better])]]
        starts: list[Array] = []
        for _ in range(STARTS - 1):
            for j, order in enumerate(orders):
                if len(order):
                    starts.append(start := self._unit[order[0]])
                    far = self._distances(self._unit[order], start[None])[:, 0] > REACH
                    orders[j] = order[far]
        if not starts:
            raise NoAnswerError("The result is undefined at every θ, so there is no optimum.")
        return np.array(starts)

    def _optima_from(self, starts: Array) -> tuple[Array, bool]:
        """Distinct local optima, best first. If none meets the limits, the θ that is nearest."""
        found = np.array([self._descended(start) for start in starts])
        if not self._allows(found).any():
            starts = np.array([self._descended(start, to_meet=True) for start in starts])
            found = np.array([self._descended(start) for start in starts])
        found = np.vstack([found, starts])  # since SQP may fail where a limit has a step
        met = self._allows(found)
        if not met.any():
            return found[[self._excesses(found).max(axis=1).argmin()]], False
        met[len(starts) :] &= ~met[: len(starts)] | (
            self._mean(starts) < self._mean(found[: len(starts)])
        )
        found = found[met][np.argsort(self._mean(found[met]), kind="stable")]
        return found[~np.tril(self._distances(found, found) < 0.02, -1).any(axis=1)], True

    def _nearness(self, point: Array, theta: Array) -> Array:
        distances = self._gaps(theta, self._domain(point[None]))
        return np.asarray(np.exp(-((distances / REACH) ** 4)))

    def _pin(self, point: Array) -> bool:
        """Evaluate directly any interpolated limit that may matter here. Whether there was one."""
        theta = self._domain(point[None])
        pinned = False
        for j, constraint in enumerate(self._constraints):
            if constraint.source is not None:
                excess = constraint.predict(theta)
                margin = _BINDS * self._scales.max()
                if (excess.mean + _DOUBT * excess.std > -margin).any():
                    self._constraints[j] = constraint.pinned(theta, partial(self._nearness, point))
                    pinned = True
        return pinned

    def _local_optima(self) -> Array:
        starts = self._starts()
        basins, met = self._optima_from(starts)
        for _ in range(_PINS):
            if not self._pin(pin := basins[0]):
                break
            basins, met = self._optima_from(basins)
            if not met:
                basins, met = self._optima_from(np.vstack([basins, self._starts()]))
            if self._distances(basins[:1], pin[None])[0, 0] < _SETTLED:
                break
        if not met:
            raise NoAnswerError(self._nearest_miss(basins[0]))
        return basins

    def _nearest_miss(self, point: Array) -> str:
        theta = self._domain(point[None])
        broken = [self._rows[j] for j in np.flatnonzero(self._excesses(point[None])[0] > _MET)]
        misses = [
            f"about {self._constraints[j].value_at(theta, row):.4g} breaks "
            f"{self._constraints[j].describe(row)}"
            for j, row in broken[:4]
        ]
        return (
            "By the runs so far, no θ meets every limit of subject_to. The nearest is "
            f"{self._function.range.layout.describe(theta[0], 4)}, where {', and '.join(misses)}. "
            "Loosen a limit, widen the range of θ, or add runs."
        )

    def _others(self, basins: Array) -> Array:
        """Anywhere else that a draw might favour, with the best θ that surely meets the limits."""
        unit = np.vstack([basins, self._unit])
        means = self._means(unit)
        stds = self._predict(unit).std.T / np.r_[1, self._scales]
        defined = np.isfinite(means[:, 0]) & np.isfinite(stds).all(axis=1)
        if not defined[0]:
            where = self._function.range.layout.describe(self._domain(basins)[0], 4)
            raise NoAnswerError(
                f"An interval is open at {where}, so there is no sure optimum. Add runs."
            )
        unit, means, stds = unit[defined], means[defined], stds[defined]
        sure = (means + _DOUBT * stds)[:, 1:].max(axis=1) <= _MET
        ceilings = np.where(sure, means[:, 0] + 2 * stds[:, 0], np.inf)
        means[:, 0] -= ceilings.min()
        margins = ((means - np.r_[0, np.full(len(self._rows), _MET)]) / (stds + 1e-100)).max(axis=1)
        likely = np.argsort(margins)[: max((margins < 3).sum(), 1)]
        most = min(ANCHORS, self._function.most_points // 32)
        picks = np.unique(np.geomspace(1, len(likely), most).astype(int) - 1)
        return np.asarray(unit[np.r_[ceilings.argmin(), likely[picks]]])

    def _local_model(self, point: Array) -> LocalModel:
        values, slopes = self._slopes(point)
        if not len(self._steps):
            return lambda errors: (
                np.tile(point, (len(errors), 1)),
                values[0] + errors[:, 0, 0],
                (values + errors[:, 0])[:, 1:].max(axis=1),
            )
        box = (self._domain.piece(point) - point) @ self._steps.T
        binds = values[1:] > -_BINDS
        identity = np.eye(len(self._steps))
        active = np.vstack([slopes[1:][binds], -identity[box[0] == 0], identity[box[1] == 0]])
        multipliers = np.zeros(len(binds))
        if binds.any():
            multipliers[binds] = optimize.nnls(active.T, -slopes[0])[0][: binds.sum()]
        curvature = self._curvature(point, lambda unit: self._means(unit) @ np.r_[1, multipliers])
        # The Lagrangian need only be convex along the limits that bind, so it is stiffened across.
        across = np.linalg.pinv(slopes[1:][multipliers > 0]) @ slopes[1:][multipliers > 0]
        stiffness = 10 * max(-np.linalg.eigvalsh(curvature)[0], 0)
        bends, axes = np.linalg.eigh(curvature + stiffness * across)
        convex = axes * np.maximum(bends, 0) @ axes.T
        gaps = self._across(point, WIDE)[1]

        def step(errors: Array) -> tuple[Array, Array, Array]:
            heights = values + errors[:, 0]
            tilts = slopes + np.subtract(*np.split(errors[:, 1:], 2, axis=1)).swapaxes(1, 2) / gaps
            scale = (np.linalg.norm(tilts[:, 0], axis=1).mean() + bends[-1].clip(0)) or 1.0
            steps, left = solve_elastic(
                convex / scale, tilts[:, 0] / scale, tilts[:, 1:], heights[:, 1:], box
            )
            gains = ((tilts[:, 0] + steps @ curvature / 2) * steps).sum(axis=1)
            return point + steps @ self._steps, heights[:, 0] + gains, left

        return step

    def answer(self) -> Answer:
        domain = self._domain
        basins = self._local_optima()
        others = self._others(basins)
        anchors = np.vstack([*(self._across(point, WIDE)[0] for point in basins), others])
        value = self._predict(anchors)
        units = np.r_[self._sign, self._scales]
        means = self._means(anchors)
        size = 1 + 2 * len(self._steps)
        best = np.r_[domain(basins[:1])[0], value.mean[0, 0]]
        labelled = np.r_[domain.labelled, False]
        models = dict(enumerate(self._local_model(point) for point in basins))

        def optima(errors: Array) -> tuple[Array, Array, Array, Mask]:
            """Each draw's: its option, its place, its change, and whether it meets the limits."""
            errors = errors.swapaxes(1, 2) / units
            draws = np.arange(len(errors))
            options = [step(errors[:, j * size :][:, :size]) for j, step in models.items()]
            far = (means + errors)[:, size * len(basins) :]
            worst = far[..., 1:].max(axis=2)
            picks = np.where(worst <= _MET, far[..., 0], np.inf).argmin(axis=1)
            options.append((others[picks], far[draws, picks, 0], worst[draws, picks]))
            places, heights, left = (np.array(each) for each in zip(*options, strict=True))
            chosen = np.where(left <= _BINDS, heights, np.inf).argmin(axis=0)
            drawn = np.c_[domain(places[chosen, draws]), self._sign * heights[chosen, draws]]
            changes = np.where(labelled, drawn != best, drawn - best)
            return chosen, places[chosen, draws], changes, left[chosen, draws] <= _BINDS

        errors = opposite_pairs(value)
        chosen, places, moved, met = optima(errors)
        models = {j: step for j, step in models.items() if j == 0 or j in chosen}
        floor = np.r_[_MET * np.ptp(domain.ends, axis=0) * domain.continuous, 0]
        floor[-1] = _MET * np.abs(self._slopes(basins[0])[1][0]).sum() + np.spacing(abs(best[-1]))
        std = np.where(labelled, moved.mean(axis=0), np.hypot(std_of_draws(moved), floor))
        result = located(value, best, std, lambda e: optima(e)[2], domain(places[:80]))
        nearest = self._distances(places, basins).argmin(axis=1)
        probability = float(np.mean((nearest == 0) & ~moved[:, labelled].any(axis=1)))
        concerns = self._alternatives(basins, np.bincount(nearest) / len(nearest))
        if (hopeless := 1 - met.mean()) > 0.025:
            result = self._opened(result, hopeless)
            concerns.append(
                f"There is a chance of {hopeless:.0%} that no θ meets every limit, so the "
                "optimum's interval is open. Add runs, or loosen a limit."
            )
        excesses = means[0, 1:] + errors[:, 1:, 0] / self._scales
        notes = [*self._edges(basins[0]), self._binding(means[0, 1:], excesses)]
        return Answer(result, best[-1], concerns, notes, probability)

    def _opened(self, result: Uncertain, chance: float) -> Uncertain:
        """The value has no worse end in an interval whose tail holds less than this chance."""
        reach = reach_of(result).copy()
        reach[int(self._sign > 0), half_width(max(1 - 2 * chance, 0.01)) <= RADII, -1] = np.inf
        return replace(result, reach=reach)

    def _binding(self, excesses: Array, draws: Array) -> str:
        rows = [self._rows[j] for j in np.flatnonzero(excesses > -_BINDS)]
        listed = " and ".join(self._constraints[j].describe(row) for j, row in rows)
        chance = np.mean(draws.max(axis=1) <= _MET)
        return (
            f"{f'It is held by {listed}' if rows else 'It lies on no limit'}. The chance that "
            f"this θ meets every limit is {chance:.0%}."
        )
