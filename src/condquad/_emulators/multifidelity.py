"""An autoregressive model over levels of fidelity (Kennedy and O'Hagan, 2000).

Each level is a weighted sum of cheaper ones, plus a discrepancy with a model of its own. The
weights may be zero, so a level that tells nothing is ignored.
"""

import operator
from collections.abc import Callable, Mapping
from copy import copy
from dataclasses import dataclass, replace
from functools import reduce

import numpy as np

from .._kernels.kernels import Shape
from .._measures.measure import FidelityLevels
from .._measures.target import Target
from .._threads import one_thread
from .._types import Array, Indices
from .._uncertainty.factors import variance_inflation
from .._uncertainty.prediction import Prediction
from .candidates import Candidate
from .coordinates import InputScale
from .data import Data
from .emulator import Component, Emulator
from .gp import GP
from .hidden_inputs import likeliest_form
from .search_space import SearchSpace
from .summary import FitSummary

FEWEST_AT_LEVEL = 4
_PILOT_RUNS = 192
_PENALTY_PER_WEIGHT = 3.0  # what a weight must gain in log density, to be more than chance


@dataclass(frozen=True)
class Discrepancy:
    """What one level adds to its `parents`: centre + scale × an emulator of the runs `rows`."""

    emulator: Emulator
    rows: Indices
    centre: Array
    scale: Array
    parents: tuple[int, ...]

    def component(self, weight: Array) -> Component:
        inflation = variance_inflation(len(self.rows), fitted_weights=len(self.parents))
        return Component(self.emulator, weight * self.scale, weight * self.centre, inflation)


def _autoregression(runs: Data, lower: dict[int, Array]) -> dict[int, Array]:
    """The weights, (k,), on the cheaper levels that leave the likeliest discrepancy."""
    rows = runs.shuffle[:_PILOT_RUNS]
    lower = {level: results[rows] for level, results in lower.items()}
    usable = [j for j in sorted(lower, reverse=True) if np.ptp(lower[j], axis=0).all()]
    options = {(), *((j,) for j in usable), *(tuple(usable[:size]) for size in (2, 3))}
    runs = likeliest_form(runs.take(rows), SearchSpace())
    pilot = Candidate(InputScale.SCORES, Shape.RBF, Shape.RBF)
    coordinates = pilot.coordinates(runs)
    plain = pilot.training(coordinates, slice(None))

    def fitted(parents: tuple[int, ...], column: int) -> tuple[float, Array]:
        trend = np.column_stack([plain.trend[0], *(lower[j][:, column] for j in parents)])
        if len(trend) < 3 + trend.shape[1] or np.linalg.cond(trend) > 1e9:
            return np.inf if parents else 0.0, np.zeros(len(parents))
        training = replace(plain, y=plain.y[..., [column]], trend=trend[None])
        objective = pilot.objective(coordinates, SearchSpace(), [training])
        best = objective.minimise(None, steps=15)
        kriging = objective.likelihood.at(best.parameters)[0].kriging
        return best.value + _PENALTY_PER_WEIGHT * len(parents), kriging.coefficients[
            0, 1:, 0
        ].astype(float)

    with one_thread():
        fits = {parents: fitted(parents, 0) for parents in sorted(options)}
        parents = min(fits, key=lambda option: fits[option][0])
        columns = range(1, runs.y.shape[1] if parents else 0)
        others = [fitted(parents, column)[1] for column in columns]
    return dict(zip(parents, np.transpose([fits[parents][1], *others]), strict=True))


