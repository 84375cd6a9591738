"""Shares of the variance of f that each input explains."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Unpack

import numpy as np

from .._arrays.layout import Layout
from .._arrays.outputs import describe_outputs
from .._emulators.basis import MOST_APART
from .._measures.conditional import Conditional
from .._measures.measure import Measure
from .._measures.sobol import sobol_scores
from .._results.estimate import Estimate
from .._results.posterior import Posterior
from .._study.stopping import Question
from .._types import Array, Distribution
from .._uncertainty.arithmetic import add
from .._uncertainty.replicates import replicate_error
from .._uncertainty.sources import Source, key_of
from .._uncertainty.uncertain import Uncertain
from .options import Options, over_all_inputs, run_study

# Enough of each that their error is small beside the model's.
_REPLICATES = 8
_ROWS = 2048
_JOINT_POINTS = 1600
# An effect worth about this many runs of left-out error can pass for noise, and be dismissed.
_RUNS_TO_NOTICE = 16
_ROUNDING = 64  # units in the last place that a short calculation can lose


@dataclass(frozen=True, eq=False)
class SobolIndices:
    """Each is an Estimate of shape (d,), or (k, d) for k outputs, indexed by name too.

    Attributes
    ----------
    first_order : Estimate
        The share of the variance that an input explains alone.
    total_order : Estimate
        The share that involves it, interactions included.
    """

    first_order: Estimate
    total_order: Estimate


def sobol_indices(
    f: Callable[..., Any], x_dist: Distribution, *, budget: int, **options: Unpack[Options]
) -> SobolIndices:
    """Estimate first-order and total Sobol indices from one set of runs.

    Parameters
    ----------
    f : callable
        ``f(x)``. If it is noisy, the indices are those of its mean at each x.
    x_dist : distribution
        Of independent inputs.
    budget : int
        The most runs of f.
    **options
        Those of `parametric`. `tol` applies to every index.

    Examples
    --------
    >>> import condquad as cq
    >>> from scipy import stats
    >>> indices = cq.sobol_indices(lambda x: x @ [1, 2], [stats.norm()] * 2, budget=32, rng=0)
    >>> indices.first_order.mean.round(2)
    array([0.2, 0.8])
    """
    joint = over_all_inputs(x_dist, options)
    if joint.correlated.any():
        raise ValueError(
            "x_dist has correlated inputs, among which the variance has no unique split. Write f "
            "in terms of independent inputs."
        )
    question = Question(
        lambda posterior: _indices(posterior, joint), conditional=True, check=_check
    )
    both = run_study(f, x_dist, None, budget, options, question)
    return SobolIndices(both[0], both[1])


def _check(_: Array, outputs: Layout) -> None:
    if outputs.nested or outputs.dim > MOST_APART:
        raise ValueError(
            f"f returns {describe_outputs(outputs)}, but sobol_indices takes up to {MOST_APART:,} "
            "numbers a run. Return those that matter, as (n, k) or a dict of (n,)."
        )


def _indices(posterior: Posterior, joint: Measure) -> Estimate:
    fit = posterior._fit
    outputs = fit.outputs
    y = fit.runs.y
    if (np.ptp(y, axis=0) <= _ROUNDING * np.spacing(np.abs(y).max(axis=0))).any():
        raise ValueError(
            "f is constant on the runs, but for rounding, so it has no variance to share out. "
            "Check f, or subtract its constant part."
        )
    fitted = fit.emulated.given_inputs(Conditional(joint, np.arange(joint.dim)))

    def design(rows: int, seed: int) -> Array:
        """Samples A and B, then A with each input in turn taken from B."""
        a, b = map(joint.values, np.hsplit(sobol_scores(2 * joint.dim, 0, rows, seed), 2))
        return np.vstack([a, b, *(np.where(axis, b, a) for axis in np.eye(joint.dim, dtype=bool))])

    def shares(values: Array) -> Array:
        standard = (values - values.mean(axis=0)) / fit.terms.scale
        a, b, *mixed = standard.reshape(joint.dim + 2, -1, outputs.dim)
        changes = np.array(mixed) - a
        variances = [(b * changes).mean(axis=1), (changes**2).mean(axis=1) / 2]
        return np.asarray(variances / np.vstack([a, b]).var(axis=0)).swapaxes(1, 2)

    few = design(max(_JOINT_POINTS // (joint.dim + 2), 16), 0)
    value = fitted.predict(few)
    unshifted = shares(value.mean)
    zero = np.zeros(unshifted.shape)
    inner = value.through(
        zero, lambda paths: np.array([shares(value.mean + p) for p in paths]) - unshifted
    )
    rows = _ROWS
    while True:  # until sampling the model adds little to its own error, or costs too much
        replicates = np.array([shares(fitted.mean(design(rows, s))) for s in range(_REPLICATES)])
        first, total = np.clip(replicates.mean(axis=0), 0, 1)
        mean = np.array([np.minimum(first, total), total])
        outer = replicate_error(mean, replicates, key_of(fit.key, "pick and freeze"))
        rows *= 4
        precise = (outer.std <= np.maximum(inner.std, 1e-4)).all()
        if precise or rows * (joint.dim + 2) * outputs.dim > 2**16:
            break
    unexplained = (fit.left_out_errors() ** 2).mean(axis=0)
    noticed = 0 if fit.exhaustive else min(_RUNS_TO_NOTICE / len(fit.runs), 1)
    faint = zero + unexplained[:, None] * noticed
    hidden = Uncertain.independent(zero, faint, key_of(fit.key, "faint effects"), Source.MODEL)
    shape = (2, joint.dim) if outputs.form == "scalar" else zero.shape
    indices = add(add(inner, outer), hidden).reshape(shape).within(0.0, 1.0)
    return Estimate._of(indices, posterior.diagnostics, joint.layout.names)
