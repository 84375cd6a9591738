"""A mixture of Gaussians, fitted to weighted draws."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import special

from .._types import Array

_MOST_COMPONENTS = 8
_STEPS = 15


@dataclass(frozen=True)
class GaussianMixture:
    weights: Array  # (K,)
    means: Array  # (K, d)
    covs: Array  # (K, d, d)

    @cached_property
    def roots(self) -> Array:
        return np.asarray(np.linalg.cholesky(self.covs))

    def log_densities(self, points: Array) -> Array:
        """Of each component, times its weight: (n, K)."""
        whitened = (points - self.means[:, None]) @ np.linalg.inv(self.roots).swapaxes(1, 2)
        log_volumes = np.log(np.diagonal(self.roots, axis1=1, axis2=2)).sum(axis=1)
        constants = np.log(self.weights) - log_volumes - points.shape[1] * np.log(2 * np.pi) / 2
        return np.asarray(constants - np.einsum("knd,knd->nk", whitened, whitened) / 2)

    def log_density(self, points: Array) -> Array:
        return np.asarray(special.logsumexp(self.log_densities(points), axis=1))

    def draws(self, normals: Array) -> Array:
        """(n, d), from (n, 1 + d) standard normals, of which the first picks a component."""
        labels = np.searchsorted(np.cumsum(self.weights[:-1]), special.ndtr(normals[:, 0]))
        points = self.means[labels]
        for label, root in enumerate(self.roots):
            points[labels == label] += normals[labels == label, 1:] @ root.T
        return np.asarray(points)

    def with_wider_copy(self, share: float, factor: float) -> "GaussianMixture":
        """With this share of its mass in components whose stds are `factor` times as large."""
        return GaussianMixture(
            np.r_[(1 - share) * self.weights, share * self.weights],
            np.tile(self.means, (2, 1)),
            np.concatenate([self.covs, factor**2 * self.covs]),
        )

    @classmethod
    def fitted(cls, points: Array, effective: float) -> "GaussianMixture":
        """By expectation–maximisation, splitting components while Akaike's criterion gains.

        `effective` is how many independent draws the points are worth.
        """
        dim = points.shape[1]
        floor = 1e-6 * np.diag(points.var(axis=0)) + 1e-24 * np.eye(dim)

        def converged(shares: Array) -> tuple["GaussianMixture", float]:
            for _ in range(_STEPS if shares.shape[1] > 1 else 1):
                mixture = cls._from_shares(points, shares, floor, effective)
                logs = mixture.log_densities(points)
                shares = special.softmax(logs, axis=1)
            parameters = len(mixture.weights) * (dim + 1) * (dim + 2) / 2
            return mixture, effective * special.logsumexp(logs, axis=1).mean() - parameters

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
