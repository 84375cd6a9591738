"""The spread of f itself at a θ: from its inputs by way of the model, and from its noise."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._arrays.outputs import shape_of
from .._arrays.reading import as_floats
from .._kernels.warp import apply_warps
from .._measures.family import Family
from .._measures.measure import Measure
from .._measures.pointwise import Pointwise
from .._measures.rows import Rows, Table
from .._models.model import Model
from .._models.noise_shape import fit_shape
from .._types import Array
from . import functionals
from .diagnostics import Diagnostics
from .estimate import Estimate, root_mean_square
from .expectation import Expectation
from .functionals import Statistic, Summary
from .labels import index_labels, output_labels, with_theta

_MOST_RUNS = 8192  # whose residuals stand for the noise
_RESAMPLES = 48
_GOLDEN = (np.sqrt(5) - 1) / 2


def _unchanged(values: Array) -> Array:
    return values


class _Spread:
    """At one θ, (1, d). The noise is that of the nearest runs, scaled to this θ."""

    def __init__(self, model: Model, family: Family, theta: Array, noise: Array) -> None:
        runs = model.table
        self._bounds = model.bounds
        whole = Expectation(model, family)
        self._ends = np.array([runs.y.min(0), runs.y.max(0)])
        self._binary = (runs.y == self._ends[:, None]).any(axis=0).all(axis=0) & (model.scale > 0)
        self._measure = Measure((Rows((Table(theta, np.ones(1)),), False),), family.theta)
        self._integral = fitted = whole
        if runs.x.size:
            self._measure = family.at(theta)
            self._integral = Expectation(model, Pointwise(family, theta))
            fitted = Expectation(model, Pointwise(family))
        self._pool = runs.y[:0]
        if not noise.any():
            return
        gaps = apply_warps(whole.scales, runs.theta) - apply_warps(whole.scales, theta)
        gaps = np.where(np.array(family.theta.levels, int) > 0, 9.0 * (gaps != 0), gaps)
        order = runs.shuffle[::-1][
            np.argsort((gaps[runs.shuffle[::-1]] ** 2).sum(axis=1), kind="stable")
        ]
        if ladder := runs.measure.ladder:
            order = order[ladder.levels(runs.x[order]) == ladder.top]
        near = order[:_MOST_RUNS]
        residuals = runs.y[near] - fitted.mean(fitted.seen[near])
        sizes = root_mean_square(residuals)
        if len(near) == len(order):  # a fit follows its own runs a little
            residuals *= np.maximum(noise / np.where(sizes > 0, sizes, 1), 1)
        for j in np.flatnonzero(noise * sizes > 0)[:64]:
            if shape := fit_shape(
                runs.theta[near], family.theta.levels, residuals[:, j] / sizes[j]
            ):
                residuals[:, j] *= np.sqrt(shape(theta) / shape(runs.theta[near]))
        count = max(int(len(order) ** 0.85), 32) if theta.size else len(order)
        self._pool = residuals[:count] * (noise > 0)

    def _with_noise(self, statistic: Statistic, pool: Array) -> Statistic:
        """For a result that takes two values, the fitted mean is the chance of the higher."""
        noise = np.sort(pool - pool.mean(axis=0), axis=0) if len(pool) else 0 * self._ends[:1]

        def noisy(values: Array, weights: Array) -> Any:
            copies = max(8 * len(noise) // len(values), 1)
            turns = (np.arange(copies * len(values)) * _GOLDEN % 1 * len(noise)).astype(int)
            drawn = np.clip(np.repeat(values, copies, axis=0) + noise[turns], *self._bounds)
            for end in self._ends:  # a floor that the model has learned, but for rounding
                drawn = np.where(
                    np.abs(drawn - end) <= 1e-12 * np.ptp(self._ends, axis=0), end, drawn
                )
            found = np.array(statistic(drawn, np.repeat(weights, copies) / copies))
            for j in np.flatnonzero(self._binary):
                high = np.interp(weights @ values[:, j], self._ends[:, j], [0, 1])
                steps = np.array([0, 1 - high, 0, 0, high, 0])
                found[..., j] = statistic(self._ends[:, [j]].repeat(3, axis=0), steps)[..., 0]
            return found

        return noisy

    def summarise(self, statistic: Statistic, rarity: float, step: float) -> Summary:
        """`step` is what one run in the pool, unseen so far, could change."""
        pool = self._pool
        measure = self._measure
        rng = np.random.default_rng(0)
        noisy = self._with_noise(statistic, pool)
        found = functionals.over_theta(self._integral, measure, noisy, rarity)
        if not len(pool):
            return found._replace(std=np.hypot(found.std, step / 2**17))
        values = self._integral.mean(measure.values(rng.standard_normal((4096, measure.dim))))

        def given(rows: Any) -> Any:
            return self._with_noise(statistic, pool[rows])(values, np.full(4096, 1 / 4096))

        each = [given(rng.integers(len(pool), size=len(pool))) for _ in range(_RESAMPLES)]
        # The nearer half shows how the noise changes with θ, and errs as much by chance.
        local = given(slice(len(pool) // 2)) - given(slice(None))
        doubt = np.hypot(np.hypot(np.std(each, axis=0), local), step / len(pool)) * ~self._binary
        return found._replace(std=np.hypot(found.std, doubt))


class Outcome:
    """The distribution of f's result at θ, noise included. Made by `Posterior.outcome`."""

    def __init__(
        self, model: Model, family: Family, theta: Array, single: bool, diagnostics: Diagnostics
    ) -> None:
        found = [diagnostics.outputs[name] for name in model.outputs.names]
        noise = np.array([o.noise * (o.noise > 0.3 * o.left_out_error) for o in found])
        noise *= noise > 1e-12 * model.scale  # rounding is no noise
        self._spreads = [_Spread(model, family, point[None], noise) for point in theta]
        self._model = model
        self._diagnostics = diagnostics
        self._theta = family.theta
        self._points = theta
        self._many = () if single else (len(theta),)

    def _estimate(
        self, statistic: Statistic, limits: Any, rarity: float = 0.5, step: float = 0.0
    ) -> Estimate:
        outputs = self._model.outputs
        each = [spread.summarise(statistic, rarity, step) for spread in self._spreads]
        lead = np.shape(each[0].mean)[:-1]
        tail = shape_of(outputs)
        mean, std, entries = (
            None if own[0] is None else np.reshape(own, self._many + lead + tail)
            for own in zip(*each, strict=True)
        )
        labels = {
            k: v.reshape(v.shape + (1,) * len(tail)) for k, v in index_labels(lead, "at").items()
        }
        along = self._many + (1,) * len(lead + tail)
        labels = with_theta(labels | output_labels(outputs), self._theta, self._points, along)
        found = Estimate(
            mean, std, None, self._diagnostics, _range=limits, _labels=labels, _entries=entries
        )
        return (
            replace(found, names=outputs.names, _outputs=outputs)
            if outputs.form == "dict"
            else found
        )

    def probability(
        self, above: ArrayLike | None = None, below: ArrayLike | None = None
    ) -> Estimate:
        """The chance that one run's result is above one limit, below one, or between the two.

        For the chance that the mean I(θ) exceeds a limit when θ is random, see
        `Posterior.tail_probability`.
        """
        if above is None and below is None:
            raise TypeError("Give above, below or both, as in probability(above=30).")
        sides: list[tuple[Any, Callable[[Array], Array]]] = [
            (above, _unchanged),
            (below, np.negative),
        ]
        limits = np.broadcast_arrays(
            *(as_floats(end, "A limit") for end, _ in sides if end is not None)
        )
        if limits[0].ndim > 1 or (len(limits) == 2 and (limits[0] >= limits[1]).any()):
            raise ValueError(
                f"above is {above!r} and below is {below!r}. Give numbers or lists, with "
                "above the lesser."
            )
        turns = [turn for end, turn in sides if end is not None]
        tails = [functionals.exceedance(t, t(end)) for t, end in zip(turns, limits, strict=True)]

        def chance(values: Array, weights: Array) -> Any:
            return np.maximum(sum(tail(values, weights) for tail in tails) - len(tails) + 1, 0)

        return self._estimate(chance, (0.0, 1.0), step=1.0)

    def quantile(self, level: ArrayLike) -> Estimate:
        """The value that one run's result stays below with probability `level`."""
        statistic = functionals.quantile(_unchanged, level)
        levels = np.asarray(level, float)
        rarity = float(np.minimum(levels, 1 - levels).min())
        runs = len(self._spreads[0]._pool)
        limits = tuple(self._model.bounds.reshape(2, *shape_of(self._model.outputs)))
        found = self._estimate(statistic, limits, rarity)
        if not 0 < rarity * runs < 2:
            return found
        concern = (
            f"level lies beyond what the noise of {runs} nearby runs can show, so the quantile may "
            "be too near the centre. Add runs."
        )
        return replace(found, diagnostics=self._diagnostics._warned([concern]))

    def std(self) -> Estimate:
        """The standard deviation of one run's result."""

        def spread(values: Array, weights: Array) -> Any:
            return np.hypot.reduce((values - weights @ values) * np.sqrt(weights)[:, None], axis=0)

        return self._estimate(spread, (0.0, np.inf))

    def __repr__(self) -> str:
        return (
            f"<Outcome at {len(self._points)} value(s) of θ: ask for probability, quantile or std>"
        )
