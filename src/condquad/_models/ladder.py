"""A model over levels of fidelity (Kennedy and O'Hagan, 2000).

Each level is a weighted sum of cheaper ones, plus a gap with a model of its own. The weights may
be zero, so a level that tells nothing is ignored.
"""

from collections.abc import Callable
from copy import copy
from dataclasses import dataclass, replace

import numpy as np

from .._gp.process import Prediction
from .._kernels.kernels import Shape
from .._measures.measure import Ladder, Target
from .._threads import one_thread
from .._types import Array, Indices
from .candidates import Candidate, Kernels
from .coordinates import InputScale
from .data import Data
from .forms import likeliest_form
from .joint import FittedCandidate
from .surrogate import FitSummary, Surrogate
from .two_stage.stage_one import StageOne

FEWEST_AT_LEVEL = 4
_PILOT_RUNS = 192
_PER_WEIGHT = 3.0  # what a weight must gain in log density, to be more than chance
_FLATTERY = 4.0  # weights are fitted to the same runs as the gap, which hides some of its error


@dataclass(frozen=True)
class _Gap:
    """What one level adds to the cheaper ones: centre + scale × a surrogate."""

    surrogate: Surrogate
    rows: Indices
    centre: Array
    scale: Array
    parents: tuple[int, ...]
    inflation: float


def _relate(runs: Data, lower: dict[int, Array]) -> dict[int, Array]:
    """The weights, (k,), on the cheaper levels that leave the likeliest gap."""
    rows = runs.shuffle[:_PILOT_RUNS]
    runs = runs.take(rows)
    lower = {j: own[rows] for j, own in lower.items()}
    usable = [j for j in sorted(lower, reverse=True) if np.ptp(lower[j], axis=0).all()]
    options = {(), *((j,) for j in usable), *(tuple(usable[:size]) for size in (2, 3))}
    runs = likeliest_form(runs, Kernels())
    pilot = Candidate(InputScale.SCORES, Shape.RBF, Shape.RBF)
    coordinates = pilot.coordinates(runs)
    plain = pilot.training(coordinates, slice(None))

    def fitted(parents: tuple[int, ...], column: int) -> tuple[float, Array]:
        trend = np.column_stack([plain.trend[0], *(lower[j][:, column] for j in parents)])
        if len(trend) < 3 + trend.shape[1] or np.linalg.cond(trend) > 1e9:
            return np.inf if parents else 0.0, np.zeros(len(parents))
        training = replace(plain, y=plain.y[..., [column]], trend=trend[None])
        objective = pilot.objective(coordinates, Kernels(), [training])
        best = objective.minimise(None, steps=15)
        weights = (
            objective.likelihood.at(best.parameters)[0].kriging.coefficients[0, 1:, 0].astype(float)
        )
        return best.value + _PER_WEIGHT * len(parents), weights

    with one_thread():
        found = {parents: fitted(parents, 0) for parents in sorted(options)}
        parents = min(found, key=lambda own: found[own][0])
        others = [
            fitted(parents, column)[1] for column in range(1, runs.y.shape[1] if parents else 0)
        ]
    return dict(zip(parents, np.transpose([found[parents][1], *others]), strict=True))


