"""One expectation."""

from collections.abc import Callable
from typing import Any, Unpack

from .._estimates.estimate import Estimate
from .._progress import shows_progress
from .._study.stopping import Question
from .._types import Distribution
from .options import Options, finished_study


@shows_progress
def integrate(
    f: Callable[..., Any], x_dist: Distribution, *, budget: int, **options: Unpack[Options]
) -> Estimate:
    """Estimate E[f(X)] with X ~ x_dist.

    Parameters
    ----------
    f : callable
        ``f(x)``, with x and the result in the forms that `parametric` describes.
    x_dist : distribution
    budget : int
        The most runs of f.
    **options
        Those of `parametric`.

    Examples
    --------
    >>> import numpy as np, condquad as cq
    >>> from scipy import stats
    >>> round(cq.integrate(np.cos, stats.norm(), budget=32, rng=0).mean, 4)
    0.6065
    """
    question = Question(lambda posterior: posterior(), by_output=True)
    with finished_study(f, x_dist, None, budget, options, question) as (posterior, _):
        return posterior()._detached()
