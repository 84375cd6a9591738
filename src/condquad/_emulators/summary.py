"""What a fit says of itself."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from .._types import Array


@dataclass(frozen=True)
class FitSummary:
    """In standardised units, with one column for each output."""

    model: str
    relevance: Array  # (inputs of x, k): the variance that shuffling each would add
    noise: Array  # variances, (k,)
    residuals: Array  # left-out errors, (runs, k)
    skipped: Mapping[str, str] = field(default_factory=dict)  # what was not tried, and why

    def refitted(self, model: str, residuals: Array) -> "FitSummary":
        """For a better model of the same runs, whose residuals bound the noise."""
        noise = np.minimum(self.noise, np.mean(residuals**2, axis=0))
        return replace(self, model=model, noise=noise, residuals=residuals)
