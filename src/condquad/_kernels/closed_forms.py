"""Kernel means in closed form, arranged so that nothing overflows or cancels.

Distances are in the kernel's own units: multiplied by rate / lengthscale.
"""

from math import factorial

import numpy as np
from scipy import special

from .._types import Array
from .kernels import Shape


def normal_mean(shape: Shape, offset: Array, std: Array) -> Array:
    """E[k(Z)] for Z ~ N(offset, std²). `std` may be zero."""
    if shape is Shape.RBF:
        spread = 1 + 2 * std**2
        return np.exp(-(offset**2) / spread) / np.sqrt(spread)
    offset, std = np.broadcast_arrays(offset, std)
    result = shape.profile(np.abs(offset))
    spread_out = std > 0
    offset = offset[spread_out]
    std = std[spread_out]
    moments = _half_line_moments(offset, std) + _half_line_moments(-offset, std)
    result[spread_out] = np.array(shape.polynomial) @ moments[: shape + 1]
    return result


def _half_line_moments(mean: Array, std: Array) -> Array:
    """∫₀^∞ r^p exp(−r) N(r; mean, std²) dr for p = 0, 1, 2, as (3, n)."""
    t = std - mean / std
    peak = np.exp(-0.5 * (mean / std) ** 2) / np.sqrt(2 * np.pi)
    zeroth = np.empty_like(t)
    left = t < 0
    zeroth[left] = np.exp(std[left] ** 2 / 2 - mean[left]) * special.ndtr(-t[left])
    zeroth[~left] = peak[~left] * np.sqrt(np.pi / 2) * special.erfcx(t[~left] / np.sqrt(2))
    first = peak - t * zeroth
    second = zeroth - t * first
    # That recurrence cancels for large t, where Laplace's continued fraction gives the ratios.
    far = t > 4
    t_far = t[far]
    ratio = np.zeros(far.sum())
    for depth in range(48, 1, -1):
        ratio = depth / (t_far + ratio)
    first[far] = zeroth[far] / (t_far + ratio)
    second[far] = first[far] * ratio
    return np.array([zeroth, std * first, std**2 * second])


def _ramp(shape: Shape, end: Array, power: int) -> Array:
    """∫₀^end r^power k(r) dr, for end ≥ 0."""
    if shape is Shape.RBF:
        return -np.expm1(-(end**2)) / 2 if power else np.sqrt(np.pi) / 2 * special.erf(end)
    terms = enumerate(shape.polynomial, start=power)
    return np.asarray(sum(c * factorial(p) * _gamma_share(p + 1, end) for p, c in terms))


def _gamma_share(order: int, end: Array) -> Array:
    # SciPy's gammainc goes through a logarithm, which costs digits in the leading term.
    return -np.expm1(-end) if order == 1 else special.gammainc(order, end)


def box_mean(shape: Shape, low: float, high: float, points: Array) -> Array:
    """E[k(X − point)] for X uniform on (low, high)."""
    ends = np.array([high - points, points - low])
    mean: Array = (np.sign(ends) * _ramp(shape, np.abs(ends), 0)).sum(axis=0) / (high - low)
    return mean


def box_double_mean(shape: Shape, width: float) -> float:
    """E[k(X − X′)] for X and X′ independent and uniform on an interval."""
    end = np.array([width])
    return float(2 * (_ramp(shape, end, 0) - _ramp(shape, end, 1) / width)[0] / width)


def gaussian_rbf_mean(mean: Array, cov: Array, points: Array) -> Array:
    """E[exp(−|X − point|²)] for X ~ N(mean, cov): (m, d), (m, d, d), (m, n, d) to (m, n).

    Any of the three may have m = 1.
    """
    lower = np.linalg.cholesky(np.eye(mean.shape[1]) + 2 * cov)
    whitener = np.linalg.inv(lower).swapaxes(1, 2)  # small, and no eigenvalue of lower is below 1
    offsets = points @ whitener - mean[:, None] @ whitener
    log_volume = np.log(np.diagonal(lower, axis1=1, axis2=2)).sum(axis=1)
    return np.asarray(np.exp(-np.einsum("mnd,mnd->mn", offsets, offsets) - log_volume[:, None]))
