"""Where θ may lie, as a unit cube: the support of theta_dist, or else the range of the runs."""

import numpy as np
from scipy import special

from .._kernels.warp import apply_warps
from .._measures.block import MAX_SCORE
from .._measures.measure import Measure
from .._quadrature.theta_range import ThetaRange
from .._types import Array

_LISTED = 4096  # discrete values that are searched one by one


class Domain:
    """A support that runs on far beyond the runs ends where they do."""

    def __init__(self, within: ThetaRange, measure: Measure | None) -> None:
        seen = within.seen
        layout = within.layout
        if not layout.dim:
            raise TypeError("This fit has no θ to ask about. Call posterior() for its integral.")
        self._measure = measure
        self.warps = within.scales
        self._levels = layout.levels
        self.ends = np.array([seen.min(axis=0), seen.max(axis=0)])
        self.labelled = np.array(layout.levels) > 0
        self.continuous = ~self.labelled & (self.ends[0] < self.ends[1])
        if measure is None:
            return
        self.continuous = measure.free & ~measure.by_value
        support = measure.values(np.outer([-MAX_SCORE, MAX_SCORE], np.ones(layout.dim)))
        near = np.abs(support - self.ends) <= 0.25 * np.ptp(self.ends, axis=0)
        near |= (support > self.ends[0]) & (support < self.ends[1]) & ~measure.by_value
        near |= ~measure.free
        for block, columns in measure.parts():
            near[:, columns] |= block.is_box
        self.ends = np.where(near & ~measure.correlated, support, self.ends)
        scores = measure.scores(seen)
        self._score_ends = np.array([scores.min(axis=0), scores.max(axis=0)])

    def between_ends(self, unit: Array) -> Array:
        """Each axis from end to end, evenly on its own scale."""
        low, high = apply_warps(self.warps, self.ends)
        pairs = zip(self.warps, (low + unit * (high - low)).T, strict=True)
        return np.asarray(np.clip(np.transpose([w.invert(t)[0] for w, t in pairs]), *self.ends))

    def __call__(self, unit: Array) -> Array:
        theta = self.between_ends(unit)
        inner = np.clip(unit, 1e-9, 1 - 1e-9)
        if self._measure is None:
            return np.where(self.labelled, np.floor(inner * self._levels), theta)
        for block, own in self._measure.parts():
            if listed := block.all_values(_LISTED):
                theta[:, own] = listed[0][(inner[:, own.start] * len(listed[1])).astype(int)]
            elif not block.has_scores:
                theta[:, own] = block.values(special.ndtri(np.clip(unit[:, own], 1e-4, 1 - 1e-4)))
            elif block.correlated:
                low, high = self._score_ends[:, own]
                theta[:, own] = block.values(low + unit[:, own] * (high - low))
        return theta
