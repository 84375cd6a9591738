"""How a Bayesian linear regression responds to the prior variances of its two weights."""

import numpy as np
from scipy import stats

import condquad as cq

design = np.column_stack([[-0.9, -0.4, 0.1, 0.5, 0.8], np.ones(5)])
response = np.array([-1.3, 0.2, 0.4, 1.9, 1.6])


def weights_given_data(prior):
    precision = np.diag([1 / prior["slope"], 1 / prior["intercept"]]) + design.T @ design
    cov = np.linalg.inv(precision)
    return stats.multivariate_normal(cov @ design.T @ response, cov)


def squared_length(weights, prior):
    return (weights**2).sum(axis=1)


priors = {"slope": stats.uniform(1, 2), "intercept": stats.uniform(1, 2)}
posterior = cq.parametric(squared_length, weights_given_data, priors, budget=64, rng=0)

prior = {"slope": 2.0, "intercept": 1.5}
exact = weights_given_data(prior)
print("estimate:", posterior(prior))
print("exact:   ", exact.mean @ exact.mean + np.trace(exact.cov))
posterior.plot()[0].figure.savefig("linear.png")
