"""Choosing the joint model's coordinates, smoothness and hyperparameters."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from .._gp.likelihood import TrainingSet
from .._kernels.kernels import Shape
from .._threads import threads_for
from .._types import Array, Indices
from .candidates import Candidate, Kernels, first_candidates, ranked
from .coordinates import Coordinates, InputScale
from .data import Data
from .ridge import find_ridge

# Successive halving, as (runs, candidates that go on, Newton steps).
_ROUNDS = ((128, 5, 25), (256, 3, 25), (512, 3, 6), (1024, 3, 3))
_HOPELESS = 0.6  # a deficit in log density per run that later rounds will not make up

# Many noisy runs in few dimensions are averaged in cells, so that all of them have a say.
_BINNED_RUNS, _BINNED_INPUTS, _BINNED_NOISE = 400, 6, 0.1


def training_set(coordinates: Coordinates, rows: Indices | slice) -> TrainingSet:
    runs = coordinates.runs
    noise = None if runs.known_noise is None else runs.known_noise[rows].mean(axis=1)[None]
    whole = TrainingSet.around_constant(coordinates.points[rows][None], runs.y[rows][None], noise)
    return whole if runs.weights is None else replace(whole, repeats=runs.weights[rows][None])


def subset_order(runs: Data) -> Indices:
    """A fixed shuffle, led by each output's extremes so that no subset looks constant."""
    extremes = np.r_[runs.y.argmin(axis=0)[:2], runs.y.argmax(axis=0)[:2]]
    order: Indices = np.r_[extremes, np.random.default_rng(0).permutation(len(runs))]
    return order[np.sort(np.unique(order, return_index=True)[1])]


