"""A study's problem and options."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from .._arguments import read_count
from .._arrays.layout import Layout
from .._design.fixed import DESIGNS, FEW_INPUTS, FixedDesign
from .._design.schedule import Schedule
from .._emulators.bounds import Bounds
from .._emulators.search_space import Kernels
from .._measures.description import describe
from .._measures.family import Family, read_fixed
from .._measures.measure import EMPTY, FidelityLevels, Measure
from .._quadrature.fitting import METHODS, check_kernels, check_option
from .._quadrature.memory import check_memory
from .._quadrature.two_stage.stage_one import MIN_GROUP
from .._quadrature.two_stage.stage_two import MIN_GROUPS
from .._types import Array, Distribution, Indices
from .options import StudyOptions


@dataclass(frozen=True)
class Problem:
    family: Family
    theta_measure: Measure
    x_dist: Distribution
    theta_dist: Distribution

    @classmethod
    def read(cls, x_dist: Distribution, theta_dist: Distribution) -> "Problem":
        if x_dist is None:
            raise TypeError(
                "x_dist is None. Give a distribution, or a function of θ that returns one."
            )
        theta = EMPTY if theta_dist is None else read_fixed(theta_dist, "theta_dist", "theta")
        return cls(_family(x_dist, theta), theta, x_dist, theta_dist)

    def with_labels(self, other: Layout) -> "Problem":
        """Runs at labels that theta_dist has dropped still inform the model."""
        theta = self.theta_measure.with_labels(other)
        if theta is self.theta_measure:
            return self
        return replace(self, family=_family(self.x_dist, theta), theta_measure=theta)

    @cached_property
    def description(self) -> dict[str, Any]:
        return {"x": describe(self.x_dist), "theta": describe(self.theta_dist)}

    @cached_property
    def typical_measure(self) -> Measure:
        """The distribution of x at the median θ."""
        return self.family.at(_median(self.theta_measure))


def _median(measure: Measure) -> Array:
    return measure.values(np.zeros((1, measure.dim)))


def _family(x_dist: Distribution, theta: Measure) -> Family:
    return Family(x_dist, theta.layout, _median(theta))


@dataclass(frozen=True)
class Plan:
    problem: Problem
    method: str
    design: str
    n_theta: int | None
    kernels: Kernels
    bounds: Bounds
    seed: int
    for_tails: bool = False  # whether the fixed design should reach far out in x

    @classmethod
    def of(cls, problem: Problem, options: StudyOptions, seed: int) -> "Plan":
        """The plan for options as users give them, which it checks."""
        model = options.kernels, Bounds.read(options.bounds)
        return cls(problem, options.method, options.design, options.n_theta, *model, seed)

    def __post_init__(self) -> None:
        check_option(self.method, METHODS, "method")
        check_option(self.design, DESIGNS, "design")
        family = self.problem.family
        check_kernels(self.kernels, self.problem.typical_measure, family.theta)
        if self.two_stage and self.problem.theta_measure.all_values(MIN_GROUPS - 1):
            raise ValueError(
                f'method="two-stage" needs {MIN_GROUPS} values of θ, and theta_dist has fewer. Use '
                'method="joint".'
            )
        if self.fidelity and (
            self.method == "two-stage" or self.design == "shared" or self.n_theta
        ):
            raise ValueError(
                'method="two-stage", design="shared" and n_theta do not apply with a Fidelity. '
                "Leave them out."
            )
        if self.n_theta is None:
            return
        object.__setattr__(self, "n_theta", read_count(self.n_theta, "n_theta", MIN_GROUPS))
        if not family.theta.dim or (self.design == "active" and not self.two_stage):
            raise ValueError(
                'n_theta has no meaning without θ, or where design="active" picks a θ for each '
                "run. Leave it out."
            )

    @cached_property
    def fidelity(self) -> FidelityLevels | None:
        return self.problem.typical_measure.fidelity

    @property
    def two_stage(self) -> bool:
        return self.method == "two-stage" and self.problem.family.theta.dim > 0

    @cached_property
    def schedule(self) -> Schedule:
        kind = self.design if self.design in ("iid", "shared") else "sobol"
        family = self.problem.family
        theta = self.problem.theta_measure
        grouped = theta.dim > 0 and (self.two_stage or kind == "shared" or bool(self.n_theta))
        # With more inputs, an active design does better to wait until its model calls for tails.
        is_fixed = grouped or self.for_tails or self.design not in ("auto", "active")
        widened = is_fixed or family.latent.dim <= FEW_INPUTS
        fixed = FixedDesign(
            family, theta, kind, self.seed, grouped, self.n_theta, widened, self.for_tails
        )
        return Schedule(fixed, self.design, self.two_stage)

    def check_groups(self, theta: Array) -> None:
        """The fit would refuse these too, but only after the runs were spent."""
        if not self.two_stage:
            return
        sizes = np.unique(theta, axis=0, return_counts=True)[1]
        if len(sizes) < MIN_GROUPS:
            raise ValueError(
                f'method="two-stage" needs {MIN_GROUPS} values of θ, and this study\'s runs would '
                f'have {len(sizes)}, as theta_dist repeats its likely ones. Use method="joint".'
            )
        if np.mean(sizes >= MIN_GROUP) < 0.5:
            raise ValueError(
                f'method="two-stage" needs groups of at least {MIN_GROUP} runs with equal θ, and '
                'most of this study\'s would be smaller. Use method="joint", or a new study.'
            )

    def read_budget(self, given: int) -> int:
        budget = read_count(given, "budget", self.schedule.fewest_runs)
        has_theta = self.problem.family.theta.dim > 0
        check_memory(budget, self.schedule.inputs + 1, 1, self.two_stage, has_theta)
        return budget

    def runs_needed(self, budget: int, cells: Indices) -> int:
        """How much of the budget the design cannot give up: a whole grid, or a whole table."""
        problem = self.problem
        schedule = self.schedule
        if schedule.fixed.grouped:
            return replace(schedule, design="sobol").next_total(cells, budget, False)
        if self.fidelity:  # whose runs come in sets across its levels
            return budget
        x = problem.typical_measure
        inputs = Measure(problem.theta_measure.blocks + x.blocks, problem.family.theta + x.layout)
        listed = None if problem.family.varies else inputs.all_values(budget)
        return max(len(listed[1]) if listed else 0, schedule.fewest_runs)
