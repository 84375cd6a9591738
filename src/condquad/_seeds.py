"""Reading the `rng` argument."""

import numpy as np

from ._types import RandomState


def read_rng(rng: RandomState) -> np.random.Generator:
    try:
        return np.random.default_rng(rng)
    except (TypeError, ValueError):
        raise ValueError(
            f"rng is {rng!r}. Give a whole number from 0, a numpy.random.Generator, or None."
        ) from None
