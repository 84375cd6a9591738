"""Stochastic simulators. Defaults were developed on these."""

import numpy as np
from scipy import fft, special, stats

import condquad as cq
from benchmarks.problems.formulas import between
from benchmarks.problems.reference import Problem


def _asian_call(z, strike):
    """On the arithmetic mean over a year, from a spot of 100 with a volatility of 0.3."""
    steps = z.shape[2]
    path = 100 * np.exp(np.cumsum(0.3 * z[:, 0] / np.sqrt(steps) - 0.045 / steps, axis=1))
    return np.maximum(path.mean(axis=1) - strike, 0)


def _queue(z, load):
    """The mean wait of the first customers of an M/M/1 queue that starts empty."""
    gaps, services = -special.log_ndtr(-z.swapaxes(0, 1))
    walk = np.cumsum(load[:, None] * services - gaps, axis=1)
    return (walk - np.minimum.accumulate(np.minimum(walk, 0), axis=1)).mean(axis=1)


def _with_draws(f, shape, theta_dist):
    """The truth is from Sobol points on the draws' cosine coefficients, the slowest first."""

    def truth(thetas):
        uniforms = stats.qmc.Sobol(np.prod(shape), rng=0).random(2**14) + 2.0**-31
        z = fft.idct(special.ndtri(uniforms).reshape(-1, *shape[::-1]).swapaxes(1, 2), norm="ortho")
        return np.array([f(z, np.full(len(z), theta)).mean() for theta in thetas])

    return Problem(f, cq.Draws(shape), theta_dist, truth)


def _attack_rate(reproduction, binomial):
    """The share ever infected in 40 days of a chain-binomial epidemic from 3 cases in 1,000."""
    susceptible = np.full(len(reproduction), 997)
    infected = 1000 - susceptible
    for _ in range(40):
        new = binomial(susceptible, -np.expm1(-0.3 * reproduction * infected / 1000))
        infected = infected + new - binomial(infected, 0.3)
        susceptible = susceptible - new
    return 1 - susceptible / 1000


def _outbreak(z, reproduction):
    uniforms = iter(special.ndtr(z).T.reshape(-1, len(z)))
    return _attack_rate(reproduction, lambda n, p: stats.binom.ppf(next(uniforms), n, p))


def _mean_outbreak(thetas):
    binomial = np.random.default_rng(0).binomial
    return np.array([_attack_rate(np.full(2**15, theta), binomial).mean() for theta in thetas])


STOCHASTIC = {
    "asian call": _with_draws(_asian_call, (1, 64), between(80, 130)),
    "queue": _with_draws(_queue, (2, 100), between(0.3, 0.95)),
    "outbreak": Problem(_outbreak, cq.Draws((2, 40)), between(0.8, 3), _mean_outbreak),
}
