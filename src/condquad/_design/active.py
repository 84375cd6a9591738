"""Choosing θ and x to shrink the variance of I, averaged over θ."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.spatial import KDTree

from .._arrays.streams import seeds_from
from .._kernels.kernels import Shape
from .._measures.family import Family
from .._measures.measure import Measure, Target
from .._measures.sobol import design_scores, sobol_scores
from .._models.balanced import GROUP
from .._models.coordinates import KernelMeans
from .._models.data import Data
from .._models.joint import FittedCandidate
from .._models.model import Model
from .._models.surrogate import Surrogate
from .._models.two_stage.stage_one import StageOne
from .._results.tape import Functional
from .._threads import one_thread
from .._types import Array, Indices
from .aim import contributions, focused
from .fixed import Proposal
from .greedy import VarianceReduction, pick_greedily

# Choosing costs the cube of the runs, and gains little once there are this many.
MAX_ACTIVE = 1024
# The cost of a choice grows with each of these, and its quality hardly does.
_POOL = 2048
_POOL_THETA = 256
_TARGETS = 64
_MOST_OUTPUTS = 4
# Which picks in turn serve a goal. The others go on learning all of I, so that a wrong first guess
# is corrected.
_FOR_GOAL = (1, 1, 1, 1, 0)


class ActiveDesign:
    def __init__(
        self,
        model: Model,
        family: Family,
        theta_measure: Measure,
        seed: list[int],
        aims: Sequence[Functional] = (),
    ) -> None:
        self._aims = aims
        self._family = family
        self._theta_measure = theta_measure
        self._seed = seed
        self._surrogates = [each for _, each in model.surrogates[:_MOST_OUTPUTS]]
        self._leaders = [each.leader() for each in self._surrogates]
        self._stages = [first for _, first in model.stages[:_MOST_OUTPUTS]]
        dim = theta_measure.dim
        scores = sobol_scores(dim, 0, _TARGETS if dim else 1, [*seed, 0])
        self._targets = theta_measure.values(scores)
        if aims and self._stages:
            self._targets = focused(aims, self._targets, theta_measure, seed)

    def propose(self, theta: Array, latent: Array, count: int) -> Proposal:
        """`count` more runs, given all those asked for so far, whether finished or not."""
        asked = Data(theta, latent, latent[:, :0], *self._family.at_distinct(theta))
        with one_thread():
            if self._stages:
                return self._in_groups(asked, count)
            return (self._balanced if self._unresolved(asked, count) else self._singly)(
                asked, count
            )

    def _unresolved(self, asked: Data, count: int) -> bool:
        """Whether f seems to jump along many inputs: it is rough, and badly predicted."""
        if asked.x.shape[1] < 3 or asked.theta.shape[1] != 1 or asked.measure.by_value.any():
            return False
        if self._theta_measure.by_value.any() or self._aims:
            return False
        for best, surrogate in zip(self._leaders, self._surrogates, strict=True):
            y = best.coordinates.runs.y
            error = np.sqrt(np.mean(best.process.residuals**2))
            rough = best.candidate.x_shape <= Shape.MATERN32 or len(np.unique(y)) < len(y) / 2
            if not rough or error < 0.1 or surrogate.doubt(asked) is not None:
                return False
        return count >= 2 * GROUP

    def _balanced(self, asked: Data, count: int) -> Proposal:
        """Groups that continue one Sobol sequence in θ, each stratified in every input."""
        done = sum(len(rows) == GROUP for rows in asked.groups())
        groups = -(-count // GROUP)
        points = self._theta_measure.values(sobol_scores(1, done, done + groups, self._seed[:2]))
        theta = np.repeat(points, GROUP, axis=0)[:count]
        dim = asked.x.shape[1]
        scores = sobol_scores(dim, GROUP * done, GROUP * done + count, [*self._seed[:2], 1])
        measure, at = self._family.at_distinct(theta)
        return Proposal.adaptive(theta, measure.values(scores, at))

    def _pool(self, asked: Data, count: int) -> Data:
        size = max(_POOL, 4 * count)
        seed = self._seed
        scores = 1.3 * sobol_scores(self._theta_measure.dim, 0, _POOL_THETA, [*seed, 1])
        theta = self._theta_measure.values(scores)
        theta = focused(self._aims, theta, self._theta_measure, seed) if self._aims else theta
        theta = theta[np.arange(size) * _POOL_THETA // size]
        measure, at = self._family.at_distinct(theta)
        latent = measure.values(_wide_scores(measure, size, [*seed, 2]), at)
        for j in self._seeds:  # few enough that each is on offer at many θ
            offered = np.r_[latent[:count, j], asked.x[-count:, j]]
            latent[:, j] = np.random.default_rng(seed).choice(offered, size)
        return Data(theta, latent, latent[:, :0], measure, at)

    @property
    def _seeds(self) -> list[int]:
        """The columns of seeds, if sharing them across θ might help."""
        wanted = self._aims and self._theta_measure.dim and all(aim.contrast for aim in self._aims)
        return [column for column, shape in self._family.latent.random if wanted and not shape]

    def _singly(self, asked: Data, count: int) -> Proposal:
        pool = self._pool(asked, count)

        def reduction(
            surrogate: Surrogate,
            family: Any,
            theta: Array,
            turns: Sequence[int],
            weights: Array | None = None,
        ) -> VarianceReduction:
            best = surrogate.leader()
            places = [
                own if family is self._family else self._seen_by(family, own)
                for own in (asked, pool)
            ]
            nugget = max(best.candidate.nugget(asked), 1e-14 * (len(asked) + count))
            known, offered = ((best.coordinates.locate(r), np.full(len(r), nugget)) for r in places)
            view = (
                best.kernel,
                known,
                offered,
                best.integrals(family.target(theta)),
                best.amplitude,
            )
            emphasis = [1.0, 1.0, 1.0 if self._seeds else _roughness(best, offered[0])]
            if (doubt := surrogate.doubt(places[1])) is not None and doubt.any():
                sharp = doubt**2 / np.mean(doubt**2) + 1e-6
                emphasis = [1.0, sharp, sharp, sharp]
            # Runs then fall in proportion to the noise's std, without trusting the kernel to
            # carry what quiet regions show into noisy ones.
            noise = best.noise_shape(pool.theta)
            both = range(len(emphasis) * len(turns))
            emphasis = [emphasis[j % len(emphasis)] * turns[j % len(turns)] * noise for j in both]
            if self._seeds and weights is not None and len(theta) == 2:
                # Pairs at the two points themselves do not rest on how f bends between them.
                on_them = (
                    (pool.theta[:, None] == family.target(theta).theta).all(axis=2).any(axis=1)
                )
                emphasis = [each * (on_them + 1e-6) for each in emphasis]
            return VarianceReduction(*view, emphasis, best.trend, weights)

        aimed = [
            (surrogate, aim, weights)
            for aim in self._aims[:_MOST_OUTPUTS]
            for surrogate, weights in contributions(aim)
        ]
        largest = max((np.abs(weights).max() for _, _, weights in aimed), default=0)
        reductions = [
            reduction(s, aim.integral.family, aim.theta, _FOR_GOAL, w / largest)
            for s, aim, w in aimed
        ]
        turns = [1 - turn for turn in _FOR_GOAL] if aimed else [1]
        reductions += [reduction(s, self._family, self._targets, turns) for s in self._surrogates]
        picks = pick_greedily(reductions, count)
        theta = pool.theta[picks]
        latent = pool.x[picks]
        for j in self._seeds:
            if len(np.unique(asked.x[:, j])) == len(asked):  # pairs show whether sharing helps
                latent[:, j] = seeds_from(np.arange(count) // 2 + np.pi + self._seed[0] % 2**30)
        return Proposal.adaptive(theta, latent)

    def _seen_by(self, family: Any, runs: Data) -> Data:
        """A goal may be about another distribution of x, whose inputs may be in another order."""
        if not isinstance(family, Family):
            return runs
        own = family.latent
        names = self._family.latent.names
        order = own.positions(names, "x") if own.named and self._family.latent.named else None
        measure, at = family.at_distinct(runs.theta)
        return replace(runs, x=runs.x[:, order or slice(None)], measure=measure, at=at)

    def _in_groups(self, asked: Data, count: int) -> Proposal:
        """Share out the runs in lots: each starts a new group or enlarges an old one."""
        groups = asked.groups()
        measure = self._theta_measure
        old = asked.theta[[rows[0] for rows in groups]]
        sizes = np.array(list(map(len, groups)))
        lots = max(count // int(np.median(sizes)), 1)
        lot = count // lots
        new = measure.values(design_scores(measure.dim, _POOL_THETA, [*self._seed, 1]))
        new = focused(self._aims, new, measure, self._seed) if self._aims else new
        new = new[: _POOL_THETA if lot >= np.min(sizes) else 0]  # a smaller lot makes a poor group
        offered = np.vstack([np.repeat(old, lots, axis=0), new])
        before = np.r_[(sizes[:, None] + lot * np.arange(lots)).ravel(), np.zeros(len(new))]
        reductions = [
            _reduction_by_lots(best, first, (old, sizes), (offered, before), lot, self._targets)
            for best, first in zip(self._leaders, self._stages, strict=True)
        ]
        lot_sizes = [len(share) for share in np.array_split(np.arange(count), lots)]
        theta = np.repeat(offered[pick_greedily(reductions, lots)], lot_sizes, axis=0)
        distinct, counts = np.unique(theta, axis=0, return_counts=True)
        latent = [
            self._nodes_for_group(asked, point, runs, [*self._seed, 2, index])
            for index, (point, runs) in enumerate(zip(distinct, counts, strict=True))
        ]
        return Proposal.adaptive(np.repeat(distinct, counts, axis=0), np.vstack(latent))

    def _nodes_for_group(self, asked: Data, point: Array, count: int, seed: list[int]) -> Array:
        assert self._stages[0].kernel is not None
        candidate, coordinates = self._stages[0].kernel
        measure = self._family.at(point[None])
        size = max(256, 2 * count)
        pool = measure.values(design_scores(measure.dim, size, seed))
        known = asked.x[(asked.theta == point).all(axis=1)]
        started = int(not len(known))  # an unknown mean needs one node before any can be judged
        known, pool = (pool[:1], pool[1:]) if started else (known, pool)
        nugget = max(candidate.nugget(coordinates.runs), 1e-14 * (len(known) + count + 16))
        have, offered = (
            (coordinates.locate(Data.at_inputs(x[:, :0], x, measure)), np.full(len(x), nugget))
            for x in (known, pool)
        )
        kernel = candidate.kernel(coordinates.runs)
        integral = KernelMeans(coordinates, kernel, have[0])(Target(np.empty((1, 0)), measure))
        reduction = VarianceReduction(kernel, have, offered, integral, 1.0)
        return np.vstack([known[:started], pool[pick_greedily([reduction], count - started)]])


def _wide_scores(measure: Measure, count: int, seed: list[int]) -> Array:
    """Candidates that reach well into the tails, less so in many dimensions. Tables have none."""
    reach = 1 + np.random.default_rng(seed).random((count, 1)) / measure.dim**0.25
    listed = measure.by_value & ~measure.discrete
    return np.asarray(np.where(listed, 1, reach) * sobol_scores(measure.dim, 0, count, seed))


def _roughness(fitted: FittedCandidate, pool: Array) -> Array | float:
    """How badly the runs nearest to each candidate are predicted, against the average."""
    surprise = fitted.process.surprise
    rates = fitted.kernel.rates
    if surprise is None:
        return 1.0
    tree = KDTree(fitted.coordinates.points * rates)
    _, nearest = tree.query(pool * rates, k=[1, 2, 3][: len(surprise)])
    roughness: Array = surprise[nearest].mean(axis=1) / surprise.mean() + 0.01
    return roughness


def _reduction_by_lots(
    best: FittedCandidate,
    first: StageOne,
    old: tuple[Array, Indices],
    offered: tuple[Array, Array],
    lot: int,
    targets: Array,
) -> VarianceReduction:
    """A lot counts as one more observation of I, with the precision that it would add."""
    nugget = max(best.candidate.nugget(best.coordinates.runs), 1e-14 * (len(old[0]) + len(targets)))
    noise = None if first.shared else first.variance
    scale = Data.without_x(first.theta, first.mean, noise).standardised()[2]
    amplitude = best.amplitude * float(np.mean(scale**2))

    def locate(theta: Array) -> Array:
        return best.coordinates.locate(Data.without_x(theta, theta))

    def variance_at_one_run(points: Array) -> Array:
        """That of the nearest group, taking variance to fall as the square of the runs."""
        nearest = ((points[:, None] - best.coordinates.points) ** 2).sum(axis=2).argmin(axis=1)
        scaled: Array = first.variance.mean(axis=1) * first.sizes**2 / amplitude
        return np.asarray(scaled[nearest])

    known = locate(old[0])
    pool = locate(offered[0])
    known_noise = nugget + variance_at_one_run(known) / old[1] ** 2
    pool_noise = nugget + variance_at_one_run(pool) / ((offered[1] + lot) ** 2 - offered[1] ** 2)
    have = (known, known_noise)
    wanted = best.integrals(Target(targets))
    return VarianceReduction(best.kernel, have, (pool, pool_noise), wanted, amplitude)
