"""The files that f reads, as Python's audit events (PEP 578) show them.

Compiled libraries such as Arrow and HDF5, and subprocesses, open files without such an event.
"""

import os
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from importlib.util import source_from_cache
from pathlib import Path
from typing import Any

from .fingerprint import is_installed

_CLOCK_TICK = 0.02  # seconds by which a file's time may lag the clock; Windows has 15.6 ms
_watchers: dict[object, set[str]] = {}


@cache  # a hook cannot be removed, so there is only ever one
def _install_hook() -> None:
    def hook(event: str, arguments: tuple[Any, ...]) -> None:
        if event == "open" and _watchers:
            path, _, flags = arguments
            if not (isinstance(path, int) or flags & os.O_WRONLY):
                for paths in list(_watchers.values()):
                    paths.add(os.fsdecode(path))

    sys.addaudithook(hook)


@contextmanager
def watching_files() -> Iterator[set[str]]:
    """Yields a set that holds, once the block ends, the files that any thread read within it.

    Installed packages are left out, and so are files that changed meanwhile, which are scratch
    files or logs and no inputs.
    """
    _install_hook()
    inputs = set[str]()
    start = time.time() - _CLOCK_TICK
    _watchers[key := object()] = set()
    try:
        yield inputs
    finally:
        for path in list(_watchers.pop(key)):
            with suppress(OSError, ValueError):  # it is gone, or was never there
                if path.endswith(".pyc"):
                    path = source_from_cache(path)
                status = Path(path).stat()
                is_scratch = start <= status.st_mtime <= time.time() + _CLOCK_TICK
                if status.st_size and not (is_scratch or is_installed(path)):
                    inputs.add(path)
