"""Well-spread normal scores."""

from functools import lru_cache

import numpy as np
import scipy
from scipy import special

from .._types import Array

# See `stretch`.
_STRETCH = 0.25
_FEW_INPUTS = 5
_MOST_CACHED = 2**16  # numbers in a sequence, so that the cache stays under 128 MB


def stretch(dim: int) -> float:
    """How much wider than π a design should be, since errors live beyond the outermost runs.

    In many dimensions a wider design misses the shell that holds π's mass, and whatever the
    model has not learned of f then biases the integral.
    """
    return 1 + _STRETCH * (_FEW_INPUTS / max(dim, _FEW_INPUTS)) ** 2


def sobol_scores(dim: int, start: int, stop: int, seed: int | list[int]) -> Array:
    """Points start, ..., stop − 1 of one scrambled Sobol sequence, as standard normals."""
    if not dim or stop <= start:
        return np.empty((stop - start, dim))
    draw = _sequence if dim * stop <= _MOST_CACHED else _sequence.__wrapped__
    key = tuple(seed) if isinstance(seed, list) else seed
    return draw(dim, int(stop - 1).bit_length(), key)[start:stop].copy()


@lru_cache(maxsize=128)
def _sequence(dim: int, bits: int, seed: int | tuple[int, ...]) -> Array:
    points = scipy.stats.qmc.Sobol(dim, rng=np.random.default_rng(seed)).random_base2(bits)
    return np.asarray(special.ndtri(points + 2.0**-31))  # half a step, so that none is zero


def rule_scores(dim: int, count: int) -> Array:
    """Nodes of a rule whose error is judged by its blocks. `count` is a power of two.

    On a line they are midpoints, since a scramble can leave one large error in all of its blocks.
    """
    if dim != 1:
        return sobol_scores(dim, 0, count, 0)
    points = scipy.stats.qmc.Sobol(1, scramble=False).random(count)
    return np.asarray(special.ndtri(points + 0.5 / count))


def design_scores(dim: int, count: int, seed: int | list[int]) -> Array:
    return stretch(dim) * sobol_scores(dim, 0, count, seed)
