"""Detail that the runs do not resolve passes for noise. Its part in θ does not average out."""

import numpy as np
from scipy import stats
from scipy.spatial import KDTree

from .._types import Array

_NEIGHBOURS = 2
_CLIP = 5.0  # median errors, so that a few far runs do not decide
_SIGNIFICANT = 2.0  # standard errors, which true noise passes in one fit of 40


def variance_along_theta(theta: Array, errors: Array) -> Array:
    """(k,): the covariance between left-out errors, (n, k), of neighbours in θ, or else 0."""
    limit = _CLIP * np.median(np.abs(errors), axis=0)
    errors = np.clip(errors, -limit, limit)
    errors -= errors.mean(axis=0)
    ranks = stats.rankdata(theta, axis=0)
    count = min(_NEIGHBOURS + 1, len(theta))  # with the run itself
    nearest = np.ravel(KDTree(ranks).query(ranks, count)[1])
    pairs = np.unique(np.sort(np.c_[np.arange(len(theta)).repeat(count), nearest]), axis=0)
    first, second = pairs[pairs[:, 0] != pairs[:, 1]].T
    products = errors[first] * errors[second]
    significant = products.sum(axis=0) > _SIGNIFICANT * np.linalg.norm(products, axis=0)
    return np.asarray(significant * products.mean(axis=0))
