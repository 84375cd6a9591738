"""Finding the few directions in (x, θ) along which f does most of its varying.

A threshold on a sum, or a payoff on a basket, has its jump or kink across such a direction.
A product kernel resolves it well only once that direction is an axis.
"""

from dataclasses import replace

import numpy as np

from ..._gp.kriging import Kriging
from ..._gp.optimise import Objective
from ..._types import Array, Indices
from ..candidates import Candidate, ranked
from ..coordinates import Coordinates
from ..search_space import SearchSpace

_MOST_DIRECTIONS = 3
_DOMINANT = 0.6  # the share of the squared gradient that the directions must carry
_ALIGNED = 0.995  # above this squared cosine with an axis there is nothing to gain
_FURTHER_GAIN = 0.25  # in log density per run; less comes easily from fitting the runs alone
_STEP = 1e-3  # of a central difference, in units of the spread


class ActiveSubspace:
    """Turns models on these unturned coordinates, judged on these runs."""

    def __init__(self, coordinates: Coordinates, space: SearchSpace, rows: Indices) -> None:
        self._coordinates = coordinates
        self._space = space
        self._rows = rows
        self._points = coordinates.points[rows]
        self._axes, free = coordinates.runs.rotatable
        self._free = int(free.sum())

    def _objective(self, candidate: Candidate) -> Objective:
        plain = candidate.training(self._coordinates, self._rows)
        points = self._coordinates.rotated(candidate.directions).rotate(plain.points)
        return candidate.objective(self._coordinates, self._space, [replace(plain, points=points)])

    def _slopes(self, candidate: Candidate, axes: slice) -> tuple[Kriging, Array]:
        """The fit, and its slope at each run along these axes, (axes, n)."""
        likelihood = self._objective(candidate).likelihood
        fitted = likelihood.at(np.array(candidate.parameters))[0].kriging
        at = likelihood.training_sets[0].points[0]
        kernel = candidate.kernel(self._coordinates.runs)
        steps = _STEP * np.eye(at.shape[1])[axes]
        changes = [(kernel(at + h, at) - kernel(at - h, at)) @ fitted.alpha[0, :, 0] for h in steps]
        return fitted, np.array(changes) / (2 * _STEP)

    def _rotated(self, candidate: Candidate, directions: Array, steps: int) -> Candidate:
        kept: list[Array] = []
        for direction in directions / np.linalg.norm(directions, axis=1, keepdims=True):
            for earlier in kept:
                previous = earlier[self._axes]
                direction = direction - earlier * (direction[self._axes] @ previous) / (
                    previous @ previous
                )
            if np.linalg.norm(direction[self._axes]) < 0.05:  # it runs along θ
                return replace(candidate, value=np.inf)
            kept.append(direction / np.linalg.norm(direction))
        candidate = replace(candidate, directions=tuple(map(tuple, np.array(kept).tolist())))
        return candidate.tuned(self._objective(candidate), steps)

    def refine(self, best: Candidate, rounds: int, to_beat: float = np.inf) -> Candidate:
        """Gauss–Newton steps on the directions, while they gain or could catch up."""
        for step_number in range(rounds):
            directions = np.array(best.directions)
            first = self._axes.start
            fitted, slopes = self._slopes(best, slice(first, first + len(directions)))
            sideways = (self._points - np.outer(self._points @ w, w) for w in directions)
            effects = np.hstack([s[:, None] * p for s, p in zip(slopes, sideways, strict=True)])
            effects = fitted.project(fitted.cholesky.solve_lower(effects[None]))[0]
            step = np.linalg.lstsq(effects, fitted.residual[0, :, 0], 1e-8)[0]
            trial = self._rotated(best, directions + step.reshape(directions.shape), 4)
            gain = best.value - trial.value
            best = ranked([best, trial])[0]
            if gain < 1 or (step_number and best.value - 4 * gain > to_beat):
                break
        return best

    def retuned(self, candidate: Candidate, steps: int) -> Candidate:
        return candidate.tuned(self._objective(candidate), steps)

    def find(self, start: Candidate) -> Candidate:
        """`start`, turned to one more of its leading gradients at a time while that gains."""
        best = source = start
        runs = self._coordinates.runs
        distinct = runs.clusters.x_rows if runs.measure.free.any() else runs.clusters.theta_rows
        for count in range(len(start.directions) + 1, min(_MOST_DIRECTIONS, self._free) + 1):
            if len(self._rows) < 3 * (count + 1) * self._points.shape[1]:
                break
            if distinct < 2 * (count * self._free + 1):
                break
            rotation = self._coordinates.rotated(source.directions).rotation
            gradients = rotation @ self._slopes(source, slice(None))[1]
            sizes, vectors = np.linalg.eigh(gradients @ gradients.T)
            sizes = sizes[::-1]
            leading = vectors.T[::-1][:count]
            if not sizes[count - 1] > 1e-7 * sizes[0]:
                break
            aligned = (leading**2).max(axis=1).min() > _ALIGNED
            if aligned or sizes[:count].sum() < _DOMINANT * sizes.sum():
                continue
            largest = np.abs(leading).argmax(axis=1)
            leading *= np.sign(leading[np.arange(count), largest])[:, None]
            trial = self._rotated(replace(start, parameters=()), leading, 8)
            if np.isfinite(trial.value):
                trial = self.refine(trial, 8, best.value)
            if trial.value < best.value - (_FURTHER_GAIN * len(self._rows) if count > 1 else 0):
                best = source = trial
            elif count > 1:
                break
        return best
