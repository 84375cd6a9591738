"""The Box–Cox powers of some runs' inputs and result, as parameters of their likelihood."""

from dataclasses import replace

import numpy as np

from .._gp.likelihood import TrainingSet
from .._kernels.powers import Logarithms, PowerWarp, box_cox
from .._kernels.product import Moves
from .._types import Array, Indices
from .coordinates import Coordinates


class LearnedPowers:
    """The Box–Cox powers of the inputs, and then that of f if `logs` are given."""

    def __init__(
        self, coordinates: Coordinates, rows: Indices, training: TrainingSet, logs: Array | None
    ) -> None:
        """`training` holds these rows. `logs` are of their results, and sum to zero."""
        self.axes = np.array(list(coordinates.power_warps), np.intp)
        self._training = training
        self._logs = logs
        warps = list(coordinates.power_warps.values())
        self._inputs = Logarithms(np.empty((len(rows) + 2, 0)), 0.0, False)
        if warps:
            warp = PowerWarp.side_by_side(warps)
            values = coordinates.runs.by_value[rows][:, self.axes]
            self._inputs = warp.logarithms(np.vstack([warp.bulk, values]))
        reach = np.abs(self._inputs.logs).max(axis=0)
        self.reach: Array = np.r_[reach, [] if logs is None else np.abs(logs).max()] + 1e-9

    def _points(self, powers: Array) -> Array:
        raised = self._inputs.raised(powers[: len(self.axes)])
        return np.asarray(raised[2:] * (2 / (raised[1] - raised[0])))

    def training(self, powers: Array) -> TrainingSet:
        points = self._training.points.copy()
        points[0][:, self.axes] = self._points(powers)
        y = self._training.y
        if self._logs is not None:
            y = box_cox(self._logs, powers[-1])[None, :, None]
        return replace(self._training, points=points, y=y)

    def slopes(self, powers: Array) -> tuple[Moves, Array | None]:
        """The derivatives in the powers, by central differences, which are good to 1e-10."""
        above = powers + 1e-5
        below = powers - 1e-5
        moves = Moves(self.axes, (self._points(above) - self._points(below)) / 2e-5)
        if self._logs is None:
            return moves, None
        return moves, (box_cox(self._logs, above[-1]) - box_cox(self._logs, below[-1])) / 2e-5
