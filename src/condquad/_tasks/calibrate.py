"""Fitting a simulator to data."""

import os
from collections.abc import Callable
from contextlib import closing
from functools import partial
from typing import Any, Unpack

from .._arrays.layout import Layout
from .._arrays.na_values import NaValues
from .._errors import NoAnswerError
from .._estimates.estimate import Estimate
from .._inverse.calibration import Calibration
from .._inverse.inference import Evidence, Inference
from .._inverse.likelihoods import CheckedLikelihood
from .._inverse.observations import Observations
from .._measures.sobol import sobol_scores
from .._progress import shows_progress
from .._quadrature.fit import JointFit
from .._quadrature.functional import Functional
from .._results.posterior import Posterior
from .._study import binding
from .._study.plan import Plan, Problem
from .._study.stopping import Question
from .._study.store import Store
from .._types import Array, Distribution
from .options import Options, finished_study


@shows_progress
def calibrate(
    f: Callable[..., Any],
    x_dist: Distribution,
    *,
    observed: Any = None,
    noise: Any = None,
    log_likelihood: Callable[[Any, Any], Any] | None = None,
    budget: int,
    **options: Unpack[Options],
) -> Calibration:
    """Estimate the posterior of x, given observations of f(x).

    Parameters
    ----------
    f : callable
        ``f(x)``, in the forms of `parametric`.
    x_dist : distribution
        The prior.
    observed : float, array, Series or dict
        With the shape, or the names, of one run's result, and NaN where nothing was measured.
        Replicates go along a further first axis.
    noise : float, array, multivariate normal or dict by output, optional
        The standard deviation of an observation, or ``stats.multivariate_normal(cov=C)`` for a
        known covariance. By default, that of each output is learned.
    log_likelihood : callable, optional
        In place of `observed`: ``log_likelihood(y, x)``, a cheap function of n results and their
        inputs. If f is itself a log likelihood, give ``lambda y, x: y``. A result of −inf is
        passed to it, and is no failure.
    budget, **options
        As in `parametric`. `tol` applies to the log evidence, and `na_values` also to `observed`.

    Returns
    -------
    Calibration

    Notes
    -----
    Along a curve of ten observations or more, the errors may be serial, may grow with the value,
    and may hold a smooth misfit of the model. All three are learned, unless a covariance is given.

    The likelihood is averaged over the emulator's error, and over any noise of f's own, so with
    too few runs the posterior is wider. Runs go where that widened posterior is least sure of f.

    References
    ----------
    Kennedy and O'Hagan, "Bayesian calibration of computer models", JRSS B 63 (2001).

    Examples
    --------
    >>> import numpy as np, condquad as cq
    >>> from scipy import stats
    >>> fit = cq.calibrate(np.exp, stats.norm(), observed=2.0, noise=0.01, budget=20, rng=0)
    >>> round(float(fit.sample(1000, rng=0).mean()), 2)
    0.69
    """
    evidence = _read_evidence(
        observed, noise, log_likelihood, NaValues.read(options.get("na_values"))
    )
    if options.get("method") == "two-stage":
        raise ValueError('method="two-stage" does not apply to a calibration. Leave it out.')
    if isinstance(path := options.get("store"), str | os.PathLike) and os.path.isfile(path):  # noqa: PTH113
        with closing(Store(path, create=False)) as store:
            binding.change_prior(Problem.read(x_dist, None), store)
    question = partial(_question, evidence)
    with finished_study(f, x_dist, None, budget, options, question) as (posterior, _):
        return Calibration(posterior, evidence, x_dist)


def _read_evidence(observed: Any, noise: Any, log_likelihood: Any, na_values: NaValues) -> Evidence:
    if (observed is None) == (log_likelihood is None):
        raise TypeError("Give either observed, with its noise, or log_likelihood, and not both.")
    if log_likelihood is None:
        return Evidence(Observations.read(observed, noise, na_values), None)
    if noise is not None or not callable(log_likelihood):
        raise TypeError("log_likelihood must be a function of (y, x), and then noise has no use.")
    return Evidence(None, log_likelihood)


def _question(evidence: Evidence, plan: Plan) -> Question:
    prior = plan.problem.typical_measure
    if not (prior.free & ~prior.hidden).any():
        raise ValueError("x_dist has no input that varies, so there is nothing to calibrate.")

    def log_evidence(posterior: Posterior) -> Estimate:
        return Calibration(posterior, evidence, plan.problem.x_dist).log_evidence

    def check(y: Array, outputs: Layout) -> None:
        if evidence.observations:
            evidence.observations.matched(outputs)
        elif evidence.log_likelihood:  # for its shape, any x will do
            x = prior.values(sobol_scores(prior.dim, 0, len(y), 0))
            function = CheckedLikelihood(evidence.log_likelihood, outputs, plan.problem.family)
            function(y, x, x[:, :0], predicted=True)

    def steer(fit: JointFit, seed: int) -> list[Functional]:
        try:
            return [Inference(fit, evidence, seed).aim()] if fit.emulators else []
        except NoAnswerError:  # every run so far is ruled out, so they go on being spread evenly
            return []

    return Question(
        log_evidence,
        check=check,
        aimed=True,
        steer=steer,
        keeps_infinity=evidence.log_likelihood is not None,
        about_mean=False,
        evidence=evidence,
    )
