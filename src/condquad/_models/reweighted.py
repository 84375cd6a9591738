"""Means over reweighted draws, with the draws' own Monte Carlo error."""

from collections.abc import Callable
from copy import copy
from functools import cache, cached_property

import numpy as np

from .._gp.process import Prediction
from .._measures.family import Family
from .._measures.importance import Importance, Weights
from .._measures.measure import Target
from .._types import Array, Indices
from .data import Data
from .joint import FittedCandidate
from .model import Model
from .surrogate import FitSummary, Surrogate
from .two_stage.averages import autocorrelation_times, is_sorted

_FEWEST_BATCHES = 20
_MOST_BATCHES = 512
_BATCH = 6  # autocorrelation times, at which batch means miss under a tenth of the variance
_SMOOTHED_FROM = 0.5  # the tail's shape at which a sum over all rows loses its variance
_FITTED_ROWS = 2**15  # over all the θ at which a model of f is looked up


class Reweighted(Surrogate):
    """`values(θ)` is f at each draw, (n, k). Given a model of their raw mean, it adds to that."""

    def __init__(
        self, importance: Importance, values: Callable[[Array], Array], inner: Surrogate | None
    ) -> None:
        self._importance = importance
        self._values = values
        self._inner = inner
        self.form, self.stage_one = (inner.form, inner.stage_one) if inner else ("dense", None)

    def leader(self) -> FittedCandidate:
        if not self._inner:
            raise TypeError("f is known at every draw, so there is no model of it.")
        return self._inner.leader()

    def doubt(self, pool: Data) -> Array | None:
        return self._inner.doubt(pool) if self._inner else None

    def rung(self, level: int) -> Surrogate | None:
        return self._inner and self._inner.rung(level)

    def parents(self, level: int) -> set[int]:
        return self._inner.parents(level) if self._inner else set()

    @cached_property
    def _time(self) -> float:
        """The longest autocorrelation time, of f and of the weights at a few θ."""
        span = self._importance.span
        some = span[:: len(span) // 4 + 1]
        logs = np.transpose([np.log(self._importance(point).raw + 1e-300) for point in some])
        chain = np.hstack([self._values(some[0])[:, :16], logs])[:100_000]
        if is_sorted(chain):
            return 1.0
        return float(autocorrelation_times([chain[:, np.ptp(chain, axis=0) > 0]]).max(initial=1))

    @cached_property
    def _batches(self) -> tuple[Indices, Indices]:
        """An order of the draws, and the start of each batch in it."""
        count = self._importance.count
        batches = min(max(int(count / _BATCH / self._time), _FEWEST_BATCHES), _MOST_BATCHES, count)
        order = np.arange(count) if self._time > 1 else np.random.default_rng(0).permutation(count)
        return order, np.arange(batches) * count // batches

    def _weights(self, own: Weights) -> Array:
        """A sum over all rows is kept as it is, for as long as it is sound."""
        share = np.clip((own.shape - _SMOOTHED_FROM) / 0.1, 0, 1) if self._inner else 1
        return np.asarray(share * own.smooth + (1 - share) * own.raw)

    def _shift(self, theta: Array) -> Array:
        own = self._importance(theta)
        return np.asarray(
            (self._weights(own) - (own.raw if self._inner else 0)) @ self._values(theta)
        )

    def _errors(self, theta: Array) -> Array:
        """(batches + 1, k): the effect of each batch, then a guess at what no draw shows."""
        own = self._importance(theta)
        values = self._values(theta)
        (order, starts) = self._batches
        weights = self._weights(own)
        mean = weights @ values
        pulls = np.add.reduceat((weights[:, None] * (values - mean))[order], starts)
        left = np.maximum(1 - np.add.reduceat(weights[order], starts), 0.1)
        # A heavy tail has weight that the draws have not reached: more of the shift so far.
        moved = np.abs(mean - values.mean(axis=0))
        spread = values.std(axis=0)
        heavy = np.clip(own.shape, 0, 1) ** 2 * moved * np.sqrt(weights @ weights * self._time)
        return np.vstack([pulls / left[:, None], heavy + own.trouble * (moved + spread) / 2])

    def mean(self, target: Target) -> Array:
        if self._inner and target.known is not None:
            return self._inner.mean(target)
        shift = np.array(list(map(self._shift, target.theta)))
        return np.asarray(shift + (self._inner.mean(target) if self._inner else 0))

    def predict(self, target: Target, pairs: bool) -> Prediction:
        if self._inner and target.known is not None:
            return self._inner.predict(target, pairs)
        both = [(self._shift(point), self._errors(point).T) for point in target.theta]
        shift = np.array([s for s, _ in both])
        roots = np.stack([e for _, e in both], axis=1)
        own = Prediction(shift, (roots**2).sum(axis=2), lambda j: roots[j] @ roots[j].T)
        if not self._inner:
            return own
        inner = self._inner.predict(target, pairs)
        return Prediction(
            inner.mean + shift,
            inner.variance + own.variance,
            lambda j: inner.covariance(j) + own.covariance(j),
        )

    def shifts(self, target: Target) -> Array:
        return np.vstack(list(map(self._errors, target.theta)))

    def summary(self) -> FitSummary:
        if self._inner:
            return self._inner.summary()
        values = self._values(self._importance.span[0])
        model = "Pareto-smoothed importance sampling"
        if self._time > 1:
            model += f" of a chain with an autocorrelation time of {self._time:.1f}"
        none = np.empty((0, values.shape[1]))
        return FitSummary(model, none, values.var(axis=0), values - values.mean(axis=0))


def with_sampling_error(model: Model, family: Family) -> Model:
    """If x_dist gives the same rows with weights that depend on θ, those rows are a sample."""
    runs = model.table
    parts = enumerate(runs.measure.parts())
    found = [(j, r, own) for j, (b, own) in parts if (r := b.reweighted_rows()) is not None]
    if not found or model.stages:
        return model
    position, rows, columns = found[0]

    def ratios(theta: Array) -> Array:
        return family.at(theta[None]).blocks[position].row_weights(len(rows))

    span = np.unique(runs.theta, axis=0)
    span = span[:: len(span) // 256 + 1]
    importance = Importance(ratios, len(rows), family.theta, span)
    known = np.zeros(runs.x.shape[1], bool)
    known[columns] = True
    # The errors change slowly with f, so f at a few θ serves for all.
    count = int(np.clip(_FITTED_ROWS // len(rows), 1, 8))
    stations = span[np.linspace(0, len(span) - 1, 2 * count + 1).astype(int)[1::2]]
    spans = np.maximum(np.ptp(span, axis=0), 1e-300)

    def reweighted(inner: Surrogate) -> Surrogate:
        @cache
        def at_station(station: int) -> Array:
            theta = stations[[station]]
            each = []
            for part in np.array_split(rows, len(rows) // 4096 + 1):
                values = np.repeat(runs.x[:1], len(part), axis=0)
                values[:, columns] = part
                each.append(
                    inner.mean(Target(theta.repeat(len(part), 0), family.at(theta), known, values))
                )
            return np.vstack(each)

        def values(theta: Array) -> Array:
            return at_station(int((((stations - theta) / spans) ** 2).sum(axis=1).argmin()))

        return Reweighted(importance, values, inner)

    model = copy(model)
    model.surrogates = [(own, reweighted(inner)) for own, inner in model.surrogates]
    model.importance = importance
    return model
