"""The marginal likelihood by thermodynamic integration."""

import numpy as np
from numpy.typing import ArrayLike
from scipy import special, stats

from .._arrays.columns import check_same_order
from .._arrays.layout import NO_THETA, Layout
from .._arrays.reading import as_floats, check_finite
from .._emulators.data import Data
from .._errors import warn
from .._estimates.estimate import Estimate
from .._measures.family import Family, check_width
from .._quadrature.fitting import FitOptions, check_size, fit_runs
from .._quadrature.two_stage.common_seeds import shared_loadings
from .._quadrature.two_stage.stein import WhitenedDraws, integrate_draws, score_mismatch
from .._types import Array
from .._uncertainty.chains import autocorrelation_times
from .._uncertainty.intervals import half_width
from .._uncertainty.sources import Source, key_of
from .._uncertainty.uncertain import Uncertain

_FEWEST_DRAWS = 8
_MOST_ENTRIES = 10**8
_MOST_DIVERGENCE = 6.0  # that of two normals whose means lie 2.4 standard deviations apart
_FINITE = "Every draw needs finite values."


def log_evidence(
    temperatures: ArrayLike,
    log_likelihood: ArrayLike,
    *,
    draws: ArrayLike | None = None,
    score: ArrayLike | None = None,
) -> Estimate:
    """Estimate ∫₀¹ E_t[log likelihood] dt from draws of the power posteriors π_t.

    Parameters
    ----------
    temperatures : (T,) array
        From 0 to 1, both included, in any order. ``np.linspace(0, 1, T) ** 5`` works well.
    log_likelihood : (T, N) array
        Untempered, at N draws for each temperature, in the order drawn.
    draws, score : (T, N, d) arrays, optional
        The draws, and the gradient of log π_t at each. Together they cut the error sharply.
        Map bounded parameters to the real line first.
    """
    check_same_order({"temperatures": temperatures, "log_likelihood": log_likelihood})
    t = as_floats(temperatures, "temperatures")
    values = as_floats(log_likelihood, "log_likelihood")
    if t.ndim != 1 or values.ndim != 2 or len(values) != len(t) or values.shape[1] < _FEWEST_DRAWS:
        raise ValueError(
            f"temperatures has shape {t.shape} and log_likelihood {values.shape}. Give (T,) and "
            f"(T, N), with at least {_FEWEST_DRAWS} draws at each temperature."
        )
    if len(np.unique(t)) < max(len(t), 4) or t.min() != 0 or t.max() != 1:
        raise ValueError(
            "temperatures must be 4 or more distinct values from 0 to 1, both ends included."
        )
    check_finite(values, "log_likelihood", _FINITE)
    check_size(values.size, 1)
    order = np.argsort(t)
    t = t[order]
    values = values[order]
    if draws is None and score is None:
        return _bracketed(t, values, _reweighted(t, values))
    if draws is None or score is None:
        raise TypeError("draws and score go together. Give both, or neither.")
    x = np.atleast_3d(as_floats(draws, "draws"))
    gradient = np.atleast_3d(as_floats(score, "score"))
    if x.shape != gradient.shape or x.shape[:-1] != values.shape:
        raise ValueError(
            f"draws has shape {x.shape} and score {gradient.shape}. Give both as (T, N, d) for "
            f"(T, N) = {values.shape}."
        )
    check_finite(x, "draws", _FINITE)
    check_finite(gradient, "score", _FINITE)
    check_width(x.shape[2], "draws")
    return _bracketed(t, values, _with_scores(t, values, x[order], gradient[order]))


def _bracketed(t: Array, values: Array, value: Uncertain) -> Estimate:
    """Widened where neighbouring power posteriors share almost no mass.

    E_t rises with t, so over any gap its integral lies between the two Riemann sums. They differ
    by the Jeffreys divergence between the gap's ends.
    """
    gaps = np.diff(t)
    means = values.mean(axis=1)
    divergence = gaps * np.diff(means)
    if not (unbridged := divergence[divergence > _MOST_DIVERGENCE].sum()):
        return Estimate._of(value)
    widest = int(divergence.argmax())
    warn(
        f"The temperatures {t[widest]:.3g} and {t[widest + 1]:.3g} are too far apart for their "
        "draws to overlap, so the interval is wide. Add temperatures between them."
    )
    times = autocorrelation_times(list(values[..., None]))[:, 0]
    slack = half_width(0.999) * values.std(axis=1, ddof=1) * np.sqrt(times / values.shape[1])
    low = gaps @ (means - slack)[:-1]
    high = gaps @ (means + slack)[1:]
    std = np.hypot(value.std, unbridged / half_width(0.95))
    return Estimate._of(value.with_scale(std).within(low, high))


