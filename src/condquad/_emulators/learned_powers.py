"""The Box–Cox powers of some runs' inputs and result, as parameters of their likelihood."""

from dataclasses import replace

import numpy as np

from .._gp.likelihood import TrainingSet
from .._kernels.powers import PowerWarp, box_cox
from .._kernels.product import Moves
from .._types import Array, Indices
from .coordinates import Coordinates


class LearnedPowers:
    """Those of `coordinates.power_warps`, and then that of f if `logs` are given."""

    def __init__(
        self, coordinates: Coordinates, rows: Indices, training: TrainingSet, logs: Array | None
    ) -> None:
        """`training` holds these rows. `logs` are of their results, and sum to zero."""
        self.axes = np.array(list(coordinates.power_warps), np.intp)
        self._training = training
        self._logs = logs
        self._warp = None
        reach = [] if logs is None else [np.abs(logs).max()]
        if len(self.axes):
            self._warp = PowerWarp.side_by_side(list(coordinates.power_warps.values()))
            self._values = coordinates.runs.by_value[rows][:, self.axes]
            reach = [*np.abs(self._warp.logs(self._values)).max(axis=0), *reach]
        self.reach: Array = np.maximum(reach, 1e-9)

    def training(self, powers: Array) -> TrainingSet:
        points = self._training.points.copy()
        if self._warp:
            warp = replace(self._warp, power=powers[: len(self.axes)])
            points[0][:, self.axes] = warp(self._values)
        y = self._training.y
        if self._logs is not None:
            y = box_cox(self._logs, powers[-1])[None, :, None]
        return replace(self._training, points=points, y=y)

    def slopes(self, powers: Array) -> tuple[Moves, Array | None]:
        speeds = self._training.points[0][:, :0]
        if self._warp:
            speeds = replace(self._warp, power=powers[: len(self.axes)]).slopes_in_power(
                self._values
            )
        if self._logs is None:
            return Moves(self.axes, speeds), None
        above, below = (box_cox(self._logs, powers[-1] + step) for step in (1e-5, -1e-5))
        return Moves(self.axes, speeds), (above - below) / 2e-5
