"""Stand-ins for a process pool that a dead worker has broken."""

import multiprocessing
import os
import threading
from collections.abc import Callable
from concurrent.futures import BrokenExecutor, Future, ProcessPoolExecutor
from typing import Any

SPAWN_ADVICE = (
    "A process pool needs f to be defined at the top level of a module, and not as a lambda. One "
    "that spawns its workers, as on Windows and macOS, also imports your script in each: put the "
    'call under `if __name__ == "__main__":`. In a notebook, import f from a .py file, or use a '
    "ThreadPoolExecutor or a Dask Client."
)


def check_not_importing() -> None:
    """A worker that imports an unguarded script would wait for ever on its parent's runs."""
    if getattr(multiprocessing.current_process(), "_inheriting", False):
        raise RuntimeError(f"A worker started a study as it imported the script. {SPAWN_ADVICE}")


class SoloPools:
    """As many workers as the user's pool had, each in its own pool, so a death has one cause."""

    def __init__(self, like: Any) -> None:
        self._like = like  # a ProcessPoolExecutor, which has no public way to tell its settings
        self.size: int = like._max_workers
        self._latest: dict[ProcessPoolExecutor, Future[Any]] = {}

    def check(self, simulator: object) -> None:
        """Tell workers that cannot start, or cannot load f, from those that f kills."""
        if error := self.submit(callable, simulator).exception():
            raise TypeError(
                "executor's workers die before they can run f. Their error is on standard error; "
                f"check any initializer too. {SPAWN_ADVICE}"
            ) from error

    def submit(self, function: Callable[..., Any], *arguments: Any) -> Future[Any]:
        """The caller keeps at most `size` calls under way."""
        idle = (pool for pool, future in self._latest.items() if future.done())
        pool = next(idle, None) or self._new()
        try:
            future = self._latest[pool] = pool.submit(function, *arguments)
        except BrokenExecutor:
            del self._latest[pool]
            pool.shutdown()
            return self.submit(function, *arguments)
        return future

    def _new(self) -> ProcessPoolExecutor:
        like = self._like
        setup = like._initializer, like._initargs
        return ProcessPoolExecutor(
            1, like._mp_context, _start, setup, max_tasks_per_child=like._max_tasks_per_child
        )

    def close(self) -> None:
        for pool in self._latest:
            for process in list((pool._processes or {}).values()):
                process.kill()  # whatever it is running has no one to report to
        while self._latest:
            self._latest.popitem()[0].shutdown()


def _start(initializer: Callable[..., object] | None, arguments: tuple[Any, ...]) -> None:
    threading.Thread(target=_end_with_parent, daemon=True).start()
    if initializer:
        initializer(*arguments)


def _end_with_parent() -> None:
    """SIGTERM and SIGKILL give the parent no chance to stop its workers."""
    parent = multiprocessing.parent_process()
    assert parent is not None
    parent.join()
    os._exit(1)
