"""Two models of the observed outputs: the study's own, and one that is focused on the posterior.

A model that is fitted under the prior can miss f in the posterior, which may fill a millionth of
that volume (Salter and others, 2019).
"""

from dataclasses import replace
from typing import Protocol

import numpy as np

from .._emulators.data import Data
from .._emulators.gp import GP, MAX_DENSE
from .._emulators.search.selection import select_candidates
from .._measures.target import Target
from .._quadrature.fit import JointFit
from .._types import Array, Indices
from .._uncertainty.paths import root_mean_square, with_std

_PROBES = 8  # outputs, on which one kernel is chosen for all
_SEARCH_RUNS = 160  # runs, up to which that search takes a single round


class OutputModel(Protocol):
    """A model of k outputs, in their own units.

    Attributes
    ----------
    gp
        A process whose variance has the shape of the model's. None if the model is exact.
    residuals : (runs, k)
        Each run less its prediction from the others.
    noise_ratio : (k,)
        The std of the noise over that of those residuals.
    truncation : (k,)
        The std of what a basis leaves out.
    """

    gp: GP | None
    residuals: Array
    noise_ratio: Array
    truncation: Array

    def mean(self, points: Target) -> Array:
        """The prediction, (n, k)."""


class StudyModel:
    """The study's own emulators."""

    def __init__(self, fit: JointFit, columns: Indices) -> None:
        self._fit = fit
        self._terms = terms = fit.terms.select(columns)
        modelled = zip(fit.emulators, terms.sets, strict=True)
        used = (each.base_gp for each, chosen in modelled if np.isin(chosen, terms.used).any())
        self.gp = next((gp for gp in used if not gp.candidate.exact), None)
        self.residuals = fit.left_out_errors()[:, columns] * terms.scale * bool(fit.emulators)
        noise, left_out = (each[columns] for each in fit.noise_and_left_out_error())
        self.noise_ratio = noise / (left_out + 1e-300)
        self.truncation = np.zeros(len(columns))
        for basis in terms.bases:
            self.truncation[basis.columns] = basis.loadings[-1] * terms.scale[basis.columns]

    def mean(self, points: Target) -> Array:
        return self._terms.in_own_units(self._fit.terms_at(points, self._terms.used))


class FocusedModel:
    """One process for all outputs, which must be precise only near the likeliest run.

    A run's nugget grows with the fourth power of its distance from that run's result. So far runs
    still show where x is implausible, and yet do not set the lengthscales. An output is modelled
    on a logarithmic scale if it is more nearly linear there.
    """

    def __init__(self, fit: JointFit, columns: Indices, ranking: Indices, near: int) -> None:
        """`ranking` lists the runs, likeliest first, and the first `near` of them count in full."""
        runs = fit.runs
        y = runs.y[:, columns]
        largest = np.abs(y).max(axis=0)
        typical = np.median(np.abs(y[ranking[:near]]), axis=0)
        self._unit = np.where(typical > 1e-20 * largest, typical, largest + (largest == 0))
        self._logarithmic = _is_straighter_in_logs(runs, y / self._unit, ranking[:near])
        z = self._linked(y)
        self._centre = z[ranking[0]]
        self._scale = root_mean_square(z[ranking[:near]] - self._centre)
        z = (z - self._centre) / np.where(self._scale > 0, self._scale, 1)
        distances = root_mean_square(z.T)
        weights = 1 / (
            1 + np.minimum(distances / (np.median(distances[ranking[:near]]) or 1), 1e3) ** 4
        )
        data = replace(runs, y=z, weights=weights)
        space = replace(fit.space, draft=True, latent=True, noiseless=False)
        varying = np.flatnonzero(self._scale > 0) if self._scale.any() else np.zeros(1, np.intp)
        probes = data.outputs(varying[:: -(-len(varying) // _PROBES)]).take(ranking[:_SEARCH_RUNS])
        candidate = select_candidates(probes, space, [])[0]
        self._gp = GP(data, candidate, space, len(runs) <= MAX_DENSE, candidate.coordinates(probes))
        self.gp = None if candidate.exact else self._gp
        process = self._gp.process
        # Errors are on the linked scale, and count in units of the likeliest result.
        slopes = np.where(self._logarithmic, np.hypot(y[ranking[0]], 1e-3 * self._unit), self._unit)
        self.residuals = process.residuals * self._scale * slopes
        noise = np.sqrt(process.noise * np.mean(1 / weights[ranking[:near]]))
        self.noise_ratio = noise / (root_mean_square(process.residuals[ranking[:near]]) + 1e-300)
        self.truncation = np.zeros(len(columns))
        self._unexplained = np.mean(process.residuals[ranking[:near]] ** 2)

    def _linked(self, y: Array) -> Array:
        return np.where(self._logarithmic, _logarithm(y / self._unit), y / self._unit)

    def mean(self, points: Target) -> Array:
        z = self._gp.mean(points) * self._scale + self._centre
        z[:, self._logarithmic] = 1e-3 * np.sinh(np.clip(z[:, self._logarithmic], -60, 60))
        return np.asarray(z * self._unit)

    def improves_on(self, other: OutputModel, near: Indices) -> bool:
        """Whether it predicts the runs `near` better, and explains most of their variance.

        Without that second test a constant would win, as those runs are chosen for being alike.
        """
        ours, theirs = (root_mean_square(each.residuals[near]) + 1e-300 for each in (self, other))
        return bool(self._unexplained < 0.25 and np.mean(np.log(ours) - np.log(theirs)) < 0)


def _logarithm(relative: Array) -> Array:
    """The logarithm up to a constant, which turns linear about zero."""
    return np.arcsinh(relative / 1e-3)


def _is_straighter_in_logs(runs: Data, relative: Array, near: Indices) -> Array:
    """For each output of one sign, whether planes fit its logarithm better than itself.

    There is one plane for all the runs, and one for those that are `near`.
    """

    def standardised(values: Array) -> Array:
        return with_std(values - values.mean(axis=0), np.full(1, len(values) ** -0.5))

    gain = np.zeros(relative.shape[1])
    for rows in (np.arange(len(runs)), near):
        basis = np.linalg.qr(standardised(runs.by_value[rows]))[0]
        for sign, values in ((1, _logarithm(relative[rows])), (-1, relative[rows])):
            gain += sign * ((basis.T @ standardised(values)) ** 2).sum(axis=0)
    one_sign = (relative >= 0).all(axis=0) | (relative <= 0).all(axis=0)
    return np.asarray(one_sign & (gain > 0))
