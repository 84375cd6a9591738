"""A model of all of f's outputs, in the user's units. It can be integrated over any Target."""

from collections.abc import Callable
from copy import copy
from functools import cached_property
from typing import TypeAlias

import numpy as np

from .._arrays.layout import Layout
from .._gp.process import Prediction
from .._measures.measure import Target
from .._threads import threads_for
from .._types import Array, Indices
from .data import Data
from .repeats import is_exact
from .surrogate import Surrogate
from .two_stage.stage_one import StageOne

Builder: TypeAlias = Callable[[Data, str], Surrogate]


class Model:
    def __init__(
        self, runs: Data, outputs: Layout, method: str, sets: list[Indices], build: Builder
    ) -> None:
        """`sets` holds the outputs that share a surrogate. Those in none are constant."""
        self.runs, self.outputs, self.method = runs, outputs, method
        self.table = runs  # as they were given, with any repeats
        self.inflation = 1.0  # on every variance, for correlation between runs
        binary = np.isin(runs.y, (0, 1)).all(axis=0) & (np.ptp(runs.y, axis=0) > 0)
        # (2, k). Over three decades, a sign is no accident.
        positive = binary | runs.spans_decades & (1e3 * runs.y.min(axis=0) < runs.y.max(axis=0))
        self.bounds = np.where([positive, binary], [[0], [1]], [[-np.inf], [np.inf]])
        standard, self.centre, self.scale = runs.standardised()
        with threads_for(len(runs)):
            built = [build(standard.outputs(each), f"output {each[0]}") for each in sets]
        self.surrogates: list[tuple[Indices, Surrogate]] = list(zip(sets, built, strict=True))

    def only(self, wanted: Indices) -> "Model":
        """The same model, which spends no time on other outputs and takes them as constant."""
        model = copy(self)
        model.surrogates = [pair for pair in self.surrogates if np.isin(pair[0], wanted).any()]
        return model

    @cached_property
    def exhaustive(self) -> bool:
        """Whether f has been run, without noise, at every value that x can take."""
        listed = None if self.runs.theta.size else self.runs.measure.all_values(len(self.runs))
        return bool(listed and len(listed[1]) == len(self.runs) and is_exact(self.table))

    @property
    def stages(self) -> list[tuple[Indices, StageOne]]:
        return [(columns, each.stage_one) for columns, each in self.surrogates if each.stage_one]

    def mean(self, target: Target) -> Array:
        mean = np.zeros((len(target.theta), len(self.scale)))
        for columns, surrogate in self.surrogates:
            mean[:, columns] = surrogate.mean(target)
        return np.clip(self.centre + self.scale * mean, *self.bounds)

    def predict(self, target: Target, pairs: bool = False) -> Prediction:
        """Variances are in units of `scale` squared, so that outputs of any size can be squared."""
        count, outputs = len(target.theta), len(self.scale)
        mean, variance = np.zeros((count, outputs)), np.zeros((outputs, count))
        sources: dict[int, tuple[Prediction, int]] = {}
        for columns, surrogate in self.surrogates:
            prediction = surrogate.predict(target, pairs)
            mean[:, columns], variance[columns] = prediction.mean, prediction.variance
            sources |= {column: (prediction, j) for j, column in enumerate(columns)}

        def covariance(column: int) -> Array:
            if column not in sources:
                return np.zeros((count, count))
            return self.inflation * sources[column][0].covariance(sources[column][1])

        mean = np.clip(self.centre + self.scale * mean, *self.bounds)
        return Prediction(mean, self.inflation * variance, covariance)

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
