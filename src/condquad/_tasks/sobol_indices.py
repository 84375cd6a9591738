"""Shares of the variance of f that each input explains."""

from collections.abc import Callable
from typing import Any, Unpack

import numpy as np

from .._arrays.layout import Layout
from .._arrays.outputs import describe_outputs
from .._emulators.basis import MOST_APART
from .._estimates.estimate import Estimate
from .._progress import shows_progress
from .._questions.shapley_effects import read_players
from .._questions.sobol_indices import SobolIndices, both_orders, read_groups
from .._results.posterior import Posterior
from .._study.stopping import Question
from .._types import Array, Distribution
from .options import Options, finished_study, over_all_inputs


@shows_progress
def sobol_indices(
    f: Callable[..., Any],
    x_dist: Distribution,
    *,
    budget: int,
    of: Any = None,
    **options: Unpack[Options],
) -> SobolIndices:
    """Estimate first-order and total Sobol indices from one set of runs.

    Parameters
    ----------
    f : callable
        ``f(x)``. If it is noisy, the indices are those of its mean at each x.
    x_dist : distribution
        Inputs that depend on each other, such as a Dirichlet's, count as one.
    budget : int
        The most runs of f.
    of : input, list of inputs, or list or dict of such lists, optional
        Groups of inputs, as in `evppi`. By default, each input.
    **options
        Those of `parametric`. `tol` applies to every index.

    Returns
    -------
    SobolIndices

    Notes
    -----
    For runs that exist, or for indices at some θ, see `Posterior.sobol_indices`.

    References
    ----------
    Saltelli and others, "Variance based sensitivity analysis of model output", Computer Physics
    Communications 181 (2010).

    Examples
    --------
    >>> import condquad as cq
    >>> from scipy import stats
    >>> indices = cq.sobol_indices(lambda x: x @ [1, 2], [stats.norm()] * 2, budget=32, rng=0)
    >>> indices.first_order.mean.round(2)
    array([0.2, 0.8])
    """
    joint = over_all_inputs(x_dist, options)
    read_groups(of, joint)  # which refuses before any run is spent

    def answer(posterior: Posterior) -> Estimate:
        return both_orders(posterior._view, np.empty((1, 0)), (), of, posterior.diagnostics)

    question = Question(answer, conditional=True, check=_check)
    with finished_study(f, x_dist, None, budget, options, question) as (posterior, _):
        return SobolIndices._of(answer(posterior)._detached())


@shows_progress
def shapley_effects(
    f: Callable[..., Any],
    x_dist: Distribution,
    *,
    budget: int,
    of: Any = None,
    **options: Unpack[Options],
) -> Estimate:
    """Estimate each input's share of the variance of f, also where inputs depend on each other.

    Parameters
    ----------
    f, x_dist, budget, **options
        As in `sobol_indices`. A calibration's `x_dist` will do.
    of : list or dict of groups of inputs, optional
        Groups that do not overlap. The inputs that they leave out make one more group.

    Returns
    -------
    Estimate
        With the inputs on its last axis, along which the shares sum to one.

    References
    ----------
    Song, Nelson and Staum, "Shapley effects for global sensitivity analysis", SIAM/ASA Journal
    on Uncertainty Quantification 4 (2016).

    Examples
    --------
    >>> import condquad as cq
    >>> from scipy import stats
    >>> x_dist = stats.multivariate_normal(cov=[[1, 0.6], [0.6, 1]])
    >>> cq.shapley_effects(lambda x: x[:, 0], x_dist, budget=16, rng=0).mean.round(2)
    array([0.82, 0.18])
    """
    read_players(of, over_all_inputs(x_dist, options))  # which refuses before any run is spent

    def answer(posterior: Posterior) -> Estimate:
        return posterior.shapley_effects(of=of)

    question = Question(answer, conditional=True, check=_check)
    with finished_study(f, x_dist, None, budget, options, question) as (posterior, _):
        return answer(posterior)._detached()


def _check(_: Array, outputs: Layout) -> None:
    if outputs.dim > MOST_APART:
        raise ValueError(
            f"f returns {describe_outputs(outputs)}, but the indices take up to {MOST_APART:,} "
            "numbers a run. Return those that matter."
        )
