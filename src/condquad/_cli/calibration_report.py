"""A calibration as a table, CSV, JSON or a plot."""

from dataclasses import dataclass
from typing import Any

from .._calibration.calibration import Calibration
from .report import Output
from .sections import Section


@dataclass(frozen=True, kw_only=True)
class _Marginals(Section):
    """Its intervals are quantiles of the posterior. The estimate only brings the diagnostics."""

    numbers: list[list[float]]

    def rows(self, level: float) -> list[tuple[list[Any], list[Any]]]:
        return list(zip(self.keys, self.numbers, strict=True))


def report_calibration(fit: Calibration, output: Output) -> None:
    frame = fit.to_frame(output.level)
    keys = [[name] for name in frame["input"]]
    numbers = frame[["mean", "std", "low", "high"]].to_numpy().tolist()
    output.write(
        _Marginals(["input"], keys, fit.log_evidence, "posterior", numbers=numbers),
        Section(["model"], [["log evidence"]], fit.log_evidence, "evidence"),
    )
    output.save(fit.plot)
