"""Noise as it is: what of it can be explained away, and how the variance of the rest changes."""

from dataclasses import replace

import numpy as np

from .._threads import one_thread
from .._types import Array
from .candidates import Candidate
from .data import Data
from .gp import GP
from .noise_model import is_dominant
from .noise_shape import fit_shape
from .search_space import SearchSpace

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


def is_noisy(gp: GP) -> bool:
    return not gp.candidate.exact and float(gp.process.noise.mean()) > _AUDIBLE


def is_mostly_noise(gp: GP) -> bool:
    """Whether its left-out errors are, and are enough to show a trend."""
    dominant = is_dominant(
        gp.process.noise.mean(keepdims=True), gp.process.residuals.reshape(-1, 1)
    )
    return len(gp.runs) >= _FEWEST and is_noisy(gp) and bool(dominant[0])


def denoised_runs(best: GP) -> Data | None:
    """The runs less their control variates, and weighted by precision, if either can help."""
    runs = best.runs
    told = runs.known_noise is not None or runs.weights is not None
    if told or len(runs) < _FEWEST or runs.y.shape[1] > 1 or best.candidate.exact:
        return None
    if not (runs.measure.hidden.any() or is_noisy(best)):
        return None
    errors = best.process.residuals[:, 0]
    controls = runs.controls()
    shape = None
    if is_mostly_noise(best):
        shape = fit_shape(runs.theta, runs.levels[runs.x.shape[1] :], errors)
    if not (shape or controls.size):
        return None
    variance = shape(runs.theta) if shape else np.ones(len(runs))
    quieter = replace(runs, weights=1 / variance, noise_shape=shape)
    if not controls.size:
        return quieter
    explained, slopes = _explained(controls, errors, np.sqrt(variance))
    return replace(quieter, y=runs.y - explained[:, None], control_slopes=slopes[:, None])


@one_thread()
def retuned(candidate: Candidate, runs: Data, space: SearchSpace) -> Candidate:
    """The candidate tuned again, for runs whose results or weights have changed."""
    if candidate.binned:
        return candidate
    coordinates = candidate.coordinates(runs)
    training = candidate.training(coordinates, runs.shuffle[: candidate.evidence])
    return candidate.tuned(candidate.objective(coordinates, space, [training]), 8)
