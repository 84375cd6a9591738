"""Sample paths of the prior, from random Fourier features (Rahimi and Recht, 2007).

A posterior's error lies at frequencies that the prior finds rare. So frequencies are drawn widely,
and then resampled by how much of each the runs fail to interpolate, with weights that keep the
prior's covariance.
"""

from collections.abc import Callable

import numpy as np
from scipy import special

from .._kernels.kernels import Shape
from .._kernels.means import Integrals, weighted_waves
from .._kernels.product import ProductKernel, waves
from .._types import Array, Mask
from .._uncertainty.paths import PATHS

_PROPOSED = 1024
_FREQUENCIES = 192
_PROBES = 48  # points at which the error of interpolation is measured
_STRETCHES = 8  # of the prior's spectrum, in geometric steps


class PriorPaths:
    """`interpolation` gives the kriging weights, (n, p), at points (p, d)."""

    def __init__(
        self,
        kernel: ProductKernel,
        centres: Array,
        interpolation: Callable[[Array], Array],
        rng: np.random.Generator,
    ) -> None:
        frequencies, weights = _propose(kernel, centres, rng)
        probes = _probes(centres, kernel, rng)
        at_centres = weighted_waves(interpolation(probes).T, centres, frequencies)
        missed = weights * np.abs(waves(probes, frequencies) - at_centres) ** 2 + 1e-300
        chance = (missed / missed.sum(axis=1, keepdims=True)).mean(axis=0)
        chance = 0.9 * chance + 0.1 * weights / weights.sum()
        marks = (rng.random() + np.arange(_FREQUENCIES)) / _FREQUENCIES
        picks = np.searchsorted(np.cumsum(chance)[:-1], marks)
        kept, counts = np.unique(picks, return_counts=True)
        amplitudes = np.sqrt(weights[kept] / chance[kept] * counts / _FREQUENCIES)
        self.frequencies: Array = frequencies[kept]
        normals = rng.standard_normal((2 * len(kept), PATHS))
        self._coefficients = amplitudes.repeat(2)[:, None] * normals

    def at(self, points: Array) -> Array:
        """The prior's sample paths at n points, (n, PATHS)."""
        return np.asarray(waves(points, self.frequencies).view(float) @ self._coefficients)

    def integrated(self, integrals: Integrals) -> Array:
        """The m integrals of the prior's sample paths, (m, PATHS)."""
        features = integrals.characteristic(self.frequencies)
        return np.asarray(features.view(float) @ self._coefficients)


def _propose(
    kernel: ProductKernel, centres: Array, rng: np.random.Generator
) -> tuple[Array, Array]:
    """Frequencies, (F, d), of which each has a few axes stretched, and their importance weights."""
    dim = len(kernel.shapes)
    chances = np.minimum(np.array([0.0, 1.0, 2.0, 3.5]) / dim, 1)
    stretched = rng.random((_PROPOSED, dim)) < rng.choice(chances, (_PROPOSED, 1))
    frequencies = np.empty((_PROPOSED, dim))
    ratios = np.empty((_PROPOSED, dim))  # of the stretched density to the prior's
    for axis, rate in enumerate(kernel.rates):
        if kernel.unordered and kernel.unordered[axis]:
            drawn = _between_labels(rate, centres[:, axis], stretched[:, axis], rng)
        else:
            drawn = _along_axis(kernel.shapes[axis], rate, len(centres), stretched[:, axis], rng)
        frequencies[:, axis], ratios[:, axis] = drawn
    mixed = 1 + chances[:, None, None] * (ratios - 1)
    log_ratio = special.logsumexp(np.log(mixed + 1e-300).sum(axis=2), axis=0)
    return frequencies, len(chances) * np.exp(-log_ratio) / _PROPOSED


def _along_axis(
    shape: Shape, rate: float, runs: int, stretched: Mask, rng: np.random.Generator
) -> tuple[Array, Array]:
    """A Matérn's spectrum is Student-t, and matters up to what the runs can resolve."""
    dof = 2 * shape + 1
    if shape is Shape.RBF:
        factors = np.geomspace(1.5, 5, _STRETCHES)
        angular = np.sqrt(2) * rng.standard_normal(len(stretched))
    else:
        factors = np.geomspace(2, np.clip(runs / rate, 8, 1e5), _STRETCHES)
        angular = rng.standard_t(dof, len(stretched)) / np.sqrt(dof)
    angular *= np.where(stretched, rng.choice(factors, len(stretched)), 1)

    def log_density(at: Array) -> Array:
        return -(at**2) / 4 if shape is Shape.RBF else -(dof + 1) / 2 * np.log1p(at**2)

    gains = log_density(angular / factors[:, None]) - log_density(angular)
    ratio = (np.exp(np.minimum(gains, 200)) / factors[:, None]).mean(axis=0)
    return rate * angular / (2 * np.pi), ratio


def _between_labels(
    rate: float, values: Array, stretched: Mask, rng: np.random.Generator
) -> tuple[Array, Array]:
    """A wave is the same for all labels, or else so fast that its phase at each is random."""
    chance = -np.expm1(-rate)
    varies = stretched | (rng.random(len(stretched)) < chance)
    gap = np.diff(np.unique(values)).min(initial=1.0)
    return varies * rng.uniform(0, 64, len(stretched)) / gap, varies / chance


def _probes(centres: Array, kernel: ProductKernel, rng: np.random.Generator) -> Array:
    """Points between pairs of runs, and a little beyond them."""
    first, second = centres[rng.integers(len(centres), size=(2, _PROBES))]
    points = first + rng.uniform(-0.4, 0.6, (_PROBES, 1)) * (second - first)
    return np.asarray(np.where(kernel.unordered or False, second, points))
