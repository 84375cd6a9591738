"""The expected value of partial perfect information, from a simulator."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, Unpack

import numpy as np
from numpy.typing import ArrayLike

from .._estimates.estimate import Estimate
from .._measures.conditional import Conditional
from .._measures.measure import EMPTY
from .._progress import shows_progress
from .._quadrature.fit import JointFit
from .._quadrature.functional import Functional
from .._questions.input_groups import InputGroups, separable
from .._results.goal import linearise
from .._results.posterior import Posterior, posterior_of
from .._types import Distribution
from .options import Options, finished_study, over_all_inputs
from .value.decision import read_population, read_prices
from .value.modelled import decision_question, perfect_information

# Aiming values each group again for every batch. Beyond this many, runs aim at the EVPI instead.
_MOST_AIMED = 4


@shows_progress
def evppi(
    f: Callable[..., Any],
    x_dist: Distribution,
    *,
    of: Any,
    budget: int,
    wtp: ArrayLike | None = None,
    population: float = 1.0,
    **options: Unpack[Options],
) -> Estimate:
    """Estimate the value of learning some inputs before choosing between options.

    Parameters
    ----------
    f : callable
        ``f(x)`` returns the net benefit of each option, ``(n, k)``. A single output is read
        as the benefit of one option over another. With `wtp`, it returns
        ``{"costs": ..., "effects": ...}``, each ``(n, k)`` or a dict by option.
    x_dist : distribution
        Of all the inputs. Correlated Gaussian inputs are conditioned on each other, and so are
        the shares of a Dirichlet.
    of : input, list of inputs, or list or dict of such lists
        Inputs are names, or positions from 0. ``"all"`` gives the EVPI. A list or dict of
        groups gives one value for each, from the same runs. ``"each"`` gives one for every
        input that varies, the most valuable first.
    budget : int
        The most runs of f.
    wtp : float or array, optional
        The willingness to pay for a unit of effect. An array adds a first axis to the result.
    population : float
        Multiplies the result: the number of people whom the decision affects.
    **options
        Those of `parametric`. `tol` applies to the result.

    Examples
    --------
    >>> import condquad as cq
    >>> from scipy import stats
    >>> inputs = {"effect": stats.norm(), "cost": stats.norm()}
    >>> value = cq.evppi(lambda x: x["effect"] - x["cost"], inputs, of="effect", budget=32, rng=0)
    >>> round(value.mean, 3)
    0.399
    """
    joint = over_all_inputs(x_dist, options)
    groups = InputGroups.read(of, joint.layout, separable(joint))
    prices = read_prices(wtp)
    people = read_population(population)
    for known in groups.columns:
        Conditional(joint, known)  # which refuses a split that it cannot make

    def answer(posterior: Posterior) -> Estimate:
        decision, values = perfect_information(posterior._fit, prices, joint, groups.columns)
        checks = posterior.diagnostics
        return groups.arranged(decision.value_of_information(values, people, checks, groups.column))

    def evpi(posterior: Posterior) -> Estimate:
        decision, values = perfect_information(
            posterior._fit, prices, joint, [np.arange(joint.dim)]
        )
        return decision.value_of_information(values, people, None, {})

    def steer(fit: JointFit, _: int) -> list[Functional]:
        if all(each.base_gp.candidate.exact for each in fit.emulators):
            return []  # nothing is left to aim at
        return linearise(evpi, posterior_of(fit, EMPTY))

    question = decision_question(answer, prices, options, aimed=True)
    if len(groups.columns) > _MOST_AIMED:
        question = replace(question, steer=steer)
    with finished_study(f, x_dist, None, budget, options, question) as (posterior, _):
        return answer(posterior)._detached()
