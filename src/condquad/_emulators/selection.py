"""Choosing the joint model's coordinates, smoothness and hyperparameters."""

from collections.abc import Callable
from dataclasses import replace
from typing import TypeAlias

import numpy as np

from .._gp.likelihood import TrainingSet
from .._kernels.kernels import Shape
from .._threads import one_thread
from .._types import Array, Indices
from .active_subspace import ActiveSubspace
from .candidates import Candidate, first_candidates, ranked
from .coordinates import LOG_THETA, Coordinates, InputScale
from .data import Data
from .gp import GP
from .search_space import Proposer, SearchSpace, obstacle
from .trend import Selection, select_terms

Training: TypeAlias = Callable[[Candidate, Coordinates], TrainingSet]

# Successive halving, as (runs, candidates that go on, Newton steps).
_ROUNDS = ((128, 5, 25), (256, 3, 25), (512, 3, 6), (1024, 3, 3))
_STALE = 4  # times the runs of the last search, from which even a draft searches again
_HOPELESS = 0.6  # a deficit in log density per run that later rounds will not make up

# Many noisy runs in few dimensions are averaged in cells, so that all of them have a say.
_BINNED_RUNS = 400
_BINNED_INPUTS = 6
_BINNED_NOISE = 0.1


_TREND_GAIN = 0.1  # in log density per run, since a polynomial extrapolates worse than a kernel
_TREND_RUNS = 1024  # beyond this, choosing terms costs more than it gains
_TREND_PILOT = 448  # runs on which rivals are tuned first: over twice the most terms


