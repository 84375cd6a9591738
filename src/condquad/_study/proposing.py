"""The next runs of a study, from its plan and what is known so far."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from .._design.active import MAX_ACTIVE, ActiveDesign
from .._design.distinct import without_repeats
from .._design.fixed import Proposal
from .._design.levels import allocate, at_level, first_needs, measured_needs
from .._measures.sobol import sobol_scores
from .._models.ladder import FEWEST_AT_LEVEL
from .._models.model import Model
from .._results.expectation import Expectation
from .._results.tape import Functional
from .._types import Indices
from .plan import Plan
from .store import Table


def wants_model(plan: Plan, asked: Table) -> bool:
    """Whether there are results enough to choose runs by, and still a use in choosing."""
    finished = np.isfinite(asked.y).any(axis=1)
    schedule = plan.schedule
    if ladder := plan.ladder:
        return schedule.active and ladder.counts(asked.latent[finished])[-1] >= FEWEST_AT_LEVEL
    ready = finished.sum() >= schedule.runs_before_choosing
    return bool(schedule.active and ready and len(asked.ids) < MAX_ACTIVE)


@dataclass(frozen=True)
class Proposer:
    plan: Plan
    asked: Proposal  # every run so far, finished or not
    model: Model | None
    aims: Sequence[Functional]

    def propose(self, count: float, cost: float) -> Proposal:
        """Up to `count` runs, and with levels of fidelity up to `cost` runs of the last."""
        return (
            self._by_level(count, cost)
            if self.plan.ladder
            else self._singly(int(count), self.asked.cells)
        )

    def _singly(self, count: int, used: Indices) -> Proposal:
        """`used` holds the cells of all levels, which share one fixed sequence."""
        plan = self.plan
        asked = self.asked
        family = self.plan.problem.family
        measure = plan.problem.theta_measure
        done = len(asked.theta)
        proposal = asked.take(slice(0))
        chosen = min(count, MAX_ACTIVE - done)
        if self.model and self.model.surrogates and chosen > 0:
            design = ActiveDesign(self.model, family, measure, [plan.seed, 3, len(used)], self.aims)
            proposal = design.propose(
                asked.theta, asked.latent, count if plan.two_stage else chosen
            )
        if rest := count - len(proposal.theta):
            proposal += plan.schedule.fixed.propose(rest, used)
        earlier = np.hstack([asked.theta, asked.latent])
        return without_repeats(proposal, earlier, family, measure, [plan.seed, 4, len(used)])

    def _by_level(self, count: float, cost: float) -> Proposal:
        """From the last level down, with each run repeated at the levels that predict its own."""
        ladder = self.plan.ladder
        problem = self.plan.problem
        every = self.asked
        assert ladder is not None
        counts = ladder.counts(every.latent)
        model = self.model
        needs = first_needs(ladder, counts, cost + float(counts @ ladder.shares))
        if model and model.surrogates:
            measure = problem.theta_measure
            theta = measure.values(sobol_scores(measure.dim, 0, 32 if measure.dim else 1, 0))
            needs = measured_needs(Expectation(model, problem.family), self.aims, theta, ladder)
        added = allocate(needs, ladder, counts, cost, count)
        if count < np.inf:  # what no whole bundle fills
            added[np.flatnonzero(needs.bundles.sum(axis=1) == 1)[0]] += (
                count - (added @ needs.bundles).sum()
            )
        for level in np.flatnonzero(added)[::-1].tolist():
            own = every.take(ladder.levels(every.latent) == level)
            own = replace(own, latent=ladder.moved(own.latent, ladder.top))  # as designs give them
            part = replace(
                self, asked=own, model=model and model.rung(level), aims=at_level(self.aims, level)
            )
            new = part._singly(int(added[level]), every.cells)
            for other in np.flatnonzero(needs.bundles[level])[::-1].tolist():
                every += replace(new, latent=ladder.moved(new.latent, other))
        return every.take(slice(len(self.asked.theta), None))
