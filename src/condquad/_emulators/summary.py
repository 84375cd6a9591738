"""What a fit says of itself."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from .._types import Array


@dataclass(frozen=True)
class FitSummary:
    """In standardised units, with one column for each output."""

    model: str
    relevance: Array  # (inputs of x, k): the variance that shuffling each would add
    noise: Array  # variances, (k,)
    residuals: Array  # left-out errors, (runs, k)
    skipped: Mapping[str, str] = field(default_factory=dict)  # what was not tried, and why
