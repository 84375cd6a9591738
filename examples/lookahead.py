"""Two-step look-ahead expected improvement, maximised by gradient ascent through a Rule.

The value of trying a point is what it improves by itself, plus the best expected improvement
once its result is known. That result is normal, so 24 nodes replace a Monte Carlo average.
"""

import jax
import jax.numpy as jnp
from jax.scipy.stats import norm
from scipy import stats

import condquad as cq

seen, results = jnp.array([0.1, 0.45, 0.9]), jnp.array([0.2, 0.8, 0.1])
candidates = jnp.linspace(0, 1, 101)
rule = cq.Rule(stats.norm(), 24, rng=0)


def kernel(a, b):
    return jnp.exp(-((a[:, None] - b) ** 2) / (2 * 0.15**2))


def predict(points):
    cross = kernel(seen, points)
    weights = jnp.linalg.solve(kernel(seen, seen), cross)
    return results @ weights, kernel(points, points) - cross.T @ weights


def improvement(gap, variance):
    std = jnp.sqrt(variance + 1e-4)
    return gap * norm.cdf(gap / std) + std * norm.pdf(gap / std)


def value(point):
    mean, cov = predict(jnp.append(candidates, point))
    std = jnp.sqrt(cov[-1, -1] + 1e-4)
    pull = cov[:-1, -1:] / std
    best = jnp.maximum(results.max(), mean[-1] + std * rule.nodes)
    gaps = mean[:-1, None] + pull * rule.nodes - best
    later = improvement(gaps, jnp.diag(cov)[:-1, None] - pull**2).max(axis=0)
    return improvement(mean[-1] - results.max(), cov[-1, -1]) + rule.apply(later).mean


point, slope = 0.65, jax.jit(jax.grad(value))
print(f"start at {point:.3f}, worth {value(point):.4f}")
for _ in range(100):
    point += 0.01 * slope(point)
print(f"try {point:.3f} next, worth {value(point):.4f}")
