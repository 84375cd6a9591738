"""Where a result came from, as far as saving it needs. The study file's layer implements it."""

import os
from dataclasses import dataclass
from typing import Any, Protocol

from .._types import Distribution
from .diagnostics import Diagnostics


@dataclass(frozen=True)
class Step:
    """From one posterior to another: picking an `entry` of its outputs, or else `under`."""

    entry: str | None = None
    x_dist: Distribution = None
    theta_dist: Distribution = None


class Origin(Protocol):
    def then(self, step: Step) -> "Origin":
        """That of the posterior which this step leads to."""

    def save(
        self, path: str | os.PathLike[str], diagnostics: Diagnostics, calibration: Any = None
    ) -> None:
        """Write a study file, all or nothing. A `calibration` is its evidence and its solution."""


@dataclass(frozen=True)
class Unsaved:
    """The origin of a posterior that no study file can hold."""

    reason: str = (
        "a study file holds neither the log_weights of reweight nor the score of fit. Keep the "
        "table and repeat that call, which runs no f"
    )

    def then(self, step: Step) -> Origin:
        return self

    def save(
        self, path: str | os.PathLike[str], diagnostics: Diagnostics, calibration: Any = None
    ) -> None:
        raise TypeError(f"This posterior cannot be saved, as {self.reason}.")
