"""The error of a mean of draws that may come from Markov chains."""

import numpy as np
from scipy import special

from .._types import Array, Mask
from .intervals import AT_95, RADII
from .paths import PATHS, with_std
from .sources import Source
from .uncertain import Uncertain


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


def is_monotone(table: Array) -> Mask:
    """Whether each column only rises or only falls."""
    steps = np.diff(table, axis=0)
    return np.asarray((steps >= 0).all(axis=0) ^ (steps <= 0).all(axis=0))


def is_counter(table: Array) -> Mask:
    """Whether each column moves in equal, whole steps, as the number of a draw does."""
    steps = np.diff(table, axis=0)
    return np.asarray(((steps == steps[:1]) & (steps % 1 == 0) & (steps != 0)).all(axis=0))


def is_sorted(table: Array) -> bool:
    """Whether the rows were put in the order of some column, so that they are no chain.

    A count or a running total beside a chain is monotone too, so the other columns decide. They
    turn at 2 steps in 3 if they are independent draws, even about a trend, at hardly any if they
    are functions of the sorted column, and at about every other step if they are a chain.
    """
    monotone = is_monotone(table)
    if not monotone.any():
        return False
    only_counts = is_counter(table[:, monotone]).all()
    for steps in np.diff(table[:, ~monotone], axis=0).T:
        rises = steps[steps != 0] > 0
        turns = np.count_nonzero(rises[1:] != rises[:-1])
        # The count of turns has a variance of 16n/90 (Kendall's turning-point test).
        fewest = 2 / 3 * (len(rises) - 1) - 4 * np.sqrt(16 / 90 * len(rises))
        if turns > len(rises) / 4 and (only_counts or turns < fewest):
            return False
    return True


def is_serial(chains: list[Array]) -> bool:
    """Whether, in any column, neighbouring draws are more alike than chance allows."""
    centred = [(c - c.mean(axis=0)) / (c.std(axis=0) + np.finfo(float).tiny) for c in chains]
    products = np.concatenate([c[1:] * c[:-1] + 1 / len(c) for c in centred])
    return bool(len(products) and (products.mean(axis=0) > 3 / np.sqrt(len(products))).any())


def autocorrelation_times(chains: list[Array]) -> Array:
    """Each chain's autocorrelation time, (T, k).

    Each chain's estimate is noisy, so it is drawn towards the average.
    """
    if not is_serial(chains):
        return np.ones((len(chains), chains[0].shape[1]))
    times = np.array([autocorrelation_time(chain) for chain in chains])
    return np.asarray((times + times.mean(axis=0)) / 2)


def sampling_error(draws: Array, in_order: bool, key: int) -> Uncertain:
    """The mean of `draws` along their last axis, with the error of having sampled them.

    Draws that are `in_order` may be a chain. Sums over batches of them give the linear form, so
    means over the same rows keep their correlation.
    """
    count = draws.shape[-1]
    mean = draws.mean(axis=-1)
    deviations = (draws - mean[..., None]).reshape(-1, count)
    unit = np.abs(deviations).max(axis=1) + np.finfo(float).tiny
    standard = deviations / unit[:, None]
    time = autocorrelation_times([standard.T])[0] if in_order else 1.0
    std = unit * np.sqrt(np.einsum("kn,kn->k", standard, standard) / (count - 1) * time / count)
    # Student's correction, where the draws count as few.
    std *= np.maximum(special.stdtrit(np.maximum(count / time - 1, 1), 0.975) / RADII[AT_95], 1)
    batches = min(count, PATHS)
    if not in_order:  # neighbours in a sorted table are alike, though they were drawn apart
        deviations = deviations[:, np.random.default_rng(0).permutation(count)]
    sums = np.add.reduceat(deviations, np.arange(batches) * count // batches, axis=1)
    loadings = with_std(sums.T, std / np.sqrt(batches)).reshape(batches, *mean.shape)
    return Uncertain.linear(mean, loadings, key, Source.ROWS)
