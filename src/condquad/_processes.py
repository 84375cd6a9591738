"""Telling whether a process still lives, and ending processes."""

import json
import os
import socket
import sys
import time
import uuid
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path

import psutil

GRACE = 5.0  # seconds between SIGTERM and SIGKILL, in which srun can reach its controller
_POLL = 0.02


def new_name() -> str:
    """A name for a piece of work in this process.

    It tells any other whether that work may be alive.
    """
    pid = os.getpid()
    return json.dumps([socket.gethostname(), pid, start_mark(pid), uuid.uuid4().hex])


def is_local(name: str) -> bool:
    return bool(json.loads(name)[0] == socket.gethostname())


def is_gone(name: str) -> bool:
    """A process on another machine counts as gone: a study is shared on one machine only."""
    try:
        _, pid, start, _ = json.loads(name)
        return not (is_local(name) and is_running(pid, start))
    except ValueError:
        return True


def is_running(pid: int, start: int) -> bool:
    """Whether this very process runs, and not a later one with its id."""
    try:
        return _is_alive(psutil.Process(pid)) and start_mark(pid) == start
    except (psutil.Error, OSError):
        return False


def start_mark(pid: int) -> int:
    """When it started, in a form that no step of the clock moves."""
    if sys.platform == "linux":  # field 22 counts ticks from boot; field 2 may hold anything
        return int(Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()[19])
    return hash(psutil.Process(pid))  # psutil's own identity, which on Linux may follow the clock


def _is_alive(process: psutil.Process) -> bool:
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.Error:
        return False


def end_processes(find: Callable[[], Iterable[psutil.Process]]) -> None:
    """SIGTERM, and after `GRACE` SIGKILL, to what `find` lists and to all that they have started.

    What a process starts in order to clean up, such as scancel, gets the same time.
    """
    known: set[psutil.Process] = set()

    def living() -> list[psutil.Process]:
        known.update(find())
        for process in list(filter(_is_alive, known)):
            with suppress(psutil.Error):
                known.update(process.children(recursive=True))
        return list(filter(_is_alive, known))

    def to_all(action: Callable[[psutil.Process], None]) -> set[psutil.Process]:
        done: set[psutil.Process] = set()
        while fresh := set(living()) - done:
            _each(fresh, action)
            done |= fresh
        return done

    deadline = time.monotonic() + GRACE
    try:
        # All are held still first, or a worker whose run has ended could start one unseen.
        held = to_all(psutil.Process.suspend)
        _each(held, psutil.Process.terminate)
        _each(held, psutil.Process.resume)
        while (left := living()) and time.monotonic() < deadline:
            while any(map(_is_alive, left)) and time.monotonic() < deadline:
                time.sleep(_POLL)
    finally:  # a second Ctrl-C cuts the wait short
        to_all(psutil.Process.kill)


def _each(processes: Iterable[psutil.Process], action: Callable[[psutil.Process], None]) -> None:
    for process in processes:
        with suppress(psutil.Error):
            action(process)
