"""E[outer(I(θ))]."""

from collections.abc import Callable
from typing import Any, Unpack

import numpy as np
from numpy.typing import ArrayLike

from .._arrays.layout import NO_THETA, Layout
from .._emulators.basis import MOST_APART
from .._emulators.data import Data
from .._emulators.search_space import Kernels, SearchSpace
from .._estimates.estimate import Estimate
from .._measures.family import Family
from .._progress import shows_progress
from .._quadrature.fitting import FitOptions, fit_runs
from .._questions.outer import checked_outer
from .._results.posterior import Posterior
from .._study.plan import Plan
from .._study.stopping import Question
from .._types import Array, Distribution
from .._uncertainty.uncertain import add
from .options import Options, finished_study
from .outer_checks import check_blind, check_on_results


@shows_progress
def nested(
    f: Callable[..., Any],
    x_dist: Distribution,
    theta_dist: Distribution,
    outer: Callable[[Array], ArrayLike],
    *,
    budget: int,
    **options: Unpack[Options],
) -> Estimate:
    """Estimate E[outer(I(θ))] with θ ~ theta_dist and I(θ) = E[f(X, θ)].

    Parameters
    ----------
    f, x_dist, theta_dist, budget, **options
        As in `parametric`. `tol` applies to the result. ``method="two-stage"`` is nested
        kernel quadrature; the default integrates the posterior of I.
    outer : callable
        Gets ``(m,)``, or ``(m, k)`` for k outputs, and returns ``(m,)``. It should be cheap.

    Examples
    --------
    >>> import numpy as np, condquad as cq
    >>> from scipy import stats
    >>> risk = cq.nested(np.add, stats.norm(), stats.uniform(), np.square, budget=32, rng=0)
    >>> round(risk.mean, 4)
    0.3333
    """
    if not callable(outer) or theta_dist is None:
        raise TypeError("nested needs a theta_dist, and an outer that is a function of I.")
    check_blind(outer)

    def question(plan: Plan) -> Question:
        def answer(posterior: Posterior) -> Estimate:
            if plan.two_stage and posterior.groups is not None:
                return _kernel_quadrature(posterior, outer, theta_dist, Kernels(plan.kernels.theta))
            return posterior.expect(outer)

        def check(y: Array, outputs: Layout) -> None:
            if plan.two_stage and outputs.dim > MOST_APART:
                raise ValueError(
                    f'f has {outputs.dim:,} outputs, and nested with method="two-stage" takes up '
                    f'to {MOST_APART:,}. Use method="joint".'
                )
            check_on_results(outer, y, outputs)

        return Question(answer, check=check, aimed=not plan.two_stage)

    with finished_study(f, x_dist, theta_dist, budget, options, question) as (posterior, asked):
        assert asked.answer is not None
        return asked.answer(posterior)._detached()


def _kernel_quadrature(
    posterior: Posterior,
    outer: Callable[[Array], ArrayLike],
    theta_dist: Distribution,
    kernels: Kernels,
) -> Estimate:
    """Apply `outer` to the stage I estimates, and integrate those by a second quadrature."""
    apply = checked_outer(outer, posterior._function.outputs)
    groups = posterior._groups()
    assert groups is not None
    theta, inner = groups
    values = apply(inner.mean)
    y = values.reshape(len(theta), -1)
    none = theta[:1, :0]
    family = Family(theta_dist, NO_THETA, none)
    runs = Data(theta[:, :0], theta, y, *family.at_distinct(theta[:, :0]))
    # As a dict, each column gets its own weights.
    apart = Layout.of_names("dict", Layout.unnamed("y", y.shape[1]).names)
    second = fit_runs(
        runs, apart, family, FitOptions("joint", SearchSpace(kernels, closed_form=True))
    ).emulated
    weights = np.full(y.shape, 1 / len(y))
    unsorted = np.eye(len(y))[np.lexsort(theta.T)]  # the fit sorts its runs
    for terms, emulator in zip(second.terms.sets, second.emulators, strict=True):
        columns = np.isin(second.terms.own_term, terms)
        weights[:, columns] = emulator.base_gp.smooth(family.target(none), unsorted).T

    def deviations(paths: Array) -> Array:
        shifted = [apply(np.clip(inner.mean + path, *inner.bounds)) for path in paths]
        return np.asarray(np.einsum("tk,stk->sk", weights, np.reshape(shifted, (-1, *y.shape)) - y))

    total = add(second.expectation.predict(none)[0], inner.through(0 * y[0], deviations))
    return Estimate._of(total.reshape(values.shape[1:]), posterior.diagnostics)
