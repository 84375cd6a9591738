"""Awkward problems with exact answers, in two halves.

Defaults were developed on DEVELOPMENT. REPORTING is kept for measuring them.
"""

import numpy as np
from scipy import special, stats

import condquad as cq
from benchmarks.problems.reference import Problem, mean_by_quantiles
from benchmarks.problems.standard import STANDARD

_UNIT = stats.uniform()


def _by_quadrature(f, x_dist, theta_dist):
    """A problem in one continuous x, whose answer comes from a very fine rule."""

    def one(theta):
        dist = x_dist(theta) if callable(x_dist) else x_dist
        return mean_by_quantiles(lambda x: f(x, theta), dist, 100_001)

    return Problem(f, x_dist, theta_dist, lambda thetas: np.array([one(t) for t in thetas]))


def _by_summing(f, x_dist, theta_dist):
    counts = np.arange(3000.0)
    return Problem(
        f,
        x_dist,
        theta_dist,
        lambda thetas: np.array([x_dist(t).pmf(counts) @ f(counts, t) for t in thetas]),
    )


def _chance(x):
    """Random numbers that differ between designs and repeat with the same design."""
    return np.random.default_rng(np.frombuffer(np.asarray(x + 0.0).tobytes()[:64], np.uint32))


def _call_price(spot, strike, vol):
    d = np.log(spot / strike) / vol + vol / 2
    return spot * stats.norm.cdf(d) - strike * stats.norm.cdf(d - vol)


def _rates(dim):
    return 1 / (1 + 0.5 * np.arange(dim))


def _centres(dim):
    return 0.3 + 0.37 * np.arange(dim) / dim


# Genz's six families on the unit cube. θ scales the difficulty.
def oscillatory(dim):
    a = _rates(dim)

    def truth(t):
        return np.cos(1 + t * a.sum() / 2) * np.sinc(np.outer(t, a) / (2 * np.pi)).prod(axis=1)

    return Problem(lambda x, t: np.cos(1 + t * (x @ a)), [_UNIT] * dim, stats.uniform(1, 5), truth)


def _separable(dim, factor, integral, theta_dist):
    a, u = _rates(dim), _centres(dim)
    return Problem(
        lambda x, t: factor(np.outer(t, a) * (x - u)).prod(axis=1),
        [_UNIT] * dim,
        theta_dist,
        lambda t: np.prod(
            (integral((c := np.outer(t, a)) * u) + integral(c * (1 - u))) / c, axis=1
        ),
    )


def product_peak(dim):
    return _separable(dim, lambda r: 1 / (1 + r**2), np.arctan, stats.uniform(2, 6))


def gaussian_peak(dim):
    def integral(r):
        return np.sqrt(np.pi) / 2 * special.erf(r)

    return _separable(dim, lambda r: np.exp(-(r**2)), integral, stats.uniform(1, 4))


def continuous_peak(dim):
    return _separable(dim, lambda r: np.exp(-abs(r)), lambda r: -np.expm1(-r), stats.uniform(1, 4))


def corner_peak(dim):
    def truth(t):
        return 1 / np.prod(1 + np.outer(t, np.arange(1, dim + 1)), axis=1)

    return Problem(
        lambda x, t: (1 + t * x.sum(axis=1)) ** -(dim + 1.0),
        [_UNIT] * dim,
        stats.uniform(0.2, 1),
        truth,
    )


def discontinuous(dim):
    a = _rates(dim)
    return Problem(
        lambda x, t: np.exp(x @ a) * (x[:, 0] < t),
        [_UNIT] * dim,
        stats.uniform(0.2, 0.6),
        lambda t: np.expm1(t) * np.prod(np.expm1(a[1:]) / a[1:]),
    )


def _few_matter(dim):
    return Problem(
        lambda x, t: np.sin(t * x[:, 1] + 1) + 0.5 * x[:, 3] ** 2,
        [stats.norm()] * dim,
        stats.uniform(0.3, 1.2),
        lambda t: np.sin(1) * np.exp(-(t**2) / 2) + 0.5,
    )


def _basket(t):
    return stats.multivariate_normal([0.2, -0.1, 0.4], (1 - t) * np.eye(3) + t)


def _positive_part(mean, std):
    return mean * stats.norm.cdf(mean / std) + std * stats.norm.pdf(mean / std)


