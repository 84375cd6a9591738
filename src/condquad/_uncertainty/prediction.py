"""What an emulator or an estimator knows of m quantities, for k standardised outputs."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

import numpy as np

from .._types import Array
from .paths import as_paths
from .sources import Source


@dataclass(frozen=True)
class Prediction:
    """`paths()` is (PATHS, m, k), and its mean square is close to the sum of the variances."""

    mean: Array  # (m, k)
    variances: Mapping[Source, Array]  # each (m, k)
    paths: Callable[[], Array]

    @classmethod
    def linear(cls, source: Source, loadings: Array, key: int) -> "Prediction":
        """An error alone: Σ loadings[q] · ξ_q, for loadings (q, m, k)."""
        variance = np.einsum("qmk,qmk->mk", loadings, loadings)
        return cls(np.zeros(variance.shape), {source: variance}, lambda: as_paths(loadings, key))

    @property
    def variance(self) -> Array:
        return np.asarray(sum(self.variances.values(), np.zeros(self.mean.shape)))

    def __add__(self, other: "Prediction") -> "Prediction":
        """The sum of two whose errors are independent."""
        variances = dict(self.variances)
        for source, variance in other.variances.items():
            variances[source] = variances.get(source, 0) + variance
        return Prediction(self.mean + other.mean, variances, lambda: self.paths() + other.paths())

    def with_mean(self, mean: Array) -> "Prediction":
        return replace(self, mean=mean)

    def scaled(self, factor: Array | float) -> "Prediction":
        """The error alone is multiplied, by something that broadcasts against (m, k)."""
        variances = {source: factor**2 * variance for source, variance in self.variances.items()}
        return Prediction(self.mean, variances, lambda: factor * self.paths())

    def affine(self, factor: Array | float, offset: Array | float) -> "Prediction":
        return self.scaled(factor).with_mean(offset + factor * self.mean)

    def attributed(self, old: Source, new: Source) -> "Prediction":
        """The prediction with one source's variance counted as another's."""
        variances = dict(self.variances)
        if old in variances:
            moved = variances.pop(old)
            variances[new] = variances.get(new, 0) + moved
        return replace(self, variances=variances)
