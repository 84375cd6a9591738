"""The next runs of a study, from its plan and what is known so far."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from .._design.active import MAX_ACTIVE, ActiveDesign
from .._design.distinct import without_repeats
from .._design.explore import Exploration
from .._design.fixed import Proposal
from .._design.groups import GroupDesign
from .._design.levels import allocate, first_needs, measured_needs
from .._emulators.data import Data
from .._emulators.multifidelity import FEWEST_AT_LEVEL
from .._measures.sobol import sobol_scores
from .._quadrature.fit import Fit
from .._quadrature.functional import Functional
from .._types import Indices
from .plan import Plan
from .store import RunTable


def wants_model(plan: Plan, asked: RunTable) -> bool:
    """Whether there are results enough to choose runs by, and still a use in choosing."""
    finished = np.isfinite(asked.y).any(axis=1)
    schedule = plan.schedule
    if fidelity := plan.fidelity:
        return schedule.active and fidelity.counts(asked.latent[finished])[-1] >= FEWEST_AT_LEVEL
    ready = finished.sum() >= schedule.runs_before_choosing
    return bool(schedule.active and ready and len(asked.ids) < MAX_ACTIVE)


@dataclass(frozen=True)
class BatchPlanner:
    plan: Plan
    asked: Proposal  # every run so far, finished or not
    fit: Fit | None
    aims: Sequence[Functional]
    level: int | None = None  # of fidelity, if the runs are for one alone

    def propose(self, count: float, cost: float) -> Proposal:
        """Up to `count` runs, and with levels of fidelity up to `cost` runs of the last."""
        return (
            self._by_level(count, cost)
            if self.plan.fidelity
            else self._singly(int(count), self.asked.cells)
        )

    def _design(self, seed: list[int]) -> ActiveDesign | GroupDesign | Exploration | None:
        """The adaptive design, or None while there is nothing to choose by."""
        if not self.fit:
            return None
        problem = self.plan.problem
        setting = (problem.family, problem.theta_measure, seed, self.aims)
        if self.plan.two_stage:
            return GroupDesign(self.fit.stages, *setting) if self.fit.fitted else None
        joint = self.fit.emulated
        emulators = dict(enumerate(joint.emulators))
        if self.level is not None:
            emulators = joint.emulators_at(self.level)
        exact = all(emulator.base_gp.candidate.exact for emulator in emulators.values())
        if emulators and (not exact or any(aim.is_pointwise for aim in self.aims)):
            return ActiveDesign(emulators, *setting, missing=joint.missing)
        # Few values are all visited by the fixed design, which also repeats some to show noise.
        listed = not problem.theta_measure.dim and problem.typical_measure.all_values(64)
        return None if listed else Exploration(problem.family, problem.theta_measure, seed)

    def _singly(self, count: int, used: Indices) -> Proposal:
        """`used` holds the cells of all levels, which share one fixed sequence."""
        plan = self.plan
        asked = self.asked
        family = self.plan.problem.family
        measure = plan.problem.theta_measure
        done = len(asked.theta)
        proposal = asked.take(slice(0))
        chosen = min(count, MAX_ACTIVE - done)
        fixed = plan.schedule.fixed
        design = self._design([plan.seed, 3, len(used)]) if chosen > 0 else None
        if design and design.is_blind and plan.design == "auto":
            fixed = replace(fixed, widened=False)
        elif design:
            runs = Data(
                asked.theta, asked.latent, asked.latent[:, :0], *family.at_distinct(asked.theta)
            )
            proposal = design.propose(runs, count if plan.two_stage else chosen)
        if rest := count - len(proposal.theta):
            proposal += fixed.propose(rest, used)
        earlier = np.hstack([asked.theta, asked.latent])
        return without_repeats(proposal, earlier, family, measure, [plan.seed, 4, len(used)])

    def _by_level(self, count: float, cost: float) -> Proposal:
        """Runs from the last level down, each repeated at the levels that predict its own."""
        fidelity = self.plan.fidelity
        problem = self.plan.problem
        every = self.asked
        assert fidelity is not None
        counts = fidelity.counts(every.latent)
        needs = first_needs(fidelity, counts, cost + float(counts @ fidelity.shares))
        if self.fit and self.fit.fitted:
            measure = problem.theta_measure
            theta = measure.values(sobol_scores(measure.dim, 0, 32 if measure.dim else 1, 0))
            needs = measured_needs(self.fit.emulated, self.aims, theta, fidelity)
        added = allocate(needs, fidelity, counts, cost, count)
        if count < np.inf:  # what no whole bundle fills
            added[np.flatnonzero(needs.bundles.sum(axis=1) == 1)[0]] += (
                count - (added @ needs.bundles).sum()
            )
        for level in np.flatnonzero(added)[::-1].tolist():
            at_level = every.take(fidelity.levels(every.latent) == level)
            at_level = replace(
                at_level, latent=fidelity.moved(at_level.latent, fidelity.top)
            )  # as designs give them
            new = replace(self, asked=at_level, level=level)._singly(int(added[level]), every.cells)
            for other in np.flatnonzero(needs.bundles[level])[::-1].tolist():
                every += replace(new, latent=fidelity.moved(new.latent, other))
        return every.take(slice(len(self.asked.theta), None))
