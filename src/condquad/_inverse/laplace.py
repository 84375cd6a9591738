"""Laplace's approximation of a posterior, from which tempering starts where inputs are many.

Moves that are scaled to the prior stop mixing at some dozens of inputs. Those that are scaled to
this approximation do not (Cui, Law and Marzouk, 2016).
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import optimize

from .._types import Array
from .likelihoods import RULED_OUT


class LaplaceApproximation(NamedTuple):
    """The distribution of `mean` + z @ `root`, for standard normal z."""

    mean: Array
    root: Array  # symmetric


def laplace(log_likelihood: Callable[[Array], Array], starts: Array) -> LaplaceApproximation | None:
    """The approximation under a standard normal prior, or None beside a region that is ruled out.

    `log_likelihood` maps scores, (n, d), to (n,). Derivatives are central differences. The search
    begins at the likeliest of `starts`, (m, d), so it cannot end in a mode that is worse.
    """
    dim = starts.shape[1]

    def energy(scores: Array) -> Array:
        parts = np.array_split(scores, len(scores) // 2048 + 1)
        return np.asarray(
            (scores**2).sum(axis=1) / 2 - np.concatenate([*map(log_likelihood, parts)])
        )

    def with_gradient(point: Array) -> tuple[float, Array]:
        steps = 1e-3 * np.eye(dim)
        values = energy(point + np.vstack([0 * point, steps, -steps]))
        return values[0], (values[1 : dim + 1] - values[dim + 1 :]) / 2e-3

    start = starts[energy(starts).argmin()]
    options = {"maxiter": 400, "maxcor": 40, "gtol": 0.02, "ftol": 1e-7}
    mode = optimize.minimize(with_gradient, start, jac=True, method="L-BFGS-B", options=options).x  # type: ignore[call-overload]
    lowest = energy(mode[None])[0]

    def curvatures(steps: Array) -> Array:
        """vᵀHv for each row v."""
        return np.asarray(energy(mode + steps) + energy(mode - steps) - 2 * lowest)

    # Steps of one conditional std average over any roughness that is finer than the posterior.
    lengths = np.maximum(curvatures(0.03 * np.eye(dim)) / 0.03**2, 1) ** -0.5
    steps = np.diag(lengths)
    first, second = np.triu_indices(dim, 1)
    diagonal, pairs = curvatures(steps), curvatures(steps[first] + steps[second])
    if max(lowest, diagonal.max(), pairs.max()) > -RULED_OUT / 2:
        return None
    hessian = np.diag(diagonal)
    hessian[first, second] = hessian[second, first] = (
        pairs - diagonal[first] - diagonal[second]
    ) / 2
    precisions, axes = np.linalg.eigh(hessian / np.outer(lengths, lengths))
    return LaplaceApproximation(mode, axes / np.sqrt(np.maximum(precisions, 1)) @ axes.T)
