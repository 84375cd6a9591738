"""Intervals for a value of information that a table can only bracket."""

import numpy as np

from ..._questions.statistics import Sample
from ..._uncertainty.uncertain import Uncertain
from .controls import MOST_ROWS, Controls
from .outcome_tables import Outcomes
from .regression import value_in_table

_NEGLIGIBLE = 0.1  # of a std


def down_to_what_is_explained(evpi: Uncertain, outcomes: Outcomes, controls: Controls) -> Uncertain:
    """What no column explains may come from inputs that the table lacks, or be mere noise."""
    decision, y, _ = outcomes.differences
    if (step := (len(y) - 1) // MOST_ROWS + 1) > 1:
        y = y[::step]
        controls = Controls(outcomes.x[::step], y)
    weights = np.full(len(y), 1 / len(y))
    gap = decision.gain(Sample(y, weights)) - decision.gain(Sample(controls.explained, weights))
    below, above = evpi.offsets
    below = below + np.where(gap > _NEGLIGIBLE * evpi.std, gap, 0)
    return evpi.with_offsets(np.array([below, above]))


def up_to_evpi_if_unrelated(value: Uncertain, outcomes: Outcomes) -> Uncertain:
    """The rows may be out of step with x. In any order, nothing is worth more than the EVPI."""
    if not outcomes.are_unrelated:
        return value
    decision, y, _ = outcomes.differences
    evpi = value_in_table(decision, y, None, [y], outcomes.mean_of)
    below, above = value.offsets
    above = np.maximum(above, evpi.mean - value.mean + evpi.offsets[1])
    return value.with_offsets(np.array([below, above]))
