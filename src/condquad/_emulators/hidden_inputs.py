"""Choosing, by marginal likelihood, how many coefficients of f's `Draws` the model should see."""

import operator
from dataclasses import replace

from .._kernels.kernels import Shape
from .._threads import one_thread
from .candidates import Candidate
from .coordinates import Coordinates, InputScale
from .data import Data
from .search_space import SearchSpace

_PENALTY_PER_INPUT = 2.0  # what an idle input gains in log density by chance, and a margin


def likeliest_form(runs: Data, space: SearchSpace) -> Data:
    """The runs, with each block in the form under which a quick fit finds them likeliest."""
    forms = [block.simplified(runs.x[:, columns]) for block, columns in runs.measure.parts()]
    steps = range(max(map(len, forms), default=1))
    options = [tuple(each[min(step, len(each) - 1)] for each in forms) for step in steps]
    if len(options) == 1 and all(map(operator.is_, options[0], runs.measure.blocks)):
        return runs
    alternatives = [
        replace(runs, measure=replace(runs.measure, blocks=blocks)) for blocks in options
    ]

    def value(alternative: Data) -> float:
        coordinates = Coordinates(alternative, InputScale.SCORES)
        pilot = Candidate(InputScale.SCORES, Shape.RBF, Shape.RBF)
        training = pilot.training(coordinates, runs.shuffle[:256])
        with one_thread():
            tuned = pilot.tuned(pilot.objective(coordinates, space, [training]), 12)
        return tuned.value + _PENALTY_PER_INPUT * float(alternative.measure.free.sum())

    return min(alternatives, key=value) if len(alternatives) > 1 else alternatives[0]


def fullest_form(runs: Data) -> Data:
    """The runs with each block in its most detailed form, for a latent model without noise."""
    blocks = tuple(
        block.simplified(runs.x[:, columns])[-1] for block, columns in runs.measure.parts()
    )
    return replace(runs, measure=replace(runs.measure, blocks=blocks))
