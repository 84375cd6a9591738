"""Each option's chance of being the best."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._arrays.na_values import GivenNaValues
from .._estimates.estimate import Estimate, Presentation
from .value.outcome_tables import Outcomes


def acceptability(
    y: Any, *, costs: Any = None, wtp: ArrayLike | None = None, na_values: GivenNaValues = None
) -> Estimate:
    """Estimate each option's chance of having the greatest net benefit.

    The options lie on the last axis, and ties are shared. The interval is for the rows' sampling
    error. A single column is a difference, and gives the chances of its baseline and itself.

    Parameters
    ----------
    y, costs, wtp, na_values
        As in `evppi_from_runs`. An array of `wtp` gives the acceptability curves.

    Examples
    --------
    >>> import condquad as cq
    >>> cq.acceptability({"old": [5, 5, 5, 5], "new": [4, 6, 7, 9]}).mean
    array([0.25, 0.75])
    """
    outcomes = Outcomes.read(y, costs, wtp, na_values)
    decision, _, _ = outcomes.differences
    whole = outcomes.chances()
    names = outcomes.names
    by_option = [whole[:, option] for option in range(len(names))]
    value, labels = decision.by_price(by_option, {"name": np.array(names, object)})
    shown = Presentation(labels, title="Chance of being best")
    return Estimate._of(value.within(0.0, 1.0), outcomes.diagnostics({}), names, shown)
