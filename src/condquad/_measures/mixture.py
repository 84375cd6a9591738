"""A mixture of Gaussians, fitted to weighted draws."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import special

from .._types import Array, Indices

_MOST_COMPONENTS = 8
_STEPS = 15
_REFINING_STEPS = 4
_MOST_NEWTON_STEPS = 128
_FARTHEST = 30.0  # in normal scores. A tail's mass underflows at 38.


@dataclass(frozen=True)
class GaussianMixture:
    weights: Array  # (K,)
    means: Array  # (K, d)
    covs: Array  # (K, d, d)

    @cached_property
    def roots(self) -> Array:
        return np.asarray(np.linalg.cholesky(self.covs))

    def log_densities(self, points: Array) -> Array:
        """The log of each component's density times its weight, (n, K)."""
        return self._leading(points)[1].T

    def _leading(self, points: Array) -> tuple[Array, Array]:
        """On the first h axes: whitened points, (K, n, h), and weighted log densities, (K, n)."""
        count = points.shape[1]
        roots = self.roots[:, :count, :count]
        white = (points - self.means[:, None, :count]) @ np.linalg.inv(roots).swapaxes(1, 2)
        log_volumes = np.log(np.diagonal(roots, axis1=1, axis2=2)).sum(axis=1)
        constants = np.log(self.weights) - log_volumes - count * np.log(2 * np.pi) / 2
        return white, constants[:, None] - np.einsum("knd,knd->kn", white, white) / 2

    def log_density(self, points: Array) -> Array:
        return np.asarray(special.logsumexp(self.log_densities(points), axis=1))

    def draws(self, normals: Array) -> Array:
        """Draws, (n, d), from (n, 1 + d) standard normals, of which the first picks a component."""
        labels = np.searchsorted(np.cumsum(self.weights[:-1]), special.ndtr(normals[:, 0]))
        points = self.means[labels]
        for label, root in enumerate(self.roots):
            points[labels == label] += normals[labels == label, 1:] @ root.T
        return np.asarray(points)

    def select(self, axes: Indices) -> "GaussianMixture":
        return GaussianMixture(self.weights, self.means[:, axes], self.covs[:, axes[:, None], axes])

    def given(self, held: Array) -> tuple[Array, Array, Array]:
        """Weights (K, n), means (K, n, d) and roots (K, d, d − h), with the first h axes held."""
        count = held.shape[1]
        white, logs = self._leading(held)
        means = self.means[:, None] + white @ self.roots[..., :count].swapaxes(1, 2)
        return special.softmax(logs, axis=0), means, self.roots[..., count:]

    def _in_turn(self, held: Array, place: Callable[[int, Array, Array, Array], Array]) -> Array:
        """Each further axis is placed by its log weights, centres and stds, given the earlier."""
        points = [*held.T]
        logs = np.repeat(np.log(self.weights)[:, None], len(held), axis=1)
        white = np.empty((*self.means.shape, len(held)))
        for j in range(self.means.shape[1]):
            shifts = np.einsum("kj,kjn->kn", self.roots[:, j, :j], white[:, :j])
            centres = self.means[:, j, None] + shifts
            stds = self.roots[:, j, j, None]
            if j == len(points):
                points.append(place(j, special.log_softmax(logs, axis=0), centres, stds))
            white[:, j] = (points[j] - centres) / stds
            logs -= white[:, j] ** 2 / 2 + np.log(stds)
        return np.column_stack(points)

    def values(self, scores: Array, held: Array | None = None) -> Array:
        """Rosenblatt's map from independent normals: of all axes, or of those after `held`."""
        held = scores[:, :0] if held is None else held
        first = held.shape[1]

        def place(axis: int, logs: Array, centres: Array, stds: Array) -> Array:
            axis_scores = scores[:, axis - first]
            side = np.where(axis_scores > 0, -1.0, 1.0)  # a lower tail keeps its precision
            lower = np.maximum(side * axis_scores, -_FARTHEST)
            return np.asarray(side * _quantiles(np.exp(logs), side * centres, stds, lower))

        return self._in_turn(np.broadcast_to(held, (len(scores), first)), place)

    def scores(self, points: Array) -> Array:
        """The inverse of `values`."""
        scores = np.empty(points.shape)

        def place(axis: int, logs: Array, centres: Array, stds: Array) -> Array:
            white = (points[:, axis] - centres) / stds
            side = np.where((np.exp(logs) * special.ndtr(white)).sum(axis=0) > 0.5, -1.0, 1.0)
            tail = np.logaddexp.reduce(logs + special.log_ndtr(side * white), axis=0)
            scores[:, axis] = side * special.ndtri_exp(tail)
            return points[:, axis]

        self._in_turn(points[:, :0], place)
        return scores

    def refined(self, points: Array, weights: Array, effective: float) -> "GaussianMixture":
        """The mixture after a few EM steps on weighted points, whose moments it then has.

        It gains a wide component for heavy tails, if Akaike's criterion favours one.
        """
        mean = weights @ points
        cov = (weights * (points - mean).T) @ (points - mean)
        floor = np.diag(1e-6 * np.diag(cov) + 1e-24)

        def converged(mixture: "GaussianMixture") -> tuple[float, "GaussianMixture"]:
            for _ in range(_REFINING_STEPS):
                shares = special.softmax(mixture.log_densities(points), axis=1)
                shares *= len(points) * weights[:, None]
                mixture = self._from_shares(points, shares, floor, effective)
            fit = effective * float(weights @ mixture.log_density(points))
            return fit - mixture._parameters, mixture

        wide = GaussianMixture(
            np.r_[0.99 * self.weights, 0.01],
            np.vstack([self.means, mean]),
            np.concatenate([self.covs, [16 * cov + floor]]),
        )
        return max(converged(self), converged(wide), key=lambda pair: pair[0])[1]

    @property
    def _parameters(self) -> float:
        dim: int = self.means.shape[1]
        return len(self.weights) * (dim + 1) * (dim + 2) / 2

    def with_wider_copy(self, share: float, factor: float) -> "GaussianMixture":
        """The mixture with this share of its mass in components `factor` times as wide."""
        return GaussianMixture(
            np.r_[(1 - share) * self.weights, share * self.weights],
            np.tile(self.means, (2, 1)),
            np.concatenate([self.covs, factor**2 * self.covs]),
        )

    @classmethod
    def fitted(cls, points: Array, effective: float) -> "GaussianMixture":
        """A mixture by expectation–maximisation, with components split while AIC improves.

        `effective` is how many independent draws the points are worth.
        """
        dim = points.shape[1]
        floor = 1e-6 * np.diag(points.var(axis=0)) + 1e-24 * np.eye(dim)

        def converged(shares: Array) -> tuple["GaussianMixture", float]:
            for _ in range(_STEPS if shares.shape[1] > 1 else 1):
                mixture = cls._from_shares(points, shares, floor, effective)
                logs = mixture.log_densities(points)
                shares = special.softmax(logs, axis=1)
            return mixture, effective * special.logsumexp(logs, axis=1).mean() - mixture._parameters

        best, score = converged(np.ones((len(points), 1)))
        while len(best.weights) < _MOST_COMPONENTS:
            trial, gained = converged(best._split(points))
            if gained <= score or len(trial.weights) <= len(best.weights):
                break
            best, score = trial, gained
        return best

    @classmethod
    def _from_shares(
        cls, points: Array, shares: Array, floor: Array, effective: float
    ) -> "GaussianMixture":
        dim = points.shape[1]
        enough = shares.mean(axis=0) >= min((dim + 2) / effective, shares.mean(axis=0).max())
        shares = shares[:, enough]
        counts = shares.sum(axis=0)
        means = shares.T @ points / counts[:, None]
        offsets = points - means[:, None]
        covs = (shares.T[..., None] * offsets).swapaxes(1, 2) @ offsets / counts[:, None, None]
        return cls(counts / counts.sum(), means, covs + floor)

    def _split(self, points: Array) -> Array:
        """Shares, (n, 2K or fewer): each component is cut across its longest axis."""
        shares = special.softmax(self.log_densities(points), axis=1)
        cut = np.argsort(-self.weights)[: _MOST_COMPONENTS - len(self.weights)]
        longest = np.linalg.eigh(self.covs[cut])[1][..., -1]
        above = np.einsum("knd,kd->nk", points - self.means[cut, None], longest) > 0
        halves = shares[:, cut] * above
        shares[:, cut] -= halves
        return np.hstack([shares, halves])


