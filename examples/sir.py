"""The expected peak of an epidemic, against the believed infection rate.

This is also a problem file: `condquad run examples/sir.py --budget 256`.
"""

import numpy as np
from scipy import stats

import condquad as cq

theta_dist = {"belief": stats.uniform(0.1, 0.7)}


def x_dist(theta):
    """The infection rate, whose most likely value is θ."""
    return stats.gamma(1 + 10 * theta["belief"], scale=0.1)


def f(rate, theta, step=1.0):
    """The most people infected at once in an SIR model, over 150 days."""
    population, recovery = 1e5, 0.05
    susceptible, infected, peak = population - 50.0, 50.0, 50.0
    for _ in range(round(149 / step)):
        new = np.minimum(step * rate * infected / population, 1.0) * susceptible
        susceptible, infected = susceptible - new, infected + new - step * recovery * infected
        peak = np.maximum(peak, infected)
    return peak


if __name__ == "__main__":
    posterior = cq.parametric(f, x_dist, theta_dist, budget=256, rng=0)
    for belief in np.linspace(0.1, 0.8, 8):
        low, high = posterior(belief).interval(0.95)
        print(
            f"belief {belief:.1f}: peak {posterior(belief)}, 95% interval {low:.1f} to {high:.1f}"
        )
    posterior.plot().figure.savefig("sir.png")
