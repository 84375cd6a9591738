"""Proposing a sparse polynomial: alone if it is exact, and otherwise as a process's trend."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ..._kernels.kernels import Shape
from ..._types import Indices
from ..candidates import Candidate, on_logarithms
from ..coordinates import InputScale
from ..search_space import Proposer
from ..trend import Selection, select_terms
from .tuner import Tuner

_GAIN = 0.1  # in log density per run, since a polynomial extrapolates worse than a kernel
_MOST_RUNS = 1024  # beyond this, choosing terms costs more than it gains
_PILOT = 448  # runs on which rivals are tuned first: over twice the most terms


class Polynomial(NamedTuple):
    """A sparse polynomial that has been selected, with its expected error."""

    candidate: Candidate
    error: float  # to be expected on new runs, in the units of y at its geometric mean
    exact: bool


def _selected(
    tuner: Tuner, candidate: Candidate, rows: Indices, most: int = _MOST_RUNS
) -> Selection:
    coordinates = tuner.coordinates(candidate)
    y = candidate.results(tuner.runs, rows)
    return select_terms(coordinates.basis, coordinates.points[rows], y, most)


def polynomials(tuner: Tuner, starts: list[Candidate], most: int = _MOST_RUNS) -> list[Polynomial]:
    """The best in each one's coordinates, best first. The first that is exact ends the list."""
    rows = tuner.rows(_MOST_RUNS)
    fits = []
    for start in starts if tuner.applies(Proposer.TREND) else ():
        selection = _selected(tuner, start, rows, most)
        candidate = replace(start, terms=selection.terms, parameters=())
        training = candidate.training(tuner.coordinates(candidate), rows)
        if not tuner.runs.clusters.determine(training.trend[0], rows):
            continue
        if selection.exact and (exact := exactly(tuner, candidate)):
            return [Polynomial(exact, 0.0, True)]
        fits.append(Polynomial(candidate, selection.error * np.exp(training.log_unit), False))
    return sorted(fits, key=lambda fit: fit.error)


def exact_law(tuner: Tuner, plain: list[Candidate]) -> Candidate | None:
    """An exponential, or a product of powers, which a search for powers may only come near."""
    if not tuner.applies(Proposer.OUTPUT_POWER):
        return None
    by_value = replace(plain[-1], scale=InputScale.VALUES, output_power=0.0)
    starts = [by_value, on_logarithms(by_value, tuner.coordinates(by_value))]
    fits = polynomials(tuner, list(dict.fromkeys(starts)), most=1)
    return fits[0].candidate if fits and fits[0].exact else None


def exactly(tuner: Tuner, candidate: Candidate) -> Candidate | None:
    """The polynomial alone, if it also fits the runs that did not choose it."""
    coordinates = tuner.coordinates(candidate)
    y = candidate.results(tuner.runs, slice(None))
    trend = candidate.trend(coordinates)
    first = tuner.rows(_MOST_RUNS)
    slopes = np.linalg.lstsq(trend(coordinates.points[first]).T, y[first])[0]
    for rows in np.array_split(np.arange(len(y)), len(y) // 4096 + 1):
        if np.abs(y[rows] - trend(coordinates.points[rows]).T @ slopes).max() > 1e-9 * y.std():
            return None
    # Long lengthscales and much noise leave plain least squares.
    parameters = (*[10.0] * coordinates.points.shape[1], 9.0)
    return replace(candidate, exact=True, parameters=parameters, value=0.0, evidence=len(first))


def with_trend(tuner: Tuner, best: Candidate, polynomial: Polynomial) -> list[Candidate]:
    """Processes on what a polynomial leaves, if one is likelier than `best`."""
    start = polynomial.candidate
    size = best.evidence
    if not start.terms or polynomial.error > 2 * np.sqrt(np.mean(tuner.residuals(best, size) ** 2)):
        return []
    must_be_rbf = tuner.coordinates(start).needs_rbf
    shape = Shape.RBF if must_be_rbf else best.x_shape
    start = replace(start, x_shape=shape, theta_shape=best.theta_shape)
    trials = [start, replace(start, terms=start.terms[: (len(start.terms) + 2) // 3])]
    if shape is Shape.RBF and not must_be_rbf:
        # What a polynomial leaves is often rougher than f.
        trials.append(replace(start, x_shape=Shape.MATERN52, theta_shape=Shape.MATERN52))
    if large := size > _PILOT * 1.5:
        trials = tuner.tune(trials, _PILOT, 8)[:1]
    tuned = tuner.tune(trials, size, 2 if large else 8)
    return [each for each in tuned[:2] if each.value < best.value - _GAIN * size]
