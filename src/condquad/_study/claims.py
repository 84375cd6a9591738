"""The name under which a process claims runs, and whether that process still lives."""

import json
import os
import socket
import sys
import uuid
from pathlib import Path


def new_name() -> str:
    pid = os.getpid()
    return json.dumps([socket.gethostname(), pid, start_mark(pid), uuid.uuid4().hex])


def is_gone(name: str) -> bool:
    """A worker on another machine counts as gone: a file is shared on one machine only."""
    import psutil

    try:
        host, pid, start, _ = json.loads(name)
        zombie = psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
        return zombie or host != socket.gethostname() or start != start_mark(pid)
    except (psutil.Error, OSError, ValueError):
        return True


def start_mark(pid: int) -> int:
    """Tells a process from a later one with its id, whatever is done to the clock."""
    import psutil

    if sys.platform == "linux":  # field 22 counts ticks from boot; field 2 may hold anything
        return int(Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()[19])
    return hash(psutil.Process(pid))  # psutil's own identity, which on Linux may follow the clock
