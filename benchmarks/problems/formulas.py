"""Problems that are one formula in θ and independent inputs, with a truth from sampling."""

from functools import cache

import numpy as np
from scipy import special, stats

from benchmarks.problems.reference import Problem


def between(low, high):
    return stats.uniform(low, high - low)


def log_between(low, high):
    return stats.loguniform(low, high)


def around(median, spread):
    """Lognormal, where `spread` is the std of its logarithm."""
    return stats.lognorm(spread, scale=median)


def _rule(x_dists, size):
    """Sobol points. Unbounded inputs are drawn widely and reweighted, which tames their tails."""
    uniforms = stats.qmc.Sobol(len(x_dists), rng=7).random(size) + 2.0**-31
    unbounded = np.array([np.isinf(dist.support()).any() for dist in x_dists])
    stretch = 1 + unbounded * min(0.3, 1 / max(unbounded.sum(), 1))
    normals = special.ndtri(uniforms)
    scores = np.clip(stretch * normals, -7.5, 7.5)
    weights = np.exp((normals**2 - (stretch * normals) ** 2).sum(axis=1) / 2)
    columns = [dist.ppf(special.ndtr(z)) for dist, z in zip(x_dists, scores.T, strict=True)]
    return columns, weights / weights.sum()


def formula(theta_dist, *x_dists, size=2**20, exact=None):
    """Decorates g(θ, *inputs). `exact` gives I(θ), where a fit may be finer than the Sobol sum."""

    def pose(g):
        @cache
        def truth_at(thetas):
            columns, weights = _rule(x_dists, size)
            return np.array([weights @ g(theta, *columns) for theta in thetas])

        return Problem(
            lambda x, theta: g(theta, *np.reshape(x, (len(x), -1)).T),
            list(x_dists),
            theta_dist,
            exact or (lambda thetas: truth_at(tuple(thetas))),
        )

    return pose


def collect(names):
    """The problems among a module's names."""
    pairs = ((name.replace("_", " "), value) for name, value in names.items())
    return {name: value for name, value in pairs if isinstance(value, Problem)}
