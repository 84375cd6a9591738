"""A posterior mean against the scale of its prior, from emcee's draws and their scores."""

import emcee
import numpy as np
from scipy import special

import condquad as cq

dose = np.column_stack([np.ones(4), [-0.9, -0.3, 0.0, 0.7]])
animals, deaths = 5, np.array([0, 1, 3, 5])


def log_density(w, scale):
    logits = w @ dose.T
    likelihood = logits @ deaths - animals * np.logaddexp(0, logits).sum(axis=1)
    return likelihood - (w**2).sum(axis=1) / (2 * scale**2)


def score(w, scale):
    return (deaths - animals * special.expit(w @ dose.T)) @ dose - w / scale[:, None] ** 2


def draws_at(scale, seed):
    sampler = emcee.EnsembleSampler(8, 2, log_density, args=[scale], vectorize=True)
    start = np.random.default_rng(seed).normal(size=(8, 2))
    sampler.run_mcmc(emcee.State(start, random_state=np.random.RandomState(seed).get_state()), 400)
    # One walker after another, so that condquad can see how each depends on its past.
    return sampler.get_chain(discard=200, thin=8).swapaxes(0, 1).reshape(-1, 2)


scales = np.linspace(1, 6, 8)
w = np.concatenate([draws_at(scale, seed) for seed, scale in enumerate(scales)])
theta = scales.repeat(len(w) // len(scales))

posterior = cq.fit(w[:, 1], theta=theta, x=w, score=score)
print("slope at a prior scale of 2.5, with scores:", posterior(2.5))
print("from the same draws without them:          ", cq.fit(w[:, 1], theta=theta)(2.5))

grid = np.stack(np.meshgrid(np.linspace(-8, 8, 200), np.linspace(-6, 18, 200)), -1).reshape(-1, 2)
print(
    "exact:                                     ",
    special.softmax(log_density(grid, 2.5)) @ grid[:, 1],
)
posterior.plot().figure.savefig("prior_scale.png")
