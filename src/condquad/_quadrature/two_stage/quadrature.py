"""Stage I by Bayesian quadrature, where the distribution of x is known."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from ..._emulators.candidates import Candidate, FitCache, first_candidates, on_logarithms, ranked
from ..._emulators.coordinates import Coordinates, InputScale
from ..._emulators.data import Data
from ..._emulators.kernel_means import KernelMeans
from ..._emulators.search_space import Kernels, SearchSpace
from ..._emulators.summary import FitSummary
from ..._gp.likelihood import TrainingSet
from ..._gp.optimise import Objective
from ..._kernels.means import Integrals
from ..._measures.target import Target
from ..._threads import one_thread
from ..._types import Array, Indices
from ..._uncertainty.factors import variance_inflation
from .stage_one import MIN_GROUP, GroupQuadrature, StageOne

_MAX_SHARED = 4096  # nodes whose Gram matrix is factorised whole
_FOLLOW_THETA = (InputScale.SCORES, InputScale.QUANTILES)


class KernelQuadrature(GroupQuadrature):
    def __init__(self, candidate: Candidate, coordinates: Coordinates, kernels: Kernels) -> None:
        """The coordinates cover x alone."""
        self.candidate = candidate
        self.coordinates = coordinates
        self._space = SearchSpace(kernels)

    def training(self, rows: Indices) -> TrainingSet:
        points = self.coordinates.points
        y = self.coordinates.runs.y
        return TrainingSet.around_constant(points[rows], y[rows])

    def objective(self, training_sets: list[TrainingSet]) -> Objective:
        return self.candidate.objective(self.coordinates, self._space, training_sets)

    def _each(self, rows: Indices) -> Iterator[tuple[Integrals, Array]]:
        """The integral for each batch, with its points. One standard distribution may serve all."""
        coordinates = self.coordinates
        runs = self.coordinates.runs
        for batch in rows if coordinates.by_value.any() else [rows.ravel()]:
            points = coordinates.points[batch]
            measure = runs.measure.take(runs.at[batch[:1]])
            means = KernelMeans(coordinates, self.candidate.kernel(runs), points)
            yield means(Target(np.empty((1, 0)), measure)), points

    def integrals(self, rows: Indices, parameters: Array) -> tuple[Array, Array, Array]:
        pairs = [(each.mean(at), each.double_mean()) for each, at in self._each(rows)]
        means, priors = zip(*pairs, strict=True)
        prior = np.broadcast_to(priors, (len(rows), 1))
        return np.reshape(means, (*rows.shape, 1)), np.ones((len(rows), 1, 1)), prior

    def exact_means(self, rows: Indices, parameters: Array) -> Array | None:
        if not any(block.runs_once for block in self.coordinates.runs.measure.blocks):
            return None
        means = [each.exact().mean(at) for each, at in self._each(rows)]
        return np.reshape(means, (*rows.shape, 1))


def common_nodes(runs: Data, groups: list[Indices]) -> Indices | None:
    """The rows as a (T, N) table if every group has the same nodes, in the same order."""
    size = len(groups[0])
    if len(groups) < 2 or size > _MAX_SHARED or any(len(rows) != size for rows in groups):
        return None
    if not runs.possible:
        return None
    table = np.array(groups)
    nodes = np.where(runs.measure.by_value, runs.x, runs.scores)
    order = np.argsort(nodes[table] @ np.sqrt(np.arange(2, nodes.shape[1] + 2)), axis=1)
    table = np.take_along_axis(table, order, axis=1)
    moving = any(len(block) > 1 and not block.has_scores for block in runs.measure.blocks)
    return table if not moving and np.ptp(nodes[table], axis=0).max() < 1e-7 else None


def integrate_groups(runs: Data, kernels: Kernels, cache: FitCache, name: str) -> StageOne:
    groups = runs.groups()
    theta = runs.theta[[rows[0] for rows in groups]]
    if np.mean([len(rows) >= MIN_GROUP for rows in groups]) < 0.5:
        raise ValueError(
            f'method="two-stage" needs groups of at least {MIN_GROUP} runs with equal θ, and most '
            'of these are smaller. Use method="joint", which needs no groups.'
        )
    moves = runs.measure.varies
    table = None if moves and kernels.x_in_own_units else common_nodes(runs, groups)
    x_only = replace(runs, theta=runs.theta[:, :0])
    kernels = Kernels(kernels.x)
    if table is not None:
        # One set of nodes, with a column of y for each group and output.
        table = table[:, np.random.default_rng(0).permutation(table.shape[1])]
        columns = runs.y[table].swapaxes(0, 1).reshape(table.shape[1], -1)
        sample = np.unique(np.linspace(0, columns.shape[1] - 1, 32).astype(int))
        x_only = replace(x_only.take(table[0]), y=columns[:, sample])
        groups = [np.arange(table.shape[1])]

    def search(_: list[Candidate]) -> list[Candidate]:
        tuned = []
        starts = dict(first_candidates(x_only, SearchSpace(kernels)))
        for candidate, coordinates in {} if kernels.x_in_own_units else starts.copy().items():
            if (logged := on_logarithms(candidate, coordinates, wide=True)).powers:
                starts[logged] = logged.coordinates(x_only)
        for candidate, coordinates in starts.items():
            if table is None or not moves or candidate.scale in _FOLLOW_THETA:
                quadrature = KernelQuadrature(candidate, coordinates, kernels)
                with one_thread():
                    tuned.append(candidate.tuned(quadrature.tuning_objective(groups), 15))
        return ranked(tuned)[:1]

    (candidate,) = cache.recall(f"{name} stage I", search)
    quadrature = KernelQuadrature(candidate, candidate.coordinates(x_only), kernels)
    parameters = np.array(candidate.parameters)
    model = candidate.describe(x_only)
    if table is None:
        first = quadrature.integrate(theta, groups, runs.y, parameters, model)
    else:
        first = _integrate_shared(quadrature, theta, columns, model)
    return replace(first, kernel=(candidate, quadrature.coordinates))


def _integrate_shared(
    quadrature: KernelQuadrature, theta: Array, columns: Array, model: str
) -> StageOne:
    nodes = len(columns)
    parameters = np.array(quadrature.candidate.parameters)
    solution = quadrature.solve(np.arange(nodes)[None], parameters, columns[None])
    variance = solution.unit_variance * solution.amplitude
    variance *= variance_inflation(nodes, hyperparameters=len(parameters))
    # Two groups' errors are as correlated as their values are in the kernel's own metric.
    norms = np.linalg.norm(solution.whitened[0], axis=0) + np.finfo(float).tiny
    loadings = (solution.whitened[0] / norms * np.sqrt(variance)).reshape(nodes, len(theta), -1)
    outputs = loadings.shape[2]
    noise, residuals = (each.reshape(-1, outputs) for each in (solution.noise, solution.residuals))
    summary = FitSummary(model, np.empty((0, outputs)), noise.mean(axis=0), residuals)
    mean = solution.mean.reshape(-1, outputs)
    variance = variance.reshape(-1, outputs)
    return StageOne(theta, np.full(len(theta), nodes), mean, variance, loadings, True, summary)