def _quantiles(weights: Array, centres: Array, stds: Array, scores: Array) -> Array:
    """Quantiles of n scalar mixtures, (K, n), by Newton's method on the score, in a bracket."""
    each = centres + stds * scores
    low, high = each.min(axis=0), each.max(axis=0)
    points = (weights * each).sum(axis=0)
    before = np.full(len(points), np.inf)
    rows = np.flatnonzero(high > low)
    for _ in range(_MOST_NEWTON_STEPS):
        if not len(rows):
            break
        at, shares = points[rows], weights[:, rows]
        white = (at - centres[:, rows]) / stds
        score = special.ndtri(np.minimum((shares * special.ndtr(white)).sum(axis=0), 1))
        miss = score - scores[rows]
        with np.errstate(all="ignore"):  # between far modes there is no slope, and it bisects
            newton = at - miss / (shares / stds * np.exp((score**2 - white**2) / 2)).sum(axis=0)
        low[rows] = left = np.where(miss < 0, at, low[rows])
        high[rows] = right = np.where(miss < 0, high[rows], at)
        miss = np.abs(miss)
        done = (miss < 1e-7) | (right - left <= 1e-15 * np.abs(at))
        gains = (left <= newton) & (newton <= right) & (done | (miss < before[rows] / 2))
        points[rows] = np.where(gains, newton, np.where(done, at, (left + right) / 2))
        before[rows] = np.where(gains, miss, np.inf)
        rows = rows[~done]
    return np.asarray(points)
