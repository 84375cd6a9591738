"""The arguments that several commands share."""

import decimal
import inspect
import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, is_dataclass
from enum import StrEnum
from functools import wraps
from math import inf
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, BadParameter, Option


class Format(StrEnum):
    TABLE = "table"
    CSV = "csv"
    JSON = "json"


def count(meaning: str, least: int, most: float = inf, names: tuple[str, ...] = ()) -> Any:
    """An option that is a whole number, which R may write as 24.0 or 1e+05."""

    def parse(text: str) -> int:
        with suppress(ArithmeticError):
            number = decimal.Decimal(text)
            if least <= number <= most and number % 1 == 0:
                return int(number)
        limit = f" to {most}" if most < inf else ""
        raise BadParameter(f"{text!r} is not a whole number from {least}{limit}.")

    return Option(*names, parser=parse, metavar="INTEGER", help=meaning)


ProblemFile = Annotated[
    Path, Argument(help="A Python file that defines x_dist, theta_dist and, to run here, f.")
]
StoreFile = Annotated[Path, Option("--store", help="The study file.")]
Problem = Annotated[Path | None, Option(help="A Python file that defines x_dist.")]
Seed = Annotated[int | None, count("The seed of a new study.", 0)]
Method = Annotated[str | None, Option(help="auto, joint or two-stage.")]
Design = Annotated[str | None, Option(help="auto, sobol, iid, shared or active.")]
SkipFailed = Annotated[
    bool, Option("--skip-failed", help="Leave failed runs out, which can bias the result.")
]
At = Annotated[
    list[str] | None, Option(help="A theta to report, as 0.3 or a=1,b=2. Repeat it for more.")
]
Out = Annotated[
    Path | None, Option(help="Write to this file and not to the terminal. A report may be .html.")
]
Decimal = Annotated[
    str | None, Option(help="The decimal mark, . or , if the table leaves it in doubt.")
]

SameF = Annotated[
    bool, Option("--same-f", help="Take the stored runs as this f's, and repeat none as a check.")
]


def _numbers(text: str) -> tuple[float, ...]:
    try:
        return () if text.strip().lower() in ("none", "") else tuple(map(float, text.split(",")))
    except ValueError:
        raise BadParameter(f"{text!r} is not none, or numbers such as -999,1e10.") from None


NaValues = Annotated[
    Any,
    Option(
        parser=_numbers,
        metavar="NUMBERS",
        help="Results that mark a failed run or a gap, as -999,1e10, or none if all are real.",
    ),
]

Apply = Annotated[
    str | None,
    Option(help="A function g(y, x, theta) in the problem file, to apply to the results of f."),
]

DEFAULT_STORE = Path("study.db")


@dataclass(frozen=True)
class Reporting:
    """The options of every command that reports."""

    level: Annotated[float, Option(help="The probability that an interval holds.")] = 0.95
    form: Annotated[
        Format | None,
        Option("--format", case_sensitive=False, help="By default a table, or what --out ends in."),
    ] = None
    out: Out = None
    plot: Annotated[Path | None, Option(help="Save a plot as PNG, PDF or SVG.")] = None


@dataclass(frozen=True)
class Running:
    """The options of every command that runs f."""

    budget: Annotated[int, count("The most runs in all, counting those already made.", 1)]
    store: StoreFile = DEFAULT_STORE
    workers: Annotated[int, count("How many runs to make at once.", 1, 1024)] = 1
    command: Annotated[
        str | None, Option(help="A program in place of f, as in 'Rscript sim.R {x} {theta}'.")
    ] = None
    template: Annotated[
        list[Path] | None,
        Option(help="An input file of the program, with <%= name %> for inputs. Repeat for more."),
    ] = None
    copy: Annotated[
        Path | None, Option(help="A case folder, of which each run starts from a copy.")
    ] = None
    results: Annotated[
        Path | None, Option(help="The file of results that the program writes in its folder.")
    ] = None
    keep_runs: Annotated[
        bool, Option("--keep-runs", help="Keep the folder of every run, not only of failed ones.")
    ] = False
    timeout: Annotated[
        float | None, Option(min=1e-3, help="Seconds a run may take; a day for a program.")
    ] = None
    overlap: Annotated[
        bool, Option("--overlap", help="Keep workers busy, at the cost of repeatability.")
    ] = False
    retry: Annotated[bool, Option("--retry", help="Try the failed runs again.")] = False
    skip_failed: SkipFailed = False
    same_f: SameF = False
    na_values: NaValues = None
    seed: Seed = None

    def __post_init__(self) -> None:
        check_above_zero(timeout=self.timeout)
        if self.command is None and (self.template or self.copy or self.results or self.keep_runs):
            raise ValueError(
                "--template, --copy, --results and --keep-runs are for a program. Give --command."
            )


def with_groups(command: Callable[..., None]) -> Callable[..., None]:
    """Typer has no groups of options, so a dataclass among the parameters becomes its fields."""
    groups: dict[str, Any] = {}
    flat: list[inspect.Parameter] = []
    for name, parameter in inspect.signature(command).parameters.items():
        if is_dataclass(parameter.annotation):
            groups[name] = parameter.annotation
            flat += inspect.signature(groups[name]).parameters.values()
        else:
            flat.append(parameter)

    @wraps(command)
    def call(**given: Any) -> None:
        for name, group in groups.items():
            given[name] = group(**{field: given.pop(field) for field in group.__annotations__})
        command(**given)

    signature = inspect.Signature([each.replace(kind=each.KEYWORD_ONLY) for each in flat])
    vars(call)["__signature__"] = signature
    call.__annotations__ = {each.name: each.annotation for each in flat}
    return call


def check_above_zero(**options: float | None) -> None:
    for name, value in options.items():
        if value is not None and not value > 0:
            raise ValueError(f"--{name} is {value}. Give a positive number.")


def repeated(**options: Any) -> list[str | Path]:
    """These options as words of a command, less those that were left out."""
    words: list[str | Path] = []
    for name, given in options.items():
        flag = f"--{name.replace('_', '-')}"
        for value in given if isinstance(given, list) else [given]:
            if isinstance(value, bool):
                words += [flag] if value else []
            elif isinstance(value, tuple):
                words += [flag, ",".join(map(repr, value)) or "none"]
            elif value is not None:
                words += [flag, value if isinstance(value, Path) else str(value)]
    return words


def split_names(text: str | None) -> list[str]:
    """The names between commas, but not between those in brackets, as in rr[2,1]."""
    names = re.findall(r"(?:\[[^][]*\]|\([^()]*\)|[^,])+", text or "")
    return [name.strip() for name in names if name.strip()]
