"""The expected value of partial perfect information, from a table of runs."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._arrays.columns import Columns, check_aligned
from .._arrays.layout import NO_THETA, Layout, as_floats
from .._errors import warn
from .._measures.family import Family, check_width
from .._models.candidates import Kernels
from .._models.data import Data
from .._models.fitting import check_size
from .._models.model import Model
from .._models.two_stage.averages import autocorrelation_times
from .._results.checks import diagnose
from .._results.estimate import Estimate
from .._results.functionals import over_theta
from .._types import Array, Distribution, Indices
from .fit import regress
from .information import (
    InputGroups,
    advantages,
    check_population,
    gain_over_zero,
    value_given_distribution,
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
    outcomes, inputs = Columns.read(y, "y"), Columns.read(x, "x")
    spending, prices = _costs(costs, wtp, outcomes)
    check_aligned(y=y, x=x, costs=costs)
    check_size(*outcomes.values.shape)
    check_population(population)
    groups, joint = InputGroups.read(of, inputs.layout), None
    if x_dist is not None:
        family = Family(x_dist, NO_THETA, np.empty((1, 0)))
        if family.layout.form == "dict" and not inputs.named:
            inputs = inputs.matched(family.layout, "x_dist")
        # Positions count in the table, whose columns may come in another order than x_dist's.
        table_names, inputs = inputs.layout.names, inputs.matched(family.layout, "x_dist")
        by_name = family.layout.form == "dict"
        wanted = [[table_names[j] if by_name else j for j in js] for js in groups.columns]
        groups = replace(groups, columns=InputGroups.read(wanted, inputs.layout).columns)
        family.check_support(inputs.values, inputs.values[:, :0])
        joint = replace(family.at(np.empty((1, 0))), layout=inputs.layout)
    found, models = [], []
    for price in prices.ravel():
        benefit = with_rival(price * outcomes.values - spending)
        if joint is None:
            pairs = [_by_regression(benefit, inputs, columns) for columns in groups.columns]
            found.append(np.array([pair[0] for pair in pairs]))
            models += [pair[1] for pair in pairs if pair[1]]
        else:
            values, model = value_given_distribution(
                benefit, inputs.values, joint, groups.columns, Kernels()
            )
            found.append(values)
            models.append(model)
    checks = [diagnose(model, len(benefit), [], []) for model in models]
    concerns = tuple(dict.fromkeys(concern for check in checks for concern in check.concerns))
    for concern in concerns:
        warn(concern)
    diagnostics = replace(checks[0], concerns=concerns) if checks else None
    return groups.estimate(np.reshape(found, (*prices.shape, -1, 2)), population, diagnostics)


def _costs(costs: Any, wtp: ArrayLike | None, effects: Columns) -> tuple[Array, Array]:
    if (costs is None) != (wtp is None):
        raise TypeError("costs and wtp go together. Give both, or give net benefits as y.")
    if costs is None:
        return np.zeros(1), np.ones(())
    spending, prices = Columns.read(costs, "costs"), as_floats(wtp, "wtp")
    if prices.ndim > 1 or not prices.size or not (np.isfinite(prices) & (prices >= 0)).all():
        raise ValueError(f"wtp is {wtp!r}. Give one amount, or a list of them, not negative.")
    same_names = set(spending.layout.names) == set(effects.layout.names)
    if spending.layout.dim != effects.layout.dim:
        raise ValueError(
            f"costs has {spending.layout.dim} column(s) and the effects have {effects.layout.dim}. "
            "Give one column for each option in both."
        )
    return (spending.matched(effects.layout, "y") if same_names else spending).values, prices


def _by_regression(benefit: Array, inputs: Columns, columns: Indices) -> tuple[Any, Model | None]:
    if len(columns) == inputs.layout.dim:  # every input is known, so the table holds the answer
        regret = benefit.max(axis=1) - benefit[:, benefit.mean(axis=0).argmax()]
        variance = (
            regret.var(ddof=1) * autocorrelation_times([regret[:, None]]).item() / len(regret)
        )
        return (regret.mean(), np.sqrt(variance)), None

    def part(chosen: Indices) -> Columns:
        layout = Layout("vector", tuple(inputs.layout.names[j] for j in chosen))
        return replace(inputs, values=inputs.values[:, chosen], layout=layout)

    columns = np.delete(columns, [column for column, _ in part(columns).redundant()])
    y = advantages(benefit)
    if not len(columns) or not np.ptp(y, axis=0).any():
        return (0.0, 0.0), None
    check_width(len(columns), "of")
    theta = part(columns)
    family, outputs = (
        Family(None, theta.layout, theta.values[:1]),
        Layout.unnamed("difference ", y.shape[1]),
    )
    model = regress(Data.without_x(theta.values, y), family, outputs, "auto", Kernels())
    return over_theta(model, None, gain_over_zero), model
