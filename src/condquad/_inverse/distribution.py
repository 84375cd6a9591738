"""Weighted draws of a posterior, as a distribution that other calls take."""

import numpy as np

from .._measures.calibrated import Calibrated, learned, untied
from .._measures.composition import as_transform
from .._measures.mapped import side_by_side
from .._measures.mixture import GaussianMixture
from .._measures.reading import read_measure
from .._measures.rows import WeightedRows
from .._measures.transform import Transform
from .._sampling.tempering import resample
from .._threads import one_thread
from .._types import Array, Distribution, Mask

_SEARCHED = 4096  # draws on which the components are chosen. All of them then refine those.


@one_thread()
def posterior_distribution(
    prior: Distribution, free: Mask, scores: Array, weights: Array, error_share: float = 0.0
) -> Distribution:
    """`scores` are those of the inputs `free` of the prior, or of its base."""
    latent = as_transform(prior)
    whole = read_measure(latent.base if isinstance(latent, Transform) else prior, "x_dist", "x")
    chosen = learned(whole.blocks)
    if not chosen.any():
        return prior
    weights, scores = weights[weights > 0] / weights.sum(), scores[weights > 0]
    padded = np.zeros((len(scores), whole.dim))
    padded[:, free] = scores
    inputs = side_by_side([whole.blocks[j] for j in np.flatnonzero(chosen)])
    values = inputs.values(padded[:, chosen.repeat([block.dim for block in whole.blocks])])
    if inputs.by_value.any():  # a mixture would give mass to values that the data rule out
        return Calibrated(prior, WeightedRows.of(values, weights), error_share)
    outer = untied(inputs)
    points = outer.scores(values)[:, outer.free]
    effective = min(1 / (weights**2).sum(), _SEARCHED)
    picks = resample(weights[None], _SEARCHED, np.random.default_rng(0))[0]
    mixture = GaussianMixture.fitted(points[picks], effective)
    return Calibrated(prior, mixture.refined(points, weights, effective), error_share)
