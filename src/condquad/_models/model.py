"""A model of all of f's outputs, in the user's units. It can be integrated over any Target."""

from collections.abc import Callable
from copy import copy
from typing import TypeAlias

import numpy as np

from .._arrays.layout import Layout
from .._gp.process import Prediction
from .._measures.measure import Target
from .._threads import threads_for
from .._types import Array, Indices
from .data import Data
from .surrogate import Surrogate
from .two_stage.stage_one import StageOne

Builder: TypeAlias = Callable[[Data, str], Surrogate]

# Up to this many outputs get a model each. More share their hyperparameters and factorisation.
SEPARATE_OUTPUTS = 8


class Model:
    def __init__(self, runs: Data, outputs: Layout, method: str, build: Builder) -> None:
        self.runs, self.outputs, self.method = runs, outputs, method
        self.inflation = 1.0  # on every variance, for correlation between runs
        standard, self.centre, self.scale = runs.standardised()
        varying = np.flatnonzero(self.scale > 0)
        sets = list(varying[:, None]) if len(varying) <= SEPARATE_OUTPUTS else [varying]
        with threads_for(len(runs)):
            built = [build(standard.outputs(each), f"output {each[0]}") for each in sets]
        self.surrogates: list[tuple[Indices, Surrogate]] = list(zip(sets, built, strict=True))

    def only(self, wanted: Indices) -> "Model":
        """The same model, which spends no time on other outputs and takes them as constant."""
        model = copy(self)
        model.surrogates = [pair for pair in self.surrogates if np.isin(pair[0], wanted).any()]
        return model

    @property
    def stages(self) -> list[tuple[Indices, StageOne]]:
        return [(columns, each.stage_one) for columns, each in self.surrogates if each.stage_one]

    def mean(self, target: Target) -> Array:
        mean = np.zeros((len(target.theta), len(self.scale)))
        for columns, surrogate in self.surrogates:
            mean[:, columns] = surrogate.mean(target)
        return self.centre + self.scale * mean

    def predict(self, target: Target, pairs: bool = False) -> Prediction:
        """Variances are in units of `scale` squared, so that outputs of any size can be squared."""
        count, outputs = len(target.theta), len(self.scale)
        mean = np.zeros((count, outputs))
        variance = np.zeros((outputs, count, count) if pairs else (outputs, count))
        for columns, surrogate in self.surrogates:
            prediction = surrogate.predict(target, pairs)
            mean[:, columns], variance[columns] = prediction.mean, prediction.variance
        return Prediction(self.centre + self.scale * mean, self.inflation * variance)

    def left_out_errors(self) -> Array:
        """Each run less its prediction from the others, (n, k), for joint models."""
        errors = np.zeros(self.runs.y.shape)
        for columns, surrogate in self.surrogates:
            errors[:, columns] = surrogate.summary().residuals
        return errors * self.scale

    def correlation(self, target: Target) -> Array:
        """Between the errors of the outputs, from how alike the runs pull on them."""
        correlation = np.eye(len(self.scale))
        modelled = [column for columns, _ in self.surrogates for column in columns]
        if len(modelled) > 1:
            shifts = np.hstack([surrogate.shifts(target) for _, surrogate in self.surrogates])
            shifts /= np.linalg.norm(shifts, axis=0) + np.finfo(float).tiny
            correlation[np.ix_(modelled, modelled)] = shifts.T @ shifts
            np.fill_diagonal(correlation, 1)
        return correlation
