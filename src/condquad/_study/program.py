"""External programs that stand in for f."""

import re
import shlex
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable, Mapping
from contextlib import nullcontext, suppress
from itertools import islice
from math import prod
from pathlib import Path
from typing import IO, Any

import numpy as np
import psutil

from .._arrays.numerals import FAILURE_MARKS, plain, without_point
from .simulator import single_threaded_environment

_PLACEHOLDER = re.compile(r"\{([^{}\s]+)\}")
_TAIL_BYTES = 2**22  # enough for a last line of 100,000 numbers, however much a program prints


class Program:
    """A command run without a shell, once a run. Its last line of output is the result."""

    def __init__(
        self, command: str, names: list[str], timeout: float, draws: Mapping[str, Any] | None = None
    ) -> None:
        """`names` holds those of x, then those of θ. Those in `draws`, by shape, go in files."""
        self._draws = draws or {}
        self._words, self._names, self._timeout = split_command(command), names, timeout
        self._stopped = False
        if not self._words or shutil.which(self._words[0]) is None:
            raise ValueError(
                f"--command {command!r} does not start with a program that can be run. Give its "
                "path, as in ./simulator, or its interpreter, as in 'Rscript simulator.R'."
            )
        used = {name for word in self._words for name in _PLACEHOLDER.findall(word)}
        parts = tuple(found[0] for name in names if (found := re.match(r"\w+[.\[]", name)))
        strays = used - set(names)
        if unknown := sorted(n for n in strays if n.isidentifier() or n.startswith(parts)):
            raise ValueError(f"--command names {unknown}, but the inputs are {names}.")
        if not used & set(names):
            self._words += [f"{{{name}}}" for name in names]

    def stop(self) -> None:
        """From now on a run that starts or fails, in any thread, counts as interrupted."""
        self._stopped = True

    def __call__(self, *arguments: Any) -> Any:
        cells, text = iter(_words(arguments)), dict[str, str]()
        with tempfile.TemporaryDirectory() if self._draws else nullcontext("") as folder:
            for name in self._names:
                if shape := self._draws.get(name):
                    path = Path(folder, f"draws{len(text)}.txt")
                    lines = (" ".join(islice(cells, shape[-1])) for _ in range(prod(shape[:-1])))
                    path.write_text("\n".join(lines) + "\n")
                text[f"{{{name}}}"] = str(path) if shape else next(cells)
            return self._result(text)

    def _result(self, text: dict[str, str]) -> Any:
        pattern = re.compile("|".join(map(re.escape, text)))
        words = [pattern.sub(lambda found: text[found[0]], word) for word in self._words]
        with tempfile.TemporaryFile() as output, tempfile.TemporaryFile() as errors:
            status = self._run(words, output, errors)
            last, complaint = _last_line(output), _last_line(errors)
        if status in (-signal.SIGTERM, 128 + signal.SIGTERM):
            time.sleep(0.2)  # a scheduler signals the whole job, and may reach the program first
        if status in (-signal.SIGINT, 128 + signal.SIGINT) or (status and self._stopped):
            raise KeyboardInterrupt
        if status:
            raise RuntimeError(
                f"the command ended with status {status}: {(complaint or last)[-2000:]}"
            )
        cells = last.removeprefix("[1]").split()  # R's print
        numbers = [
            "nan" if FAILURE_MARKS.fullmatch(c) else "," not in c and plain(c, ".") for c in cells
        ]
        if not numbers or not all(numbers):
            raise ValueError(
                f"the command's last line, {last[:200]!r}, is not numbers between spaces"
            )
        values = np.array(numbers, float)
        return values[0] if len(values) == 1 else values

    def _run(self, words: list[str], output: IO[bytes], errors: IO[bytes]) -> int:
        environment = single_threaded_environment()
        with subprocess.Popen(
            words, stdin=subprocess.DEVNULL, stdout=output, stderr=errors, env=environment
        ) as process:
            try:
                if self._stopped:
                    raise KeyboardInterrupt
                return process.wait(self._timeout)
            except subprocess.TimeoutExpired:
                raise TimeoutError(f"timed out after {self._timeout:g} s") from None
            finally:
                if process.poll() is None:
                    with suppress(psutil.NoSuchProcess):
                        kill_trees([psutil.Process(process.pid)])


def _words(value: Any) -> list[str]:
    """Each number or label among one run's inputs, in the order of their names."""
    if isinstance(value, Mapping):
        value = list(value.values())
    value = value.tolist() if isinstance(value, np.ndarray | np.generic) else value
    if isinstance(value, list | tuple):
        return [word for part in value for word in _words(part)]
    return [str(without_point(value) if isinstance(value, float) else value)]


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
            f"--command {command!r} cannot be split into words: {error}. Check its quotes."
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


def _last_line(file: IO[bytes]) -> str:
    file.seek(max(file.seek(0, 2) - _TAIL_BYTES, 0))
    return file.read().decode(errors="replace").strip().rpartition("\n")[2].strip()
