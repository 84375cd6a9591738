import emcee
import numpy as np
from scipy import special, stats

import condquad as cq

# Deaths among five animals at each log dose (Racine and others, 1986).
DOSES, DEATHS = np.array([-0.86, -0.30, -0.05, 0.73]), np.array([0, 1, 3, 5])
WIDEST = 20.0


def log_posterior(points, scale):
    """Of a logistic curve's intercept and slope. The slope's normal prior has this scale."""
    intercept, slope = points.T[..., None]
    likelihood = stats.binom.logpmf(DEATHS, 5, special.expit(intercept + slope * DOSES))
    return likelihood.sum(axis=1) - ((points / [5, scale]) ** 2).sum(axis=1) / 2


def sample(scale, steps, seed):
    """Draws from 16 walkers, one after another."""
    start = emcee.State(np.random.default_rng(seed).normal([1, 8], 1, (16, 2)))
    start.random_state = np.random.RandomState(seed).get_state()
    sampler = emcee.EnsembleSampler(16, 2, log_posterior, args=[scale], vectorize=True)
    sampler.run_mcmc(start, steps)
    return sampler.get_chain(discard=100).swapaxes(0, 1).reshape(-1, 2)


def study(seed):
    slope = sample(WIDEST, 2000, seed)[:, 1]

    def log_weights(theta):
        return slope**2 * (WIDEST**-2 - theta["prior scale"] ** -2) / 2

    return cq.reweight(slope, log_weights, {"prior scale": stats.uniform(2, 18)})


if __name__ == "__main__":
    posterior = study(0)
    print("Mean slope under prior scales of 2.5 and 10:", posterior({"prior scale": [2.5, 10]}))
    posterior.plot().figure.savefig("bioassay.png")
