"""Reference problems with exact answers: I(theta) = E[f(X, theta)], X ~ x_dist(theta).

Each problem is written as a user would pose it, with SciPy distributions and a
plain function, and does not import the library. Scalar quantities are arrays of
shape (n,), vector quantities of shape (n, d).
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import integrate, stats


@dataclass(frozen=True)
class Problem:
    f: Callable[[np.ndarray, np.ndarray], np.ndarray]
    x_dist: Any  # a distribution, a list of independent ones, or a function of one theta
    theta_dist: Any  # a distribution, or a list of independent ones
    truth: Callable[[np.ndarray], np.ndarray]


def mean_by_quantiles(g, dist, n=40_001):
    """E[g(X)] for scalar X, by the trapezoid rule over normal scores."""
    z = np.linspace(-7.5, 7.5, n)
    x = np.where(z < 0, dist.ppf(stats.norm.cdf(z)), dist.isf(stats.norm.sf(z)))
    return integrate.trapezoid(g(x) * stats.norm.pdf(z), z)


# Prior sensitivity of a Bayesian linear regression. theta holds the prior
# variances of the d weights, X is a posterior draw, f its squared length.
def linear(d: int) -> Problem:
    rng = np.random.default_rng(d)
    design = np.column_stack([rng.uniform(-1, 1, (5, d - 1)), np.ones(5)])
    response = design @ rng.normal(size=d) + rng.normal(size=5)

    def moments(theta):
        cov = np.linalg.inv(np.diag(1 / theta) + design.T @ design)
        return cov @ design.T @ response, (cov + cov.T) / 2

    def truth(thetas):
        return np.array([m @ m + np.trace(c) for m, c in map(moments, thetas)])

    return Problem(
        f=lambda x, theta: (x**2).sum(axis=1),
        x_dist=lambda theta: stats.multivariate_normal(*moments(theta)),
        theta_dist=[stats.uniform(1, 2)] * d,
        truth=truth,
    )


# Expected peak of an epidemic. X is the infection rate, theta its believed mode.
def peak_infections(rate):
    population, recovery = 1e5, 0.05
    susceptible = np.full_like(rate, population - 50.0)
    infected = np.full_like(rate, 50.0)
    peak = infected.copy()
    for _ in range(149):
        new = np.minimum(rate * infected / population, 1.0) * susceptible
        susceptible, infected = susceptible - new, infected + new - recovery * infected
        peak = np.maximum(peak, infected)
    return peak


def sir() -> Problem:
    def belief(theta):
        return stats.gamma(1 + 10 * theta, scale=0.1)

    def truth(thetas):
        return np.array([mean_by_quantiles(peak_infections, belief(t), 8001) for t in thetas])

    return Problem(lambda x, theta: peak_infections(x), belief, stats.uniform(0.1, 0.7), truth)


# Loss on a butterfly option when the price is shocked. theta is the price after
# one year, X the price after two. The payoff has kinks.
VOLATILITY = 0.3
_LEGS = ((50.0, 1.0), (100.0, -2.0), (150.0, 1.0))


def _price_after_a_year(price):
    return stats.lognorm(VOLATILITY, scale=price * np.exp(-(VOLATILITY**2) / 2))


def _butterfly_payoff(price):
    return sum(size * np.maximum(price - strike, 0) for strike, size in _LEGS)


def _butterfly_value(price):
    def call(strike):
        d1 = np.log(price / strike) / VOLATILITY + VOLATILITY / 2
        return price * stats.norm.cdf(d1) - strike * stats.norm.cdf(d1 - VOLATILITY)

    return sum(size * call(strike) for strike, size in _LEGS)


def butterfly(shock: float = -0.2, theta_dist: Any = None) -> Problem:
    return Problem(
        f=lambda x, theta: _butterfly_payoff(x) - _butterfly_payoff((1 + shock) * x),
        x_dist=_price_after_a_year,
        theta_dist=stats.uniform(20, 100) if theta_dist is None else theta_dist,
        truth=lambda t: _butterfly_value(t) - _butterfly_value((1 + shock) * t),
    )


# Net benefit of two treatments (Brennan et al. 2007): 19 Gaussian inputs, four
# of them correlated. theta holds inputs 5 and 14, X the other 17. Two outputs.
HEALTH_MEAN = np.array(
    [
        1000,
        0.1,
        5.2,
        400,
        0.7,
        0.3,
        3,
        0.25,
        -0.1,
        0.5,
        1500,
        0.08,
        6.1,
        0.8,
        0.3,
        3,
        0.2,
        -0.1,
        0.5,
    ]
)
HEALTH_SD = np.array(
    [1, 0.02, 1, 200, 0.1, 0.1, 0.5, 0.1, 0.02, 0.2, 1, 0.02, 1, 0.1, 0.05, 1, 0.05, 0.02, 0.2]
)
_correlation = np.eye(19)
_correlation[np.ix_([4, 6, 13, 15], [4, 6, 13, 15])] = 0.6 + 0.4 * np.eye(4)
HEALTH_COV = _correlation * np.outer(HEALTH_SD, HEALTH_SD)


def net_benefit(inputs):
    """(n, 19) inputs to (n, 2) net benefits."""
    p = dict(enumerate(inputs.T, start=1))
    first = 1e4 * (p[5] * p[6] * p[7] + p[8] * p[9] * p[10]) - (p[1] + p[2] * p[3] * p[4])
    second = 1e4 * (p[14] * p[15] * p[16] + p[17] * p[18] * p[19]) - (p[11] + p[12] * p[13] * p[4])
    return np.column_stack([first, second])


def health() -> Problem:
    known = [4, 13]
    rest = [i for i in range(19) if i not in known]
    slope = HEALTH_COV[np.ix_(rest, known)] @ np.linalg.inv(HEALTH_COV[np.ix_(known, known)])
    cov = HEALTH_COV[np.ix_(rest, rest)] - slope @ HEALTH_COV[np.ix_(known, rest)]

    def mean(theta):
        return HEALTH_MEAN[rest] + (theta - HEALTH_MEAN[known]) @ slope.T

    def f(x, theta):
        inputs = np.empty((len(x), 19))
        inputs[:, rest], inputs[:, known] = x, theta
        return net_benefit(inputs)

    # Given theta, the factors of every product are independent, so f commutes with the mean.
    return Problem(
        f=f,
        x_dist=lambda theta: stats.multivariate_normal(mean(theta), cov),
        theta_dist=stats.multivariate_normal(HEALTH_MEAN[known], HEALTH_COV[np.ix_(known, known)]),
        truth=lambda thetas: f(mean(thetas), thetas),
    )


# Response to an oral dose. theta is the dose; X holds a patient's absorption
# rate, clearance and volume. Here f depends on theta and the distribution does not.
def dose() -> Problem:
    medians, spreads = np.array([1.5, 3.0, 30.0]), np.array([0.4, 0.3, 0.2])

    def f(x, theta):
        absorption, clearance, volume = x.T
        elimination = clearance / volume
        curve = (np.exp(-6 * elimination) - np.exp(-6 * absorption)) / (
            1 - elimination / absorption
        )
        level = theta / volume * curve
        return level**2 / (4.0**2 + level**2)

    z, w = np.polynomial.hermite_e.hermegauss(24)
    nodes = np.stack(np.meshgrid(z, z, z, indexing="ij"), axis=-1).reshape(-1, 3)
    weights = np.einsum("i,j,k->ijk", w, w, w).ravel() / w.sum() ** 3
    patients = medians * np.exp(spreads * nodes)
    return Problem(
        f=f,
        x_dist=[stats.lognorm(s, scale=m) for m, s in zip(medians, spreads, strict=True)],
        theta_dist=stats.uniform(20, 480),
        truth=lambda thetas: np.array([weights @ f(patients, t) for t in thetas]),
    )


# Finite smoothness in both arguments, for measuring convergence rates.
def rough() -> Problem:
    return Problem(
        f=lambda x, theta: x**2.5 + theta**2.5,
        x_dist=stats.uniform(),
        theta_dist=stats.uniform(),
        truth=lambda t: 2 / 7 + t**2.5,
    )


# A probability: f jumps, so smoothness is the wrong assumption and the
# intervals have to admit it.
def exceedance() -> Problem:
    return Problem(
        f=lambda x, theta: (x.sum(axis=1) > theta).astype(float),
        x_dist=[stats.norm(), stats.norm()],
        theta_dist=stats.uniform(-1, 3),
        truth=lambda t: stats.norm.sf(t / np.sqrt(2)),
    )


PARAMETRIC = {
    "linear2": linear(2),
    "linear10": linear(10),
    "sir": sir(),
    "butterfly": butterfly(),
    "health": health(),
    "dose": dose(),
    "rough": rough(),
    "exceedance": exceedance(),
}


def _health_best_mean(n=1601):
    problem = health()
    z = np.linspace(-7, 7, n)
    w = stats.norm.pdf(z) / stats.norm.pdf(z).sum()
    root = np.linalg.cholesky(problem.theta_dist.cov)
    rows = (problem.theta_dist.mean + np.column_stack([np.full(n, a), z]) @ root.T for a in z)
    return w @ np.array([w @ problem.truth(row).max(axis=1) for row in rows])


def _butterfly_risk():
    problem = butterfly(0.2, _price_after_a_year(100.0))
    return mean_by_quantiles(lambda t: np.maximum(problem.truth(t), 0), problem.theta_dist, 400_001)


# E[outer(I(theta))], as (problem, outer, function returning the exact value).
NESTED = {
    "rough": (rough(), np.square, lambda: 12 / 49 + 1 / 6),
    "butterfly": (
        butterfly(0.2, _price_after_a_year(100.0)),
        lambda i: np.maximum(i, 0),
        _butterfly_risk,
    ),
    "health": (health(), lambda i: i.max(axis=1), _health_best_mean),
}
