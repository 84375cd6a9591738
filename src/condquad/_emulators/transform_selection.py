"""Proposing output transforms: log, censoring (Tobit) and probit, chosen by leave-one-out error.

Each is proposed only where the runs have its mark.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from .._threads import one_thread
from .._types import Array, Indices, Mask
from .active_subspace import ActiveSubspace
from .candidates import Candidate, FitCache
from .coordinates import Coordinates, InputScale
from .data import Data
from .emulator import Emulator
from .gp import GP
from .probit import Boundary, ProbitGP, select_boundary
from .search_space import Proposer, SearchSpace, obstacle
from .selection import select_candidates
from .stack import Stack
from .transforms import (
    Censoring,
    Exponential,
    LatentGP,
    Transformed,
    WarpedGP,
    latent_rows,
    with_censored,
)

_FEWEST = 8  # runs that a latent process needs
_PILOT = 128


@one_thread()
def with_transform(
    plain: Stack, runs: Data, space: SearchSpace, cache: FitCache, name: str
) -> Emulator:
    """`plain`, or a transformed model that predicts the runs better."""
    best = plain.base_gp
    if obstacle(Proposer.TRANSFORM, runs, space) or best.candidate.exact or not np.ptp(runs.y):
        return plain
    rows = latent_rows(runs)
    error = float(np.sqrt(np.mean(best.process.residuals[rows, 0] ** 2)))
    latent_space = SearchSpace(latent=True, draft=space.draft)
    offers = _Transforms(plain, runs.take(rows), latent_space, cache, name).offers(error)
    winner = min(offers, key=lambda offer: offer.left_out_error, default=None)
    return winner if winner and winner.left_out_error < error else plain


@dataclass(frozen=True)
class _Transforms:
    """For the runs of one standardised output."""

    plain: Stack
    runs: Data
    space: SearchSpace
    cache: FitCache
    name: str

    def offers(self, error: float) -> Iterator[Transformed]:
        """`error` is the plain model's left-out error."""
        y = self.runs.y[:, 0]
        low, high = (y == end for end in (y.min(), y.max()))
        low, high = (at & (at.sum() >= max(3, len(y) / 25)) for at in (low, high))
        free = ~(low | high)
        if self.runs.spans_decades.all():
            if self._logarithm_promises() and (offer := self._logarithm()):
                yield offer
        elif not free.any():
            yield self._jump(low, None)
        elif not free.all() and len(np.unique(y[free])) >= max(_FEWEST, 0.8 * free.sum()):
            latent = self._latent(np.flatnonzero(free), y, "off the limit")
            censored = self._censored(latent, free, low)
            yield censored
            if censored.left_out_error > 0.3 * error and low.any() != high.any():
                yield self._jump(~free, latent)
        if free.all() and (offer := self._rotated()):
            yield offer

    def _latent(self, rows: Indices, y: Array, label: str) -> LatentGP:
        runs, centre, scale = replace(self.runs, y=y[:, None]).take(rows).standardised()
        search = partial(select_candidates, runs, self.space)
        best = self.cache.recall(f"{self.name} {label}", search)[0]
        return LatentGP(GP(runs, best, self.space), centre[0], scale[0])

    def _logarithm_promises(self) -> bool:
        """A search on many runs is costly, so it must first win on a few."""
        candidates = (member.candidate for member in self.plain.members)
        alternative = next((candidate for candidate in candidates if not candidate.terms), None)
        if len(self.runs) < 4 * _PILOT or alternative is None:
            return True
        few = self.runs.take(self.runs.shuffle[:_PILOT])
        offer = replace(self, runs=few, name=f"{self.name} pilot")._logarithm()
        to_beat = GP(few, alternative, self.space).left_out_error[0]
        return bool(offer and offer.left_out_error < to_beat)

    def _logarithm(self) -> Transformed | None:
        y = self.runs.y[:, 0]
        rows = np.flatnonzero(y > 0)
        if len(rows) < _FEWEST:
            return None
        logs = np.log(np.where(y > 0, y, 1))
        latent = self._latent(rows, logs, "logarithm")
        noise = float(latent.gp.process.noise[0]) * latent.scale**2
        if noise > 0.01:  # the mean would then rest on the noise being lognormal
            return None
        residuals = np.zeros(len(y))
        residuals[rows] = -y[rows] * np.expm1(-np.maximum(latent.residuals, -10))
        link = Exponential(logs[rows].max() + 10, noise)
        description = f"the exponential of {latent.description}"
        return WarpedGP(self.plain, latent, link, residuals, description)

    def _censored(self, latent: LatentGP, free: Mask, low: Mask) -> Transformed:
        """f is smooth until it meets a floor or a ceiling, as a payoff does."""
        y = self.runs.y[:, 0]
        floor = y.min() if low.any() else -np.inf
        link = Censoring(floor, y.max() if (~free & ~low).any() else np.inf)
        sides = np.where(low[~free], -1.0, 1.0)
        latent = with_censored(latent, self.runs.take(np.flatnonzero(~free)), sides)
        predicted = latent.mean(self.runs.as_points())[:, 0]
        predicted[free] = y[free] - latent.residuals[: free.sum()]
        description = f"{latent.description}, cut off at a limit"
        return WarpedGP(self.plain, latent, link, y - link(predicted), description)

    def _jump(self, held: Mask, beyond: LatentGP | None) -> Transformed:
        signs = replace(self.runs, y=np.where(held, -1.0, 1.0)[:, None])
        (best,) = self.cache.recall(f"{self.name} boundary", partial(select_boundary, signs))
        return ProbitGP(self.plain, self.runs, Boundary(signs, best), held, beyond)

    def _rotated(self) -> Transformed | None:
        """f varies along a sum of inputs that are not normal, where no kernel mean is known."""
        runs = self.runs
        plain = self.plain.base_gp.candidate
        values = Coordinates(runs, InputScale.VALUES)
        if runs.x.shape[1] < 2 or any(runs.measure.levels) or _is_affine(values, runs):
            return None

        def search(earlier: list[Candidate]) -> list[Candidate]:
            subspace = ActiveSubspace(values, self.space, runs.shuffle[: min(plain.evidence, 256)])
            if earlier:
                best = subspace.refine(subspace.retuned(earlier[0], 4), 3)
            elif plain.searched == len(self.plain.base_gp.runs):
                start = Candidate(InputScale.VALUES, plain.x_shape, plain.theta_shape)
                best = subspace.find(subspace.retuned(start, 8))
            else:  # a draft that only updates its winners
                return []
            gains = best.value / best.evidence < plain.value / plain.evidence - 0.1
            return [best] if best.directions and gains else []

        if not (winners := self.cache.recall(f"{self.name} rotated", search)):
            return None
        latent = LatentGP(GP(runs, winners[0], self.space))
        return WarpedGP(self.plain, latent, Censoring(), latent.residuals, latent.description)


def _is_affine(values: Coordinates, runs: Data) -> bool:
    """Whether the values are linear in the scores and θ, so that rotating scores is enough."""
    regressors = np.c_[np.ones(len(runs)), runs.scores, values.points[:, runs.x.shape[1] :]]
    fitted = regressors @ np.linalg.lstsq(regressors, values.points)[0]
    return bool(np.abs(fitted - values.points).max() < 1e-6)
