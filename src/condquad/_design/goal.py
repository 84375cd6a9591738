"""Aiming a design at a goal: where to look for runs, and what each emulator contributes to it."""

from collections.abc import Sequence

import numpy as np

from .._measures.measure import Measure
from .._quadrature.functional import Functional
from .._types import Array

_MOST_SETS = 4  # of those behind one functional, since each costs a pass over the pool
_PULLS = (0.0, 0.0, 0.03, 0.1, 0.3)  # how far a candidate moves from the focus to a random θ


def focused(aims: Sequence[Functional], theta: Array, measure: Measure, seed: list[int]) -> Array:
    """These θ, with three in four moved close to one that the goal rests on, if there is one."""
    if not (aims and theta.size):
        return theta
    focus = np.vstack([aim.expectation.targets.target(aim.focus).theta for aim in aims])
    if not len(focus := focus[~measure.impossible(focus).any(axis=1)]):
        return theta
    rng = np.random.default_rng(seed)
    near = rng.choice(focus, len(theta))
    pulls = rng.choice(_PULLS, (len(theta), 1))
    moved = near + pulls * ~measure.by_value * (theta - near)
    return np.where(np.arange(len(theta))[:, None] % 4, moved, theta)


def contributions(aim: Functional) -> list[tuple[int, Array]]:
    """The number of each set of terms that matters, with the weights, (r, m), on its integrals."""
    terms = aim.expectation.terms
    weighted = []
    for number, chosen in enumerate(terms.sets):
        chosen = np.intersect1d(chosen, terms.used)[:16]
        loadings = terms.expand(1.0 * (chosen[:, None] == np.arange(terms.count))) * terms.scale
        weights = np.einsum("rmk,tk->trm", aim.weights, loadings).reshape(-1, len(aim.theta))
        if weights.any():
            weighted.append((number, weights[weights.any(axis=1)]))
    return weighted[:_MOST_SETS]