DEVELOPMENT = {
    "oscillatory 3": oscillatory(3),
    "product peak 2": product_peak(2),
    "corner peak 4": corner_peak(4),
    "continuous peak 3": continuous_peak(3),
    "discontinuous 2": discontinuous(2),
    "call option": Problem(
        lambda x, t: np.maximum(x - t, 0),
        stats.lognorm(0.6, scale=100 * np.exp(-0.18)),
        stats.uniform(60, 100),
        lambda t: _call_price(100, t, 0.6),
    ),
    "lognormal mean": Problem(
        lambda x, t: x,
        lambda t: stats.lognorm(t),
        stats.uniform(0.3, 1.0),
        lambda t: np.exp(t**2 / 2),
    ),
    "student size": _by_quadrature(
        lambda x, t: np.sqrt(1 + x**2), lambda t: stats.t(3, loc=t), stats.uniform(-2, 4)
    ),
    "gamma spike": _by_quadrature(
        lambda x, t: np.sqrt(x) * np.exp(-x / 3), lambda t: stats.gamma(t), stats.uniform(0.3, 2)
    ),
    "poisson queue": _by_summing(
        lambda x, t: np.maximum(x - 8, 0) ** 1.5, lambda t: stats.poisson(t), stats.uniform(3, 9)
    ),
    "noisy wave": Problem(
        lambda x, t: np.sin(x + t) + 0.2 * _chance(x).normal(size=len(x)),
        stats.norm(),
        stats.uniform(0, 4),
        lambda t: np.sin(t) * np.exp(-0.5),
    ),
    "noisy counts": Problem(
        lambda x, t: _chance(x).poisson(x * t),
        stats.gamma(2.0),
        stats.uniform(0.2, 4),
        lambda t: 2 * t,
    ),
    "2 of 8 matter": _few_matter(8),
    "digital option": Problem(
        lambda x, t: (x > 1.3) * 1.0,
        lambda t: stats.lognorm(0.4, scale=t),
        stats.uniform(0.6, 1.2),
        lambda t: stats.norm.cdf(np.log(t / 1.3) / 0.4),
    ),
    "correlated basket": Problem(
        lambda x, t: np.maximum(x.sum(axis=1), 0),
        _basket,
        stats.uniform(0, 0.9),
        lambda t: _positive_part(0.5, np.sqrt(3 + 6 * t)),
    ),
    "exponential growth": Problem(
        lambda x, t: np.exp(t[:, 0] * x[:, 0] + t[:, 1] * x[:, 1]),
        [stats.norm(), stats.norm()],
        [stats.uniform(0, 1), stats.uniform(0, 0.6)],
        lambda t: np.exp((t**2).sum(axis=1) / 2),
    ),
    "tiny units": Problem(
        lambda x, t: 1e7 * x / (x + t) - 3e9,
        stats.uniform(0, 4e-6),
        stats.loguniform(1e-8, 1e-5),
        lambda t: 1e7 * (1 - t / 4e-6 * np.log1p(4e-6 / t)) - 3e9,
    ),
    "slanted sine": Problem(
        lambda x, t: np.sin(x @ [0.8, 0.6, -0.5, 0.3] + t @ [1, -0.5]),
        [stats.norm()] * 4,
        [stats.uniform(0, 2)] * 2,
        lambda t: np.sin(t @ [1, -0.5]) * np.exp(-0.67),
    ),
    "two directions": Problem(
        lambda x, t: np.cos(x.sum(axis=1) / 2 - t) + np.exp(x @ [0.3, -0.2, 0, 0.2, -0.3]),
        [stats.norm()] * 5,
        stats.uniform(0, 3),
        lambda t: np.cos(t) * np.exp(-0.625) + np.exp(0.13),
    ),
    "additive 16": Problem(
        lambda x, t: np.exp(x * _rates(16)).sum(axis=1) + t * np.sin(3 * x[:, 0]),
        [_UNIT] * 16,
        stats.uniform(0, 2),
        lambda t: (np.expm1(_rates(16)) / _rates(16)).sum() + t * (1 - np.cos(3)) / 3,
    ),
    "cubic 30": Problem(
        lambda x, t: x @ _rates(30) + t * x[:, 4] ** 2 + x[:, 1] * x[:, 7] * x[:, 20],
        [stats.gamma(3.0)] * 30,
        _UNIT,
        lambda t: 3 * _rates(30).sum() + 12 * t + 27,
    ),
    "curved limit": Problem(
        lambda x, t: (x[:, 0] + 0.3 * x[:, 1] ** 2 + 0.5 * x[:, 2] > t) * 1.0,
        [stats.norm()] * 3,
        stats.uniform(0, 2),
        lambda ts: np.array(
            [
                mean_by_quantiles(
                    lambda z, t=t: stats.norm.sf((t - 0.3 * z**2) / 1.25**0.5), stats.norm(), 2001
                )
                for t in ts
            ]
        ),
    ),
    "spot and volatility": Problem(
        lambda x, t: np.maximum(t[:, 0] * np.exp(t[:, 1] * x - t[:, 1] ** 2 / 2) - 100, 0),
        stats.norm(),
        [stats.uniform(80, 40), stats.uniform(0.1, 0.4)],
        lambda t: _call_price(t[:, 0], 100, t[:, 1]),
    ),
    "likelihood": Problem(
        lambda x, t: np.exp(-2 * ((x - t[:, None]) ** 2).sum(axis=1)),
        [stats.norm()] * 3,
        stats.uniform(0, 3),
        lambda t: 5**-1.5 * np.exp(-1.2 * t**2),
    ),
    "three limits": Problem(
        lambda x, t: (x < t[:, None]).sum(axis=1) + (x[:, 0] > 0.5) * x[:, 1],
        [_UNIT] * 3,
        stats.uniform(0.2, 0.6),
        lambda t: 3 * t + 0.25,
    ),
}

