"""External programs that stand in for f."""

import json
import os
import re
import shutil
import signal
import tempfile
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from copy import copy
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from .._arguments import check_flags, check_positive
from .._arrays.layout import Layout
from .._arrays.numerals import FAILURE_MARKS, plain
from .commands import last_line, run_command, split_command
from .result_files import read_results
from .templates import Template, as_text

_Path: TypeAlias = str | os.PathLike[str]
_PLACEHOLDER = re.compile(r"\{([^{}\s]+)\}")
_DAY = 86_400.0


class Program:
    """An external program as f. It is run without a shell, once a run.

    Parameters
    ----------
    command : str or list of str
        ``{name}`` stands for an input. With neither that nor a template, all are appended.
    templates : path or list of paths, optional
        Input files, in which ``<%= name %>`` stands for an input. They are filled in for each run.
    results : path, optional
        The JSON file or table that the program writes. By default, its last line of output.
    folder : path
        Where each run gets a folder. With `templates` or `results` the program runs in it.
    keep : bool
        Keep every run's folder. A failed run's is always kept.
    timeout : float
        Seconds after which a run is killed, with its children.

    Examples
    --------
    >>> import sys, tempfile, condquad as cq
    >>> double = [sys.executable, "-c", "print(2 * {load})"]
    >>> float(cq.Program(double, folder=tempfile.gettempdir())({"load": 1.5}))
    3.0
    """

    def __init__(
        self,
        command: str | Sequence[_Path],
        *,
        templates: _Path | Sequence[_Path] = (),
        results: _Path | None = None,
        folder: _Path = "runs",
        keep: bool = False,
        timeout: float = _DAY,
    ) -> None:
        check_flags(keep=keep)
        check_positive(timeout, "timeout", "number of seconds a run")
        paths = [templates] if isinstance(templates, str | os.PathLike) else templates
        self._templates = [Template.read(Path(path)) for path in paths]
        self._results, self._keep = None if results is None else Path(results), keep
        self._folder, self._timeout = Path(folder).expanduser().absolute(), min(timeout, 1e9)
        self._stops, self._draws = list[bool](), frozenset[str]()  # copies share the list
        self._stems = ("x", "theta")
        own = [template.name for template in self._templates]
        if len(set(own)) < len(own):
            raise ValueError(f"Two templates would both be written as one of {own}. Rename one.")
        if self._results and (self._results.is_absolute() or ".." in self._results.parts):
            raise ValueError(f"results is {results}. Give a name inside the run's own folder.")
        words = split_command(command) if isinstance(command, str) else list(map(str, command))
        if not words or (shutil.which(words[0]) is None and words[0].removeprefix("./") not in own):
            raise ValueError(
                f"The command {command!r} does not start with a program that can be run. Give its "
                "path, as in ./simulator, or its interpreter, as in 'Rscript simulator.R'."
            )
        self._moves = bool(self._templates or self._results)
        self._words = list(map(self._anchored, words)) if self._moves else words

    def _anchored(self, word: str) -> str:
        """A file that is named from here must still be found from the run's folder."""
        for template in self._templates:
            if Path(word) in (template.source, Path(template.name)):
                return os.path.join(os.curdir, template.name)  # noqa: PTH118
        is_input = word and os.path.isfile(word) and Path(word) != self._results  # noqa: PTH113
        return str(Path(word).absolute()) if is_input else word

    def _for_problem(self, x: Layout, theta: Layout) -> "Program":
        """The same program, which knows the names of these inputs and has been checked on them."""
        program, shapes = copy(self), dict(x.random)
        if x.form == "dict":
            named = (keys for (keys, _), columns in x.parts() if shapes.get(columns.start))
            program._draws = frozenset(map(".".join, named))
        elif shapes:
            program._stems = ("draws" if shapes[0] else "seed", "theta")
            program._draws = frozenset({"draws"})
        inputs = program._inputs(
            [own.present(1.0 * (np.array(own.levels) == 0)) for own in (x, theta) if own.dim]
        )
        program._arguments(_flat(inputs, program._draws))
        for template in self._templates:
            template.filled(inputs)
        return program

    def _ingredients(self) -> list[Any]:
        """What its results depend on. A fingerprint reads the files that these name."""
        templates = [
            (each.name.encode(), each.text.encode("utf-8", "surrogateescape"))
            for each in self._templates
        ]
        return [self._words, shutil.which(self._words[0]), templates, str(self._results).encode()]

    def _stop(self) -> None:
        """From now on a run that starts or fails, in any thread, counts as interrupted."""
        self._stops.append(True)

    def _is_stopped(self) -> bool:
        return bool(self._stops)

    def _inputs(self, arguments: Sequence[Any]) -> dict[str, Any]:
        """By name. One that x and θ share, or "id", goes under "x" or "theta"."""
        tables = [_named(given, stem) for given, stem in zip(arguments, self._stems, strict=False)]
        taken, inputs = (
            {"id"} | (set(tables[0]) & set(tables[-1]) if tables[1:] else set()),
            dict[str, Any](),
        )
        for owner, table in zip(("x", "theta"), tables, strict=False):
            for name, value in table.items():
                inputs |= (
                    {owner: inputs.get(owner, {}) | {name: value}}
                    if name in taken
                    else {name: value}
                )
        return inputs

    def _arguments(self, text: dict[str, str]) -> list[str]:
        used = {name for word in self._words for name in _PLACEHOLDER.findall(word)}
        parts = tuple(found[0] for name in text if (found := re.match(r"\w+[.\[]", name)))
        if unknown := sorted(
            n for n in used - set(text) if n.isidentifier() or n.startswith(parts)
        ):
            raise ValueError(f"The command names {unknown}, but the inputs are {list(text)}.")
        if not (used & set(text) or self._templates):
            return self._words + list(text.values())
        pattern = re.compile("|".join(re.escape(f"{{{name}}}") for name in text))
        return [pattern.sub(lambda found: text[found[0][1:-1]], word) for word in self._words]

    def __call__(self, x: Any, theta: Any = None) -> Any:
        """Make one run."""
        inputs = self._inputs([x] if theta is None else [x, theta])
        self._folder.mkdir(parents=True, exist_ok=True)
        folder, failed = Path(tempfile.mkdtemp(prefix="run-", dir=self._folder)), False
        try:
            return self._run(inputs, folder)
        except Exception as error:
            failed, message = True, f"{str(error)[:1500]} (its files are in {folder})"
            kind = TimeoutError if isinstance(error, TimeoutError) else RuntimeError
            raise kind(message) from error
        finally:
            if not (failed or self._keep):
                shutil.rmtree(folder, ignore_errors=True)

    def _run(self, inputs: dict[str, Any], folder: Path) -> Any:
        text = _flat(inputs, self._draws)
        for j, name in enumerate(name for name in text if name in self._draws):
            (path := folder / f"draws{j}.txt").write_text(text[name] + "\n")
            text[name] = str(path)
        (folder / "condquad-inputs.json").write_text(json.dumps(text, indent=2))
        for template in self._templates:
            (folder / template.name).write_bytes(template.filled(inputs))
            (folder / template.name).chmod(template.source.stat().st_mode | 0o600)
        logs, cwd = (folder / "stdout.txt", folder / "stderr.txt"), folder if self._moves else None
        status = run_command(self._arguments(text), cwd, logs, self._timeout, self._is_stopped)
        if status in (-signal.SIGTERM, 128 + signal.SIGTERM):
            time.sleep(0.2)  # a scheduler signals the whole job, and may reach the program first
        if status in (-signal.SIGINT, 128 + signal.SIGINT) or (status and self._is_stopped()):
            raise KeyboardInterrupt
        if status:
            complaint = last_line(logs[1]) or last_line(logs[0])
            raise RuntimeError(f"the command ended with status {status}: {complaint[-1400:]}")
        found = (
            read_results(folder / self._results) if self._results else _numbers(last_line(logs[0]))
        )
        for name, values in found.items() if isinstance(found, dict) else [("the result", found)]:
            if not np.isfinite(values).all():
                raise ValueError(f"{name} is {np.ravel(values)[~np.isfinite(np.ravel(values))][0]}")
        return found

    def _tidy(self) -> None:
        with suppress(OSError):  # it holds runs, or was never made
            self._folder.rmdir()

    def __repr__(self) -> str:
        return f"<Program {self._words[0]!r}>"


