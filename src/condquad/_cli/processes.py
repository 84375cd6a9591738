"""Ending every process that the runs started, however the command ends."""

import multiprocessing
import os
import signal
import socket
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Executor
from contextlib import contextmanager, suppress

import psutil

from .._study.commands import kill_trees
from .._study.program import Program

TERMINATED_STATUS = 128 + signal.SIGTERM
_GRACE = 2.0  # seconds to commit finished runs, if f keeps an exception from being raised


class Terminated(KeyboardInterrupt):
    """SIGTERM, as the exception after which a study keeps its finished runs."""


@contextmanager
def ending_processes(executor: Executor | None, f: object) -> Iterator[None]:
    own = psutil.Process()
    earlier = set(own.children(recursive=True))
    doomed: set[psutil.Process] = set()

    def condemn() -> None:
        # Listed at once, as a process cannot be traced to this one after its parent has died.
        if isinstance(f, Program):
            f._stop()
        doomed.update(set(own.children(recursive=True)) - earlier)

    def interrupt(*_: object) -> None:
        signal.signal(signal.SIGTERM, signal.SIG_IGN)  # a second one would cut the tidying short
        condemn()
        raise Terminated

    def force() -> None:
        condemn()
        kill_trees(doomed)
        os._exit(TERMINATED_STATUS)

    with _on_sigterm(interrupt, force):
        try:
            yield
        except BaseException:
            condemn()
            raise
        finally:
            for worker in multiprocessing.active_children():  # one may still hold an overdue run
                with suppress(psutil.NoSuchProcess):
                    doomed.add(psutil.Process(worker.pid))
            kill_trees(doomed)
            if executor:
                executor.shutdown(cancel_futures=True)
            if isinstance(f, Program):
                f._tidy()


@contextmanager
def _on_sigterm(handler: Callable[..., None], force: Callable[[], None]) -> Iterator[None]:
    """Python runs no handler while f is in compiled code or os.system, so a thread watches too."""
    reader, writer = socket.socketpair()
    writer.setblocking(False)
    left = threading.Event()

    def watch() -> None:
        with reader:
            while not left.is_set() and (numbers := reader.recv(64)):
                if signal.SIGTERM in numbers and not left.wait(_GRACE):
                    force()

    def restore() -> None:
        if not left.is_set():
            left.set()
            signal.set_wakeup_fd(descriptor)
            signal.signal(signal.SIGTERM, previous)

    with writer:
        threading.Thread(target=watch, daemon=True).start()
        previous = signal.signal(signal.SIGTERM, handler)
        descriptor = signal.set_wakeup_fd(writer.fileno())
        if hasattr(os, "register_at_fork"):  # a pool inside f ends its workers with SIGTERM
            os.register_at_fork(after_in_child=restore)
        try:
            yield
        finally:
            restore()
