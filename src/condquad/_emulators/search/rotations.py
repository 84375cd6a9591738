"""Proposing models that are rotated to the directions in which f varies."""

from dataclasses import replace

import numpy as np

from ..._kernels.kernels import Shape
from ..._types import Indices
from ..candidates import Candidate, ranked
from ..coordinates import InputScale
from ..search_space import Proposer
from .active_subspace import ActiveSubspace
from .tuner import Tuner, best_of_each, in_contention


def _subspace(tuner: Tuner, candidate: Candidate, rows: Indices) -> ActiveSubspace:
    return ActiveSubspace(tuner.coordinates(replace(candidate, directions=())), tuner.space, rows)


def refined(tuner: Tuner, candidate: Candidate, size: int, rounds: int) -> Candidate:
    if not candidate.directions:
        return candidate
    return _subspace(tuner, candidate, tuner.rows(size)).refine(candidate, rounds)


def rotations(tuner: Tuner, leaders: list[Candidate], size: int, search: bool) -> list[Candidate]:
    """The best rotated model refined on these runs, and any new one that a search finds.

    A sum of inputs is straight in their values, and only one of normal scores has a closed form.
    """
    if not tuner.applies(Proposer.ROTATION):
        return []
    usable = [each for each in in_contention(leaders) if each.scale is not InputScale.QUANTILES]
    if tuner.runs.x.shape[1] < 2 or tuner.space.closed_form:
        usable = [each for each in usable if each.scale is InputScale.SCORES or tuner.space.latent]
    plain = best_of_each([each for each in usable if not each.has_powers], lambda each: each.scale)
    starts = list(dict.fromkeys(usable[:1] + plain))[:2]
    refinements = [refined(tuner, start, size, 3) for start in starts]
    if not search:
        return refinements
    return refinements + [new for start in refinements for new in _searched(tuner, start, size)]


def _searched(tuner: Tuner, start: Candidate, size: int) -> list[Candidate]:
    rows = tuner.rows(size)
    best = _on_log_theta(tuner, _subspace(tuner, start, rows).find(start), rows)
    if best is start:
        return []
    if tuner.space.kernels.x:
        return [best]
    rotates_x = tuner.coordinates(best).rotates_x
    others = [
        replace(best, x_shape=s, theta_shape=best.theta_shape if rotates_x else s, parameters=())
        for s in Shape
        if s != best.x_shape
    ]
    other = tuner.tune(others, size, 12)[0]
    return [best, refined(tuner, other, size, 4) if other.value < best.value else other]


def _on_log_theta(tuner: Tuner, rotated: Candidate, rows: Indices) -> Candidate:
    """Where θ multiplies an input, the direction is straight only in its logarithm.

    A power that was learned before the rotation may also have been standing in for it.
    """
    if not rotated.directions:
        return rotated
    coordinates = tuner.coordinates(rotated)
    powers = np.array(rotated.powers or np.ones(len(coordinates.warps)))
    axes = np.arange(len(powers))
    slanted = (np.abs(rotated.directions).max(axis=0) > 0.1) & (powers != 0)
    slanted &= np.isin(axes, list(coordinates.power_warps)) & (axes >= tuner.runs.x.shape[1])
    trials = [rotated]
    for changed in (np.where(slanted, power, powers) for power in (0.0, 1.0)):
        if (changed != powers).any():
            trial = replace(rotated, powers=tuple(changed.tolist()) if (changed != 1).any() else ())
            subspace = _subspace(tuner, trial, rows)
            trials.append(subspace.refine(subspace.retuned(trial, 4), 6, rotated.value))
    return ranked(trials)[0]
