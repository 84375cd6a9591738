"""Averaging over the form of the errors of observation.

With f linearised in the posterior, every form on a grid has a normal posterior of x and an
evidence in closed form. Their average is then represented by the one form whose posterior is
nearest to it, in Kullback–Leibler divergence, so that sampling needs a single likelihood.
"""

from collections.abc import Iterator
from dataclasses import replace
from itertools import product
from typing import NamedTuple

import numpy as np
from scipy import linalg, special

from .._types import Array
from .error_model import ErrorForm, ErrorModel, base_stds, decorrelator, growth, smooth_basis
from .likelihoods import LOG_NOISE, noise_grid
from .records import Matched, Record

# Values of each parameter with their prior masses, which favour white errors.
_CORRELATIONS = {0.0: 0.72} | dict.fromkeys([0.3, 0.5, 0.65, 0.76, 0.84, 0.9, 0.95, 0.98], 0.035)
_PROPORTIONS = {0.0: 0.6} | dict.fromkeys([0.5, 0.8, 0.93, 0.985], 0.1)
_MISFITS = {0.6: 0.03, 1.2: 0.06, 2.5: 0.045, 6.0: 0.015, 20.0: 0.005, 100.0: 0.005}  # a length
_LENGTHS = (1 / 20, 1 / 8)
# That a given noise is too small, by a factor that is log-uniform between these.
_PRIOR_OF_UNDERSTATED_NOISE = 0.03
_LOG_EXCESS = (0.1, 12.0)
_MOST_ERRORS = 24  # directions of the emulator's error


class Linearised(NamedTuple):
    """f at the k observations is about `fitted` + (scores − `centre`) @ `slopes`."""

    centre: Array
    fitted: Array
    slopes: Array  # (d, k)
    errors: Array  # (r, k): a factor of the covariance of the emulator's error and of f's noise
    independent: Array  # (k,): the std of the rest of those


class ErrorEvidence(NamedTuple):
    """What one record's errors are like: each parameter's chance of counting, and its size then."""

    chances: ErrorForm
    sizes: ErrorForm


class Learned(NamedTuple):
    model: ErrorModel
    findings: list[ErrorEvidence]
    log_ratio: float  # of the evidence over all forms to that of the chosen ones


class _Posteriors(NamedTuple):
    """The normal posterior of x, and the evidence, under each of H forms."""

    forms: Array  # (H, 5), as in ErrorForm
    log_priors: Array
    log_evidences: Array
    means: Array  # (H, d)
    variances: Array


def has_choices(data: Matched) -> bool:
    """Whether anything is left to learn but a scale, which the likelihood itself integrates out."""
    return any(
        record.covariance is None and (record.positions is not None or data.noise is not None)
        for record in data.records
    )


def learn_errors(data: Matched, linear: Linearised) -> Learned:
    """Each record in turn, with what the others say of x as its prior."""
    errors = linear.errors
    if len(errors) > _MOST_ERRORS:
        units = ErrorModel.white(data).stds
        errors = (
            np.linalg.eigh((errors / units) @ (errors / units).T)[1][:, -_MOST_ERRORS:].T @ errors
        )
    linear = linear._replace(errors=errors)
    forms = [ErrorForm()] * len(data.records)
    if data.noise is None:
        misses = (data.values - linear.fitted) / ErrorModel.white(data).stds
        scales = (np.sqrt(np.mean(misses[record.rows] ** 2)) for record in data.records)
        forms = [ErrorForm(scale=max(scale, np.exp(LOG_NOISE[0]))) for scale in scales]
    model = ErrorModel(data, forms, linear.fitted)
    findings, log_ratio = [], 0.0
    # Data that lie far out in the prior are no sign of larger errors, so the prior follows them.
    prior = np.c_[np.eye(len(linear.centre)), linear.centre - np.clip(linear.centre, -2, 2)]
    informations = [_information(model, linear, record) for record in data.records]
    for number, record in enumerate(data.records):
        if record.covariance is not None:
            findings.append(ErrorEvidence(ErrorForm(0, 0, 0, 0, 0), ErrorForm()))
            continue
        others = sum(informations) - informations[number] + prior
        root: Array = np.linalg.inv(np.linalg.cholesky(others[:, :-1]))
        each = _posteriors(data, record, linear, root.T @ root @ others[:, -1], root)
        if data.noise is not None:
            each = _with_one_verdict_on_the_noise(each)
        weights = special.softmax(each.log_priors + each.log_evidences)
        best = _nearest(each, weights)
        forms[number] = ErrorForm(*each.forms[best].tolist())
        model = replace(model, forms=forms)
        informations[number] = _information(model, linear, record)
        findings.append(_finding(each.forms, weights))
        log_ratio += (
            special.logsumexp(each.log_priors + each.log_evidences) - each.log_evidences[best]
        )
    return Learned(model, findings, float(log_ratio))


