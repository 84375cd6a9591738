"""Smooth parts that end in a known rule. Each has (parts, rule, x_dist, theta_dist)."""

import numpy as np
from scipy import stats

from benchmarks.problems.applications import gumbel, lognormal
from benchmarks.problems.formulas import between


def failure_modes(x, thickness):
    """The loads at which a tube yields, buckles as a column, and crumples."""
    strength, modulus, length, radius, dent = x.T
    area = 2 * np.pi * radius * thickness
    column = np.pi**2 * modulus * area * radius**2 / (2 * length**2)
    crumpling = 0.6 * modulus * thickness / radius * area / (1 + 25 * np.sqrt(dent / thickness))
    return np.column_stack([strength * area, column, crumpling]) / 1e3


def weakest(loads, x, thickness):
    return loads.min(axis=1)


def two_prices(x, volatility):
    """Of two assets after a year, whose volatility and rate of interest are uncertain too."""
    first, second, rate, surprise = x.T
    spread = volatility * surprise
    shocks = np.array([first, 0.6 * first + 0.8 * second])
    return 100 * np.exp(rate - spread**2 / 2 + spread * shocks).T


def knock_out(prices, x, volatility):
    """A call on the first asset, which lapses if the second falls below 90."""
    return np.exp(-x[:, 2]) * np.maximum(prices[:, 0] - 100, 0) * (prices[:, 1] > 90)


def river_stage(x, widening):
    """Manning's depth, plus the level of the bed."""
    flow, roughness, bed, fall = x.T
    return bed + (flow * roughness / (300 * (1 + widening) * np.sqrt(fall))) ** 0.6


def flood_damage(stage, x, widening):
    """A fixed loss once the dyke is topped, and then one that grows to a cap."""
    return np.where(stage > 52.6, 1 + np.minimum(stage - 52.6, 1.5), 0)


RULES = {
    "weakest of three modes": (
        failure_modes,
        weakest,
        [
            lognormal(350, 0.1),
            lognormal(2e5, 0.05),
            between(2200, 3200),
            stats.norm(50, 1),
            lognormal(0.05, 0.5),
        ],
        between(0.4, 2),
    ),
    "knock-out option": (
        two_prices,
        knock_out,
        [stats.norm(), stats.norm(), stats.norm(0.03, 0.01), lognormal(1, 0.2)],
        between(0.1, 0.5),
    ),
    "flood damage": (
        river_stage,
        flood_damage,
        [gumbel(1300, 250), lognormal(0.033, 0.2), between(49, 51), lognormal(1e-3, 0.15)],
        between(0, 1),
    ),
}
