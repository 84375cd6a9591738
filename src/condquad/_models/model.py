"""A model of all of f's outputs, in the user's units. It can be integrated over any Target."""

from collections.abc import Callable
from copy import copy
from dataclasses import replace
from functools import cached_property
from typing import TypeAlias

import numpy as np

from .._arrays.layout import Layout
from .._gp.process import Prediction
from .._measures.importance import Importance
from .._measures.measure import Target
from .._threads import threads_for
from .._types import Array, Indices
from .bounds import unbroken
from .candidates import Kernels
from .data import Data
from .picked import Picked
from .repeats import is_exact
from .sharing import Arrangement
from .surrogate import Surrogate
from .two_stage.stage_one import StageOne

Builder: TypeAlias = Callable[[Data, str], Surrogate]


class Model:
    """Surrogates model terms: outputs as they are, and the coefficients of curves."""

    def __init__(
        self,
        runs: Data,
        outputs: Layout,
        method: str,
        terms: Arrangement,
        bounds: Array,
        build: Builder,
    ) -> None:
        self.runs = runs
        self.outputs = outputs
        self.method = method
        self.stated_bounds = bounds
        self.bounds = unbroken(bounds, runs.y, outputs)
        self.table = runs  # as they were given, with any repeats
        self.kernels = Kernels()  # what the user set, for fitting again
        self.inflation = 1.0  # on every variance, for correlation between runs
        self.importance: Importance | None = None  # where θ reweights a sample
        self.centre = terms.centre
        self.scale = terms.scale
        self.bases = terms.bases
        noise = runs.known_noise
        noise = None if noise is None else noise / np.where(self.scale > 0, self.scale, 1) ** 2
        standard = replace(runs, y=terms.y, known_noise=noise)
        sets = terms.sets
        with threads_for(len(runs)):
            built = [build(standard.outputs(each), f"output {each[0]}") for each in sets]
        self.surrogates: list[tuple[Indices, Surrogate]] = list(zip(sets, built, strict=True))

    def only(self, wanted: Indices) -> "Model":
        """The same model, which spends no time on other outputs and takes them as constant."""
        model = copy(self)
        model.bases = [basis for basis in self.bases if np.isin(basis.columns, wanted).any()]
        wanted = np.concatenate([wanted, *(basis.slots for basis in model.bases)])
        model.surrogates = [pair for pair in self.surrogates if np.isin(pair[0], wanted).any()]
        return model

    def rung(self, level: int) -> "Model":
        """The part that runs at one level of fidelity inform. Only its variances have a meaning."""
        model = copy(self)
        parts = ((own, each.rung(level)) for own, each in self.surrogates)
        model.surrogates = [(own, part) for own, part in parts if part]
        return model

    def entry(self, columns: slice, outputs: Layout) -> "Model":
        """The model of these outputs alone. They must hold all of a curve, or none of it."""
        own = np.arange(self.outputs.dim)[columns]
        start = columns.start
        model = self.only(own)
        model.runs = self.runs.outputs(own)
        model.table = self.table.outputs(own)
        model.outputs = outputs
        model.bounds = self.bounds[:, own]
        model.stated_bounds = self.stated_bounds[:, own]
        model.centre = self.centre[own]
        model.scale = self.scale[own]
        model.bases = [replace(basis, columns=basis.columns - start) for basis in model.bases]
        picks = [(at, each, np.flatnonzero(np.isin(at, own))) for at, each in model.surrogates]
        model.surrogates = [(at[kept] - start, Picked(each, kept)) for at, each, kept in picks]
        return model

    @property
    def terms(self) -> Indices:
        """The columns of the terms that are uncertain, in order."""
        each = [columns for columns, _ in self.surrogates] + [b.slots[-1:] for b in self.bases]
        return np.sort(np.concatenate([np.empty(0, np.intp), *each]))

    @property
    def term_sizes(self) -> Array:
        """How much each term counts: a curve's by their sizes, with the first as one output."""
        sizes = np.ones(len(self.scale))
        for basis in self.bases:
            sizes[basis.slots[:-1]] = basis.sizes / basis.sizes[0]
        return sizes

    def expand(self, values: Array, power: int = 1) -> Array:
        """Terms become outputs, in place on the last axis. Power 2 is for independent variances."""
        for basis in self.bases:
            values[..., basis.columns] = values[..., basis.slots] @ basis.loadings**power
        return values

    def _in_own_units(self, terms: Array) -> Array:
        return np.clip(self.centre + self.scale * self.expand(terms), *self.bounds)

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
        return self._in_own_units(mean)

    def predict(self, target: Target, pairs: bool = False) -> Prediction:
        """The outputs' means, and the terms' variances: standardised, so that any size squares."""
        count = len(target.theta)
        outputs = len(self.scale)
        mean = np.zeros((count, outputs))
        variance = np.zeros((outputs, count))
        sources: dict[int, tuple[Prediction, int]] = {}
        for columns, surrogate in self.surrogates:
            prediction = surrogate.predict(target, pairs)
            mean[:, columns] = prediction.mean
            variance[columns] = prediction.variance
            sources |= {column: (prediction, j) for j, column in enumerate(columns)}
        # What a basis leaves out is taken to have integrals as large as its last terms have.
        rests = {int(b.slots[-1]): (b.last_terms, mean[:, b.last_terms]) for b in self.bases}
        for slot, (last, sizes) in rests.items():
            variance[slot] = (variance[last] + sizes.T**2).mean(axis=0)

        def covariance(column: int) -> Array:
            if column in rests:
                last, sizes = rests[column]
                total = sum(map(covariance, last)) + self.inflation * sizes @ sizes.T
                return np.asarray(total / len(last))
            if column not in sources:
                return np.zeros((count, count))
            return self.inflation * sources[column][0].covariance(sources[column][1])

        return Prediction(self._in_own_units(mean), self.inflation * variance, covariance)

    def noise(self, theta: Array) -> Array:
        """The std of one run's noise at each θ, (m, k), for joint models."""
        variance = np.zeros((len(theta), len(self.scale)))
        for columns, surrogate in self.surrogates:
            shape = surrogate.leader().noise_shape(theta)
            variance[:, columns] = np.outer(shape, surrogate.summary().noise)
        return np.sqrt(self.expand(variance, 2)) * self.scale

    def left_out_errors(self) -> Array:
        """Each run less its prediction from the others, (n, k), for joint models."""
        errors = np.zeros(self.runs.y.shape)
        for columns, surrogate in self.surrogates:
            errors[:, columns] = surrogate.summary().residuals
        return self.expand(errors) * self.scale

    def correlation(self, target: Target) -> Array:
        """Between the errors of `terms`, from how alike the runs pull on them."""
        correlation = np.eye(len(terms := self.terms))
        modelled = np.searchsorted(terms, [c for columns, _ in self.surrogates for c in columns])
        if len(modelled) > 1:
            shifts = np.hstack([surrogate.shifts(target) for _, surrogate in self.surrogates])
            shifts /= np.linalg.norm(shifts, axis=0) + np.finfo(float).tiny
            correlation[np.ix_(modelled, modelled)] = shifts.T @ shifts
            np.fill_diagonal(correlation, 1)
        return correlation

    def group_moments(self) -> tuple[Array, Array]:
        """The mean and std of each group's integral in stage I, (T, k)."""
        mean, variance = np.zeros((2, len(self.stages[0][1].theta), self.outputs.dim))
        for columns, first in self.stages:
            mean[:, columns] = first.mean
            variance[:, columns] = first.variance
        for basis in self.bases:
            variance[:, basis.slots[-1]] = (variance + mean**2)[:, basis.last_terms].mean(axis=1)
        return self._in_own_units(mean), self.scale * np.sqrt(self.expand(variance, 2))
