"""A study's problem and options, and how they are kept in its file."""

from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any

import numpy as np

from .._design.active import MAX_ACTIVE
from .._design.fixed import DESIGNS, FixedDesign, grid_shape
from .._errors import StoreError
from .._kernels.kernels import RBF, Kernel, Matern
from .._measures.family import Family, read_fixed
from .._measures.measure import EMPTY, Measure
from .._models.candidates import Kernels
from .._models.fitting import MAX_RUNS, METHODS, MIN_RUNS, check_kernels, check_option
from .._models.memory import check_memory
from .._models.two_stage.stage_one import MIN_GROUP
from .._models.two_stage.stage_two import MIN_GROUPS
from .._seeds import read_rng
from .._types import Array, Distribution, Indices, RandomState
from .store import Store

_FIRST_BATCH = 16
# With fewer runs the model misses most of f, and Sobol points average that out better.
_RUNS_PER_INPUT_TO_CHOOSE = 3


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
            store.set(
                "signature", {"scores": scores.tolist(), "values": self.signature(scores).tolist()}
            )
            for key, layout in layouts.items():
                store.set(key, asdict(layout))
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
        if self.n_theta is None:
            return
        check_count(self.n_theta, "n_theta", MIN_GROUPS)
        if not family.theta.dim or (self.design == "active" and not self.two_stage):
            raise ValueError(
                'n_theta has no meaning without θ, or where design="active" picks a θ for each '
                "run. Leave it out."
            )

    @classmethod
    def new(cls, problem: Problem, rng: RandomState, **options: Any) -> "Plan":
        return cls(problem, seed=int(read_rng(rng).integers(2**63)), **options)

    def bind(self, store: Store) -> "Plan":
        """The store's own seed, and its options wherever this plan leaves them open."""
        own: dict[str, Any] = {
            "method": self.method,
            "design": self.design,
            "n_theta": self.n_theta and int(self.n_theta),
            "kernel": self.kernels.x and asdict(self.kernels.x),
            "theta_kernel": self.kernels.theta and asdict(self.kernels.theta),
        }
        with store.transaction(write=store.get("options") is None):
            self.problem.bind(store)
            stored = store.get("options")
            given = {key: value for key, value in own.items() if value not in (None, "auto")}
            options = (stored or own | {"seed": self.seed}) | given
            kernels = Kernels(_kernel(options["kernel"]), _kernel(options["theta_kernel"]))
            plan = Plan(
                self.problem,
                options["method"],
                options["design"],
                options["n_theta"],
                kernels,
                options["seed"],
            )
            if stored is None:
                store.set("options", options)
        if stored is not None and options != stored:
            store.set("options", options)
        return plan

    @property
    def two_stage(self) -> bool:
        return self.method == "two-stage" and self.problem.family.theta.dim > 0

    @property
    def active(self) -> bool:
        return self.design == "active" or (self.design == "auto" and not self.fixed.grouped)

    @cached_property
    def fixed(self) -> FixedDesign:
        kind = self.design if self.design in ("iid", "shared") else "sobol"
        family = self.problem.family
        grouped = family.theta.dim > 0 and (
            self.two_stage or kind == "shared" or bool(self.n_theta)
        )
        return FixedDesign(
            family, self.problem.theta_measure, kind, self.seed, grouped, self.n_theta
        )

    @property
    def fewest_runs(self) -> int:
        if not self.fixed.grouped:
            return MIN_RUNS
        return (self.n_theta or MIN_GROUPS) * (
            MIN_GROUP if self.two_stage or not self.n_theta else 2
        )

    @property
    def runs_before_choosing(self) -> int:
        inputs = self.problem.family.theta.dim + self.problem.family.latent.dim
        prudent = _RUNS_PER_INPUT_TO_CHOOSE * inputs * (self.design == "auto")
        return max(_FIRST_BATCH, self.fewest_runs, prudent)

    def check_budget(self, budget: int) -> None:
        check_count(budget, "budget", self.fewest_runs)
        family = self.problem.family
        columns = family.theta.dim + family.latent.dim + 1
        check_memory(budget, columns, 1, self.two_stage, has_theta=family.theta.dim > 0)

    def next_total(self, cells: Indices, budget: int, stepwise: bool) -> int:
        """How many runs there should be after the next batch. `stepwise` makes small ones."""
        asked, family = len(cells), self.problem.family
        first = max(_FIRST_BATCH * (1 + self.two_stage), self.fewest_runs)
        if stepwise:
            target = max(
                first, 2 * (family.theta.dim + family.latent.dim + 1), 32, int(1.4 * asked)
            )
        elif self.active:
            end = min(budget, MAX_ACTIVE)
            marks = [max(first, end * quarter // 4) for quarter in range(1 + self.two_stage, 5)]
            least = max(asked + 4, self.runs_before_choosing)
            target = next((mark for mark in marks if mark >= least), budget)
        else:
            target = budget
        target = budget if target + 4 > budget else target
        if not self.fixed.grouped or (self.active and asked):
            return target
        used = cells[cells[:, 0] >= 0]
        groups, size = grid_shape(target - asked + len(used), self.n_theta, used)
        total = asked - len(used) + groups * size
        return total if total > asked or target == budget else self.next_total(cells, budget, False)


def check_count(value: object, argument: str, least: int) -> None:
    if isinstance(value, bool) or not isinstance(value, int | np.integer):
        raise TypeError(f"{argument} is {value!r}. Give a whole number.")
    if value < least:
        raise ValueError(f"{argument} is {value}, which is too small. Give at least {least}.")
    if value > MAX_RUNS:
        raise ValueError(f"{argument} is {value:,}, and the limit is {MAX_RUNS:,}. Give less.")


def _kernel(stored: dict[str, Any] | None) -> Kernel | None:
    if stored is None:
        return None
    return Matern(**stored) if "nu" in stored else RBF(**stored)
