"""dI/dθ, by differences of the posterior, whose errors are as correlated as the model says."""

import numpy as np

from .._kernels.warp import apply_warps
from .._types import Array, Indices
from .domain import Domain
from .expectation import Expectation
from .tape import note_linear

_STEP = 2e-3  # of the range. A shorter one would magnify rounding in the covariance
_OFFSETS = np.arange(-2.0, 3.0)


def _stencils(domain: Domain, theta: Array, axis: int, step: float) -> tuple[Array, Array]:
    """Five points about each θ, moved inwards at an edge, and their weights for a slope."""
    warp = domain.warps[axis]
    at = theta[:, axis]
    size = step * np.ptp(apply_warps(domain.warps, domain.ends)[:, axis]) * warp.invert(warp(at))[1]
    below, above = (
        np.maximum(room, 0) / size
        for room in np.array([1, -1])[:, None] * (at - domain.ends[:, [axis]])
    )
    offsets = _OFFSETS + (np.maximum(2 - below, 0) - np.maximum(2 - above, 0))[:, None]
    points = np.repeat(theta[:, None], len(_OFFSETS), axis=1)
    points[..., axis] += size[:, None] * offsets
    inside = (at >= domain.ends[0, axis]) & (at <= domain.ends[1, axis])
    points[inside, :, axis] = np.clip(points[inside, :, axis], *domain.ends[:, axis])
    powers = offsets[:, None] ** np.arange(len(_OFFSETS))[:, None]
    return points, np.linalg.inv(powers)[..., 1] / size[:, None]


def slopes(
    integral: Expectation, domain: Domain, theta: Array, axes: Indices
) -> tuple[Array, Array, Indices | None]:
    """The mean, its std and its entries on a tape, each (m, k, axes)."""
    means = []
    stds = []
    entries = []
    for axis in axes:
        stencil = _stencils(domain, theta, axis, _STEP)
        mean, std = integral.contrasts(*stencil)
        # A longer step shows the error of differencing itself.
        points, weights = _stencils(domain, theta, axis, 1.7 * _STEP)
        coarser = integral.contrasts(points, weights)[0]
        means.append(mean)
        stds.append(np.hypot(std, coarser - mean))
        if (numbers := note_linear(integral, *stencil)) is not None:
            entries.append(numbers)
    return np.stack(means, -1), np.stack(stds, -1), np.stack(entries, -1) if entries else None