def _with_one_verdict_on_the_noise(each: _Posteriors) -> _Posteriors:
    """Only the forms that keep a given noise, unless it is more likely than not to be too small."""
    as_given = each.forms[:, -1] == 1
    if special.softmax(each.log_priors + each.log_evidences) @ as_given < 0.5:
        return each
    kept = _Posteriors(*(values[as_given] for values in each))
    return kept._replace(log_priors=kept.log_priors - np.log1p(-_PRIOR_OF_UNDERSTATED_NOISE))


def _information(model: ErrorModel, linear: Linearised, record: Record) -> Array:
    """The precision that a record adds to x, beside that times its mean: (d, d + 1)."""
    target = model.data.values - linear.fitted + linear.centre @ linear.slopes
    rows = np.vstack([linear.slopes, target, linear.errors, model.misfit])
    stds = np.hypot(model.stds, linear.independent)
    white = (model.decorrelator[record.rows] @ (rows / stds).T).T
    signal, nuisance = np.split(white, [len(linear.centre) + 1])
    root = linalg.cholesky(np.eye(len(nuisance)) + nuisance @ nuisance.T, lower=True)
    explained = np.linalg.solve(root, nuisance @ signal.T)
    information = (signal @ signal.T - explained.T @ explained)[:-1]
    return np.asarray(information + 1e-12 * np.abs(information).max() * np.eye(*information.shape))


def _shapes(data: Matched, record: Record) -> Iterator[tuple[float, float, float]]:
    """Each ρ and b, with their prior mass. A given noise already says how the std varies."""
    is_curve = record.positions is not None
    correlations = _CORRELATIONS if is_curve else {0.0: 1.0}
    proportions = _PROPORTIONS if is_curve and data.noise is None else {0.0: 1.0}
    for (correlation, first), (proportion, second) in product(
        correlations.items(), proportions.items()
    ):
        yield correlation, proportion, first * second


def _posteriors(
    data: Matched, record: Record, linear: Linearised, mean: Array, root: Array
) -> _Posteriors:
    """The posterior under every form, for the prior x = `mean` + ξ @ `root`."""
    rows = record.rows
    fitted = linear.fitted[rows]
    slopes = linear.slopes[:, rows]
    misses = data.values[rows] - fitted - (mean - linear.centre) @ slopes
    factors = np.vstack([root @ slopes, linear.errors[:, rows], misses])
    lengths = _LENGTHS if record.positions is not None else ()
    bases = {length: smooth_basis(record, length)[:, record.at] for length in lengths}
    without = 1 - len(lengths) * sum(_MISFITS.values())
    parts = []
    for correlation, proportion, mass in _shapes(data, record):
        stds = base_stds(data, record) * growth(fitted, fitted, proportion)
        if data.noise is not None:
            stds = np.hypot(stds, linear.independent[rows])
        whiten = decorrelator(record, correlation)
        white = whiten @ (factors / stds).T
        gram = white.T @ white
        log_determinant = np.log(stds / whiten.diagonal()).sum()
        grams, log_masses, misfits = [gram], [np.log(without)], [(0.0, 1.0)]
        determinants = [log_determinant]
        for length, basis in bases.items():  # by Woodbury's identity
            directions, sizes, _ = np.linalg.svd(whiten @ basis.T, full_matrices=False)
            along = directions.T @ white
            for misfit, own_mass in _MISFITS.items():
                gains = (misfit * sizes) ** 2
                grams.append(gram - (along.T * (gains / (1 + gains))) @ along)
                determinants.append(log_determinant + np.log1p(gains).sum() / 2)
                log_masses.append(np.log(own_mass))
                misfits.append((misfit, length))
        part = _over_scales(np.array(grams), len(rows), root, data.noise is not None)
        repeats = len(part.forms) // len(grams)
        part.forms[:, :4] = np.c_[[(correlation, proportion)] * len(grams), misfits].repeat(
            repeats, 0
        )
        part.log_priors[:] += np.log(mass) + np.repeat(log_masses, repeats)
        part.log_evidences[:] -= np.repeat(determinants, repeats)
        part.means[:] += mean
        parts.append(part)
    return _Posteriors(*map(np.concatenate, zip(*parts, strict=True)))


