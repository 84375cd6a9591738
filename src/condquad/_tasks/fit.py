"""I(θ) from runs that already exist."""

from dataclasses import replace
from typing import Any

import numpy as np

from .._arrays.columns import Columns, check_aligned
from .._arrays.layout import NO_THETA, Layout
from .._kernels.kernels import Kernel
from .._measures.family import Family, check_width, read_fixed
from .._models.candidates import FitCache, Kernels
from .._models.data import Data
from .._models.fitting import METHODS, check_kernels, check_option, check_size, fit_model
from .._models.model import Model
from .._models.surrogate import Surrogate
from .._models.two_stage.averages import autocorrelation_time, average_groups, is_serial
from .._models.two_stage.stage_two import MIN_GROUPS, TwoStage
from .._models.two_stage.stein import WhitenedDraws, integrate_draws, score_mismatch
from .._results.checks import diagnose
from .._results.posterior import Posterior, warn_of_concerns
from .._types import Array, Distribution

_REPLICATED = 8  # runs at each θ from which a group's own spread is worth estimating


def fit(
    y: Any,
    *,
    theta: Any = None,
    x: Any = None,
    x_dist: Distribution = None,
    theta_dist: Distribution = None,
    score: Any = None,
    method: str = "auto",
    kernel: Kernel | None = None,
    theta_kernel: Kernel | None = None,
) -> Posterior:
    """Estimate I(θ) from a table with one row a run, using whatever is known.

    With `x` and `x_dist` this is Bayesian quadrature, as in `parametric`. With `x` and
    `score` it uses Stein kernels at each θ. With neither it is a regression of y on θ.
    Rows may come in any order, except that the draws of a chain should keep theirs.

    Parameters
    ----------
    y, theta, x : array, dict of arrays, Series or DataFrame
        ``(n,)`` or ``(n, d)``. Without `theta`, ``posterior()`` is the one integral.
    x_dist : distribution or callable, optional
        What x is to be averaged over. The runs need not be draws from it.
    theta_dist : distribution, optional
        What `Posterior.expect` averages over. By default, the runs' own θ.
    score : array or callable, optional
        The gradient of log π in x at each run, or ``score(x, theta)`` that returns it
        (``score(x)`` without θ). The density must vanish at the edge of its support.
    method, kernel, theta_kernel
        As in `parametric`.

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
    outputs = Columns.read(y, "y")
    where, inputs = (
        None if t is None else Columns.read(t, name) for t, name in ((theta, "theta"), (x, "x"))
    )
    check_aligned(y=y, theta=theta, x=x)
    check_size(*outputs.values.shape)
    theta_measure = None if theta_dist is None else read_fixed(theta_dist, "theta_dist", "theta")
    if theta_measure is not None:
        if where is None:
            raise TypeError("theta is missing, and theta_dist describes it. Give theta.")
        where = where.matched(theta_measure.layout, "theta_dist")
    points = np.empty((len(outputs.values), 0)) if where is None else where.values
    check_width(points.shape[1], "theta")
    family = Family(x_dist, NO_THETA if where is None else where.layout, points[:1])
    kernels, runs = Kernels(kernel, theta_kernel), Data.without_x(points, outputs.values)
    check_kernels(kernels, family.at(points[:1]), family.theta)
    notes = [
        f"{note} It adds nothing to the fit."
        for table in (where, inputs)
        if table
        for _, note in table.redundant()
    ]
    concerns: list[str] = []
    if inputs is not None and x_dist is not None:
        inputs = inputs.matched(family.layout, "x_dist")
        family.rename(inputs.layout)
        family.check_support(inputs.values, points)
        runs = Data(points, inputs.values, outputs.values, *family.at_distinct(points))
        model = fit_model(runs, family, outputs.layout, method, kernels, FitCache())
        notes += ["The score is not used, as x_dist says more."] * (score is not None)
    elif kernel is not None or (method == "joint" and score is not None):
        raise ValueError('kernel and method="joint" need x_dist. Give it, or leave them out.')
    elif inputs is not None and score is not None:
        model = _with_score(runs, family, outputs.layout, kernels, inputs, score, concerns)
    else:
        notes += ["x is not used, as neither x_dist nor score is given."] * (inputs is not None)
        model = regress(runs, family, outputs.layout, method, kernels)
    notes += [
        f"Neighbouring rows are correlated, so variances are raised {model.inflation:.1f}-fold."
    ] * (model.inflation > 1)
    return warn_of_concerns(
        Posterior(model, theta_measure, diagnose(model, len(points), concerns, notes))
    )


def _with_score(
    runs: Data,
    family: Family,
    outputs: Layout,
    kernels: Kernels,
    inputs: Columns,
    score: Any,
    concerns: list[str],
) -> Model:
    check_width(inputs.layout.dim, "x")
    if callable(score):
        arguments = [inputs.layout.present(inputs.values), family.theta.present(runs.theta)]
        score = score(*arguments[: 1 + bool(family.theta.dim)])
    given = Columns.read(score, "score")
    check_aligned(x=inputs.values, score=given.values)
    given = replace(given, named=set(given.layout.names) == set(inputs.layout.names))
    kept = np.delete(np.arange(inputs.layout.dim), [column for column, _ in inputs.redundant()])
    if not len(kept):
        raise ValueError("Every column of x is constant. Check that the sampler has moved.")
    x, gradient = inputs.values[:, kept], given.matched(inputs.layout, "x").values[:, kept]
    groups = runs.groups()
    theta, draws = (
        runs.theta[[rows[0] for rows in groups]],
        WhitenedDraws.on_each_scale(x, gradient, groups),
    )

    def build(part: Data, name: str) -> Surrogate:
        return TwoStage(integrate_draws(theta, draws, part.y), kernels, FitCache(), name)

    model = Model(runs, family, outputs, "two-stage", build)
    if message := score_mismatch(x, gradient, groups, tuple(inputs.layout.names[j] for j in kept)):
        concerns.append(message)
    return model


def regress(runs: Data, family: Family, outputs: Layout, method: str, kernels: Kernels) -> Model:
    """The mean of y given θ, where nothing else is known."""
    groups = runs.groups()
    if runs.theta.shape[1] and len(groups) < 2:
        raise ValueError("theta has the same value in every row. Leave it out for one integral.")
    size = np.median([len(rows) for rows in groups])
    replicated = len(groups) >= MIN_GROUPS and size >= (3 if method == "two-stage" else _REPLICATED)
    if len(groups) == 1 or (replicated and method != "joint"):
        theta = runs.theta[[rows[0] for rows in groups]]

        def build(part: Data, name: str) -> Surrogate:
            return TwoStage(average_groups(theta, groups, part.y), kernels, FitCache(), name)

        return Model(runs, family, outputs, "two-stage", build)
    if method == "two-stage":
        raise ValueError('method="two-stage" needs groups of runs with equal θ. Use method="auto".')
    model = fit_model(runs, family, outputs, method, kernels, FitCache())
    model.inflation = _serial_inflation(runs, model)
    return model


def _serial_inflation(runs: Data, model: Model) -> float:
    """The autocorrelation time of the residuals, in the order of the table."""
    rows = np.hstack([runs.theta, runs.y])[:20_000]
    moved = np.flatnonzero(np.r_[True, (rows[1:] != rows[:-1]).any(axis=1)])
    residuals: Array = runs.y[moved] - model.mean(runs.theta[moved])
    noisy = residuals[:, residuals.std(axis=0) > 1e-3 * model.scale]
    ordered = any(
        (np.diff(c) >= 0).all() or (np.diff(c) <= 0).all() for c in rows[:, -len(model.scale) :].T
    )
    if ordered or not noisy.size or not is_serial([noisy]):  # a table sorted by y is no chain
        return 1.0
    return float(autocorrelation_time(noisy).max())
