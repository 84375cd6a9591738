"""Ways in which an f that is hard to model may come from one that is easy.

Each is offered only where the runs have its mark, and is judged by its left-out errors.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from ..._types import Array, Indices, Mask
from ..candidates import Candidate, FitCache, Kernels
from ..coordinates import Coordinates, InputScale
from ..data import Data
from ..rotation import Rotator
from ..selection import choose_joint
from .ensembles import Gate, Smooth, choose_gate

_FEWEST = 8  # runs that a latent process needs
_PILOT = 128
_SAMPLED = Kernels(sampled=True)


@dataclass(frozen=True)
class Link:
    versions: Callable[[Data], Array]  # of f, (m, 1 + versions), with the mean first
    left_out: Array  # errors, (n,)
    description: str
    logarithmic: bool = False

    @property
    def error(self) -> float:
        return float(np.sqrt(np.mean(self.left_out**2)))


class Links:
    """For the runs of one standardised output."""

    def __init__(self, runs: Data, cache: FitCache, name: str) -> None:
        self._runs = runs
        self._y = runs.y[:, 0]
        self._cache = cache
        self._name = name

    def offers(self, plain: list[Candidate], error: float) -> Iterator[Link]:
        """`plain` holds the best models of f itself, and `error` the leader's left-out error."""
        y = self._y
        low, high = (y == end for end in (y.min(), y.max()))
        low, high = (at & (at.sum() >= max(3, len(y) / 25)) for at in (low, high))
        free = ~(low | high)
        if self._runs.spans_decades.all():
            if self._logarithm_promises(plain) and (link := self._logarithm()):
                yield link
        elif not free.any():
            yield self._jump(low, None)
        elif not free.all() and len(np.unique(y[free])) >= max(_FEWEST, 0.8 * free.sum()):
            yield (clipped := self._clipped(free, low))
            if clipped.error > 0.3 * error and low.any() != high.any():
                yield self._jump(~free, self._smooth(np.flatnonzero(free), y, "off the limit"))
        if free.all() and (link := self._turned(plain)):
            yield link

    def _smooth(self, rows: Indices, y: Array, label: str) -> "_Scaled":
        runs, centre, scale = replace(self._runs, y=y[:, None]).take(rows).standardised()
        search = partial(choose_joint, runs, _SAMPLED)
        best = self._cache.recall(f"{self._name} {label}", search)[0]
        return _Scaled(Smooth(runs, best), centre[0], scale[0])

    def _logarithm_promises(self, plain: list[Candidate]) -> bool:
        """A search on many runs is costly, so it must first win on a few."""
        rival = next((candidate for candidate in plain if not candidate.terms), None)
        if len(self._y) < 4 * _PILOT or rival is None:
            return True
        few = self._runs.take(self._runs.shuffle[:_PILOT])
        link = Links(few, self._cache, f"{self._name} pilot")._logarithm()
        return bool(link and link.error < np.sqrt(np.mean(Smooth(few, rival).left_out ** 2)))

    def _logarithm(self) -> Link | None:
        y = self._y
        rows = np.flatnonzero(self._y > 0)
        if len(rows) < _FEWEST:
            return None
        logs = np.log(np.where(y > 0, y, 1))
        latent = self._smooth(rows, logs, "logarithm")
        noise = latent.smooth.noise * latent.scale**2
        ceiling = logs[rows].max() + 10
        if noise > 0.01:  # the mean would then rest on the noise being lognormal
            return None
        errors = np.zeros(len(y))
        errors[rows] = -y[rows] * np.expm1(-np.maximum(latent.left_out, -10))
        return Link(
            partial(_exponential, latent, ceiling, noise),
            errors,
            f"the exponential of {latent.smooth.description}",
            logarithmic=True,
        )

    def _clipped(self, free: Mask, low: Mask) -> Link:
        """f is smooth until it meets a floor or a ceiling, as a payoff does."""
        y = self._y
        held = self._runs.take(np.flatnonzero(~free))
        latent = self._smooth(np.flatnonzero(free), y, "off the limit")
        limits = (y.min() if low.any() else -np.inf, y.max() if (~free & ~low).any() else np.inf)
        sides = np.where(low[~free], -1.0, 1.0)
        latent.smooth.hold_beyond(held, (y[~free] - latent.centre) / latent.scale, sides)
        predicted = latent(self._runs)[:, 0]
        predicted[free] = y[free] - latent.left_out[: free.sum()]
        errors = y - np.clip(predicted, *limits)
        description = f"{latent.smooth.description}, cut off at a limit"
        return Link(partial(_cut_off, latent, limits), errors, description)

    def _jump(self, held: Mask, latent: "_Scaled | None") -> Link:
        """f is at one value on one side of a smooth boundary, and smooth or constant beyond it."""
        y = self._y
        signs = replace(self._runs, y=np.where(held, -1.0, 1.0)[:, None])
        (best,) = self._cache.recall(f"{self._name} boundary", partial(choose_gate, signs))
        gate = Gate(signs, best)
        rest = y[held][0]
        other = y[~held][0]
        predicted = np.full(len(y), other)
        description = f"a jump across a boundary, {gate.description}"
        if latent:
            predicted = latent(self._runs)[:, 0]
            predicted[~held] = y[~held] - latent.left_out
            description += f", to {latent.smooth.description}"
        return Link(
            partial(_gated, gate, rest, latent, other),
            y - rest - gate.left_out * (predicted - rest),
            description,
        )

    def _turned(self, plain: list[Candidate]) -> Link | None:
        """f varies along a sum of inputs that are not normal, where no kernel mean is known."""
        runs = self._runs
        values = Coordinates(runs, InputScale.VALUES)
        if runs.x.shape[1] < 2 or any(runs.measure.levels) or _is_affine(values, runs):
            return None

        def search(earlier: list[Candidate]) -> list[Candidate]:
            rotator = Rotator(values, _SAMPLED, runs.shuffle[: min(plain[0].evidence, 256)])
            if earlier:
                found = rotator.refine(rotator.retuned(earlier[0], 4), 3)
            else:
                start = Candidate(InputScale.VALUES, plain[0].x_shape, plain[0].theta_shape)
                found = rotator.find(rotator.retuned(start, 8))
            gains = found.value / found.evidence < plain[0].value / plain[0].evidence - 0.1
            return [found] if found.directions and gains else []

        if not (found := self._cache.recall(f"{self._name} turned", search)):
            return None
        smooth = Smooth(runs, found[0])
        return Link(smooth, smooth.left_out, smooth.description)


