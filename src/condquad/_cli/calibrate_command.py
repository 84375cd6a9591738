"""calibrate, which fits a simulator to a table of observations."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from . import options as o
from .problem import load_problem

if TYPE_CHECKING:
    from .._tables.sheet import Sheet


def _column(sheet: "Sheet", name: str) -> Any:
    """A column's numbers, with NaN in its gaps.

    If it has nothing below its first cell, it is one number.
    """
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


def _long_observations(
    table: Path,
    y: str | None,
    noise: str | None,
    decimal: str | None,
    output: str | None,
    position: str | None,
) -> dict[str, Any]:
    """`observed` and `noise`, from a table with a row for each observation.

    Repeated rows are replicates.
    """
    import numpy as np
    import pandas as pd

    from .._tables.sheet import Sheet

    if len(names := o.split_names(y)) != 1 or o.split_names(noise)[1:]:
        raise ValueError(
            "With --output or --position, name one column of values in --y, and one number or "
            "column in --noise."
        )
    sheet = Sheet(
        table,
        decimal,
        [name for name in (*names, output, position) if name],
        free_text=output or "",
    )
    rows = pd.DataFrame({"output": sheet.cells(output) if output else names * len(sheet)})
    if (blank := np.flatnonzero(rows["output"] == "")).size:
        raise ValueError(f"{sheet.place(blank[0], str(output))}: the output is missing. Name it.")
    rows["at"] = _positions(sheet, position) if position else 0
    rows["observed"] = [float(cell or "nan") for cell in sheet.text(names[0], gaps=True)]
    if noise:
        rows["noise"] = _noise(sheet, noise)
    rows["replicate"] = rows.groupby(["output", "at"]).cumcount()
    arguments: dict[str, Any] = {"observed": {}, "noise": {} if noise else None}
    for name, group in rows.groupby("output", sort=False):
        for key in ("observed", "noise") if noise else ("observed",):
            wide = group.pivot(index="replicate", columns="at", values=key)
            wide = wide.rename_axis(columns=position)
            if wide.shape[1] == 1:  # a number, and no curve
                arguments[key][name] = wide.to_numpy().squeeze()
            else:
                entry = wide if len(wide) > 1 else wide.iloc[0]
                arguments[key][name] = entry if key == "observed" else entry.to_numpy()
    return arguments


def _positions(sheet: "Sheet", name: str) -> Any:
    """Numbers, or else dates. Only ISO 8601 says whether the day or the month comes first."""
    import pandas as pd

    if (numbers := sheet.numbers(name)) is not None:
        return numbers
    dates = pd.to_datetime(sheet.cells(name), format="ISO8601", errors="coerce", utc=True)
    if dates.hasnans:
        row = int(dates.isna().argmax())
        raise ValueError(
            f"{sheet.place(row, name)}: {sheet.cells(name)[row]!r} is no position. Give a number "
            "in every row, or a date such as 2013-03-01."
        )
    return dates.tz_localize(None)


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
    output: Annotated[
        str | None, Option(help="In a long table, the column that names each row's output.")
    ] = None,
    position: Annotated[
        str | None,
        Option(help="The column of times or places along a curve. Repeats are replicates."),
    ] = None,
    decimal: o.Decimal = None,
    tol: Annotated[
        float | None, Option(help="Stop at this 95% half-width of the log evidence.")
    ] = None,
    *,
    reporting: o.Reporting,
) -> None:
    """Fit f to observations, and report the posterior of x. Repeat the command to continue."""
    from .._measures.description import describe
    from .._tasks.calibrate import calibrate as calibrated
    from .report import Output, report_calibration
    from .running import files_in_use, find_f, supervised

    again: list[str | Path] = ["report", problem, "--store", running.store]
    report = Output(reporting, [problem, table, *files_in_use(running)], command=again)
    names = load_problem(problem)
    if table is not None and (output or position):
        evidence = _long_observations(table, y, noise, decimal, output, position)
    elif table is not None:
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
    settings = {"distributions": {"x": describe(names["x_dist"])}}
    report_calibration(fit, replace(report, settings=settings))
