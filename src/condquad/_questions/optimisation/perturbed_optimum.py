"""How a local optimum moves with the error: by one Newton or SQP step for each draw."""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np
from scipy import optimize

from ..._types import Array
from .nonlinear_program import (
    ACTIVE,
    DISTINCT,
    FINE_STEP,
    TRUST_RADIUS,
    NonlinearProgram,
    central_differences,
    violation,
)
from .quadratic_programs import solve_elastic

# From b draws of the means, (b, 1 + r), and of their Jacobian, (b, 1 + r, n), to each draw's step,
# (b, n), the change in its objective, and the violation that is left.
Step: TypeAlias = Callable[[Array, Array], tuple[Array, Array, Array]]


class LocalModel:
    """A quadratic objective with linear limits, about one optimum of the means."""

    def __init__(self, program: NonlinearProgram, point: Array) -> None:
        self._program = program
        self._point = point
        self.stencil, self._gaps = program.stencil(point)
        self._means, self._slopes = program.linearised(point)
        self._box = (program.domain.piece(point) - point) @ program.axes.T
        self._step: Step = _no_step
        if len(program.axes):
            self._step = self._sqp_step() if program.constraints else self._newton_step()

    def __call__(self, errors: Array) -> tuple[Array, Array, Array]:
        """Each optimum, its value and violation, under errors on a stencil, (b, points, 1 + r)."""
        shifts, tilts = central_differences(errors, self._gaps)
        means = self._means + shifts
        steps, changes, violations = self._step(means, self._slopes + tilts)
        return self._point + steps @ self._program.axes, means[:, 0] + changes, violations

    def hold_if_stalled(self) -> None:
        """Keep the point in place if, with no error at all, its step lands far off and infeasible.

        A search can stall where a limit is flat, as a chance of 0 is. Linear limits see no wall
        from there, so each draw would step across it and win.
        """
        program = self._program
        point = self(np.zeros((1, len(self.stencil), len(self._means))))[0]
        is_far = program.distances(point, self._point[None]).item() > DISTINCT
        if is_far and not program.is_feasible(point)[0]:
            self._step = _no_step

    def _newton_step(self) -> Step:
        curvatures, axes = np.linalg.eigh(self._program.hessian(self._point, np.empty(0)))

        def step(means: Array, slopes: Array) -> tuple[Array, Array, Array]:
            gradient = slopes[:, 0]
            damped = np.maximum(curvatures, np.abs(gradient @ axes) / TRUST_RADIUS) + 1e-300
            steps = np.clip(-(gradient @ axes / damped) @ axes.T, *self._box)
            changes = (gradient * steps + damped * (steps @ axes) ** 2 / 2).sum(axis=1)
            return steps, np.minimum(changes, 0), violation(means)

        return step

    def _sqp_step(self) -> Step:
        box = self._box
        normals = self._slopes[1:]
        active = self._means[1:] > -ACTIVE
        multipliers = np.zeros(len(active))
        if active.any():
            identity = np.eye(box.shape[1])
            binding = np.vstack([normals[active], -identity[box[0] == 0], identity[box[1] == 0]])
            multipliers[active] = optimize.nnls(binding.T, -self._slopes[0])[0][: active.sum()]
        hessian = self._program.hessian(self._point, multipliers)
        # The Lagrangian need only be convex along the limits that bind, so it is stiffened across.
        across = np.linalg.pinv(normals[multipliers > 0]) @ normals[multipliers > 0]
        stiffness = 10 * max(-np.linalg.eigvalsh(hessian)[0], 0)
        curvatures, axes = np.linalg.eigh(hessian + stiffness * across)
        convex = axes * np.maximum(curvatures, 0) @ axes.T

        def step(means: Array, slopes: Array) -> tuple[Array, Array, Array]:
            gradient = slopes[:, 0]
            scale = (np.linalg.norm(gradient, axis=1).mean() + curvatures[-1].clip(0)) or 1.0
            steps, violations = solve_elastic(
                convex / scale, gradient / scale, slopes[:, 1:], means[:, 1:], box
            )
            return steps, ((gradient + steps @ hessian / 2) * steps).sum(axis=1), violations

        return step

    def search_error(self) -> Array:
        """The search's error in θ and in the value, from the slope that is left and its error."""
        program = self._program
        tolerance = 1e-8 if program.constraints else 1e-12  # of the step, in the unit cube
        ranges = np.ptp(program.domain.ends, axis=0) * program.domain.continuous
        floor = tolerance * np.r_[ranges, np.abs(self._slopes[0]).sum()]
        rounding = np.spacing(abs(self._means[0]))
        floor[-1] += rounding
        if not len(program.axes):
            return np.asarray(floor)
        # Truncation grows as the square of the step, so this is three times that of the slope.
        truncation = np.abs(program.linearised(self._point, 2 * FINE_STEP)[1] - self._slopes)[0]
        rises = np.diag((truncation + rounding / FINE_STEP) * self._gaps)
        errors = np.zeros((len(rises), len(self.stencil), len(self._means)))
        errors[:, 1:, 0] = np.c_[rises, -rises] / 2
        points, values, _ = self(np.r_[errors, -errors])
        moves = program.domain(points) - program.domain(self._point[None])
        shifts = np.c_[moves, values - self._means[0]]
        return np.asarray(np.hypot(floor, np.hypot.reduce(shifts, axis=0) / np.sqrt(2)))


def _no_step(means: Array, slopes: Array) -> tuple[Array, Array, Array]:
    return np.zeros_like(slopes[:, 0]), np.zeros(len(means)), violation(means)
