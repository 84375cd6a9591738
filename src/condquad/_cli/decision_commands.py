"""evppi and summary, which work from the tables of a probabilistic sensitivity analysis."""

import fnmatch
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from . import options as o
from .problem import load_problem
from .terminal import remark

if TYPE_CHECKING:
    from .._tables.sheet import Sheet
    from .._types import Array

Prices = Annotated[
    list[str] | None,
    Option(help="Willingness to pay, as 20000 or FROM:TO:STEP. Repeat it for more."),
]


def evppi(
    parameters: Annotated[Path, Argument(help="A table of inputs, one row a run.")],
    costs: Annotated[
        Path, Argument(help="The costs of each option or, alone, their net benefits.")
    ],
    effects: Annotated[Path | None, Argument(help="The effects of each option.")] = None,
    of: Annotated[
        list[str] | None,
        Option(
            help="Inputs to learn together, as a,b. Repeat it for more groups. "
            "A pattern such as beta*, or each, ranks single inputs."
        ),
    ] = None,
    wtp: Prices = None,
    population: Annotated[
        float, Option(help="The number of people whom the decision affects.")
    ] = 1.0,
    problem: o.Problem = None,
    decimal: o.Decimal = None,
    na_values: o.NaValues = None,
    *,
    reporting: o.Reporting,
) -> None:
    """Report the value of learning groups of inputs (EVPPI), and all of them (EVPI)."""
    from .._questions.input_groups import EVERYTHING, most_valuable_first
    from .._tables.row_labels import check_same_rows, row_labels
    from .._tables.sheet import Sheet
    from .._tasks.evppi_from_runs import evppi_from_runs
    from .report import Output, Section

    output = Output(reporting, [parameters, costs, effects, problem])
    prices = _read_prices(wtp or [])
    if (effects is None) == bool(prices):
        raise ValueError(
            "Give costs, effects and --wtp together, or one table of net benefits and no --wtp."
        )
    asked = {text: o.split_names(text) for text in of or [] if text != EVERYTHING}
    inputs = Sheet(parameters, decimal, [name for names in asked.values() for name in names])
    roles = [(costs, "costs"), (effects, "effects")] if effects else [(costs, "net benefits")]
    sheets = [Sheet(path, decimal).widened(quantity) for path, quantity in roles]
    if sheets[0].draw_column and len(inputs) > len(sheets[0]):
        inputs = inputs.widened(None)
    groups, ranked = _groups(inputs, asked)
    x_dist = load_problem(problem)["x_dist"] if problem else None
    needed = [name for names in groups.values() for name in names]
    if x_dist is None and EVERYTHING in needed:
        raise ValueError(f"--of needs the column {EVERYTHING!r}, which means the EVPI. Rename it.")
    if isinstance(x_dist, Mapping):
        needed += filter(None, (inputs.find(str(name)) for name in x_dist))
    input_labels = row_labels(inputs, needed, strict=False)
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
            na_values=na_values,
        )
    labels = list(estimate.names or ())
    if ranked:
        order = most_valuable_first(estimate.mean[..., :-1])  # the EVPI stays last
        labels = [labels[j] for j in (*order, -1)]
        estimate = replace(estimate[..., [*order, -1]], names=tuple(labels))
    keys = [[price, label] for price in prices for label in labels] or [[label] for label in labels]
    if ranked and estimate.diagnostics and not x_dist:  # a fit for each input would bury the table
        estimate = replace(estimate, diagnostics=replace(estimate.diagnostics, outputs={}))
    output.write(Section(["wtp", "of"] if prices else ["of"], keys, estimate))
    output.save(lambda: estimate.plot(level=reporting.level))


