"""The report of a study file, with no problem file."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

from .._inverse.calibration import Calibration
from .._results.posterior import Posterior
from .._tasks.load import reopen
from .report import Output, report_calibration, report_posterior

_GOAL = "The study's goal is a function, which its file cannot hold. Its problem file reports it."


def report_saved(
    path: Path,
    names: dict[str, Any],
    at: list[str],
    output: Output,
    skip_failed: bool,
    na_values: Any,
    rule: Callable[[Posterior], Posterior],
) -> None:
    """`names` are those of a problem file, if there is one."""
    x_dist = names.get("x_dist")
    theta_dist = names.get("theta_dist")
    study = reopen(path, x_dist, theta_dist, names.get("log_likelihood"), na_values, as_asked=True)
    if (failed := study.unheeded_failures) and not skip_failed:
        raise ValueError(
            f"{failed} run(s) failed, and leaving them out can bias the result. List them with "
            "condquad status, then mend them or give --skip-failed."
        )
    output = replace(output, settings=study.settings, remarks=[_GOAL] if study.had_goal else [])
    if not isinstance(study.result, Calibration):
        report_posterior(rule(study.result), at, output, study.limits, None, explained=True)
    elif at:
        raise ValueError("--at names a θ, and a calibration has none. Leave it out.")
    else:
        report_calibration(study.result, output)
