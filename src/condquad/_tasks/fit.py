"""I(θ) from runs that already exist."""

from collections.abc import Mapping
from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np

from .._arrays.columns import Columns, check_aligned
from .._arrays.containers import in_order_of
from .._arrays.layout import NO_THETA, Layout, pair_labels
from .._arrays.na_values import GivenNaValues, NaValues
from .._arrays.outputs import read_output_table
from .._arrays.reading import read_columns
from .._emulators.bounds import Bounds, GivenBounds
from .._emulators.candidates import FitCache
from .._emulators.data import Data
from .._emulators.search_space import Kernels, SearchSpace
from .._kernels.kernels import Kernel
from .._measures.family import Family, check_width, read_fixed
from .._progress import shows_progress
from .._quadrature.fitting import (
    METHODS,
    FitOptions,
    check_kernels,
    check_option,
    check_size,
    fit_means,
    fit_runs,
    shares_seeds,
)
from .._quadrature.two_stage.stein import WhitenedDraws, score_mismatch
from .._results.posterior import Posterior, posterior_of, warn_of_concerns
from .._study.saved_tables import FittedTable
from .._types import Array, Distribution

_LEAST_STD = 1e-150  # whose square can still be held


@shows_progress
def fit(
    y: Any,
    *,
    theta: Any = None,
    x: Any = None,
    x_dist: Distribution = None,
    theta_dist: Distribution = None,
    score: Any = None,
    std: Any = None,
    method: str = "auto",
    kernel: Kernel | None = None,
    theta_kernel: Kernel | None = None,
    bounds: GivenBounds = None,
    na_values: GivenNaValues = None,
) -> Posterior:
    """Estimate I(θ) from a table with one row a run, using whatever is known.

    With `x` and `x_dist` this is Bayesian quadrature, as in `parametric`. With `x` and
    `score` it uses Stein kernels at each θ. With neither it is a regression of y on θ.
    Rows may come in any order, except that the draws of a chain should keep theirs.

    Parameters
    ----------
    y, theta, x : array, dict of arrays, Series or DataFrame
        ``(n,)`` or ``(n, d)``. Without `theta`, ``posterior()`` is the one integral.
        `y` may also be ``(n, ...)``, or a dict of such arrays.
    x_dist : distribution or callable, optional
        What x is to be averaged over. The runs need not be draws from it.
    theta_dist : distribution, optional
        What `Posterior.expect` averages over. By default, the runs' own θ.
    score : array or callable, optional
        The gradient of log π in x at each run, or ``score(x, theta)`` that returns it
        (``score(x)`` without θ). The density must vanish at the edge of its support.
        A score that does not belong to the draws is dropped, with a warning.
    std : float, array, dict or DataFrame, optional
        The standard error of each entry of `y`, where the rows are themselves means. It has the
        form of `y`, or is one number, or a dict with one for each output. Precise rows count more.
    method, kernel, theta_kernel, bounds
        As in `parametric`.
    na_values : float or list of floats, optional
        Results that mark a failed run, which are refused as NaN is. ``()`` says that every number
        is real. By default, a result that repeats far from all the others is refused.

    Returns
    -------
    Posterior

    Notes
    -----
    Scatter beyond `std` is learned, and widens the interval. Where `std` rises and falls with the
    errors, as it does if both come from skewed samples, it would bias the result. Each row is
    then weighed by the `std` of its neighbours, with a note.

    References
    ----------
    Ankenman, Nelson and Staum, "Stochastic kriging for simulation metamodeling", Operations
    Research 58 (2010).

    Examples
    --------
    >>> import numpy as np, condquad as cq
    >>> x = np.random.default_rng(0).normal(size=40)
    >>> round(cq.fit(x**2, x=x, score=-x)().mean, 6)
    1.0
    """
    check_option(method, METHODS, "method")
    if x is None and (x_dist is not None or score is not None):
        raise TypeError("x is missing, and x_dist and score describe it. Give x, one row a run.")
    if std is not None and (score is not None or method == "two-stage"):
        raise ValueError(
            'std is for rows that are means, and score and method="two-stage" are for single '
            "draws. Leave out one or the other."
        )
    theta = in_order_of(y, theta, "theta")
    x = in_order_of(y, x, "x")
    outputs = read_output_table(y, "y")
    NaValues.read(na_values).check_table(outputs)
    stated = Bounds.read(bounds)
    theta_measure = None if theta_dist is None else read_fixed(theta_dist, "theta_dist", "theta")
    declared = theta_measure.layout if theta_measure else None
    where = None if theta is None else read_columns(theta, "theta", declared)
    check_aligned((y, outputs), (theta, where))
    check_size(*outputs.values.shape)
    if theta_measure is not None:
        if where is None:
            raise TypeError("theta is missing, and theta_dist describes it. Give theta.")
        where = where.matched(theta_measure.layout, "theta_dist")
    points = np.empty((len(outputs.values), 0)) if where is None else where.values
    check_width(points.shape[1], "theta")
    family = Family(x_dist, NO_THETA if where is None else where.layout, points[:1])
    inputs = None if x is None else read_columns(x, "x", family.layout)
    check_aligned((y, outputs), (theta, where), (x, inputs))
    kernels = Kernels(kernel, theta_kernel)
    variances = None if std is None else _read_variances(std, y, outputs)
    runs = Data.without_x(points, outputs.values, variances)
    runs = replace(runs, theta_levels=family.theta.levels)
    check_kernels(kernels, family.at(points[:1]), family.theta)
    redundant = [note for table in (where, inputs) if table for _, note in table.redundant()]
    notes = [f"{note} It adds nothing to the fit." for note in redundant]
    draws = None
    mismatch = None
    if inputs and x_dist is not None:
        inputs = inputs.matched(family.layout, "x_dist")
        family.layout = inputs.layout
        notes += family.check_support(inputs.values, points, lenient=True)
        measure, at = family.at_distinct(points)
        runs = replace(runs, x=inputs.values, measure=replace(measure, layout=inputs.layout), at=at)
        if score is not None:
            notes.append("The score is not used, as x_dist says more.")
    elif kernel is not None or (method == "joint" and score is not None):
        raise ValueError('kernel and method="joint" need x_dist. Give it, or leave them out.')
    elif inputs and score is not None:
        draws, mismatch = _read_scores(runs, family, inputs, x, score)
    elif inputs:
        notes.append("x is not used, as neither x_dist nor score is given.")
    if method == "joint" and shares_seeds(runs):
        raise ValueError(
            'The runs seem to have the same seeds at every θ, and method="joint" would count them '
            "as independent. Leave method out, or give the seeds as x, with cq.Seed()."
        )
    options = FitOptions(method, SearchSpace(kernels), stated)
    if variances is None:
        choices = FitCache()
        fitted = fit_runs(runs, outputs.layout, family, options, choices, draws)
    else:
        fitted, choices, pooled = fit_means(runs, outputs.layout, family, options)
        if pooled:
            notes.append(
                "std varies with the errors of y, which would bias the result, so each row is "
                "weighed by the std of its neighbours."
            )
    concerns = [mismatch] if mismatch else []
    posterior = posterior_of(fitted, theta_measure, concerns, notes)
    if not draws:
        posterior._origin = FittedTable(
            fitted.table, outputs.layout, family, x_dist, theta_dist, options, choices
        )
    return warn_of_concerns(posterior)


