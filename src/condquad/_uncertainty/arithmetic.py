"""Elementwise functions of uncertain values.

Paths go through the function, which keeps every correlation. The interval is the range of the
function over the operands' joint confidence ellipse. That is exact for a monotone function of one
value, and for a ratio it is Fieller's interval.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import special

from .._types import Array, Mask
from .intervals import RADII
from .paths import PATHS, LazyPaths, PathsByKey, blocks
from .sources import Source
from .uncertain import (
    UNBOUNDED,
    Ends,
    Uncertain,
    add,
    apportion,
    merged_sites,
    share_a_source,
    sizes_of,
    times,
)

_ANGLES = np.linspace(0, 2 * np.pi, 48, endpoint=False)  # which find an extreme to within 0.2%
_SYMMETRIC = 0.02  # the share by which an interval may differ from the mean ± a multiple of the std
_ENTRIES = 2048  # at a time, since each is evaluated at every radius and angle
_POSITIVE = (0.0, np.inf)
# The values that the first operand may take.
_DOMAINS: dict[Any, tuple[float, float]] = {
    **dict.fromkeys([np.log, np.log2, np.log10, np.sqrt], _POSITIVE),
    **dict.fromkeys([np.arcsin, np.arccos, np.arctanh], (-1.0, 1.0)),
    **dict.fromkeys([special.logit, special.ndtri], (0.0, 1.0)),
    np.log1p: (-1.0, np.inf),
    np.arccosh: (1.0, np.inf),
}


def check_function(function: np.ufunc) -> None:
    signature = "d" * function.nin + "->d"
    if function.nin > 2 or signature not in function.types or function.signature:
        raise TypeError(
            f"{function.__name__} does not take a result with an error. Use arithmetic, or an "
            "elementwise function of one or two numbers, or else apply it to .mean."
        )


def evaluate(function: np.ufunc, values: Sequence[Array]) -> Array:
    """The function of plain values, of which the first is held inside its domain."""
    first = np.clip(values[0], *_domain(function, values))
    with np.errstate(all="ignore"):  # an infinite result is an open end
        return np.asarray(function(first, *values[1:]))


def outside_domain(function: np.ufunc, values: Sequence[Array]) -> Mask:
    """Where `evaluate` has to move the first value."""
    least, most = _domain(function, values)
    return np.asarray((values[0] < least) | (values[0] > most))


def _domain(function: np.ufunc, values: Sequence[Array]) -> Ends:
    if function in (np.power, np.float_power):
        return np.where(values[1] % 1 == 0, -np.inf, 0), np.inf
    return _DOMAINS.get(function, UNBOUNDED)


def apply(function: np.ufunc, operands: Sequence[Uncertain]) -> Uncertain:
    shape = np.broadcast_shapes(*(operand.shape for operand in operands))
    operands = [operand.broadcast_to(shape) for operand in operands]
    if affine := _as_affine(function, operands):
        return _affine(*affine)
    if function in (np.add, np.subtract) and all(each.quantiles is None for each in operands):
        return add(operands[0], operands[1] if function is np.add else _affine(operands[1], -1, 0))
    return _nonlinear(function, operands)


def _as_affine(
    function: np.ufunc, operands: Sequence[Uncertain]
) -> tuple[Uncertain, Array | float, Array | float] | None:
    """The parts (x, a, b), if the result is a·x + b for exact a and b."""
    if function in (np.negative, np.positive):
        return operands[0], function(1.0), 0.0
    if len(operands) == 1:
        return None
    left, right = operands
    if not right.sizes and np.isfinite(right.mean).all():
        if function in (np.add, np.subtract):
            return left, 1.0, function(0.0, right.mean)
        if function is np.multiply or (function is np.divide and right.mean.all()):
            return left, function(1.0, right.mean), 0.0
    if not left.sizes and np.isfinite(left.mean).all():
        if function in (np.add, np.subtract):
            return right, function(0.0, 1.0), left.mean
        if function is np.multiply:
            return right, left.mean, 0.0
    return None


def _affine(value: Uncertain, slope: Array | float, offset: Array | float) -> Uncertain:
    ends = [times(end, slope) + offset for end in value.bounds]
    bounds = (np.minimum(*ends), np.maximum(*ends))
    return replace(value.scaled(slope), mean=np.asarray(value.mean * slope + offset), bounds=bounds)


def _nonlinear(function: np.ufunc, operands: Sequence[Uncertain]) -> Uncertain:
    _check_domain(function, operands)
    mean = _centre(function, operands)
    reach = _reach(function, operands, mean)
    # Near a pole a few paths would outweigh all the others.
    furthest = np.where(np.isfinite(reach), reach, 0).max(axis=1)

    def deviation(values: Sequence[Array]) -> Array:
        with np.errstate(invalid="ignore"):
            change = evaluate(function, values) - mean
        return np.asarray(np.fmin(np.fmax(change, -furthest[0]), furthest[1]))

    def draw(block: slice) -> PathsByKey:
        each = [operand.paths(block) for operand in operands]
        keys = dict.fromkeys(key for draws in each for key in draws)
        pairs = list(zip(operands, each, strict=True))
        return {
            key: deviation([np.clip(x.mean + draws.get(key, 0), *x.bounds) for x, draws in pairs])
            for key in keys
        }

    paths = LazyPaths(draw, mean.size)
    mix: dict[tuple[int, Source], Array] = {}
    for moved in operands:
        effect = deviation([x.mean + x.scale if x is moved else x.mean for x in operands])
        for name, size in moved.sizes.items():
            share = size / np.where(moved.scale > 0, moved.scale, 1)
            mix[name] = np.hypot(mix.get(name, 0), effect * share)
    sizes = apportion(sizes_of(paths, mean.size), mix)
    value = Uncertain(mean, sizes, paths, sites=merged_sites(operands))
    rounding = 4 * np.spacing(np.abs(np.where(np.isfinite(mean), mean, 0)))
    plain = np.multiply.outer(RADII, value.scale)
    if (np.abs(reach - plain) > _SYMMETRIC * plain + rounding).any():
        return value.with_offsets(reach)
    return value.with_scale(
        np.where(reach.any(axis=(0, 1)), np.maximum(value.scale, rounding / 4), 0)
    )


def _centre(function: np.ufunc, operands: Sequence[Uncertain]) -> Array:
    """The function of the means or, where that is not finite, of a point inside their intervals.

    An interval is held as distances from the centre, and none can be measured from 1/0 or log 0.
    """
    means = [operand.mean for operand in operands]
    centre = evaluate(function, means)
    if np.isfinite(centre).all():
        return centre
    ends = [np.array(operand.interval(0.95)) for operand in operands]
    ends[0] = np.clip(ends[0], *_domain(function, means))
    with np.errstate(invalid="ignore"):  # an operand may be open itself
        # Off the middle, which is where a symmetric interval has the pole.
        inside = evaluate(function, [0.4 * low + 0.6 * high for low, high in ends])
    return np.where(np.isfinite(centre) | ~np.isfinite(inside), centre, inside)


def _check_domain(function: np.ufunc, operands: Sequence[Uncertain]) -> None:
    least, most = _domain(function, [operand.mean for operand in operands])
    low, high = operands[0].interval(0.95)
    if (outside := (high < least) | (low > most)).any():
        raise ValueError(
            f"{function.__name__} is not defined at {operands[0].mean[outside].flat[0]:.6g}, nor "
            "anywhere in its interval. Check the sign and the units."
        )


def _correlation(left: Uncertain, right: Uncertain) -> Array:
    products = np.zeros(left.shape)
    if not share_a_source(left, right):
        return products
    shared = set(left.keys) & set(right.keys)
    units = [
        np.hypot.reduce(list(sizes_of(each.paths, each.mean.size).values()))
        for each in (left, right)
    ]
    units = [np.where(unit > 0, unit, 1) for unit in units]
    for block in blocks(left.mean.size):
        first = left.paths(block)
        second = right.paths(block)
        for key in shared:
            products += (first[key] / units[0] * (second[key] / units[1])).sum(axis=0)
    correlation = products / PATHS
    return np.where(np.abs(correlation) > 1 - 1e-14, np.sign(correlation), correlation)


def _reach(function: np.ufunc, operands: Sequence[Uncertain], mean: Array) -> Array:
    """How far the function falls below and rises above `mean` inside each ellipse."""
    phases = [np.zeros(mean.size)]
    if len(operands) > 1:
        phases.append(np.arccos(_correlation(*operands)).ravel())
    flat = [operand.reshape((mean.size,)) for operand in operands]
    reach = np.zeros((2, len(RADII), mean.size))
    for start in range(0, mean.size, _ENTRIES):
        entries = slice(start, start + _ENTRIES)
        values = []
        for operand, phase in zip(flat, phases, strict=True):
            z = np.multiply.outer(RADII, np.cos(_ANGLES[:, None] - phase[entries]))
            part = operand if mean.size <= _ENTRIES else operand[entries]
            values.append(part.values_at(z.reshape(-1, z.shape[2])).reshape(z.shape))
        reach[..., entries] = _extremes(function, values, mean.ravel()[entries])
    return np.maximum.accumulate(reach, axis=1).reshape(2, len(RADII), *mean.shape)


def _extremes(function: np.ufunc, values: Sequence[Array], mean: Array) -> Array:
    """The least and greatest results, (2, radii, entries), around each confidence ellipse."""
    straddles = [(each.min(axis=1) < 0) & (each.max(axis=1) > 0) for each in values]
    # Zero is where squares turn and absolute values bend, so it is always tried.
    nearest = np.where(straddles[0], 0, values[0][:, 0])[:, None]
    at_zero = evaluate(function, [nearest, *(each[:, :1] for each in values[1:])])
    results = evaluate(function, values)
    if function in (np.square, np.absolute, np.fabs, np.power, np.float_power, np.cos, np.cosh):
        results = np.concatenate([results, at_zero], axis=1)
    with np.errstate(invalid="ignore"):
        reach = np.array([mean - results.min(axis=1), results.max(axis=1) - mean])
    is_open = np.isnan(reach) | _has_pole(function, values, straddles)
    return np.where(is_open, np.inf, np.maximum(reach, 0))


def _has_pole(function: np.ufunc, values: Sequence[Array], straddles: Sequence[Mask]) -> Any:
    if function in (np.divide, np.reciprocal):
        return straddles[-1]
    if function in (np.power, np.float_power):
        return straddles[0] & (values[1].min(axis=1) < 0)
    if function is np.tan:
        return np.ptp(np.floor(values[0] / np.pi + 0.5), axis=1) > 0
    return False
