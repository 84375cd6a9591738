"""Proposing a scale, a smoothness and powers, each from the best that has been found so far."""

from dataclasses import replace

import numpy as np

from ..._kernels.kernels import Shape
from ..._uncertainty.factors import FACTORS
from ..candidates import Candidate, on_logarithms, ranked
from ..coordinates import InputScale
from ..search_space import Proposer
from .tuner import Tuner, best_of_each, in_contention

_STEPS = 25
_WIDE_LOG_RANGE = 3.0  # a range of log f, from which its logarithm is a better start than f itself
_ENDS = (Shape.RBF, Shape.MATERN32)  # between which the likelihood has one peak, as a rule


def first_round(tuner: Tuner, size: int) -> list[Candidate]:
    starts = [each for each in tuner.starts if each.x_shape in _ENDS] or tuner.starts
    tuned = tuner.tune(starts, size, _STEPS)
    tuned = ranked(tuned + tuner.tune(_noisier(tuner, tuned[0], size), size, _STEPS))
    tuned = ranked(tuned + with_powers(tuner, tuned, size))
    tuned = ranked(tuned + tuner.tune(_other_shapes(tuner, tuned), size, _STEPS))
    return ranked(tuned + tuner.tune(theta_apart(tuner, tuned[0]), size, _STEPS))


def _noisier(tuner: Tuner, best: Candidate, size: int) -> list[Candidate]:
    """A start with as much noise as signal, if `best` interpolates runs that it cannot predict.

    Short lengthscales then stand in for the noise, and the likelihood is flat in the nugget.
    """
    if tuner.space.noiseless or best.nugget(tuner.runs) > FACTORS.audible_noise:
        return []
    if np.mean(tuner.residuals(best, size) ** 2) < FACTORS.unresolved_share:
        return []
    axes = tuner.coordinates(best).points.shape[1]
    parameters = (*[np.log(2 * np.sqrt(axes))] * axes, 0.0, *best.parameters[axes + 1 :])
    return [replace(best, parameters=parameters)]


def with_powers(tuner: Tuner, plain: list[Candidate], size: int) -> list[Candidate]:
    """Candidates with Box–Cox powers, started from the values and from their logarithms."""
    if not tuner.applies(Proposer.INPUT_POWERS):
        return []
    best = plain[0]
    by_value = _by_value(tuner, plain)
    logarithmic = _smoother(tuner, on_logarithms(by_value, tuner.coordinates(by_value)))
    if not tuner.applies(Proposer.OUTPUT_POWER):
        starts = [logarithmic, by_value] if logarithmic.powers else []
        return [tuner.with_powers(each, size, _STEPS) for each in starts]
    starts = [replace(logarithmic, output_power=0.0), replace(best, output_power=1.0)]
    assert tuner.runs.log_sizes is not None
    if logarithmic.powers and np.ptp(tuner.runs.log_sizes) > _WIDE_LOG_RANGE:
        starts[1] = replace(_smoother(tuner, best), output_power=0.0)
    tuned = [tuner.with_powers(each, size, _STEPS) for each in starts]
    decisive = best.value - ranked(tuned)[0].value > size / 4
    if best is by_value or decisive or not logarithmic.powers:
        return tuned
    return [*tuned, tuner.with_powers(by_value, size, _STEPS)]


def _by_value(tuner: Tuner, plain: list[Candidate]) -> Candidate:
    """The best of them in which every input that takes a power is seen by its value."""
    best = plain[0]
    untuned = replace(best, scale=InputScale.VALUES, parameters=())
    other = next((each for each in plain if each.scale is InputScale.VALUES), untuned)
    gains = len(tuner.coordinates(other).power_warps) > len(tuner.coordinates(best).power_warps)
    return other if gains else best


def _smoother(tuner: Tuner, start: Candidate) -> Candidate:
    """An f that looks rough is often only steep, and smoother in the logarithms."""
    if tuner.space.kernels.x or tuner.space.kernels.theta or start.x_shape is Shape.RBF:
        return start
    smoother = replace(start, x_shape=Shape.MATERN52, theta_shape=Shape.MATERN52, parameters=())
    return smoother if _offered(tuner, smoother) else start


def _offered(tuner: Tuner, candidate: Candidate) -> bool:
    if candidate.x_shape is Shape.RBF or candidate.rbf_if_correlated or tuner.space.latent:
        return True
    return not tuner.coordinates(candidate).needs_rbf


def _other_shapes(tuner: Tuner, tuned: list[Candidate]) -> list[Candidate]:
    """The smoothnesses next to the best, for the two best sets of coordinates."""
    kernels = tuner.space.kernels
    if kernels.x if tuner.runs.x.shape[1] else kernels.theta:
        return []
    tried = {(each.family, each.x_shape) for each in tuned}
    others = []
    for leader in in_contention(best_of_each(tuned, lambda each: each.family))[:2]:
        for shape in Shape:
            if abs(shape - leader.x_shape) == 1 and (leader.family, shape) not in tried:
                on_theta = leader.theta_shape if kernels.theta else shape
                others.append(replace(leader, x_shape=shape, theta_shape=on_theta, parameters=()))
    return [each for each in others if _offered(tuner, each)]


def theta_apart(tuner: Tuner, best: Candidate) -> list[Candidate]:
    """f is often smoother in θ than in x, or the other way round."""
    if tuner.space.kernels.theta or not (tuner.runs.x.size and tuner.runs.theta.size):
        return []
    return [
        replace(best, theta_shape=Shape.MATERN32 if best.theta_shape is Shape.RBF else Shape.RBF)
    ]
