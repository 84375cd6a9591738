"""Writing to the terminal, where users' text stays text."""

import io
import sys
from collections.abc import Iterable, Sequence

from .._text import printable


def tolerate_any_encoding() -> None:
    """What the stream's encoding lacks, as cp1252 lacks θ, is spelled out."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")


def say(text: str) -> None:
    print(printable(text))


def remark(text: str) -> None:
    """Print a line that is no part of a command's result."""
    print(printable(text), file=sys.stderr)


def show_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    from rich import box
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    table = Table(box=box.SIMPLE_HEAD, show_edge=False)
    for name in header:
        table.add_column(Text(printable(name)), justify="right", overflow="fold")
    for row in rows:
        table.add_row(*(Text(printable(cell)) for cell in row))
    Console(width=None if sys.stdout.isatty() else 10_000).print(table)