def _over_scales(grams: Array, count: int, root: Array, is_given: bool) -> _Posteriors:
    """Posteriors from H Gram matrices of whitened rows: ξ's slopes, other errors, and misses.

    A learned scale is integrated out. For a given noise, each scale is a form of its own.
    """
    values, vectors = np.linalg.eigh(grams[:, :-1, :-1])
    values = np.where(values > 1e-13 * values[:, -1:], values, 0)
    pulls = np.einsum("hqr,hq->hr", vectors, grams[:, :-1, -1]) * (values > 0)
    top = slice(-min(values.shape[1], count), None)
    along = (pulls**2 / np.where(values > 0, values, 1))[:, top]
    across = np.maximum(grams[:, -1, -1] - along.sum(axis=1), 0)[:, None]
    others = count - along.shape[1]
    grid, mass = noise_grid(
        along, values[:, top], across, others, _LOG_EXCESS if is_given else LOG_NOISE
    )
    grid = np.broadcast_to(grid, (len(grams), grid.shape[1]))
    log_priors = np.full(grid.shape, np.log(mass))
    if is_given:
        log_priors = np.c_[
            np.full(len(grid), np.log1p(-_PRIOR_OF_UNDERSTATED_NOISE)),
            log_priors + np.log(_PRIOR_OF_UNDERSTATED_NOISE),
        ]
        grid = np.c_[np.ones(len(grid)), grid]
    totals = values[..., None] + grid[:, None]
    deviances = (along[..., None] / totals[:, top] + np.log(totals[:, top])).sum(axis=1)
    logs = -(deviances + across / grid + others * np.log(grid)) / 2
    loadings = root.T @ vectors[:, : len(root)]
    means = (loadings @ (pulls[..., None] / totals)).swapaxes(1, 2)
    variances = (loadings**2 @ (grid[:, None] / totals)).swapaxes(1, 2)
    if is_given:
        forms = np.outer(np.sqrt(grid), np.arange(5) == 4)
        return _Posteriors(
            forms, log_priors.ravel(), logs.ravel(), np.vstack(means), np.vstack(variances)
        )
    weights = special.softmax(logs, axis=1)[..., None]
    mean = (weights * means).sum(axis=1)
    variance = (weights * (variances + (means - mean[:, None]) ** 2)).sum(axis=1)
    forms = np.outer(np.exp((weights[..., 0] * np.log(grid)).sum(axis=1) / 2), np.arange(5) == 4)
    return _Posteriors(
        forms, np.zeros(len(grid)), special.logsumexp(logs + log_priors, axis=1), mean, variance
    )


def _nearest(each: _Posteriors, weights: Array) -> int:
    """The plausible form whose marginal posteriors best match those of the average."""
    mean = weights @ each.means
    variance = weights @ (each.variances + (each.means - mean) ** 2)
    ratios = variance / each.variances
    divergences = (ratios - 1 - np.log(ratios) + (each.means - mean) ** 2 / each.variances).mean(
        axis=1
    )
    # The small price on rarity settles near ties for the likelier form.
    rarity = np.log(weights.max()) - np.log(weights + 1e-300)
    return int(np.argmin(divergences + 0.003 * rarity + (rarity > 8) * 1e9))


def _finding(forms: Array, weights: Array) -> ErrorEvidence:
    counts = forms != np.array(ErrorForm())
    chances = weights @ counts
    logs = (weights @ np.log(np.where(counts, forms, 1))) / np.maximum(chances, 1e-300)
    return ErrorEvidence(ErrorForm(*chances.tolist()), ErrorForm(*np.exp(logs).tolist()))
