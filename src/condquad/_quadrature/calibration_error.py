"""The error that a calibrated x_dist passes on to whatever is computed under it.

A share s of its variance is doubt about the true posterior. So in normal scores, that posterior is
√(1 − s)·u + √s·ξ, for one unknown standard normal ξ.
"""

from collections.abc import Callable

import numpy as np
from scipy import special

from .._measures.sobol import sobol_scores
from .._measures.target import Target
from .._types import Array
from .._uncertainty.intervals import AT_95, RADII

_PAIRS = 64
KEY = 2**61 + 1  # which every result shares, as they may all rest on one calibration


def mean_loadings(target: Target, function: Callable[[Target], Array]) -> Array | None:
    """The linear form, (q, m, k), of the error of m means of `function`, or None if there is none.

    Over ξ, the variance of a mean is at most s times the total effect of the calibrated inputs,
    and equal to that for a linear f. Jansen's (1999) pairs of nodes estimate that effect.
    """
    measure, columns = target.averaged
    if target.pointwise or target.known is not None or not measure.error_shares.any():
        return None
    shares = measure.error_shares[np.argsort(columns)]
    first, second = np.hsplit(sobol_scores(2 * len(shares), 0, _PAIRS, 0), 2)
    scores = np.vstack([first, np.where(shares > 0, second, first)])
    values = function(target.grid(scores)).reshape(len(target.theta), 2, _PAIRS, -1)
    changes = (values[:, 0] - values[:, 1]).swapaxes(0, 1)
    return np.asarray(changes * np.sqrt(shares.max() / (2 * _PAIRS)))


def probit_std(target: Target, probits: Array, scores: Array | None, weights: Array) -> Array:
    """The std, (A,), of the error of Φ⁻¹ of each of A chances.

    `scores`, (A, N, d or more), with `weights`, (A, N), are a sample of each event. They show its
    direction, as in the first-order reliability method. A score's error is that of a quantile of
    1/s draws, which grows in the tails, until the rule of three bounds it.
    """
    measure, columns = target.averaged
    shares = measure.error_shares[np.argsort(columns)]
    if not shares.any():
        return np.zeros(len(probits))
    directions = np.eye(len(shares))[[shares.argmax()]]
    if scores is not None:
        weights = weights / (weights.sum(axis=1, keepdims=True) + 1e-300)
        means, squares = (np.einsum("an,and->ad", weights, scores**power) for power in (1, 2))
        pulls = np.maximum(means**2, squares - 1) + 1e-300
        directions = np.sqrt(pulls / pulls.sum(axis=1, keepdims=True))[:, : len(shares)]
    far = directions * np.abs(probits)[:, None]
    tails = special.ndtr(-far)
    growth = 2 * np.sqrt(tails * (1 - tails)) * np.exp(far**2 / 2)
    to_bound = (far + special.ndtri(np.minimum(2 * tails + 3 * shares, 0.5))) / RADII[AT_95]
    stds = np.minimum(np.sqrt(shares) * growth, np.maximum(np.sqrt(shares), to_bound))
    return np.asarray(np.linalg.norm(directions * stds, axis=1))
