"""The active design in two stages: lots of runs, each of which starts or enlarges a group."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from .._emulators.data import Data
from .._emulators.kernel_means import KernelMeans
from .._gp.optimise import NUGGET_FLOOR
from .._measures.family import Family
from .._measures.measure import Measure
from .._measures.sobol import design_scores
from .._measures.target import Target
from .._quadrature.functional import Functional
from .._quadrature.two_stage.stage_two import TwoStage
from .._threads import one_thread
from .._types import Array, Indices
from .active import MOST_EMULATORS, POOL_THETA, target_theta
from .fixed import Proposal
from .goal import focused
from .greedy import VarianceReduction, pick_greedily


@dataclass(frozen=True)
class GroupDesign:
    """Greedy reduction of stage II's variance. A lot is some runs at one θ, chosen together."""

    stages: Sequence[TwoStage]
    family: Family
    theta_measure: Measure
    seed: list[int]
    aims: Sequence[Functional] = ()
    is_blind = False

    @one_thread()
    def propose(self, asked: Data, count: int) -> Proposal:
        """`count` more runs, in lots that each enlarge an old group or start a new one."""
        measure = self.theta_measure
        groups = asked.groups()
        old = asked.theta[[rows[0] for rows in groups]]
        sizes = np.array(list(map(len, groups)))
        lots = max(count // int(np.median(sizes)), 1)
        lot = count // lots
        new = measure.values(design_scores(measure.dim, POOL_THETA, [*self.seed, 1]))
        new = focused(self.aims, new, measure, self.seed)
        new = new[: POOL_THETA if lot >= np.min(sizes) else 0]  # a smaller lot makes a poor group
        offered = np.vstack([np.repeat(old, lots, axis=0), new])
        before = np.r_[(sizes[:, None] + lot * np.arange(lots)).ravel(), np.zeros(len(new))]
        targets = focused(self.aims, target_theta(measure, self.seed), measure, self.seed)
        reductions = [
            _reduction_by_lots(stage, (old, sizes), (offered, before), lot, targets)
            for stage in self.stages[:MOST_EMULATORS]
        ]
        lot_sizes = [len(share) for share in np.array_split(np.arange(count), lots)]
        theta = np.repeat(offered[pick_greedily(reductions, lots)], lot_sizes, axis=0)
        distinct, counts = np.unique(theta, axis=0, return_counts=True)
        latent = [
            self._nodes(asked, point, runs, [*self.seed, 2, index])
            for index, (point, runs) in enumerate(zip(distinct, counts, strict=True))
        ]
        return Proposal.adaptive(np.repeat(distinct, counts, axis=0), np.vstack(latent))

    def _nodes(self, asked: Data, point: Array, count: int, seed: list[int]) -> Array:
        """New values of x for the group at one θ."""
        assert self.stages[0].first.kernel is not None
        candidate, coordinates = self.stages[0].first.kernel
        measure = self.family.at(point[None])
        pool = measure.values(design_scores(measure.dim, max(256, 2 * count), seed))
        known = asked.x[(asked.theta == point).all(axis=1)]
        started = int(not len(known))  # an unknown mean needs one node before any can be judged
        known, pool = (pool[:1], pool[1:]) if started else (known, pool)
        nugget = max(candidate.nugget(coordinates.runs), NUGGET_FLOOR * (len(known) + count + 16))
        have, offered = (
            (coordinates.locate(Data.at_inputs(x[:, :0], x, measure)), np.full(len(x), nugget))
            for x in (known, pool)
        )
        kernel = candidate.kernel(coordinates.runs)
        integral = KernelMeans(coordinates, kernel, have[0])(Target(np.empty((1, 0)), measure))
        reduction = VarianceReduction(kernel, have, offered, integral, 1.0)
        return np.vstack([known[:started], pool[pick_greedily([reduction], count - started)]])


def _reduction_by_lots(
    stage: TwoStage,
    old: tuple[Array, Indices],
    offered: tuple[Array, Array],
    lot: int,
    targets: Array,
) -> VarianceReduction:
    """A lot counts as one more observation of I, with the precision that it would add.

    `old` and `offered` each hold values of θ, (m, d), and the runs that each has so far, (m,).
    """
    assert stage.second is not None
    gp = stage.second.stack.base_gp
    nugget = max(gp.candidate.nugget(gp.runs), NUGGET_FLOOR * (len(old[0]) + len(targets)))
    amplitude = gp.amplitude * float(np.mean(stage.second.scale**2))

    def variance_at_one_run(points: Array) -> Array:
        """The variance of the nearest group at one run, if it falls as the square of the runs."""
        nearest = ((points[:, None] - gp.points) ** 2).sum(axis=2).argmin(axis=1)
        scaled = stage.first.variance.mean(axis=1) * stage.first.sizes**2 / amplitude
        return np.asarray(scaled[nearest])

    known, pool = (gp.coordinates.locate(Data.without_x(t, t)) for t in (old[0], offered[0]))
    known_noise = nugget + variance_at_one_run(known) / old[1] ** 2
    pool_noise = nugget + variance_at_one_run(pool) / ((offered[1] + lot) ** 2 - offered[1] ** 2)
    integrals = gp.kernel_means(Target(targets))
    return VarianceReduction(
        gp.kernel, (known, known_noise), (pool, pool_noise), integrals, amplitude
    )
