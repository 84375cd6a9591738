"""A function of θ that is costly at each θ, evaluated at some and regressed between them."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from .._emulators.candidates import FitCache
from .._emulators.data import Data
from .._emulators.search_space import SearchSpace
from .._threads import one_thread
from .._types import Array, Indices
from .._uncertainty.arithmetic import add
from .._uncertainty.paths import LazyPaths, with_std
from .._uncertainty.sources import Source, key_of
from .._uncertainty.uncertain import Uncertain, concatenate
from .qmc import anchors_among
from .random_function import RandomFunction, _Selected, in_chunks
from .regression import ThetaRegression
from .unseen import deviation


@dataclass(frozen=True, eq=False, kw_only=True)
class Interpolated(RandomFunction):
    """`direct` gives it at any θ, on a scale on which it is smooth. `restore` leaves that scale."""

    direct: Callable[[Array], Uncertain]
    restore: Callable[[Uncertain], Uncertain] | None = None
    restore_mean: Callable[[Array], Array] = np.asarray

    @cached_property
    @one_thread()
    def _anchored(self) -> tuple[Uncertain, ThetaRegression]:
        layout = self.range.layout
        anchors = anchors_among(self.range.seen, layout)
        value = self.direct(anchors)
        runs = replace(Data.without_x(anchors, value.mean), theta_levels=layout.levels)
        return value, ThetaRegression(runs, SearchSpace(draft=True), FitCache(), "")

    def smooth_mean(self, theta: Array) -> Array:
        """The estimate, on the scale of `direct`."""
        return self._anchored[1].mean(theta)

    @one_thread()
    def smooth(self, theta: Array) -> Uncertain:
        """The estimate and its error, on the scale of `direct`."""
        return concatenate([self._at(chunk) for chunk in in_chunks(theta)])

    def mean(self, theta: Array) -> Array:
        values = self.restore_mean(self.smooth_mean(theta))
        return np.asarray(np.clip(values, *self.bounds))

    @one_thread()
    def predict(self, theta: Array) -> Uncertain:
        if not len(theta):
            return Uncertain.exact(np.empty((0, self.outputs.dim)))
        value = self.smooth(theta)
        return (self.restore(value) if self.restore else value).within(*self.bounds)

    def exactly_at(self, theta: Array) -> Uncertain:
        """With no regression, unless these θ are more than the anchors would be."""
        if not len(theta) or len(theta) > min(16 * 2 ** theta.shape[1], 256):
            return self.predict(theta)
        value = self.direct(theta)
        return (self.restore(value) if self.restore else value).within(*self.bounds)

    def _at(self, theta: Array) -> Uncertain:
        value, regression = self._anchored
        between = regression.predict(theta)
        finite = replace(value, std=np.where(np.isinf(value.std), 0, value.std))
        carried = finite.through(between.mean, partial(regression.carried, theta))
        # Errors that differ from one anchor to the next are not smoothed away where they are real.
        weights = regression.nearness(theta)
        local = weights @ finite.std
        is_open = (weights > 0.05) @ np.isinf(value.std)
        carried = carried.with_std(np.maximum(carried.std, 0.7 * local))
        beyond = deviation(self.range.beyond(theta).max(axis=1))[:, None] * regression.scale
        own = np.sqrt(between.variance + beyond**2)
        key = key_of(self.key, value.mean)
        paths = LazyPaths(lambda block: {key: with_std(between.paths(), own)[block]}, own.size)
        shares = {(key, Source.INTEGRATION): np.ones(own.shape)}
        total = add(carried, Uncertain(0 * own, own, shares, paths))
        return replace(total, std=np.where(is_open, np.inf, total.std))


def interpolated_source(function: RandomFunction) -> tuple[Interpolated, Indices] | None:
    """The Interpolated of which this function is some outputs, and which they are."""
    columns = np.arange(function.outputs.dim)
    while isinstance(function, _Selected):
        columns = function.columns[columns]
        function = function.whole
    return (function, columns) if isinstance(function, Interpolated) else None
