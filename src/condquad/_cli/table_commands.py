"""fit and evppi, which work from tables of runs."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from . import options as o
from .terminal import remark

if TYPE_CHECKING:
    from .._types import Array
    from .tables.sheet import Sheet

_MOST_PRICES = 200
_ROW_LABELS = ("id", "row", "run", "sim", "simulation", "iteration", "index", "unnamed.0")

Problem = Annotated[Path | None, Option(help="A Python file that defines x_dist.")]


def _distributions(problem: Path | None) -> dict[str, Any]:
    from .problem import load_problem

    return {} if problem is None else load_problem(problem)


def fit(
    table: Annotated[Path, Argument(help="A CSV, xlsx or Parquet table with one row a run.")],
    y: Annotated[str, Option(help="The result columns, between commas.")],
    theta: Annotated[str | None, Option(help="The parameter columns.")] = None,
    x: Annotated[
        str | None, Option(help="The input columns; they need --problem or --score.")
    ] = None,
    score: Annotated[
        str | None, Option(help="The gradient of log π, one column for each of --x.")
    ] = None,
    problem: Problem = None,
    method: o.Method = "auto",
    decimal: o.Decimal = None,
    at: o.At = None,
    level: o.Level = 0.95,
    form: o.Form = None,
    out: o.Out = None,
    plot: o.Plot = None,
) -> None:
    """Report I(θ) from a table of runs."""
    import pandas as pd

    from .._tasks.fit import fit as fit_runs
    from .report import Output, report_posterior
    from .tables.sheet import Sheet

    output, names = Output(form, out, plot, level), _distributions(problem)
    roles = {"y": y, "theta": theta, "x": x, "score": score}
    used = [name for text in roles.values() for name in o.split_names(text)]
    sheet = Sheet(table, decimal, used)
    if not o.split_names(y) or len({sheet.require(name) for name in used}) < len(used):
        raise ValueError("Give --y at least one column, and use each column only once.")
    tables: dict[str, Any] = {
        role: pd.DataFrame(sheet.columns(columns)).squeeze("columns")
        for role, text in roles.items()
        if (columns := o.split_names(text))
    }
    with sheet.naming_rows():
        posterior = fit_runs(
            **tables, x_dist=names.get("x_dist"), theta_dist=names.get("theta_dist"), method=method
        )
    report_posterior(posterior, at or [], output)


def evppi(
    parameters: Annotated[Path, Argument(help="A table of inputs, one row a run.")],
    costs: Annotated[
        Path, Argument(help="The costs of each option or, alone, their net benefits.")
    ],
    effects: Annotated[Path | None, Argument(help="The effects of each option.")] = None,
    of: Annotated[
        list[str] | None,
        Option(help="Inputs to learn together, as a,b. Repeat it for more groups."),
    ] = None,
    wtp: Annotated[
        list[str] | None,
        Option(help="Willingness to pay, as 20000 or FROM:TO:STEP. Repeat it for more."),
    ] = None,
    population: Annotated[
        float, Option(help="The number of people whom the decision affects.")
    ] = 1.0,
    problem: Problem = None,
    decimal: o.Decimal = None,
    level: o.Level = 0.95,
    form: o.Form = None,
    out: o.Out = None,
    plot: o.Plot = None,
) -> None:
    """Report the value of learning groups of inputs (EVPPI), and all of them (EVPI)."""
    import numpy as np

    from .._tasks.evppi_from_runs import evppi_from_runs
    from .._tasks.information import EVERYTHING
    from .report import Output
    from .tables.sheet import Sheet

    output, prices = Output(form, out, plot, level), _read_prices(wtp or [])
    if (effects is None) == bool(prices):
        raise ValueError(
            "Give costs, effects and --wtp together, or one table of net benefits and no --wtp."
        )
    groups = {text: o.split_names(text) for text in of or [] if text != EVERYTHING}
    wanted = list(dict.fromkeys(name for names in groups.values() for name in names))
    sheets = [
        Sheet(parameters, decimal, wanted),
        *(Sheet(path, decimal) for path in (costs, effects) if path),
    ]
    _check_rows(sheets)
    x_dist = _distributions(problem).get("x_dist")
    if x_dist is None:  # the row number stands for the inputs that no group names
        x = sheets[0].columns(wanted) | {"": np.arange(len(sheets[0]), dtype=float)}
    else:
        x = _outcomes(sheets[0])
        groups = {
            text: [sheets[0].require(name) for name in names] for text, names in groups.items()
        }
    with sheets[0].naming_rows():
        estimate = evppi_from_runs(
            _outcomes(sheets[-1]),
            x,
            of=groups | {"all (EVPI)": list(x)},
            x_dist=x_dist,
            costs=_outcomes(sheets[1]) if effects else None,
            wtp=prices or None,
            population=population,
        )
    labels = list(estimate.names or ())
    keys = [[price, label] for price in prices for label in labels] or [[label] for label in labels]
    output.write(["wtp", "of"] if prices else ["of"], keys, estimate, None)

    def draw() -> Any:
        from .._plots.panels import values_of_information

        return values_of_information(
            np.array(prices), labels, estimate.mean, *estimate.interval(level), level
        )

    output.save(draw)


def _read_prices(texts: list[str]) -> list[float]:
    prices: list[float] = []
    for text in texts:
        try:
            low, high, step = map(float, text.split(":") if ":" in text else (text, text, "1"))
            count = int((high - low) / step + 1e-9) + 1
        except (ValueError, ArithmeticError):
            count = 0
        if not 0 < count <= _MOST_PRICES:
            raise ValueError(
                f"--wtp is {text!r}. Give a plain number such as 20000, or a range such as "
                f"0:50000:5000 of up to {_MOST_PRICES} values."
            )
        prices += [low + step * i for i in range(count)]
    return sorted(set(prices))


def _labels(sheet: "Sheet") -> list[str]:
    """Columns that number the rows, which are no option and no input."""
    from .._arrays.layout import name_key

    counting = [[str(i + start) for i in range(len(sheet))] for start in (0, 1)]
    return [
        name
        for name in sheet.names
        if name_key(name) in _ROW_LABELS or sheet.cells(name) in counting
    ]


def _outcomes(sheet: "Sheet") -> dict[str, "Array"]:
    if labels := list(dict.fromkeys([*_labels(sheet), *filter(sheet.is_prose, sheet.names)])):
        remark(f"{sheet.path}: reading {labels} as row labels or remarks.")
    return sheet.columns([name for name in sheet.names if name not in labels])


def _check_rows(sheets: list["Sheet"]) -> None:
    if len({len(sheet) for sheet in sheets}) > 1:
        counts = ", ".join(f"{sheet.path} has {len(sheet)}" for sheet in sheets)
        raise ValueError(f"The tables differ in length: {counts} rows. Give one row a run in each.")
    labelled = [(sheet, sheet.cells(labels[0])) for sheet in sheets if (labels := _labels(sheet))]
    for sheet, cells in labelled[1:]:
        if cells != labelled[0][1] and set(cells) == set(labelled[0][1]):
            raise ValueError(
                f"{sheet.path} and {labelled[0][0].path} list the runs in different orders. Sort "
                f"them alike."
            )
