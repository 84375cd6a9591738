"""Noise as it is: what of it can be explained away, and how the variance of the rest changes."""

from dataclasses import replace

import numpy as np

from .._threads import one_thread
from .._types import Array
from .candidates import Candidate, ranked
from .data import Data
from .noise_shape import fit_shape
from .search_space import SearchSpace
from .stack import Stack

_FEWEST = 48  # runs whose squared errors can show a trend
_AUDIBLE = 1e-4  # the share of the variance below which noise may be only unresolved detail


def _explained(controls: Array, errors: Array, std: Array) -> tuple[Array, Array]:
    """Each error's prediction from the others, and the slopes, by ridge regression."""
    left, values, right = np.linalg.svd(controls, full_matrices=False)
    standard = errors / std
    projections = left.T @ standard
    least = float(standard @ standard)
    fitted = 0 * errors
    slopes = np.zeros(controls.shape[1])
    for ridge in len(errors) * 2.0 ** np.arange(-6, 5):
        kept = values**2 / (values**2 + ridge)
        leverage = left**2 @ kept
        rest = (standard - left @ (kept * projections)) / (1 - leverage)
        if rest @ rest < least:
            least = float(rest @ rest)
            fitted = standard - rest
            slopes = right.T @ (values / (values**2 + ridge) * projections)
    return fitted * std, slopes


def with_noise(plain: Stack, runs: Data, space: SearchSpace) -> Stack:
    """`plain` again, with control variates taken off and each run weighed by its precision."""
    best = plain.base_gp
    told = runs.known_noise is not None or runs.weights is not None
    quiet = best.candidate.exact or best.candidate.output_power is not None
    if told or quiet or len(runs) < _FEWEST or runs.y.shape[1] > 1:
        return plain
    noise = float(best.process.noise[0])
    hides = runs.measure.hidden.any()
    if not (hides or noise > _AUDIBLE):
        return plain
    errors = best.process.residuals[:, 0]
    y = runs.y
    controls = runs.controls()
    shape = None
    if noise > max(0.4 * np.mean(errors**2), _AUDIBLE):  # the errors are mostly noise
        shape = fit_shape(runs.theta, runs.levels[runs.x.shape[1] :], errors)
    if not (shape or controls.size):
        return plain
    variance = shape(runs.theta) if shape else np.ones(len(runs))
    control_slopes = None
    if controls.size:
        explained, slopes = _explained(controls, errors, np.sqrt(variance))
        y = y - explained[:, None]
        control_slopes = slopes[:, None]
    quieter = replace(runs, y=y, weights=1 / variance, noise_shape=shape)

    def retuned(candidate: Candidate) -> Candidate:
        if candidate.binned:
            return candidate
        coordinates = candidate.coordinates(quieter)
        training = candidate.training(coordinates, runs.shuffle[: candidate.evidence])
        with one_thread():
            return candidate.tuned(candidate.objective(coordinates, space, [training]), 8)

    candidates = [member.base_gp.candidate for member in plain.members]
    candidates = ranked([retuned(each) for each in candidates if each.output_power is None])
    return Stack.of(quieter, candidates, space, control_slopes)
