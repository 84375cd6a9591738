"""One distribution split into known inputs and the rest given those."""

import numpy as np

from .._arrays.layout import Layout
from .._types import Array, Indices
from .family import Family
from .gaussian import Gaussian
from .measure import Block, Measure


class Conditional(Family):
    """The inputs `known`, in ascending order, play θ, and the others play x."""

    def __init__(self, joint: Measure, known: Indices) -> None:
        self.rest = np.setdiff1d(np.arange(joint.dim), known)
        theta, layout = (
            Layout("vector", tuple(joint.layout.names[j] for j in js)) for js in (known, self.rest)
        )
        super().__init__(None, theta, np.empty((1, len(known))))
        self.latent = self.layout = layout
        # Each unknown block, with the known part that it leans on, that part's columns in θ,
        # and its mean's slope in that part's scores.
        self._blocks: list[tuple[Block, tuple[Gaussian, Indices, Array] | None]] = []
        given: list[Block] = []
        for block, columns in joint.parts():
            inside = np.flatnonzero((known >= columns.start) & (known < columns.stop))
            if len(inside) == block.dim:
                given.append(block)
            elif not len(inside):
                self._blocks.append((block, None))
            else:
                assert isinstance(block, Gaussian)
                first, count = known[inside] - columns.start, len(inside)
                others = np.setdiff1d(np.arange(block.dim), first)
                root = block.select(np.r_[first, others]).root[0]
                left = Gaussian(
                    block.mean[:, others], (root[count:, count:] @ root[count:, count:].T)[None]
                )
                given.append(part := block.select(first))
                self._blocks.append((left, (part, inside, root[count:, :count])))
        self.theta_measure = Measure(tuple(given), theta)

    def at_distinct(self, theta: Array) -> tuple[Measure, Indices]:
        blocks = []
        for block, lean in self._blocks:
            if lean and lean[2].any():
                assert isinstance(block, Gaussian)
                part, columns, slope = lean
                block = Gaussian(block.mean + part.scores(theta[:, columns]) @ slope.T, block.cov)
            blocks.append(block)
        return Measure(tuple(blocks), self.layout), np.arange(len(theta))
