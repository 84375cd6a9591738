"""External programs that stand in for f."""

import copy as copying
import json
import os
import shutil
import signal
import tempfile
import time
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, suppress
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from .._arguments import check_flags, check_positive
from .._arrays.layout import Layout
from .._arrays.outputs import read_outputs
from .._processes import new_name
from .._text import wording
from .._types import Array
from . import launch
from .command import fill, split_command
from .complaints import complaints, tail
from .inputs import as_text, by_name, dotted, flattened
from .results.reader import read_last_line, read_results
from .templates import Template
from .workspace import Contents, Sources, Workspace, with_neighbours

_Path: TypeAlias = str | os.PathLike[str]
DAY = 86_400.0


class Program:
    """An external program as f. It is run without a shell, in a new folder for each run.

    Parameters
    ----------
    command : str or list of str
        ``{name}`` or ``{name:.3f}`` stands for an input. With neither that nor a template, all
        are appended. A script that it names runs in place, and each run has its own copy of any
        other file that it names.
    templates : path or list of paths, optional
        Input files, in which ``<%= name %>`` stands for an input. They are filled in for each run.
    copy : path, optional
        A case folder, of which each run starts from a copy.
    results : path or callable, optional
        The file that the program writes, or a function that takes the run's folder, as a
        `pathlib.Path`, and returns the results. By default, its last line of output.
    folder : path
        Where the runs' folders are made.
    keep : bool
        Keep every run's folder. A failed run's is always kept.
    timeout : float
        Seconds after which a run is ended, with all that it has started.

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
        copy: _Path | None = None,
        results: _Path | Callable[[Path], Any] | None = None,
        folder: _Path = "runs",
        keep: bool = False,
        timeout: float = DAY,
    ) -> None:
        check_flags(keep=keep)
        check_positive(timeout, "timeout", "number of seconds a run")
        self._keep = keep
        self._timeout = min(timeout or np.inf, 1e9)
        self._folder = _absolute(folder)
        case = None if copy is None else _absolute(copy)
        if case and not case.is_dir():
            raise ValueError(f"copy is {copy}, which is no folder. Check the path.")
        paths = [templates] if isinstance(templates, str | os.PathLike) else templates
        self._templates = [Template.read(Path(path), case) for path in paths]
        places = {_absolute(each.source): each.target for each in self._templates}
        if len(set(places.values())) < len(self._templates):
            raise ValueError("Two of the templates would be written to one file. Rename one.")
        self._results = results if results is None or callable(results) else _inner_path(results)
        file = self._results if isinstance(self._results, Path) else None
        self._sources = Sources(Path.cwd(), case, self._folder, places, file)
        words = split_command(command) if isinstance(command, str) else list(map(str, command))
        self._given = words
        self._words, self._contents = self._resolved(words)
        self._stems: tuple[str, str] = ("x", "theta")
        self._draws = frozenset[str]()  # the inputs that are written to files
        self._labels: list[str] = []
        self._owner: str | None = None

    def _resolved(self, words: list[str]) -> tuple[list[str], Contents]:
        """The words as a run gets them, and what its folder needs."""
        contents = self._sources.of_case()
        first = words[0] if words else ""
        placed = {*contents.copies, *(each.target for each in self._templates)}
        program, _ = self._sources.resolve(first)
        on_path = shutil.which(first)
        if Path(program) in placed and not (on_path and Path(first).name == first):
            program = os.path.join(os.curdir, Path(program))  # noqa: PTH118
        elif on_path:
            program = first if Path(first).name == first else str(_absolute(on_path))
            contents.code.append(_absolute(on_path))
        else:
            raise ValueError(
                f"{wording('The command', '--command')} starts with {first!r}, which is no program "
                "that can be run. Give its path, as in ./simulator, or its interpreter, as in "
                "'Rscript simulator.R'."
            )
        resolved = [program]
        for word, needs in map(self._sources.resolve, words[1:]):
            resolved.append(word)
            contents |= needs
        return resolved, contents

    def _for_problem(
        self, x: Layout, theta: Layout, trial: tuple[Array, Array], timeout: float | None
    ) -> "Program":
        """The same program for one call on these inputs, checked on the x and θ of a trial."""
        program = copying.copy(self)
        shapes = dict(x.random)
        program._owner = new_name()
        program._timeout = min(self._timeout, timeout or np.inf)
        labels = (label for _, choices in x.labels + theta.labels for label in choices)
        program._labels = [label for label in labels if isinstance(label, str)]
        if x.form == "dict":
            named = (keys for (keys, _), columns in x.parts() if shapes.get(columns.start))
            program._draws = frozenset(map(".".join, named))
        elif shapes:
            program._stems = ("draws" if shapes[0] else "seed", "theta")
            program._draws = frozenset({"draws"})
        given = [
            layout.present(row) for layout, row in zip((x, theta), trial, strict=True) if layout.dim
        ]
        inputs = by_name(given, program._stems)
        values = flattened(inputs, program._draws) | dict.fromkeys(program._draws & set(inputs), "")
        used = {name.partition("[")[0] for name in fill(self._words, values)[1]}
        used = used.union(*(template.names(inputs) for template in self._templates))
        for template in self._templates:
            template.check_marks(set(dotted(inputs)) - used)
            with suppress(ArithmeticError):  # which is the fault of one run's values
                template.filled(inputs)
        return program

    def _ingredients(self) -> list[Any]:
        """What its results depend on. A fingerprint reads the files that its paths name."""
        contents = self._contents
        for label in self._labels:
            contents |= self._sources.resolve(label)[1]
        files = [*contents.copies.values(), *with_neighbours(contents.code)]
        texts = [self._given, [(str(each.target), each.text) for each in self._templates]]
        reader = self._results if callable(self._results) else ascii(self._sources.results).encode()
        return [ascii(texts).encode(), reader, [path for path in files if path.is_file()]]

    def _supervised(self) -> AbstractContextManager[None]:
        """The context in which a program from `_for_problem` may run."""
        assert self._owner is not None
        return launch.supervising(self._folder, self._owner)

    def _check_not_stopped(self) -> None:
        if self._owner:
            launch.check_not_stopped(self._folder, self._owner)

    def __call__(self, x: Any, theta: Any = None) -> Any:
        """Make one run."""
        inputs = by_name([x] if theta is None else [x, theta], self._stems)
        owner = self._owner or new_name()
        self._folder.mkdir(parents=True, exist_ok=True)
        folder = Path(tempfile.mkdtemp(prefix="run-", dir=self._folder))
        workspace = Workspace(folder, launch.call_folder(self._folder, owner))
        keep = False
        status = 0
        try:
            launch.open_record(folder, owner)
            words = self._prepare(workspace, inputs)
            status = launch.launch(words, folder, self._timeout, owner, self._check_not_stopped)
            if status in (-signal.SIGTERM, 128 + signal.SIGTERM):
                # A scheduler signals the whole job, and may reach the program first.
                time.sleep(0.2)
            self._check_not_stopped()  # a solver may answer SIGTERM with partial results
            if status:
                raise RuntimeError(f"the command ended with {_ending(status)}")
            result = self._read(folder)
            keep = self._keep
            return result
        except Exception as error:
            keep = True
            said = complaints(folder, crashed=bool(status))
            message = f"{str(error)[:500]}{said and ': '}{said} (its files are in {folder})"
            raise (TimeoutError if isinstance(error, TimeoutError) else RuntimeError)(
                message
            ) from error
        finally:
            workspace.give_back()
            if keep:
                launch.close_record(folder)
            else:
                shutil.rmtree(folder, ignore_errors=True)

    def _prepare(self, workspace: Workspace, inputs: dict[str, Any]) -> list[str]:
        """Fill the run's folder, and return its command."""
        values = flattened(inputs, self._draws)
        contents = self._contents
        folder = workspace.folder
        for name, value in values.items():
            if isinstance(value, str):  # a label may name a file
                values[name], needs = self._sources.resolve(value)
                contents |= needs
        for j, name in enumerate(name for name in values if name in self._draws):
            (path := folder / f"draws{j}.txt").write_text(as_text(values[name]) + "\n")
            values[name] = str(path)
        words, used = fill(self._words, values)
        for word, before in zip(words, self._words, strict=True):
            if word != before:  # as mesh-{level}.msh does
                contents |= self._sources.resolve(word)[1]
        workspace.fill(contents)
        texts = {name: as_text(value) for name, value in values.items()}
        (folder / "condquad-inputs.json").write_text(json.dumps(texts, indent=2))
        for template in self._templates:
            (path := workspace.place(template.target)).write_bytes(template.filled(inputs))
            path.chmod(template.mode)
        return words if used or self._templates else [*words, *texts.values()]

    def _read(self, folder: Path) -> Any:
        if self._results is None:
            result = read_last_line("".join(tail(folder / launch.STDOUT)[-1:]))
        elif isinstance(self._results, Path):
            result = read_results(folder / self._results)
        else:
            try:
                result = self._results(folder)
            except Exception as error:
                raise ValueError(f"results failed with {type(error).__name__}: {error}") from error
        (values,), layout = read_outputs(result, None, "The result")
        if not np.isfinite(values).all():
            first = int(np.isfinite(values).argmin())
            name = layout.names[first] if layout.form == "dict" else "the result"
            raise ValueError(f"{name} is {values[first]}")
        return result

    def __repr__(self) -> str:
        return f"<Program {self._given[0]!r}>"


def _absolute(path: _Path) -> Path:
    return Path(os.path.normpath(Path(path).expanduser().absolute()))


def _inner_path(results: _Path) -> Path:
    path = Path(results)
    if path.is_absolute() or ".." in path.parts:
        raise ValueError(f"results is {results}. Give a name inside the run's own folder.")
    return path


def _ending(status: int) -> str:
    return f"status {status}" if status > 0 else f"signal {-status} ({signal.strsignal(-status)})"
