"""Detail that the runs do not resolve stays in their errors. Its part in θ does not average out."""

import numpy as np
from scipy import sparse, stats
from scipy.spatial import KDTree

from .._types import Array

# Widths in runs, and the depth of the negative ring. Anything wider is the model's to find.
_WAVELETS = ((1.5, 0), (1.5, 1), (3.0, 1), (6.0, 1), (12.0, 1))
_NEIGHBOURS = 96  # which hold the widest wavelet
_CLIP = 5.0  # median errors, so that a few far runs do not decide
_SIGNIFICANT = 2.0  # standard errors


def variance_along_theta(theta: Array, errors: Array) -> Array:
    """The covariance, (k,), between left-out errors, (n, k), of neighbours in θ, or else 0.

    A Ricker wavelet sets near pairs against farther ones, which a fit leaves anticorrelated.
    """
    limit = _CLIP * np.median(np.abs(errors), axis=0)
    errors = np.clip(errors, -limit, limit)
    errors -= errors.mean(axis=0)
    count, dim = theta.shape
    points = stats.rankdata(theta, axis=0) / count ** (1 - 1 / dim)  # one run in a unit of volume
    reach = min(_NEIGHBOURS, count)
    distances, nearest = (np.asarray(each).ravel() for each in KDTree(points).query(points, reach))
    rows = np.arange(count).repeat(reach)
    starts = reach * np.arange(count + 1)
    covariance = np.zeros(errors.shape[1])
    for width, ring in _WAVELETS:
        squares = (distances / width ** (1 / dim)) ** 2
        wavelet = (1 - ring * squares / dim) * np.exp(-squares / 2) * (nearest != rows)
        pairs, squared = (
            sparse.csr_array((each, nearest, starts), (count, count))
            for each in (wavelet, wavelet**2)
        )
        total = np.sum(errors * (pairs @ errors), axis=0)
        by_chance = 2 * np.sum(errors**2 * (squared @ errors**2), axis=0)  # each pair twice
        if (significant := total > _SIGNIFICANT * np.sqrt(by_chance)).any():
            covariance = np.maximum(covariance, significant * total / (wavelet @ wavelet))
    return covariance
