"""Choosing θ and x to shrink the variance of I, averaged over θ."""

from dataclasses import replace

import numpy as np
from scipy.spatial import KDTree

from .._gp.process import DenseProcess
from .._measures.measure import EMPTY, Measure
from .._measures.sobol import design_scores, sobol_scores
from .._models.coordinates import KernelMeans
from .._models.data import Data
from .._models.joint import FittedCandidate, Joint
from .._models.model import Model
from .._models.two_stage.quadrature import KernelQuadrature
from .._models.two_stage.stage_two import TwoStage
from .._threads import threads_for
from .._types import Array, Indices
from .fixed import Proposal
from .greedy import VarianceReduction, pick_greedily

# Choosing costs the cube of the runs, and gains little once there are this many.
MAX_ACTIVE = 1024
_POOL, _POOL_THETA, _TARGETS, _MOST_OUTPUTS = 2048, 256, 64, 4


def propose_actively(
    model: Model, theta_measure: Measure, theta: Array, latent: Array, count: int, seed: list[int]
) -> Proposal:
    """`count` more runs, given all those asked for so far, whether finished or not."""
    measure, at = model.family.at_distinct(theta)
    asked = Data(theta, latent, latent[:, :0], measure, at)
    size = _TARGETS if theta_measure.dim else 1
    targets = theta_measure.values(sobol_scores(theta_measure.dim, 0, size, [*seed, 0]))
    with threads_for(len(theta)):
        propose = _for_two_stage if model.method == "two-stage" else _for_joint
        return propose(model, theta_measure, asked, targets, count, seed)


def _wide_scores(dim: int, count: int, seed: list[int]) -> Array:
    """Candidates that reach well into the tails, less so in many dimensions."""
    reach = 1 + np.random.default_rng(seed).random((count, 1)) / dim**0.25
    return np.asarray(reach * sobol_scores(dim, 0, count, seed))