def _read_variances(std: Any, y: Any, outputs: Columns) -> Array | None:
    """The rows' variances, (n, k), or None if every row is exact."""
    rows, columns = outputs.values.shape
    if isinstance(std, Real):
        values = np.full((rows, columns), float(std))
    else:
        if isinstance(std, Mapping):
            std = {k: np.full(rows, v) if isinstance(v, Real) else v for k, v in std.items()}
        std = in_order_of(y, std, "std")
        given = read_output_table(std, "std")
        check_aligned((y, outputs), (std, given))
        values = given.values
        if given.layout.dim != columns:
            raise ValueError(
                f"std has {given.layout.dim} number(s) a row, and y has {columns}. Give a standard "
                "error for each entry of y."
            )
        if columns > 1 and given.layout.named and outputs.layout.named:
            if (order := pair_labels(outputs.layout.names, given.layout.names, "std")) is None:
                raise ValueError(
                    f"std has the names {list(given.layout.names[:40])}, and y has "
                    f"{list(outputs.layout.names[:40])}. Give them the same names."
                )
            values = values[:, order]
    valid = (values == 0) | ((values > _LEAST_STD) & (values < 1 / _LEAST_STD))
    if not valid.all():
        row, column = np.argwhere(~valid)[0]
        raise ValueError(
            f"std is {values[row, column]:.6g} in row {row}. Give a standard error: 0, or from "
            f"{_LEAST_STD:g} to {1 / _LEAST_STD:g}."
        )
    return values**2 if values.any() else None


def _read_scores(
    runs: Data, family: Family, inputs: Columns, table: Any, score: Any
) -> tuple[list[WhitenedDraws] | None, str | None]:
    """The draws with their scores, or else a message if they do not belong together."""
    check_width(inputs.layout.dim, "x")
    if callable(score):
        arguments = [inputs.layout.present(inputs.values), family.theta.present(runs.theta)]
        score = score(*arguments[: 2 if family.theta.dim else 1])
    score = in_order_of(table, score, "score")
    given = read_columns(score, "score")
    check_aligned((table, inputs), (score, given))
    if given.layout.named and inputs.layout.named and given.layout.dim == inputs.layout.dim:
        order = pair_labels(inputs.layout.names, given.layout.names, "score")
        given = given if order is None else given.select(np.array(order))
    given = replace(given, layout=Layout.unnamed("score", given.layout.dim))
    kept = np.delete(np.arange(inputs.layout.dim), [column for column, _ in inputs.redundant()])
    if not len(kept):
        raise ValueError("Every column of x is constant. Check that the sampler has moved.")
    x = inputs.select(kept)
    gradient = given.matched(inputs.layout, "x").values[:, kept]
    unit = 2.0 ** np.frexp(np.ptp(x.values, axis=0))[1]  # so that any scale can be squared
    points = x.values / unit
    gradient = gradient * unit
    groups = runs.groups()
    if mismatch := score_mismatch(points, gradient, groups, x.layout.names):
        return None, mismatch
    return WhitenedDraws.on_each_scale(points, gradient, groups), None
