"""The chance that a run gives no result, as a function of θ."""

import numpy as np

from .._arrays.outputs import unnamed_outputs
from .._checks.fit_view import View
from .._errors import NoAnswerError
from .._measures.sobol import sobol_scores
from .._quadrature.random_function import RandomFunction
from .._threads import one_thread
from .._types import Array
from .._uncertainty.sources import Source, key_of
from .._uncertainty.uncertain import Uncertain
from .outcome import statistic_of

_NODES = 1024  # of x, at each θ


def failure_rate(view: View) -> RandomFunction:
    if (region := view.fit.missing) is None:
        raise NoAnswerError(
            "No region was found in which runs fail: fewer than three did, or they fail at random. "
            "The diagnostics give their number, and Study.failed lists them."
        )
    scores = sobol_scores(view.fit.runs.x.shape[1], 0, _NODES, 0)

    @one_thread()
    def direct(theta: Array) -> Uncertain:
        rows = np.arange(len(theta)).repeat(_NODES)
        nodes = view.targets.target(theta).nodes(rows, np.tile(scores, (len(theta), 1)))
        paths = region.sample_paths(nodes).reshape(len(theta), _NODES, -1).mean(axis=1).T
        mean = paths.mean(axis=0)
        # No classifier can tell a rate of one run in them all from none.
        floor = np.full(len(theta), 1 / len(view.fit.table))
        loadings = np.vstack([(paths - mean) / np.sqrt(len(paths) - 1), floor])
        key = key_of(view.fit.key, "failures")
        return Uncertain.linear(mean, loadings, key, Source.MODEL)[:, None]

    bounds = np.array([[0.0], [1.0]])
    return statistic_of(view.expectation, "Failure rate", direct, unnamed_outputs(()), bounds)