def _for_joint(
    model: Model, theta_measure: Measure, asked: Data, targets: Array, count: int, seed: list[int]
) -> Proposal:
    size = max(_POOL, 4 * count)
    scores = 1.3 * sobol_scores(theta_measure.dim, 0, _POOL_THETA, [*seed, 1])
    theta = theta_measure.values(scores)[np.arange(size) * _POOL_THETA // size]
    measure, at = model.family.at_distinct(theta)
    latent = measure.values(_wide_scores(measure.dim, size, [*seed, 2]), at)
    pool, at_targets = Data(theta, latent, latent[:, :0], measure, at), model.family.at(targets)
    reductions = []
    for _, part in model.parts[:_MOST_OUTPUTS]:
        assert isinstance(part, Joint)
        best = part.fitted[0]
        nugget = max(best.candidate.nugget(asked), 1e-14 * (len(asked) + count))
        known, offered = (
            (best.coordinates.locate(runs), np.full(len(runs), nugget)) for runs in (asked, pool)
        )
        amplitude = float(best.process.noise.mean()) / best.candidate.nugget(asked)
        reductions.append(
            VarianceReduction(
                best.kernel,
                known,
                offered,
                best.integrals(targets, at_targets),
                amplitude,
                _roughness(best, offered[0]),
            )
        )
    picks = pick_greedily(reductions, count)
    return Proposal.adaptive(theta[picks], latent[picks])


def _roughness(fitted: FittedCandidate, pool: Array) -> Array | float:
    """How badly the runs nearest to each candidate are predicted, against the average."""
    if not isinstance(fitted.process, DenseProcess):
        return 1.0
    surprise, rates = fitted.process.surprise, fitted.kernel.rates
    _, nearest = KDTree(fitted.coordinates.points * rates).query(
        pool * rates, k=[1, 2, 3][: len(surprise)]
    )
    roughness: Array = surprise[nearest].mean(axis=1) / surprise.mean() + 0.01
    return roughness


def _for_two_stage(
    model: Model, theta_measure: Measure, asked: Data, targets: Array, count: int, seed: list[int]
) -> Proposal:
    """Share out the runs in lots: each starts a new group or enlarges an old one."""
    parts = [part for _, part in model.parts[:_MOST_OUTPUTS] if isinstance(part, TwoStage)]
    groups = asked.groups()
    old, sizes = asked.theta[[rows[0] for rows in groups]], np.array([len(rows) for rows in groups])
    lots = max(count // int(np.median(sizes)), 1)
    lot = count // lots
    new = theta_measure.values(design_scores(theta_measure.dim, _POOL_THETA, [*seed, 1]))
    new = new[: _POOL_THETA if lot >= np.min(sizes) else 0]  # a smaller lot makes a poor group
    offered = np.vstack([np.repeat(old, lots, axis=0), new])
    before = np.r_[(sizes[:, None] + lot * np.arange(lots)).ravel(), np.zeros(len(new))]
    reductions = [
        _reduction_by_lots(part, (old, sizes), (offered, before), lot, targets) for part in parts
    ]
    lot_sizes = [len(share) for share in np.array_split(np.arange(count), lots)]
    theta = np.repeat(offered[pick_greedily(reductions, lots)], lot_sizes, axis=0)
    distinct, counts = np.unique(theta, axis=0, return_counts=True)
    latent = [
        _nodes_for_group(model, parts[0], asked, point, runs, [*seed, 2, index])
        for index, (point, runs) in enumerate(zip(distinct, counts, strict=True))
    ]
    return Proposal.adaptive(np.repeat(distinct, counts, axis=0), np.vstack(latent))


def _reduction_by_lots(
    part: TwoStage,
    old: tuple[Array, Indices],
    offered: tuple[Array, Array],
    lot: int,
    targets: Array,
) -> VarianceReduction:
    """A lot counts as one more observation of I, with the precision that it would add."""
    assert part.second is not None
    best, first = part.second.fitted[0], part.first
    runs = best.coordinates.runs
    nugget = max(best.candidate.nugget(runs), 1e-14 * (len(old[0]) + len(targets)))
    amplitude = (
        float(best.process.noise.mean())
        / best.candidate.nugget(runs)
        * float(np.mean(part.scale**2))
    )

    def locate(theta: Array) -> Array:
        return best.coordinates.locate(Data.without_x(theta, theta))

    def variance_at_one_run(points: Array) -> Array:
        """That of the nearest group, taking variance to fall as the square of the runs."""
        nearest = ((points[:, None] - best.coordinates.points) ** 2).sum(axis=2).argmin(axis=1)
        scaled: Array = first.variance.mean(axis=1) * first.sizes**2 / amplitude
        return np.asarray(scaled[nearest])

    known, pool = locate(old[0]), locate(offered[0])
    known_noise = nugget + variance_at_one_run(known) / old[1] ** 2
    pool_noise = nugget + variance_at_one_run(pool) / ((offered[1] + lot) ** 2 - offered[1] ** 2)
    return VarianceReduction(
        best.kernel,
        (known, known_noise),
        (pool, pool_noise),
        best.integrals(targets, EMPTY),
        amplitude,
    )


def _nodes_for_group(
    model: Model, part: TwoStage, asked: Data, point: Array, count: int, seed: list[int]
) -> Array:
    assert isinstance(part.quadrature, KernelQuadrature)
    coordinates, candidate = part.quadrature.coordinates, part.quadrature.candidate
    measure, size = model.family.at(point[None]), max(256, 2 * count)
    pool = measure.values(design_scores(measure.dim, size, seed))
    known = asked.x[(asked.theta == point).all(axis=1)]
    started = int(not len(known))  # an unknown mean needs one node before any can be judged
    known, pool = (pool[:1], pool[1:]) if started else (known, pool)
    nugget = max(candidate.nugget(coordinates.runs), 1e-14 * (len(known) + count + 16))

    def located(x: Array) -> tuple[Array, Array]:
        runs = replace(Data.without_x(x[:, :0], x[:, :0]), x=x, measure=measure)
        return coordinates.locate(runs), np.full(len(x), nugget)

    kernel = candidate.kernel(coordinates.runs)
    target = KernelMeans(coordinates, kernel, located(known)[0])(np.empty((1, 0)), measure)
    picks = pick_greedily(
        [VarianceReduction(kernel, located(known), located(pool), target, 1.0)], count - started
    )
    return np.vstack([known[:started], pool[picks]])
