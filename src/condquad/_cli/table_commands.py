"""fit and evppi, which work from tables of runs."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from .._text import printable
from . import options as o
from .terminal import remark

if TYPE_CHECKING:
    from .._arrays.layout import Layout
    from .._tables.sheet import Sheet
    from .._types import Array

_MOST_PRICES = 200

Problem = Annotated[Path | None, Option(help="A Python file that defines x_dist.")]


def _distributions(problem: Path | None) -> dict[str, Any]:
    from .problem import load_problem

    return {} if problem is None else load_problem(problem)


def _declared(names: dict[str, Any]) -> dict[str, "Layout"]:
    """The layouts of θ and x, as far as a problem file shows them without the table."""
    from .._measures.scipy_families import is_function
    from .._study.plan import Problem

    x_dist, theta_dist = names.get("x_dist"), names.get("theta_dist")
    if x_dist is None or (theta_dist is None and (is_function(x_dist) or hasattr(x_dist, "phi"))):
        return {}
    family = Problem.read(x_dist, theta_dist).family
    return {"theta": family.theta, "x": family.layout}


def _columns(sheet: "Sheet", names: list[str], declared: "Layout | None") -> dict[str, Any]:
    """Numbers, and labels in the columns that are declared to hold them."""
    from .labels import label_numbers

    labels = {}
    if declared and declared.labels:
        order = declared.positions(names, str(sheet.path)) or range(len(names))
        labels = {names[order[j]]: own for j, own in declared.labels if j < len(order)}
    return {
        name: [labels[name][number] for number in label_numbers(sheet, name, labels[name])]
        if name in labels
        else sheet.columns([name])[name]
        for name in names
    }


def fit(
    table: Annotated[Path, Argument(help="A CSV, xlsx or Parquet table with one row a run.")],
    y: Annotated[str, Option(help="The result columns, between commas.")],
    theta: Annotated[str | None, Option(help="The parameter columns.")] = None,
    x: Annotated[
        str | None, Option(help="The input columns; they need --problem or --score.")
    ] = None,
    score: Annotated[
        str | None, Option(help="The gradient of the log density, one column for each of --x.")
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
    """Report I(theta) from a table of runs."""
    import pandas as pd

    from .._results.goal import checked
    from .._tables.sheet import Sheet
    from .._tasks.fit import fit as fit_runs
    from .labels import layout_of, with_arrays
    from .problem import goal_in
    from .report import Output, report_posterior

    output, names = Output(form, out, plot, level, [table, problem]), _distributions(problem)
    roles = {"y": y, "theta": theta, "x": x, "score": score}
    used = [name for text in roles.values() for name in o.split_names(text)]
    sheet = Sheet(table, decimal, used)
    chosen = {role: with_arrays(sheet, o.split_names(text)) for role, text in roles.items()}
    used = [name for columns in chosen.values() for name in columns]
    if not chosen["y"] or len({sheet.require(name) for name in used}) < len(used):
        raise ValueError("Give --y at least one column, and use each column only once.")
    declared = _declared(names)
    tables: dict[str, Any] = {
        role: pd.DataFrame(_columns(sheet, columns, declared.get(role))).squeeze("columns")
        for role, columns in chosen.items()
        if columns
    }
    if (outputs := layout_of(chosen["y"])).entries:
        tables["y"] = outputs.present(tables["y"].to_numpy())
    given = {key: names.get(key) for key in ("x_dist", "theta_dist", "bounds")}
    with sheet.naming_rows():
        posterior = fit_runs(**tables, **given, method=method)
    goal = goal_in(names)
    report_posterior(posterior, at or [], output, goal and checked(goal))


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

    from .._tables.row_labels import check_same_rows, row_labels
    from .._tables.sheet import Sheet
    from .._tasks.evppi_from_runs import evppi_from_runs
    from .._tasks.information import EVERYTHING
    from .report import Output, Section

    output = Output(form, out, plot, level, [parameters, costs, effects, problem])
    prices = _read_prices(wtp or [])
    if (effects is None) == bool(prices):
        raise ValueError(
            "Give costs, effects and --wtp together, or one table of net benefits and no --wtp."
        )
    asked = {text: o.split_names(text) for text in of or [] if text != EVERYTHING}
    inputs = Sheet(parameters, decimal, [name for names in asked.values() for name in names])
    groups = {text: list(map(inputs.require, names)) for text, names in asked.items()}
    x_dist = _distributions(problem).get("x_dist")
    needed = [name for names in groups.values() for name in names]
    if x_dist is None and EVERYTHING in needed:
        raise ValueError(f"--of needs the column {EVERYTHING!r}, which means the EVPI. Rename it.")
    if isinstance(x_dist, Mapping):
        needed += filter(None, (inputs.find(str(name)) for name in x_dist))
    input_labels = row_labels(inputs, needed, strict=False)
    sheets = [Sheet(path, decimal) for path in (costs, effects) if path]
    labelled = [(sheet, row_labels(sheet)) for sheet in sheets]
    check_same_rows([(inputs, input_labels), *labelled])
    outcomes = [_data(sheet, labels, []) for sheet, labels in labelled]
    if x_dist is None:
        x = _usable_inputs(inputs, [*input_labels, EVERYTHING], needed)
    else:
        x = _data(inputs, input_labels, needed)
    with inputs.naming_rows():
        estimate = evppi_from_runs(
            outcomes[-1],
            x,
            of={**groups, "all (EVPI)": list(x) if EVERYTHING in x else EVERYTHING},
            x_dist=x_dist,
            costs=outcomes[0] if effects else None,
            wtp=prices or None,
            population=population,
        )
    labels = list(estimate.names or ())
    keys = [[price, label] for price in prices for label in labels] or [[label] for label in labels]
    output.write(Section(["wtp", "of"] if prices else ["of"], keys, estimate))

    def draw() -> Any:
        from .._plots.panels import values_of_information

        return values_of_information(
            np.array(prices),
            list(map(printable, labels)),
            estimate.mean,
            *estimate.interval(level),
            level,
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


def _data(sheet: "Sheet", labels: list[str], needed: list[str]) -> dict[str, "Array"]:
    """Every column but labels and remarks, under its own heading."""
    others = [name for name in sheet.names if name not in needed]
    if skipped := [name for name in others if name in labels or sheet.is_prose(name)]:
        remark(f"{sheet.path}: reading {skipped} as row labels or remarks.")
    if len(skipped) == len(sheet.names):
        raise ValueError(f"{sheet.path} holds only row labels or remarks. Add the numbers.")
    return sheet.columns([name for name in sheet.names if name not in skipped])


def _usable_inputs(sheet: "Sheet", skipped: list[str], needed: list[str]) -> dict[str, "Array"]:
    """Inputs that no group names only show whether the tables are aligned, so may have gaps."""
    import numpy as np

    others = {n: sheet.numbers(n) for n in sheet.names if n not in needed and n not in skipped}
    x = sheet.columns(needed) | {n: values for n, values in others.items() if values is not None}
    return x or {"none": np.zeros(len(sheet))}  # the EVPI needs no input