class _Search:
    def __init__(self, runs: Data, kernels: Kernels) -> None:
        self._runs, self._kernels = runs, kernels
        found = dict(first_candidates(runs, kernels))
        self._first = list(found)
        self._systems = {(c.scale, c.theta_warped, c.ridge): own for c, own in found.items()}
        self._order = subset_order(runs)
        self._unturned = self._first[0]  # the model from which a ridge was found

    def _coordinates(self, candidate: Candidate) -> Coordinates:
        key = (candidate.scale, candidate.theta_warped, candidate.ridge)
        return self._systems.setdefault(key, candidate.coordinates(self._runs))

    def _tune(
        self,
        candidates: list[Candidate],
        training: Callable[[Coordinates], TrainingSet],
        steps: int,
    ) -> list[Candidate]:
        tuned = []
        for candidate in candidates:
            coordinates = self._coordinates(candidate)
            part = training(coordinates)
            objective = candidate.objective(coordinates, self._kernels, [part])
            with threads_for(part.y.shape[1]):
                tuned.append(candidate.tuned(objective, steps))
        return ranked(tuned)

    def _subset(self, size: int) -> Callable[[Coordinates], TrainingSet]:
        return lambda coordinates: training_set(coordinates, self._order[:size])

    def by_halving(self) -> list[Candidate]:
        candidates, total = self._first, len(self._runs)
        for round_, (size, keep, steps) in enumerate(_ROUNDS):
            size = total if total < 1.3 * size else size
            training = self._subset(size)
            candidates = self._tune(candidates, training, steps)
            if round_ == 0:
                varied = self._tune(self._variations(candidates), training, steps)
                candidates = ranked(candidates + varied)
            if round_ == 1 or (round_ == 0 and size == total):
                candidates = ranked(candidates + self._ridges(candidates, size))
            candidates = list(dict.fromkeys(candidates))
            hopeful = sum(c.value < candidates[0].value + _HOPELESS * size + 10 for c in candidates)
            if size == total:
                break
            fresh = self._fresh_starts(candidates[:hopeful]) if round_ == 0 else []
            candidates = candidates[: min(keep, max(2 if round_ == 0 else 1, hopeful))] + fresh
        return candidates[:3] + self._jackknives(candidates[0])

    @staticmethod
    def _fresh_starts(hopeful: list[Candidate]) -> list[Candidate]:
        """Each scale's best, untuned: an input dismissed on few runs is hard to win back."""
        best = {candidate.scale: candidate for candidate in reversed(hopeful)}
        return [replace(candidate, parameters=()) for candidate in best.values()]

    def _variations(self, leaders: list[Candidate]) -> list[Candidate]:
        """The leaders again, with θ treated differently from x."""
        runs, varied = self._runs, []
        bends = any(warp.bent for warp in Coordinates(runs, InputScale.VALUES, True).theta_warps)
        if bends and not self._kernels.theta_in_own_units:
            varied += [replace(c, theta_warped=True, parameters=()) for c in leaders[:3]]
        if self._kernels.theta is None and runs.x.shape[1] and runs.theta.shape[1]:
            other = Shape.MATERN32 if leaders[0].theta_shape is Shape.RBF else Shape.RBF
            varied.append(replace(leaders[0], theta_shape=other))
        return varied

    def _ridges(self, leaders: list[Candidate], size: int) -> list[Candidate]:
        on_scores = [candidate for candidate in leaders if candidate.scale is InputScale.SCORES]
        if not on_scores or on_scores[0].value > leaders[0].value + _HOPELESS * size:
            return []
        self._unturned = on_scores[0]
        ridge = self._find_ridge(self._order[:size])
        if ridge is None:
            return []
        shapes = Shape if self._kernels.x is None else [ridge.x_shape]
        turned = [replace(ridge, x_shape=shape, parameters=()) for shape in shapes]
        return self._tune([ridge, *turned], self._subset(size), 25)[:2]

    def _find_ridge(self, rows: Indices, strict: bool = True) -> Candidate | None:
        start, runs = self._unturned, self._runs.take(rows)
        with threads_for(len(rows)):
            return find_ridge(start, runs, self._coordinates(start), self._kernels, strict)

    def _jackknives(self, best: Candidate) -> list[Candidate]:
        """A tuned direction can fit the runs far better than it fits f, so find it afresh."""
        if not best.ridge:
            return []
        rows, jackknives = self._order[: min(best.evidence, 256)], []
        for fold in range(2):
            if found := self._find_ridge(np.delete(rows, np.s_[fold::3]), strict=False):
                jackknives.append(replace(best, ridge=found.ridge, jackknife=True))
        return self._tune(jackknives, self._subset(len(rows)), 6)

    def is_noisy(self) -> bool:
        runs = self._runs
        inputs = runs.x.shape[1] + runs.theta.shape[1]
        told = runs.known_noise is not None or self._kernels.noiseless
        if len(runs) < _BINNED_RUNS or inputs > _BINNED_INPUTS or told:
            return False
        (pilot,) = self._tune(self._first[-1:], self._subset(128), 10)
        coordinates = self._coordinates(pilot)
        objective = pilot.objective(coordinates, self._kernels, [self._subset(128)(coordinates)])
        (fitted,) = objective.likelihood.at(np.array(pilot.parameters))
        noise = fitted.nugget * fitted.amplitude[0]
        return bool((noise > _BINNED_NOISE * runs.y[self._order[:128]].var(axis=0)).all())

    def by_binning(self) -> list[Candidate]:
        y, points = self._runs.y, self._coordinates(self._first[0]).points
        cells = _cells(points, 128 if points.shape[1] <= 2 or len(y) < 2000 else 256)
        counts = np.bincount(cells)

        def average(columns: Array) -> Array:
            return np.transpose([np.bincount(cells, column) / counts for column in columns.T])

        means = average(y)
        noise = float(((y - means[cells]) ** 2).mean()) * len(y) / (len(y) - len(counts)) + 1e-12

        def training(coordinates: Coordinates) -> TrainingSet:
            centres = average(coordinates.points)
            return TrainingSet.around_constant(centres[None], means[None], noise / counts[None])

        candidates = self._tune(self._first, training, 15)
        candidates = ranked(candidates + self._tune(self._variations(candidates), training, 15))
        # The last two parameters become one: the noise of a single run over the amplitude.
        pairs = [(c, (*c.parameters[:-2], c.parameters[-1] + np.log(noise))) for c in candidates]
        return [replace(c, binned=True, parameters=merged) for c, merged in pairs[:2]]


def _cells(points: Array, count: int) -> Indices:
    """Labels from halving the widest side of every cell until there are `count`."""
    cells = [np.arange(len(points))]
    while len(cells) < count:
        sides = [points[rows, points[rows].std(axis=0).argmax()] for rows in cells]
        ordered = (r[np.argsort(side, kind="stable")] for r, side in zip(cells, sides, strict=True))
        cells = [half for rows in ordered for half in np.array_split(rows, 2)]
    labels = np.empty(len(points), np.intp)
    for label, rows in enumerate(cells):
        labels[rows] = label
    return labels


def choose_joint(runs: Data, kernels: Kernels) -> list[Candidate]:
    """The best few models of standardised runs, best first."""
    search = _Search(runs, kernels)
    return search.by_binning() if search.is_noisy() else search.by_halving()
