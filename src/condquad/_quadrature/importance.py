"""Means over reweighted draws, with the draws' own Monte Carlo error."""

from collections.abc import Callable
from functools import cached_property, partial

import numpy as np
from scipy import special

from .._measures.importance import Importance, Weights
from .._measures.sobol import sobol_scores
from .._measures.target import Target, Targets
from .._types import Array, Indices
from .._uncertainty.chains import (
    autocorrelation_time,
    autocorrelation_times,
    is_monotone,
    is_sorted,
)
from .._uncertainty.intervals import AT_95, RADII
from .._uncertainty.paths import PATHS, with_std
from .._uncertainty.sources import key_of
from .._uncertainty.uncertain import Uncertain

_FEWEST_BATCHES = 20
_BATCH = 6  # autocorrelation times, at which batch means miss under a tenth of the variance
_WATCHED = 64  # outputs, and
_LONGEST = 100_000  # draws, in which autocorrelation is sought
# Squared steps sum to 6 variances in a random walk, and to 4 for each effective draw in a chain.
_FEWEST_CROSSINGS = 16
_FINE_BATCHES = 256
_SMOOTHED_FROM = 0.5  # the tail's shape at which a sum over all rows loses its variance
_FITTED_ROWS = 2**15  # over all the θ at which an emulator is looked up
_OTHER_NODES = 8  # over which the other inputs are averaged, at each row


