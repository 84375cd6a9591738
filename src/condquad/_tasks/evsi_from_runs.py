"""The expected value of sample information, from a table of runs."""

from collections.abc import Callable
from functools import partial
from typing import Any

from numpy.typing import ArrayLike

from .._arrays.columns import check_same_order
from .._arrays.na_values import GivenNaValues
from .._arrays.reading import read_columns
from .._estimates.estimate import Estimate
from .._progress import shows_progress
from .._types import RandomState
from .value.controls import Controls
from .value.decision import read_population
from .value.limits import up_to_evpi_if_unrelated
from .value.outcome_tables import Outcomes
from .value.regression import Regression, value_in_table
from .value.trials import Trials

_REPEATS = 8  # trials for each row, after which their noise is small beside that of the rows


@shows_progress
def evsi_from_runs(
    y: Any,
    x: Any,
    *,
    trial: Callable[..., Any],
    size: ArrayLike,
    costs: Any = None,
    wtp: ArrayLike | None = None,
    population: ArrayLike = 1.0,
    na_values: GivenNaValues = None,
    rng: RandomState = None,
) -> Estimate:
    """Estimate the value of a trial, from a probabilistic sensitivity analysis.

    Parameters
    ----------
    y, x, costs, wtp, na_values
        As in `evppi_from_runs`. The rows must be random draws, and the interval includes their
        sampling error.
    trial, size, population
        As in `evsi`. For a table with names, `trial` gets a dict of its columns.
    rng : int or Generator, optional
        Seeds the trials.

    Examples
    --------
    >>> import numpy as np, condquad as cq
    >>> x = np.random.default_rng(0).normal(size=5000)
    >>> trial = lambda x, size, rng: rng.normal(x, size**-0.5)
    >>> cq.evsi_from_runs(x, x, trial=trial, size=[1, 100], rng=0).mean.round(1)
    array([0.3, 0.4])
    """
    inputs = read_columns(x, "x")
    outcomes = Outcomes.read(y, costs, wtp, na_values, (x, inputs))
    trials = Trials.read(trial, size, inputs.layout, outcomes.x, rng)
    check_same_order({"size": size, "population": population})
    people = read_population(population, trials.sizes)
    (decision, differences, layout) = outcomes.differences
    controls = Controls(outcomes.x, differences)
    values = []
    checks = {}
    for trial_size in trials.each:
        first = trials.summaries(outcomes.x, trial_size, 0)
        reads = partial(trials.reads, outcomes.x, trial_size)
        regression = Regression(first, differences, layout, controls, reads)
        fresh = (trials.summaries(outcomes.x, trial_size, 1 + turn) for turn in range(_REPEATS))
        fits = [regression(summaries.values) for summaries in fresh]
        value = value_in_table(decision, differences, regression, fits, outcomes.mean_of)
        values.append(up_to_evpi_if_unrelated(value, outcomes))
        checks[f" at size {trial_size}"] = regression.diagnostics
    checked = outcomes.diagnostics(checks)
    return trials.arranged(decision.value_of_information(values, people, checked, trials.column))
