"""The `condquad` command."""

import sys
from typing import Annotated

import typer

from .. import __version__
from .._errors import RunError, StoreError
from . import decision_commands, study_commands, table_commands
from .concerns import hearing_warnings
from .terminal import remark, say, tolerate_any_encoding

# The library's messages name its keyword arguments, which here are options.
_AS_OPTIONS = {
    "The command": "--command",
    "retry=True": "--retry",
    "skip_failed=True": "--skip-failed",
    "pass vectorized=False": "set vectorized = False in the problem file",
    " or through this error's study": "",
}

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)
for command in (
    study_commands.run,
    study_commands.ask,
    study_commands.tell,
    study_commands.status,
    study_commands.report,
    table_commands.fit,
    decision_commands.evppi,
    decision_commands.summary,
):
    app.command()(command)


def _show_version(wanted: bool) -> None:
    if wanted:
        say(f"condquad {__version__}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version.")
    ] = False,
) -> None:
    """Expectations of an expensive simulator, for every value of a parameter at once."""


def main(arguments: list[str] | None = None) -> None:
    tolerate_any_encoding()
    try:
        with hearing_warnings():
            app(arguments, prog_name="condquad")
    except (ValueError, TypeError, OSError, MemoryError, RunError, StoreError) as error:
        message = str(error) or "There is not enough memory."
        for keyword, option in _AS_OPTIONS.items():
            message = message.replace(keyword, option)
        remark(f"Error: {message}")
        sys.exit(1)
