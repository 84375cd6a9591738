"""A cost-effectiveness analysis, from a simulator or from its tables."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, Unpack

import numpy as np
from numpy.typing import ArrayLike

from .._arrays.layout import Layout
from .._arrays.na_values import GivenNaValues
from .._estimates.estimate import Estimate
from .._progress import shows_progress
from .._results.posterior import Posterior
from .._types import Array, Distribution
from .options import Options, finished_study, over_all_inputs
from .value.appraisal import FromModel, FromRows
from .value.cost_effectiveness import CostEffectiveness, find_reference, net_benefit_weights
from .value.decision import read_prices
from .value.modelled import decision_question, option_names
from .value.outcome_tables import Outcomes


@shows_progress
def cost_effectiveness(
    f: Callable[..., Any],
    x_dist: Distribution,
    *,
    budget: int,
    wtp: ArrayLike,
    reference: str | int | None = None,
    **options: Unpack[Options],
) -> CostEffectiveness:
    """Compare options by their costs and effects, from few runs of a model.

    Parameters
    ----------
    f : callable
        ``f(x)`` returns ``{"costs": ..., "effects": ...}``, each a dict by option or ``(n, k)``.
        A single column is read as the difference between two options.
    x_dist : distribution
        Of all the inputs.
    budget : int
        The most runs of f.
    wtp : float or array
        The willingness to pay for a unit of effect.
    reference : str or int, optional
        The option that increments are over. By default, the cheapest on average.
    **options
        Those of `parametric`. `tol` applies to the incremental net benefits.

    Returns
    -------
    CostEffectiveness

    Notes
    -----
    Percentiles and chances are sampled on the fitted model. If f is noisy, as a microsimulation
    is, they are those of its mean at each x.

    References
    ----------
    Fenwick, Claxton and Sculpher, "Representing uncertainty: the role of cost-effectiveness
    acceptability curves", Health Economics 10 (2001).

    Examples
    --------
    >>> import condquad as cq
    >>> from scipy import stats
    >>> f = lambda x: {"costs": 5000 + 100 * x, "effects": 0.25 + 0.1 * x}
    >>> result = cq.cost_effectiveness(f, stats.norm(), budget=16, wtp=30_000, rng=0)
    >>> result.icers.mean.round()
    array([20000.])
    """
    joint = over_all_inputs(x_dist, options)
    prices = _required(wtp)
    names: tuple[str, ...] = ()

    def check(y: Array, layout: Layout) -> None:
        nonlocal names
        names = option_names(y, layout, prices)
        find_reference(reference, names)

    def increments(posterior: Posterior) -> Estimate:
        source = FromModel(posterior, joint, prices)
        base = find_reference(reference, names)
        if base is None:
            base = int(source.mean(np.eye(2 * len(names))[len(names) :]).mean.argmin())
        benefit = net_benefit_weights(prices, len(names))
        weights = np.delete(benefit - benefit[:, [base]], base, axis=1)
        return Estimate._of(source.mean(np.vstack(list(weights))), posterior.diagnostics)

    question = replace(decision_question(increments, prices, options, aimed=False), check=check)
    with finished_study(f, x_dist, None, budget, options, question) as (posterior, _):
        source = FromModel(posterior, joint, prices)
        return CostEffectiveness(source, names, prices, find_reference(reference, names))


def cost_effectiveness_from_runs(
    y: Any,
    *,
    costs: Any,
    wtp: ArrayLike,
    reference: str | int | None = None,
    na_values: GivenNaValues = None,
) -> CostEffectiveness:
    """Compare options by their costs and effects, from a probabilistic sensitivity analysis.

    Parameters
    ----------
    y, costs : (n, k) array, DataFrame or dict
        The effects and the costs of each option, one row a random draw of the inputs.
    wtp, reference
        As in `cost_effectiveness`.
    na_values : float or list of floats, optional
        As in `fit`.

    Returns
    -------
    CostEffectiveness

    Notes
    -----
    Intervals are for the rows' sampling error. That of a percentile is open on a side where too
    few rows lie beyond it.

    References
    ----------
    Woodruff, "Confidence intervals for medians and other position measures", JASA 47 (1952).

    Examples
    --------
    >>> import condquad as cq
    >>> effects = {"old": [5, 5, 5, 5], "new": [6.0, 6.1, 5.9, 6.0]}
    >>> costs = {"old": [0, 0, 0, 0], "new": [900, 1100, 1000, 1000]}
    >>> cq.cost_effectiveness_from_runs(effects, costs=costs, wtp=[500, 2000]).best
    ('old', 'new')
    """
    prices = _required(wtp)
    if costs is None:
        raise TypeError("costs is None. Give a table with a column for each option.")
    outcomes = Outcomes.read(y, costs, prices, na_values)
    base = find_reference(reference, outcomes.names)
    return CostEffectiveness(FromRows(outcomes), outcomes.names, prices, base)


def _required(wtp: ArrayLike) -> Array:
    if (prices := read_prices(wtp)) is None:
        raise TypeError("wtp is None. Give the willingness to pay, such as 20_000, or a list.")
    return prices
