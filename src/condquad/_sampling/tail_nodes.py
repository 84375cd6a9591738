"""An importance sample for a tail: unit normals about the places that particles have reached."""

from dataclasses import dataclass

import numpy as np
from scipy import special
from scipy.spatial.distance import cdist

from .._measures.sobol import sobol_scores
from .._types import Array

REPLICATES = 8
_CENTRES = 8
_BULK = 0.04  # the mass of a tail from which tilting gains less than it spoils Sobol's balance
_UNTILTED = 0.125  # of the nodes, which bounds every weight
_PER_EFFECTIVE = 6  # particles that are worth one independent draw


def centres_of(particles: Array, rng: np.random.Generator) -> tuple[Array, Array]:
    """The k-means centres, (K, d), of particles (N, d), and their shares.

    Chance shifts along many idle inputs would spoil the weights, so only directions in which the
    particles stand out from a standard normal are kept.
    """
    size, dim = particles.shape
    moments, directions = np.linalg.eigh(particles.T @ particles / size)
    by_chance = (1 + np.sqrt(_PER_EFFECTIVE * dim / size)) ** 2
    directions = directions[:, moments > min(by_chance, 0.99 * moments[-1])]
    points = particles @ directions
    centres = points[[rng.integers(size)]]
    for _ in range(_CENTRES - 1):  # each the farthest from the others, so that none is missed
        centres = np.vstack([centres, points[cdist(points, centres).min(axis=1).argmax()]])
    for _ in range(3):
        members = cdist(points, centres).argmin(axis=1) == np.arange(len(centres))[:, None]
        members = members[members.any(axis=1)]
        centres = members @ points / members.sum(axis=1, keepdims=True)
    shares = members.mean(axis=1) + 0.02
    return centres @ directions.T, shares / shares.sum()


@dataclass(frozen=True)
class TailDensity:
    """A mixture of unit normals about clusters of particles, for importance sampling."""

    centres: Array  # (K, d)
    shares: Array

    @classmethod
    def around(cls, clouds: Array, rng: np.random.Generator) -> "TailDensity":
        """The density around these sets of particles, (sets, N, d), in equal parts."""
        centres, shares = zip(*(centres_of(cloud, rng) for cloud in clouds), strict=True)
        tilted = np.concatenate(shares) * (1 - _UNTILTED) / len(clouds)
        return cls(np.vstack([0 * centres[0][:1], *centres]), np.r_[_UNTILTED, tilted])

    def nodes(self, normals: Array) -> tuple[Array, Array]:
        """Scores (N, d), and weights that sum to about one, from (N, 1 + d) Sobol normals.

        The first of them picks a centre. The second, which is spread best, is reflected onto the
        direction of that centre, across which the limit lies.
        """
        edges = special.ndtri(np.minimum(np.cumsum(self.shares[:-1]), 1))
        labels = np.searchsorted(edges, normals[:, 0])
        lengths = np.linalg.norm(self.centres, axis=1, keepdims=True)
        mirrors = self.centres.copy()  # Householder's vectors
        mirrors[:, :1] += np.where(self.centres[:, :1] < 0, -lengths, lengths)
        mirrors = (mirrors / (np.linalg.norm(mirrors, axis=1, keepdims=True) + 1e-300))[labels]
        offsets = normals[:, 1:]
        offsets = offsets - 2 * mirrors * np.einsum("nd,nd->n", mirrors, offsets)[:, None]
        scores = self.centres[labels] + offsets
        exponents = np.minimum(scores @ self.centres.T - lengths.T**2 / 2, 600)
        return scores, 1 / (np.exp(exponents) @ self.shares * len(scores))


def replicate_normals(dim: int, size: int, rng: np.random.Generator) -> Array:
    """Sobol normals, (size, 1 + dim), from independent scrambles that are interleaved."""
    seeds = rng.integers(2**32, size=REPLICATES).tolist()
    each = [sobol_scores(1 + dim, 0, size // REPLICATES, seed) for seed in seeds]
    return np.stack(each, axis=1).reshape(size, -1)


def tail_nodes(
    clouds: Array, masses: Array, size: int, rng: np.random.Generator
) -> tuple[Array, Array]:
    """Scores (A, size, d) and weights (A, size), from sets of particles (sets, A, N, d).

    `masses`, (A,), are roughly those of the tails. Plain Sobol points serve a large one better.
    """
    normals = replicate_normals(clouds.shape[3], size, rng)
    scores = np.empty((len(masses), size, clouds.shape[3]))
    weights = np.full((len(masses), size), 1 / size)
    for row, mass in enumerate(masses):
        flipped = normals * rng.choice([-1, 1], normals.shape[1])
        if mass > _BULK:
            scores[row] = flipped[:, :-1]
        else:
            scores[row], weights[row] = TailDensity.around(clouds[:, row], rng).nodes(flipped)
    return scores, weights
