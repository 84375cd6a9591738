"""A study's problem and options."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from .._arrays.layout import Layout
from .._design.fixed import DESIGNS, FixedDesign
from .._design.schedule import Schedule
from .._errors import StoreError
from .._measures.family import Family, read_fixed
from .._measures.measure import EMPTY, Ladder, Measure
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

    def _includes(self, old: Array, scores: Array) -> bool:
        """Whether theta_dist reaches at least as far as the one that took these values."""
        new, labelled = (
            self.theta_measure.values(scores[:, : old.shape[1]]),
            self.family.theta.levels,
        )
        if _agree(new, old):
            return True
        slack = 1e-7 * np.ptp(old, axis=0)
        wider = (new.min(axis=0) <= old.min(axis=0) + slack) & (
            new.max(axis=0) >= old.max(axis=0) - slack
        )
        boxes = [block.is_box for block in self.theta_measure.blocks for _ in range(block.dim)]
        return bool(
            (wider | np.array(labelled, bool) | np.array(boxes, bool)).all()
            and not self.theta_measure.impossible(old).any()
        )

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
        scores, values = np.array(stored["scores"]), np.array(stored["values"])
        theta, x = np.hsplit(values, [family.theta.dim])
        before = store.layout("theta")
        assert before is not None
        codes = _recoding(before, family.theta)
        if codes is None or any(store.layout(key) != layouts[key] for key in ("x", "base")):
            cause = "its inputs have other names or another number"
        elif not self._includes(theta := _recoded(theta, codes), scores):
            cause = "its theta_dist differs, and this one is not wider"
        elif not _agree(
            family.inputs(family.at(theta).values(scores[:, theta.shape[1] :]), theta), x
        ):
            cause = "its x_dist differs"
        else:
            if before != family.theta:  # there are new labels, and all are numbered in order
                with store.transaction():
                    store.replace_theta(_recoded(store.read().theta, codes))
                    store.set("signature", stored | {"values": np.hstack([theta, x]).tolist()})
                    store.set_layout("theta", family.theta)
            return
        raise StoreError(
            f"Cannot use {store.name}: it belongs to a different problem, as {cause}. Give the "
            "original distributions, or choose a new file."
        )


def _agree(new: Array, old: Array) -> bool:
    return bool((np.abs(new - old) <= 1e-7 * np.ptp(old, axis=0) + 1e-13 * np.abs(old)).all())


def _recoding(old: Layout, new: Layout) -> dict[int, Array] | None:
    """The new number of each old label, by column. None if more differs than added labels."""
    before, after = dict(old.labels), dict(new.labels)
    if replace(old, labels=new.labels) != new or before.keys() != after.keys():
        return None
    if any(set(labels) - set(after[j]) for j, labels in before.items()):
        return None
    return {j: np.array(list(map(after[j].index, labels))) for j, labels in before.items()}


def _recoded(theta: Array, codes: dict[int, Array]) -> Array:
    theta = theta.copy()
    for j, own in codes.items():
        theta[:, j] = own[theta[:, j].astype(int)]
    return theta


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
        if self.ladder and (self.method == "two-stage" or self.design == "shared" or self.n_theta):
            raise ValueError(
                'method="two-stage", design="shared" and n_theta do not apply with a Fidelity. '
                "Leave them out."
            )
        if self.n_theta is None:
            return
        check_count(self.n_theta, "n_theta", MIN_GROUPS)
        if not family.theta.dim or (self.design == "active" and not self.two_stage):
            raise ValueError(
                'n_theta has no meaning without θ, or where design="active" picks a θ for each '
                "run. Leave it out."
            )

    @cached_property
    def ladder(self) -> Ladder | None:
        theta = self.problem.theta_measure
        return self.problem.family.at(theta.values(np.zeros((1, theta.dim)))).ladder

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
