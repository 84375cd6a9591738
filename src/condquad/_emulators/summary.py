"""A fit's description, noise and leave-one-out residuals, for the diagnostics."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from .._types import Array


@dataclass(frozen=True)
class FitSummary:
    """The description, noise and residuals of a fit, standardised, with a column an output."""

    model: str
    relevance: Array  # (inputs of x, k): the variance that shuffling each would add
    noise: Array  # variances, (k,)
    residuals: Array  # left-out errors, (runs, k)
    skipped: Mapping[str, str] = field(default_factory=dict)  # what was not tried, and why
    least_median: Array | None = None  # squared residual, (k,), among models that were averaged

    @property
    def median_square(self) -> Array:
        """The median squared residual, (k,), under whichever model makes it least."""
        given = self.least_median
        return np.asarray(np.median(self.residuals**2, axis=0) if given is None else given)

    def refitted(self, model: str, residuals: Array) -> "FitSummary":
        """The summary of a better model of the same runs, whose residuals bound the noise."""
        noise = np.minimum(self.noise, np.mean(residuals**2, axis=0))
        return replace(self, model=model, noise=noise, residuals=residuals, least_median=None)
