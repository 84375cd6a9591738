"""The likelihood of x, averaged over the emulator's error there."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any, Protocol

import numpy as np
from scipy import special

from .._arrays.layout import Layout
from .._arrays.reading import as_floats
from .._measures.family import Family
from .._measures.target import Target
from .._types import Array
from .._uncertainty.paths import root_mean_square, with_std
from .error_model import ErrorModel
from .surrogate import Surrogate

_MOST_PAIRS = 12  # antithetic pairs of the error, over which a user's likelihood is averaged
# An unknown noise's std is log-uniform between these, in units of the observations' range.
LOG_NOISE = (np.log(1e-5), 1.5)
_MOST_DIRECTIONS = 48  # of the emulator's error
_LEAST_RELATIVE_ERROR = 0.01  # the std of an error in one direction, over that of the noise
_ENOUGH_RESIDUALS = 32  # observations beyond the errors' directions, which pin that noise down
_ABOVE_BEST = 2.0  # in log density: error alone lifts no point further above the best run
RULED_OUT = -1e12  # stands for a log likelihood of −inf, which tempering cannot scale


class MarginalLikelihood(Protocol):
    units: Array  # (k,), in which errors of the outputs matter alike

    def __call__(self, points: Target, values: Array, leverage: Array) -> Array:
        """The log of its mean, (n,), given predictions (n, k) and the scale of their errors."""


def profile_log_likelihood(model: ErrorModel, results: Array) -> Array:
    """The log likelihood of f's results, (n, columns), with each scale at its best value."""
    data = model.data
    misses = model.decorrelator @ ((results[:, data.take] - data.values) / model.stds).T
    each = (len(rows) * np.log(root_mean_square(misses[rows]) + 1e-300) for rows in data.groups)
    return -np.asarray(sum(each))


class NormalLikelihood:
    """Normal errors of this `model`. Where no noise was given, its scale is integrated out."""

    def __init__(self, surrogate: Surrogate, model: ErrorModel) -> None:
        self._data = data = model.data
        self._model = model
        self._stds = model.stds.copy()
        if data.noise is None:
            for record, form in zip(data.records, model.forms, strict=True):
                self._stds[record.rows] /= form.scale
        errors = surrogate.errors
        if data.noise is not None:
            self._stds = np.hypot(self._stds, errors.independent[data.take])
        self.units = np.empty(len(data.columns))
        self.units[data.take] = self._stds
        best = surrogate.fit.runs.take(surrogate.ranking[:8]).as_points()
        typical = float(2 * np.mean(surrogate.leverage(best)))
        emulator = self._whitened(errors.emulator[:, data.take])
        noise = self._whitened(np.vstack([errors.noise[:, data.take], model.misfit]))
        misses = self._whitened(surrogate.y[surrogate.ranking[:1], data.take][None] - data.values)[
            0
        ]
        self._parts = []
        for rows in data.groups:
            scale = 1.0 if data.noise is not None else root_mean_square(misses[rows])
            both = np.vstack([typical * emulator[:, rows], noise[:, rows]])
            _, sizes, axes = np.linalg.svd(both, full_matrices=False)
            count = np.clip(
                np.sum(sizes > _LEAST_RELATIVE_ERROR * scale),
                4,
                _MOST_DIRECTIONS + len(model.misfit),
            )
            variances = (
                ((each[:, rows] @ axes[:count].T) ** 2).sum(axis=0) for each in (emulator, noise)
            )
            self._parts.append((axes[:count].T, *variances))
        self._log_variances = np.log(2 * np.pi) + 2 * np.log(
            self._stds / model.decorrelator.diagonal()
        )

    def _whitened(self, rows: Array) -> Array:
        if self._model.is_white:
            return np.asarray(rows / self._stds)
        return np.asarray((self._model.decorrelator @ (rows / self._stds).T).T)

    def _by_noise(self, values: Array, leverage: Array) -> Iterator[tuple[Array, Array]]:
        """For each group, variances of the noise, and terms that sum to the likelihood.

        Both are (n, G), and the terms are logarithms.
        """
        residuals = self._whitened(values[:, self._data.take] - self._data.values)
        each = zip(self._data.groups, self._parts, strict=True)
        for group, (directions, emulator, noise) in each:
            misses = residuals if len(group) == len(self._stds) else residuals[:, group]
            along = (misses @ directions) ** 2
            across = np.maximum(np.einsum("nk,nk->n", misses, misses) - along.sum(axis=1), 0)[
                :, None
            ]
            others = len(group) - directions.shape[1]
            errors = noise + leverage[:, None] ** 2 * emulator
            grid, mass = np.ones((1, 1)), 1.0
            if self._data.noise is None:
                grid, mass = noise_grid(along, errors, across, others, LOG_NOISE)
            totals = errors[..., None] + grid[:, None]
            deviance = (along[..., None] / totals + np.log(totals)).sum(axis=1)
            if others:
                deviance += across / grid + others * np.log(grid)
            constant = self._log_variances[group].sum()
            yield np.broadcast_to(grid, deviance.shape), np.log(mass) - (deviance + constant) / 2

    def __call__(self, points: Target, values: Array, leverage: Array) -> Array:
        each = self._by_noise(values, leverage)
        return np.asarray(sum(special.logsumexp(logs, axis=1) for _, logs in each))

    def with_learned_scales(self, values: Array, leverage: Array) -> ErrorModel:
        """The error model, with the fit and any learned scale of these draws of the posterior."""
        fitted = values.mean(axis=0)[self._data.take]
        if self._data.noise is not None:
            return replace(self._model, fitted=fitted)
        forms = []
        for form, (variances, logs) in zip(
            self._model.forms, self._by_noise(values, leverage), strict=True
        ):
            typical = (special.softmax(logs, axis=1) * np.log(variances)).sum(axis=1).mean()
            scale = float(np.exp(typical / 2))
            forms.append(form._replace(scale=scale, misfit=form.misfit * form.scale / scale))
        return replace(self._model, forms=forms, fitted=fitted)


