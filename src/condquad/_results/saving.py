"""Where a result came from, as far as saving it needs. The study file's layer implements it."""

import os
from dataclasses import dataclass
from typing import Any, Protocol

from .._estimates.diagnostics import Diagnostics
from .._types import Distribution


@dataclass(frozen=True)
class Step:
    """A step between posteriors: picking an `entry` of the outputs, or else `under`."""

    entry: str | None = None
    x_dist: Distribution = None
    theta_dist: Distribution = None


class Origin(Protocol):
    def then(self, step: Step) -> "Origin":
        """The origin of the posterior that this step leads to."""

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
