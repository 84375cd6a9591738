"""The posterior predictive distribution: f, the model's misfit, and a new observation's error."""

from dataclasses import replace

import numpy as np

from .._types import Array
from .._uncertainty.intervals import LEVELS, RADII
from .._uncertainty.paths import PATHS, root_mean_square, with_std
from .._uncertainty.sources import Source
from .._uncertainty.uncertain import Uncertain
from .error_model import ErrorForm, ErrorModel, base_stds, decorrelator, growth, smooth_basis
from .records import Record
from .surrogate import Surrogate


def predictive_draws(
    surrogate: Surrogate, model: ErrorModel | None, scores: Array, with_noise: bool
) -> Array:
    """One draw of every output, (n, outputs), for each draw `scores` of the posterior."""
    rng = np.random.default_rng(0)
    points = surrogate.points(scores)
    means = surrogate.mean(points)
    emulator, noise, independent = surrogate.errors
    values = means + surrogate.leverage(points)[:, None] * (
        rng.standard_normal((len(scores), len(emulator))) @ emulator
    )
    if with_noise:
        values += rng.standard_normal((len(scores), len(noise))) @ noise
        values += rng.standard_normal(values.shape) * independent
    for record, form in zip(model.data.records, model.forms, strict=True) if model else ():
        assert model is not None
        stds = _stds(model, record, form, means[:, record.outputs].mean(axis=0))
        if form.misfit:
            misses = model.data.values[record.rows] - means[:, record.outputs[record.at]]
            misses /= model.stds[record.rows]
            values[:, record.outputs] += stds * _misfit(record, form, misses, rng)
        if with_noise:
            values[:, record.outputs] += stds * _unit_errors(record, form, len(scores), rng)
    return np.asarray(np.clip(values, *natural_bounds(surrogate, model)))


def natural_bounds(surrogate: Surrogate, model: ErrorModel | None) -> Array:
    """The stated bounds, (2, outputs), with a floor of zero where no run or datum is negative."""
    bounds = surrogate.fit.bounds.copy()
    is_positive = surrogate.y.min(axis=0) >= 0
    for record in model.data.records if model else ():
        assert model is not None
        if model.data.values[record.rows].min() < 0:
            is_positive[record.outputs] = False
    bounds[0, is_positive & (bounds[0] < 0)] = 0
    return bounds


def _stds(model: ErrorModel, record: Record, form: ErrorForm, values: Array) -> Array:
    """The std of an error at each output of the record. A given one is interpolated over gaps."""
    order = np.argsort(record.at)
    given = base_stds(model.data, record)[order]
    base = np.interp(np.arange(len(record.outputs)), record.at[order], given)
    return np.asarray(
        form.scale * base * growth(values, model.fitted[record.rows], form.proportion)
    )


def _misfit(record: Record, form: ErrorForm, misses: Array, rng: np.random.Generator) -> Array:
    """Draws of the smooth misfit, (n, outputs), given each draw's standardised `misses`.

    Beyond the observations it returns to its prior, which random Fourier features supply.
    """
    assert record.positions is not None
    basis = smooth_basis(record, form.length)
    whiten = decorrelator(record, form.correlation)
    design = whiten @ (form.misfit * basis[:, record.at]).T
    covariance = np.linalg.inv(np.eye(len(basis)) + design.T @ design)
    coefficients = (whiten @ misses.T).T @ design @ covariance
    coefficients += rng.standard_normal(coefficients.shape) @ np.linalg.cholesky(covariance).T
    rates = rng.normal(size=(len(misses), 1)) / (form.length * np.ptp(record.positions[record.at]))
    waves = np.cos(rates * record.positions + rng.uniform(0, 2 * np.pi, rates.shape))
    amplitudes = rng.rayleigh(size=rates.shape) * np.sqrt(np.maximum(1 - (basis**2).sum(axis=0), 0))
    return np.asarray(form.misfit * (coefficients @ basis + amplitudes * waves))


def _unit_errors(record: Record, form: ErrorForm, count: int, rng: np.random.Generator) -> Array:
    """Draws of a new record's errors at unit variance, (count, outputs), with their correlation."""
    errors = rng.standard_normal((count, len(record.outputs)))
    if record.covariance is not None:
        first = np.unique(record.at, return_index=True)[1]
        root = np.linalg.cholesky(record.covariance[np.ix_(first, first)])
        at = record.at[first]
        errors[:, at] = errors[:, at] @ (root / np.linalg.norm(root, axis=1, keepdims=True)).T
    elif record.positions is not None and form.correlation:
        order = np.argsort(record.positions)
        links = form.correlation ** np.diff(record.positions[order])
        for before, column, link in zip(order, order[1:], links, strict=False):
            errors[:, column] = link * errors[:, before] + np.sqrt(1 - link**2) * errors[:, column]
    return errors


def as_uncertain(draws: Array, bounds: Array, key: int) -> Uncertain:
    """The draws' mean, with intervals that are their quantiles and paths that are some of them."""
    mean = draws.mean(axis=0)
    deviations = draws - mean
    std = root_mean_square(deviations)
    # Levels that the draws are too few for continue from the last one that they resolve.
    last = np.flatnonzero(len(draws) * (1 - LEVELS) >= 8)[-1]
    tails = (1 - LEVELS[np.minimum(np.arange(len(LEVELS)), last)]) / 2
    ends = np.array([-np.quantile(deviations, tails, 0), np.quantile(deviations, 1 - tails, 0)])
    ends *= np.maximum(RADII / RADII[last], 1)[:, None]
    paths = with_std(deviations[:PATHS], std)
    value = Uncertain.of_source(mean, std, key, Source.POSTERIOR, lambda block: paths[block])
    return replace(value, quantiles=np.maximum(ends, 0) / np.where(std > 0, std, 1)).within(*bounds)
