"""The expected value of partial perfect information, from a simulator."""

from collections.abc import Callable
from typing import Any, Unpack

from numpy.typing import ArrayLike

from .._measures.conditional import Conditional
from .._results.estimate import Estimate
from .._results.posterior import Posterior
from .._types import Distribution
from .options import Options, over_all_inputs, run_study
from .value.decision import check_population, read_prices
from .value.groups import InputGroups, separable
from .value.modelled import decision_question, perfect_information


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
        ``{"costs": ..., "effects": ...}``, each ``(n, k)``.
    x_dist : distribution
        Of all the inputs. Correlated Gaussian inputs are conditioned on each other.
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
    check_population(population)
    for known in groups.columns:
        Conditional(joint, known)  # which refuses a split that it cannot make

    def answer(posterior: Posterior) -> Estimate:
        decision, values = perfect_information(posterior._fit, prices, joint, groups.columns)
        checks = posterior.diagnostics
        return groups.arranged(
            decision.value_of_information(values, population, checks, groups.column)
        )

    question = decision_question(answer, prices, options, aimed=True)
    return run_study(f, x_dist, None, budget, options, question)
