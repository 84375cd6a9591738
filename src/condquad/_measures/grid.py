"""One-dimensional quadrature for any marginal, on a grid that serves every θ.

Each distribution becomes a vector of weights on the same nodes. Kernel means and double
integrals are then exact for one linear functional, so that a posterior variance cannot
turn negative through quadrature error, however ill-conditioned the Gram matrix.
"""

from functools import cache, cached_property
from typing import Protocol, Self

import numpy as np
from numpy.polynomial import legendre
from scipy import special

from .._kernels.kernels import Shape
from .._kernels.warp import Warp
from .._types import Array, Indices
from .block import MAX_SCORE


@cache
def _gauss_rule(order: int) -> tuple[Array, Array, Array]:
    """Nodes and weights on [−1, 1], and the Legendre series of each node's Lagrange polynomial."""
    nodes, weights = legendre.leggauss(order)
    return nodes, weights, np.linalg.inv(legendre.legvander(nodes, order - 1)).astype(float)


_SCORES = np.linspace(-MAX_SCORE, MAX_SCORE, 61)
_FINE_NODES, _FINE_WEIGHTS, _TO_LEGENDRE = _gauss_rule(8)
_LAST_TERMS = _TO_LEGENDRE[-2:].T
# The nodes, and a probe just inside each end of a panel, where they would not see a jump.
_PROBED = np.r_[-1 + 1e-11, _FINE_NODES, 1 - 1e-11]
_TO_PROBES = (legendre.legvander(_PROBED[[0, -1]], 7) @ _TO_LEGENDRE).T
_UNSEEN = (1 - _FINE_NODES[-1]) / 2  # the share of a panel beyond its last node
# Of refinement; quantiles may be noisy throughout, so it is capped.
_LEVELS = 12
_MOST_CUT = 256
_CACHED = 2**16  # numbers that stay in the processor's cache
_WIDEST = 0.7  # in the kernel's own units
_DECAY = _WIDEST * np.array([1, 2, 3, 4, 6, 8, 11, 14, 18, 24, 32, 45, 64])


class Scalars(Protocol):
    """m scalar distributions. Arguments and results are (m, q), and m = 1 broadcasts."""

    @property
    def discrete(self) -> bool:
        """Whether they have `atoms` in place of a density."""

    def __len__(self) -> int:
        """m."""

    def take(self, rows: Indices) -> Self:
        """The grids with these numbers."""

    def values(self, scores: Array) -> Array:
        """The quantiles at these normal scores."""

    def scores(self, values: Array) -> Array:
        """The normal scores of these values."""

    def density(self, values: Array) -> Array:
        """The density at these values."""

    @property
    def support(self) -> tuple[Array, Array]:
        """The lower and upper ends, each (m,)."""

    def atoms(self) -> tuple[Array, Array]:
        """The values and probabilities of a single discrete one."""


