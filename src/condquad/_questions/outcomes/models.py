"""The distribution of f's result at a θ, by the model that suits each output."""

from collections.abc import Callable, Iterator
from functools import cache, cached_property
from typing import Any, TypeAlias

import numpy as np

from ..._checks.fit_view import View
from ..._measures.family import Family
from ..._measures.importance import Importance
from ..._threads import one_thread
from ..._types import Array, Indices, Mask
from ..._uncertainty.paths import root_mean_square
from ..._uncertainty.uncertain import Uncertain, concatenate
from .bernoulli import TwoValued
from .distribution_regression import DistributionRegression
from .empirical import WeightedEmpirical
from .events import Event
from .noisy import Inputs, NoisyOutcome
from .pushforward import Pushforward, TailPushforward

_MOST_RUNS = 8192  # from which the distribution of noise is learned
_FEW_OUTPUTS = 8  # beyond which each gets fewer candidate models

# Calls a model's `probits(event)`, `quantiles(levels)` or `stds()`. The entries of the answer lie
# in the order of the m θ, then of the T limits or levels, then of the model's outputs.
Question: TypeAlias = Callable[[Any], Uncertain]


def is_two_valued(y: Array) -> Mask:
    """Whether each column has at most two values."""
    return np.asarray(((y == y.min(axis=0)) | (y == y.max(axis=0))).all(axis=0))


class Spread:
    """Each output takes the first of these that applies.

    1. `TailPushforward`, if the caller asks for it `in_tail`.
    2. `WeightedEmpirical`, for reweighted draws, which are their own distribution.
    3. `TwoValued`, if it has shown two values, or one.
    4. `NoisyOutcome`, a distribution regression averaged over x, if it is noisy.
    5. `Pushforward`.
    """

    def __init__(self, view: View) -> None:
        fit = view.fit
        self._view = view
        self._reweighted = isinstance(fit.family, Importance)
        has_runs = isinstance(fit.family, Family) and fit.runs.theta.size + fit.runs.x.size
        if not (self._reweighted or has_runs):
            raise TypeError("outcome needs the runs themselves, with x and x_dist or with theta.")
        self._y = y = fit.known_results[:, view.columns]
        self._regressions: dict[int, DistributionRegression] = {}
        self._f = view.expectation
        if fit.runs.x.size:
            fit = fit.emulated.with_seeds_as_noise
            self._f = view.selected(fit.pointwise)
        self._fit = fit
        self._ends = np.array([y.min(axis=0), y.max(axis=0)])
        scale = fit.terms.scale[view.columns]
        noise = fit.noise_model
        self._noise = scale * (np.sqrt(noise.variance) * noise.audible)[view.columns]
        self.unresolved = noise.unresolved[view.columns]
        scatter = scale * root_mean_square(noise.residuals[:, view.columns])
        self._noise = np.where(self.unresolved & (self._noise == 0), scatter, self._noise)
        self._two_valued = is_two_valued(y)
        # A curve may well start from a set value.
        self._two_valued &= (scale > 0) | (len(scale) <= _FEW_OUTPUTS)

    @cached_property
    def _sample(self) -> tuple[Array, Array, Array, Array]:
        """Points, results, fitted means and residuals of runs at the true level, shuffled."""
        fit = self._fit
        columns = self._view.columns
        left_out = fit.left_out_errors()
        each_left_out = bool(fit.runs.x.size) and len(left_out) == len(fit.runs) == len(fit.table)
        runs = fit.runs if each_left_out else fit.table
        rows = np.random.default_rng(0).permutation(len(runs))
        if fidelity := runs.measure.fidelity:
            rows = rows[fidelity.levels(runs.x[rows]) == fidelity.top]
        rows = rows[:_MOST_RUNS]
        points = self._f.targets.seen(runs.theta, runs.x)[rows]
        y = runs.y[rows][:, columns]
        means = self._f.mean(points)
        residuals = y - means
        if each_left_out and not any(shape for _, shape in runs.measure.layout.random):
            return points, y, means, left_out[rows][:, columns] * fit.terms.scale[columns]
        sizes = root_mean_square(residuals)
        # A fit follows its own runs a little.
        factors = np.clip(self._noise / np.where(sizes > 0, sizes, 1), 1, None)
        return points, y, means, residuals * (factors if len(runs) <= _MOST_RUNS else 1)

    def _regression(self, column: int) -> DistributionRegression:
        if column not in self._regressions:
            points, y, means, residuals = self._sample
            layout = self._view.theta
            levels = layout.levels or (0,) * layout.dim
            few_priors = y.shape[1] > _FEW_OUTPUTS
            self._regressions[column] = DistributionRegression(
                points, y[:, column], means[:, column], residuals[:, column], levels, few_priors
            )
        return self._regressions[column]

    def _models(
        self, columns: Indices, theta: Array, in_tail: Mask | bool
    ) -> Iterator[tuple[Indices, Any]]:
        """Each with the outputs that it serves."""
        view = self._view
        inputs = cache(lambda: Inputs(view, self._f, theta))
        rest = []
        for j, is_sampled in zip(columns, np.broadcast_to(in_tail, columns.shape), strict=True):
            if is_sampled:
                yield j[None], TailPushforward(view, j, theta)
            elif self._reweighted:
                assert view.whole.rows is not None
                yield j[None], WeightedEmpirical(view.whole.rows, self._y[:, j], theta)
            elif self._two_valued[j]:
                runs = np.inf if self._fit.exhaustive else len(self._fit.table)
                yield j[None], TwoValued(inputs().integral[:, [j]], self._ends[:, j], runs)
            elif self._noise[j] > 0:
                yield j[None], NoisyOutcome(self._regression(j), inputs(), view, j)
            else:
                rest.append(j)
        if rest:
            yield np.array(rest), Pushforward(view, self._f, np.array(rest), self._ends, theta)

    @one_thread()
    def ask(
        self, question: Question, columns: Indices, theta: Array, in_tail: Mask | bool = False
    ) -> Uncertain:
        """The answers, (m, T, columns), for `columns` that ascend."""
        served, models = zip(*self._models(columns, theta, in_tail), strict=True)
        pairs = zip(served, map(question, models), strict=True)
        answers = (answer.reshape((len(theta), -1, len(members))) for members, answer in pairs)
        whole = concatenate([answer.rearranged(np.transpose) for answer in answers])
        return whole.rearranged(lambda values: values[np.argsort(np.concatenate(served))].T)

    def probits(self, columns: Indices, theta: Array, event: Event) -> Uncertain:
        """Φ⁻¹ of the chance of each row of `event`."""
        return self.ask(lambda model: model.probits(event), columns, theta)
