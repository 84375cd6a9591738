"""The likelihood of x, averaged over the emulator's error there."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from scipy import special

from .._arrays.layout import Layout
from .._arrays.reading import as_floats
from .._measures.family import Family
from .._measures.target import Target
from .._types import Array
from .._uncertainty.paths import with_std
from .observations import Matched
from .surrogate import Errors, Surrogate

_DRAWS = 12  # antithetic pairs of the error, over which a user's likelihood is averaged
# An unknown noise's std is log-uniform between these, in units of the observations' range.
_LOG_NOISE = (np.log(1e-5), 1.5)
_MANY = 32  # observations beyond the errors' directions, which pin that noise down
_ABOVE_BEST = 2.0  # in log density: error alone lifts no point further above the best run
RULED_OUT = -1e12  # stands for a log likelihood of −inf, which tempering cannot scale


class MarginalLikelihood(Protocol):
    at_runs: Array  # the log likelihood of each run's own result, up to a constant
    errors: Errors  # of f's result about its prediction, near the likeliest runs
    units: Array  # (k,), in which errors of the outputs matter alike

    def noise_stds(self, values: Array, leverage: Array) -> Array:
        """Of what is independent in each observation, (k,), given predictions in the posterior."""

    def __call__(self, points: Target, values: Array, leverage: Array) -> Array:
        """The log of its mean, (n,), given predictions (n, k) and the scale of their errors."""


class NormalLikelihood:
    """Normal noise, known or learned. `inflation` multiplies a known one's std."""

    def __init__(self, surrogate: Surrogate, data: Matched, inflation: float = 1.0) -> None:
        self._data = data
        units = np.empty(len(data.values))
        for group in data.groups:
            pooled = np.ptp(data.values[group]) or np.abs(data.values[group]).max() or 1.0
            units[group] = pooled if data.noise is None else inflation * data.noise[group]
        misfits = ((surrogate.y - data.values) / units) ** 2
        each = (len(g) * np.log(misfits[:, g].sum(axis=1) + 1e-300) for g in data.groups)
        self.at_runs = -np.asarray(sum(each)) / 2
        self.errors = errors = surrogate.errors(self.at_runs)
        self.units = units if data.noise is None else np.hypot(units, errors.independent)
        best = surrogate.fit.runs.take(np.argsort(-self.at_runs)[:8]).as_points()
        typical = float(2 * np.mean(surrogate.leverage(best)))
        self._parts = [errors.principal_axes(typical, g, self.units[g]) for g in data.groups]

    def _by_noise(self, values: Array, leverage: Array) -> Iterator[tuple[Array, Array]]:
        """For each group, variances of the noise, and terms that sum to the likelihood.

        Both are (n, G), and the terms are logarithms.
        """
        residuals = (values - self._data.values) / self.units
        each = zip(self._data.groups, self._parts, strict=True)
        for group, (directions, emulator, noise) in each:
            own = residuals if len(group) == len(self.units) else residuals[:, group]
            along = (own @ directions) ** 2
            across = np.maximum(np.einsum("nk,nk->n", own, own) - along.sum(axis=1), 0)[:, None]
            others = len(group) - directions.shape[1]
            errors = noise + leverage[:, None] ** 2 * emulator
            grid, mass = np.ones((1, 1)), 1.0
            if self._data.noise is None:
                grid, mass = _noise_grid(along, errors, across, others)
            totals = errors[..., None] + grid[:, None]
            deviance = (along[..., None] / totals + np.log(totals)).sum(axis=1)
            if others:
                deviance += across / grid + others * np.log(grid)
            constant = np.log(2 * np.pi * self.units[group] ** 2).sum()
            yield np.broadcast_to(grid, deviance.shape), np.log(mass) - (deviance + constant) / 2

    def __call__(self, points: Target, values: Array, leverage: Array) -> Array:
        each = self._by_noise(values, leverage)
        return np.asarray(sum(special.logsumexp(logs, axis=1) for _, logs in each))

    def noise_stds(self, values: Array, leverage: Array) -> Array:
        """Of each observation, (k,). A learned one is typical of these draws of the posterior."""
        stds = self.units.copy()
        each = zip(self._data.groups, self._by_noise(values, leverage), strict=True)
        for group, (variances, logs) in each:
            typical = (special.softmax(logs, axis=1) * np.log(variances)).sum(axis=1).mean()
            stds[group] *= np.exp(typical / 2)
        return stds

    def standardised(self, values: Array, leverage: Array) -> Array:
        """The misfits, (n, k), over the stds that they should have under a known noise."""
        ((directions, emulator, noise),) = self._parts
        variances = (noise + leverage[:, None] ** 2 * emulator) @ directions.T**2
        return np.asarray((values - self._data.values) / self.units / np.sqrt(1 + variances))

    def deviance(self, values: Array, leverage: Array) -> Array:
        """Chi-squared, (n,), under a known noise."""
        ((directions, emulator, noise),) = self._parts
        residuals = (values - self._data.values) / self.units
        totals = 1 + noise + leverage[:, None] ** 2 * emulator
        excess = (residuals @ directions) ** 2 * (1 - 1 / totals)
        return np.asarray((residuals**2).sum(axis=1) - excess.sum(axis=1))


