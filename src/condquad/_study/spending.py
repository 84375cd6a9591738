"""Adding runs to a study, and making them until the budget ends or the answer is precise."""

from dataclasses import replace

import numpy as np

from .._design.fixed import Proposal
from .._estimates.diagnostics import as_concern
from .._progress import Bar, showing
from . import binding
from .fits import Fits
from .mixing import ChunkCheck
from .proposing import BatchPlanner, wants_model
from .results import check_for_marks
from .runner import Runner
from .saved_options import SavedOptions
from .stopping import Tolerance
from .store import Store

_TRIAL_RUNS = 16  # after which a goal is tried, so that a slip in it costs few


def add_runs(
    store: Store,
    fits: Fits,
    expected: int,
    count: float,
    cost: float = np.inf,
    to_fit: bool = False,
) -> range | None:
    """Add runs, unless another process has added some since there were `expected`."""
    plan = fits.plan
    asked = store.read()
    family = plan.problem.family
    fit, aims = fits.steering() if wants_model(plan, asked) else (None, [])
    so_far = Proposal(asked.theta, asked.latent, asked.cells)
    proposal = BatchPlanner(plan, so_far, fit, aims).propose(count, cost)
    if not len(proposal.theta):
        return range(0)
    if not np.isfinite(proposal.latent).all():
        raise ValueError("x_dist gave a quantile that is not finite. Check its parameters.")
    if to_fit:
        plan.check_groups(np.vstack([asked.theta, proposal.theta]))
    x = family.inputs(proposal.latent, proposal.theta)
    base = proposal.latent if family.transformed else None
    with store.transaction():
        if store.count() != expected:
            return None
        binding.sign(plan.problem, store, proposal.theta)
        return store.append(proposal.theta, x, base, proposal.cells)


class Spending:
    def __init__(
        self,
        store: Store,
        options: SavedOptions,
        fits: Fits,
        runner: Runner,
        budget: int,
        tol: Tolerance | None,
    ) -> None:
        self._store = store
        self._options = options
        self._fits = fits
        self._runner = runner
        self._plan = fits.plan
        self._budget = budget
        self._tol = tol
        self.check = ChunkCheck(
            store, runner, budget, self._plan.runs_needed(budget, store.cells())
        )
        self._schedule = replace(self._plan.schedule, aimed=fits.question.aimed)
        self._outputs_checked = False
        # A goal is otherwise first asked when runs are chosen for it.
        late = budget > 8 * _TRIAL_RUNS or not self._schedule.active
        self._untried = bool(fits.goal and not self._plan.fidelity) and late

    def spend(self, progress: bool | None, overlap: bool) -> bool:
        """Whether `tol` was reached."""
        store = self._store
        runner = self._runner
        check = self.check
        check.reserve()
        inherited = store.count()
        (below, spent, worth) = self._standing()
        done = min(spent + check.spent, self._budget) - worth * store.pending_below(below)

        bar = Bar(progress, done, self._budget)

        def report(runs: int) -> None:
            bar.update(runs * worth)
            self._check_outputs()
            if runs and self._outputs_checked:
                self._options.accept()
            if self._untried and store.count("finished") >= _TRIAL_RUNS:
                self._untried = False
                self._fits.try_goal()

        with showing(bar):
            report(0)  # earlier results may already tell
            while True:
                (below, _, worth) = self._standing()
                set_aside = check.spent
                runner.take_over()
                check.settle(below, report)
                if check.spent > set_aside:
                    bar.update(check.spent - set_aside)
                    store.drop_from(max(inherited, self._standing()[0]))
                asked = store.count()
                (below, spent, _) = self._standing()
                runner.drain(below, report, self._add_early if overlap else None)
                report(0)  # another process may have made them all
                check_for_marks(store, store.read("finished"))
                if overlap:
                    asked = store.count()
                    spent = self._standing()[1]
                if self._is_met():
                    return True
                if (asked and not store.count("finished")) or not self._add_batch(asked, spent):
                    return False

    @property
    def _available(self) -> int:
        """The budget, less what checks of f have taken."""
        return self._budget - self.check.spent

    def _add_batch(self, asked: int, spent: float) -> bool:
        store = self._store
        schedule = self._schedule
        stepwise = self._tol is not None
        if self._plan.fidelity:
            count = np.inf
            cost = schedule.next_cost(spent, self._available, stepwise) - spent
        else:
            total = schedule.next_total(store.cells()[:asked], self._budget, stepwise)
            count = cost = min(total, self._available) - asked
        # None are added once every row of a table has been run, or no level is affordable.
        return cost >= 1 and add_runs(store, self._fits, asked, count, cost, True) != range(0)

    def _add_early(self) -> int:
        """Add a batch while runs are under way. It returns how many the budget then covers."""
        count = self._store.count
        if (count("finished") or not count("failed")) and not self._is_met():
            self._add_batch(count(), self._standing()[1])
        return self._standing()[0]

    def _standing(self) -> tuple[int, float, float]:
        """How many runs the budget covers, what all have cost, and the mean cost of one pending."""
        if not (fidelity := self._plan.fidelity):
            return min(count := self._store.count(), self._available), count, 1
        table = self._store.read()
        costs = fidelity.shares[fidelity.levels(table.latent)]
        pending = self._store.read("pending").ids
        covered = int((costs.cumsum() <= self._available + 1e-6).sum())
        return (
            covered,
            costs.sum(),
            costs[pending[pending < len(costs)]].sum() / max(len(pending), 1),
        )

    def _check_outputs(self) -> None:
        """What can be refused only once the first results show the outputs. One may be odd."""
        if self._outputs_checked or self._store.count("finished") < 2:
            return
        outputs = self._store.layout("y")
        self._plan.bounds.by_columns(outputs)
        if self._tol:
            self._tol.by_columns(outputs)
        if check := self._fits.question.check:
            check(self._store.read("finished").y, outputs)
        self._outputs_checked = True

    def _is_met(self) -> bool:
        if not self._tol or self._store.count("finished") < self._schedule.fewest_runs:
            return False
        posterior = self._fits.posterior()
        if any(as_concern(concern).pressing for concern in posterior.diagnostics.concerns):
            return False
        half, allowed = self._tol.worst(posterior)
        return half <= allowed
