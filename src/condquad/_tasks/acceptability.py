"""Each option's chance of being the best."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._results.estimate import Estimate
from .value.decision import choices
from .value.outcome_tables import Outcomes
from .value.regression import sampling_error


def acceptability(y: Any, *, costs: Any = None, wtp: ArrayLike | None = None) -> Estimate:
    """Estimate each option's chance of having the greatest net benefit.

    The options lie on the last axis, and ties are shared. The interval is for the rows' sampling
    error. A single column is a difference, and gives the chances of its baseline and itself.

    Parameters
    ----------
    y, costs, wtp
        As in `evppi_from_runs`. An array of `wtp` gives the acceptability curves.

    Examples
    --------
    >>> import condquad as cq
    >>> cq.acceptability({"old": [5, 5, 5, 5], "new": [4, 6, 7, 9]}).mean
    array([0.25, 0.75])
    """
    return chances_of(Outcomes.read(y, costs, wtp))


def chances_of(outcomes: Outcomes) -> Estimate:
    (decision, y, _) = outcomes.differences
    error = sampling_error(outcomes.in_order)
    found = []
    for loadings in decision.loadings(len(y)):
        best = choices(loadings @ y.T)
        # An option that never won may yet have a chance of about one row in all.
        std = np.hypot(error(best.reshape(-1, len(y))), 1.5 / len(y))
        found.append([best.mean(axis=2), std.reshape(best.shape[:2])])
    by_option = list(np.moveaxis(np.concatenate(found, axis=1), 2, 0))
    names = outcomes.names
    estimate = decision.estimate(
        by_option, 1.0, outcomes.diagnostics({}), {"name": np.array(names, object)}
    )
    return replace(estimate, names=names, _range=(0.0, 1.0), _title="Chance of being best")