def _noise_grid(along: Array, errors: Array, across: Array, others: int) -> tuple[Array, float]:
    """Variances, (n or 1, G), that resolve the noise's posterior, and the prior mass of each.

    `along` and `errors`, (n, r), are squared misfits and their other variances in r directions.
    `across`, (n, 1), is the sum of the squared misfits in the `others`.
    """
    low, high = _LOG_NOISE
    count = along.shape[1] + others
    step = min(1 / np.sqrt(count), 0.4)
    if others < _MANY:
        logs = np.arange(low, high, step)[None]
        return np.exp(2 * logs), 1 / logs.size
    mode = (along.sum(axis=1, keepdims=True) + across) / count + np.exp(2 * low)
    for _ in range(4):  # the likelihood equation, as a fixed point
        share = mode / (mode + errors)
        squares = across + (along * share**2).sum(axis=1, keepdims=True)
        mode = np.clip(
            squares / (others + share.sum(axis=1, keepdims=True)), *np.exp([2 * low, 2 * high])
        )
    return mode * np.exp(2 * step * np.arange(-4, 5)), step / (high - low)


class UserLikelihood:
    """A user's function, averaged over draws of the error."""

    def __init__(self, surrogate: Surrogate, function: "CheckedLikelihood") -> None:
        self._function = function
        runs = surrogate.fit.runs
        self.at_runs = function(runs.y, runs.x, runs.theta)
        self.errors = errors = surrogate.errors(self.at_runs)
        self.units = surrogate.terms.scale + 1e-300
        rng = np.random.default_rng(0)
        self._emulator, self._noise = (_antithetic_draws(each, rng) for each in errors[:2])
        normals = rng.standard_normal((_DRAWS, len(errors.independent)))
        independent = with_std(normals, errors.independent)
        self._noise += np.vstack([independent, -independent])
        self._bounds = surrogate.fit.bounds.copy()
        # A count or a rate is never negative, and a likelihood may not be defined there.
        self._bounds[0, (runs.y.min(axis=0) >= 0) & (self._bounds[0] < 0)] = 0

    def noise_stds(self, values: Array, leverage: Array) -> Array:
        return self.errors.independent

    def __call__(self, points: Target, values: Array, leverage: Array) -> Array:
        assert points.values is not None
        drawn = values + self._noise[:, None] + self._emulator[:, None] * leverage[:, None]
        drawn = np.clip(np.concatenate([values[None], drawn]), *self._bounds)
        x = np.tile(points.values, (len(drawn), 1))
        logs = self._function(np.vstack(drawn), x, x[:, :0], True).reshape(len(drawn), -1)
        averaged = special.logsumexp(logs[1:], axis=0) - np.log(2 * _DRAWS)
        return np.asarray(
            np.minimum(averaged, np.maximum(logs[0], self.at_runs.max() + _ABOVE_BEST))
        )


def _antithetic_draws(factor: Array, rng: np.random.Generator) -> Array:
    """(2 × draws, k), with the variances of `factor`, (r, k)."""
    draws = rng.standard_normal((_DRAWS, len(factor))) @ factor
    draws = with_std(draws, np.linalg.norm(factor, axis=0))
    return np.vstack([draws, -draws])


@dataclass(frozen=True)
class CheckedLikelihood:
    function: Callable[[Any, Any], Any]
    outputs: Layout
    family: Family

    def __call__(self, y: Array, latent: Array, theta: Array, predicted: bool = False) -> Array:
        """Where it is undefined for a result that is only `predicted`, that result is ruled out."""
        x = self.family.layout.present(self.family.inputs(latent, theta))
        try:
            with np.errstate(all="ignore"):
                given = self.function(self.outputs.present(y), x)
        except Exception as error:
            raise ValueError(
                f"log_likelihood failed with {type(error).__name__}: {error}. It gets n results "
                "and their inputs, in the forms of f, and they need not be whole numbers."
            ) from error
        logs = as_floats(given, "The result of log_likelihood")
        if logs.shape not in ((len(y),), (len(y), 1)):
            raise ValueError(
                f"log_likelihood returned shape {logs.shape} for {len(y)} results. Return one "
                "number for each, so sum over the observations with axis=1."
            )
        logs = logs.ravel()
        if (undefined := np.isnan(logs) | (logs == np.inf)).any() and not predicted:
            raise ValueError(
                f"log_likelihood returned {logs[undefined][0]} for a result of f. Return a number, "
                "or -inf where the result is impossible."
            )
        return np.where(undefined, RULED_OUT, np.maximum(logs, RULED_OUT))
