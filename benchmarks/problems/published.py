"""Test functions from the literature, with one input as θ.

Most are in the Virtual Library of Simulation Experiments (Surjanovic and Bingham), which gives each
one's source. The oscillators are from Bucher and Bourgund (1990) and De Stefano and Der Kiureghian
(1990). Some ranges and constants are adapted.
"""

import numpy as np
from scipy import stats

from benchmarks.problems.formulas import around, between, collect, formula

NORMAL = stats.norm()
UNIT = stats.uniform()


@formula(
    between(1, 4),
    stats.norm(4e4, 2e3),
    stats.norm(2.9e7, 1.45e6),
    stats.norm(500, 100),
    stats.norm(1000, 100),
    between(2, 4),
)
def cantilever(width, strength, modulus, sideways, downward, thickness):
    return (
        4e6 / (modulus * width * thickness) * np.hypot(downward / thickness**2, sideways / width**2)
    )


@formula(
    between(5, 15), around(5, 0.1), stats.norm(2000, 400), stats.norm(500, 100), between(15, 25)
)
def short_column(width, strength, moment, force, depth):
    return (
        1 - 4 * moment / (width * depth**2 * strength) - (force / (width * depth * strength)) ** 2
    )


@formula(
    between(250, 400),
    around(400, 0.087),
    stats.norm(5e5, 5e4),
    *[stats.gumbel_r(5.6e5, 7e4)] * 2,
    around(20, 0.1),
    around(300, 0.017),
    stats.norm(30, 10),
    stats.weibull_min(60, scale=2.12e5),
)
def steel_column(breadth, strength, dead, first, second, thickness, height, bow, modulus):
    load = dead + first + second
    euler = np.pi**2 * modulus * breadth * thickness * height**2 / (2 * 7500**2)
    area = breadth * thickness
    return strength - load * (1 / (2 * area) + bow * euler / (area * height * (euler - load)))


_SPREADS = np.log([1.2, 1.1, 1.3, 1.4, 1.15, 1.5, 1.5])
_POWERS = np.array([2, 1, 1, 1, 1, 1, 1])


@formula(
    between(0.3, 0.9),
    *[around(1, spread) for spread in _SPREADS],
    between(0.1, 0.2),
    exact=lambda clear: (
        -clear * np.exp(np.sum((_POWERS * _SPREADS) ** 2) / 2) * (0.85**2 + 0.01 / 12)
    ),
)
def sulphur_forcing(clear, transmission, scattering, backward, humid, source, share, life, albedo):
    return (
        -clear
        * transmission**2
        * (1 - albedo) ** 2
        * scattering
        * backward
        * humid
        * source
        * share
        * life
    )


@formula(between(0, 2 * np.pi), *[between(0, 2 * np.pi)] * 2, *[UNIT] * 4)
def robot_arm(first, second, third, *lengths):
    angles = (0, first, first + second, first + second + third)
    return np.abs(sum(size * np.exp(1j * at) for size, at in zip(lengths, angles, strict=True)))


@formula(UNIT, *[UNIT] * 7)
def dette_pepelyshev_8(a, b, c, *rest):
    sums = c + np.cumsum(rest, axis=0)
    tail = np.arange(4, 9) @ np.log1p(sums)
    return (
        4 * (a - 2 + 8 * b - 8 * b**2) ** 2
        + (3 - 4 * b) ** 2
        + 16 * np.sqrt(c + 1) * (2 * c - 1) ** 2
        + tail
    )


@formula(UNIT, UNIT, UNIT)
def dette_pepelyshev_exponential(a, b, c):
    return 100 * (np.exp(-2 / a**1.75) + np.exp(-2 / b**1.5) + np.exp(-2 / c**1.25))


@formula(UNIT, UNIT)
def franke(a, b):
    a = 9 * a
    b = 9 * b
    peaks = 0.75 * np.exp(-((a - 2) ** 2 + (b - 2) ** 2) / 4) + 0.5 * np.exp(
        -((a - 7) ** 2 + (b - 3) ** 2) / 4
    )
    return (
        peaks
        + 0.75 * np.exp(-((a + 1) ** 2) / 49 - (b + 1) / 10)
        - 0.2 * np.exp(-((a - 4) ** 2) - (b - 7) ** 2)
    )


@formula(UNIT, UNIT)
def currin(a, b):
    return (
        -np.expm1(-1 / (2 * b))
        * np.polyval([2300, 1900, 2092, 60], a)
        / np.polyval([100, 500, 4, 20], a)
    )


@formula(UNIT, UNIT, UNIT, UNIT)
def park(a, b, c, d):
    return (np.sqrt(a**2 + (b + c**2) * d) - a) / 2 + (a + 3 * d) * np.exp(1 + np.sin(c))


@formula(UNIT, *[UNIT] * 5)
def gramacy_lee_6(b, a, c, d, *_):
    return np.exp(np.sin((0.9 * (a + 0.48)) ** 10)) + b * c + d


@formula(between(-0.5, 0.5), *[between(-0.5, 0.5)] * 19, size=2**19)
def welch(first, *rest):
    x = (None, first, *rest)
    slopes = {
        2: 0.05,
        3: 0.08,
        5: 1,
        6: -0.03,
        7: 0.03,
        9: -0.09,
        10: -0.01,
        11: -0.07,
        14: -0.04,
        15: 0.06,
        17: -0.01,
        18: -0.03,
        19: -5,
    }
    curved = 5 * x[12] / (1 + x[1]) + 5 * (x[4] - x[20]) ** 2 + 40 * x[19] ** 3 + 0.25 * x[13] ** 2
    return curved + sum(slope * x[j] for j, slope in slopes.items())


