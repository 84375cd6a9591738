"""Intervals for a value of information that a table can only bracket."""

from dataclasses import replace

import numpy as np

from ..._results.statistics import Sample
from ..._types import Array
from ..._uncertainty.intervals import AT_95, RADII
from ..._uncertainty.uncertain import Uncertain, reach_of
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
    below, above = reach_of(evpi)
    below = below + np.where(gap > _NEGLIGIBLE * evpi.std, gap, 0)
    return _with_reach(evpi, np.array([below, above]))


def up_to_evpi_if_unrelated(value: Uncertain, outcomes: Outcomes) -> Uncertain:
    """The rows may be out of step with x. In any order, nothing is worth more than the EVPI."""
    if not outcomes.are_unrelated:
        return value
    decision, y, _ = outcomes.differences
    evpi = value_in_table(decision, y, None, [y], outcomes.mean_of)
    below, above = reach_of(value)
    above = np.maximum(above, evpi.mean - value.mean + reach_of(evpi)[1])
    return _with_reach(value, np.array([below, above]))


def _with_reach(value: Uncertain, reach: Array) -> Uncertain:
    if np.array_equal(reach, reach_of(value)):
        return value
    return replace(value.with_std(reach[:, AT_95].mean(axis=0) / RADII[AT_95]), reach=reach)
