"""The name under which a process claims runs, and whether that process still lives."""

import json
import os
import socket
import sys
import uuid
from pathlib import Path


def new_name() -> str:
    pid = os.getpid()
    return json.dumps([socket.gethostname(), pid, _starts(pid)[0], uuid.uuid4().hex])


def is_gone(name: str) -> bool:
    """A worker on another machine counts as gone: a file is shared on one machine only."""
    import psutil

    try:
        host, pid, start, _ = json.loads(name)
        zombie = psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
        return zombie or host != socket.gethostname() or start not in _starts(pid)
    except (psutil.Error, OSError, ValueError):
        return True


def _starts(pid: int) -> tuple[int, float]:
    """A mark of when it started that ignores the clock, and the date, which older files hold."""
    import psutil

    process = psutil.Process(pid)
    mark = hash(process)  # psutil's own identity, which before 7.1 follows the clock on Linux
    if sys.platform == "linux":  # field 22 counts ticks from boot; field 2 may hold anything
        mark = int(Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()[19])
    return mark, process.create_time()
