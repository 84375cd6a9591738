"""Sequential Monte Carlo in normal scores, for mass that lies where plain draws never fall.

Particles pass through a sequence of tilts of the standard normal: rising thresholds for a rare
event (subset simulation; Au and Beck, 2001), or rising powers of a likelihood. Many independent
problems, the rows, go through it together.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, Protocol, TypeAlias

import numpy as np
from scipy import special

from .._measures.sobol import sobol_scores
from .._progress import doing
from .._types import Array, Indices, Mask

_MOST_LEVELS = 200
_LEVEL_PROBABILITY = 0.2  # of the particles, from one threshold to the next
_TARGET_ACCEPTANCE = 0.35  # the share of moves at which their length is right
_ALONG_RAY = np.linspace(0.3, 1.2, 10)  # from the origin, where its landmark is at 1
LEAST_CHANCE = 1e-14  # which is about the mass beyond the normal scores that SciPy can invert

# From the numbers of some rows, (A,), and their scores, (A, N, d), to values, (A, N).
Evaluate: TypeAlias = Callable[[Indices, Array], Array]


class Particles(NamedTuple):
    """N particles for each of A independent problems."""

    scores: Array  # (A, N, d), with equal weights
    values: Array  # (A, N)
    log_mass: Array  # (A,), of the tilt under the standard normal


class Tilt(Protocol):
    """Weights on values, which sharpen as a level rises. Levels are (A,), and values (A, N)."""

    @property
    def first_level(self) -> float:
        """The level at which every weight is one."""

    def log_weights(self, values: Array, levels: Array) -> Array:
        """The log weights at these levels, (A, N)."""

    def next_levels(self, rows: Indices, so_far: Particles, levels: Array) -> tuple[Array, Mask]:
        """The highest levels that leave enough particles, and whether each is the last."""


@dataclass(frozen=True)
class Threshold:
    """Subset simulation's thresholds, up to 0 or until the mass is down to `least_mass`, (A,)."""

    least_mass: Array
    ends_at_zero: bool = True
    first_level = -np.inf

    def log_weights(self, values: Array, levels: Array) -> Array:
        return np.where(values > levels[:, None], 0, -np.inf)

    def next_levels(self, rows: Indices, so_far: Particles, levels: Array) -> tuple[Array, Mask]:
        ordered = np.sort(so_far.values, axis=1)
        wanted = np.clip(self.least_mass[rows] * np.exp(-so_far.log_mass), _LEVEL_PROBABILITY, 1)
        ranks = ((1 - wanted) * (ordered.shape[1] - 1)).astype(np.intp)
        following = ordered[np.arange(len(rows)), ranks]
        last = wanted > _LEVEL_PROBABILITY
        if self.ends_at_zero:
            last |= following >= 0
            following = np.minimum(following, 0)
        # On a plateau at the top, all of it is kept.
        stuck = following >= ordered[:, -1]
        return np.where(stuck, np.nextafter(ordered[:, -1], -np.inf), following), last | stuck


class Power:
    """Powers, up to 1, of a likelihood whose logarithm the values are."""

    first_level = 0.0

    def log_weights(self, values: Array, levels: Array) -> Array:
        return np.asarray(levels[:, None] * values)

    def next_levels(self, rows: Indices, so_far: Particles, levels: Array) -> tuple[Array, Mask]:
        """The largest step, of a geometric ladder, that keeps half the effective sample size."""
        steps = (1 - levels)[:, None] * 0.8 ** np.arange(250)
        kept = np.zeros(len(rows), np.intp)
        lost = np.full(len(rows), steps.shape[1] - 1)
        while (kept < lost).any():  # bisection
            middle = (kept + lost) // 2
            weights = special.softmax(steps[np.arange(len(rows)), middle, None] * so_far.values, 1)
            enough = (weights**2).sum(axis=1) * weights.shape[1] < 2
            kept = np.where(enough, kept, np.minimum(middle + 1, lost))
            lost = np.where(enough, middle, lost)
        return levels + steps[np.arange(len(rows)), lost], lost == 0


