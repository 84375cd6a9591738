"""Some outputs of the fitted f as a function of normal scores, for the sampler of tails."""

from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import special

from ..._checks.fit_view import View
from ..._emulators.noise_model import NoiseQuantiles
from ..._measures.block import MAX_SCORE
from ..._measures.measure import Measure
from ..._measures.target import Target
from ..._quadrature.extrapolation import deviation
from ..._sampling.tempering import LEAST_CHANCE
from ..._types import Array, Indices, Mask
from ..._uncertainty.sources import Source, key_of
from ..._uncertainty.uncertain import Uncertain, add
from .events import Event
from .local_error import LocalError

_MOST_NOISE_STDS = 2.5  # stds of the noise
_MOST_STD_RATIO = 2.0  # the full std over the kernel's own, beyond which the kernel misleads
_RARE_LEVEL = 0.01  # a chance below which a sampler's first particles may all miss a level
_PLATEAU_RUNS = 3  # runs that share a result


class NodeSet(NamedTuple):
    """N points for each of A rows."""

    inputs: Target  # (A·N)
    noise: Array  # standard normals, (A, N, k), or (A, N, 0) where f has no noise

    @property
    def shape(self) -> tuple[int, int, int]:
        """The shape (A, N, -1), for `reshape`."""
        return (self.noise.shape[0], self.noise.shape[1], -1)

    @property
    def rows(self) -> Array:
        """θ and x side by side."""
        assert self.inputs.values is not None
        return np.hstack([self.inputs.theta, self.inputs.values])

    def take(self, picks: Indices) -> "NodeSet":
        """The nodes `picks`, (A, M), of each row's own."""
        flat = picks + self.noise.shape[1] * np.arange(len(picks))[:, None]
        noise = np.take_along_axis(self.noise, picks[..., None], axis=1)
        return NodeSet(self.inputs.take(flat.ravel()), noise)


def _excess(total: Array, part: Array) -> Array:
    """The std that makes up `total` with an independent `part`, or 0."""
    return np.asarray(np.sqrt(np.maximum(total - part, 0)) * np.sqrt(total + part))


def _levels_of(measure: Measure, column: int) -> tuple[Array, Array] | None:
    alone = any(block.dim == 1 and columns.start == column for block, columns in measure.parts())
    return measure.select(np.arange(measure.dim) == column).all_values(1024) if alone else None


