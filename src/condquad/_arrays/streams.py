"""An array of standard normals, held as its slowest cosine coefficients and a seed for the rest.

An orthogonal map of standard normals is standard normal, so f cannot tell. The rest come from
SplitMix64, which is written out here so that a stored seed gives the same draws in every release.
"""

from math import prod

import numpy as np
from numpy.typing import NDArray

from .._types import Array

SEEDS = 2**31
_MOST_STREAMS = 4  # more, as of agents, act through their slowest sums too
# Coefficients that a few hundred runs can still tell apart.
_MOST_KEPT = 16
_MOST_EACH = 8


def kept(shape: tuple[int, ...]) -> tuple[int, int]:
    """How many streams have coefficients of their own, and how many each."""
    streams = prod(shape[:-1])
    streams = streams if streams <= _MOST_STREAMS else 2
    return streams, min(shape[-1], _MOST_EACH, _MOST_KEPT // streams)


def mixed(keys: NDArray[np.uint64]) -> NDArray[np.uint64]:
    keys = keys * np.uint64(0x9E3779B97F4A7C15)
    keys = (keys ^ keys >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
    keys = (keys ^ keys >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
    return keys ^ keys >> np.uint64(31)


def seeds_from(numbers: Array) -> Array:
    """A seed for each number. Its bits are mixed, so that no two are likely to share one."""
    bits = np.ascontiguousarray(numbers).view(np.uint64)
    return (mixed(bits + np.uint64(1)) >> np.uint64(33)).astype(float)


def _axes(shape: tuple[int, ...]) -> tuple[int, ...]:
    return (-1,) if prod(shape[:-1]) <= _MOST_STREAMS else (-2, -1)


def expand(rows: Array, shape: tuple[int, ...]) -> Array:
    """The draws, (..., *shape), from rows of their coefficients and seed."""
    from scipy import fft, special

    (streams, each) = kept(shape)
    batch = rows.shape[:-1]
    counters = (rows[..., -1:].astype(np.uint64) << np.uint64(32)) + np.arange(
        1, prod(shape) + 1, dtype=np.uint64
    )
    uniforms = ((mixed(counters) >> np.uint64(12)) + 0.5) / 2.0**52
    table = special.ndtri(uniforms).reshape(*batch, prod(shape[:-1]), shape[-1])
    table[..., :streams, :each] = rows[..., :-1].reshape(*batch, streams, each)
    return np.asarray(fft.idctn(table, axes=_axes(shape), norm="ortho")).reshape(*batch, *shape)


def compress(draws: Array, shape: tuple[int, ...]) -> Array:
    """The coefficients of these draws, with a seed that only tells them apart."""
    from scipy import fft

    (streams, each) = kept(shape)
    batch = draws.shape[: -len(shape)]
    table = draws.reshape(*batch, prod(shape[:-1]), shape[-1])
    slow = np.asarray(fft.dctn(table, axes=_axes(shape), norm="ortho"))[..., :streams, :each]
    return np.concatenate([slow.reshape(*batch, -1), seeds_from(table[..., 0, :1])], axis=-1)
