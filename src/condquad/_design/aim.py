"""Aiming a design at a goal: where to look for runs, and what each model contributes to it."""

from collections.abc import Iterator, Sequence

import numpy as np

from .._measures.measure import Measure
from .._models.surrogate import Surrogate
from .._results.tape import Functional
from .._types import Array

_MOST_MODELS = 4  # of those behind one functional, since each costs a pass over the pool
_PULLS = (0.0, 0.0, 0.03, 0.1, 0.3)  # how far a candidate moves from the focus to a random θ


def focused(aims: Sequence[Functional], theta: Array, measure: Measure, seed: list[int]) -> Array:
    """These θ, with three in four moved close to one that the goal rests on."""
    focus = np.vstack([aim.integral.family.target(aim.focus).theta for aim in aims])
    if not theta.size or not len(focus := focus[~measure.impossible(focus).any(axis=1)]):
        return theta
    rng = np.random.default_rng(seed)
    near = rng.choice(focus, len(theta))
    pulls = rng.choice(_PULLS, (len(theta), 1))
    moved = near + pulls * ~measure.by_value * (theta - near)
    return np.where(np.arange(len(theta))[:, None] % 4, moved, theta)


def contributions(aim: Functional) -> Iterator[tuple[Surrogate, Array]]:
    """Each surrogate that matters, with the weights, (r, m), on its standardised integrals."""
    model = aim.integral.model
    found = []
    for columns, surrogate in model.surrogates:
        units = np.zeros((len(columns[:_MOST_MODELS]), len(model.scale)))
        units[np.arange(len(units)), columns[:_MOST_MODELS]] = 1
        if not model.bases:
            own = np.intersect1d(columns, aim.columns)
            units = 1.0 * (own[:, None] == np.arange(len(model.scale)))
        loadings = (model.expand(units) * model.scale)[:, aim.columns]
        weights = np.einsum("rmc,tc->trm", aim.weights, loadings).reshape(-1, len(aim.theta))
        if weights.any():
            found.append((surrogate, weights[weights.any(axis=1)]))
    yield from found[:_MOST_MODELS]
