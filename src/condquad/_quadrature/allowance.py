"""What checks that have failed add to the error of I."""

from dataclasses import dataclass, replace

import numpy as np

from .._types import Array, Indices, Mask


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
