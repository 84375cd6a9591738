"""fit, which works from a table of runs."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from . import options as o
from .problem import load_problem, read_rule

if TYPE_CHECKING:
    from .._arrays.layout import Layout
    from .._tables.sheet import Sheet


def _declared(names: dict[str, Any]) -> dict[str, "Layout"]:
    """The layouts of θ and x, as far as a problem file shows them without the table."""
    from .._measures.scipy_families import is_function
    from .._study.plan import Problem

    x_dist = names.get("x_dist")
    theta_dist = names.get("theta_dist")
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
        labels = {names[order[j]]: choices for j, choices in declared.labels if j < len(order)}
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
    problem: o.Problem = None,
    method: o.Method = None,
    decimal: o.Decimal = None,
    na_values: o.NaValues = None,
    apply: o.Apply = None,
    at: o.At = None,
    *,
    reporting: o.Reporting,
) -> None:
    """Report I(theta) from a table of runs."""
    import pandas as pd

    from .._measures.description import describe
    from .._results.goal import check_goal, checked
    from .._tables.sheet import Sheet
    from .._tasks.fit import fit as fit_runs
    from .labels import layout_of, with_arrays
    from .report import Output, report_posterior

    output = Output(reporting, [table, problem])
    names = load_problem(problem) if problem else {}
    rule = read_rule(problem, apply)
    check_goal(goal := names.get("goal"))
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
    if (outputs := layout_of(chosen["y"])).nested:
        tables["y"] = outputs.present(tables["y"].to_numpy())
    given = {key: names.get(key) for key in ("x_dist", "theta_dist", "bounds")}
    with sheet.naming_rows():
        posterior = fit_runs(**tables, **given, method=method or "auto", na_values=na_values)
    again = o.repeated(**roles, problem=problem, method=method, decimal=decimal, at=at)
    again += o.repeated(na_values=na_values, apply=apply, level=reporting.level)
    described = {key: describe(given[f"{key}_dist"]) for key in ("x", "theta")}
    output = replace(output, settings={"distributions": described}, command=["fit", table, *again])
    report_posterior(
        rule(posterior), at or [], output, None, goal and checked(goal), explained=True
    )
