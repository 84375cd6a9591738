"""The expected value of partial perfect information, from a table of runs."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._arrays.columns import Columns, check_aligned
from .._arrays.layout import NO_THETA, Layout
from .._arrays.reading import read_columns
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
from .._types import Array, Distribution
from .information import (
    InputGroups,
    advantages,
    check_population,
    gain_over_zero,
    values_given_model,
    with_differences,
    with_rival,
)
from .outcome_tables import are_unrelated, read_costs, read_options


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
        As in `evppi`. Only ``"all"`` gives the EVPI, since `x` may lack some inputs.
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
    family = Family(x_dist, NO_THETA, np.empty((1, 0)))
    inputs, concerns, notes = read_columns(x, "x", family.layout), list[str](), list[str]()
    outcomes = read_options(y, "y", notes)
    spending, prices = read_costs(costs, wtp, outcomes, concerns, notes)
    check_aligned((y, outcomes), (x, inputs), (costs, spending))
    check_size(*outcomes.values.shape)
    check_population(population)
    joint, order, names = None, None, inputs.layout.names
    if x_dist is not None:
        order = family.layout.positions(inputs.layout.names, "x") if inputs.layout.named else None
        inputs = inputs.matched(family.layout, "x_dist")
        names = names if order else inputs.layout.names
        notes += family.check_support(inputs.values, inputs.values[:, :0], lenient=True)
        joint = replace(family.at(np.empty((1, 0))), layout=inputs.layout)
    groups = InputGroups.read(of, Layout("vector", names))
    groups = groups.among(order, names) if order else groups
    found, checks = [], {}
    for price in prices.ravel():
        benefit = price * outcomes.values - (spending.values if spending else 0)
        at = f" at {price:g}" if prices.size > 1 else ""
        if joint is not None:
            values, layout = with_differences(benefit, outcomes.layout)
            runs = replace(Data.at_inputs(benefit[:, :0], inputs.values, joint), y=values)
            model = fit_model(runs, layout, "joint", Kernels(conditional=True))
            found += list(values_given_model(model, joint, groups.columns))
            checks[at] = diagnose(model, NO_THETA, [], [], options=True)
            continue
        for label, columns, all_ in zip(
            groups.labels, groups.columns, groups.everything, strict=True
        ):
            known = None if all_ else inputs.select(columns)
            value, check = _from_table(advantages(with_rival(benefit)), known)
            found.append(value)
            if check:
                checks[at if groups.single else f" given {label}{at}"] = check
    if checks and are_unrelated(inputs.values, outcomes.values, spending):
        concerns.append(
            "No column of x explains any of the outcomes. Either these inputs do not matter, or "
            "the tables' rows are in different orders. Check that they list the same runs."
        )
    concerns += [concern for check in checks.values() for concern in check.concerns]
    notes += [note for check in checks.values() for note in check.notes]
    for concern in dict.fromkeys(concerns):
        warn(concern)
    diagnostics = None
    if checks:
        diagnostics = replace(
            next(iter(checks.values())),
            outputs={
                name + key: own for key, c in checks.items() for name, own in c.outputs.items()
            },
            concerns=tuple(dict.fromkeys(concerns)),
            notes=tuple(dict.fromkeys(notes)),
        )
    return groups.estimate(np.reshape(found, (*prices.shape, -1, 2)), population, diagnostics)


def _from_table(y: Array, known: Columns | None) -> tuple[Any, Diagnostics | None]:
    """The value of knowing these inputs, or all if None. `y` holds the options' advantages."""
    if known is None:
        regret, unit = np.maximum(y.max(axis=1), 0), np.abs(y).max() or 1.0
        time = autocorrelation_times([regret[:, None] / unit]).item()
        std = unit * (regret / unit).std(ddof=1) * np.sqrt(time / len(y))
        return (regret.mean(), np.hypot(std, _unseen_gain(y))), None
    redundant = [column for column, _ in known.redundant()]
    theta = known.select(np.delete(np.arange(known.layout.dim), redundant))
    if not theta.layout.dim or not np.ptp(y, axis=0).any():
        return (0.0, 0.0), None
    check_width(theta.layout.dim, "of")
    outputs = Layout.unnamed("difference ", y.shape[1])
    model = fit_model(Data.without_x(theta.values, y), outputs, "auto", Kernels())
    integral = Expectation(model, Family(None, theta.layout, theta.values[:1]))
    value, std, _ = over_theta(integral, None, gain_over_zero)
    std = np.hypot(std, _unseen_gain(integral.mean(theta.values[:20_000])))
    return (value, std), diagnose(model, theta.layout, [], [], options=True)


def _unseen_gain(advantage: Array) -> float:
    """What one more row beyond the most extreme would add, which no resampling can show.

    The tail is taken to be generalised Pareto of shape 1/4, with the scale of the top rows' excess.
    """
    best = np.sort(advantage.max(axis=1))
    top = best[-int(np.sqrt(len(best))) - 1 :]
    excess = max((top[1:] - top[0]).mean(), np.ptp(best) / 20)
    return (
        float(excess / len(best) / (1 + max(-best[-1], 0) / (3 * excess)) ** 3) if excess else 0.0
    )
