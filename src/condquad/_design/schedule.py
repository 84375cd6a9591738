"""How many runs each batch should have, and whether they are chosen or fixed."""

from dataclasses import dataclass

import numpy as np

from .._emulators.data import MIN_RUNS
from .._quadrature.two_stage.stage_one import MIN_GROUP
from .._quadrature.two_stage.stage_two import MIN_GROUPS
from .._types import Indices
from .active import MAX_ACTIVE
from .fixed import FixedDesign, grid_shape

_FIRST_BATCH = 16  # the fewest runs whose model is worth following
# With fewer runs the model misses most of f, and Sobol points average that out better.
_RUNS_PER_INPUT_TO_CHOOSE = 3
_FIRST_COST = 12  # about eight runs of the last level, with those of cheaper ones


@dataclass(frozen=True)
class Schedule:
    """The sizes of a study's batches, after each of which the model is fitted again."""

    fixed: FixedDesign
    design: str
    two_stage: bool
    aimed: bool = False  # at a goal, which gains from being linearised again more often

    @property
    def active(self) -> bool:
        return self.design == "active" or (self.design == "auto" and not self.fixed.grouped)

    @property
    def inputs(self) -> int:
        layouts = self.fixed.family.theta, self.fixed.family.latent
        return sum(layout.dim - len(layout.constants) for layout in layouts)

    @property
    def fewest_runs(self) -> int:
        groups = self.fixed.n_theta
        size = MIN_GROUP if self.two_stage or not groups else 2
        return (groups or MIN_GROUPS) * size if self.fixed.grouped else MIN_RUNS

    @property
    def runs_before_choosing(self) -> int:
        prudent = _RUNS_PER_INPUT_TO_CHOOSE * self.inputs if self.design == "auto" else 0
        return max(_FIRST_BATCH, self.fewest_runs, prudent)

    def next_cost(self, spent: float, budget: int, stepwise: bool) -> float:
        """The cost after the next batch, in runs of the last level of fidelity."""
        first = max(_FIRST_COST, self.inputs + 5)
        if stepwise:
            target = max(first, 1.4 * spent)
        else:
            shares = np.linspace(0.3, 1, 6 if self.aimed else 4) if self.active else np.ones(1)
            marks = np.maximum(
                shares * budget,
                min(first, 0.6 * budget),
            )
            target = next((mark for mark in marks if mark > spent + 2.5), budget)
        return budget if target + 2.5 > budget or budget < _FIRST_COST else target

    def next_total(self, cells: Indices, budget: int, stepwise: bool) -> int:
        """How many runs there should be after the next batch. `stepwise` makes small ones."""
        asked = len(cells)
        target = budget
        start = 2 if self.two_stage else 1
        first = max(_FIRST_BATCH * start, self.fewest_runs)
        if stepwise:
            target = max(first, 2 * (self.inputs + 1), 32, int(1.4 * asked))
        elif self.active:
            end = min(budget, MAX_ACTIVE)
            eighths = range(2 * start, 9, 1 if self.aimed else 2)
            marks = [max(first, end * eighth // 8) for eighth in eighths]
            least = max(asked + 4, self.runs_before_choosing)
            target = next((mark for mark in marks if mark >= least), budget)
        target = budget if target + 4 > budget else target
        if not self.fixed.grouped or (self.active and asked):
            return target
        used = cells[cells[:, 0] >= 0]
        groups, size = grid_shape(target - asked + len(used), self.fixed.n_theta, used)
        total = asked - len(used) + groups * size
        return total if total > asked or target == budget else self.next_total(cells, budget, False)
