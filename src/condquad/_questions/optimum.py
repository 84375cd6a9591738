"""The θ at which a function is least or greatest, within any limits, and its error."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import chain
from numbers import Real
from typing import Any

import numpy as np

from .._arrays.outputs import shape_of
from .._errors import NoAnswerError
from .._estimates.diagnostics import Diagnostics
from .._estimates.estimate import Estimate
from .._quadrature.expectation import Expectation
from .._quadrature.random_function import RandomFunction
from .._text import printable
from .._types import Array, Indices, Mask
from .._uncertainty.intervals import RADII, TAIL_DOF, half_width, std_of_draws
from .._uncertainty.paths import root_mean_square
from .._uncertainty.uncertain import Uncertain, stack
from .arithmetic import Shaped
from .constraints import Constraint
from .domain import Domain
from .locating import Answer, checked_at, located, opposite_pairs, presentation_of, single_outputs
from .optimisation.multistart import search
from .optimisation.nonlinear_program import ACTIVE, FEASIBLE, NonlinearProgram, violation
from .optimisation.perturbed_optimum import LocalModel
from .poles import approach_to, approaches_to_zeros, falls_without_limit, has_divisors

_MOST_PARAMETERS = 30  # a Hessian costs the square of them
_BACK_OFFS = 8
_CHANCE_DRAWS = 2**13  # which fix a chance of 0.95 to within 0.005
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


def optimum(
    function: RandomFunction,
    domain: Domain,
    sign: int,
    diagnostics: Diagnostics,
    constraints: Sequence[Constraint],
    confidence: float | None,
) -> Optimum:
    if confidence is not None and not (isinstance(confidence, Real) and 0.5 <= confidence < 1):
        raise ValueError(f"confidence is {confidence!r}. Give a chance from 0.5 to below 1.")
    kind = "minimum" if sign > 0 else "maximum"
    if domain.continuous.sum() > _MOST_PARAMETERS:
        raise ValueError(f"{kind} takes up to {_MOST_PARAMETERS} continuous parameters. Fix some.")
    tied = [column for tie in domain.ties for column in tie.columns]
    if len(set(tied)) < len(tied):
        listed = [function.range.layout.names[column] for column in sorted(set(tied))]
        raise NoAnswerError(
            f"In every run {listed} move together in more than one way, so the runs say nothing "
            f"of a {kind} where they differ. Leave out those that follow from the others."
        )
    outputs_alone = single_outputs(function, kind)
    programs = [NonlinearProgram(each, domain, sign, constraints) for each in outputs_alone]
    for program in programs if has_divisors(function) else ():
        _check_bounded(program, function, kind)
    for program in programs if confidence and constraints else ():
        _back_off(program, confidence or 0)
    answers = [_solve(program) for program in programs]
    diagnostics = checked_at(function, answers, diagnostics)
    for operand in (each.operand for each in constraints):
        if isinstance(operand, Shaped):
            diagnostics = checked_at(operand.function, answers, diagnostics)
    shown = presentation_of(function, domain, answers, kind)
    layout = function.range.layout
    outputs = function.outputs
    shape = shape_of(outputs)
    names = outputs.names if outputs.form == "dict" else None
    both = stack([answer.value for answer in answers])
    height = both[:, -1].within(*function.bounds).reshape(shape)
    place = both[:, :-1].reshape((*shape, layout.dim))
    place = place.within(
        np.minimum(domain.ends[0], place.mean), np.maximum(domain.ends[1], place.mean)
    )
    choices = None
    if layout.labels:
        cells = np.array(list(map(layout.cells, place.mean.reshape(-1, layout.dim))), object)
        choices = np.where(domain.labelled, cells, None).reshape(place.shape)  # type: ignore[call-overload]
    theta = Estimate._of(place, diagnostics, layout.names, replace(shown, choices=choices))
    if layout.form == "scalar":
        theta = theta[..., 0]._named(names)
    probability = np.reshape([answer.probability for answer in answers], shape)
    return Optimum(
        theta,
        Estimate._of(height, diagnostics, names, shown),
        probability if shape else float(probability),
        _notes=tuple(dict.fromkeys(note for answer in answers for note in answer.notes)),
    )


def _check_bounded(program: NonlinearProgram, whole: RandomFunction, kind: str) -> None:
    """`whole` is the function that the objective was picked from."""
    domain = program.domain
    feasible = program.candidates[program.is_feasible(program.candidates)]
    if not feasible.size:
        return
    best = feasible[np.argmin(program.objective(feasible))]
    to_zeros = approaches_to_zeros(whole, domain, program.candidates)
    approaches = chain(to_zeros, [approach_to(best, domain)])
    poles = (points[-1] for points in approaches if falls_without_limit(program.objective(points)))
    pole = next((pole for pole in poles if program.is_feasible(pole[None])[0]), None)
    if pole is None and program.objective(best[None])[0] > -np.inf:
        ends = program.function.predict(domain(best[None])).interval(0.95)
        if np.min(program.sign * np.array(ends)) > -np.inf:
            return
    raise NoAnswerError(
        f"There is no sure {kind}: the result may grow without limit near "
        f"{program.describe(best if pole is None else pole)}, where a denominator, or the argument "
        "of a logarithm, can reach 0. Keep θ away from there with under(theta_dist=...), or ask "
        "about a difference instead."
    )


def _errors_of_limits(program: NonlinearProgram, point: Array) -> tuple[Uncertain, Array]:
    """The r unscaled excesses at one point, (1, d), and draws of their errors, (draws, r)."""
    value = program.predict(point)[1:, 0]
    variances, axes = np.linalg.eigh(replace(value, quantiles=None).covariance())
    rng = np.random.default_rng(0)
    normals = rng.standard_normal((_CHANCE_DRAWS // 2, len(variances)))
    scales = np.sqrt((TAIL_DOF - 2) / rng.chisquare(TAIL_DOF, (len(normals), 1)))
    errors = scales * normals @ (axes * np.sqrt(np.maximum(variances, 0))).T
    return value, np.vstack([errors, -errors])


def _back_off(program: NonlinearProgram, confidence: float) -> None:
    """Tighten each limit by z of its stds, so that all hold together with this chance.

    The stds are those at the optimum, which moves with them, so this is iterated to a fixed point.
    """
    multiples = np.linspace(0, half_width(1 - (1 - confidence) / 100), 256)[:, None, None]
    for step in range(_BACK_OFFS):
        point = search(program)[0][:1]
        value, errors = _errors_of_limits(program, point)
        excesses = program.excesses(point)[0]
        unmoved = np.where(excesses > -ACTIVE, 0, value.mean)  # those that bind will follow z
        held = np.minimum(unmoved, -multiples * value.scale) + errors <= 0
        enough = held.all(axis=2).mean(axis=1) >= confidence
        margins = multiples[enough.argmax() if enough.any() else -1, 0] * value.scale
        if np.all(np.abs(margins - program.margins) <= 0.02 * margins):
            program.margins = np.maximum(margins, program.margins)
            return
        # Past the first steps they only grow, so that a cycle ends on the safe side.
        program.margins = (
            margins if step < _BACK_OFFS // 2 else np.maximum(margins, program.margins)
        )


def _solve(program: NonlinearProgram) -> Answer:
    """Each draw of the error takes the best of its local optima and of the other contenders."""
    domain = program.domain
    optima, contenders = search(program)
    models = {j: LocalModel(program, point) for j, point in enumerate(optima)}
    for j in range(1, len(models)):  # if the best one stalled, the width is real
        models[j].hold_if_stalled()
    size = len(models[0].stencil)
    value = program.predict(np.vstack([*(each.stencil for each in models.values()), contenders]))
    at_contenders = program.means(contenders)
    best = np.r_[domain(optima[:1])[0], value.mean[0, 0]]
    labelled = np.r_[domain.labelled, False]

    function = program.function
    is_relative = isinstance(function, Expectation) and function.relative[0]

    def redrawn(errors: Array) -> tuple[Indices, Array, Array, Mask]:
        """Each draw's: which option wins, its point, its change, and whether it is feasible."""
        errors = errors.swapaxes(1, 2) / program.scales
        if is_relative:  # over decades, an error towards zero divides the value
            sizes = value.mean[0] / program.scales[0] + np.finfo(float).tiny
            errors[..., 0] /= 1 - np.minimum(errors[..., 0] / sizes, 0)
        draws = np.arange(len(errors))
        options = [model(errors[:, j * size : (j + 1) * size]) for j, model in models.items()]
        far = at_contenders + errors[:, size * len(optima) :]
        picks = np.where(violation(far) <= FEASIBLE, far[..., 0], np.inf).argmin(axis=1)
        options.append((contenders[picks], far[draws, picks, 0], violation(far[draws, picks])))
        points, values, violations = (np.array(each) for each in zip(*options, strict=True))
        if not program.constraints:
            # A rough path's slope does not last. It falls little below its least error anywhere.
            least = errors[..., 0].min(axis=1) - root_mean_square(errors[..., 0].T)
            values = np.maximum(values, program.objective(optima[:1]) + least)
        winners = np.where(violations <= ACTIVE, values, np.inf).argmin(axis=0)
        drawn = np.c_[domain(points[winners, draws]), program.sign * values[winners, draws]]
        changes = np.where(labelled, drawn != best, drawn - best)
        return winners, points[winners, draws], changes, violations[winners, draws] <= ACTIVE

    errors = opposite_pairs(value)
    winners, points, changes, feasible = redrawn(errors)
    models = {j: model for j, model in models.items() if j == 0 or j in winners}
    std = np.hypot(std_of_draws(changes), models[0].search_error())
    std = np.where(labelled, changes.mean(axis=0), std)
    result = located(value, best, std, lambda paths: redrawn(paths)[2], domain(points[:80]))
    nearest = program.distances(points, optima).argmin(axis=1)
    probability = float(np.mean((nearest == 0) & ~changes[:, labelled].any(axis=1)))
    concerns = _alternatives(program, optima, np.bincount(nearest) / len(nearest))
    if (infeasible := 1 - feasible.mean()) > 0.025:
        # The value has no worse end in an interval whose tail holds less than this chance.
        offsets = result.offsets
        is_open = half_width(max(1 - 2 * infeasible, 0.01)) <= RADII
        offsets[int(program.sign > 0), is_open, -1] = np.inf
        result = result.with_offsets(offsets)
        concerns.append(
            f"There is a chance of {infeasible:.0%} that no θ meets every limit, so the "
            "optimum's interval is open. Add runs, or loosen a limit."
        )
    notes = _edges(program, optima[0])
    if program.constraints:
        notes.append(_active_limits(program, optima[0]))
    return Answer(result, best[-1], concerns, notes, probability)


