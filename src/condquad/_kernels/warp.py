"""Monotone changes of one input, the same for every θ."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from .._types import Array


@dataclass(frozen=True)
class Warp:
    """t = (bend((x − centre) / width) − offset) / scale, where bend is asinh or nothing."""

    centre: float
    width: float
    bent: bool = False
    offset: float = 0.0
    scale: float = 1.0

    @classmethod
    def linear(cls, sample: Array) -> "Warp":
        return cls(*_location_and_spread(sample))

    @classmethod
    def each_linear(cls, table: Array) -> list["Warp"]:
        """One for each column."""
        low, middle, high = np.quantile(table, [0.16, 0.5, 0.84], axis=0)
        each = zip(table.T, middle.tolist(), ((high - low) / 2).tolist(), strict=True)
        return [
            cls(centre, width) if width else cls.linear(column) for column, centre, width in each
        ]

    @classmethod
    def compressing(cls, sample: Array) -> "Warp":
        """Like a logarithm for an input of one sign; otherwise it draws in both tails."""
        sizes = np.abs(sample[sample != 0])
        if len(sizes) and (sample.min() >= 0 or sample.max() <= 0):
            centre = 0.0
            width = float(np.quantile(sizes, 0.01))
        else:
            centre, width = _location_and_spread(sample)
        bent = np.arcsinh((sample - centre) / width)
        if np.ptp(sample) == 0 or np.corrcoef(bent, sample / sizes.max())[0, 1] > 0.995:
            return cls.linear(sample)
        return cls(centre, width, True, *_location_and_spread(bent))

    @classmethod
    def logarithmic(cls, sample: Array) -> "Warp":
        """`compressing`, but a positive sample keeps the logarithm far below its least value.

        The mass down there then lies far from the runs, and counts as unknown.
        """
        if not (warp := cls.compressing(sample)).bent or sample.min() <= 0:
            return warp
        width = max(1e-30 * sample.min(), 1e-250 * sample.max(), 1e-305)
        return cls(0.0, width, True, *_location_and_spread(np.arcsinh(sample / width)))

    def __call__(self, values: Array) -> Array:
        plain = (values - self.centre) / self.width
        return ((np.arcsinh(plain) if self.bent else plain) - self.offset) / self.scale

    def invert(self, points: Array) -> tuple[Array, Array]:
        """The values at these points, and dx/dt there."""
        inner = points * self.scale + self.offset
        if not self.bent:
            return self.centre + self.width * inner, np.full_like(inner, self.width * self.scale)
        return self.centre + self.width * np.sinh(inner), self.width * self.scale * np.cosh(inner)

    def with_score(self, values: Array, score: Array) -> tuple[Array, Array]:
        """The points for these values, and the gradient of their own log density."""
        points = self(values)
        jacobian = self.scale * np.tanh(points * self.scale + self.offset) * self.bent
        return points, score * self.invert(points)[1] + jacobian


def apply_warps(warps: Sequence[Warp], values: Array) -> Array:
    result = np.empty_like(values)
    for j, warp in enumerate(warps):
        result[:, j] = warp(values[:, j])
    return result


def _location_and_spread(sample: Array) -> tuple[float, float]:
    low, middle, high = np.quantile(sample, [0.16, 0.5, 0.84])
    span = np.ptp(sample)
    spread = (high - low) / 2 or (span * (sample / span).std() if span else abs(middle)) or 1.0
    return float(middle), float(spread)
