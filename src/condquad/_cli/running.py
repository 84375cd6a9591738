"""The f of a command, its workers, and how they end."""

import multiprocessing
import os
from collections.abc import Callable, Iterator
from concurrent.futures import Executor, ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from typer import Exit

from .._programs.command import split_command
from .._programs.program import DAY, Program
from .options import Running
from .problem import ProblemFunction, load_problem
from .processes import Terminated, ending_processes
from .terminal import remark

_PASSED_ON = ("budget", "timeout", "overlap", "retry", "skip_failed", "same_f", "na_values")


def files_in_use(running: Running) -> list[Path]:
    """The files that no report may overwrite."""
    words = split_command(running.command or "")
    scripts = [Path(word) for word in words if os.path.isfile(word)]  # noqa: PTH113
    return [running.store.expanduser(), *scripts, *(running.template or [])]


def find_f(problem: Path, running: Running, remedy: str) -> Callable[..., Any]:
    names = load_problem(problem)
    if running.command is not None:
        reader = names["results"] if callable(names.get("results")) else None
        return Program(
            running.command,
            templates=running.template or (),
            copy=running.copy,
            results=running.results or reader,
            folder=f"{running.store}-runs",
            keep=running.keep_runs,
            timeout=running.timeout or DAY,
        )
    f: Callable[..., Any] | None = names.get("f")
    if not callable(f):
        raise ValueError(f"{problem} does not define f. {remedy}")
    return f if running.workers == 1 or isinstance(f, Program) else ProblemFunction(problem)


@contextmanager
def supervised(f: object, problem: Path, running: Running) -> Iterator[dict[str, Any]]:
    """The options of `Study.run`. A stop ends the workers, and says where the runs are."""
    store = running.store
    executor: Executor | None = None
    if running.workers > 1 and isinstance(f, Program):
        executor = ThreadPoolExecutor(running.workers)
    elif running.workers > 1:
        executor = ProcessPoolExecutor(running.workers, multiprocessing.get_context("spawn"))
    vectorized = load_problem(problem).get("vectorized", True)
    options = {name: getattr(running, name) for name in _PASSED_ON}
    try:
        with ending_processes(executor):
            yield options | {"executor": executor, "vectorized": vectorized}
    except KeyboardInterrupt as stop:
        remark(f"Stopped. The finished runs are kept in {store}. Repeat the command to continue.")
        if isinstance(stop, Terminated):
            raise Exit(128 + stop.args[0]) from None
        raise
    finally:
        with suppress(OSError):  # it holds runs, or was never made
            Path(f"{store}-runs").expanduser().rmdir()
