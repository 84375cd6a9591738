"""Some of the outputs of a surrogate that several share."""

from dataclasses import replace

from .._gp.process import Prediction
from .._measures.measure import Target
from .._types import Array, Indices
from .data import Data
from .joint import FittedCandidate
from .surrogate import FitSummary, Surrogate


class Picked(Surrogate):
    def __init__(self, whole: Surrogate, own: Indices) -> None:
        self._whole = whole
        self._own = own
        self.form = whole.form
        self.stage_one = (first := whole.stage_one) and replace(
            first,
            mean=first.mean[:, own],
            variance=first.variance[:, own],
            loadings=first.loadings[own],
        )

    def leader(self) -> FittedCandidate:
        return self._whole.leader()

    def doubt(self, pool: Data) -> Array | None:
        return self._whole.doubt(pool)

    def rung(self, level: int) -> Surrogate | None:
        return (part := self._whole.rung(level)) and Picked(part, self._own)

    def mean(self, target: Target) -> Array:
        return self._whole.mean(target)[:, self._own]

    def predict(self, target: Target, pairs: bool) -> Prediction:
        found = self._whole.predict(target, pairs)
        own = self._own
        return Prediction(
            found.mean[:, own], found.variance[own], lambda j: found.covariance(own[j])
        )

    def shifts(self, target: Target) -> Array:
        return self._whole.shifts(target)[:, self._own]

    def summary(self) -> FitSummary:
        found = self._whole.summary()
        own = self._own
        return FitSummary(
            found.model, found.relevance[:, own], found.noise[own], found.residuals[:, own]
        )
