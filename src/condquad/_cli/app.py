"""The `condquad` command."""

import sys
from typing import Annotated

import typer

from .. import __version__
from .._errors import RunError, StoreError, is_refusal
from .._text import ON_COMMAND_LINE
from . import calibrate_command, decision_commands, study_commands, table_commands
from .concerns import hearing_warnings
from .options import with_groups
from .terminal import remark, say, tolerate_any_encoding

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)
for command in (
    study_commands.run,
    study_commands.ask,
    study_commands.tell,
    study_commands.status,
    study_commands.report,
    calibrate_command.calibrate,
    table_commands.fit,
    decision_commands.evppi,
    decision_commands.summary,
):
    app.command()(with_groups(command))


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
    token = ON_COMMAND_LINE.set(True)
    try:
        with hearing_warnings():
            app(arguments, prog_name="condquad")
    except (ValueError, TypeError, OSError, MemoryError, RunError, StoreError) as error:
        if isinstance(error, ValueError | TypeError) and not is_refusal(error):
            raise
        remark(f"Error: {str(error) or 'There is not enough memory.'}")
        for note in getattr(error, "__notes__", ()):
            remark(note)
        sys.exit(1)
    finally:
        ON_COMMAND_LINE.reset(token)
