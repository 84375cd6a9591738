"""Choosing θ and x, one run at a time, to shrink the variance of I averaged over θ."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.spatial import KDTree

from .._arrays.streams import seeds_from
from .._emulators.data import Data
from .._emulators.emulator import Emulator
from .._emulators.gp import GP
from .._emulators.missing import MissingRegion
from .._gp.optimise import NUGGET_FLOOR
from .._measures.family import Family
from .._measures.measure import Measure
from .._measures.sobol import sobol_scores
from .._measures.target import Target
from .._quadrature.functional import Functional
from .._threads import one_thread
from .._types import Array
from .._uncertainty.factors import FACTORS
from .fixed import Proposal
from .goal import contributions, focused
from .greedy import VarianceReduction, pick_greedily

# Choosing costs the cube of the runs, and gains little once there are this many.
MAX_ACTIVE = 1024
# The cost of a choice grows with each of these, and its quality hardly does.
_POOL = 2048
POOL_THETA = 256
_TARGETS = 64
MOST_EMULATORS = 4
# Which picks in turn serve a goal. The others go on learning all of I, so that a wrong first guess
# is corrected.
_FOR_GOAL = (1, 1, 1, 1, 0)


def offered_theta(family: Family, count: int) -> int:
    """How many θ to offer for this many runs. Fewer serve where each costs a call of x_dist."""
    return min(POOL_THETA, max(2 * count, 64)) if family.varies else POOL_THETA


def target_theta(measure: Measure, seed: list[int]) -> Array:
    """The θ over which the variance is averaged."""
    return measure.values(sobol_scores(measure.dim, 0, _TARGETS if measure.dim else 1, [*seed, 0]))


@dataclass(frozen=True)
class ActiveDesign:
    """Greedy reduction of the integrals' posterior variance, over a pool of candidate runs."""

    emulators: Mapping[int, Emulator]  # by the number of their set of terms
    family: Family
    theta_measure: Measure
    seed: list[int]
    aims: Sequence[Functional] = ()
    missing: MissingRegion | None = None

    @property
    def is_blind(self) -> bool:
        """Whether so much of f is unexplained that Sobol points average it out better."""
        first = list(self.emulators.values())[:MOST_EMULATORS]
        unexplained = all(np.mean(each.residuals**2) > FACTORS.unresolved_share for each in first)
        uneven = any(each.has_limit or each.base_gp.runs.noise_shape for each in first)
        # Sobol points would repeat the likeliest values of discrete inputs.
        discrete = first[0].base_gp.runs.measure.discrete.all() and not self.theta_measure.dim
        return unexplained and not (
            self.aims or self.missing or uneven or discrete or self.family.latent.random
        )

    @one_thread()
    def propose(self, asked: Data, count: int) -> Proposal:
        """`count` more runs, given all those asked for so far, whether finished or not."""
        pool = self._pool(asked, count)
        aimed = [
            (self.emulators[number], aim, weights)
            for aim in self.aims[:MOST_EMULATORS]
            for number, weights in contributions(aim)
            if number in self.emulators
        ]
        largest = max((np.abs(weights).max() for _, _, weights in aimed), default=0)
        finishes = (1 - self.missing.chance(pool.as_points())) ** 4 + 1e-9 if self.missing else 1.0
        reductions = []
        for emulator, aim, weights in aimed:
            target = aim.target
            acquisition_weights = [
                finishes * each for each in self._acquisition_weights(emulator, pool, _FOR_GOAL)
            ]
            if aim.is_pointwise:  # the link's slope is then known at each of the points
                emulator = emulator.uncensored_at(np.empty(0))
                slopes = None if emulator.has_limit else emulator.acquisition_weights(target)
                weights = weights if slopes is None else weights * slopes
                acquisition_weights = [finishes * np.full(len(pool), turn) for turn in _FOR_GOAL]
            if self._seeds and len(aim.theta) == 2:
                # Pairs at the two points themselves do not rest on how f bends between them.
                on_them = (pool.theta[:, None] == target.theta).all(axis=2).any(axis=1)
                acquisition_weights = [each * (on_them + 1e-6) for each in acquisition_weights]
            view = (emulator.base_gp, asked, pool, count, target, acquisition_weights)
            reductions.append(_reduction(*view, weights / largest))
        turns = [1 - turn for turn in _FOR_GOAL] if aimed else [1]
        target = self.family.target(target_theta(self.theta_measure, self.seed))
        for emulator in list(self.emulators.values())[:MOST_EMULATORS]:
            acquisition_weights = [
                finishes * each for each in self._acquisition_weights(emulator, pool, turns)
            ]
            reductions.append(
                _reduction(emulator.base_gp, asked, pool, count, target, acquisition_weights)
            )
        picks = pick_greedily(reductions, count)
        latent = pool.x[picks]
        for j in self._seeds:
            if len(np.unique(asked.x[:, j])) == len(asked):  # pairs show whether sharing helps
                latent[:, j] = seeds_from(np.arange(count) // 2 + np.pi + self.seed[0] % 2**30)
        if any(aim.typical_noise for aim in self.aims):
            scores = np.random.default_rng([*self.seed, 4]).standard_normal(latent.shape)
            fresh = pool.measure.values(scores, pool.at[picks])
            for block, columns in pool.measure.parts():
                if block.hidden.any():
                    latent[:, columns] = fresh[:, columns]
        rows = np.hstack([pool.theta[picks], latent])
        for wanted in (aim.wanted for aim in self.aims if aim.wanted is not None):
            some = wanted[np.sort(np.unique(wanted, axis=0, return_index=True)[1])][: count // 2]
            rows[count - len(some) :] = some
        return Proposal.adaptive(*np.hsplit(rows, [self.theta_measure.dim]))

    def _pool(self, asked: Data, count: int) -> Data:
        size = max(_POOL, 4 * count)
        seed = self.seed
        offered = offered_theta(self.family, count)
        scores = 1.3 * sobol_scores(self.theta_measure.dim, 0, offered, [*seed, 1])
        theta = focused(self.aims, self.theta_measure.values(scores), self.theta_measure, seed)
        theta = theta[np.arange(size) * offered // size]
        measure, at = self.family.at_distinct(theta)
        latent = measure.values(wide_scores(measure, size, [*seed, 2]), at)
        for j in self._seeds:  # few enough that each is on offer at many θ
            seeds = np.r_[latent[:count, j], asked.x[-count:, j]]
            latent[:, j] = np.random.default_rng(seed).choice(seeds, size)
        for target in (aim.target for aim in self.aims if aim.is_pointwise):
            assert target.values is not None
            theta = np.vstack([theta, target.theta])
            latent = np.vstack([latent, target.values])
        return Data(theta, latent, latent[:, :0], *self.family.at_distinct(theta))

    @property
    def _seeds(self) -> list[int]:
        """The columns of seeds, if sharing them across θ might help."""
        wanted = self.aims and self.theta_measure.dim and all(aim.contrast for aim in self.aims)
        return [column for column, shape in self.family.latent.random if wanted and not shape]

    def _acquisition_weights(
        self, emulator: Emulator, pool: Data, turns: Sequence[int]
    ) -> list[Array]:
        """Weights on the candidates, which the picks take in turn. `turns` switches some off."""
        gp = emulator.base_gp
        weights: list[Array | float] = [1.0, 1.0, 1.0 if self._seeds else _roughness(gp, pool)]
        if (worth := emulator.acquisition_weights(pool.as_points())) is not None and worth.any():
            worth = worth / np.mean(worth) + 1e-6
            weights = [1.0, worth, worth, worth]
        # Runs then fall in proportion to the noise's std, without trusting the kernel to carry
        # what quiet regions show into noisy ones.
        noise = gp.noise_shape(pool.theta)
        picks = range(len(weights) * len(turns))
        return [weights[j % len(weights)] * turns[j % len(turns)] * noise for j in picks]


def _reduction(
    gp: GP,
    asked: Data,
    pool: Data,
    count: int,
    target: Target,
    acquisition_weights: Sequence[Array],
    weights: Array | None = None,
) -> VarianceReduction:
    nugget = max(gp.candidate.nugget(asked), NUGGET_FLOOR * (len(asked) + count))
    known, offered = ((gp.coordinates.locate(r), np.full(len(r), nugget)) for r in (asked, pool))
    integrals = gp.integrals(target)
    return VarianceReduction(
        gp.kernel, known, offered, integrals, gp.amplitude, acquisition_weights, gp.trend, weights
    )


def wide_scores(measure: Measure, count: int, seed: list[int]) -> Array:
    """Candidates that reach well into the tails, less so in many dimensions. Tables have none."""
    reach = 1 + np.random.default_rng(seed).random((count, 1)) / max(measure.dim, 1) ** 0.25
    listed = measure.by_value & ~measure.discrete
    return np.asarray(np.where(listed, 1, reach) * sobol_scores(measure.dim, 0, count, seed))


def _roughness(gp: GP, pool: Data) -> Array | float:
    """How badly the runs nearest to each candidate are predicted, against the average."""
    squares = gp.process.squared_standardised_residuals
    if squares is None:
        return 1.0
    tree = KDTree(gp.points * gp.kernel.rates)
    places = gp.coordinates.locate(pool) * gp.kernel.rates
    _, nearest = tree.query(places, k=[1, 2, 3][: len(squares)])
    return np.asarray(squares[nearest].mean(axis=1) / squares.mean() + 0.01)