class RowSampling:
    """`values(θ)` holds the terms at each draw, (n, t).

    If `summed`, an emulator already gives their mean under the raw weights, and this adds to it.
    """

    def __init__(
        self, importance: Importance, values: Callable[[Array], Array], summed: bool, key: int
    ) -> None:
        self.importance = importance
        self.key = key
        self._values = values
        self._summed = summed
        importance.time = self._time

    def _chain(self) -> Array:
        """f and the log weights at a few θ, without columns that cannot be a chain."""
        span = self.importance.span
        some = span[:: len(span) // 4 + 1]
        ratios = map(self.importance.ratios, some)
        logs = np.transpose([np.log(ratio / ratio.sum() + 1e-300) for ratio in ratios])
        values = self._values(some[0])
        chain = np.hstack([values[:, :: values.shape[1] // _WATCHED + 1], logs])
        if is_sorted(chain[:_LONGEST]):
            return chain[:, :0]
        return chain[:, (np.ptp(chain, axis=0) > 0) & ~is_monotone(chain)]

    @cached_property
    def autocorrelation_time(self) -> float:
        """The longest of them. Chains lie end to end, so their disagreement lengthens it."""
        chain = self._chain()
        step = len(chain) // _LONGEST + 1
        first = autocorrelation_times([chain[:_LONGEST]]).max(initial=1)
        thinned = autocorrelation_times([chain[::step]]).max(initial=1) if step > 1 else 1
        return float(max(first, step * thinned if thinned > 2 else 1))

    def _time(self) -> float:
        return self.autocorrelation_time

    def check_mixed(self) -> None:
        """Refuses draws whose spread is that of a walk, which says nothing of where it settles."""
        if self.autocorrelation_time < max(self.importance.count / _FEWEST_BATCHES, 10):
            return
        chain = self._chain()
        chain = chain / np.ptp(chain, axis=0)
        steps = np.diff(chain, axis=0)
        crossings = (steps**2).sum(axis=0) / chain.var(axis=0)
        if ((crossings < _FEWEST_CROSSINGS) & (np.count_nonzero(steps, axis=0) > 2)).any():
            raise ValueError(
                f"The {len(chain):,} draws barely move from one to the next, so they count as too "
                "few to judge their error. Run the chains longer, drop their warm-up, and keep the "
                "draws in the order drawn."
            )

    @cached_property
    def _batches(self) -> tuple[Indices, Indices]:
        """An order of the draws, and the start of each batch in it."""
        count = self.importance.count
        time = self.autocorrelation_time
        batches = min(max(int(count / _BATCH / time), _FEWEST_BATCHES), PATHS - 1, count)
        order = np.arange(count) if time > 1 else np.random.default_rng(0).permutation(count)
        return order, np.arange(batches) * count // batches

    def _weights(self, weights: Weights) -> Array:
        """A sum over all rows is kept as it is, for as long as it is sound."""
        share = np.clip((weights.shape - _SMOOTHED_FROM) / 0.1, 0, 1) if self._summed else 1
        return np.asarray(share * weights.smooth + (1 - share) * weights.raw)

    def _shift(self, theta: Array) -> Array:
        weights = self.importance(theta)
        counted = weights.raw if self._summed else 0
        return np.asarray((self._weights(weights) - counted) @ self._values(theta))

    def _loadings(self, theta: Array) -> Array:
        """The error's linear form, (batches + 1, t): each batch, then what no draw shows."""
        tail = self.importance(theta)
        weights = self._weights(tail)
        values = self._values(theta)
        order, starts = self._batches
        mean = weights @ values
        each = weights[:, None] * (values - mean)
        pulls = np.add.reduceat(each[order], starts)
        left = np.maximum(1 - np.add.reduceat(weights[order], starts), 0.1)
        pulls /= left[:, None]
        time = self.autocorrelation_time
        if time > 1 and len(each) / len(starts) < _BATCH * time:
            pulls = with_std(pulls, _error_of_a_short_chain(each, pulls) / np.sqrt(len(pulls)))
        moved = np.abs(mean - values.mean(axis=0))
        heavy = tail.unreached(values - mean)
        degenerate = tail.trouble * (moved + values.std(axis=0)) / 2
        return np.vstack([pulls, heavy + degenerate])

    def shift(self, theta: Array) -> Array:
        """What Pareto smoothing adds to the terms' means, (m, t)."""
        return np.array([self._shift(point) for point in theta])

    def predict(self, theta: Array) -> tuple[Array, Array]:
        """The `shift`, and its error as a linear form, (q, m, t)."""
        both = [(self._shift(point), self._loadings(point)) for point in theta]
        return np.array([shift for shift, _ in both]), np.stack([e for _, e in both], axis=1)

    def opened(self, value: Uncertain, theta: Array) -> Uncertain:
        """`value` is (m, k). Weights with no mean, or on a few draws, put no limit on it."""
        lost = np.array([self.importance(point).trouble >= 1 for point in theta])
        return value.opened(lost[:, None] & (value.scale > 0))


def _error_of_a_short_chain(each: Array, pulls: Array) -> Array:
    """The error of the sum of `each`, (n, t), whose batches, `pulls`, are too short."""
    count = min(len(each), _FINE_BATCHES)
    fine = np.add.reduceat(each, np.arange(count) * len(each) // count)
    time = autocorrelation_time(fine)
    std = np.maximum(np.linalg.norm(fine, axis=0) * np.sqrt(time), np.linalg.norm(pulls, axis=0))
    # Student's correction, as the error is itself estimated from so few.
    return np.asarray(std * special.stdtrit(np.maximum(count / time - 1, 1), 0.975) / RADII[AT_95])


def sampled_rows(
    targets: Targets, seen: Array, evaluate: Callable[[Target], Array]
) -> RowSampling | None:
    """The rows as a sample, if x_dist gives the same ones with weights that depend on θ.

    `evaluate` gives the terms at points.
    """
    if not targets.varies:
        return None
    span = np.unique(seen, axis=0)
    span = span[:: len(span) // 256 + 1]
    measure, where = targets.target(span).averaged
    for position, (block, columns) in enumerate(measure.parts()):
        if (rows := block.reweighted_rows()) is not None:
            ratios = partial(_row_weights, targets, position, len(rows))
            importance = Importance(ratios, len(rows), targets.theta, span)
            values = _EmulatedRows(targets, span, evaluate, rows, where[columns])
            return RowSampling(importance, values, True, key_of(rows))
    return None


def _row_weights(targets: Targets, position: int, count: int, theta: Array) -> Array:
    return targets.target(theta[None]).averaged[0].blocks[position].row_weights(count)


class _EmulatedRows:
    """The mean of f given each row. Errors change slowly with f, so f at a few θ serves for all."""

    def __init__(
        self,
        targets: Targets,
        span: Array,
        evaluate: Callable[[Target], Array],
        rows: Array,
        columns: Indices,
    ) -> None:
        self._targets = targets
        self._evaluate = evaluate
        self._rows = rows
        self._columns = columns
        count = int(np.clip(_FITTED_ROWS // len(rows), 1, 8))
        self._stations = span[np.linspace(0, len(span) - 1, 2 * count + 1).astype(int)[1::2]]
        self._spans = np.maximum(np.ptp(span, axis=0), 1e-300)
        self._values: dict[int, Array] = {}

    def __call__(self, theta: Array) -> Array:
        station = int((((self._stations - theta) / self._spans) ** 2).sum(axis=1).argmin())
        if station not in self._values:
            self._values[station] = self._at(self._stations[[station]])
        return self._values[station]

    def _at(self, theta: Array) -> Array:
        target = self._targets.target(theta)
        dim = target.measure.dim
        count = _OTHER_NODES if dim > len(self._columns) else 1
        others = target.nodes(np.zeros(count, np.intp), sobol_scores(dim, 0, count, 0)).values
        assert others is not None
        where = theta.repeat(len(self._rows), axis=0)
        each = []
        for other in others:
            x = np.tile(other, (len(self._rows), 1))
            x[:, self._columns] = self._rows
            each.append(self._evaluate(Target.points(where, target.measure, x)))
        return np.asarray(np.mean(each, axis=0))
