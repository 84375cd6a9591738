"""Running one command in a process group of its own, and leaving nothing of it running."""

import errno
import json
import os
import shutil
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import psutil

from .._processes import end_processes, is_gone, is_local, is_running, start_mark
from .._threads import program_environment

STDOUT = "stdout.txt"
STDERR = "stderr.txt"
_RECORD = "condquad-process.json"  # in a run's folder, for as long as the run is under way
_CALL_RECORD = "condquad-call.json"  # in a call's folder
_VARIABLE = "CONDQUAD_RUN"  # which a process keeps when it leaves its group and its parent


def open_record(folder: Path, owner: str, **process: int) -> None:
    draft = folder / f"{_RECORD}.new"
    draft.write_text(json.dumps({"owner": owner, **process}))
    draft.replace(folder / _RECORD)


def close_record(folder: Path) -> None:
    (folder / _RECORD).unlink(missing_ok=True)


def launch(
    words: list[str], folder: Path, timeout: float, owner: str, check: Callable[[], None]
) -> int:
    """The command's exit status. `check` raises if the run is no longer wanted."""
    check()
    with (folder / STDOUT).open("wb") as output, (folder / STDERR).open("wb") as errors:
        process = _start(words, folder, stdout=output, stderr=errors)
    try:
        with suppress(psutil.NoSuchProcess):
            open_record(folder, owner, pid=process.pid, start=start_mark(process.pid))
        check()
        return process.wait(timeout)
    except subprocess.TimeoutExpired:
        raise TimeoutError(f"timed out after {timeout:g} s") from None
    finally:
        if process.poll() is None or _has_members(process.pid):
            end_processes(lambda: _processes_of([folder], [process.pid]))
        process.wait()


def _start(words: list[str], folder: Path, **streams: Any) -> "subprocess.Popen[bytes]":
    environment = program_environment() | {"PWD": str(folder), _VARIABLE: str(folder)}
    if sys.platform == "win32" and (folder / words[0]).is_file():  # which ignores cwd for this
        words = [str(folder / words[0]), *words[1:]]
    deadline = time.monotonic() + 5
    while True:
        try:
            return subprocess.Popen(
                words,
                stdin=subprocess.DEVNULL,
                cwd=folder,
                env=environment,
                start_new_session=True,
                **streams,
            )
        except OSError as error:
            # Another thread's child holds a script that was just written open, until its own exec.
            if error.errno != errno.ETXTBSY or time.monotonic() > deadline:
                raise
            time.sleep(0.005)


def _has_members(group: int) -> bool:
    if sys.platform == "win32":
        return False
    try:
        os.killpg(group, 0)
    except OSError:
        return False
    return True


def _processes_of(folders: Iterable[Path], leaders: Iterable[int]) -> list[psutil.Process]:
    """The processes in the sessions of these leaders, or that these runs' environments mark."""
    marks = set(map(str, folders))
    sessions = set(leaders)
    processes = []
    for process in psutil.process_iter():
        with suppress(psutil.Error, OSError):
            session = process.pid if sys.platform == "win32" else os.getsid(process.pid)
            if session in sessions or process.environ().get(_VARIABLE) in marks:
                processes.append(process)
    return processes


def call_folder(parent: Path, owner: str) -> Path:
    """The folder that exists while a call's runs are wanted, and holds their spare copies."""
    return parent / f".call-{json.loads(owner)[-1]}"


@contextmanager
def supervising(parent: Path, owner: str) -> Iterator[None]:
    """Surround the runs of one call. Before and after, none is running, and after, none starts."""
    _end_abandoned(parent, owner)
    folder = call_folder(parent, owner)
    try:
        with suppress(OSError):  # each run then fails to make its own folder, and says why
            folder.mkdir(parents=True)
            (folder / _CALL_RECORD).write_text(json.dumps({"owner": owner}))
        yield
    finally:
        with suppress(OSError):
            (folder / _CALL_RECORD).unlink()
        try:
            _end_abandoned(parent, owner)
        finally:
            shutil.rmtree(folder, ignore_errors=True)


def check_not_stopped(parent: Path, owner: str) -> None:
    """Raise KeyboardInterrupt if the call has ended. Another machine may not see its folder."""
    if is_local(owner) and not (call_folder(parent, owner) / _CALL_RECORD).exists():
        raise KeyboardInterrupt


def _end_abandoned(parent: Path, owner: str) -> None:
    """End the runs of this owner, or of one that has died, and delete their folders."""
    folders = []
    leaders = []
    for path in (*parent.glob(f"run-*/{_RECORD}"), *parent.glob(f".call-*/{_CALL_RECORD}")):
        with suppress(OSError, ValueError, KeyError):  # it has just ended, or is not ours
            record = json.loads(path.read_text())
            if record["owner"] == owner or (is_local(record["owner"]) and is_gone(record["owner"])):
                folders.append(path.parent)
                if "pid" in record and is_running(record["pid"], record["start"]):
                    leaders.append(record["pid"])
    if folders:
        end_processes(lambda: _processes_of(folders, leaders))
    for folder in folders:
        shutil.rmtree(folder, ignore_errors=True)