def _reweighted(t: Array, values: Array) -> Uncertain:
    """Estimate E_t at every t by reweighting all the draws, and integrate that exactly.

    This is the multistate bridge estimator.
    """
    if len(t) * values.size > _MOST_ENTRIES:
        raise ValueError(
            f"log_likelihood is too large: T²·N may be up to {_MOST_ENTRIES:,}. Thin the chains."
        )
    offset = values[-1].mean()
    size = values.shape[1]
    tempered = np.outer(t, values - offset)
    stones = special.logsumexp(np.diff(t)[:, None] * (values[:-1] - offset), axis=1) - np.log(size)
    log_z = np.r_[0, np.cumsum(stones)]
    for _ in range(200):  # Newton's method on a convex function, in steps of bounded length
        shares = special.softmax(tempered - log_z[:, None], axis=0)
        totals = shares.sum(axis=1)
        curvature = (np.diag(totals + 1e-10) - shares @ shares.T)[1:, 1:]
        step = np.linalg.solve(curvature, totals[1:] - size)
        log_z[1:] += step / max(1, np.abs(np.diff(step, prepend=0)).max())
        if np.abs(step).max() < 1e-8:
            break
    else:
        raise ValueError(
            "The draws at neighbouring temperatures do not overlap at all. Add temperatures."
        )
    last = np.linalg.solve(curvature, np.eye(len(t) - 1)[-1])
    influence = (last @ shares[1:]).reshape(values.shape)
    times = autocorrelation_times(list(influence[..., None]))[:, 0]
    variance = size * influence.var(axis=1, ddof=1) * times * (1 + 6 * times / size)
    total = variance.sum()
    groups = list(np.arange(values.size).reshape(values.shape))
    shared = shared_loadings(groups, influence.reshape(-1, 1), float(times.mean()))
    if shared is not None:
        total = max(total, np.sum((shared[..., 0] @ np.sqrt(variance)) ** 2))
    return _from_draws(offset + log_z[-1], np.sqrt(total), values)


def _with_scores(t: Array, values: Array, x: Array, score: Array) -> Uncertain:
    """Control functionals at each temperature, then Bayesian quadrature over log(t + t₀).

    E_t approaches its value at 1 like 1 / (t + t₀), so in that variable the integrand is
    bounded and smooth.
    """
    groups = list(np.arange(values.size).reshape(values.shape))
    x = x.reshape(values.size, -1)
    score = score.reshape(values.size, -1)
    if message := score_mismatch(x, score, groups, Layout.unnamed("draws", x.shape[1]).names):
        warn(message)
        return _reweighted(t, values)
    centre = values.mean(axis=1)
    scale = values.std(axis=1)
    if not scale.all():
        raise ValueError(
            f"log_likelihood is constant at temperature {t[scale.argmin()]:g}. Check that the "
            f"sampler has moved."
        )
    standard = (values - centre[:, None]) / scale[:, None]
    draws = WhitenedDraws.on_each_scale(x, score, groups)
    first = integrate_draws(np.arange(len(t), dtype=float)[:, None], draws, standard.reshape(-1, 1))
    mean = centre + scale * first.estimate[:, 0]
    std = scale * np.sqrt(first.variance[:, 0])
    shifted = t + min(max(mean[-1] - mean[0], scale[0]) / scale[0] ** 2, 10)
    nodes = np.log(shifted)[:, None]
    family = Family(stats.uniform(nodes.min(), np.ptp(nodes)), NO_THETA, nodes[:1, :0])
    y = ((mean - mean[-1]) * shifted)[:, None]
    noise = ((std * shifted) ** 2)[:, None]
    runs = Data(nodes[:, :0], nodes, y, *family.at_distinct(nodes[:, :0]), known_noise=noise)
    fitted = fit_runs(runs, Layout.unnamed("y", None), family, FitOptions("joint"))
    average = fitted.expectation.predict(nodes[:1, :0])[0, 0]
    # The control functionals' errors lean the same way at neighbouring temperatures.
    common = np.trapezoid(scale * first.loadings[0, :, 0], t)
    error = np.hypot(np.ptp(nodes) * average.std, common)
    return _from_draws(mean[-1] + np.ptp(nodes) * average.mean, error, values)


def _from_draws(mean: Array, std: Array, values: Array) -> Uncertain:
    return Uncertain.independent(mean, std, key_of(values), Source.ROWS)