def temper(
    evaluate: Evaluate,
    tilt: Tilt,
    shape: tuple[int, int, int],
    rng: np.random.Generator,
    moves: int = 3,
) -> Particles:
    """`shape` is (A, N, d). After each resampling, every particle tries this many moves."""
    count, size, dim = shape
    rows = np.arange(count)
    scores = sobol_scores(dim, 0, size, int(rng.integers(2**32)))
    scores = scores * rng.choice([-1.0, 1.0], (count, 1, dim))
    whole = Particles(scores, evaluate(rows, scores), np.zeros(count))
    levels = np.full(count, tilt.first_level)
    steps = np.full((2, count), 0.6)
    for number in range(1, _MOST_LEVELS + 1):
        doing(f"sampling the model, step {number}")
        part = Particles(*(each[rows] for each in whole))
        following, last = tilt.next_levels(rows, part, levels[rows])
        before = tilt.log_weights(part.values, levels[rows])
        logs = tilt.log_weights(part.values, following) - np.where(np.isinf(before), 0, before)
        whole.log_mass[rows] += special.logsumexp(logs, axis=1) - np.log(size)
        picks = resample(special.softmax(logs, axis=1), size, rng)
        whole.scores[rows] = np.take_along_axis(part.scores, picks[..., None], axis=1)
        whole.values[rows] = np.take_along_axis(part.values, picks, axis=1)
        levels[rows] = following
        for move in range(moves):
            kind = move % 2
            accepted = _move(evaluate, tilt, whole, rows, levels, (kind, steps[kind, rows]), rng)
            growth = np.exp(2 * (accepted - _TARGET_ACCEPTANCE))
            steps[kind, rows] = np.minimum(steps[kind, rows] * growth, 1)
        if not len(rows := rows[~last]):
            return whole
    raise ArithmeticError(
        f"The sampler did not settle in {_MOST_LEVELS} steps. Check the scale of the limit, or of "
        "the likelihood."
    )


def with_islands(
    particles: Particles, evaluate: Evaluate, landmarks: Array, rng: np.random.Generator
) -> Particles:
    """Particles past a threshold, joined by any such region on the way to `landmarks`, (R, d).

    Particles climb a slope, and so miss a region that lies behind a jump. Where a ray first passes
    the threshold, it takes a share by FORM's estimate of the mass beyond.
    """
    count, size, dim = particles.scores.shape
    rays = landmarks[:, None] * _ALONG_RAY[:, None]
    scores = np.tile(rays.reshape(-1, dim), (count, 1, 1))
    values = evaluate(np.arange(count), scores)
    passed = (values >= particles.values.min(axis=1, keepdims=True)).reshape(count, len(rays), -1)
    first = passed & (passed.cumsum(axis=2) == 1)
    beyond = first * special.ndtr(-np.linalg.norm(rays, axis=2)) / len(rays)
    of_particles = np.outer(np.exp(particles.log_mass), np.full(size, 1 / size))
    masses = np.hstack([of_particles, beyond.reshape(count, -1)])
    picks = np.arange(count)[:, None], resample(masses, size, rng)
    return Particles(
        np.hstack([particles.scores, scores])[picks],
        np.hstack([particles.values, values])[picks],
        np.log(masses.sum(axis=1)),
    )


def resample(weights: Array, size: int, rng: np.random.Generator) -> Indices:
    """Systematic resampling: picks, (A, size), from weights (A, N) whose rows sum to one."""
    marks = (np.arange(size) + rng.random((len(weights), 1))) / size
    edges = np.cumsum(weights, axis=1)
    edges /= edges[:, -1:]
    return np.array([np.searchsorted(*pair, "right") for pair in zip(edges, marks, strict=True)])


def _move(
    evaluate: Evaluate,
    tilt: Tilt,
    whole: Particles,
    rows: Indices,
    levels: Array,
    proposal: tuple[int, Array],
    rng: np.random.Generator,
) -> Array:
    """One Metropolis step for these rows, in place. It returns each one's share of acceptances.

    Crank–Nicolson steps serve any dimension, and differences of particles follow a narrow ridge.
    """
    by_differences, steps = proposal
    scores = whole.scores[rows]
    step = steps[:, None, None]
    log_ratio = np.zeros(scores.shape[:2])
    if by_differences:
        first, second = (scores[:, rng.permutation(scores.shape[1])] for _ in range(2))
        trial = scores + step * rng.lognormal(0, 0.7, (*scores.shape[:2], 1)) * (first - second)
        log_ratio += (scores**2 - trial**2).sum(axis=2) / 2
    else:
        trial = np.sqrt(1 - step**2) * scores + step * rng.standard_normal(scores.shape)
    values = evaluate(rows, trial)
    log_ratio += tilt.log_weights(values, levels[rows])
    log_ratio -= tilt.log_weights(whole.values[rows], levels[rows])
    accepted = -rng.standard_exponential(log_ratio.shape) < log_ratio
    whole.scores[rows] = np.where(accepted[..., None], trial, scores)
    whole.values[rows] = np.where(accepted, values, whole.values[rows])
    return np.asarray(accepted.mean(axis=1))
