"""Proposing models of an f that rests at a limit: censoring (Tobit) and a jump (probit).

Each is proposed only where several runs share the least or the greatest result.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from .._threads import one_thread
from .._types import Indices, Mask
from .candidates import FitCache
from .data import Data
from .emulator import Emulator
from .gp import GP
from .probit import Boundary, ProbitGP, select_boundary
from .search.selection import select_candidates
from .search_space import Proposer, SearchSpace, obstacle
from .stack import Stack
from .transforms import CensoredGP, Censoring, LatentGP, latent_rows, with_censored
from .weighing import left_out_error

_MOST_ERROR_RATIO = 2.5  # times the plain model's left-out error, up to which the stack decides
_FEWEST = 8  # runs that a latent process needs


@one_thread()
def with_limits(
    plain: Emulator, runs: Data, space: SearchSpace, cache: FitCache, name: str
) -> Emulator:
    """`plain`, stacked with any such model that predicts the runs about as well, or better."""
    if obstacle(Proposer.LIMIT, runs, space) or plain.base_gp.candidate.exact or not np.ptp(runs.y):
        return plain
    latent_space = SearchSpace(latent=True, draft=space.draft)
    seen = runs.take(latent_rows(runs))
    offers = _Limits(plain, seen, latent_space, cache, name).offers()
    best = min(offers, key=left_out_error, default=None)
    # A process that is fitted to two values can turn steep between the runs, and is too sure. It
    # is worth having where they are random, or for the runs that the other does not see.
    if isinstance(best, ProbitGP) and len(np.unique(runs.y)) == 2:
        return Stack([best] if best.is_sharp and len(seen) == len(runs) else [best, plain])
    if best is None or left_out_error(best) > _MOST_ERROR_RATIO * left_out_error(plain):
        return plain
    return Stack([best, plain])


@dataclass(frozen=True)
class _Limits:
    """The models with a floor or a jump, for the runs of one standardised output."""

    plain: Emulator
    runs: Data
    space: SearchSpace
    cache: FitCache
    name: str

    def offers(self) -> Iterator[Emulator]:
        y = self.runs.y[:, 0]
        low, high = (y == end for end in (y.min(), y.max()))
        low, high = (at & (at.sum() >= max(3, len(y) / 25)) for at in (low, high))
        free = ~(low | high)
        if not free.any():
            yield self._jump(low, None)
        elif not free.all() and len(np.unique(y[free])) >= max(_FEWEST, 0.8 * free.sum()):
            latent = self._latent(np.flatnonzero(free))
            censored = self._censored(latent, free, low)
            yield censored
            unexplained = left_out_error(censored) > 0.3 * left_out_error(self.plain)
            if unexplained and low.any() != high.any():
                yield self._jump(~free, latent)

    def _latent(self, rows: Indices) -> LatentGP:
        runs, centre, scale = self.runs.take(rows).standardised()
        search = partial(select_candidates, runs, self.space)
        best = self.cache.recall(f"{self.name} off the limit", search)[0]
        return LatentGP(GP(runs, best, self.space), centre[0], scale[0])

    def _censored(self, latent: LatentGP, free: Mask, low: Mask) -> Emulator:
        y = self.runs.y[:, 0]
        floor = y.min() if low.any() else -np.inf
        link = Censoring(floor, y.max() if (~free & ~low).any() else np.inf)
        sides = np.where(low[~free], -1.0, 1.0)
        latent = with_censored(latent, self.runs.take(np.flatnonzero(~free)), sides)
        predicted = latent.mean(self.runs.as_points())[:, 0]
        predicted[free] = y[free] - latent.residuals[: free.sum()]
        return CensoredGP(self.plain, latent, link, y - link(predicted))

    def _jump(self, held: Mask, beyond: LatentGP | None) -> Emulator:
        signs = replace(self.runs, y=np.where(held, -1.0, 1.0)[:, None])
        (best,) = self.cache.recall(f"{self.name} boundary", partial(select_boundary, signs))
        return ProbitGP(self.plain, self.runs, Boundary(signs, best), held, beyond)
