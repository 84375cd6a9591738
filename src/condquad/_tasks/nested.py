"""E[outer(I(θ))]."""

from collections.abc import Callable
from typing import Any, Unpack

import numpy as np
from numpy.typing import ArrayLike

from .._arrays.layout import NO_THETA, Layout
from .._measures.family import Family
from .._measures.measure import Measure
from .._models.candidates import FitCache, Kernels
from .._models.data import Data
from .._models.fitting import fit_model
from .._models.joint import Joint
from .._models.model import Model, symmetric_root
from .._models.two_stage.stage_two import TwoStage
from .._results.estimate import Estimate
from .._results.functionals import checked_outer
from .._results.posterior import Posterior
from .._types import Array, Distribution
from .options import Options, run_study

_DRAWS = 256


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

    def goal(posterior: Posterior) -> Estimate:
        if options.get("method") == "two-stage" and posterior.groups is not None:
            return _kernel_quadrature(
                posterior, outer, theta_dist, Kernels(options.get("theta_kernel"))
            )
        return posterior.expect(outer)

    return run_study(f, x_dist, theta_dist, budget, options, goal)


def _kernel_quadrature(
    posterior: Posterior,
    outer: Callable[[Array], ArrayLike],
    theta_dist: Distribution,
    kernels: Kernels,
) -> Estimate:
    """Apply `outer` to the stage I estimates, and integrate those by a second quadrature."""
    inner, apply = posterior._model, checked_outer(outer, posterior._model.outputs)
    theta, mean, errors = _stage_one_draws(inner)
    values = apply(mean)
    family, none = Family(theta_dist, NO_THETA, theta[:1, :0]), theta[:1, :0]
    y = values.reshape(len(theta), -1)
    runs = Data(theta[:, :0], theta, y, *family.at_distinct(theta[:, :0]))
    layout = Layout.unnamed("y", y.shape[1])
    second = fit_model(runs, family, layout, "joint", kernels, FitCache())
    # The fit sorts its runs, so the inner errors are put in the same order.
    order = np.lexsort(theta.T)
    changes = np.array([apply(mean + error).reshape(y.shape) - y for error in errors])[:, order]
    shifts = np.einsum("tk,stk->sk", _weights(second, family.at(none)), changes)
    result = second.predict(none)
    std = np.hypot(second.scale * np.sqrt(result.variance[:, 0]), np.sqrt((shifts**2).mean(axis=0)))
    return Estimate(
        result.mean.reshape(values.shape[1:]),
        std.reshape(values.shape[1:]),
        None,
        posterior.diagnostics,
    )


def _weights(model: Model, measure: Measure) -> Array:
    weights = np.full(model.runs.y.shape, 1 / len(model.runs))
    for columns, part in model.parts:
        assert isinstance(part, Joint)
        weights[:, columns] = part.smooth(np.empty((1, 0)), measure, np.eye(len(weights))).T
    return weights


def _stage_one_draws(model: Model) -> tuple[Array, Array, Array]:
    """The groups' θ, their integrals (T, k), and draws of the errors in those, (draws, T, k)."""
    stages = [(columns, part.first) for columns, part in model.parts if isinstance(part, TwoStage)]
    theta, rng = stages[0][1].theta, np.random.default_rng(0)
    mixing = symmetric_root(model.correlation)
    common, own = (
        rng.standard_normal((_DRAWS, size, len(mixing))) @ mixing
        for size in (stages[0][1].loadings.shape[2], len(theta))
    )
    mean, errors = np.zeros(own.shape[1:]), np.zeros(own.shape)
    for columns, first in stages:
        mean[:, columns] = first.mean
        errors[..., columns] = np.einsum("ktr,srk->stk", first.loadings, common[..., columns])
        errors[..., columns] += own[..., columns] * np.sqrt(first.variance) * (not first.shared)
    return theta, model.centre + model.scale * mean, model.scale * errors