class TailModel:
    """Any noise has scores of its own, after those of x."""

    def __init__(self, view: View, columns: Indices, event: Event | None = None) -> None:
        """`columns` are of the view's outputs. The model suits the limits of `event`."""
        self.view = view
        self._columns = view.columns[columns]
        whole = view.fit.emulated.with_seeds_as_noise
        self._y = whole.runs.y[:, self._columns]
        limits = np.empty((0, len(columns))) if event is None else np.r_[event.above, event.below]
        self._fit = whole.uncensored_at(self._columns, limits)
        self._terms = self._fit.terms.select(self._columns)
        self.function = self._fit.pointwise.select(self._columns).alone()
        self.units = np.where(self._terms.scale > 0, self._terms.scale, 1)
        nugget, left_out = (each[self._columns] for each in whole.noise_and_left_out_error())
        self._left_out = left_out * self._terms.scale
        signed = whole.noise_model.residuals[:, self._columns]
        residuals = np.abs(signed)
        noise = whole.noise(whole.runs.as_points())[:, self._columns] / self.units
        self._noisy = whole.noise_model.is_random[self._columns]
        self._noise_quantiles = {
            j: NoiseQuantiles.fit(signed[:, j] / noise[:, j]) for j in np.flatnonzero(self._noisy)
        }
        # A nugget that is no noise counts as an error of the model.
        self._least_error = nugget * (whole.noise_model.dominant[self._columns] & ~self._noisy)
        unexplained = _excess(residuals, _MOST_NOISE_STDS * noise * self._noisy)
        if (
            event is None
        ):  # a quantile gains no coverage from this floor, and a goal cannot lower it
            unexplained[:] = 0
        key = key_of(whole.key, "local", *self._columns.tolist())
        self._local = LocalError(whole.runs, unexplained, key)
        self.inputs = whole.runs.x.shape[1]
        self.dim = self.inputs + len(columns) * bool(self._noisy.any())
        self.censored = np.array([whole.is_censored(column) for column in self._columns])

    @cached_property
    def ends(self) -> Array:
        """Any floor and ceiling, (2, k), through which the model's own values go on."""
        extremes = np.array([self._y.min(axis=0), self._y.max(axis=0)])
        shared = (self._y == extremes[:, None]).sum(axis=1) >= _PLATEAU_RUNS
        return np.where(shared & self.censored, extremes, [[-np.inf], [np.inf]])

    def target(self, theta: Array) -> Target:
        return self.view.targets.target(theta)

    def points(self, target: Target, rows: Indices, scores: Array) -> NodeSet:
        """Scores are (A, N, dim), for these rows of `target`."""
        of_x = np.clip(scores[..., : self.inputs], -MAX_SCORE, MAX_SCORE)
        nodes = target.nodes(rows.repeat(scores.shape[1]), of_x.reshape(-1, self.inputs))
        return NodeSet(nodes, scores[..., self.inputs :])

    def listed(self, target: Target, most: int) -> tuple[NodeSet, Array] | None:
        """Every value of x, with its probability, if they are few and f has no noise."""
        measure, columns = target.averaged
        if self._noisy.any() or measure.varies or not (listed := measure.all_values(most)):
            return None
        values, mass = listed
        count = len(target.theta)
        rows = np.arange(count).repeat(len(mass))
        x = np.tile(values[:, np.argsort(columns)], (count, 1))
        inputs = Target.points(target.theta[rows], target.measure.take(rows), x)
        return NodeSet(inputs, np.empty((count, len(mass), 0))), np.tile(mass, (count, 1))

    def values(self, points: NodeSet) -> Array:
        """The fitted f plus its noise at these nodes, (A, N, k)."""
        values = self._terms.in_own_units(self._fit.terms_at(points.inputs, self._terms.used))
        if points.noise.size:
            std = self._fit.noise(points.inputs)[:, self._columns]
            for j, quantiles in self._noise_quantiles.items():
                values[:, j] += std[:, j] * quantiles(points.noise[..., j].ravel())
        return values.reshape(points.shape)

    def landmarks(self, target: Target, centre: Array) -> Array:
        """Scores, (R, dim), that may lie behind a jump, where no slope leads a sampler.

        They are those of the runs that the others predict worst, and of each rare end of a discrete
        input on the way to `centre`, where the sampler has found the tail.
        """
        landmarks = [np.pad(self._local.outliers, ((0, 0), (0, self.dim - self.inputs)))]
        measure, columns = target.averaged
        for j in np.flatnonzero(measure.discrete & (not measure.varies)).tolist():
            masses = (_levels_of(measure, j) or (None, np.ones(1)))[1]
            for side, mass in ((-1, masses[0]), (1, masses[-1])):
                if LEAST_CHANCE < mass < _RARE_LEVEL:
                    points = np.outer([0, 0.25, 0.5, 0.75], centre)
                    points[:, columns[j]] = -side * special.ndtri(mass / 2)
                    landmarks.append(points)
        return np.vstack(landmarks)

    def _kernel_std(self, points: NodeSet) -> Array:
        """The kernel's own std, (A·N, k), in `units`, with no check against the runs."""
        stds = self._fit.rough_std(points.inputs, self._terms.used)
        return np.asarray(np.sqrt(self._terms.expand(stds**2, 2)))

    def rough_std(self, points: NodeSet) -> Array:
        """A quick std of the error of `values`, (A, N, k)."""
        std = np.maximum(self._kernel_std(points), self._local.at(points.inputs)[1])
        # A draft has no price for what lies beyond the runs, and yet should send runs there.
        std = np.hypot(std, deviation(self.function.range.beyond(points.rows).max(axis=1))[:, None])
        return np.asarray(std * self.units).reshape(points.shape)

    def error(self, points: NodeSet) -> Uncertain:
        """The error of `values`, (A, N, k), with its paths: at least the local error."""
        stated = self.function.predict(points.rows)
        runs, local = self._local.at(points.inputs)
        local = np.maximum(local, self._least_error) * self.units
        rest = self._local.unit_errors[runs].scaled(_excess(local, stated.scale))
        total = add(stated, rest)
        for j, quantiles in self._noise_quantiles.items():
            std = self._fit.noise(points.inputs)[:, self._columns] * (
                np.arange(len(self.units)) == j
            )
            loadings = quantiles.error(points.noise[..., j].ravel())[..., None] * std
            key = key_of(self._fit.key, "the noise's tails", int(self._columns[j]))
            total = add(total, Uncertain.linear(0 * std, loadings, key, Source.NOISE))
        return total.reshape(points.shape)

    def understated(self, points: NodeSet, stds: Array) -> Indices:
        """The run, (A, N), beside each point at which the kernel falls short of `stds`, else −1."""
        kernel = self._kernel_std(points).reshape(points.shape) * self.units
        runs = self._local.at(points.inputs)[0].reshape(points.shape[:2])
        return np.where((stds > _MOST_STD_RATIO * kernel).any(axis=2), runs, -1)

    def lost(self, points: NodeSet) -> Array | None:
        """The chance that a run gives no result, (A, N), if there is a region where none does."""
        if not (missing := self._fit.missing):
            return None
        return missing.chance(points.inputs).reshape(points.shape[:2])

    def unrun_levels(self, theta: Array) -> list[tuple[int, float, Array]]:
        """Each label that no run has, and each other value of a count that all runs share.

        The model can say nothing of them. Each comes with its column and its chance at each θ.
        """
        measure, columns = self.target(theta).averaged
        runs = self._fit.runs
        unrun = []
        for j in np.flatnonzero(measure.discrete & ~measure.hidden).tolist():
            seen = np.unique(runs.x[:, columns[j]])
            is_blind = len(seen) == 1 or measure.layout.levels[j]
            if is_blind and not measure.varies and (listed := _levels_of(measure, j)):
                unrun += [
                    (int(columns[j]), value, np.full(len(theta), mass))
                    for value, mass in zip(listed[0][:, 0].tolist(), listed[1], strict=True)
                    if value not in seen
                ]
        return unrun

    def strict(self, event: Event) -> tuple[Event, Mask]:
        """The same event, with its limits off any value that runs take again and again.

        The mask marks rows whose limit lies on a plateau that the model only approximates.
        """
        above, below = event.above.copy(), event.below.copy()
        blurred = np.zeros(len(above), bool)
        for j, y in enumerate(self._y.T):
            floor, ceiling = self.ends[:, j]
            for limits, side in ((above[:, j], 1), (below[:, j], -1)):
                for limit in np.unique(limits[np.isfinite(limits)]):
                    rows = limits == limit
                    shift, unsure = self._clearance(j, side * (y - limit))
                    limits[rows] += side * shift
                    blurred |= rows & unsure
            far = 1e6 * self.units[j]
            above[event.above[:, j] < floor, j] = below[event.below[:, j] <= floor, j] = floor - far
            above[event.above[:, j] >= ceiling, j] = ceiling + far
            below[event.below[:, j] > ceiling, j] = ceiling + far
        return replace(event, above=above, below=below), blurred

    def _clearance(self, column: int, excess: Array) -> tuple[float, bool]:
        """How far to move a limit towards the event. `excess` is that of each run."""
        rounding = 1e-9 * self.units[column]
        if self.censored[column] or self._noisy[column]:
            return 0.0, False
        if (self._y[:, column] % 1 == 0).all() and np.ptp(self._y[:, column]) < 1e4:
            return float(0.5 - (-excess[0]) % 1), False
        if np.count_nonzero(np.abs(excess) <= rounding) < _PLATEAU_RUNS:
            return rounding, False
        gap = excess[excess > rounding].min(initial=self.units[column])
        return max(gap / 2, 2 * self._left_out[column]), bool(self._left_out[column] > gap / 4)
