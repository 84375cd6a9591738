"""Random calibrations whose observations have the errors that real records have.

Each simulator maps standard normal inputs, (n, d), to a positive record of 80 values.
"""

import numpy as np
from scipy import special

TIME = np.linspace(0.05, 1, 80)
RAIN = np.random.default_rng(0).gamma(0.4, 5, len(TIME))


def _lognormal(u, medians, spreads):
    return (np.multiply(medians, np.exp(u * spreads))).T[..., None]


def washout(u):
    fast, slow, share = _lognormal(u, [9, 1.2, 1], 0.3)
    return 10 * (share * np.exp(-fast * TIME) + np.exp(-slow * TIME))


def growth(u):
    rate, middle, size = _lognormal(u, [10, 0.45, 100], 0.25)
    return size * special.expit(rate * (TIME - middle))


def ringing(u):
    beat, damping, push, rest = _lognormal(u, [14, 2, 1, 3], [0.08, 0.3, 0.2, 0.1])
    return rest + push * np.exp(-damping * TIME) * np.sin(beat * TIME)


def two_stores(u):
    kept, quick = special.expit(0.5 * u[:, :2] + [0.5, 0]).T
    leaks = special.expit(0.4 * u[:, 2:4] + [-0.3, -2.8]).T
    stores, flows = np.array([0 * kept, 8 * np.exp(0.3 * u[:, 4])]), []
    for rain in RAIN:
        stores += rain * kept * np.array([quick, 1 - quick])
        flows.append((leaks * stores).sum(axis=0))
        stores *= 1 - leaks
    return np.transpose(flows)


def aquifer(u):
    """Heads along a strip, whose log conductivity is a sum of 24 waves."""
    waves = np.arange(24)
    resistance = np.exp(-0.7 * (u / (1 + waves)) @ np.cos(np.pi * np.outer(waves, TIME)))
    return 1 + np.cumsum(resistance * (1.5 - TIME), axis=1) / 8


INPUTS = {washout: 3, growth: 3, ringing: 4, two_stores: 5, aquifer: 24}
ERRORS = ("white", "serial", "proportional", "serial and proportional", "misfit")


class Problem:
    """The actual inputs are drawn from the prior. In two of five the noise's std is given."""

    def __init__(self, seed):
        rng = np.random.default_rng(seed)
        self.seed, self.f, self.errors = seed, list(INPUTS)[seed % 5], ERRORS[seed // 5 % 5]
        self.actual = rng.standard_normal(INPUTS[self.f])
        self.runs = min(16 * len(self.actual), 240)
        (clean,) = self.f(self.actual[None])
        std = np.full(len(TIME), 0.06 * clean.std())
        if "proportional" in self.errors:
            std *= 0.15 + clean / clean.mean()
        lags = np.abs(np.subtract.outer(np.arange(len(TIME)), np.arange(len(TIME))))
        shape = (rng.uniform(0.6, 0.9) if "serial" in self.errors else 0.0) ** lags
        if self.errors == "misfit":
            shape += np.exp(-((lags / 10) ** 2) / 2)
        self.cov = np.outer(std, std) * shape
        self.observed = rng.multivariate_normal(clean, self.cov, method="cholesky")
        self.noise = std if rng.random() < 0.4 else None

    def oracle_std(self):
        """The posterior's stds given the errors' covariance, with f linear about the truth."""
        steps = 1e-4 * np.eye(len(self.actual))
        slopes = (self.f(self.actual + steps) - self.f(self.actual - steps)) / 2e-4
        precision = np.eye(len(steps)) + slopes @ np.linalg.solve(self.cov, slopes.T)
        return np.sqrt(np.diag(np.linalg.inv(precision)))
