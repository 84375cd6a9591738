"""The error of randomised quasi-Monte Carlo, from independent scrambles."""

import numpy as np

from .._types import Array
from .sources import Source
from .uncertain import Uncertain


def replicate_loadings(replicates: Array) -> Array:
    """The error of their mean as a linear form, with a row for each replicate."""
    count = len(replicates)
    few = 1 + 4.5 / count  # a few skewed replicates tend to understate their own spread
    deviations = replicates - replicates.mean(axis=0)
    return np.asarray(few * deviations / np.sqrt(count * (count - 1)))


def replicate_error(mean: Array, replicates: Array, key: int) -> Uncertain:
    """`mean` is the statistic of all the nodes together.

    If that is a quantile or a chance, it can be rougher than the mean of the replicates' own.
    """
    loadings = np.concatenate([replicate_loadings(replicates), [mean - replicates.mean(axis=0)]])
    return Uncertain.linear(mean, loadings, key, Source.INTEGRATION)
