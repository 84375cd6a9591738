"""Many small convex quadratic programs at once, by a primal-dual interior-point method."""

import numpy as np

from ..._types import Array

_ITERATIONS = 22
_CENTRING = 0.1
_PENALTY = 1e4  # on an excess, which must outweigh the multipliers of a problem of unit scale


def solve_elastic(
    curvature: Array, slopes: Array, normals: Array, excesses: Array, box: Array
) -> tuple[Array, Array]:
    """The least of slopes·s + s·curvature·s / 2 inside the box, with excesses + normals·s ≤ 0.

    Shapes are (n, n), (b, n), (b, r, n), (b, r) and (2, n). It returns s, (b, n), and the least
    excess that must be allowed, (b,), which is about 0 where there is a solution. See Nocedal and
    Wright (2006), sections 16.6 and 18.5.
    """
    count, limits, dim = normals.shape
    identity = np.eye(dim + 1)
    fixed = np.tile(np.vstack([identity[:-1], -identity]), (count, 1, 1))
    relaxed = np.concatenate([normals, -np.ones((count, limits, 1))], axis=2)
    rows = np.concatenate([relaxed, fixed], axis=1)
    columns = rows.swapaxes(1, 2)
    ends = np.c_[-excesses, np.tile(np.r_[box[1], -box[0], 0], (count, 1))][..., None]
    hessian = np.pad(curvature, (0, 1))
    gradient = np.c_[slopes, np.full(count, _PENALTY)][..., None]
    point = np.zeros((count, dim + 1, 1))
    slacks = np.maximum(ends, 1.0)
    duals = np.ones(ends.shape)
    duals[:, -1] = _PENALTY
    for _ in range(_ITERATIONS):
        target = np.maximum(_CENTRING * (slacks * duals).mean(axis=1, keepdims=True), 1e-13)
        residual = rows @ point + slacks - ends
        matrix = hessian + columns @ (duals / slacks * rows)
        matrix += identity * (1e-14 * matrix + 1e-12)  # parallel limits would make it singular
        pull = gradient + hessian @ point + columns @ ((target + duals * residual) / slacks)
        step = -np.linalg.solve(matrix, pull)
        of_slacks = -residual - rows @ step
        of_duals = (target - duals * of_slacks) / slacks - duals
        shrink = np.maximum(-of_slacks / slacks, -of_duals / duals).max(axis=1, keepdims=True)
        length = 0.995 / np.maximum(shrink, 0.995)
        point += length * step
        slacks += length * of_slacks
        duals += length * of_duals
    return np.clip(point[:, :-1, 0], *box), point[:, -1, 0]
