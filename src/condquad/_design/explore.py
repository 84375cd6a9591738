"""Runs that try to refute a model which fits exactly: tails, corners, rare labels and bins."""

from dataclasses import dataclass

import numpy as np

from .._emulators.data import Data
from .._kernels.warp import apply_warps
from .._measures.family import Family
from .._measures.measure import Measure
from .._measures.sobol import sobol_scores
from .._quadrature.theta_range import even_scale
from .._threads import one_thread
from .._types import Array, Indices, Mask
from .active import offered_theta, wide_scores
from .fixed import Proposal

_TAIL_SCORE = 3.9  # a normal score, beyond which lies one draw in 20,000
_POOL = 2048


@dataclass(frozen=True)
class Exploration:
    """A design for a model that claims to have no error, and so no variance to reduce."""

    family: Family
    theta_measure: Measure
    seed: list[int]
    is_blind = False

    @one_thread()
    def propose(self, asked: Data, count: int) -> Proposal:
        """First each tail that no run has reached, and then whatever is farthest from all."""
        measure = self.theta_measure
        reached = np.hstack([measure.scores(asked.theta), asked.scores])
        tails = self._tails(reached, count)
        size = max(_POOL, 2 * count)
        offered = offered_theta(self.family, count)
        theta_scores = wide_scores(measure, offered, [*self.seed, 1])
        pool = np.hstack(
            [
                theta_scores[np.arange(size) * offered // size],
                wide_scores(asked.measure, size, [*self.seed, 2]),
            ]
        )
        scores = np.clip(np.vstack([tails, pool]), -_TAIL_SCORE, _TAIL_SCORE)
        theta = measure.values(scores[:, : measure.dim])
        at_theta, at = self.family.at_distinct(theta)
        latent = at_theta.values(scores[:, measure.dim :], at)
        rows = np.vstack([np.hstack([asked.theta, asked.x]), np.hstack([theta, latent])])
        labelled = np.array(measure.layout.levels + asked.measure.levels) > 0
        picks = _farthest(rows, labelled, len(asked) + len(tails), count - len(tails)) - len(asked)
        picks = np.r_[np.arange(len(tails)), picks]
        return Proposal.adaptive(theta[picks], latent[picks])

    def _tails(self, reached: Array, count: int) -> Array:
        """Scores for up to half of the runs. With many inputs, a run goes far in several."""
        dim = reached.shape[1]
        ends = np.r_[reached.max(axis=0), -reached.min(axis=0)]
        wanted = np.flatnonzero(ends < _TAIL_SCORE - 0.3)
        scores = sobol_scores(dim, 0, min(len(wanted), count // 2), [*self.seed, 3])
        for turn, end in enumerate(wanted[: 4 * len(scores)]):
            scores[turn % len(scores), end % dim] = _TAIL_SCORE if end < dim else -_TAIL_SCORE
        return scores


def _farthest(rows: Array, labelled: Mask, known: int, count: int) -> Indices:
    """Maximin picks among the rows after the first `known`.

    Every other pick looks at one input alone, where a value that is far from all others stands out.
    """
    points = apply_warps([even_scale(column) for column in rows.T], rows)
    points /= np.maximum(np.ptp(points, axis=0), 1e-300)
    points = np.ascontiguousarray(points.T)
    jointly = np.full(len(rows), np.inf)
    alone = np.full(points.shape, np.inf)

    def add(row: int) -> None:
        gaps = np.abs(points - points[:, row, None])
        gaps[labelled] = gaps[labelled] > 0
        np.minimum(jointly, np.einsum("dn,dn->n", gaps, gaps), out=jointly)
        np.minimum(alone, gaps, out=alone)

    for row in range(known):
        add(row)
    picks = []
    for turn in range(count):
        gains = alone.max(axis=0) + 1e-3 * jointly if turn % 2 == 0 else jointly
        picks.append(known + int(gains[known:].argmax()))
        add(picks[-1])
    return np.array(picks, np.intp)
