"""Small probabilities, P(f(X) < 0): classic limit states of structural reliability."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Any

import numpy as np
from scipy import special, stats

_GRID = np.linspace(-9, 9, 3601)


@dataclass(frozen=True)
class LimitState:
    f: Callable
    x_dist: list
    budget: int
    truth: Any  # as stated, to about 1%; with a theta_dist, one for each of `thetas`
    theta_dist: Any = None
    thetas: tuple = (None,)

    def in_scores(self):
        """f of standard normal scores, and of θ if there is one."""
        tails = special.ndtr(-np.abs(_GRID))
        tables = [np.where(_GRID < 0, d.ppf(tails), d.isf(tails)) for d in self.x_dist]

        def g(u, theta=None):
            x = np.column_stack(list(map(np.interp, u.T, [_GRID] * len(tables), tables)))
            return self.f(x) if theta is None else self.f(x, np.broadcast_to(theta, len(u)))

        return g


def lognormal(mean, std):
    variance = np.log1p((std / mean) ** 2)
    return stats.lognorm(np.sqrt(variance), scale=mean / np.exp(variance / 2))


def gumbel(mean, std):
    scale = std / stats.gumbel_r.std()
    return stats.gumbel_r(mean - scale * np.euler_gamma, scale)


def four_branches(x):
    total, gap = x.sum(axis=1), x[:, 0] - x[:, 1]
    return np.minimum(4.5 + gap**2 / 10 - abs(total) / 2**0.5, 4.5 * 2**0.5 - abs(gap))


def rippled(x):
    a, b = (x + 1.5).T
    return 2 + np.sin(2.5 * a) - (a**2 + 4) * b / 20


def oscillator(x, force=0.45):
    """Undamped, under a rectangular pulse."""
    mass, spring, other, yields_at, factor, duration = x.T
    frequency = np.sqrt((spring + other) / mass)
    swing = 2 * force * factor / (spring + other) * np.sin(frequency * duration / 2)
    return 3 * yields_at - abs(swing)


def shaft(x):
    strength, diameter, force, span, torque = x.T
    return strength - 32 * np.hypot(force * span / 4, torque) / (np.pi * diameter**3)


def truss(x):
    """The sag of 23 bars at mid-span, by virtual work, against a limit of 14 cm."""
    loads = x[:, 4:7] + x[:, :6:-1]  # in symmetric pairs
    of_chords = loads @ [36, 100, 140] / (x[:, 0] * x[:, 2])
    of_braces = 8**0.5 * (loads @ [1, 3, 5]) / (x[:, 1] * x[:, 3])
    return 0.14 - of_chords - of_braces


def thirty_inputs(x):
    load = np.logaddexp(0, x @ 0.8 ** np.arange(30) / 3)
    return 2.6 - load * (1 + np.tanh(x[:, 0] * x[:, 5]) / 10)


_Z = [stats.norm()]
_PULSE = list(map(stats.norm, [1, 1, 0.1, 0.5, 1, 1], [0.05, 0.1, 0.01, 0.05, 1 / 6, 0.2]))
_SHAFT = [stats.uniform(70, 10), stats.norm(39, 0.1), gumbel(1500, 350), stats.norm(400, 0.1)]
_BARS = [lognormal(mean, mean / 10) for mean in (2.1e11, 2.1e11, 2e-3, 1e-3)]
_CURVE = {0.52: 4.36e-7, 0.6: 9.07e-6, 0.75: 4.97e-4, 1.0: 0.0209, 1.28: 0.155}

CLASSICS = {
    "four branches": LimitState(four_branches, _Z * 2, 64, 1.11e-5),
    "rippled": LimitState(rippled, _Z * 2, 48, 0.031),
    "oscillator": LimitState(oscillator, _PULSE, 64, 1.52e-8),
    "shaft": LimitState(shaft, [*_SHAFT, stats.norm(250e3, 35e3)], 48, 7.69e-4),
    "truss": LimitState(truss, _BARS + [gumbel(5e4, 7.5e3)] * 6, 96, 3.28e-5),
    "thirty inputs": LimitState(thirty_inputs, _Z * 30, 192, 1.57e-5),
    "fragility": LimitState(
        oscillator, _PULSE, 128, tuple(_CURVE.values()), stats.uniform(0.5, 0.8), tuple(_CURVE)
    ),
}


def _as_scipy(marginal):
    """The family with this mean and std that also has these quantiles."""
    mean, std = marginal.getMean()[0], marginal.getStandardDeviation()[0]
    levels = [1e-4, 0.3, 1 - 1e-4]
    wanted = [marginal.computeQuantile(level)[0] for level in levels]
    families = [stats.norm(mean, std), gumbel(mean, std), stats.expon(mean - std, std)]
    families.append(stats.uniform(mean - 3**0.5 * std, 12**0.5 * std))
    families += [lognormal(mean, std)] if mean > 0 else []
    return next(d for d in families if np.allclose(d.ppf(levels), wanted, 0, 1e-4 * std))


def _margin(event, x):
    return np.array(event.getFunction()(np.ascontiguousarray(x)))[:, 0] - event.getThreshold()


def _rp110(x):
    a, b = x.T
    first = np.where(a <= 3.5, 0.85 - a / 10, 4 - a)
    return np.minimum(first, np.where(b <= 2, 2.3 - b, 0.5 - b / 10))


def _rp77(x):
    a, b, c = x.T
    return np.where(c <= 5, a - b - c, c - b)


_UNPARSED = {"RP77": _rp77, "RP110": _rp110}  # OpenTURNS 1.28 cannot read the package's formulas


@cache
def public():
    """The reliability problems of the package otbenchmark, whose inputs are independent."""
    import openturns as ot

    ot.Log.Show(ot.Log.NONE)
    ot.ComposedDistribution = ot.JointDistribution  # the name that otbenchmark still uses
    import otbenchmark

    found = {}
    for problem in otbenchmark.ReliabilityBenchmarkProblemList():
        event = problem.getEvent()
        joint = event.getAntecedent().getDistribution()
        x_dist = [_as_scipy(joint.getMarginal(j)) for j in range(joint.getDimension())]
        f = _UNPARSED.get(problem.getName(), partial(_margin, event))
        found[problem.getName()] = LimitState(f, x_dist, 128, problem.getProbability())
    # A plane five stds out, for which the package states a sampled figure that is 2% higher.
    found["RP107"] = replace(found["RP107"], truth=stats.norm.sf(5))
    return found