class Laddered(Surrogate):
    stage_one: StageOne | None = None

    def __init__(self, runs: Data, ladder: Ladder, build: Callable[[Data, int], Surrogate]) -> None:
        self._ladder = ladder
        self._runs = runs
        self._gaps = dict[int, _Gap]()
        # shares[a, b]: how much of level b's gap is in level a, for each output.
        self._shares = np.zeros((len(ladder.costs),) * 2 + runs.y.shape[1:])
        for level in np.flatnonzero(ladder.counts(runs.x) >= FEWEST_AT_LEVEL).tolist():
            rows = np.flatnonzero(ladder.levels(runs.x) == level)
            own = runs.take(rows)
            lower = {j: self._results(own, j) for j in self._gaps}
            weights = _relate(own, lower) if lower else {}
            gap = own.y - sum(weight * lower[j] for j, weight in weights.items())
            standard, centre, scale = replace(own, y=gap).standardised()
            inflation = 1 + _FLATTERY * len(weights) / len(rows)
            surrogate = build(standard, level)
            self._gaps[level] = _Gap(surrogate, rows, centre, scale, tuple(weights), inflation)
            self._shares[level] = sum(weight * self._shares[j] for j, weight in weights.items())
            self._shares[level, level] = 1
        self.form = self._gaps[ladder.top].surrogate.form

    def _results(self, at: Data, level: int) -> Array:
        """Of a cheaper level at the same inputs: as run, or else as predicted."""
        runs = self._runs.take(self._gaps[level].rows)
        x = self._ladder.moved(at.x, level)
        made = {row.tobytes(): y for row, y in zip(np.c_[runs.theta, runs.x], runs.y, strict=True)}
        found = np.array([made.get(r.tobytes(), np.nan * at.y[0]) for r in np.c_[at.theta, x]])
        missing = np.flatnonzero(np.isnan(found[:, 0]))
        known = np.ones(x.shape[1], bool)
        for rows in filter(len, np.array_split(missing, len(missing) // 1024 + 1)):
            measure = at.measure.take(at.at[rows])
            found[rows] = self.mean(Target(at.theta[rows], measure, known, x[rows]))
        return found

    def _parts(self, target: Target) -> list[tuple[_Gap, Array]]:
        """Each gap that the target holds, with its share, (m, k)."""
        levels = np.full(len(target.theta), self._ladder.top)
        if target.pointwise and target.values is not None:
            levels = self._ladder.levels(target.values)
            if not set(levels.tolist()) <= set(self._gaps):
                raise ValueError(
                    f"x holds a level with fewer than {FEWEST_AT_LEVEL} runs. Add runs."
                )
        shares = self._shares[levels]
        return [(gap, shares[:, j]) for j, gap in self._gaps.items() if shares[:, j].any()]

    def rung(self, level: int) -> Surrogate | None:
        if not self._shares[-1, level].any():
            return None
        part = copy(self)
        part._shares = self._shares * (np.arange(len(self._shares)) == level)[:, None]
        return part

    def parents(self, level: int) -> set[int]:
        return set(self._gaps[level].parents) if level in self._gaps else set()

    @property
    def _dearest(self) -> _Gap:
        return self._gaps[int(np.flatnonzero(self._shares[-1].any(axis=1))[-1])]

    def leader(self) -> FittedCandidate:
        return self._dearest.surrogate.leader()

    def doubt(self, pool: Data) -> Array | None:
        return self._dearest.surrogate.doubt(pool)

    def mean(self, target: Target) -> Array:
        each = (s * (g.centre + g.scale * g.surrogate.mean(target)) for g, s in self._parts(target))
        return np.asarray(sum(each))

    def predict(self, target: Target, pairs: bool) -> Prediction:
        parts = [(g, s, g.surrogate.predict(target, pairs)) for g, s in self._parts(target)]
        mean = sum(share * (gap.centre + gap.scale * own.mean) for gap, share, own in parts)
        sizes = [((share * gap.scale).T * np.sqrt(gap.inflation), own) for gap, share, own in parts]
        return Prediction(
            np.asarray(mean),
            np.asarray(sum(size**2 * own.variance for size, own in sizes)),
            lambda j: np.asarray(sum(np.outer(s[j], s[j]) * own.covariance(j) for s, own in sizes)),
        )

    def shifts(self, target: Target) -> Array:
        shifts = np.zeros(self._runs.y.shape)
        for gap, share in self._parts(target):
            shifts[gap.rows] = share[0] * gap.scale * gap.surrogate.shifts(target)
        return shifts

    def summary(self) -> FitSummary:
        names = dict(self._runs.measure.layout.labels)[self._ladder.column]
        residuals = np.zeros(self._runs.y.shape)
        texts = []
        relevance = []
        noise = []
        for level, gap in self._gaps.items():
            own = gap.surrogate.summary()
            size = self._shares[-1, level] * gap.scale
            residuals[gap.rows] = own.residuals * size
            relevance.append(own.relevance * size**2)
            noise.append(own.noise * size**2)
            if self._shares[-1, level].any():
                base = " and ".join(repr(names[j]) for j in gap.parents)
                gap_text = f"a multiple of {base}, plus " if base else ""
                texts.append(f"at level {names[level]!r}, {gap_text}{own.model}")
        shares = np.minimum(np.sum(relevance, axis=0), 1)
        return FitSummary("; ".join(texts), shares, np.sum(noise, axis=0), residuals)
