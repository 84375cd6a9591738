"""`Posterior.apply`: reading the user's rule, and the view of its result."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from .._arrays.layout import Layout
from .._arrays.outputs import describe_outputs, read_outputs
from .._arrays.rowwise import mixes_rows
from .._checks.fit_view import View
from .._emulators.basis import MOST_APART
from .._measures.family import Family
from .._quadrature.applied import AppliedFit, KnownRule, UndefinedError
from .._quadrature.fit import Fit, JointFit
from .._quadrature.fitting import FitOptions, fit_runs
from .._types import Array

_MOST_NUMBERS = 2**22  # in the arguments of one call, since `Draws` can be long


class _Caller:
    """Calls g with its arguments in the declared forms, and checks what it returns."""

    def __init__(self, g: Callable[..., Any], results: Layout, family: Family, has_x: bool) -> None:
        self._g = g
        self._results = results
        self._family = family
        self._has_x = has_x
        self.outputs: Layout | None = None  # those of its first call

    def __call__(self, y: Array, latent: Array, theta: Array) -> Array:
        step = max(_MOST_NUMBERS // max(self._family.layout.numbers_per_run, 1), 1)
        parts = (slice(start, start + step) for start in range(0, max(len(y), 1), step))
        return np.vstack([self._call(y[rows], latent[rows], theta[rows]) for rows in parts])

    def _call(self, y: Array, latent: Array, theta: Array) -> Array:
        family = self._family
        x = family.layout.present(family.inputs(latent, theta)) if self._has_x else None
        where = family.theta.present(theta) if family.theta.dim else None
        try:
            with np.errstate(all="ignore"):  # as np.where computes both of its branches
                returned = self._g(self._results.present(y.copy()), x, where)
        except Exception as error:
            raise ValueError(
                f"g failed with {type(error).__name__}: {error}. It is called as g(y, x, theta), "
                "with many results of f and their inputs, in the forms that f has."
            ) from error
        values, layout = read_outputs(returned, len(y), "The result of g")
        self.outputs = self.outputs or layout
        if layout != self.outputs:
            raise ValueError(
                f"g returned {describe_outputs(self.outputs)}, and then "
                f"{describe_outputs(layout)}. It must always return the same outputs."
            )
        if not np.isfinite(values).all():
            row, column = np.argwhere(~np.isfinite(values))[0]
            raise UndefinedError(
                f"g returned {values[row, column]} for the result "
                f"{self._results.describe(y[row], 4)[:200]}. The model of f can stray a little "
                "beyond what f itself gives, so make g defined there, as with np.maximum(y, 0), or "
                "give f's bounds."
            )
        return values


def applied_view(view: View, g: Callable[..., Any]) -> View:
    """The view of g(f), under the same distribution."""
    if not callable(g):
        raise TypeError(f"g is {g!r}. Give a function g(y, x, theta) of f's results.")
    family = view.fit.family
    table = view.fit.table
    if not (isinstance(family, Family) and table.theta.size + table.x.size):
        raise TypeError(
            "apply needs a model of f over x or θ, and this fit has none. Apply g to the table "
            "itself, and repeat the call, which runs no f."
        )
    caller = _Caller(g, view.outputs, family, bool(table.x.size))
    y = table.y[:, view.columns]
    at_runs = caller(y, table.x, table.theta)
    assert caller.outputs is not None
    some = np.linspace(0, len(y) - 1, 7).astype(np.intp)
    trial = y[some], table.x[some], table.theta[some]
    if mixes_rows(lambda rows: caller(*(each[rows] for each in trial)), caller(*trial)):
        raise ValueError(
            "g gives a result one value alone and another among others. It gets many at once, so "
            "sum or take minima along the last axis, as in y.min(axis=1)."
        )
    source = view.fit.emulated
    fit: Fit
    if _needs_a_fit(source, view.columns):
        runs = replace(table, y=at_runs, known_noise=None)
        fit = fit_runs(runs, caller.outputs, family, FitOptions(space=source.space))
        fit = replace(fit, key=source.key, missing=source.missing)
    elif caller.outputs.dim > MOST_APART:
        raise ValueError(
            f"g returns {caller.outputs.dim:,} values a run, and the limit is {MOST_APART:,}. "
            "Return those that matter."
        )
    else:
        fit = AppliedFit.of(source, view.columns, KnownRule(caller, caller.outputs))
    other = fit.emulated.over(view.substituted) if view.substituted else None
    return View(fit, np.arange(fit.outputs.dim), fit.outputs, view.theta, view.substituted, other)


def _needs_a_fit(source: JointFit, columns: Any) -> bool:
    """g must see noise and all, which only the runs themselves show as it is.

    Rows with a stated std are means, whose scatter is no part of a run.
    """
    is_noisy = source.noise_model.is_random[columns].any() and source.runs.known_noise is None
    return bool(is_noisy or not source.terms.scale[columns].any())
