"""Averages of draws that may come from Markov chains."""

import numpy as np

from ..._types import Array, Indices
from ..surrogate import FitSummary
from .stage_one import StageOne, pool_with_neighbours


def autocorrelation_time(chain: Array) -> Array:
    """How many draws of each column, (n, k), are worth one independent draw; at least 1.

    The initial monotone sequence estimator, with a correction for the chain's own mean.
    """
    n = len(chain)
    if n < 8:
        return np.ones(chain.shape[1])
    centred = (chain - chain.mean(axis=0)) / (np.ptp(chain, axis=0) + np.finfo(float).tiny)
    covariance = np.fft.irfft(np.abs(np.fft.rfft(centred, 2 * n, axis=0)) ** 2, axis=0)[: n - n % 2]
    correlation = covariance / (covariance[0] + np.finfo(float).tiny)
    pairs = np.maximum(np.minimum.accumulate(correlation[::2] + correlation[1::2]), 0)
    time = 2 * pairs.sum(axis=0) - 1
    window = 4 * np.count_nonzero(pairs, axis=0)
    return np.asarray(np.clip(time * (1 + np.minimum(window / n, 1)), 1, n))


def is_sorted(table: Array) -> bool:
    """Whether some column only rises or only falls, so that the rows are no chain."""
    steps = np.diff(table, axis=0)
    return bool(((steps >= 0).all(axis=0) ^ (steps <= 0).all(axis=0)).any())


def is_serial(chains: list[Array]) -> bool:
    """Whether, in any column, neighbouring draws are more alike than chance allows."""
    centred = [(c - c.mean(axis=0)) / (c.std(axis=0) + np.finfo(float).tiny) for c in chains]
    products = np.concatenate([c[1:] * c[:-1] + 1 / len(c) for c in centred])
    return bool(len(products) and (products.mean(axis=0) > 3 / np.sqrt(len(products))).any())


def autocorrelation_times(chains: list[Array]) -> Array:
    """(T, k). Each chain's estimate is noisy, so it is drawn towards the average."""
    if not is_serial(chains):
        return np.ones((len(chains), chains[0].shape[1]))
    times = np.array([autocorrelation_time(chain) for chain in chains])
    return np.asarray((times + times.mean(axis=0)) / 2)


def average_groups(theta: Array, groups: list[Indices], y: Array) -> StageOne:
    """Stage I by plain averages. Each group's rows are taken to be in the order drawn."""
    chains = [y[rows] for rows in groups]
    sizes = np.array([len(rows) for rows in groups])
    mean = np.array([chain.mean(axis=0) for chain in chains])
    residuals = np.concatenate([chain - centre for chain, centre in zip(chains, mean, strict=True)])
    pooled = (residuals**2).sum(axis=0) / (sizes - 1).sum()
    spread = np.array([chain.var(axis=0, ddof=1) if len(chain) > 2 else pooled for chain in chains])
    times = autocorrelation_times(chains)
    effective = sizes[:, None] / times
    # A skewed sample that is small tends to understate its own variance.
    variance = pool_with_neighbours(theta, spread, float(effective.mean())) / effective
    variance *= 1 + 6 / effective
    model = "averages"
    if times.max() > 1:
        model += f" of chains with an autocorrelation time of {times.mean():.1f}"
    summary = FitSummary(model, np.empty((0, y.shape[1])), pooled, residuals)
    loadings = np.zeros((y.shape[1], len(sizes), 1))
    return StageOne(theta, sizes, mean, variance, loadings, False, summary)
