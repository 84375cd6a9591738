"""Simulators to calibrate, each with a prior and observations from known inputs."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import special, stats


@dataclass(frozen=True)
class Inverse:
    f: Callable  # (n, d) to (n, k)
    prior: list
    actual: tuple
    noise: float
    budget: int

    @property
    def observed(self):
        (clean,) = self.f(np.array([self.actual], float))
        return clean + self.noise * np.random.default_rng(0).standard_normal(clean.size)

    def inputs(self, scores):
        chances = special.ndtr(np.clip(scores, -8, 8)).T
        return np.transpose([d.ppf(u) for d, u in zip(self.prior, chances, strict=True)])

    def log_likelihood(self, scores):
        """Of the prior's normal scores. A solver that diverges fits nothing."""
        with np.errstate(all="ignore"):
            logs = stats.norm.logpdf(self.observed, self.f(self.inputs(scores)), self.noise)
        return np.fmax(logs.sum(axis=1), -1e30)

    def exact(self, size=8000):
        """Draws and the log evidence, by sequential Monte Carlo on f itself."""
        rng = np.random.default_rng(0)
        scores = rng.standard_normal((size, len(self.prior)))
        logs = self.log_likelihood(scores)
        left, evidence, length = 1.0, 0.0, 0.5
        while left > 0:
            rise = left
            while size * (special.softmax(rise * logs) ** 2).sum() > 1 / 0.6:
                rise *= 0.8
            left -= rise
            evidence += special.logsumexp(rise * logs) - np.log(size)
            picks = rng.choice(size, size, p=special.softmax(rise * logs))
            scores, logs = scores[picks], logs[picks]
            for _ in range(20):
                jumps = rng.permutation(scores) - rng.permutation(scores)
                trial = scores + length * rng.lognormal(0, 0.7, (size, 1)) * jumps
                theirs = self.log_likelihood(trial)
                gain = (1 - left) * (theirs - logs) + (scores**2 - trial**2).sum(axis=1) / 2
                moved = gain > -rng.exponential(size=size)
                scores[moved], logs[moved] = trial[moved], theirs[moved]
                length *= np.exp(moved.mean() - 0.3)
        return self.inputs(scores), evidence


def runge_kutta(slope, state, times, steps):
    """The states at 1, 2, ..., (times, states, n)."""
    path = []
    for _ in range(times):
        for _ in range(steps):
            first = slope(state) / steps
            second = slope(state + first / 2) / steps
            third = slope(state + second / 2) / steps
            state = state + (first + 2 * second + 2 * third + slope(state + third) / steps) / 6
        path.append(state)
    return np.array(path)


def school(x):
    """An SIR epidemic among 763 pupils, over 14 days."""
    contacts, recovery, first = x.T

    def slope(state):
        infections = contacts * state.prod(axis=0) / 763
        return np.array([-infections, infections - recovery * state[1]])

    return runge_kutta(slope, np.array([763 - first, first]), 14, 3)[:, 1].T


def predators(x):
    """Lotka–Volterra in logarithms, over 12 years."""
    birth, hunting, death, feeding = x.T[:4]

    def slope(state):
        prey, hunters = np.exp(np.minimum(state, 8))
        return np.array([birth - hunting * hunters, feeding * prey - death])

    return runge_kutta(slope, np.log(x.T[4:]), 12, 4).reshape(24, -1).T


def spill(x):
    """Two spills into a channel, measured at 3 places and 6 times."""
    mass, diffusion, place, delay = x.T[..., None]
    where, when = np.tile([0, 1, 2.5], 6), np.repeat([15, 30, 35, 40, 50, 60], 3)

    def plume(distance, age):
        spread = diffusion * np.maximum(age, 1e-9)
        return (age > 0) * mass * np.exp(-(distance**2) / (4 * spread)) / np.sqrt(spread)

    return plume(where, when) + plume(where - place, when - delay)


def dose(x):
    """A drug in the blood. Its two rates can swap, which gives two modes."""
    uptake, removal, volume = x.T[..., None]
    hours = np.array([0.5, 1, 2, 3, 5, 7, 9, 12])
    shape = hours * np.exp(-removal * hours) * special.exprel((removal - uptake) * hours)
    return 100 * uptake / volume * shape


def well(x):
    """The borehole function at three heads, which fix two combinations of its eight inputs."""
    radius, reach, upper, head, lower, back, length, conductivity = x.T[..., None]
    resistance = np.log(reach / radius) * (1 + upper / lower)
    resistance = resistance + 2 * length * upper / (radius**2 * conductivity)
    return 2 * np.pi * upper * (head - back + np.array([-150, 0, 150])) / resistance


def lognormals(spread, *medians):
    return [stats.lognorm(spread, scale=median) for median in medians]


def uniforms(*ranges):
    return [stats.uniform(low, high - low) for low, high in ranges]


_WELL = uniforms((63070, 115600), (990, 1110), (63.1, 116), (700, 820), (1120, 1680), (9855, 12045))
PROBLEMS = {
    "school": Inverse(
        school, lognormals(0.4, 1.5, 0.4) + lognormals(0.7, 2), (1.7, 0.46, 0.9), 15, 32
    ),
    "spill": Inverse(
        spill,
        uniforms((7, 13), (0.02, 0.12), (0.01, 3), (30.01, 30.295)),
        (10, 0.07, 1.505, 30.15),
        0.1,
        48,
    ),
    "dose": Inverse(dose, lognormals(0.7, 0.6, 0.45, 16), (0.9, 0.3, 25), 0.06, 48),
    "well": Inverse(
        well,
        [stats.norm(0.1, 0.016), *lognormals(1, 2230), *_WELL],
        (0.12, 2000, 9e4, 1080, 90, 740, 1300, 11000),
        1.0,
        48,
    ),
    "predators": Inverse(
        predators,
        lognormals(0.3, 0.6, 0.03, 0.7, 0.028, 30, 5),
        (0.55, 0.028, 0.8, 0.024, 34, 5.9),
        0.25,
        96,
    ),
}


def cooling(x):
    """A temperature at three times."""
    return x["start"][:, None] * np.exp(-np.outer(x["rate"], [0.5, 1, 2]))


def growth(x):
    """The logarithm of a population that grows by fits and starts, so its noise is correlated."""
    shocks = np.array([np.random.default_rng(seed).normal(0, 0.1, 3) for seed in x["seed"]])
    return np.log(x["start"])[:, None] + np.cumsum(x["rate"][:, None] + shocks, axis=1)


SMALL_PRIOR = {"start": stats.lognorm(0.3, scale=2), "rate": stats.lognorm(0.4, scale=0.7)}
