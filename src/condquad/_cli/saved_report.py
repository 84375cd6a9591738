"""The report of a study file, with no problem file."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from .._calibration.calibration import Calibration
from .._tasks.load import reopen
from . import background
from .calibration_report import report_calibration
from .report import Output, report_chance, report_posterior

_GOAL = "The study's goal is a function, which its file cannot hold. Its problem file reports it."


def report_saved(
    path: Path, names: dict[str, Any], at: list[str], output: Output, skip_failed: bool
) -> None:
    """`names` are those of a problem file, if there is one."""
    x_dist = names.get("x_dist")
    theta_dist = names.get("theta_dist")
    study = reopen(path, x_dist, theta_dist, names.get("log_likelihood"), as_asked=True)
    failed = len(study.snapshot.tables["failed"].ids)
    if failed and not (skip_failed or study.was_saved):
        raise ValueError(
            f"{failed} run(s) failed, and leaving them out can bias the result. List them with "
            "condquad status, then mend them or give --skip-failed."
        )
    remarks = [_GOAL] if study.had_goal else []
    about = replace(output.about, settings=study.settings, remarks=remarks)
    output = replace(output, about=about)
    if isinstance(result := study.result, Calibration):
        if at:
            raise ValueError("--at names a θ, and a calibration has none. Leave it out.")
        about = replace(about, question=background.CALIBRATION, draw=result.plot)
        report_calibration(result, replace(output, about=about))
    elif study.limits:
        report_chance(result, at, output, study.limits)
    else:
        report_posterior(result, at, output, None, explained=True)
