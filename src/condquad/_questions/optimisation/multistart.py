"""The local optima of a program's means, and the other points that its error might favour."""

from typing import Any

import numpy as np
from scipy import optimize

from ..._errors import NoAnswerError
from ..._types import Array, Indices
from .nonlinear_program import ACTIVE, DISTINCT, FEASIBLE, TRUST_RADIUS, NonlinearProgram, violation

_STARTS = 5  # feasible ones, and as many again that are better but infeasible
_MOST_CONTENDERS = 200
_MOST_PINS = 3
_SETTLED = 0.01  # of the range: a move that needs no further pin
_PLAUSIBLE = 4  # stds, within which a limit may be met or broken


def search(program: NonlinearProgram) -> tuple[Array, Array]:
    """Distinct local optima, best first, and the other contenders, in the unit cube."""
    unit, means, stds = _closed_intervals(program, program.candidates)
    if not len(unit):
        raise NoAnswerError("The interval is open at every θ, so there is no optimum. Add runs.")
    contenders = _contenders(means, stds)
    # Beside a limit the objective has a slope, so even a poor candidate may lie near the optimum.
    count = len(unit) if program.constraints else max(len(contenders), len(unit) // 10)
    optima = _pinned_optima(program, unit, count)
    if program.constraints:  # which pins may have moved, and which only the optima may meet
        unit, means, stds = _closed_intervals(program, np.vstack([optima, unit]))
        if not np.array_equal(unit[:1], optima[:1]):
            raise NoAnswerError(
                f"An interval is open at {program.describe(optima[0])}, so there is no sure "
                "optimum. Add runs."
            )
        contenders = _contenders(means, stds)
    most = min(_MOST_CONTENDERS, program.function.most_points // 32)
    picks = np.unique(np.geomspace(1, len(contenders), most).astype(int) - 1)
    return optima, unit[contenders[picks]]


def _closed_intervals(program: NonlinearProgram, unit: Array) -> tuple[Array, Array, Array]:
    """The points at which no interval is open, with their means and stds."""
    value = program.predict(unit)
    means = value.mean.T / program.scales
    stds = value.std.T / np.abs(program.scales)
    closed = np.isfinite(means[:, 0]) & np.isfinite(stds).all(axis=1)
    means[:, 1:] = program.excesses(unit)
    return unit[closed], means[closed], stds[closed]


def _contenders(means: Array, stds: Array) -> Indices:
    """The point that is surely feasible and best at its worst, then any that may beat it."""
    sure = violation(means + _PLAUSIBLE * stds) <= FEASIBLE
    ceilings = np.where(sure, means[:, 0] + 2 * stds[:, 0], np.inf)
    needed = np.r_[ceilings.min(), np.full(means.shape[1] - 1, FEASIBLE)]
    margins = ((means - needed) / (stds + np.spacing(np.abs(means)) + 1e-100)).max(axis=1)
    likeliest = np.argsort(margins)[: max((margins < 3).sum(), 1)]
    return np.append(ceilings.argmin(), likeliest)


def _pinned_optima(program: NonlinearProgram, unit: Array, count: int) -> Array:
    """The search is repeated while direct evaluations of the limits move its result."""
    optima, feasible = _optima_from(program, _starts(program, unit, count))
    for _ in range(_MOST_PINS):
        pin = optima[:1]
        if not _pin_limits(program, pin):
            break
        optima, feasible = _optima_from(program, optima)
        if not feasible:
            starts = np.vstack([optima, _starts(program, unit, count)])
            optima, feasible = _optima_from(program, starts)
        if program.distances(optima[:1], pin).item() < _SETTLED:
            break
    if not feasible:
        raise NoAnswerError(_nearest_miss(program, optima[:1]))
    return optima


def _starts(program: NonlinearProgram, unit: Array, count: int) -> Array:
    """Far apart, among the `count` best feasible points, and the least infeasible better ones."""
    means = program.means(unit)
    violations = violation(means)
    feasible = np.flatnonzero(violations <= FEASIBLE)
    better = np.flatnonzero(means[:, 0] < means[feasible, 0].min(initial=np.inf))
    by_value = feasible[np.argsort(means[feasible, 0])[:count]]
    starts = []
    for left in (unit[by_value], unit[better[np.argsort(violations[better])]]):
        for _ in range(_STARTS):
            if len(left):
                starts.append(left[0])
                left = left[program.distances(left, left[:1])[:, 0] > TRUST_RADIUS]
    return np.array(starts)


def _optima_from(program: NonlinearProgram, starts: Array) -> tuple[Array, bool]:
    """Distinct local optima, best first, and True; or else the least infeasible point."""
    ends = np.array([_descend(program, start) for start in starts])
    if not program.is_feasible(ends).any():
        starts = np.array([_descend(program, start, restoring=True) for start in starts])
        ends = np.array([_descend(program, start) for start in starts])
    points = np.vstack([ends, starts])  # since SQP may fail where a limit has a step
    means = program.means(points)
    values = np.where(violation(means) <= FEASIBLE, means[:, 0], np.inf)
    if (values == np.inf).all():
        return points[[violation(means).argmin()]], False
    of_ends, of_starts = np.split(values, 2)
    order = np.argsort(values, kind="stable")
    optima = points[order[np.r_[of_ends < np.inf, of_starts < of_ends][order]]]
    repeated = np.tril(program.distances(optima, optima) < DISTINCT, -1).any(axis=1)
    return optima[~repeated], True


def _descend(program: NonlinearProgram, start: Array, restoring: bool = False) -> Array:
    """Descend to a local optimum or, if `restoring` feasibility, to the least excesses."""
    free = program.domain.searched
    if not free.any():
        return start
    point = start.copy()
    known: dict[bytes, tuple[Array, Array]] = {}

    def at(moved: Array) -> tuple[Array, Array]:
        if moved.tobytes() not in known:
            point[free] = moved
            known[moved.tobytes()] = program.linearised(point)
        return known[moved.tobytes()]

    first, slopes = at(start[free])
    scale = np.hypot.reduce(slopes[0]) / TRUST_RADIUS or 1.0

    def objective(moved: Array) -> tuple[float, Array]:
        means, slopes = at(moved)
        if restoring:
            broken = np.maximum(means[1:], 0)
            return broken @ broken / 2, broken @ slopes[1:]
        return (means[0] - first[0]) / scale, slopes[0] / scale

    options = {"ftol": 1e-14, "gtol": 1e-9, "maxfun": 20 + 5 * free.sum(), "maxls": 8}
    solver: dict[str, Any] = {"method": "L-BFGS-B", "options": options}
    if program.constraints:
        options = {"ftol": 1e-18 if restoring else 1e-11, "maxiter": 20 + 3 * free.sum()}
        limits = {"type": "ineq", "fun": lambda u: -at(u)[0][1:], "jac": lambda u: -at(u)[1][1:]}
        solver = {"method": "SLSQP", "options": options, "constraints": [] if restoring else limits}
    box = program.domain.piece(start)
    bounds = box.T[free].tolist()
    point[free] = optimize.minimize(objective, start[free], jac=True, bounds=bounds, **solver).x
    on_edge = np.abs(point - box) < 1e-10
    return np.where(on_edge[0], box[0], np.where(on_edge[1], box[1], point))


def _pin_limits(program: NonlinearProgram, point: Array) -> bool:
    """Evaluate directly any interpolated limit that may matter here. Whether there was one."""
    theta = program.domain(point)

    def weight(others: Array) -> Array:
        return np.asarray(np.exp(-((program.domain.distances(others, theta) / TRUST_RADIUS) ** 4)))

    pinned = False
    for j, constraint in enumerate(program.constraints):
        if constraint.source is not None:
            excess = constraint.predict(theta)
            if (excess.mean + _PLAUSIBLE * excess.std > -ACTIVE * program.scales[1:].max()).any():
                program.constraints[j] = constraint.pinned(theta, weight)
                pinned = True
    return pinned


def _nearest_miss(program: NonlinearProgram, point: Array) -> str:
    theta = program.domain(point)
    misses = [
        f"about {constraint.value_at(theta, row):.4g} breaks {constraint.describe(row)}"
        for constraint, row in program.limits(program.excesses(point)[0] > FEASIBLE)[:4]
    ]
    return (
        "By the runs so far, no θ meets every limit of subject_to. The nearest is "
        f"{program.describe(point[0])}, where {', and '.join(misses)}. "
        "Loosen a limit, widen the range of θ, or add runs."
    )
