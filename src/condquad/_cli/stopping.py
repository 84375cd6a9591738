"""How a command that runs f ends, when it is done or is stopped."""

from collections.abc import Iterator
from concurrent.futures import Executor
from contextlib import contextmanager, suppress
from pathlib import Path

from typer import Exit

from .processes import Terminated, ending_processes
from .terminal import remark


@contextmanager
def stoppable(store: Path | None, executor: Executor | None) -> Iterator[None]:
    """On Ctrl-C or a signal, end the workers and say where the finished runs are."""
    try:
        with ending_processes(executor):
            yield
    except KeyboardInterrupt as stop:
        remark(f"Stopped. The finished runs are kept in {store}. Repeat the command to continue.")
        if isinstance(stop, Terminated):
            raise Exit(128 + stop.args[0]) from None
        raise
    finally:
        with suppress(OSError):  # it holds runs, or was never made
            Path(f"{store}-runs").expanduser().rmdir()
