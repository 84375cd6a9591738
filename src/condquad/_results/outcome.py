"""Questions about one run's result."""

from collections.abc import Sequence
from math import prod
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._arrays.outputs import shape_of, unnamed_outputs
from .._arrays.reading import as_floats
from .._measures.measure import Measure
from .._types import Array
from .._uncertainty.paths import root_mean_square
from .diagnostics import Diagnostics
from .estimate import by_output
from .labels import index_labels, output_labels, with_theta
from .outer import Outer
from .response import Response
from .spread import Spread, SpreadStatistic
from .statistics import Sample, Statistic, exceedance, quantile


def _unchanged(values: Array) -> Array:
    return values


class Outcome:
    """The distribution of f's result at θ, noise included. Made by `Posterior.outcome`.

    Each method returns an `Estimate`, or a `Response` if θ was left out.
    """

    def __init__(
        self,
        spread: Spread,
        theta_dists: Sequence[Measure],
        diagnostics: Diagnostics,
        at: tuple[Array, tuple[int, ...]] | None,
    ) -> None:
        """`at` holds the values of θ, and the shape of a result for them."""
        self._spread = spread
        self._theta_dists = theta_dists
        self._diagnostics = diagnostics
        self._at = at

    def _answer(
        self,
        symbol: str,
        statistic: Statistic,
        lead: tuple[int, ...],
        bounds: Any,
        rarity: float = 0.5,
        step: float = 0.0,
    ) -> Any:
        """`lead` is the shape of the levels or limits, and `bounds` broadcasts against (2, k)."""
        expectation = self._spread.view.expectation
        outputs = expectation.outputs
        tail = shape_of(outputs)
        layout = unnamed_outputs(lead + tail) if lead else outputs
        ends = np.tile(np.broadcast_to(bounds, (2, outputs.dim)), prod(lead))
        facts: dict[str, Any] = {
            "outputs": layout,
            "bounds": ends,
            "width": layout.dim,
            "most_points": 2**9,
        }
        facts["symbol"] = symbol
        function = SpreadStatistic(
            **expectation.facts() | facts,
            spread=self._spread,
            statistic=statistic,
            rarity=rarity,
            step=step,
        )
        if self._at is None:
            return Response(function, self._theta_dists, self._diagnostics)
        points, many = self._at
        by_level = index_labels(lead, "at")
        labels = {name: at.reshape(at.shape + (1,) * len(tail)) for name, at in by_level.items()}
        along = many + (1,) * len(lead + tail)
        labels = with_theta(labels | output_labels(outputs), function.range.layout, points, along)
        value = function.predict(points).reshape(many + lead + tail)
        diagnostics = self._diagnostics._warned([self._beyond_the_noise(points, rarity)])
        return by_output(value, outputs, diagnostics, labels)

    def _beyond_the_noise(self, points: Array, rarity: float) -> str | None:
        runs = len(self._spread.residuals(points[:1])) if rarity < 0.5 and len(points) else 0
        if not 0 < rarity * runs < 2:
            return None
        return (
            f"level lies beyond what the noise of {runs} nearby runs can show, so the quantile may "
            "be too near the centre. Add runs."
        )

    def probability(self, above: ArrayLike | None = None, below: ArrayLike | None = None) -> Any:
        """The chance that one run's result is above one limit, below one, or between the two.

        For the chance that the mean I(θ) exceeds a limit when θ is random, see
        `Posterior.tail_probability`.
        """
        if above is None and below is None:
            raise TypeError("Give above, below or both, as in probability(above=30).")
        sides: list[tuple[Any, Outer]] = [(above, _unchanged), (below, np.negative)]
        given = [(as_floats(end, "A limit"), sign) for end, sign in sides if end is not None]
        limits = np.broadcast_arrays(*(end for end, _ in given))
        if limits[0].ndim > 1 or (len(limits) == 2 and (limits[0] >= limits[1]).any()):
            raise ValueError(
                f"above is {above!r} and below is {below!r}. Give numbers or lists, with "
                "above the lesser."
            )
        tails = [exceedance(sign, sign(end)) for (_, sign), end in zip(given, limits, strict=True)]

        def chance(sample: Sample) -> Any:
            return np.maximum(sum(tail(sample) for tail in tails) - len(tails) + 1, 0)

        return self._answer("Probability", chance, limits[0].shape, [[0.0], [1.0]], step=1.0)

    def quantile(self, level: ArrayLike) -> Any:
        """The value that one run's result stays below with probability `level`."""
        statistic = quantile(_unchanged, level)
        levels = np.asarray(level, float)
        rarity = float(np.minimum(levels, 1 - levels).min())
        return self._answer("Quantile", statistic, levels.shape, self._spread.f.bounds, rarity)

    def std(self) -> Any:
        """The standard deviation of one run's result."""

        def spread(sample: Sample) -> Any:
            deviations = sample.values - sample.weights @ sample.values
            return root_mean_square(deviations * np.sqrt(len(deviations) * sample.weights)[:, None])

        return self._answer("Standard deviation", spread, (), [[0.0], [np.inf]])

    def __repr__(self) -> str:
        where = "every θ" if self._at is None else f"{len(self._at[0])} value(s) of θ"
        return f"<Outcome at {where}: ask for probability, quantile or std>"
