"""The expected value of partial perfect information, from a table of runs."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import stats

from .._arrays.columns import Columns, check_aligned
from .._arrays.layout import NO_THETA, Layout, pair_labels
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
    inputs, concerns, notes = read_columns(x, "x"), list[str](), list[str]()
    outcomes = _options(y, "y", notes)
    spending, prices = _costs(costs, wtp, outcomes, concerns, notes)
    check_aligned((y, outcomes), (x, inputs), (costs, spending))
    check_size(*outcomes.values.shape)
    check_population(population)
    joint, order, names = None, None, inputs.layout.names
    if x_dist is not None:
        family = Family(x_dist, NO_THETA, np.empty((1, 0)))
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
    if checks and _unrelated(inputs.values, outcomes.values, spending):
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


def _options(given: Any, argument: str, notes: list[str]) -> Columns:
    table = read_columns(given, argument)
    numbering = table.row_numbers()
    if not numbering.any() or numbering.all():
        return table
    names = table.layout.select(np.flatnonzero(numbering)).names
    notes.append(f"In {argument}, {list(names)} is read as row numbers, and not as an option.")
    return table.select(np.flatnonzero(~numbering))


def _costs(
    costs: Any, wtp: ArrayLike | None, effects: Columns, concerns: list[str], notes: list[str]
) -> tuple[Columns | None, Array]:
    if (costs is None) != (wtp is None):
        raise TypeError("costs and wtp go together. Give both, or give net benefits as y.")
    if costs is None:
        return None, np.ones(())
    spending, prices = _options(costs, "costs", notes), as_floats(wtp, "wtp")
    if prices.ndim > 1 or not prices.size or not (np.isfinite(prices) & (prices >= 0)).all():
        raise ValueError(f"wtp is {wtp!r}. Give one amount, or a list of them, not negative.")
    own, theirs = spending.layout, effects.layout
    if own.dim != theirs.dim:
        raise ValueError(
            f"costs has {own.dim} column(s) and the effects have {theirs.dim}. "
            "Give one column for each option in both."
        )
    if own.named and theirs.named:
        if order := pair_labels(theirs.names, own.names, "costs"):
            return spending.select(np.array(order)), prices
        concerns.append(
            f"The costs, {list(own.names)}, and the effects, {list(theirs.names)}, have unrelated "
            "names, so they are paired in that order. Give them the same names."
        )
    return spending, prices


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
    value, std = over_theta(integral, None, gain_over_zero)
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


def _unrelated(x: Array, effects: Array, costs: Columns | None) -> bool:
    """Whether no outcome's rank, or its size, follows any input's rank by more than chance."""
    tables = [effects[:20_000], *([costs.values[:20_000]] if costs else [])]
    y = np.hstack([np.hstack([table, table[:, 1:] - table[:, :1]]) for table in tables])

    def curves(table: Array, degree: int) -> Array:
        ranks = 2 * stats.rankdata(table, axis=0) / (len(table) + 1) - 1
        terms = np.polynomial.legendre.legvander(ranks, degree)[..., 1:].reshape(len(table), -1)
        terms = terms[:, np.ptp(terms, axis=0) > 1e-9]
        return np.asarray((terms - terms.mean(axis=0)) / terms.std(axis=0))

    scores = curves(x[:20_000], 4).T @ curves(y, 2) / np.sqrt(len(y))
    return bool(scores.size and np.abs(scores).max() < stats.norm.isf(0.005 / scores.size))
