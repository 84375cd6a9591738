"""A known, cheap rule g on the model of f: the composite function g(f(x, θ), x, θ).

The rule is applied to the mean of f's emulators and to each of their sample paths, so its kinks
and jumps cost no runs (Astudillo and Frazier, 2019).
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from .._arrays.layout import Layout
from .._emulators.emulator import Emulator
from .._emulators.gp import GP, summed
from .._emulators.output_terms import OutputTerms
from .._emulators.summary import FitSummary
from .._measures.sobol import sobol_scores
from .._measures.target import Target, Targets
from .._types import Array, Indices
from .._uncertainty.paths import blocks, root_mean_square
from .._uncertainty.prediction import Prediction
from .._uncertainty.sources import Source
from .._uncertainty.uncertain import Uncertain
from .expectation import Expectation, Site
from .fit import JointFit
from .theta_range import typical_rows

_NUMBERS = 2**20  # that g gets in one call, which bounds the memory
_ERROR_NODES = 2**12  # over all integrals, on which paths are drawn
_PILOT = 2**11  # nodes that show the range of g
# Errors are magnified to this share of f's std, and their effect is shrunk again. Otherwise no
# node might lie near enough to a jump of g to be moved across it.
_LEAST_PERTURBATION = 0.02


class UndefinedError(ValueError):
    """g gave NaN or infinity."""


@dataclass(frozen=True)
class KnownRule:
    """`function` maps results (n, k), the draws behind x (n, dx) and θ (n, dθ) to (n, r)."""

    function: Callable[[Array, Array, Array], Array]
    outputs: Layout


class AppliedEmulator(Emulator):
    """The emulator of all outputs of g together, so that their paths keep their correlation."""

    def __init__(self, source: JointFit, columns: Indices, rule: KnownRule) -> None:
        """`columns` are the outputs of `source` that g gets."""
        self.source = source
        self.columns = columns
        self.rule = rule
        self._terms = source.terms.select(columns)
        self._bounds = source.bounds[:, columns]
        runs = source.runs
        signs = np.sign(runs.y[:, columns])
        self._signs = signs[0] * (signs == signs[0]).all(axis=0)  # 0 unless an output keeps one
        rows = np.linspace(0, len(runs) - 1, _PILOT).astype(np.intp)
        scores = np.random.default_rng(0).permutation(sobol_scores(runs.x.shape[1], 0, _PILOT, 0))
        self._pilot = Target(runs.theta, runs.measure.take(runs.at)).nodes(rows, scores)
        self.at_runs = rule.function(runs.y[:, columns], runs.x, runs.theta)
        self.results = np.vstack([self.at_runs, self._values(self._pilot)])
        self.centre = self.results.mean(axis=0)
        self.varies = np.ptp(self.results, axis=0) > 0
        # An output that is constant so far may still be near a jump, so it needs a unit too.
        unit = np.abs(self.centre) + (self.centre == 0)
        self.scale = np.where(self.varies, root_mean_square(self.results - self.centre), unit)

    @cached_property
    def pointwise(self) -> Expectation:
        """f at points. What lies beyond the runs is added once, to the integral of g."""
        function = self.source.pointwise.select(self.columns)
        within = replace(function.range, has_runs=False)
        return replace(function, range=within, extrapolation=None)

    def _results_of_f(self, points: Target) -> Array:
        values = self._terms.in_own_units(self.source.terms_at(points, self._terms.used))
        return np.asarray(np.clip(values, *self._bounds))

    def _values(self, points: Target) -> Array:
        """g of the mean of f, (count, r), in its own units."""
        points = replace(points, weights=None)
        step = max(_NUMBERS // (len(self.columns) + self.rule.outputs.dim), 1)
        if points.count <= step or (points.crossed and len(self.columns) <= 16):
            theta, x = points.coordinates()
            y = self._results_of_f(points)
            parts = (slice(start, start + step) for start in range(0, len(y), step))
            return np.vstack([self.rule.function(y[rows], x[rows], theta[rows]) for rows in parts])
        flat = points.flattened()
        chunks = np.array_split(np.arange(flat.count), flat.count // step + 1)
        return np.vstack([self._values(flat.take(rows)) for rows in chunks])

    def mean(self, target: Target) -> Array:
        return summed((self._values(target) - self.centre) / self.scale, target.weights)

    def _changes(self, value: Uncertain, errors: Array, theta: Array, x: Array) -> Array:
        """What `errors` of f, (b, m, k), do to the standardised g, (b, m, r)."""
        moved = np.clip(value.mean + errors, *self._bounds)
        # An output that keeps its sign in every run keeps it here, so that g may take its log.
        kept = self._signs * np.maximum(self._signs * moved, self._signs * value.mean / 100)
        moved = np.where(self._signs * value.mean > 0, kept, moved)
        count = len(errors)
        values = self.rule.function(
            np.vstack(list(moved)), np.tile(x, (count, 1)), np.tile(theta, (count, 1))
        )
        centre = self.rule.function(value.mean, x, theta)
        return np.asarray((values.reshape(count, *centre.shape) - centre) / self.scale)

    def _paths(self, value: Uncertain, points: Target, weights: Array | None, gain: float) -> Array:
        """Sample paths of the sums of g, (PATHS, sums, r), with f's errors magnified by `gain`."""
        theta, x = points.coordinates()
        parts = []
        for block in blocks(4 * len(x) * max(len(self.columns), self.rule.outputs.dim, x.shape[1])):
            errors = gain * np.asarray(sum(value.paths(block).values()))
            changes = self._changes(value, errors, theta, x)
            if gain > 1:  # whose even part would be magnified for good
                changes = (changes - self._changes(value, -errors, theta, x)) / (2 * gain)
            parts.append([summed(each, weights) for each in changes])
        return np.concatenate(parts)

    def predict(self, target: Target) -> Prediction:
        points, weights = _thinned(target)
        value = self.pointwise.predict(np.hstack(points.coordinates()))
        gain = 1.0
        if weights is not None:
            sizes = np.minimum(self._terms.scale, np.abs(value.mean)) + np.finfo(float).tiny
            gain = max(
                _LEAST_PERTURBATION / (np.quantile(value.scale / sizes, 0.9, axis=0).max() + 1e-15),
                1,
            )
        try:
            paths = self._paths(value, points, weights, gain)
        except UndefinedError:
            if gain == 1:
                raise
            paths = self._paths(value, points, weights, 1.0)
        return Prediction(
            self.mean(target), {Source.MODEL: np.mean(paths**2, axis=0)}, lambda: paths
        )

    def rough_std(self, points: Target) -> Array:
        """A quick std of g, from secants over two stds of each term of f."""
        points = points.flattened()
        theta, x = points.coordinates()
        value = Uncertain.exact(self._results_of_f(points))
        stds = self.source.rough_std(points, self._terms.used)
        squares = np.zeros((points.count, self.rule.outputs.dim))
        for term in self._terms.used[:8]:
            step = (
                2
                * self._terms.scale
                * self._terms.expand(stds * (np.arange(stds.shape[1]) == term))
            )
            squares += (
                np.max(self._changes(value, np.array([step, -step]), theta, x) ** 2, axis=0) / 4
            )
        return np.sqrt(squares)

    @property
    def base_gp(self) -> GP:
        return self.source.emulators[0].base_gp

    @property
    def may_jump(self) -> bool:
        return True

    @property
    def separable(self) -> bool:
        is_small = max(len(self.columns), self.rule.outputs.dim) <= 16
        return is_small and all(each.separable for each in self.source.emulators)

    @property
    def origin(self) -> float | None:
        keeps_sign = (self.results > 0).all() or (self.results < 0).all()
        return (
            float(-self.centre[0] / self.scale[0]) if keeps_sign and len(self.scale) == 1 else None
        )

    @cached_property
    def residuals(self) -> Array:
        runs = self.source.runs
        errors = self.source.left_out_errors()[:, self.columns] * self._terms.scale
        value = Uncertain.exact(runs.y[:, self.columns])
        return np.asarray(-self._changes(value, -errors[None], runs.theta, runs.x)[0])

    def noise(self, points: Target) -> Array:
        return np.zeros((points.count, self.rule.outputs.dim))

    @cached_property
    def _summary(self) -> FitSummary:
        points = self._pilot.take(np.arange(0, _PILOT, 8))
        theta, x = points.coordinates()
        scores = points.measure.scores(x)
        fitted = self.mean(points)
        relevance = np.zeros((x.shape[1], len(self.scale)))
        for axis in np.flatnonzero(points.measure.free):
            swapped = np.where(np.arange(x.shape[1]) == axis, np.roll(scores, 1, axis=0), scores)
            moved = Target.points(theta, points.measure, points.measure.values(swapped))
            relevance[axis] = np.mean((self.mean(moved) - fitted) ** 2, axis=0) / 2
        model = f"a known rule of {len(self.columns)} modelled output(s)"
        return FitSummary(model, relevance, np.zeros(len(self.scale)), self.residuals)

    def summary(self) -> FitSummary:
        return self._summary