def _named(given: Any, stem: str) -> dict[str, Any]:
    if isinstance(given, Mapping):
        return dict(given)
    if np.ndim(given) == 1 and stem != "draws":
        return {f"{stem}{j}": value for j, value in enumerate(given)}
    return {stem: given}


def _flat(inputs: Mapping[str, Any], whole: frozenset[str], prefix: str = "") -> dict[str, str]:
    """Each number or label by its flat name, such as p[0]. Those in `whole` stay arrays."""
    text: dict[str, str] = {}
    for key, value in inputs.items():
        if isinstance(value, Mapping):
            text |= _flat(value, whole, f"{prefix}{key}.")
        elif prefix + key in whole or not np.ndim(value):
            text[prefix + key] = as_text(value)
        else:
            cells = np.ndenumerate(np.asarray(value))
            text |= {f"{prefix}{key}[{','.join(map(str, at))}]": as_text(v) for at, v in cells}
    return text


def _numbers(line: str) -> Any:
    cells = line.removeprefix("[1]").split()  # R's print
    numbers = [
        "nan" if FAILURE_MARKS.fullmatch(c) else "," not in c and plain(c, ".") for c in cells
    ]
    if not numbers or not all(numbers):
        raise ValueError(f"the command's last line, {line[:200]!r}, is not numbers between spaces")
    values = np.array(numbers, float)
    return values[0] if len(values) == 1 else values
