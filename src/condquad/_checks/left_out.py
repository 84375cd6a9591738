"""The results and left-out predictions that `Diagnostics.plot` draws."""

from collections.abc import Sequence

import numpy as np

from .._estimates.diagnostics import LeftOut
from .._quadrature.fit import JointFit
from .._types import Array, Indices
from .fit_view import View

_MOST_POINTS = 1000


def left_out_of(view: View, names: Sequence[str]) -> LeftOut | None:
    """The left-out predictions of these outputs.

    None where nothing is predicted, as by a plain average.
    """
    fit = view.answering
    columns = view.columns[[view.outputs.names.index(name) for name in names]]
    terms = fit.terms.select(columns)
    regressions = [stage.second for stage in fit.stages if stage.second]
    if isinstance(fit, JointFit) and fit.summaries:
        residuals = [summary.residuals for summary in fit.summaries]
        results = fit.runs.y[:, columns]
    elif regressions:
        residuals = [each.scale * each.stack.summary().residuals for each in regressions]
        integrals = dict(enumerate(stage.first.estimate for stage in fit.stages))
        results = terms.in_own_units(terms.gathered(integrals, len(residuals[0])))
    else:
        return None
    errors = terms.expand(terms.gathered(dict(enumerate(residuals)), len(results)))
    rows = _worth_drawing(errors)
    predictions = results[rows] - terms.scale * errors[rows]
    return LeftOut(tuple(names), results[rows], predictions, "group" if regressions else "run")


def _worth_drawing(errors: Array) -> Indices:
    """An even share of the rows, and the worst of each output."""
    even = np.arange(0, len(errors), -(-len(errors) // _MOST_POINTS))
    return np.union1d(even, np.abs(errors).argmax(axis=0))