class Grid:
    """Gauss–Legendre panels in the warped input, narrow beside the kernel's range."""

    def __init__(
        self, shape: Shape, rate: float, warp: Warp, typical: Scalars, runs: Array
    ) -> None:
        """`typical` holds the distributions at the runs, and `runs` their warped inputs."""
        self._warp = warp
        self.edges = _edges(shape, rate, warp, typical, runs)
        self.order = 8 if len(self.edges) < 200 or len(typical) == 1 else 4
        self._unit_nodes, self._unit_weights, self._to_lagrange = _gauss_rule(self.order)
        half = np.diff(self.edges)[:, None] / 2
        self.nodes = (self.edges[:-1, None] + half * (1 + self._unit_nodes)).ravel()
        self._lengths = (half * self._unit_weights).ravel()
        self._shape = shape
        self._rate = rate

    def weights(self, marginal: Scalars) -> Array:
        """The quadrature weights, (m, nodes).

        The density gives them where the grid resolves it, quantiles elsewhere.
        """
        weights = np.zeros((len(marginal), len(self.nodes)))
        if not marginal.discrete:
            values, stretch = self._warp.invert(self.nodes)
            low, high = marginal.support
            inside = slice(*np.searchsorted(values, [low.min(), high.max()]))
            # SciPy is several times faster inside the support, on arrays that stay in cache.
            step = _CACHED // len(values) + 1
            for start in range(0, len(marginal), step):
                rows = np.arange(start, min(start + step, len(marginal)))
                weights[rows, inside] = marginal.take(rows).density(values[None, inside])
            with np.errstate(over="ignore", invalid="ignore"):  # such a row is redone below
                weights *= stretch * self._lengths
        for row in np.flatnonzero(~(np.abs(weights.sum(axis=1) - 1) < 1e-10)):
            single = marginal.take(np.array([row]))
            values, mass = single.atoms() if single.discrete else self._quantile_rule(single)
            weights[row] = self._scatter(self._warp(values), mass)
        return np.asarray(weights / weights.sum(axis=1, keepdims=True))

    def occupied(self, weights: Array) -> tuple[slice, slice]:
        """The panels, and their nodes, beyond which every weight is lost to rounding."""
        first, last = np.flatnonzero(np.abs(weights).max(axis=0) > 1e-20)[[0, -1]] // self.order
        return slice(first, last + 1), slice(first * self.order, (last + 1) * self.order)

    def _quantile_rule(self, single: Scalars) -> tuple[Array, Array]:
        breaks = single.scores(self._warp.invert(self.edges)[0][None])[0]
        edges = np.union1d(_SCORES, breaks)
        low = edges[:-1]
        high = edges[1:]
        # The last quantiles stand for all that lies beyond them.
        values = [single.values(_SCORES[None, [0, -1]])[0]]
        masses = [np.full(2, np.sqrt(2 * np.pi) * special.ndtr(-MAX_SCORE))]
        for level in range(_LEVELS, -1, -1):
            half = (high - low)[:, None] / 2
            scores = low[:, None] + half * (1 + _PROBED)
            probed = single.values(scores.reshape(1, -1)).reshape(scores.shape)
            quantiles = probed[:, 1:-1]
            mass = half * _FINE_WEIGHTS * np.exp(-(scores[:, 1:-1] ** 2) / 2)
            # A jump or kink in the density shows in the last Legendre terms of its panel.
            bounded = np.arctan(self._warp(probed))
            last_terms = bounded[:, 1:-1] @ _LAST_TERMS
            at_probes = _UNSEEN * (bounded[:, 1:-1] @ _TO_PROBES - bounded[:, [0, -1]])
            roughness = np.abs(np.c_[last_terms, at_probes]).sum(axis=1) * mass.sum(axis=1)
            rough = (roughness > 1e-12) & (level > 0)
            rough[np.argsort(-roughness)[_MOST_CUT:]] = False
            values.append(quantiles[~rough].ravel())
            masses.append(mass[~rough].ravel())
            if not rough.any():
                break
            # Every value in a gap has the score of the jump, so a cut by value lands on it.
            by_value = single.scores(probed[rough][:, [0, -1]].mean(axis=1)[None])
            by_value = np.clip(by_value, low[rough], high[rough])
            cuts = np.sort(np.r_[np.linspace(low[rough], high[rough], 5), by_value], axis=0)
            low = cuts[:-1].ravel()
            high = cuts[1:].ravel()
        return np.concatenate(values), np.concatenate(masses)

    def _scatter(self, points: Array, mass: Array) -> Array:
        """Weights that integrate each panel's polynomials as these point masses do."""
        points = np.clip(points, self.edges[0], self.edges[-1])
        panel = np.clip(np.searchsorted(self.edges, points) - 1, 0, len(self.edges) - 2)
        local = 2 * (points - self.edges[panel]) / np.diff(self.edges)[panel] - 1
        shares = legendre.legvander(local, self.order - 1) @ self._to_lagrange * mass[:, None]
        targets = panel[:, None] * self.order + np.arange(self.order)
        return np.bincount(targets.ravel(), shares.ravel(), len(self.nodes)).astype(float)

    @cached_property
    def kink_correction(self) -> Array:
        """What a panel's own block of the kernel matrix lacks, (panels, order, order).

        A Matérn kernel has a kink on the diagonal. Integrating its smooth branch over each
        triangle restores the order of the Gauss rule.
        """
        integrals = legendre.legint(self._to_lagrange, lbnd=-1)
        integrated = legendre.legval(self._unit_nodes, integrals).T
        share_below = integrated / self._unit_weights
        nodes = self._rate * self.nodes.reshape(-1, self.order)
        narrow = self._rate * np.diff(self.edges) < 4
        gaps = (nodes[:, :, None] - nodes[:, None, :]) * narrow[:, None, None]
        triangle = share_below * self._shape.profile(gaps)
        return triangle + triangle.swapaxes(1, 2) - self._shape.profile(np.abs(gaps))


def _edges(shape: Shape, rate: float, warp: Warp, typical: Scalars, runs: Array) -> Array:
    """Panels that follow the quantiles, cut finer wherever the kernel would outrun them."""
    typical = typical.take(np.unique(np.linspace(0, len(typical) - 1, 32).astype(np.intp)))
    edges = _outline(warp, typical, runs)
    if shape is not Shape.RBF:
        edges = np.union1d(edges, runs)  # where the posterior mean has its kinks
    # The kernel's decay beside each run, on a lattice so that neighbours share their edges.
    offsets = _DECAY[1.5 * shape.reach > _DECAY]
    lattice = np.round(rate * runs[:, None] / _WIDEST + np.r_[-offsets, 0, offsets] / _WIDEST)
    near = np.unique(lattice) * _WIDEST / rate
    near = near[(near > edges[0]) & (near < edges[-1])]
    too_wide = rate * np.diff(edges)[np.searchsorted(edges, near) - 1] > _WIDEST
    edges = np.union1d(edges, near[too_wide])
    edges = edges[np.r_[True, np.diff(edges) > 1e-13 * np.maximum(np.abs(edges[1:]), 1)]]
    # Far from the runs only the double integral needs fine panels, and only where there is mass.
    mass = np.diff(special.ndtr(typical.scores(warp.invert(edges)[0][None]))).max(axis=0)
    finest = 1e-6 if len(typical) == 1 else 2e-3
    pieces = np.ceil(np.minimum(np.diff(edges) * rate / _WIDEST, mass / finest))
    counts = np.r_[0, np.cumsum(np.maximum(pieces, 1))]
    return np.interp(np.arange(counts[-1] + 1), counts, edges)


def _outline(warp: Warp, typical: Scalars, runs: Array) -> Array:
    scores = np.clip(_SCORES, -4, 4) if typical.discrete else _SCORES
    quantiles = warp(typical.values(scores[None]))
    ends = warp(np.array([np.min(typical.support), np.max(typical.support)]))
    middle = len(scores) // 2
    parts = [quantiles.min(axis=0)[: middle + 1], quantiles.max(axis=0)[middle:], ends]
    if len(typical) > 1 or typical.discrete:
        bulk = np.r_[quantiles[:, np.abs(scores) <= 3].ravel(), runs]
        pooled = np.quantile(bulk, np.linspace(0, 1, 33))
        # Geometric panels reach the distributions of a θ far outside the runs.
        steps = max(np.ptp(pooled), 1.0) * 1.6 ** np.arange(-3.0, 6.0)
        parts += [pooled, pooled[0] - steps, pooled[-1] + steps]
    edges = np.concatenate(parts)
    return np.unique(edges[np.isfinite(edges)])