def _alternatives(program: NonlinearProgram, optima: Array, chances: Array) -> list[str]:
    return [
        f"There is another optimum, near {program.describe(optima[j])}, with a chance of "
        f"{chances[j]:.0%} of being the best. The result is the likelier one, at "
        f"{program.describe(optima[0])}, and its interval is widened to reach the other."
        for j in 1 + np.flatnonzero(chances[1:] >= _NAMED)[:2]
    ]


def _edges(program: NonlinearProgram, point: Array) -> list[str]:
    edge = program.domain.on_edge(point)
    if not edge.any():
        return []
    listed = printable(", ".join(np.array(program.function.range.layout.names)[edge]))
    return [f"The optimum lies on the edge of the range of {listed}, and may improve beyond it."]


def _active_limits(program: NonlinearProgram, point: Array) -> str:
    value, errors = _errors_of_limits(program, point[None])
    excesses = program.excesses(point[None])[0]
    listed = " and ".join(each.describe(row) for each, row in program.limits(excesses > -ACTIVE))
    chance = np.mean(((value.mean + errors) / program.scales[1:]).max(axis=1) <= FEASIBLE)
    return (
        f"{f'It is held by {listed}' if listed else 'It lies on no limit'}. The chance that "
        f"this θ meets every limit is {chance:.0%}."
    )
