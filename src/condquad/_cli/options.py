"""The arguments that several commands share."""

import decimal
import re
from contextlib import suppress
from enum import StrEnum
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
Seed = Annotated[int | None, count("The seed of a new study.", 0)]
Method = Annotated[str | None, Option(help="auto, joint or two-stage.")]
Design = Annotated[str | None, Option(help="auto, sobol, iid, shared or active.")]
SkipFailed = Annotated[
    bool, Option("--skip-failed", help="Leave failed runs out, which can bias the result.")
]
At = Annotated[
    list[str] | None, Option(help="A theta to report, as 0.3 or a=1,b=2. Repeat it for more.")
]
Level = Annotated[float, Option(help="The probability that an interval holds.")]
Form = Annotated[
    Format | None,
    Option("--format", case_sensitive=False, help="By default a table, or what --out ends in."),
]
Out = Annotated[
    Path | None, Option(help="Write to this file and not to the terminal. A report may be .html.")
]
Plot = Annotated[Path | None, Option(help="Save a plot as PNG, PDF or SVG.")]
Decimal = Annotated[
    str | None, Option(help="The decimal mark, . or , if the table leaves it in doubt.")
]

DEFAULT_STORE = Path("study.db")


def repeated(**options: Any) -> list[str | Path]:
    """These options as words of a command, less those that were left out."""
    words: list[str | Path] = []
    for name, given in options.items():
        flag = f"--{name.replace('_', '-')}"
        for value in given if isinstance(given, list) else [given]:
            if isinstance(value, bool):
                words += [flag] if value else []
            elif value is not None:
                words += [flag, value if isinstance(value, Path) else str(value)]
    return words


def split_names(text: str | None) -> list[str]:
    """At commas, but not those in brackets, as in rr[2,1]."""
    names = re.findall(r"(?:\[[^][]*\]|\([^()]*\)|[^,])+", text or "")
    return [name.strip() for name in names if name.strip()]
