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

from .._processes import GRACE, end_processes

_SIGNALS = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]
_PATIENCE = 2.0  # seconds for Python to take the signal, which f may keep it from doing


class Terminated(KeyboardInterrupt):
    """A signal, by its number, as the exception after which a study keeps its finished runs."""


@contextmanager
def ending_processes(executor: Executor | None) -> Iterator[None]:
    process = psutil.Process()
    earlier = set(process.children(recursive=True))
    doomed: set[psutil.Process] = set()
    taken = threading.Event()

    def condemn() -> None:
        # Listed at once, as a process cannot be traced to this one after its parent has died.
        doomed.update(filter(_is_a_run, set(process.children(recursive=True)) - earlier))

    def interrupt(number: int, _: object) -> None:
        if not taken.is_set():  # a second signal would cut the tidying short
            taken.set()
            condemn()
            raise Terminated(number)

    def force(number: int, left: threading.Event) -> None:
        if not left.wait(_PATIENCE) and not (taken.is_set() and left.wait(2 * GRACE)):
            condemn()
            end_processes(lambda: doomed)
            os._exit(128 + number)

    with _on_signals(interrupt, force):
        try:
            yield
        except BaseException:
            condemn()
            raise
        finally:
            for worker in multiprocessing.active_children():  # one may still hold an overdue run
                with suppress(psutil.NoSuchProcess):
                    doomed.add(psutil.Process(worker.pid))
            end_processes(lambda: doomed)
            if executor:
                executor.shutdown(cancel_futures=True)


def _is_a_run(process: psutil.Process) -> bool:
    """multiprocessing's tracker ignores SIGTERM, and ends by itself."""
    with suppress(psutil.Error):
        return "multiprocessing.resource_tracker" not in " ".join(process.cmdline())
    return False


@contextmanager
def _on_signals(
    handler: Callable[..., None], force: Callable[[int, threading.Event], None]
) -> Iterator[None]:
    """Python runs no handler while f is in compiled code or os.system, so a thread watches too."""
    reader, writer = socket.socketpair()
    writer.setblocking(False)
    left = threading.Event()
    heeded = [number for number in _SIGNALS if signal.getsignal(number) != signal.SIG_IGN]  # nohup

    def watch() -> None:
        with reader:
            while not left.is_set() and (numbers := reader.recv(64)):
                for number in set(numbers) & set(heeded):
                    force(number, left)

    def restore() -> None:
        if not left.is_set():
            left.set()
            signal.set_wakeup_fd(descriptor)
            for number, before in previous.items():
                signal.signal(number, before)

    with writer:
        threading.Thread(target=watch, daemon=True).start()
        previous = {number: signal.signal(number, handler) for number in heeded}
        descriptor = signal.set_wakeup_fd(writer.fileno())
        if hasattr(os, "register_at_fork"):  # a pool inside f ends its workers with SIGTERM
            os.register_at_fork(after_in_child=restore)
        try:
            yield
        finally:
            restore()
