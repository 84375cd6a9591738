"""Running one command in a process group of its own, and leaving nothing of it running."""

import errno
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

import psutil

from .._processes import end_processes, is_gone, is_local, is_running, start_mark
from .._threads import single_threaded_environment

STDOUT = "stdout.txt"
STDERR = "stderr.txt"
_RECORD = "condquad-process.json"  # in a run's folder, for as long as the run is under way
_VARIABLE = "CONDQUAD_RUN"  # which a process keeps when it leaves its group and its parent


def open_record(folder: Path, owner: str, **process: int) -> None:
    draft = folder / f"{_RECORD}.new"
    draft.write_text(json.dumps({"owner": owner, **process}))
    draft.replace(folder / _RECORD)


def close_record(folder: Path) -> None:
    (folder / _RECORD).unlink(missing_ok=True)


def launch(words: list[str], folder: Path, timeout: float, owner: str) -> int:
    """The command's exit status. It raises KeyboardInterrupt if `owner` has been stopped."""
    check_not_stopped(owner)
    with (folder / STDOUT).open("wb") as output, (folder / STDERR).open("wb") as errors:
        process = _start(words, folder, stdout=output, stderr=errors)
    try:
        with suppress(psutil.NoSuchProcess):
            open_record(folder, owner, pid=process.pid, start=start_mark(process.pid))
        check_not_stopped(owner)
        return process.wait(timeout)
    except subprocess.TimeoutExpired:
        raise TimeoutError(f"timed out after {timeout:g} s") from None
    finally:
        if process.poll() is None or _has_members(process.pid):
            end_processes(lambda: _processes_of([folder], [process.pid]))
        process.wait()


def _start(words: list[str], folder: Path, **streams: Any) -> "subprocess.Popen[bytes]":
    environment = single_threaded_environment() | {"PWD": str(folder), _VARIABLE: str(folder)}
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
    """Those in the sessions of these leaders, and those that these runs' environments mark."""
    marks = set(map(str, folders))
    sessions = set(leaders)
    found = []
    for process in psutil.process_iter():
        with suppress(psutil.Error, OSError):
            session = process.pid if sys.platform == "win32" else os.getsid(process.pid)
            if session in sessions or process.environ().get(_VARIABLE) in marks:
                found.append(process)
    return found


def _stop_sign(owner: str) -> Path:
    """A file, so that runs which wait in another process see it too."""
    return Path(tempfile.gettempdir()) / f"condquad-stopped-{json.loads(owner)[-1]}"


def stop(owner: str) -> None:
    """From now on a run of this owner that starts or fails counts as interrupted."""
    with suppress(OSError):
        _stop_sign(owner).touch()


def check_not_stopped(owner: str) -> None:
    if _stop_sign(owner).exists():
        raise KeyboardInterrupt


def end_abandoned(parent: Path, owner: str) -> None:
    """End the runs of this owner, or of one that has died, and delete their folders."""
    folders = []
    leaders = []
    for path in parent.glob(f"run-*/{_RECORD}"):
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
