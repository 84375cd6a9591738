"""Stage I by plain averages, where nothing is known of x."""

import numpy as np

from ..._emulators.summary import FitSummary
from ..._types import Array, Indices
from ..._uncertainty.chains import autocorrelation_times
from .common_seeds import shared_loadings
from .stage_one import StageOne, pool_with_neighbours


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
    shared = shared_loadings(groups, y, float(times.mean()))
    if shared is not None:
        model += " with common seeds"
    summary = FitSummary(model, np.empty((0, y.shape[1])), pooled, residuals)
    loadings = np.zeros((1, *mean.shape)) if shared is None else shared * np.sqrt(variance)
    return StageOne(theta, sizes, mean, variance, loadings, False, summary)