def _groups(sheet: "Sheet", asked: dict[str, list[str]]) -> tuple[dict[str, list[str]], bool]:
    """Columns by group, and whether to rank them, as for a pattern that stands alone."""
    from .._questions.input_groups import EACH
    from .._tables.row_labels import row_labels

    def is_pattern(name: str) -> bool:
        return name not in sheet.names and ("*" in name or (name == EACH and not sheet.find(name)))

    def columns(name: str) -> list[str]:
        if not is_pattern(name):
            return [sheet.require(name)]
        pattern = "*" if name == EACH else name.replace("[", "[[]").casefold()
        skipped = row_labels(sheet, [], strict=False)
        named = [n for n in sheet.names if fnmatch.fnmatchcase(n.casefold(), pattern)]
        inputs = [n for n in named if n not in skipped and not sheet.is_prose(n)]
        if inputs := [
            n for n, values in sheet.columns(inputs).items() if values.min() < values.max()
        ]:
            return inputs
        raise ValueError(
            f"--of {name!r} matches no column that varies. They are {sheet.names[:40]}."
        )

    groups = dict[str, list[str]]()
    ranked = False
    for text, names in asked.items():
        if names == [text.strip()] and is_pattern(names[0]):
            groups = groups | {name: [name] for name in columns(names[0])}
            ranked = True
        else:
            groups[text] = [column for name in names for column in columns(name)]
    return groups, ranked


def summary(
    costs: Annotated[Path, Argument(help="The costs of each option, one row a run.")],
    effects: Annotated[Path, Argument(help="The effects of each option.")],
    wtp: Prices = None,
    reference: Annotated[
        str | None, Option(help="The option that increments are over. By default, the cheapest.")
    ] = None,
    decimal: o.Decimal = None,
    na_values: o.NaValues = None,
    *,
    reporting: o.Reporting,
) -> None:
    """Report each option's cost, effect, ICER, net benefit and chance of being best."""
    from .._estimates.estimate import Estimate
    from .._tables.row_labels import check_same_rows, row_labels
    from .._tables.sheet import Sheet
    from .._tasks.cost_effectiveness import cost_effectiveness_from_runs
    from .._tasks.value.cost_effectiveness import LabelledValue
    from .report import Output, Section

    output = Output(reporting, [costs, effects])
    prices = _read_prices(wtp or [])
    if not prices:
        raise ValueError("--wtp is missing. Give the willingness to pay, such as --wtp 20000.")
    sheets = [Sheet(costs, decimal).widened("costs"), Sheet(effects, decimal).widened("effects")]
    check_same_rows(labelled := [(sheet, row_labels(sheet)) for sheet in sheets])
    spending, gains = (_data(sheet, labels, []) for sheet, labels in labelled)
    result = cost_effectiveness_from_runs(
        gains, costs=spending, wtp=prices, reference=reference, na_values=na_values
    )
    tables = result._tables()
    if output.form == "csv":
        tables = [LabelledValue.joined(tables)]
    output.write(*(Section(t.header, t.keys, Estimate._of(t.value), t.name) for t in tables))
    output.save(lambda: result.plot(level=reporting.level))


def _read_prices(texts: list[str]) -> list[float]:
    from .._tasks.value.decision import MOST_PRICES

    prices: list[float] = []
    for text in texts:
        try:
            low, high, step = map(float, text.split(":") if ":" in text else (text, text, "1"))
            count = int((high - low) / step + 1e-9) + 1
        except (ValueError, ArithmeticError):
            count = 0
        if not 0 < count <= MOST_PRICES:
            raise ValueError(
                f"--wtp is {text!r}. Give a plain number such as 20000, or a range such as "
                f"0:50000:5000 of up to {MOST_PRICES:,} values."
            )
        prices += [low + step * i for i in range(count)]
    return sorted(set(prices))


def _data(sheet: "Sheet", labels: list[str], needed: list[str]) -> dict[str, "Array"]:
    """Every column but labels and remarks, under its own heading."""
    if sheet.draw_column:
        return sheet.columns([name for name in sheet.names[1:] if not sheet.is_prose(name)])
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
