"""Running one command, without a shell, and ending it with all its children."""

import shlex
import subprocess
import sys
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path

import psutil

from .._threads import single_threaded_environment

_TAIL_BYTES = 2**22  # enough for a last line of 100,000 numbers, however much a program prints


def split_command(command: str) -> list[str]:
    """As a POSIX shell splits it, except that on Windows a backslash is part of a path."""
    lexer = shlex.shlex(command, posix=True)  # posix=False would leave the quotes in the words
    lexer.whitespace_split, lexer.commenters = True, ""
    if sys.platform == "win32":
        lexer.escape = ""
    try:
        return list(lexer)
    except ValueError as error:
        raise ValueError(
            f"The command {command!r} cannot be split into words: {error}. Check its quotes."
        ) from None


def kill_trees(roots: Iterable[psutil.Process]) -> None:
    """Each process is suspended before its children are listed, so that it starts no more."""
    waiting, found = list(roots), set()
    while waiting:
        if (process := waiting.pop()) not in found:
            found.add(process)
            with suppress(psutil.NoSuchProcess, psutil.AccessDenied):
                process.suspend()
                waiting += process.children()
    for process in found:
        with suppress(psutil.NoSuchProcess, psutil.AccessDenied):
            process.kill()


def run_command(
    words: list[str],
    cwd: Path | None,
    logs: tuple[Path, Path],
    timeout: float,
    stopped: Callable[[], bool],
) -> int:
    """Its status. Standard output and standard error go to `logs`."""
    with (
        logs[0].open("wb") as output,
        logs[1].open("wb") as errors,
        subprocess.Popen(
            words,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=errors,
            cwd=cwd,
            env=single_threaded_environment(),
        ) as process,
    ):
        try:
            if stopped():
                raise KeyboardInterrupt
            return process.wait(timeout)
        except subprocess.TimeoutExpired:
            raise TimeoutError(f"timed out after {timeout:g} s") from None
        finally:
            if process.poll() is None:
                with suppress(psutil.NoSuchProcess):
                    kill_trees([psutil.Process(process.pid)])


def last_line(path: Path) -> str:
    with path.open("rb") as file:
        file.seek(max(file.seek(0, 2) - _TAIL_BYTES, 0))
        return file.read().decode(errors="replace").strip().rpartition("\n")[2].strip()
