"""Finished runs with what has been fitted to them, from which every expectation is made."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Protocol

import numpy as np

from .._arrays.layout import Layout
from .._emulators.bounds import Bounds, unbroken
from .._emulators.building import build_emulators
from .._emulators.candidates import FitCache
from .._emulators.data import MIN_RUNS, Data
from .._emulators.emulator import Emulator
from .._emulators.missing import MissingRegion
from .._emulators.noise_model import NoiseModel
from .._emulators.output_terms import OutputTerms, arrange
from .._emulators.repeats import is_exact, merged, without_copies
from .._emulators.search_space import SearchSpace
from .._emulators.summary import FitSummary
from .._measures.family import Family
from .._measures.pointwise import Pointwise
from .._measures.target import Target, Targets
from .._threads import one_thread
from .._types import Array, Indices
from .._uncertainty.chains import autocorrelation_time, is_monotone, is_serial, is_sorted
from .expectation import Expectation, correlation_root
from .extrapolation import ConstantExtrapolation, Extrapolation, FailedChecks
from .importance import RowSampling, sampled_rows
from .integral import Integral, integrate
from .memory import check_memory
from .random_function import in_chunks
from .theta_range import ThetaRange
from .two_stage.stage_two import TwoStage


class Estimator(Integral, Protocol):
    """An estimate of I(θ) for some terms, which does not claim to be a model of f."""

    def summary(self) -> FitSummary:
        """What was fitted, its noise and its left-out residuals."""

    def influence(self, target: Target) -> Array:
        """Signed pulls on these integrals, (pulls, k), which correlate as their errors do."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Fit(ABC):
    """The runs, and an estimator or an emulator for each set of their terms."""

    method: str
    table: Data  # the runs as they were given, with any repeats
    runs: Data  # as they are modelled
    outputs: Layout
    family: Targets
    terms: OutputTerms
    stated_bounds: Array  # (2, k), of which the runs may break some
    space: SearchSpace
    key: int  # of the runs, which any further fit of them keeps
    missing: MissingRegion | None = None  # where runs gave no result
    infinite: Data | None = None  # runs whose result is −inf, which the model leaves out
    infinite_region: MissingRegion | None = None
    description: str = "a constant"  # of the model, if no term has a fit of its own

    @property
    @abstractmethod
    def fitted(self) -> Sequence[Emulator | Estimator]:
        """One for each of `terms.sets`."""

    @property
    @abstractmethod
    def form(self) -> str:
        """How the linear algebra was arranged."""

    @property
    @abstractmethod
    def emulated(self) -> "JointFit":
        """A model of f from the same runs."""

    @property
    @abstractmethod
    def expectation(self) -> Expectation:
        """I(θ) under the distribution that the runs were made for."""

    @abstractmethod
    def terms_at(self, points: Target) -> Array:
        """The modelled f at these points, (m, t)."""

    @property
    def inflation(self) -> float:
        """The factor on the variance of every integral."""
        return 1.0

    @property
    def stages(self) -> Sequence[TwoStage]:
        """One for each set, if the runs were integrated in groups."""
        return ()

    @cached_property
    def stage_one(self) -> Expectation:
        """The integrals of stage I. Its θ is the number of a group."""
        groups = {j: stage.first for j, stage in enumerate(self.stages)}
        numbers = ThetaRange(Layout.unnamed("group", None), np.zeros((1, 1)), has_runs=False)
        return replace(
            self.expectation,
            integrals=groups,
            range=numbers,
            rows=None,
            terms_at=None,
            extrapolation=None,
        )

    @property
    def known_results(self) -> Array:
        """Values that f is known to take, (n, k)."""
        return self.table.y

    @cached_property
    def bounds(self) -> Array:
        return unbroken(self.stated_bounds, self.runs.y, self.outputs)

    @cached_property
    def exhaustive(self) -> bool:
        """Whether f has been run, without noise, at every value that x can take."""
        runs = self.runs
        listed = None if runs.theta.size else runs.measure.all_values(len(runs))
        return bool(listed and len(listed[1]) == len(runs) and is_exact(self.table))

    @cached_property
    def summaries(self) -> list[FitSummary]:
        with one_thread():
            return [each.summary() for each in self.fitted]

    def left_out_errors(self) -> Array:
        """Each run less its prediction from the others, (n, k), in units of the outputs' scale."""
        if not self.summaries:  # nothing predicts a run but their mean
            return self.terms.expand(self.terms.runs.y - self.terms.runs.y.mean(axis=0))
        rows = len(self.summaries[0].residuals)
        residuals = dict(enumerate(summary.residuals for summary in self.summaries))
        return self.terms.expand(self.terms.gathered(residuals, rows))

    @cached_property
    def noise_model(self) -> NoiseModel:
        """The noise, in units of the outputs' scale."""
        learned = dict(enumerate(summary.noise[None] for summary in self.summaries))
        variance = self.terms.expand(self.terms.gathered(learned, 1), 2)[0]
        if (stated := self.runs.known_noise) is not None:
            variance += (
                stated.mean(axis=0) / np.where(self.terms.scale > 0, self.terms.scale, 1) ** 2
            )
        declared = bool(self.runs.measure.layout.random) or stated is not None
        residuals = self.left_out_errors()
        medians = np.median(residuals**2, axis=0)
        if self.summaries and not self.terms.bases:
            each = dict(enumerate(summary.median_square[None] for summary in self.summaries))
            medians = self.terms.expand(self.terms.gathered(each, 1), 2)[0]
        return NoiseModel(variance, residuals, medians, declared)

    def noise_and_left_out_error(self) -> tuple[Array, Array]:
        """Each is a std, (k,), in units of the outputs' scale."""
        squares = np.mean(self.noise_model.residuals**2, axis=0)
        for basis in self.terms.bases:
            squares[basis.columns] += basis.loadings[-1] ** 2
        return np.sqrt(self.noise_model.variance), np.sqrt(squares)

    @cached_property
    def _mixing(self) -> Array:
        if self.terms.count < 2 or not self.fitted:
            return np.eye(self.terms.count)
        rows = np.linspace(0, len(self.runs) - 1, 32).astype(np.intp)
        target = Target(self.runs.theta[rows], self.runs.measure.take(self.runs.at[rows]))
        with one_thread():
            pulls = dict(enumerate(each.influence(target) for each in self.fitted))
            return correlation_root(self.terms.gathered(pulls, len(pulls[0])))

    def mixing(self) -> Array:
        """The root of the correlation between the terms' errors, from how runs pull on them."""
        return self._mixing

    def _refitted(self, table: Data) -> "JointFit":
        limits = self.stated_bounds
        joint = emulate(table, self.outputs, self.family, limits, self.space, FitCache())
        regions: Any = {"missing": self.missing, "infinite_region": self.infinite_region}
        return replace(joint, key=self.key, infinite=self.infinite, **regions)

    def _expectation(
        self, targets: Targets, integrals: Mapping[int, Integral], rows: RowSampling | None
    ) -> Expectation:
        seen = targets.seen(self.table.theta, self.table.x)
        has_runs = bool(self.table.theta.size + self.table.x.size)
        within = ThetaRange(targets.theta, seen, targets.varies, has_runs)
        field = Extrapolation(targets, within, self.table, self.missing)
        is_calibrated = targets.target(seen[:1]).averaged[0].error_shares.any()
        return Expectation(
            outputs=self.outputs,
            bounds=self.bounds,
            range=within,
            key=self.key,
            width=max(self.terms.count, self.outputs.dim // 16, 1),
            most_points=2**12 if self.space.draft else 2**14 if targets.varies else 2**17,
            targets=targets,
            terms=self.terms,
            integrals=integrals,
            mixing=self.mixing,
            inflation=self.inflation,
            rows=rows,
            terms_at=self.terms_at if is_calibrated else None,
            extrapolation=None if self.space.draft else field,
            relative=self.runs.spans_decades,
            failed_checks=FailedChecks.none(self.outputs.dim),
        )


@dataclass(frozen=True, eq=False, kw_only=True)
class JointFit(Fit):
    """Emulators of f over (x, θ), or over θ alone."""

    emulators: Sequence[Emulator]
    _integrated: dict[Emulator, Integral] = field(default_factory=dict)

    @property
    def fitted(self) -> Sequence[Emulator]:
        return self.emulators

    @property
    def form(self) -> str:
        return "dense" if all(each.base_gp.dense for each in self.emulators[:1]) else "low-rank"

    @property
    def emulated(self) -> "JointFit":
        return self

    @cached_property
    def expectation(self) -> Expectation:
        return self.over(self.family)

    def over(self, targets: Targets) -> Expectation:
        """The same emulators, integrated over other targets."""
        return self._over(targets, dict(enumerate(self.emulators)))

    def given_inputs(self, targets: Targets) -> Expectation:
        """The conditional expectation given some inputs.

        They are averaged over in the end, as in I itself.
        """
        field = self.expectation.extrapolation
        constant = field and ConstantExtrapolation(
            field.targets, field.within, self.table, self.missing
        )
        return replace(self.over(targets), extrapolation=constant)

    @cached_property
    def pointwise(self) -> Expectation:
        """f at (θ, x), averaged over whatever the kernel does not see."""
        assert isinstance(self.family, Family)
        return self.over(Pointwise(self.family))

    def control_effect(self, points: Target, draws: Mapping[int, Array]) -> Array:
        """What that adds to each of these runs, (m, k), as far as control variates show it."""
        effects = {j: e.control_effect(points, draws) for j, e in enumerate(self.emulators)}
        return self.terms.scale * self.terms.expand(self.terms.gathered(effects, len(points.theta)))

    @cached_property
    def with_seeds_as_noise(self) -> "JointFit":
        """The fit of the same runs as if none shared its seed."""
        x = self.table.x.copy()
        for column, shape in self.table.measure.layout.random:
            if not shape and len(np.unique(x[:, column])) < len(x):
                x[:, column] = np.arange(len(x))
        return self if np.array_equal(x, self.table.x) else self._refitted(replace(self.table, x=x))

    def emulators_at(self, level: int) -> dict[int, Emulator]:
        """The parts that runs at one level of fidelity inform, by the number of their set."""
        parts = {j: emulator.at_level(level) for j, emulator in enumerate(self.emulators)}
        return {j: part for j, part in parts.items() if part}

    def at_level(self, targets: Targets, level: int) -> Expectation:
        """The expectation of the parts that one level informs. Only its error has a meaning."""
        return self._over(targets, self.emulators_at(level))

    def _over(self, targets: Targets, emulators: Mapping[int, Emulator]) -> Expectation:
        seen = targets.seen(self.table.theta, self.table.x)
        done = self._integrated if targets is self.family else {}
        with one_thread():
            integrals = {j: integrate(each, targets, seen, done) for j, each in emulators.items()}
        return self._expectation(targets, integrals, sampled_rows(targets, seen, self.terms_at))

    def terms_at(self, points: Target, wanted: Indices | None = None) -> Array:
        """The modelled terms at these points, (m, t).

        Terms that are not `wanted` may be left at zero.
        """
        means = {
            j: emulator.mean(points)
            for j, emulator in enumerate(self.emulators)
            if wanted is None or np.isin(self.terms.sets[j], wanted).any()
        }
        return self.terms.gathered(means, points.count)

    def rough_std(self, points: Target, wanted: Indices) -> Array:
        """A quick std of the `wanted` terms, (m, t)."""
        stds = {
            j: emulator.rough_std(points)
            for j, emulator in enumerate(self.emulators)
            if np.isin(self.terms.sets[j], wanted).any()
        }
        return self.terms.gathered(stds, len(points.theta))

    def _emulator_of(self, column: int) -> int | None:
        """The number of the emulator that models this output alone."""
        term = self.terms.own_term[column]
        return next((j for j, each in enumerate(self.terms.sets) if each.tolist() == [term]), None)

    def is_censored(self, column: int) -> bool:
        number = self._emulator_of(column)
        return number is not None and self.emulators[number].is_censored

    def uncensored_at(self, columns: Indices, limits: Array) -> "JointFit":
        """The fit with no bounds, and the emulators that suit `limits`, (n, columns)."""
        emulators = list(self.emulators)
        for column, column_limits in zip(columns.tolist(), limits.T, strict=True):
            if (number := self._emulator_of(column)) is not None:
                standard = (
                    column_limits[np.isfinite(column_limits)] - self.terms.centre[column]
                ) / self.terms.scale[column]
                emulators[number] = emulators[number].uncensored_at(standard)
        unbounded = np.outer([-np.inf, np.inf], np.ones(self.outputs.dim))
        return replace(self, emulators=emulators, stated_bounds=unbounded, _integrated={})

    def noise(self, points: Target) -> Array:
        """The std of one run's noise at these points, (m, k)."""
        variances = {j: emulator.noise(points) for j, emulator in enumerate(self.emulators)}
        variance = self.terms.expand(self.terms.gathered(variances, points.count), 2)
        stated = 0.0 if self.runs.known_noise is None else self.runs.known_noise.mean(axis=0)
        return np.asarray(np.hypot(np.sqrt(variance) * self.terms.scale, np.sqrt(stated)))

    @cached_property
    def inflation(self) -> float:
        return 1.0 if self.runs.x.size else self._autocorrelation_time()

    def _autocorrelation_time(self) -> float:
        """The autocorrelation time of a regression's residuals, in the order of the table."""
        table = self.table
        rows = np.hstack([table.theta, table.y])[:20_000]
        moved = np.flatnonzero(np.r_[True, (rows[1:] != rows[:-1]).any(axis=1)])
        fitted = np.vstack([self.terms_at(Target(at)) for at in in_chunks(table.theta[moved])])
        residuals = table.y[moved] - self.terms.in_own_units(fitted)
        residuals /= np.where(self.terms.scale > 0, self.terms.scale, 1)
        noisy = residuals[:, (residuals.std(axis=0) > 1e-3) & ~is_monotone(table.y[:20_000])]
        if not noisy.size or is_sorted(table.y[:20_000]) or not is_serial([noisy]):
            return 1.0
        return float(autocorrelation_time(noisy).max())


def emulate(
    table: Data,
    outputs: Layout,
    family: Targets,
    stated_bounds: Array,
    space: SearchSpace,
    cache: FitCache,
) -> JointFit:
    runs = without_copies(table)
    if runs.x.size or len(merged(runs)) >= MIN_RUNS:
        runs = merged(runs)
    runs = runs.take(np.lexsort(np.hstack([runs.y, runs.x, runs.theta]).T))
    space = replace(space, noiseless=is_exact(table))
    terms = arrange(runs, outputs, pooled=space.pooled, draft=space.draft)
    columns = runs.theta.shape[1] + runs.x.shape[1] + outputs.dim
    check_memory(len(runs), columns, len(terms.sets), False, has_theta=False)
    return JointFit(
        method="joint" if runs.x.size else "regression",
        table=table,
        runs=runs,
        outputs=outputs,
        family=family,
        terms=terms,
        stated_bounds=stated_bounds,
        space=space,
        key=runs.key,
        emulators=build_emulators(terms, runs, space, cache),
    )


@dataclass(frozen=True, eq=False, kw_only=True)
class DirectFit(Fit):
    """I(θ) with no model of f. A question that needs one has it fitted on first use."""

    estimators: Sequence[Estimator]
    arrangement: str
    rows: RowSampling | None = None

    @classmethod
    def of_table(cls, table: Data, outputs: Layout, **fields: Any) -> "DirectFit":
        """A fit of rows that are taken as they are, with no option set."""
        bounds = Bounds().limits(table, outputs)
        common: Any = {"space": SearchSpace(), "stated_bounds": bounds, "key": table.key}
        return cls(table=table, runs=table, outputs=outputs, **common, **fields)

    @property
    def fitted(self) -> Sequence[Estimator]:
        return self.estimators

    @property
    def form(self) -> str:
        return self.arrangement

    @cached_property
    def emulated(self) -> JointFit:
        return self._refitted(self.table)

    def terms_at(self, points: Target) -> Array:
        joint = self.emulated
        values = joint.terms.in_own_units(joint.terms_at(points))
        return self.terms.of_outputs(values)

    @cached_property
    def expectation(self) -> Expectation:
        rows = self.rows or sampled_rows(self.family, self.table.theta, self.terms_at)
        return self._expectation(self.family, dict(enumerate(self.estimators)), rows)


@dataclass(frozen=True, eq=False, kw_only=True)
class TwoStageFit(DirectFit):
    """Conditional Bayesian quadrature: an integral at each θ, and a regression between them."""

    estimators: Sequence[TwoStage]

    @property
    def stages(self) -> Sequence[TwoStage]:
        return self.estimators
