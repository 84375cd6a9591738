"""The tables of a report, and what a page says about them."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from .._estimates.estimate import Estimate


@dataclass(frozen=True)
class Section:
    """One table: a row for each key, and for each entry of the estimate in the same order."""

    header: list[str]
    keys: list[list[Any]]
    estimate: Estimate
    name: str = "estimates"  # its key in JSON
    title: str = field(default="", kw_only=True)
    draw: Callable[[], Any] | None = field(default=None, kw_only=True)  # its figure on a page
    explains: bool = field(default=False, kw_only=True)  # whether it is sensitivity, and no answer
    # If the rows are not the estimate's own, which then only brings the diagnostics.
    numbers: list[list[float]] | None = field(default=None, kw_only=True)

    def rows(self, level: float) -> list[tuple[list[Any], list[Any]]]:
        if self.numbers is not None:
            return list(zip(self.keys, self.numbers, strict=True))
        estimate = self.estimate
        columns = (
            np.ravel(summary).tolist()
            for summary in (estimate.mean, estimate.std, *estimate.interval(level))
        )
        return list(zip(self.keys, map(list, zip(*columns, strict=True)), strict=True))


@dataclass(frozen=True, kw_only=True)
class About:
    question: str = ""
    settings: Mapping[str, Any] = field(default_factory=dict)  # as a study file holds them
    command: Sequence[str | Path] = ()  # that gives the report again
    draw: Callable[[], Any] | None = None  # the answer's figure
    remarks: Sequence[str] = ()  # on what the report leaves out