class _Search:
    def __init__(self, runs: Data, space: SearchSpace) -> None:
        self._runs = runs
        self._space = space
        self._order = runs.shuffle
        found = dict(first_candidates(runs, space))
        self._first = list(found)
        self._systems = {(c.scale, c.theta_warped): own for c, own in found.items()}
        self._may_rotate = not obstacle(Proposer.ROTATION, runs, space)

    def _coordinates(self, candidate: Candidate) -> Coordinates:
        key = (candidate.scale, candidate.theta_warped)
        plain = self._systems.setdefault(key, Coordinates(self._runs, *key))
        return plain.rotated(candidate.directions) if candidate.directions else plain

    def _tune(self, candidates: list[Candidate], training: Training, steps: int) -> list[Candidate]:
        tuned = []
        for candidate in candidates:
            coordinates = self._coordinates(candidate)
            part = training(candidate, coordinates)
            objective = candidate.objective(coordinates, self._space, [part])
            tuned.append(candidate.tuned(objective, steps))
        return ranked(tuned)

    def _subset(self, size: int) -> Training:
        return lambda candidate, coordinates: candidate.training(coordinates, self._order[:size])

    def by_halving(self, earlier: list[Candidate]) -> list[Candidate]:
        """`earlier` holds the winners on fewer runs, which stay in the race to its end."""
        candidates = self._first
        total = len(self._runs)
        earlier = [
            c for c in earlier if not (c.terms or c.binned or c.jackknife) and self._allows(c)
        ]
        # The first round sees no more runs than an earlier search has already seen.
        first_round = _ROUNDS[0][0] / (1 + self._space.latent)
        resumed = bool(earlier) and earlier[0].searched >= first_round
        if resumed:
            candidates = earlier[1:] + self._fresh_starts(earlier)[:1]
        earlier = earlier[:1]
        for round_, (size, keep, steps) in list(enumerate(_ROUNDS))[resumed:]:
            size = total if total < 1.3 * size else size
            training = self._subset(size)
            last = size == total or round_ == len(_ROUNDS) - 1
            if earlier and (last or not candidates or size >= earlier[0].evidence):
                candidates = candidates + earlier
                earlier = []
            candidates = self._tune(candidates, training, steps)
            if round_ == 0:
                varied = self._tune(self._variations(candidates), training, steps)
                candidates = ranked(candidates + varied)
            candidates = ranked(candidates + self._rotate(candidates, size, search=round_ < 2))
            best = {c.kind: c for c in reversed(candidates)}
            candidates = ranked(list(best.values()))
            survivors = sum(
                c.value < candidates[0].value + _HOPELESS * size + 10 for c in candidates
            )
            if last:
                break
            fresh = self._fresh_starts(candidates[:survivors]) if round_ == 0 else []
            candidates = candidates[: min(keep, max(2 if round_ == 0 else 1, survivors))] + fresh
        return candidates[:4]

    def updated(self, winner: Candidate) -> Candidate | None:
        """An earlier winner, tuned on these runs. None if it no longer serves."""
        if winner.exact:
            return self.exactly(winner)
        if winner.binned or not self._allows(winner):
            return None
        size = min(len(self._runs), _ROUNDS[2][0])
        (tuned,) = self._tune([winner], self._subset(size), 6)
        if not tuned.directions:
            return tuned
        return self._subspace(tuned, self._order[:size]).refine(tuned, 2)

    def _allows(self, candidate: Candidate) -> bool:
        offered = any(
            c.scale == candidate.scale and c.x_shape == candidate.x_shape for c in self._first
        )
        return offered and (not candidate.directions or bool(self._may_rotate))

    @staticmethod
    def _fresh_starts(survivors: list[Candidate]) -> list[Candidate]:
        """Each scale's best, untuned: an input dismissed on few runs is hard to win back."""
        best = {c.scale: c for c in reversed(survivors) if not c.directions}
        return [replace(candidate, parameters=()) for candidate in ranked(list(best.values()))]

    def _variations(self, leaders: list[Candidate]) -> list[Candidate]:
        """The leaders again, with θ treated differently from x."""
        runs = self._runs
        varied = []
        bends = any(warp.bent for warp in Coordinates(runs, InputScale.VALUES, True).theta_warps)
        if bends and not self._space.kernels.theta_in_own_units:
            varied += [replace(c, theta_warped=True, parameters=()) for c in leaders[:3]]
        if self._space.kernels.theta is None and runs.x.shape[1] and runs.theta.shape[1]:
            other = Shape.MATERN32 if leaders[0].theta_shape is Shape.RBF else Shape.RBF
            varied.append(replace(leaders[0], theta_shape=other))
        return varied

    def _subspace(self, candidate: Candidate, rows: Indices) -> ActiveSubspace:
        return ActiveSubspace(
            self._coordinates(replace(candidate, directions=())), self._space, rows
        )

    def _rotate(self, leaders: list[Candidate], size: int, search: bool) -> list[Candidate]:
        """The best turned model refined on these runs, and any new one that a search finds."""
        survivors = [c for c in leaders if c.value < leaders[0].value + _HOPELESS * size]
        on_scores = [c for c in survivors if c.scale is InputScale.SCORES or self._space.latent]
        if not (self._may_rotate and on_scores):
            return []
        start = on_scores[0]
        subspace = self._subspace(start, self._order[:size])
        if start.directions:
            start = subspace.refine(start, 3)
        found = subspace.find(start) if search else start
        found = self._on_log_theta(found, size)
        if found is start:
            return [start]
        shapes = [s for s in Shape if s != found.x_shape] if self._space.kernels.x is None else []
        others = [replace(found, x_shape=shape, parameters=()) for shape in shapes]
        others = self._tune(others, self._subset(size), 12)
        if others and others[0].value < found.value:
            others[0] = subspace.refine(others[0], 4)
        return [found, *others[:1]]

    def _on_log_theta(self, rotated: Candidate, size: int) -> Candidate:
        """Where θ multiplies an input, the direction is straight only in its logarithm."""
        runs = self._runs
        inputs = self._runs.x.shape[1]
        positive = (runs.theta.min(axis=0) > 0) & (np.array(runs.levels[inputs:]) == 0)
        slanted = any((np.abs(own[inputs:]) * positive > 0.1).any() for own in rotated.directions)
        if not slanted or rotated.theta_warped == LOG_THETA:
            return rotated
        trial = replace(rotated, theta_warped=LOG_THETA)
        subspace = self._subspace(trial, self._order[:size])
        return ranked([rotated, subspace.refine(subspace.retuned(trial, 4), 6, rotated.value)])[0]

    def jackknives(self, best: Candidate) -> list[Candidate]:
        """Tuned directions and chosen terms can fit the runs far better than they fit f.

        Finding them again without some of the runs shows by how much.
        """
        if best.exact or not (best.directions or best.terms):
            return []
        rows = self._order[: best.evidence if best.terms else min(best.evidence, 256)]
        found = []
        for kept in (np.delete(rows, np.s_[fold :: 8 if best.terms else 3]) for fold in (0, 1)):
            if best.terms:
                terms = self._select(best, kept, len(best.terms)).terms
                found.append(replace(best, terms=terms))
            else:
                subspace = self._subspace(best, kept)
                found.append(subspace.refine(subspace.retuned(best, 3), 3))
        return self._tune([replace(c, jackknife=True) for c in found], self._subset(len(rows)), 3)

    def _select(self, candidate: Candidate, rows: Indices, most: int = _TREND_RUNS) -> Selection:
        coordinates = self._coordinates(candidate)
        return select_terms(coordinates.basis, coordinates.points[rows], self._runs.y[rows], most)

    def polynomials(self) -> list[tuple[Selection, Candidate]]:
        """The best sparse polynomial on each scale, best first."""
        if obstacle(Proposer.TREND, self._runs, self._space):
            return []
        found = []
        for candidate in {c.scale: c for c in self._first}.values():
            selection = self._select(candidate, self._order[:_TREND_RUNS])
            candidate = replace(candidate, terms=selection.terms)
            regressors = self._subset(_TREND_RUNS)(candidate, self._coordinates(candidate)).trend[0]
            if self._runs.clusters.determine(regressors, self._order[:_TREND_RUNS]):
                found.append((selection, candidate))
        return sorted(found, key=lambda pair: pair[0].error)

    def exactly(self, candidate: Candidate) -> Candidate | None:
        """The polynomial alone, if it also fits the runs that did not choose it."""
        coordinates = self._coordinates(candidate)
        y = self._runs.y
        trend = candidate.trend(coordinates)
        first = self._order[:_TREND_RUNS]
        slopes = np.linalg.lstsq(trend(coordinates.points[first]).T, y[first])[0]
        for rows in np.array_split(np.arange(len(y)), len(y) // 4096 + 1):
            if np.abs(y[rows] - trend(coordinates.points[rows]).T @ slopes).max() > 1e-9:
                return None
        # Long lengthscales and much noise leave plain least squares.
        parameters = (*[10.0] * coordinates.points.shape[1], 9.0)
        return replace(candidate, exact=True, parameters=parameters, value=0.0, evidence=len(first))

    def with_trend(
        self, plain: list[Candidate], selection: Selection, start: Candidate
    ) -> list[Candidate]:
        """The process on what a polynomial leaves, if that is likelier and its integrals surer."""
        best = plain[0]
        runs = self._runs.take(self._order[: plain[0].evidence])
        base_gp = GP(runs, best, self._space)
        if not start.terms or selection.error > 2 * np.sqrt(np.mean(base_gp.process.residuals**2)):
            return plain
        shape = Shape.RBF if self._coordinates(start).needs_rbf else best.x_shape
        start = replace(start, x_shape=shape, theta_shape=best.theta_shape)
        trials = [start, replace(start, terms=start.terms[: (len(start.terms) + 2) // 3])]
        if shape is Shape.RBF and not self._coordinates(start).needs_rbf:
            # What a polynomial leaves is often rougher than f.
            trials.append(replace(start, x_shape=Shape.MATERN52, theta_shape=Shape.MATERN52))
        if large := len(runs) > _TREND_PILOT * 1.5:
            trials = self._tune(trials, self._subset(_TREND_PILOT), 8)
        found, *others = self._tune(
            trials[:1] if large else trials, self._subset(len(runs)), 2 if large else 8
        )
        if found.value > best.value - _TREND_GAIN * len(runs):
            return plain
        if self._space.latent:
            return [found, *plain]
        target = runs.typical_target()
        fitted = GP(runs, found, self._space)
        new, old = (each.predict(target).variance.mean() for each in (fitted, base_gp))
        return [found, *ranked(others[:1] + plain)] if new < old / 2 else plain

    def is_noisy(self) -> bool:
        runs = self._runs
        inputs = runs.x.shape[1] + runs.theta.shape[1]
        told = runs.known_noise is not None or self._space.noiseless
        if len(runs) < _BINNED_RUNS or inputs > _BINNED_INPUTS or told or any(runs.levels):
            return False
        (pilot,) = self._tune(self._first[-1:], self._subset(128), 10)
        coordinates = self._coordinates(pilot)
        objective = pilot.objective(
            coordinates, self._space, [self._subset(128)(pilot, coordinates)]
        )
        (fitted,) = objective.likelihood.at(np.array(pilot.parameters))
        noise = fitted.nugget * fitted.amplitude[0]
        return bool((noise > _BINNED_NOISE * runs.y[self._order[:128]].var(axis=0)).all())

    def by_binning(self) -> list[Candidate]:
        y = self._runs.y
        points = self._coordinates(self._first[0]).points
        cells = _cells(points, 128 if points.shape[1] <= 2 or len(y) < 2000 else 256)
        counts = np.bincount(cells)

        def average(columns: Array) -> Array:
            return np.transpose([np.bincount(cells, column) / counts for column in columns.T])

        means = average(y)
        noise = float(((y - means[cells]) ** 2).mean()) * len(y) / (len(y) - len(counts)) + 1e-12

        def training(_: Candidate, coordinates: Coordinates) -> TrainingSet:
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


@one_thread()
def select_candidates(runs: Data, space: SearchSpace, earlier: list[Candidate]) -> list[Candidate]:
    """The best few models of standardised runs, best first. `earlier` won on fewer runs."""
    search = _Search(runs, space)
    recent = earlier and len(runs) < _STALE * earlier[0].searched
    if space.draft and recent and (winner := search.updated(earlier[0])):
        return [winner]
    return [replace(each, searched=len(runs)) for each in _searched(search, runs, space, earlier)]


def _searched(
    search: _Search, runs: Data, space: SearchSpace, earlier: list[Candidate]
) -> list[Candidate]:
    polynomials = search.polynomials()
    for selection, candidate in polynomials:
        if selection.exact and (exact := search.exactly(candidate)):
            return [exact]
    if search.is_noisy():
        return search.by_binning()
    best = search.by_halving(earlier)
    # Where several inputs recur together, a few picked terms can fit all their rows by chance.
    if polynomials and min(runs.clusters.x_rows, runs.clusters.theta_rows) == len(runs):
        best = search.with_trend(best, *polynomials[0])
    return best[:3] if space.latent or space.draft else best + search.jackknives(best[0])
