"""The diagnostics of each output: its model, its noise, and the inputs that matter."""

from collections.abc import Callable

import numpy as np

from .._emulators.trend import CONSTANT, Basis, Trend, select_terms
from .._estimates.diagnostics import OutputDiagnostics
from .._kernels.warp import Warp, apply_warps
from .._quadrature.expectation import Expectation
from .._quadrature.theta_range import ThetaRange, typical_rows
from .._types import Array
from .._uncertainty.uncertain import Uncertain
from .fit_view import View

_POINTS = 64  # values of θ at which I and its error are looked up


def typical_theta(within: ThetaRange) -> Array:
    return typical_rows(within.seen, _POINTS * min(within.layout.dim, 2))


def find_outputs(view: View, theta: Array, value: Uncertain) -> dict[str, OutputDiagnostics]:
    """`value` is I at these θ."""
    fit = view.answering
    terms = fit.terms.select(view.columns)
    summaries = fit.summaries
    models = np.full(terms.count + 1, "a constant" if summaries else fit.description, object)
    skipped = np.full(terms.count + 1, {}, object)
    for chosen, summary in zip(terms.sets, summaries, strict=False):
        models[chosen] = summary.model
        skipped[chosen] = summary.skipped
    models[-1] = "a constant"
    first_term = terms.own_term.copy()
    texts = models[first_term]
    for basis in terms.bases:
        first_term[basis.columns] = basis.terms[0]
        size = len(basis.terms) - 1
        first = models[basis.terms[0]]
        texts[basis.columns] = f"a basis of {size} term(s), of which the first has {first}"
    noise, left_out = (each[view.columns] for each in fit.noise_and_left_out_error())
    inputs = max((len(summary.relevance) for summary in summaries), default=0)
    relevance = terms.gathered(dict(enumerate(s.relevance for s in summaries)), inputs)
    names = fit.runs.measure.layout.names[:inputs] + view.theta.names
    of_x = terms.expand(relevance, 2)
    # Rounding is all that is left where x does nothing.
    of_x /= np.maximum(of_x.sum(axis=0) + np.maximum(noise, left_out) ** 2, 1e-20)
    shares = np.vstack([of_x, _theta_relevance(view.expectation, theta, value)]).T.tolist()
    columns = (terms.scale * noise, terms.scale * left_out, 1 - left_out**2)
    figures = np.array(columns).T.tolist()
    each = zip(texts, shares, figures, terms.scale, skipped[first_term], strict=True)
    return {
        name: OutputDiagnostics(
            text,
            dict(zip(names, share, strict=True)) if scale else {},
            figure[0],
            figure[1],
            figure[2],
            untried,
        )
        for name, (text, share, figure, scale, untried) in zip(
            view.outputs.names, each, strict=True
        )
    }


def _theta_relevance(function: Expectation, theta: Array, value: Uncertain) -> Array:
    """The share, (d, k), of the variance of I, its error included, that each θ disturbs."""
    scale = np.where(function.terms.scale > 0, function.terms.scale, 1)
    centre = value.mean.mean(axis=0)
    mean = (value.mean - centre) / scale
    spread = mean.var(axis=0)
    total = spread + np.mean(np.minimum(value.std / scale, 1e50) ** 2, axis=0) + 1e-20
    if theta.shape[1] < 2:
        return np.tile(spread / total, (theta.shape[1], 1))

    def standardised(points: Array) -> Array:
        return np.asarray((function.mean(points) - centre) / scale)

    # A new combination of θ may have no distribution, so a polynomial then stands in for I.
    evaluate = _polynomial(theta, mean) if function.range.costly else standardised
    others = np.roll(theta, 1, axis=0)
    fitted = evaluate(theta)
    swaps = (np.where(axis, others, theta) for axis in np.eye(theta.shape[1], dtype=bool))
    changes = np.array([np.mean((evaluate(swapped) - fitted) ** 2, axis=0) for swapped in swaps])
    return np.asarray(changes / (changes.sum(axis=0) + 1e-300) * spread / total)


def _polynomial(theta: Array, values: Array) -> Callable[[Array], Array]:
    warps = [Warp.compressing(column) for column in theta.T]
    points = apply_warps(warps, theta)
    none = np.zeros(theta.shape[1], bool)
    basis = Basis(points, ~none, none)
    terms = select_terms(basis, points, values[:, :: values.shape[1] // 16 + 1], 24).terms
    trend = Trend(basis, terms) if terms else CONSTANT
    slopes = np.linalg.lstsq(trend(points).T, values)[0]
    return lambda at: trend(apply_warps(warps, at)).T @ slopes
