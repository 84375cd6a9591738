"""What checks that have failed add to the error of I."""

from dataclasses import dataclass, replace

import numpy as np

from .._types import Array, Indices, Mask
from .._uncertainty.sources import Source
from .._uncertainty.uncertain import Uncertain, reach_of


@dataclass(frozen=True)
class Allowance:
    """For k outputs, in their own units."""

    std: Array  # (k,), of an error of its own
    open_ends: Mask  # (2, k), below and above
    factor: float = 1.0  # on the std that there was

    @classmethod
    def none(cls, outputs: int) -> "Allowance":
        return cls(np.zeros(outputs), np.zeros((2, outputs), bool))

    def select(self, columns: Indices) -> "Allowance":
        return replace(self, std=self.std[columns], open_ends=self.open_ends[:, columns])

    def opened(self, value: Uncertain, key: int) -> Uncertain:
        """`value` is (m, k). What leaves an end open is the whole of its budget."""
        if not (is_open := self.open_ends.any(axis=0)).any():
            return value
        reach = np.where(self.open_ends[:, None, None], np.inf, reach_of(value))
        shares = {name: share * ~is_open for name, share in value.shares.items()}
        unseen = (key, Source.UNSEEN)
        shares[unseen] = shares.get(unseen, np.zeros(value.shape)) + is_open
        return replace(value, std=np.where(is_open, np.inf, value.std), reach=reach, shares=shares)
