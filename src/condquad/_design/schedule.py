"""How many runs each batch should have, and whether they are chosen or fixed."""

from dataclasses import dataclass

from .._models.fitting import MIN_RUNS
from .._models.two_stage.stage_one import MIN_GROUP
from .._models.two_stage.stage_two import MIN_GROUPS
from .._types import Indices
from .active import MAX_ACTIVE
from .fixed import FixedDesign, grid_shape

_FIRST_BATCH = 16  # the fewest runs whose model is worth following
# With fewer runs the model misses most of f, and Sobol points average that out better.
_RUNS_PER_INPUT_TO_CHOOSE = 3


@dataclass(frozen=True)
class Schedule:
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

    def next_total(self, cells: Indices, budget: int, stepwise: bool) -> int:
        """How many runs there should be after the next batch. `stepwise` makes small ones."""
        asked, target, start = len(cells), budget, 2 if self.two_stage else 1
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
