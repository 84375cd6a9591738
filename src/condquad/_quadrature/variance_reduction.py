"""Importance sampling and a control variate, for the QMC integral of an emulator's mean."""

from dataclasses import dataclass

import numpy as np
from numpy.polynomial import legendre
from scipy import special

from .._emulators.emulator import Emulator
from .._measures.block import MAX_SCORE
from .._measures.target import Target
from .._types import Array

_PILOT = 256  # nodes that find where an f of one sign has its mass
_DEGREE = 6
_MOST_INPUTS = 12  # that get a curve each. Others get a straight line
_STRAY = 6.0  # standard errors of independent draws, which Sobol points do not exceed
_SCORES = np.linspace(-14, 14, 897)
_MASS = np.exp(-(_SCORES**2) / 2) / np.exp(-(_SCORES**2) / 2).sum()


@dataclass(frozen=True)
class ImportanceDensity:
    """Independent normals to sample from, in place of standard ones."""

    shift: Array
    spread: Array
    focused: bool = False  # whether it follows f, so that its weights should not be normalised

    @classmethod
    def widened(cls, dim: int) -> "ImportanceDensity":
        """Which tames the tails."""
        return cls(np.zeros(dim), np.full(dim, 1 + 1 / dim**2))

    @classmethod
    def fitted(cls, emulator: Emulator, target: Target, normals: Array) -> "ImportanceDensity":
        """Where a few points hold most of f, it goes to them."""
        dim = normals.shape[1]
        target = target.take(np.arange(min(len(target.theta), 8)))
        proposal = cls.widened(dim)
        if (origin := emulator.origin) is None:
            return proposal
        for _ in range(2):
            scores, weights = proposal.rule(normals[:_PILOT])
            values = emulator.mean(target.grid(scores)).reshape(-1, len(scores)) - origin
            masses = weights * np.abs(values) + 1e-300
            masses /= masses.sum(axis=1, keepdims=True)
            crowding = float((masses**2).sum(axis=1).mean())
            if not proposal.focused and crowding < 2 / len(scores):
                break
            mass = masses.mean(axis=0)
            shift = proposal.shift + (mass @ scores - proposal.shift) / (1 + dim * crowding / 4)
            spread = np.sqrt(0.8 * mass @ (scores - shift) ** 2 + 0.2)
            moved = np.abs(shift) + np.abs(np.log(spread)) > 2 * np.sqrt(crowding)
            widening = 1 + 0.6 / np.sqrt(max(moved.sum(), 4))
            proposal = cls(moved * shift, np.where(moved, widening * spread, 1), True)
        return proposal

    def rule(self, normals: Array) -> tuple[Array, Array]:
        scores = np.clip(self.shift + self.spread * normals, -MAX_SCORE, MAX_SCORE)
        weights = np.exp((normals**2 - scores**2).sum(axis=1) / 2) * self.spread.prod()
        return scores, weights / (len(weights) if self.focused else weights.sum())


def with_product_control(
    values: Array, scores: Array, weights: Array, origin: float | None
) -> Array:
    """Terms, (m, N, k), that sum to the integrals of `values` at these nodes.

    An f of one sign is near a product of one factor for each input, whose integral is a product
    of one-dimensional ones. That serves as a control variate, where it leaves less to sample.
    """
    plain = weights[:, None] * values
    if origin is None:
        return plain
    sizes = values[..., 0] - origin
    sign = np.sign(sizes.sum())
    if (sign * sizes < 0).any():  # as a stack's other members may
        return plain
    logs = np.log(np.abs(sizes) + 1e-300).T
    fitted, exact = _additive_fit(scores, logs)
    control = weights * np.exp(fitted).T
    rest = weights * sizes - sign * control
    helps = rest.std(axis=1) <= 0.5 * (weights * sizes).std(axis=1)
    # A curve may run away beyond the nodes. Its integral is then not what they make of it.
    by_chance = _STRAY * np.sqrt(len(weights)) * control.std(axis=1) + 1e-9 * exact
    if not (helps & (np.abs(exact - control.sum(axis=1)) <= by_chance)).all():
        return plain
    return np.asarray((rest + (origin + sign * exact[:, None]) / len(weights))[..., None])


def _curves(scores: Array) -> Array:
    """Regressors, (..., q): polynomials in the quantile, and powers of the score."""
    inner = np.clip(scores, -4.5, 4.5)
    powers = [inner**p + p * inner ** (p - 1) * (scores - inner) for p in (1, 2, 3)]
    polynomials = legendre.legvander(special.erf(scores / np.sqrt(2)), _DEGREE)[..., 1:]
    return np.concatenate([np.stack(powers, axis=-1), polynomials], axis=-1)


def _additive_fit(scores: Array, logs: Array) -> tuple[Array, Array]:
    """The fit to each column of `logs` by a sum of curves, and the mean of its exponential."""
    some = slice(0, min(len(scores) // 2, 2048))  # the others show its error
    pulls = np.linalg.norm((scores[some] - scores[some].mean(axis=0)).T @ logs[some], axis=1)
    curved, straight = np.split(np.argsort(-pulls), [_MOST_INPUTS])
    curves = _curves(scores[:, curved])
    design = np.column_stack(
        [curves.reshape(len(scores), -1), scores[:, straight], np.ones(len(scores))]
    )
    gram = design[some].T @ design[some]
    slopes = np.linalg.solve(gram + 1e-13 * np.diag(np.diagonal(gram)), design[some].T @ logs[some])
    of_curves, of_lines, constant = np.split(slopes, [curves[0].size, -1])
    along = _curves(_SCORES) @ of_curves.reshape(*curves.shape[1:], -1)
    log_means = special.logsumexp(along, axis=1, b=_MASS[:, None]).sum(axis=0)
    exact = np.exp(np.minimum(constant[0] + log_means + (of_lines**2).sum(axis=0) / 2, 300))
    return np.minimum(design @ slopes, 300), exact
