"""The expected value of partial perfect information, from a table of runs."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._arrays.columns import Columns, check_aligned
from .._arrays.layout import NO_THETA, Layout
from .._arrays.reading import as_floats, read_columns
from .._errors import warn
from .._measures.family import Family, check_width
from .._models.candidates import Kernels
from .._models.data import Data
from .._models.fitting import check_size, fit_model
from .._models.two_stage.averages import autocorrelation_times
from .._results.checks import diagnose
from .._results.diagnostics import Diagnostics
from .._results.estimate import Estimate
from .._results.expectation import Expectation
from .._results.functionals import over_theta
from .._types import Array, Distribution, Indices
from .information import (
    InputGroups,
    advantages,
    check_population,
    gain_over_zero,
    values_given_model,
    with_differences,
    with_rival,
)


def evppi_from_runs(
    y: Any,
    x: Any,
    *,
    of: Any,
    x_dist: Distribution = None,
    costs: Any = None,
    wtp: ArrayLike | None = None,
    population: float = 1.0,
) -> Estimate:
    """Estimate the value of learning some inputs, from a probabilistic sensitivity analysis.

    Parameters
    ----------
    y : (n, k) array or DataFrame
        The net benefit of each option or, with `costs`, its effects. A single column is
        read as the difference between two options.
    x : (n, d) array or DataFrame
        The inputs of each run.
    of, population
        As in `evppi`.
    x_dist : distribution, optional
        That of all the inputs. With it every column is used, which is far more accurate.
        Without it the rows must be random draws, and the interval includes their sampling error.
    costs : (n, k) array or DataFrame, optional
    wtp : float or array, optional
        The willingness to pay: net benefit is ``wtp * y - costs``. An array adds a first
        axis to the result.

    Examples
    --------
    >>> import numpy as np, condquad as cq
    >>> x = np.random.default_rng(0).normal(size=(2000, 2))
    >>> round(cq.evppi_from_runs(x.sum(axis=1), x, of=0).mean, 1)
    0.4
    """
    outcomes, inputs = read_columns(y, "y"), read_columns(x, "x")
    spending, prices = _costs(costs, wtp, outcomes)
    check_aligned((y, outcomes), (x, inputs), (costs, spending))
    check_size(*outcomes.values.shape)
    check_population(population)
    groups, joint = InputGroups.read(of, inputs.layout), None
    if x_dist is not None:
        family = Family(x_dist, NO_THETA, np.empty((1, 0)))
        if family.layout.form == "dict" and not inputs.layout.named:
            inputs = inputs.matched(family.layout, "x_dist")
        # Positions count in the table, whose columns may come in another order than x_dist's.
        table_names, inputs = inputs.layout.names, inputs.matched(family.layout, "x_dist")
        by_name = family.layout.form == "dict"
        wanted = [[table_names[j] if by_name else j for j in js] for js in groups.columns]
        groups = replace(groups, columns=InputGroups.read(wanted, inputs.layout).columns)
        family.check_support(inputs.values, inputs.values[:, :0])
        joint = replace(family.at(np.empty((1, 0))), layout=inputs.layout)
    found, checks = [], []
    for price in prices.ravel():
        benefit = price * outcomes.values - (spending.values if spending else 0)
        if joint is None:
            pairs = [_by_regression(with_rival(benefit), inputs, js) for js in groups.columns]
            found.append(np.array([pair[0] for pair in pairs]))
            checks += [pair[1] for pair in pairs if pair[1]]
        else:
            values, layout = with_differences(benefit, outcomes.layout)
            runs = replace(Data.at_inputs(benefit[:, :0], inputs.values, joint), y=values)
            model = fit_model(runs, layout, "joint", Kernels(conditional=True))
            found.append(values_given_model(model, joint, groups.columns))
            checks.append(diagnose(model, NO_THETA, len(runs), [], []))
    concerns = tuple(dict.fromkeys(concern for check in checks for concern in check.concerns))
    for concern in concerns:
        warn(concern)
    diagnostics = replace(checks[0], concerns=concerns) if checks else None
    return groups.estimate(np.reshape(found, (*prices.shape, -1, 2)), population, diagnostics)


def _costs(costs: Any, wtp: ArrayLike | None, effects: Columns) -> tuple[Columns | None, Array]:
    if (costs is None) != (wtp is None):
        raise TypeError("costs and wtp go together. Give both, or give net benefits as y.")
    if costs is None:
        return None, np.ones(())
    spending, prices = read_columns(costs, "costs"), as_floats(wtp, "wtp")
    if prices.ndim > 1 or not prices.size or not (np.isfinite(prices) & (prices >= 0)).all():
        raise ValueError(f"wtp is {wtp!r}. Give one amount, or a list of them, not negative.")
    same_names = set(spending.layout.names) == set(effects.layout.names)
    if spending.layout.dim != effects.layout.dim:
        raise ValueError(
            f"costs has {spending.layout.dim} column(s) and the effects have {effects.layout.dim}. "
            "Give one column for each option in both."
        )
    return spending.matched(effects.layout, "y") if same_names else spending, prices


def _by_regression(
    benefit: Array, inputs: Columns, columns: Indices
) -> tuple[Any, Diagnostics | None]:
    if len(columns) == inputs.layout.dim:  # every input is known, so the table holds the answer
        regret = benefit.max(axis=1) - benefit[:, benefit.mean(axis=0).argmax()]
        time = autocorrelation_times([regret[:, None]]).item()
        variance = regret.var(ddof=1) * time / len(regret)
        return (regret.mean(), np.sqrt(variance)), None

    columns = np.delete(columns, [column for column, _ in inputs.select(columns).redundant()])
    y = advantages(benefit)
    if not len(columns) or not np.ptp(y, axis=0).any():
        return (0.0, 0.0), None
    check_width(len(columns), "of")
    theta = inputs.select(columns)
    outputs = Layout.unnamed("difference ", y.shape[1])
    model = fit_model(Data.without_x(theta.values, y), outputs, "auto", Kernels())
    integral = Expectation(model, Family(None, theta.layout, theta.values[:1]))
    return over_theta(integral, None, gain_over_zero), diagnose(model, theta.layout, len(y), [], [])