def _is_affine(values: Coordinates, runs: Data) -> bool:
    """Whether the values are linear in the scores and θ, so that turning scores is enough."""
    regressors = np.c_[np.ones(len(runs)), runs.scores, values.points[:, runs.x.shape[1] :]]
    fitted = regressors @ np.linalg.lstsq(regressors, values.points)[0]
    return bool(np.abs(fitted - values.points).max() < 1e-6)


@dataclass(frozen=True)
class _Scaled:
    """A process of standardised values, in the units of the output."""

    smooth: Smooth
    centre: float
    scale: float

    def __call__(self, at: Data) -> Array:
        return self.centre + self.scale * self.smooth(at)

    @property
    def left_out(self) -> Array:
        return self.scale * self.smooth.left_out


# Functions and not lambdas, so that a Posterior can be sent to another process.
def _exponential(latent: _Scaled, ceiling: float, noise: float, at: Data) -> Array:
    return np.exp(np.minimum(latent(at), ceiling) + noise / 2)


def _cut_off(latent: _Scaled, limits: tuple[float, float], at: Data) -> Array:
    return np.clip(latent(at), *limits)


def _gated(gate: Gate, rest: float, latent: _Scaled | None, other: float, at: Data) -> Array:
    return rest + gate(at) * ((latent(at) if latent else other) - rest)
