"""The expected value of partial perfect information, from a simulator."""

from collections.abc import Callable
from typing import Any, Unpack

from .._arrays.layout import Layout
from .._arrays.outputs import describe_outputs
from .._measures.conditional import Conditional
from .._results.estimate import Estimate
from .._results.posterior import Posterior
from .._study.stopping import Question
from .._types import Array, Distribution
from .information import InputGroups, check_population, values_given_model, with_differences
from .options import Options, over_all_inputs, run_study


def evppi(
    f: Callable[..., Any],
    x_dist: Distribution,
    *,
    of: Any,
    budget: int,
    population: float = 1.0,
    **options: Unpack[Options],
) -> Estimate:
    """Estimate the value of learning some inputs before choosing between options.

    Parameters
    ----------
    f : callable
        ``f(x)`` returns the net benefit of each option, ``(n, k)``. A single output is read
        as the benefit of one option over another.
    x_dist : distribution
        Of all the inputs. Correlated Gaussian inputs are conditioned on each other.
    of : input, list of inputs, or list or dict of such lists
        Inputs are names, or positions from 0. ``"all"`` gives the EVPI. A list or dict of
        groups gives one value for each, from the same runs.
    budget : int
        The most runs of f.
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
    joint, options = over_all_inputs(x_dist, options, aimed=True)
    groups = InputGroups.read(of, joint.layout)
    check_population(population)
    for known in groups.columns:
        Conditional(joint, known)  # which refuses a split that it cannot make
    if options.get("bounds") is not None:
        raise ValueError("bounds does not apply to evppi, which models differences. Leave it out.")

    def answer(posterior: Posterior) -> Estimate:
        found = values_given_model(posterior._model, joint, groups.columns)
        return groups.estimate(found, population, posterior.diagnostics)

    question = Question(
        answer, conditional=True, outputs=with_differences, check=_check_options, aimed=True
    )
    return run_study(f, x_dist, None, budget, options, question)


def _check_options(_: Array, outputs: Layout) -> None:
    if outputs.entries:
        raise ValueError(
            f"f returns {describe_outputs(outputs)}, but evppi needs one number for each option. "
            "Return (n, options), or a dict of (n,)."
        )
