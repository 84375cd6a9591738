"""Finding one direction in (x, θ) along which f does most of its varying.

A threshold on a sum, or a payoff on a basket, has its jump or kink across such a direction.
A product kernel resolves it well only once that direction is an axis.
"""

from dataclasses import replace

import numpy as np

from .._gp.kriging import Kriging
from .._gp.likelihood import TrainingSet
from .._types import Array
from .candidates import Candidate, Kernels, ranked
from .coordinates import Coordinates
from .data import Data

_DOMINANT = 0.75  # the share of the squared gradient that the direction must carry
_ALIGNED = 0.97  # above this squared cosine with an axis there is nothing to gain
_STEP = 1e-3  # of a central difference, in units of the spread


def find_ridge(
    start: Candidate, runs: Data, coordinates: Coordinates, kernels: Kernels, strict: bool
) -> Candidate | None:
    """`start`, a model on normal scores, turned to its leading gradient and refined.

    If `strict`, give None unless that promises a gain.
    """
    inputs = runs.x.shape[1]
    normal = all(block.free.all() and not block.discrete for block in runs.measure.blocks)
    few = strict and len(runs) < 8 * coordinates.points.shape[1]
    if not inputs or few or not normal or kernels.theta_in_own_units or kernels.conditional:
        return None
    points = coordinates.unturned(runs)

    def training(candidate: Candidate) -> TrainingSet:
        at = replace(coordinates, ridge=candidate.ridge).turn(points)
        return TrainingSet.around_constant(at[None], runs.y[None])

    def kriging(candidate: Candidate) -> Kriging:
        likelihood = candidate.objective(coordinates, kernels, [training(candidate)]).likelihood
        return likelihood.at(np.array(candidate.parameters))[0].kriging

    def slope(candidate: Candidate, fitted: Kriging, axis: int) -> Array:
        at, kernel = training(candidate).points[0], candidate.kernel(runs)
        step = _STEP * np.eye(at.shape[1])[axis]
        change: Array = (kernel(at + step, at) - kernel(at - step, at)) @ fitted.alpha[0, :, 0]
        return change / (2 * _STEP)

    def turned(candidate: Candidate, direction: Array) -> Candidate:
        unit = direction / np.linalg.norm(direction)
        candidate = replace(candidate, ridge=tuple(unit.tolist()))
        return candidate.tuned(candidate.objective(coordinates, kernels, [training(candidate)]), 10)

    fitted = kriging(start)
    gradients = np.array([slope(start, fitted, axis) for axis in range(points.shape[1])])
    sizes, directions = np.linalg.eigh(gradients @ gradients.T)
    leading = directions[:, -1] * np.sign(directions[np.abs(directions[:, -1]).argmax(), -1])
    mostly_theta = (leading[:inputs] ** 2).sum() < 1 - _ALIGNED
    futile = sizes[-1] <= _DOMINANT * sizes.sum() or (leading**2).max() > _ALIGNED or mostly_theta
    if strict and futile:
        return None
    best = turned(replace(start, parameters=()), leading)
    for _ in range(5):  # Gauss–Newton steps on the direction
        ridge, fitted = np.array(best.ridge), kriging(best)
        sideways = points - np.outer(points @ ridge, ridge)
        effects = slope(best, fitted, 0)[:, None] * sideways
        effects = fitted.project(fitted.cholesky.whiten(effects[None]))
        trial = turned(best, ridge + np.linalg.lstsq(effects[0], fitted.residual[0, :, 0], 1e-8)[0])
        gain, best = best.value - trial.value, ranked([best, trial])[0]
        if gain < 1:
            break
    return best
