"""Well-spread normal scores."""

import numpy as np
from scipy import special, stats

from .._types import Array

# Errors live in the tails, beyond the outermost runs, so designs reach further than π does.
STRETCH = 1.25


def sobol_scores(dim: int, start: int, stop: int, seed: int | list[int]) -> Array:
    """Points start, ..., stop − 1 of one scrambled Sobol sequence, as standard normals."""
    if not dim or stop <= start:
        return np.empty((stop - start, dim))
    engine = stats.qmc.Sobol(dim, rng=np.random.default_rng(seed))
    points = engine.random_base2(int(stop - 1).bit_length())[start:stop]
    scores: Array = special.ndtri(points + 2.0**-31)  # half a step, so that none is zero
    return scores
