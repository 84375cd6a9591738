"""Where θ may lie, as a unit cube: the support of theta_dist, or else the range of the runs."""

from functools import cached_property

import numpy as np
from scipy import special

from .._kernels.warp import apply_warps
from .._measures.block import MAX_SCORE
from .._measures.measure import Measure
from .._quadrature.theta_range import ThetaRange
from .._types import Array, Indices, Mask
from .fixed_sums import Tie, find_ties

_LISTED = 4096  # discrete values that are searched one by one
_NEAR = 0.25  # of the runs' range: an end of the support this close to them is reached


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
        self.ties: list[Tie] = []
        independent = self.continuous
        if measure is not None:
            self._follow(measure, seen)
            independent = self.continuous & ~measure.correlated
        if within.has_runs:
            self.ties += find_ties(seen, np.flatnonzero(independent))
        self.searched = self.continuous.copy()  # the last of a tie follows from the others
        self.searched[[tie.columns[-1] for tie in self.ties]] = False

    def _follow(self, measure: Measure, seen: Array) -> None:
        self.continuous = measure.free & ~measure.by_value
        support = measure.values(np.outer([-MAX_SCORE, MAX_SCORE], np.ones(measure.dim)))
        near = np.abs(support - self.ends) <= _NEAR * np.ptp(self.ends, axis=0)
        near |= (support > self.ends[0]) & (support < self.ends[1]) & ~measure.by_value
        near |= ~measure.free
        for block, columns in measure.parts():
            near[:, columns] |= block.is_box
        self.ends = np.where(near & ~measure.correlated, support, self.ends)
        scores = measure.scores(seen)
        self._score_ends = np.array([scores.min(axis=0), scores.max(axis=0)])
        for block, columns in measure.parts():
            if block.is_simplex:
                self._reach_faces(np.arange(measure.dim)[columns])

    def _reach_faces(self, shares: Indices) -> None:
        """A share can be 0 if the runs come near that, and 1 if all the others can be 0."""
        low, high = self.ends[:, shares]
        vanishes = low <= _NEAR * (high - low)
        alone = (~vanishes).sum() - ~vanishes == 0
        self.ends[:, shares] = np.where(vanishes, 0, low), np.where(alone, 1, high)
        self.ties.append(Tie(shares, np.ones(len(shares)), 1.0))

    @cached_property
    def _gaps(self) -> list[tuple[int, Array, Array]]:
        """Each stretch that θ skips: its axis, and its ends as θ and in the unit cube."""
        gaps = []
        for block, columns in self._measure.parts() if self._measure else ():
            ends = self.ends[:, columns.start]
            warp = self.warps[columns.start]
            low, high = warp(ends)
            for gap in block.gaps():
                if gap[1] > ends[0] and gap[0] < ends[1]:
                    unit = (warp(np.clip(gap, *ends)) - low) / (high - low)
                    beyond = [gap[0] < ends[0], gap[1] > ends[1]]
                    gaps.append((columns.start, gap, np.where(beyond, [-np.inf, np.inf], unit)))
        return gaps

    def allowed(self, unit: Array) -> Array:
        """These points, with any in a gap moved to its nearer end."""
        unit = unit.copy()
        for axis, _, (low, high) in self._gaps:
            inside = (unit[:, axis] > low) & (unit[:, axis] < high)
            unit[inside, axis] = np.where(
                unit[inside, axis] - low < high - unit[inside, axis], low, high
            )
        return unit

    def piece(self, point: Array) -> Array:
        """The box without gaps, (2, d), that holds this allowed point."""
        box = np.outer([0.0, 1.0], np.ones(len(point)))
        for axis, _, (low, high) in self._gaps:
            if point[axis] >= high:
                box[0, axis] = max(box[0, axis], high)
            else:
                box[1, axis] = min(box[1, axis], low)
        return box

    def distances(self, theta: Array, others: Array) -> Array:
        """Chebyshev distances, (m, m′), in units of each axis's range. Labels are far apart."""
        a, b, ends = (apply_warps(self.warps, each) for each in (theta, others, self.ends))
        gaps = np.abs(a[:, None] - b) / (np.ptp(ends, axis=0) + 1e-300)
        return np.asarray(np.where(self.labelled, gaps > 0, gaps).max(axis=2))

    def on_edge(self, point: Array) -> Mask:
        """The axes along which this point of the unit cube can go no further."""
        theta = self(point[None])
        ranges = np.ptp(self.ends, axis=0)
        stepped = ~self.continuous & ~self.labelled & (ranges > 0)
        edge = stepped & (theta == self.ends).any(axis=0)
        edge |= self.continuous & (point == self.piece(point)).any(axis=0)
        on_face = (np.abs(theta - self.ends) <= 1e-9 * ranges).any(axis=0)
        for tie in self.ties:
            edge[tie.columns] = on_face[tie.columns]
        return np.asarray(edge)

    def between_ends(self, unit: Array) -> Array:
        """Each axis from end to end, evenly on its own scale."""
        low, high = apply_warps(self.warps, self.ends)
        pairs = zip(self.warps, (low + unit * (high - low)).T, strict=True)
        return np.asarray(np.clip(np.transpose([w.invert(t)[0] for w, t in pairs]), *self.ends))

    def __call__(self, unit: Array) -> Array:
        unit = self.allowed(unit)
        theta = self.between_ends(unit)
        for axis, gap, ends in self._gaps:  # which rounding must not enter
            for value, end in zip(gap, ends, strict=True):
                theta[unit[:, axis] == end, axis] = value
        for tie in self.ties:
            theta[:, tie.columns] = tie.place(unit[:, tie.columns], self.ends[:, tie.columns])
        inner = np.clip(unit, 1e-9, 1 - 1e-9)
        if self._measure is None:
            return np.where(self.labelled, np.floor(inner * self._levels), theta)
        for block, columns in self._measure.parts():
            if listed := block.all_values(_LISTED):
                theta[:, columns] = listed[0][
                    (inner[:, columns.start] * len(listed[1])).astype(int)
                ]
            elif not block.has_scores:
                theta[:, columns] = block.values(
                    special.ndtri(np.clip(unit[:, columns], 1e-4, 1 - 1e-4))
                )
            elif block.correlated and not block.is_simplex:
                low, high = self._score_ends[:, columns]
                theta[:, columns] = block.values(low + unit[:, columns] * (high - low))
        return theta
