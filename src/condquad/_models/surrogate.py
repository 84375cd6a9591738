"""What every kind of model offers, so that nothing outside asks which kind it is."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Protocol

from .._gp.process import Prediction
from .._measures.measure import Target
from .._types import Array
from .data import Data

if TYPE_CHECKING:
    from .joint import FittedCandidate
    from .two_stage.stage_one import StageOne


@dataclass(frozen=True)
class FitSummary:
    """In standardised units, with one column for each output."""

    model: str
    relevance: Array  # (inputs, k): those of x, then those of θ
    noise: Array  # variances, (k,)
    residuals: Array  # left-out errors, (runs, k)


class Surrogate(Protocol):
    """A model of some standardised outputs."""

    form: str
    stage_one: "StageOne | None"

    def leader(self) -> "FittedCandidate":
        """The best process over θ, whose variance a design should shrink."""

    def doubt(self, pool: Data) -> Array | None:
        """The std of f at each of these places, if it is known better than the leader knows it."""
        return None

    def rung(self, level: int) -> "Surrogate | None":
        """The part of it that runs at this level of fidelity inform, if any."""
        return self

    def parents(self, level: int) -> set[int]:
        """The cheaper levels from which it predicts this one."""
        return set()

    def mean(self, target: Target) -> Array: ...

    def predict(self, target: Target, pairs: bool) -> Prediction: ...

    def shifts(self, target: Target) -> Array:
        """(terms, k): signed pulls of the runs, whose correlation is that of the errors."""

    def summary(self) -> FitSummary: ...
