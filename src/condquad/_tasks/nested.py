"""E[outer(I(θ))]."""

from collections.abc import Callable
from typing import Any, Unpack

import numpy as np
from numpy.typing import ArrayLike

from .._arrays.layout import NO_THETA, Layout
from .._measures.family import Family
from .._models.basis import MOST_APART
from .._models.candidates import Kernels
from .._models.data import Data
from .._models.fitting import fit_model
from .._results.estimate import Estimate
from .._results.expectation import Expectation, symmetric_root
from .._results.functionals import checked_outer
from .._results.posterior import Posterior
from .._study.plan import Plan
from .._study.stopping import Question
from .._types import Array, Distribution
from .options import Options, run_study
from .outer_checks import check_blind, check_on_results

_DRAWS = 256  # of the inner errors, which gives their std to about 5%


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

    return run_study(f, x_dist, theta_dist, budget, options, question)


def _kernel_quadrature(
    posterior: Posterior,
    outer: Callable[[Array], ArrayLike],
    theta_dist: Distribution,
    kernels: Kernels,
) -> Estimate:
    """Apply `outer` to the stage I estimates, and integrate those by a second quadrature."""
    apply = checked_outer(outer, posterior._model.outputs)
    theta, mean, errors = _stage_one_draws(posterior._integral)
    values = apply(mean)
    bounds = posterior._model.bounds
    family = Family(theta_dist, NO_THETA, theta[:1, :0])
    none = theta[:1, :0]
    y = values.reshape(len(theta), -1)
    runs = Data(theta[:, :0], theta, y, *family.at_distinct(theta[:, :0]))
    apart = Layout.of_names(
        "dict", Layout.unnamed("y", y.shape[1]).names
    )  # each needs its own weights
    second = fit_model(runs, apart, "joint", kernels)
    # The fit sorts its runs, so the inner errors are put in the same order.
    order = np.lexsort(theta.T)
    changes = np.array(
        [apply(np.clip(mean + error, *bounds)).reshape(y.shape) - y for error in errors]
    )[:, order]
    weights = np.full(y.shape, 1 / len(y))
    for columns, surrogate in second.surrogates:
        weights[:, columns] = surrogate.leader().smooth(family.target(none), np.eye(len(y))).T
    inner = np.sqrt((np.einsum("tk,stk->sk", weights, changes) ** 2).mean(axis=0))
    (result, std) = Expectation(second, family).marginals(none)
    shape = values.shape[1:]
    std = np.hypot(std, inner)
    return Estimate(result.reshape(shape), std.reshape(shape), None, posterior.diagnostics)


def _stage_one_draws(integral: Expectation) -> tuple[Array, Array, Array]:
    """The groups' θ, their integrals (T, k), and draws of the errors in those, (draws, T, k)."""
    model = integral.model
    stages = integral.model.stages
    theta = stages[0][1].theta
    rng = np.random.default_rng(0)
    mixing = np.eye(model.outputs.dim)
    mixing[np.ix_(model.terms, model.terms)] = symmetric_root(integral.correlation)
    common, own = (
        rng.standard_normal((_DRAWS, size, len(mixing))) @ mixing
        for size in (stages[0][1].loadings.shape[2], len(theta))
    )
    errors = np.zeros(own.shape)
    for columns, first in stages:
        errors[..., columns] = np.einsum("ktr,srk->stk", first.loadings, common[..., columns])
        if not first.shared:
            errors[..., columns] += own[..., columns] * np.sqrt(first.variance)
    mean = model.group_moments()[0]
    return theta, mean, model.scale * errors