def _thinned(target: Target) -> tuple[Target, Array | None]:
    """The points on which paths are drawn: all, or for sums a few nodes and their weights."""
    points = replace(target, weights=None).flattened()
    if (weights := target.weights) is None:
        return points, None
    sums, nodes = weights.shape
    # The first of some Sobol points are as even as all. A table's first rows need not be.
    order = np.random.default_rng(0).permutation(nodes) if nodes & (nodes - 1) else np.arange(nodes)
    kept = order[: int(np.clip(2 ** int(np.log2(_ERROR_NODES / sums + 1)), 64, 1024))]
    shares = weights[:, kept] * (weights.sum(axis=1) / weights[:, kept].sum(axis=1))[:, None]
    return points.take((kept + nodes * np.arange(sums)[:, None]).ravel()), shares


@dataclass(frozen=True, eq=False, kw_only=True)
class AppliedFit(JointFit):
    """The runs of another fit, with a rule on its model."""

    applied: AppliedEmulator

    @classmethod
    def of(cls, source: JointFit, columns: Indices, rule: KnownRule) -> "AppliedFit":
        if isinstance(source, AppliedFit):  # the rules are composed, on the same model
            first, picked, second = source.applied, columns, rule.function

            def both(y: Array, x: Array, theta: Array) -> Array:
                return second(first.rule.function(y, x, theta)[:, picked], x, theta)

            return cls.of(first.source, first.columns, replace(rule, function=both))
        applied = AppliedEmulator(source, columns, rule)
        table = source.table
        runs = replace(source.runs, y=applied.at_runs, known_noise=None)
        standard = replace(runs, y=(runs.y - applied.centre) / applied.scale)
        each = np.arange(rule.outputs.dim)
        unbounded = np.outer([-np.inf, np.inf], np.ones(len(each)))
        binary = np.isin(applied.results, [0, 1]).all(axis=0)
        return cls(
            method=source.method,
            table=replace(
                table, y=rule.function(table.y[:, columns], table.x, table.theta), known_noise=None
            ),
            runs=runs,
            outputs=rule.outputs,
            family=source.family,
            terms=OutputTerms(standard, [each], applied.centre, applied.scale, each, []),
            stated_bounds=np.where(binary, [[0], [1]], unbounded),
            space=source.space,
            key=source.key,
            missing=source.missing,
            emulators=[applied],
            applied=applied,
        )

    @cached_property
    def inflation(self) -> float:
        return 1.0  # the source's paths have it

    @property
    def known_results(self) -> Array:
        return self.applied.results

    @cached_property
    def with_seeds_as_noise(self) -> JointFit:
        return self

    def uncensored_at(self, columns: Indices, limits: Array) -> JointFit:
        return self

    def _over(self, targets: Targets, emulators: Mapping[int, Emulator]) -> Expectation:
        return replace(super()._over(targets, emulators), mixing=None, underlying=self._underlying)

    def _underlying(self, site: Site) -> Site:
        """Points at which the error of f stands for that of g at a site, for a design to aim at."""
        theta = site.theta if site.focus is None else site.focus
        target = site.expectation.targets.target(typical_rows(theta, 64))
        if not target.pointwise:
            rows = np.arange(_PILOT) % len(target.theta)
            scores = sobol_scores(target.measure.dim, 0, _PILOT, len(self.runs))
            target = target.nodes(np.sort(rows), scores)
        return Site(self.applied.pointwise, np.hstack(target.coordinates()))