class AutoregressiveGP(Emulator):
    """Each level as a weighted sum of cheaper ones, plus an independent discrepancy."""

    def __init__(
        self, runs: Data, fidelity: FidelityLevels, build: Callable[[Data, int], Emulator]
    ) -> None:
        """`build` models the standardised discrepancy of one level."""
        self._fidelity = fidelity
        self._runs = runs
        self._discrepancies: dict[int, Discrepancy] = {}
        # weights[a, b]: how much of level b's discrepancy is in level a, for each output.
        self._weights = np.zeros((len(fidelity.costs),) * 2 + runs.y.shape[1:])
        for level in np.flatnonzero(fidelity.counts(runs.x) >= FEWEST_AT_LEVEL).tolist():
            rows = np.flatnonzero(fidelity.levels(runs.x) == level)
            at_level = runs.take(rows)
            lower = {j: self._results(at_level, j) for j in self._discrepancies}
            weights = _autoregression(at_level, lower) if lower else {}
            rest = at_level.y - sum(weight * lower[j] for j, weight in weights.items())
            standard, centre, scale = replace(at_level, y=rest).standardised()
            emulator = build(standard, level)
            self._discrepancies[level] = Discrepancy(emulator, rows, centre, scale, tuple(weights))
            self._weights[level] = sum(weight * self._weights[j] for j, weight in weights.items())
            self._weights[level, level] = 1

    def _results(self, at: Data, level: int) -> Array:
        """The results of a cheaper level at the same inputs: as run, or else as predicted."""
        runs = self._runs.take(self._discrepancies[level].rows)
        moved = replace(at, x=self._fidelity.moved(at.x, level))
        made = {row.tobytes(): y for row, y in zip(np.c_[runs.theta, runs.x], runs.y, strict=True)}
        none = np.full(at.y.shape[1], np.nan)
        results = np.array([made.get(row.tobytes(), none) for row in np.c_[at.theta, moved.x]])
        if len(missing := np.flatnonzero(np.isnan(results[:, 0]))):
            results[missing] = self.mean(moved.take(missing).as_points())
        return results

    def _components(self, weights: Array) -> list[Component]:
        """`weights` has the levels on its last axis but one."""
        parts = self._discrepancies.items()
        return [d.component(weights[..., j, :]) for j, d in parts if weights[..., j, :].any()]

    def components(self) -> list[Component]:
        return self._components(self._weights[-1])

    def _at_points(self, target: Target) -> list[Component]:
        assert target.values is not None
        levels = self._fidelity.levels(target.values)
        if not set(levels.tolist()) <= set(self._discrepancies):
            raise ValueError(f"x holds a level with fewer than {FEWEST_AT_LEVEL} runs. Add runs.")
        return self._components(self._weights[levels])

    def mean(self, target: Target) -> Array:
        return np.asarray(sum(c.mean(c.emulator.mean(target)) for c in self._at_points(target)))

    def predict(self, target: Target) -> Prediction:
        each = (c.prediction(c.emulator.predict(target)) for c in self._at_points(target))
        return reduce(operator.add, each)

    def control_effect(self, points: Target, draws: Mapping[int, Array]) -> Array:
        each = (
            c.weight * c.emulator.control_effect(points, draws) for c in self._at_points(points)
        )
        return np.asarray(sum(each))

    def rough_std(self, points: Target) -> Array:
        each = (c.weight * c.emulator.rough_std(points) for c in self._at_points(points))
        return np.asarray(reduce(np.hypot, each, np.zeros(1)))

    def at_level(self, level: int) -> Emulator | None:
        if not self._weights[-1, level].any():
            return None
        part = copy(self)
        part._weights = self._weights * (np.arange(len(self._weights)) == level)[:, None]
        return part

    def parents(self, level: int) -> set[int]:
        return set(self._discrepancies[level].parents) if level in self._discrepancies else set()

    @property
    def base_gp(self) -> GP:
        return self.components()[-1].emulator.base_gp

    def acquisition_weights(self, points: Target) -> Array | None:
        return self.components()[-1].emulator.acquisition_weights(points)

    @property
    def residuals(self) -> Array:
        return self.summary().residuals

    def influence(self, target: Target) -> Array:
        pulls = np.zeros(self._runs.y.shape)
        for level, part in self._discrepancies.items():
            weight = self._weights[-1, level] * part.scale
            pulls[part.rows] = weight * part.emulator.influence(target)
        return pulls

    def summary(self) -> FitSummary:
        names = dict(self._runs.measure.layout.labels)[self._fidelity.column]
        residuals = np.zeros(self._runs.y.shape)
        texts = []
        relevance = []
        noise = []
        for level, part in self._discrepancies.items():
            summary = part.emulator.summary()
            weight = self._weights[-1, level] * part.scale
            residuals[part.rows] = summary.residuals * weight
            relevance.append(summary.relevance * weight**2)
            noise.append(summary.noise * weight**2)
            if self._weights[-1, level].any():
                parents = " and ".join(repr(names[j]) for j in part.parents)
                base = f"a multiple of {parents}, plus " if parents else ""
                texts.append(f"at level {names[level]!r}, {base}{summary.model}")
        totals = (np.sum(relevance, axis=0), np.sum(noise, axis=0))
        return FitSummary("; ".join(texts), *totals, residuals, summary.skipped)
