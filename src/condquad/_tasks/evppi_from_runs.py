"""The expected value of partial perfect information, from a table of runs."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._arrays.columns import Columns
from .._arrays.layout import NO_THETA, Layout
from .._arrays.na_values import GivenNaValues
from .._arrays.reading import read_columns
from .._checks.fit_checks import checked_view, diagnose
from .._checks.fit_view import View
from .._emulators.data import Data
from .._emulators.search_space import SearchSpace
from .._estimates.estimate import Estimate
from .._measures.family import Family
from .._progress import shows_progress
from .._quadrature.fitting import FitOptions, fit_runs
from .._questions.input_groups import InputGroups, separable
from .._types import Array, Distribution
from .value.controls import Controls
from .value.decision import read_population
from .value.limits import down_to_what_is_explained, up_to_evpi_if_unrelated
from .value.modelled import perfect_information, with_differences
from .value.outcome_tables import Outcomes
from .value.regression import Regression, value_in_table


@shows_progress
def evppi_from_runs(
    y: Any,
    x: Any,
    *,
    of: Any,
    x_dist: Distribution = None,
    costs: Any = None,
    wtp: ArrayLike | None = None,
    population: float = 1.0,
    na_values: GivenNaValues = None,
) -> Estimate:
    """Estimate the value of learning some inputs, from a probabilistic sensitivity analysis.

    Parameters
    ----------
    y : (n, k) array or DataFrame
        The net benefit of each option or, with `costs`, its effects. A single column is
        read as the difference between two options.
    x : (n, d) array or DataFrame
        The inputs of each run. Give them all, as those outside `of` serve to remove noise.
    of, population
        As in `evppi`. Only ``"all"`` gives the EVPI, since `x` may lack some inputs.
        Its interval reaches down to what `x` explains, since the rest may be noise.
    x_dist : distribution, optional
        That of all the inputs. With it the answer is far more accurate.
        Without it the rows must be random draws, and the interval includes their sampling error.
    costs : (n, k) array or DataFrame, optional
    wtp : float or array, optional
        The willingness to pay: net benefit is ``wtp * y - costs``. An array adds a first
        axis to the result.
    na_values : float or list of floats, optional
        As in `fit`.

    Examples
    --------
    >>> import numpy as np, condquad as cq
    >>> x = np.random.default_rng(0).normal(size=(2000, 2))
    >>> round(cq.evppi_from_runs(x.sum(axis=1), x, of=0).mean, 1)
    0.4
    """
    family = Family(x_dist, NO_THETA, np.empty((1, 0)))
    inputs = read_columns(x, "x", family.layout)
    outcomes = Outcomes.read(y, costs, wtp, na_values, (x, inputs))
    inputs = replace(inputs, argument="of", values=outcomes.x)
    people = read_population(population)
    if x_dist is not None:
        return _with_distribution(outcomes, replace(inputs, argument="x"), family, of, people)
    varying = np.flatnonzero(np.ptp(inputs.values, axis=0) * ~inputs.row_numbers())
    groups = InputGroups.read(
        of, Layout.of_names("vector", inputs.layout.names), varying[:, None].tolist()
    )
    (decision, differences, layout) = outcomes.differences
    values = []
    checks = {}
    controls = Controls(inputs.values, differences)
    for label, columns, all_ in zip(groups.labels, groups.columns, groups.everything, strict=True):
        known = inputs.select(columns)
        regression = None if all_ else Regression(known, differences, layout, controls)
        fitted = regression(known.values) if regression else differences
        value = value_in_table(decision, differences, regression, [fitted], outcomes.mean_of)
        if not regression:
            values.append(down_to_what_is_explained(value, outcomes, controls))
        else:
            values.append(up_to_evpi_if_unrelated(value, outcomes))
            checks["" if groups.single else f" given {label}"] = regression.diagnostics
    return groups.arranged(
        decision.value_of_information(values, people, outcomes.diagnostics(checks), groups.column)
    )


def _with_distribution(
    outcomes: Outcomes, inputs: Columns, family: Family, of: Any, people: Array
) -> Estimate:
    order = family.layout.positions(inputs.layout.names, "x") if inputs.layout.named else None
    matched = inputs.matched(family.layout, "x_dist")
    names = (inputs if order else matched).layout.names
    outcomes.notes.extend(family.check_support(matched.values, matched.values[:, :0], lenient=True))
    joint = replace(family.at(np.empty((1, 0))), layout=matched.layout)
    apart = [[order[j] if order else j for j in group] for group in separable(joint)]
    groups = InputGroups.read(of, Layout.of_names("vector", names), apart)
    groups = groups.among(order, names) if order else groups
    y, layout = with_differences(outcomes.tables, outcomes.options, outcomes.prices)
    runs = replace(Data.at_inputs(y[:, :0], matched.values, joint), y=y)
    options = FitOptions("joint", SearchSpace(conditional=True))
    fitted = fit_runs(runs, layout, family, options)
    decision, values = perfect_information(fitted, outcomes.prices, joint, groups.columns)
    values = [up_to_evpi_if_unrelated(value, outcomes) for value in values]
    checks = outcomes.diagnostics({"": diagnose(checked_view(View.of(fitted), options=True))})
    estimate = decision.value_of_information(values, people, checks, groups.column)
    return groups.arranged(estimate)._detached()
