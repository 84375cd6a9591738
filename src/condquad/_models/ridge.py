"""Finding one direction in (x, θ) along which f does most of its varying.

A threshold on a sum, or a payoff on a basket, has its jump or kink across such a direction.
A product kernel resolves it well only once that direction is an axis.
"""

from dataclasses import replace

import numpy as np

from .._gp.likelihood import Stack
from .._gp.solved import Solved
from .._measures.gaussian import Gaussian
from .._types import Array
from .chart import Chart
from .choice import Choice, Kernels
from .data import Data

_DOMINANT = 0.75  # the share of the squared gradient that the direction must carry
_ALIGNED = 0.97  # above this squared cosine with an axis there is nothing to gain
_STEP = 1e-3


def find_ridge(
    start: Choice, runs: Data, chart: Chart, kernels: Kernels, strict: bool
) -> Choice | None:
    """`start`, a model on normal scores, turned to its leading gradient and refined.

    If `strict`, give None unless that promises a gain.
    """
    blocks, inputs = runs.measure.blocks, runs.x.shape[1]
    singular = any(isinstance(block, Gaussian) and not block.free.all() for block in blocks)
    few = strict and len(runs) < 8 * chart.points.shape[1]
    if not inputs or few or singular or runs.measure.discrete.any() or kernels.theta_in_own_units:
        return None
    points = chart.unturned(runs)

    def stack(choice: Choice) -> Stack:
        return Stack.around_constant(
            replace(chart, ridge=choice.ridge).turn(points)[None], runs.y[None]
        )

    def solved(choice: Choice) -> Solved:
        likelihood = choice.objective(chart, kernels, [stack(choice)]).likelihood
        return likelihood.at(np.array(choice.parameters))[0].solved

    def slope(choice: Choice, fitted: Solved, axis: int) -> Array:
        at, kernel = stack(choice).points[0], choice.kernel(runs)
        step = _STEP * np.eye(at.shape[1])[axis]
        change: Array = (kernel(at + step, at) - kernel(at - step, at)) @ fitted.alpha[0, :, 0]
        return change / (2 * _STEP)

    def turned(choice: Choice, direction: Array) -> Choice:
        choice = replace(choice, ridge=tuple((direction / np.linalg.norm(direction)).tolist()))
        return choice.tuned(choice.objective(chart, kernels, [stack(choice)]), 10)

    fitted = solved(start)
    gradients = np.array([slope(start, fitted, axis) for axis in range(points.shape[1])])
    sizes, directions = np.linalg.eigh(gradients @ gradients.T)
    leading = directions[:, -1] * np.sign(directions[np.abs(directions[:, -1]).argmax(), -1])
    mostly_theta = (leading[:inputs] ** 2).sum() < 1 - _ALIGNED
    futile = sizes[-1] <= _DOMINANT * sizes.sum() or (leading**2).max() > _ALIGNED or mostly_theta
    if strict and futile:
        return None
    best = turned(replace(start, parameters=()), leading)
    for _ in range(5):  # Gauss–Newton steps on the direction
        ridge, fitted = np.array(best.ridge), solved(best)
        sideways = points - np.outer(points @ ridge, ridge)
        effects = fitted.project(
            fitted.cholesky.whiten((slope(best, fitted, 0)[:, None] * sideways)[None])
        )
        trial = turned(best, ridge + np.linalg.lstsq(effects[0], fitted.residual[0, :, 0], 1e-8)[0])
        gain, best = best.value - trial.value, min(best, trial, key=lambda choice: choice.value)
        if gain < 1:
            break
    return best
