"""The expected value of partial perfect information (EVPPI), from a model of f."""

from collections.abc import Callable, Sequence

import numpy as np

from ..._arrays.layout import Layout
from ..._arrays.outputs import arrays_of, describe_outputs
from ..._estimates.estimate import Estimate
from ..._measures.conditional import Conditional
from ..._measures.measure import Measure
from ..._progress import doing
from ..._quadrature.expectation import Expectation
from ..._quadrature.fit import Fit
from ..._questions.over_theta import OverTheta
from ..._results.posterior import Posterior
from ..._study.stopping import Question
from ..._types import Array, Indices
from ..._uncertainty.uncertain import Uncertain
from ..options import Options
from .decision import Decision, advantages, favourite

_TABLES = ("effects", "costs")


def decision_question(
    answer: Callable[[Posterior], Estimate], prices: Array | None, options: Options, aimed: bool
) -> Question:
    if options.get("bounds") is not None:
        raise ValueError("bounds does not apply here, as differences are modelled. Leave it out.")

    def outputs(y: Array, layout: Layout) -> tuple[Array, Layout]:
        return with_differences(*_tables(y, layout, prices), prices)

    return Question(answer, conditional=True, outputs=outputs, check=outputs, aimed=aimed)


def _tables(y: Array, outputs: Layout, prices: Array | None) -> tuple[list[Array], Layout]:
    """f's net benefits, or its effects and costs, and the options."""
    arrays = {name: (shape, columns) for name, shape, columns in arrays_of(outputs)}
    if prices is None:
        if set(arrays) == set(_TABLES):
            raise ValueError("f returns costs and effects. Give wtp, the willingness to pay.")
        if outputs.nested:
            raise ValueError(
                f"f returns {describe_outputs(outputs)}, but there must be one number for each "
                "option. Return (n, options), or a dict of (n,)."
            )
        return [y], outputs
    shapes = {shape for shape, _ in arrays.values()}
    if set(arrays) != set(_TABLES) or len(shapes) > 1 or len(shapes.pop()) > 1:
        raise ValueError(
            f"f returns {describe_outputs(outputs)}. With wtp it must return "
            '{"costs": ..., "effects": ...}, each (n, options), for the same options.'
        )
    entries = outputs.names[arrays["effects"][1]]
    names = [name.removeprefix("effects")[1:-1] for name in entries]
    options = Layout.of_names("vector", names)
    if names in ([""], list(map(str, range(len(names))))):
        options = Layout.unnamed("option ", len(names))
    return [y[:, arrays[name][1]] for name in _TABLES], options


def option_names(y: Array, outputs: Layout, prices: Array) -> tuple[str, ...]:
    """The options' names, with the rival of a single one."""
    names = _tables(y, outputs, prices)[1].names
    return names if names[1:] else ("baseline", *names)


def with_differences(
    tables: Sequence[Array], options: Layout, prices: Array | None
) -> tuple[Array, Layout]:
    """Each table's k options, then their k − 1 advantages, so that one fit offers both."""
    names = list(options.names)
    best = favourite(tables, prices)
    if options.dim > 1:
        names += [f"{name} less {names[best]}" for name in np.delete(names, best)]
        tables = [np.hstack([table, advantages(table, best)]) for table in tables]
    if prices is not None:
        names = [f"{table} of {name}" for table in _TABLES for name in names]
    return np.hstack(tables), options if len(names) == 1 else Layout.of_names("vector", names)


def decision_of(fit: Fit, prices: Array | None) -> tuple[Decision, Indices]:
    """The decision behind a fit of `with_differences`, and the outputs that it depends on.

    Options are used apart if they depend on different inputs, and as differences if they
    share most of their variation: whichever predicts the differences better.
    """
    count = 1 if prices is None else 2
    options = (fit.outputs.dim // count + 1) // 2
    best = favourite([table[:, :options] for table in np.hsplit(fit.table.y, count)], prices)

    def loadings(errors: Array) -> Array:
        if options == 1:
            return np.array([[0.0], [1.0]])
        apart = advantages(errors[:, :options], best)
        unit = np.eye(options)
        if np.hypot.reduce(apart, None) < np.hypot.reduce(errors[:, options:], None):
            return np.hstack([unit, 0 * unit[:, 1:]])
        return np.hstack([0 * unit, np.delete(unit, best, axis=1)])

    errors = fit.left_out_errors() * fit.terms.scale
    whole = Decision.of(list(map(loadings, np.hsplit(errors, count))), prices)
    used = np.flatnonzero((whole.effects + whole.costs).any(axis=0))
    return Decision(whole.effects[:, used], whole.costs[:, used], prices), used


def given_inputs(fit: Fit, used: Indices, targets: Conditional) -> Expectation:
    """The mean of these outputs, as a function of the inputs that are known."""
    return fit.emulated.given_inputs(targets).select(used).alone()


def perfect_information(
    fit: Fit, prices: Array | None, joint: Measure, groups: Sequence[Indices]
) -> tuple[Decision, list[Uncertain]]:
    """The value of each group at each price."""
    decision, used = decision_of(fit, prices)
    values = []
    for number, known in enumerate(groups, 1):
        doing(f"valuing group {number} of {len(groups)}")
        targets = Conditional(joint, known)
        over_known = OverTheta(given_inputs(fit, used, targets), decision.gain)
        values.append(over_known(targets.theta_measure))
    return decision, values
