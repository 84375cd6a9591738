"""calibrate, which fits a simulator to a table of observations."""

import os
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from . import options as o

if TYPE_CHECKING:
    from .._tables.sheet import Sheet

_DAY = 86_400.0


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
    sheet = Sheet(table, decimal, names)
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
    budget: Annotated[int, o.count("The most runs in all, counting those already made.", 1)],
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
    store: o.StoreFile = o.DEFAULT_STORE,
    workers: Annotated[int, o.count("How many runs to make at once.", 1, 1024)] = 1,
    command: Annotated[
        str | None, Option(help="A program in place of f, as in 'Rscript sim.R {x}'.")
    ] = None,
    tol: Annotated[
        float | None, Option(help="Stop at this 95% half-width of the log evidence.")
    ] = None,
    retry: Annotated[bool, Option("--retry", help="Try the failed runs again.")] = False,
    skip_failed: o.SkipFailed = False,
    same_f: Annotated[
        bool, Option("--same-f", help="Keep the stored runs unchecked, though f has changed.")
    ] = False,
    seed: o.Seed = None,
    level: o.Level = 0.95,
    form: o.Form = None,
    out: o.Out = None,
    plot: o.Plot = None,
) -> None:
    """Fit f to observations, and report the posterior of x. Repeat the command to continue."""
    import multiprocessing
    from concurrent.futures import Executor, ProcessPoolExecutor, ThreadPoolExecutor

    from .._programs.command import split_command
    from .._programs.program import Program
    from .._tasks.calibrate import calibrate as calibrated
    from .calibration_report import report_calibration
    from .problem import ProblemFunction, load_problem
    from .report import Output
    from .stopping import stoppable

    scripts = [Path(word) for word in split_command(command or "") if os.path.isfile(word)]  # noqa: PTH113
    output = Output(form, out, plot, level, [problem, table, store.expanduser(), *scripts])
    names = load_problem(problem)
    if table is not None:
        evidence = _observations(table, y, noise, decimal)
    elif "log_likelihood" in names and not (y or noise):
        evidence = {"log_likelihood": names["log_likelihood"]}
    else:
        raise ValueError(
            f"Give a table of observations and --y, or define log_likelihood in {problem}."
        )
    f = Program(command, folder=f"{store}-runs", timeout=_DAY) if command else names.get("f")
    if not callable(f):
        raise ValueError(f"{problem} does not define f. Define it, or give --command.")
    executor: Executor | None = None
    if workers > 1 and isinstance(f, Program):
        executor = ThreadPoolExecutor(workers)
    elif workers > 1:
        f = ProblemFunction(problem)
        executor = ProcessPoolExecutor(workers, multiprocessing.get_context("spawn"))
    options: dict[str, Any] = {
        name: names[name] for name in ("bounds", "vectorized") if name in names
    }
    options |= {"store": store, "executor": executor, "tol": tol, "rng": seed}
    options |= {"retry": retry, "skip_failed": skip_failed, "same_f": same_f}
    with stoppable(store, executor):
        fit = calibrated(f, names["x_dist"], budget=budget, **evidence, **options)
    report_calibration(fit, output)
