"""How much of a simulator's own randomness a model should see, the rest being noise."""

import operator
from dataclasses import replace

from .._kernels.kernels import Shape
from .._threads import one_thread
from .candidates import Candidate, Kernels
from .coordinates import Coordinates, InputScale
from .data import Data

_PER_INPUT = 2.0  # what an idle input gains in log density by chance, and a margin


def likeliest_form(runs: Data, kernels: Kernels) -> Data:
    """The runs, with each block in the form under which a quick fit finds them likeliest."""
    forms = [block.simplified(runs.x[:, own]) for block, own in runs.measure.parts()]
    steps = range(max(map(len, forms), default=1))
    options = [tuple(each[min(step, len(each) - 1)] for each in forms) for step in steps]
    if len(options) == 1 and all(map(operator.is_, options[0], runs.measure.blocks)):
        return runs
    rivals = [replace(runs, measure=replace(runs.measure, blocks=blocks)) for blocks in options]

    def value(rival: Data) -> float:
        coordinates = Coordinates(rival, InputScale.SCORES)
        pilot = Candidate(InputScale.SCORES, Shape.RBF, Shape.RBF)
        training = pilot.training(coordinates, runs.shuffle[:256])
        with one_thread():
            tuned = pilot.tuned(pilot.objective(coordinates, kernels, [training]), 12)
        return tuned.value + _PER_INPUT * float(rival.measure.free.sum())

    return min(rivals, key=value) if len(rivals) > 1 else rivals[0]


def fullest_form(runs: Data) -> Data:
    """With each block in its most detailed form, which a latent model without noise can use."""
    blocks = tuple(block.simplified(runs.x[:, own])[-1] for block, own in runs.measure.parts())
    return replace(runs, measure=replace(runs.measure, blocks=blocks))
