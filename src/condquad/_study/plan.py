"""A study's problem and options."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from .._design.fixed import DESIGNS, FixedDesign
from .._design.schedule import Schedule
from .._errors import StoreError
from .._measures.family import Family, read_fixed
from .._measures.measure import EMPTY, Measure
from .._models.candidates import Kernels
from .._models.fitting import METHODS, check_kernels, check_option
from .._models.memory import check_memory
from .._models.two_stage.stage_one import MIN_GROUP
from .._models.two_stage.stage_two import MIN_GROUPS
from .._types import Array, Distribution
from .checks import check_count
from .store import Store


@dataclass(frozen=True)
class Problem:
    family: Family
    theta_measure: Measure

    @classmethod
    def read(cls, x_dist: Distribution, theta_dist: Distribution) -> "Problem":
        if x_dist is None:
            raise TypeError(
                "x_dist is None. Give a distribution, or a function of θ that returns one."
            )
        theta = EMPTY if theta_dist is None else read_fixed(theta_dist, "theta_dist", "theta")
        return cls(Family(x_dist, theta.layout, theta.values(np.zeros((1, theta.dim)))), theta)

    def signature(self, scores: Array) -> Array:
        """θ and x at these normal scores, which tell one problem from another."""
        split = self.theta_measure.dim
        theta = self.theta_measure.values(scores[:, :split])
        latent = self.family.at(theta).values(scores[:, split:])
        return np.hstack([theta, self.family.inputs(latent, theta)])

    def bind(self, store: Store) -> None:
        """Record this problem in a new store, or check that it is an old store's own."""
        family = self.family
        layouts = {"theta": family.theta, "x": family.layout, "base": family.latent}
        if (stored := store.get("signature")) is None:
            width = family.theta.dim + family.latent.dim
            scores = 2.5 * np.sin(np.outer(np.arange(1, 9), np.sqrt(np.arange(2, width + 2))))
            record = {"scores": scores.tolist(), "values": self.signature(scores).tolist()}
            store.set("signature", record)
            for key, layout in layouts.items():
                store.set_layout(key, layout)
            return
        values = np.array(stored["values"])
        if any(store.layout(key) != layout for key, layout in layouts.items()):
            cause = "its inputs have other names or another number"
        elif (
            np.abs(self.signature(np.array(stored["scores"])) - values)
            > 1e-7 * np.ptp(values, axis=0) + 1e-13 * np.abs(values)
        ).any():
            cause = "its x_dist or theta_dist differs"
        else:
            return
        raise StoreError(
            f"Cannot use {store.name}: it belongs to a different problem, as {cause}. Give the "
            "original distributions, or choose a new file."
        )


@dataclass(frozen=True)
class Plan:
    problem: Problem
    method: str
    design: str
    n_theta: int | None
    kernels: Kernels
    seed: int

    def __post_init__(self) -> None:
        check_option(self.method, METHODS, "method")
        check_option(self.design, DESIGNS, "design")
        family = self.problem.family
        probe = self.problem.theta_measure.values(np.zeros((1, family.theta.dim)))
        check_kernels(self.kernels, family.at(probe), family.theta)
        if self.two_stage and self.problem.theta_measure.all_values(MIN_GROUPS - 1):
            raise ValueError(
                f'method="two-stage" needs {MIN_GROUPS} values of θ, and theta_dist has fewer. Use '
                'method="joint".'
            )
        if self.n_theta is None:
            return
        check_count(self.n_theta, "n_theta", MIN_GROUPS)
        if not family.theta.dim or (self.design == "active" and not self.two_stage):
            raise ValueError(
                'n_theta has no meaning without θ, or where design="active" picks a θ for each '
                "run. Leave it out."
            )

    @property
    def two_stage(self) -> bool:
        return self.method == "two-stage" and self.problem.family.theta.dim > 0

    @cached_property
    def schedule(self) -> Schedule:
        kind = self.design if self.design in ("iid", "shared") else "sobol"
        family, theta = self.problem.family, self.problem.theta_measure
        grouped = theta.dim > 0 and (self.two_stage or kind == "shared" or bool(self.n_theta))
        fixed = FixedDesign(family, theta, kind, self.seed, grouped, self.n_theta)
        return Schedule(fixed, self.design, self.two_stage)

    def check_groups(self, theta: Array) -> None:
        """The fit would refuse these too, but only after the runs were spent."""
        if not self.two_stage:
            return
        if np.mean(np.unique(theta, axis=0, return_counts=True)[1] >= MIN_GROUP) < 0.5:
            raise ValueError(
                f'method="two-stage" needs groups of at least {MIN_GROUP} runs with equal θ, and '
                'most of this study\'s would be smaller. Use method="joint", or a new study.'
            )

    def check_budget(self, budget: int) -> None:
        check_count(budget, "budget", self.schedule.fewest_runs)
        has_theta = self.problem.family.theta.dim > 0
        check_memory(budget, self.schedule.inputs + 1, 1, self.two_stage, has_theta)
