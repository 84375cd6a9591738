"""A function of θ that is costly at each θ: evaluated at anchors, and regressed between them."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from .._emulators.candidates import FitCache
from .._emulators.data import Data
from .._emulators.search_space import SearchSpace
from .._threads import one_thread
from .._types import Array, Indices
from .._uncertainty.paths import with_std
from .._uncertainty.sources import Source, key_of
from .._uncertainty.uncertain import Uncertain, add, concatenate
from .extrapolation import deviation
from .qmc import anchors_among, anchors_wanted
from .random_function import RandomFunction, Selected, in_chunks
from .regression import ThetaRegression
from .theta_range import typical_rows

_ROUNDS = 4  # of refinement, each of which adds up to a quarter as many anchors again
_RESOLUTION = 0.02  # of the guide's range: detail below this would not show in a plot


@dataclass(frozen=True, eq=False, kw_only=True)
class Interpolated(RandomFunction):
    """`direct` gives it at any θ, on a scale on which it is smooth. `restore` leaves that scale.

    `guide` is a cheap function of θ, the mean of f, whose detail the anchors must resolve.
    """

    direct: Callable[[Array], Uncertain]
    guide: RandomFunction
    restore: Callable[[Uncertain], Uncertain] | None = None
    restore_mean: Callable[[Array], Array] = np.asarray

    def _regression(self, anchors: Array, values: Array) -> ThetaRegression:
        runs = replace(Data.without_x(anchors, values), theta_levels=self.range.layout.levels)
        return ThetaRegression(runs, SearchSpace(draft=True), FitCache(), "")

    def _anchors(self) -> Array:
        """Spread evenly, with more wherever a regression on them would miss the guide."""
        anchors = anchors_among(self.range.seen, self.range.layout)
        offered = typical_rows(self.range.seen, 512)
        columns = np.unique(np.linspace(0, self.guide.outputs.dim - 1, 4).astype(np.intp))
        guide = self.guide.select(columns)
        wanted = guide.mean(offered)
        tolerance = _RESOLUTION * np.ptp(wanted, axis=0) + 1e-9 * np.abs(wanted).max(axis=0)
        step = len(anchors) // 4
        for _ in range(_ROUNDS if tolerance.any() and anchors.shape[1] <= 2 else 0):
            fitted = self._regression(anchors, guide.mean(anchors)).mean(offered)
            misses = (np.abs(fitted - wanted) / (tolerance + 1e-300)).max(axis=1)
            worst = np.argsort(-misses)[: min(step, np.count_nonzero(misses > 1))]
            if not len(worst):
                break
            anchors = np.unique(np.vstack([anchors, offered[worst]]), axis=0)
        return anchors

    @cached_property
    @one_thread()
    def _anchored(self) -> tuple[Uncertain, ThetaRegression]:
        anchors = self._anchors()
        value = self.direct(anchors)
        return value, self._regression(anchors, value.mean)

    def smooth_mean(self, theta: Array) -> Array:
        """The estimate, on the scale of `direct`."""
        return self._anchored[1].mean(theta)

    @one_thread()
    def smooth(self, theta: Array) -> Uncertain:
        """The estimate and its error, on the scale of `direct`."""
        return concatenate([self._between_anchors(chunk) for chunk in in_chunks(theta)])

    def mean(self, theta: Array) -> Array:
        values = self.restore_mean(self.smooth_mean(theta))
        return np.asarray(np.clip(values, *self.bounds))

    def _restored(self, value: Uncertain) -> Uncertain:
        return (self.restore(value) if self.restore else value).within(*self.bounds)

    @one_thread()
    def predict(self, theta: Array) -> Uncertain:
        if not len(theta):
            return Uncertain.exact(np.empty((0, self.outputs.dim)))
        return self._restored(self.smooth(theta))

    def at(self, theta: Array) -> Uncertain:
        """The function at these θ, computed directly unless they outnumber the anchors."""
        if not 0 < len(theta) <= anchors_wanted(theta.shape[1]):
            return self.predict(theta)
        return self._restored(self.direct(theta))

    def _between_anchors(self, theta: Array) -> Uncertain:
        """The paths are regressed like the values. Each end of the interval follows the nearest
        anchors' own, since a regression would spread one anchor's large error to all others."""
        value, regression = self._anchored
        between = regression.predict(theta)
        weights = regression.nearness(theta)
        offsets = value.offsets
        is_open = np.isinf(offsets)
        local = np.where(
            (weights > 0.05) @ is_open, np.inf, weights @ np.where(is_open, 0, offsets)
        )
        closed = replace(value, quantiles=None)
        carried = closed.through(between.mean, partial(regression.carried, theta))
        # A left-out anchor leaves a gap twice as wide, and so at least twice the error.
        std = np.minimum(np.sqrt(between.variance), weights @ regression.left_out_errors() / 2)
        beyond = self.range.beyond(theta).max(axis=1)[:, None]
        std = np.where(beyond > 0, np.sqrt(between.variance), std)
        std = np.hypot(std, deviation(beyond) * regression.scale)

        def draw(block: slice) -> Array:
            return with_std(between.paths(), std)[block]

        key = key_of(self.key, value.mean)
        error = Uncertain.of_source(0 * std, std, key, Source.INTEGRATION, draw)
        return add(carried.with_offsets(local), error)


def interpolated_source(function: RandomFunction) -> tuple[Interpolated, Indices] | None:
    """The Interpolated of which this function is some outputs, and which they are."""
    columns = np.arange(function.outputs.dim)
    while isinstance(function, Selected):
        columns = function.columns[columns]
        function = function.whole
    return (function, columns) if isinstance(function, Interpolated) else None
