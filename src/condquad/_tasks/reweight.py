"""I(θ) from one sample on which f is known, with weights that depend on θ."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from .._arrays.columns import check_same_order
from .._arrays.containers import in_order_of, unwrapped
from .._arrays.layout import Layout
from .._arrays.na_values import GivenNaValues, NaValues
from .._arrays.outputs import read_output_table
from .._arrays.reading import read
from .._emulators.data import Data
from .._emulators.output_terms import unarranged
from .._measures.family import read_fixed
from .._measures.importance import Importance, span_of
from .._quadrature.fit import DirectFit
from .._quadrature.fitting import check_size
from .._quadrature.importance import RowSampling
from .._results.posterior import Posterior, posterior_of, warn_of_concerns
from .._types import Array, Distribution


def reweight(
    y: Any,
    log_weights: Callable[[Any], Any],
    theta_dist: Distribution,
    *,
    na_values: GivenNaValues = None,
) -> Posterior:
    """Estimate a posterior mean for every θ, such as a prior's scale, from the draws of one fit.

    The weights are Pareto-smoothed, and the intervals are for the draws' Monte Carlo error,
    autocorrelation included. Where the weights degenerate, they widen and a warning names the
    range of θ that is safe. If f is expensive, give `parametric` weighted `Samples` instead.
    The result's `outcome` gives quantiles and probabilities of f under the new weights.

    Parameters
    ----------
    y : array, dict of arrays, data frame or xarray
        f at each draw, ``(n,)`` or ``(n, ...)``, in the order drawn, chain after chain.
    log_weights : callable
        ``log_weights(theta)`` takes one θ and returns ``(n,)``: the log of the density at θ over
        that which was sampled, up to a constant. ``-inf`` rules a draw out.
    theta_dist : distribution
        The range of θ that is of interest.
    na_values : float or list of floats, optional
        As in `fit`.

    Examples
    --------
    >>> import numpy as np, condquad as cq
    >>> from scipy import stats
    >>> x = np.random.default_rng(0).normal(size=4000)
    >>> posterior = cq.reweight(x, lambda shift: shift * x, stats.uniform(-1, 2))
    >>> round(posterior(0.5).mean, 1)
    0.5
    """
    if not callable(log_weights):
        raise TypeError("log_weights must be a function of θ that returns one number a draw.")
    y = unwrapped(y)
    outputs = read_output_table(y, "y")
    NaValues.read(na_values).check_table(outputs)
    measure = read_fixed(theta_dist, "theta_dist", "theta")
    count = len(outputs.values)
    theta = measure.layout
    check_size(count, outputs.layout.dim)

    ratios = partial(_ratios, log_weights, y, theta, count)
    importance = Importance(ratios, count, theta, span_of(measure))
    runs = Data.without_x(outputs.values[:, :0], outputs.values)
    terms = unarranged(runs)
    rows = RowSampling(importance, partial(_at_any_theta, terms.runs.y), False, runs.key + 1)
    rows.check_mixed()
    description = "Pareto-smoothed importance sampling"
    if (time := rows.autocorrelation_time) > 1:
        description += f" of a chain with an autocorrelation time of {time:.1f}"
    fitted = DirectFit.of_table(
        runs,
        outputs.layout,
        method="reweighting",
        family=importance,
        terms=terms,
        description=description,
        estimators=[],
        arrangement="dense",
        rows=rows,
    )
    return warn_of_concerns(posterior_of(fitted, measure))


def _at_any_theta(values: Array, theta: Array) -> Array:
    return values


def _ratios(
    log_weights: Callable[[Any], Any], y: Any, theta: Layout, count: int, point: Array
) -> Array:
    where = f"at {theta.describe(point)}"
    try:
        given = log_weights(theta.present(point))
    except Exception as error:
        raise ValueError(
            f"log_weights failed {where} with {type(error).__name__}: {error}. It must take one θ."
        ) from error
    given = in_order_of(y, given, "The result of log_weights")
    check_same_order({"y": y, "log_weights": given})
    if (logs := read(given, "The result of log_weights")[0]).shape != (count,):
        raise ValueError(
            f"log_weights returned shape {logs.shape}, and y has {count:,} draws. Return one "
            "number for each, with the chains one after another in both."
        )
    if not np.isfinite(largest := logs.max()):
        cause = "-inf for every draw, so all weights are zero," if largest < 0 else largest
        raise ValueError(f"log_weights is {cause} {where}. Mend it, or narrow theta_dist.")
    return np.asarray(np.exp(logs - largest))