def noise_grid(
    along: Array, errors: Array, across: Array, others: int, ends: tuple[float, float]
) -> tuple[Array, float]:
    """Variances, (n or 1, G), that resolve the noise's posterior, and the prior mass of each.

    `along` and `errors`, (n, r), are squared misfits and their other variances in r directions.
    `across`, (n, 1), is the sum of the squared misfits in the `others`. The log std is uniform
    between `ends`.
    """
    low, high = ends
    count = along.shape[1] + others
    step = min(1 / np.sqrt(count), 0.4)
    if others < _ENOUGH_RESIDUALS:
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
        self._at_best_run = function(runs.y, runs.x, runs.theta).max()
        errors = surrogate.errors
        self.units = surrogate.fit.terms.scale + 1e-300
        rng = np.random.default_rng(0)
        # A long record makes each draw dear, and only the noise of f needs many.
        pairs = _MOST_PAIRS if runs.measure.layout.random else 1000 // len(surrogate.columns)
        pairs = int(np.clip(pairs, 2, _MOST_PAIRS))
        self._emulator, self._noise = (_antithetic_draws(each, pairs, rng) for each in errors[:2])
        normals = rng.standard_normal((pairs, len(errors.independent)))
        independent = with_std(normals, errors.independent)
        self._noise += np.vstack([independent, -independent])
        self._bounds = surrogate.fit.bounds.copy()
        # A count or a rate is never negative, and a likelihood may not be defined there.
        self._bounds[0, (runs.y.min(axis=0) >= 0) & (self._bounds[0] < 0)] = 0

    def _by_draw(self, points: Target, values: Array, leverage: Array) -> Array:
        """The log likelihood of the prediction itself, then with each draw of the error."""
        assert points.values is not None
        drawn = np.zeros((1 + len(self._noise), *values.shape))
        np.multiply(self._emulator[:, None], leverage[:, None], out=drawn[1:])
        drawn[1:] += self._noise[:, None]
        drawn += values
        results = np.clip(drawn, *self._bounds, out=drawn).reshape(-1, values.shape[1])
        x = np.tile(points.values, (len(drawn), 1))
        return self._function(results, x, x[:, :0], True).reshape(len(drawn), -1)

    def effective_draws(self, points: Target, values: Array) -> float:
        """How many of the draws of f's noise carry the average, at a typical point."""
        weights = special.softmax(self._by_draw(points, values, np.zeros(len(values)))[1:], axis=0)
        return float(np.median(1 / (weights**2).sum(axis=0)))

    def __call__(self, points: Target, values: Array, leverage: Array) -> Array:
        logs = self._by_draw(points, values, leverage)
        averaged = special.logsumexp(logs[1:], axis=0) - np.log(len(logs) - 1)
        return np.asarray(
            np.minimum(averaged, np.maximum(logs[0], self._at_best_run + _ABOVE_BEST))
        )


def _antithetic_draws(factor: Array, pairs: int, rng: np.random.Generator) -> Array:
    """Draws, (2 × pairs, k), with the variances of `factor`, (r, k)."""
    draws = rng.standard_normal((pairs, len(factor))) @ factor
    draws = with_std(draws, np.sqrt(len(factor)) * root_mean_square(factor))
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
