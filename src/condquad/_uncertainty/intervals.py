"""From a standard deviation to an interval, also where it is skewed or has an open end."""

import math

import numpy as np
from scipy import special

from .._types import Array
from .paths import root_mean_square

# Errors are Student-t with this many degrees of freedom, since their scale is itself estimated.
TAIL_DOF = 5
LEVELS = np.array([0.3, 0.5, 0.68, 0.8, 0.9, 0.95, 0.975, 0.99, 0.999, 0.99999])


def half_width(level: float) -> float:
    """Half the width of a central interval, in standard deviations."""
    if np.ndim(level) or not 0 < level < 1:
        raise ValueError(f"level is {level!r}. Give a probability between 0 and 1, such as 0.95.")
    return float(special.stdtrit(TAIL_DOF, (1 + level) / 2) * math.sqrt(1 - 2 / TAIL_DOF))


# The half-widths at which a skewed interval is tabulated. AT_95 numbers that of the 95% interval.
RADII = np.array([half_width(level) for level in LEVELS])
AT_95 = LEVELS.tolist().index(0.95)


def offset_at(reach: Array, z: Array) -> Array:
    """How far from the mean lies the value that is z standard deviations out.

    `reach`, (2, RADII, *shape), holds the distances below and above the mean at each radius, and
    may hold inf. `z` is (points, *shape).
    """
    knots = np.r_[0, RADII]
    table = np.concatenate([np.zeros_like(reach[:, :1]), reach], axis=1)
    table = table.reshape(2 * len(knots), *reach.shape[2:])
    radius = np.abs(z)
    outer = np.clip(np.searchsorted(knots, radius * (1 - 1e-12)), 1, len(RADII))
    row = outer + len(knots) * (z > 0)
    near = np.take_along_axis(table, row - 1, axis=0)
    far = np.take_along_axis(table, row, axis=0)
    share = (radius - knots[outer - 1]) / (knots[outer] - knots[outer - 1])
    is_open = np.isinf(far)
    step = np.subtract(far, near, out=np.zeros_like(far), where=~is_open)
    distance = np.where(is_open & (radius > 0), np.inf, near + share * step)
    return np.copysign(distance, z)


def std_of_draws(deviations: Array) -> Array:
    """A std for draws of an error, on the first axis, whose interval holds 95% of them."""
    tail = np.quantile(np.abs(deviations), 0.95, axis=0) / RADII[AT_95]
    return np.asarray(np.maximum(root_mean_square(deviations), tail))