REPORTING = STANDARD | {
    "oscillatory 6": oscillatory(6),
    "product peak 4": product_peak(4),
    "corner peak 2": corner_peak(2),
    "gaussian peak 5": gaussian_peak(5),
    "continuous peak 2": continuous_peak(2),
    "discontinuous 3": discontinuous(3),
    "stop-loss cover": Problem(
        lambda x, t: np.maximum(x - t, 0),
        stats.pareto(3.5),
        stats.uniform(1, 2),
        lambda t: t**-2.5 / 2.5,
    ),
    "weibull square": Problem(
        lambda x, t: x**2,
        lambda t: stats.weibull_min(t),
        stats.uniform(0.8, 2),
        lambda t: special.gamma(1 + 2 / t),
    ),
    "cauchy response": Problem(
        lambda x, t: 1 / (1 + x**2),
        lambda t: stats.cauchy(t),
        stats.uniform(-3, 6),
        lambda t: 2 / (4 + t**2),
    ),
    "beta entropy": _by_quadrature(
        lambda x, t: special.entr(x), lambda t: stats.beta(t, 0.7), stats.uniform(0.5, 3)
    ),
    "binomial trial": _by_summing(
        lambda x, t: np.log1p(x) * (1 + t), lambda t: stats.binom(40, t), stats.beta(3, 5)
    ),
    "noisy events": Problem(
        lambda x, t: _chance(x).random(len(x)) < stats.norm.cdf(x + t),
        stats.norm(),
        stats.uniform(-2, 4),
        lambda t: stats.norm.cdf(t / np.sqrt(2)),
    ),
    "noisy growth": Problem(
        lambda x, t: x.prod(axis=1) * t * _chance(x).lognormal(-0.045, 0.3, len(x)),
        [stats.uniform(1, 1), stats.expon()],
        stats.uniform(1, 3),
        lambda t: 1.5 * t,
    ),
    "3 of 12 matter": Problem(
        lambda x, t: np.abs(x[:, 2] - t) + x[:, 5] * np.exp(x[:, 9]),
        [_UNIT] * 12,
        _UNIT,
        lambda t: t**2 - t + 0.5 + (np.e - 1) / 2,
    ),
    "system failure": Problem(
        lambda x, t: (x.min(axis=1) < t) * 1.0,
        [stats.expon(), stats.expon(scale=2)],
        stats.uniform(0.1, 1),
        lambda t: -np.expm1(-1.5 * t),
    ),
    "best of two": Problem(
        lambda x, t: x.max(axis=1),
        lambda t: stats.multivariate_normal([t[0], 0], [[1, t[1]], [t[1], 1]]),
        [stats.norm(0, 0.7), stats.uniform(-0.6, 1.3)],
        lambda t: _positive_part(t[:, 0], np.sqrt(2 - 2 * t[:, 1])),
    ),
    "transformed put": Problem(
        lambda x, t: np.maximum(1e6 - x, 0),
        cq.Transform(lambda u, t: t * np.exp(0.25 * u - 0.25**2 / 2), stats.norm()),
        stats.lognorm(0.2, scale=1e6),
        lambda t: _call_price(t, 1e6, 0.25) - t + 1e6,
    ),
}