@formula(
    between(0.5, 3),
    between(7, 13),
    between(0.02, 0.12),
    between(0.01, 3),
    between(30.01, 30.295),
    between(35, 60),
)
def chemical_spill(place, mass, diffusion, second, when, time):
    def spread(distance, age):
        return np.exp(-(distance**2) / (4 * diffusion * age)) / np.sqrt(diffusion * age)

    return mass * (spread(place, time) + spread(place - second, time - when))


@formula(UNIT, *[UNIT] * 5)
def hartmann_6(*x):
    widths = [
        [10, 3, 17, 3.5, 1.7, 8],
        [0.05, 10, 17, 0.1, 8, 14],
        [3, 3.5, 1.7, 10, 17, 8],
        [17, 8, 0.05, 10, 0.1, 14],
    ]
    centres = [
        [1312, 1696, 5569, 124, 8283, 5886],
        [2329, 4135, 8307, 3736, 1004, 9991],
        [2348, 1451, 3522, 2883, 3047, 6650],
        [4047, 8828, 8732, 5743, 1091, 381],
    ]
    return -sum(
        height * np.exp(-sum(w * (u - c / 1e4) ** 2 for w, c, u in zip(*well, x, strict=True)))
        for height, *well in zip((1, 1.2, 3, 3.2), widths, centres, strict=True)
    )


@formula(between(-5, 10), between(0, 15))
def branin(a, b):
    return (
        (b - 5.1 * a**2 / (4 * np.pi**2) + 5 * a / np.pi - 6) ** 2
        + 10 * (1 - 1 / (8 * np.pi)) * np.cos(a)
        + 10
    )


@formula(between(-5, 5), *[between(-5, 5)] * 4)
def ackley(*x):
    radius = np.sqrt(sum(u**2 for u in x) / 5)
    return (
        20 + np.e - 20 * np.exp(-0.2 * radius) - np.exp(sum(np.cos(2 * np.pi * u) for u in x) / 5)
    )


@formula(between(0, np.pi), *[between(0, np.pi)] * 4)
def michalewicz(*x):
    return -sum(np.sin(u) * np.sin(j * u**2 / np.pi) ** 20 for j, u in enumerate(x, 1))


@formula(between(-10, 10), *[between(-10, 10)] * 5)
def levy(*x):
    *others, last = (1 + (u - 1) / 4 for u in x)
    middle = sum((w - 1) ** 2 * (1 + 10 * np.sin(np.pi * w + 1) ** 2) for w in others)
    return (
        np.sin(np.pi * others[0]) ** 2
        + middle
        + (last - 1) ** 2 * (1 + np.sin(2 * np.pi * last) ** 2)
    )


@formula(UNIT, *[UNIT] * 5)
def morokoff_caflisch(first, *rest):
    return (7 / 6) ** 6 * (first * np.prod(rest, axis=0)) ** (1 / 6)


@formula(UNIT, *[UNIT] * 4)
def roos_arnold(first, *rest):
    return np.abs(4 * first - 2) * np.prod(np.abs(4 * np.array(rest) - 2), axis=0)


@formula(UNIT, *[UNIT] * 3)
def zhou(*x):
    return sum(np.exp(-sum(50 * (u - centre) ** 2 for u in x)) for centre in (1 / 3, 2 / 3))


@formula(between(0.5, 1.5), *[NORMAL] * 6)
def keister(scale, *x):
    return np.cos(scale * np.sqrt(sum(u**2 for u in x) / 2))


@formula(
    between(0.5, 1.5),
    stats.norm(1, 0.05),
    stats.norm(1, 0.1),
    stats.norm(0.1, 0.01),
    stats.norm(0.5, 0.05),
    stats.norm(1, 0.2),
)
def undamped_oscillator(duration, mass, first, second, limit, force):
    rate = np.sqrt((first + second) / mass)
    return 3 * limit - np.abs(2 * force / (mass * rate**2) * np.sin(rate * duration / 2))


@formula(
    between(0.005, 0.02),
    around(1.5, 0.1),
    around(1, 0.2),
    around(0.01, 0.2),
    around(0.05, 0.39),
    around(0.02, 0.47),
    around(100, 0.1),
)
def two_mass_oscillator(light, heavy, spring, soft, damping, lesser, intensity):
    main = np.sqrt(spring / heavy)
    second = np.sqrt(soft / light)
    rate = (main + second) / 2
    mean = (damping + lesser) / 2
    detuning = (main - second) / rate
    coupling = (
        mean * lesser / (damping * lesser * (4 * mean**2 + detuning**2) + light / heavy * mean**2)
    )
    drive = (damping * main**3 + lesser * second**3) * main / (4 * mean * rate**4)
    return 3 * soft * np.sqrt(np.pi * intensity / (4 * lesser * second**3) * coupling * drive)


@formula(UNIT, *[UNIT] * 9)
def linkletter_sine(a, b, *_):
    return np.sin(a) + np.sin(5 * b)


PROBLEMS = collect(globals())
