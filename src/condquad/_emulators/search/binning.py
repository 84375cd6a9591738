"""Many noisy runs in few dimensions are averaged in cells, so that all of them have a say."""

from dataclasses import replace

import numpy as np

from ..._gp.likelihood import TrainingSet
from ..._types import Array, Indices
from ..candidates import Candidate, on_logarithms, ranked
from ..search_space import Proposer
from .kernels import theta_apart
from .tuner import Tuner

_FEWEST_RUNS = 400
_MOST_INPUTS = 6
_LEAST_NOISE = 0.1  # as a share of the variance


def should_bin(tuner: Tuner) -> bool:
    runs = tuner.runs
    inputs = runs.x.shape[1] + runs.theta.shape[1]
    told = runs.known_noise is not None or tuner.space.noiseless
    if len(runs) < _FEWEST_RUNS or inputs > _MOST_INPUTS or told or any(runs.levels):
        return False
    (pilot,) = tuner.tune(tuner.starts[-1:], 128, 10)
    coordinates = tuner.coordinates(pilot)
    training = pilot.training(coordinates, tuner.rows(128))
    objective = pilot.objective(coordinates, tuner.space, [training])
    (fitted,) = objective.likelihood.at(np.array(pilot.parameters))
    noise = fitted.nugget * fitted.amplitude[0]
    return bool((noise > _LEAST_NOISE * training.y[0].var(axis=0)).all())


def by_binning(tuner: Tuner) -> list[Candidate]:
    y = tuner.runs.y
    points = tuner.coordinates(tuner.starts[0]).points
    cells = _cells(points, 128 if points.shape[1] <= 2 or len(y) < 2000 else 256)
    counts = np.bincount(cells)

    def average(columns: Array) -> Array:
        return np.transpose([np.bincount(cells, column) / counts for column in columns.T])

    means = average(y)
    noise = float(((y - means[cells]) ** 2).mean()) * len(y) / (len(y) - len(counts)) + 1e-12

    def tuned(candidate: Candidate) -> Candidate:
        coordinates = tuner.coordinates(candidate)
        centres = average(coordinates.points)
        training = TrainingSet.around_constant(centres[None], means[None], noise / counts[None])
        return candidate.tuned(candidate.objective(coordinates, tuner.space, [training]), 15)

    candidates = ranked(list(map(tuned, tuner.starts)))
    if tuner.applies(Proposer.INPUT_POWERS):
        logged = (
            on_logarithms(each, tuner.coordinates(each), wide=True) for each in candidates[:3]
        )
        candidates = ranked(candidates + [tuned(each) for each in logged if each.powers])
    candidates = ranked(candidates + list(map(tuned, theta_apart(tuner, candidates[0]))))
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
