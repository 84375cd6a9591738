"""Standard test functions of uncertainty quantification, each with one input playing θ."""

import numpy as np
from scipy import stats

from benchmarks.problems.reference import Problem


def _box(ranges):
    return [stats.uniform(low, high - low) for low, high in ranges]


def _gauss(low, high, order):
    nodes, weights = np.polynomial.legendre.leggauss(order)
    return low + (high - low) * (1 + nodes) / 2, weights / 2


def _by_tensor_rule(f, ranges, theta_range, orders):
    def truth(thetas):
        rules = [_gauss(*ends, order) for ends, order in zip(ranges, orders, strict=True)]
        nodes, weights = (np.ix_(*each) for each in zip(*rules, strict=True))
        mass = np.prod(np.broadcast_arrays(*weights), axis=0)
        return np.array([(f(theta, *nodes) * mass).sum() for theta in thetas])

    return Problem(lambda x, t: f(t, *x.T), _box(ranges), *_box([theta_range]), truth)


def _borehole(radius, reach, upper, upper_head, lower, lower_head, length, conductivity):
    log = np.log(reach / radius)
    resistance = log * (1 + upper / lower) + 2 * length * upper / (radius**2 * conductivity)
    return 2 * np.pi * upper * (upper_head - lower_head) / resistance


def _circuit(first, second, feedback, collector, emitter, gain):
    base, load = 12 * second / (first + second), gain * (emitter + 9)
    mixed = (base + 0.74) * load + 11.35 * feedback + 0.74 * feedback * load / collector
    return mixed / (load + feedback)


def _piston(mass, area, volume, spring, pressure, ambient, gas):
    force, work = pressure * area + 19.62 * mass - spring * volume / area, pressure * volume / gas
    filled = area / (2 * spring) * (np.sqrt(force**2 + 4 * spring * work * ambient) - force)
    return 2 * np.pi * np.sqrt(mass / (spring + area**2 * work * ambient / filled**2))


# The wing's weight is a product of these, of the area, plus the paint.
_WING = [
    ((220, 300), lambda fuel: fuel**0.0035),
    ((6, 10), lambda aspect: aspect**0.6),
    ((-10, 10), lambda sweep: np.cos(np.radians(sweep)) ** -0.9),
    ((16, 45), lambda pressure: pressure**0.006),
    ((0.5, 1), lambda taper: taper**0.04),
    ((0.08, 0.18), lambda thickness: (100 * thickness) ** -0.3),
    ((2.5, 6), lambda load: load**0.49),
    ((1700, 2500), lambda gross: gross**0.49),
]


def _wing():
    def f(x, area):
        factors = [factor(column) for (_, factor), column in zip(_WING, x.T, strict=False)]
        return 0.036 * area**0.758 * np.prod(factors, axis=0) + area * x[:, -1]

    rules = [(_gauss(*ends, 40), factor) for ends, factor in _WING]
    mean = np.prod([weights @ factor(nodes) for (nodes, weights), factor in rules])
    return Problem(
        f,
        _box([ends for ends, _ in _WING] + [(0.025, 0.08)]),
        stats.uniform(150, 50),
        lambda area: 0.036 * area**0.758 * mean + 0.0525 * area,
    )


_G_WEIGHTS = np.array([1, 4.5, 9, 99, 99, 99, 99])

STANDARD = {
    "Ishigami": Problem(
        lambda x, t: np.sin(t) * (1 + 0.1 * x[:, 1] ** 4) + 7 * np.sin(x[:, 0]) ** 2,
        _box([(-np.pi, np.pi)] * 2),
        stats.uniform(-np.pi, 2 * np.pi),
        lambda t: np.sin(t) * (1 + 0.1 * np.pi**4 / 5) + 3.5,
    ),
    "borehole": _by_tensor_rule(
        _borehole,
        [
            (100, 5e4),
            (63070, 115600),
            (990, 1110),
            (63.1, 116),
            (700, 820),
            (1120, 1680),
            (9855, 12045),
        ],
        (0.05, 0.15),
        [120, 7, 1, 7, 1, 7, 6],
    ),
    "wing weight": _wing(),
    "OTL circuit": _by_tensor_rule(
        _circuit,
        [(25, 70), (0.5, 3), (1.2, 2.5), (0.25, 1.2), (50, 300)],
        (50, 150),
        [10, 6, 10, 6, 16],
    ),
    "piston": _by_tensor_rule(
        _piston,
        [(0.005, 0.02), (0.002, 0.01), (1000, 5000), (9e4, 11e4), (290, 296), (340, 360)],
        (30, 60),
        [18, 18, 16, 5, 3, 3],
    ),
    "Sobol g": Problem(
        lambda x, t: (
            abs(4 * t - 2) * ((abs(4 * x - 2) + _G_WEIGHTS) / (1 + _G_WEIGHTS)).prod(axis=1)
        ),
        [stats.uniform()] * 7,
        stats.uniform(),
        lambda t: abs(4 * t - 2),
    ),
    "Friedman": Problem(
        lambda x, t: (
            10 * np.sin(np.pi * t * x[:, 0]) + 20 * (x[:, 1] - 0.5) ** 2 + x[:, 2:4] @ [10, 5]
        ),
        [stats.uniform()] * 9,
        stats.uniform(),
        lambda t: 10 * (1 - np.cos(np.pi * t)) / (np.pi * t) + 20 / 12 + 7.5,
    ),
}
