"""Contrasts between values of θ: differences, and gradients by finite differences."""

import numpy as np

from .._quadrature.random_function import CHUNK, RandomFunction
from .._quadrature.theta_range import typical_rows
from .._types import Array, Indices
from .._uncertainty.sources import Source, key_of
from .._uncertainty.uncertain import Uncertain, add, concatenate, stack
from .domain import Domain

_STEP = 2e-3  # of the range. A shorter one would magnify rounding
_OFFSETS = np.arange(-2.0, 3.0)


def contrasts(function: RandomFunction, points: Array, weights: Array) -> Uncertain:
    """Σ weights × the function, (q, k), for stencils (q, s, d) whose weights sum to zero."""
    if not len(points):
        return function.predict(points[:, 0])
    step = max(min(2**16 // function.width, CHUNK) // points.shape[1], 1)
    starts = range(0, len(points), step)
    size = np.abs(function.mean(typical_rows(function.range.seen, 4))).max(axis=0)
    return concatenate(
        [_contrasts(function, points[i:][:step], weights[i:][:step], size) for i in starts]
    )


def _contrasts(function: RandomFunction, points: Array, weights: Array, size: Array) -> Uncertain:
    value = function.predict(np.vstack(list(points))).reshape((*weights.shape, -1))
    paths = value.through(_sum(weights, value.mean), lambda paths: _sum(weights, paths))
    moves = (points != points[:, :1]).any(axis=(1, 2))[:, None]
    # A value near zero may be what is left of terms of the function's usual size.
    lost = np.maximum(np.spacing(np.abs(value.mean)), np.fmin(4 * np.spacing(size), value.scale))
    rounding = moves * np.einsum("qs,qsk->qk", np.abs(weights), lost) / 2
    key = key_of(function.key, "rounding", points)
    return add(paths, Uncertain.independent(0 * rounding, rounding, key, Source.INTEGRATION))


def _sum(weights: Array, values: Array) -> Array:
    """The weighted sum over the stencil's axis, which is the last but one."""
    return np.asarray(np.einsum("qs,...qsk->...qk", weights, values - values[..., :1, :]))


def _stencils(domain: Domain, theta: Array, axis: int, step: float) -> tuple[Array, Array]:
    """Five points about each θ, moved inwards at an edge, and their weights for a slope."""
    warp = domain.warps[axis]
    at = theta[:, axis]
    low, high = domain.ends[:, axis]
    size = step * (warp(high) - warp(low)) * warp.invert(warp(at))[1]
    below = np.maximum(at - low, 0) / size
    above = np.maximum(high - at, 0) / size
    offsets = _OFFSETS + (np.maximum(2 - below, 0) - np.maximum(2 - above, 0))[:, None]
    points = np.repeat(theta[:, None], len(_OFFSETS), axis=1)
    points[..., axis] += size[:, None] * offsets
    inside = (at >= low) & (at <= high)
    points[inside, :, axis] = np.clip(points[inside, :, axis], low, high)
    powers = offsets[:, None] ** np.arange(len(_OFFSETS))[:, None]
    return points, np.linalg.inv(powers)[..., 1] / size[:, None]


def slopes(function: RandomFunction, domain: Domain, theta: Array, axes: Indices) -> Uncertain:
    """The derivatives along these axes, by finite differences: (m, k, axes)."""
    each = []
    for axis in axes:
        slope = contrasts(function, *_stencils(domain, theta, axis, _STEP))
        # A longer step shows the error of differencing itself.
        points, weights = _stencils(domain, theta, axis, 1.7 * _STEP)
        values = function.mean(points.reshape(-1, theta.shape[1]))
        change = _sum(weights, values.reshape(*weights.shape, function.outputs.dim)) - slope.mean
        key = key_of(function.key, "differencing", int(axis))
        each.append(add(slope, Uncertain.linear(0 * change, change[None], key, Source.INTEGRATION)))
    return stack(each).rearranged(lambda values: np.moveaxis(values, 0, -1))
