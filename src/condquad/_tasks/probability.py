"""The chance that one run passes a limit, however small."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any, Unpack

import numpy as np

from .._arrays.layout import Layout
from .._arrays.outputs import unnamed_outputs
from .._checks.fit_view import View
from .._errors import NoAnswerError
from .._estimates.estimate import Estimate
from .._measures.sobol import design_scores, sobol_scores
from .._progress import shows_progress
from .._quadrature.fit import JointFit
from .._quadrature.functional import Functional
from .._quadrature.random_function import PROBABILITY
from .._questions.outcomes.events import Limits
from .._questions.outcomes.models import Spread
from .._questions.outcomes.tail_model import TailModel
from .._questions.outcomes.tail_probability import Chances
from .._results.outcome import follows_inputs, statistic_of
from .._results.posterior import Posterior
from .._results.response import Response
from .._study.plan import Plan
from .._study.stopping import Question
from .._threads import one_thread
from .._types import Array, Distribution
from .._uncertainty.uncertain import Uncertain
from .options import Options, finished_study

_CHECKED = 16  # values of θ at which `tol` and `rtol` must hold
# Over the std that is due to x. A rare event then comes mostly from x, and asks little of the
# noise's own tail, so a normal one serves.
_MOST_NOISE = 0.5
_NEGLIGIBLE = 1e-9  # a chance below which no relative accuracy is asked for


@shows_progress
def probability(
    f: Callable[..., Any],
    x_dist: Distribution,
    theta_dist: Distribution = None,
    *,
    above: float | Mapping[str, float] | None = None,
    below: float | Mapping[str, float] | None = None,
    require: str = "any",
    budget: int,
    **options: Unpack[Options],
) -> Any:
    """Estimate the chance that one run of f passes a limit, from 1e-9 to 1 − 1e-9.

    Parameters
    ----------
    f : callable
        ``f(x)``, or ``f(x, theta)`` with a `theta_dist`, in the forms of `parametric`. Return the
        quantity itself, and not whether it passed: its size shows the way to the limit.
    x_dist, theta_dist, budget, **options
        As in `parametric`. `rtol` applies to the chance or to its complement, whichever is smaller.
    above, below : float or dict by output
        Strict limits. With both, the result lies between them if `above` is the lesser, and
        otherwise outside them.
    require : {"any", "all"}
        How many of the outputs, and of the values of an array, must pass their limits.

    Returns
    -------
    Estimate or Response
        With a `theta_dist`, the chance as a function of θ.

    Notes
    -----
    Runs start about twice as wide as `x_dist`, and then go where the model is unsure which side of
    the limit it is on. The interval holds the model's error and the sampler's.

    References
    ----------
    Au and Beck, "Estimation of small failure probabilities in high dimensions by subset
    simulation" (2001). Bect, Li and Vazquez, "Bayesian subset simulation" (2017).

    Examples
    --------
    >>> import condquad as cq
    >>> from scipy import stats
    >>> inputs = [stats.norm()] * 4
    >>> found = cq.probability(lambda x: x.sum(axis=1), inputs, above=8, budget=24, rng=0)
    >>> f"{found.mean:.1e}"
    '3.2e-05'
    """
    limits = Limits.read(above, below, require)
    check_method(options.get("method"))
    question = partial(chance_question, limits)
    with finished_study(f, x_dist, theta_dist, budget, options, question) as (posterior, _):
        chance = chance_of(posterior, limits)
        return chance._detached() if isinstance(chance, Estimate) else chance


def check_method(method: str | None) -> None:
    if method == "two-stage":
        raise ValueError(
            'method="two-stage" does not apply to a probability. Leave it out, and use no store '
            "that was made with it."
        )


def chance_question(limits: Limits, plan: Plan) -> Question:
    check_method(plan.method)

    def rarer_side(posterior: Posterior) -> Estimate:
        chance = chance_of(posterior, limits)
        if (measure := posterior._theta_measure) and measure.dim:
            theta = measure.values(sobol_scores(measure.dim, 0, _CHECKED, 0))
            chance = chance(measure.layout.present(theta))
        likely = np.asarray(chance.mean) > 0.5
        rarer: Estimate = np.where(likely, -1.0, 1.0) * chance + (likely + _NEGLIGIBLE)
        return rarer

    def check(y: Array, outputs: Layout) -> None:
        limits.on(outputs)

    def steer(fit: JointFit, seed: int) -> list[Functional]:
        columns, event = limits.on(fit.outputs)
        if not fit.terms.scale[columns].any():
            return []
        measure = plan.problem.theta_measure
        count = _CHECKED if measure.dim else 1
        theta = measure.values(design_scores(measure.dim, count, [seed, len(fit.table)]))
        model = TailModel(View.of(fit), columns, event)
        return [Chances(model, theta, event.take(np.zeros(count, np.intp)), 0.25).aim()]

    return Question(
        rarer_side, check=check, aimed=True, steer=steer, about_mean=False, limits=limits
    )


@one_thread()
def chance_of(posterior: Posterior, limits: Limits) -> Any:
    """An Estimate, or a Response if the posterior has a θ."""
    view = posterior._view
    columns, event = limits.on(view.outputs)
    model = TailModel(view, columns, event)
    single = view.select(columns, view.outputs.select(columns))
    by_noise = len(columns) == 1 and not follows_inputs(single, _MOST_NOISE)[0]

    def direct(theta: Array) -> Uncertain:
        if by_noise:
            return Spread(single).probits(np.zeros(1, np.intp), theta, event)[:, 0]
        rows = np.zeros(len(theta), np.intp)
        return Chances(model, theta, event.take(rows)).probits()[:, None]

    ends = np.array([[0.0], [1.0]])
    function = statistic_of(view.expectation, PROBABILITY, direct, unnamed_outputs(()), ends)
    middle = np.sort(function.range.seen, axis=0)[[len(function.range.seen) // 2]]
    notes = [] if by_noise else _importance_factors(Chances(model, middle, event), view, middle)
    diagnostics = replace(posterior.diagnostics, error_budget={})._warned([], notes)
    if view.theta.dim:
        return Response(function, posterior._theta_dists, diagnostics)
    return Estimate._of(function.at(middle)[0, 0], diagnostics)


def _importance_factors(chances: Chances, view: View, theta: Array) -> list[str]:
    """A note on the inputs whose normal scores stand out given the event, as in FORM."""
    try:
        scores = chances.inputs(2048)[1]
    except NoAnswerError:
        return ["The fitted f never passes the limit, so the result is an upper bound."]
    if scores is None:
        return []
    excess = np.maximum((scores**2).mean(axis=0) - 1, 0)
    if excess.sum() < 0.5:
        return []
    names = view.fit.runs.measure.layout.names
    shares = excess / excess.sum()
    leaning = scores.mean(axis=0) / np.sqrt(excess + 1)
    sides = np.select([leaning > 0.5, leaning < -0.5], ["high", "low"], "far out")
    ranked = [j for j in np.argsort(-shares)[:5] if shares[j] > 0.02]
    causes = [
        f"{names[j] if j < len(names) else 'the noise'} is {sides[j]} ({shares[j]:.0%})"
        for j in ranked
    ]
    where = f" at {view.theta.describe(theta[0], 4)}" if view.theta.dim else ""
    return [f"Where the limit is passed{where}: {', '.join(causes)}."]
