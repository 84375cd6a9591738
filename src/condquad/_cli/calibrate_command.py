"""calibrate, which fits a simulator to a table of observations."""

from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from . import options as o
from .problem import load_problem

if TYPE_CHECKING:
    from .._tables.sheet import Sheet


def _column(sheet: "Sheet", name: str) -> Any:
    """With NaN in its gaps. If it has nothing below its first cell, it is one number."""
    import numpy as np

    cells = sheet.text(name, gaps=True)
    values = np.array([cell or "nan" for cell in cells], float)
    if np.isnan(values).all():
        raise ValueError(
            f"{sheet.path}: the column {name!r} has no number. Fill it or leave it out."
        )
    return values if any(cells[1:]) else values[0]


def _noise(sheet: "Sheet", text: str) -> Any:
    with suppress(ValueError):
        return float(text)
    return _column(sheet, text)


def _observations(
    table: Path, y: str | None, noise: str | None, decimal: str | None
) -> dict[str, Any]:
    from .._tables.sheet import Sheet

    names = o.split_names(y)
    stds = o.split_names(noise)
    sheet = Sheet(table, decimal, names, keep_blank_rows=True)
    if not names or len({sheet.require(name) for name in names}) < len(names):
        raise ValueError(f"Name the observed columns in --y, each once, out of {sheet.names[:40]}.")
    if len(stds) not in (0, 1, len(names)):
        raise ValueError(
            f"--noise has {len(stds)} entries, and --y has {len(names)}. Give one, or one for "
            "each, with a point as the decimal mark."
        )
    each = zip(names, stds * len(names), strict=False)
    return {
        "observed": {name: _column(sheet, name) for name in names},
        "noise": {name: _noise(sheet, text) for name, text in each} or None,
    }


def calibrate(
    problem: Annotated[Path, Argument(help="A Python file that defines f, and the prior x_dist.")],
    running: o.Running,
    table: Annotated[
        Path | None,
        Argument(help="A CSV, xlsx or Parquet table of observations, with a column an output."),
    ] = None,
    y: Annotated[str | None, Option(help="The observed columns, between commas.")] = None,
    noise: Annotated[
        str | None,
        Option(help="For each of --y, a standard deviation or a column of them; else learned."),
    ] = None,
    decimal: o.Decimal = None,
    tol: Annotated[
        float | None, Option(help="Stop at this 95% half-width of the log evidence.")
    ] = None,
    *,
    reporting: o.Reporting,
) -> None:
    """Fit f to observations, and report the posterior of x. Repeat the command to continue."""
    from .._tasks.calibrate import calibrate as calibrated
    from .report import Output, report_calibration
    from .running import files_in_use, find_f, supervised

    output = Output(reporting, [problem, table, *files_in_use(running)])
    names = load_problem(problem)
    if table is not None:
        evidence = _observations(table, y, noise, decimal)
    elif "log_likelihood" in names and not (y or noise):
        evidence = {"log_likelihood": names["log_likelihood"]}
    else:
        raise ValueError(
            f"Give a table of observations and --y, or define log_likelihood in {problem}."
        )
    f = find_f(problem, running, "Define it, or give --command.")
    stated = {"bounds": names["bounds"]} if "bounds" in names else {}
    with supervised(f, problem, running) as options:
        options |= {"store": running.store, "rng": running.seed, "tol": tol}
        fit = calibrated(f, names["x_dist"], **evidence, **stated, **options)
    report_calibration(fit, output)
