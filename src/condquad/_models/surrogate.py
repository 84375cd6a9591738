"""What every kind of model offers, for the outputs that it covers."""

from dataclasses import dataclass
from typing import Protocol

from .._gp.process import Prediction
from .._measures.measure import Measure
from .._types import Array


@dataclass(frozen=True)
class FitSummary:
    """In standardised units, with one column for each output."""

    model: str
    relevance: Array  # (inputs, k): those of x, then those of θ
    noise: Array  # variances, (k,)
    residuals: Array  # left-out errors, (runs, k)


class Surrogate(Protocol):
    """A model of some standardised outputs. `measure` is π at each row of `theta`."""

    @property
    def form(self) -> str: ...

    def mean(self, theta: Array, measure: Measure) -> Array: ...

    def predict(self, theta: Array, measure: Measure, pairs: bool) -> Prediction: ...

    def shifts(self, theta: Array, measure: Measure) -> Array:
        """(terms, k): signed pulls of the runs, whose correlation is that of the errors."""

    def summary(self) -> FitSummary: ...
