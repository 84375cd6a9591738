"""How many threads BLAS, OpenMP and the compiled loops may use."""

import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar
from typing import Any, TypeVar

# Idle BLAS threads spin, which on a busy machine slows short operations tenfold. Only the passes
# of a low-rank fit are long enough to be safe from that.
_THREADED_RUNS = 4096
THREAD_SETTINGS = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")
_MOST_THREADS = 8  # beyond which they queue for the interpreter
_IS_WORKER = ContextVar("is_worker", default=False)  # whether other runs share the cores

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")


def _is_per_thread(library: Any) -> bool:
    """threadpoolctl sets OpenMP and MKL for the calling thread, and the others for the process."""
    on_openmp = library.internal_api == "openblas" and library.threading_layer == "openmp"
    return bool(on_openmp or library.internal_api in ("openmp", "mkl"))


class _ProcessLimit:
    """One thread for libraries that have one setting in all. The last holder restores it."""

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self._lock = threading.Lock()
        self._holders: set[object] = set()
        self._before: dict[str, tuple[Any, int]] = {}

    @contextmanager
    def held(self, pools: Any) -> Iterator[None]:
        holder = object()
        try:
            with self._lock:
                self._holders.add(holder)
                for library in pools.lib_controllers:
                    if (before := library.num_threads) > 1:
                        _set_threads(pools, library, 1)
                        self._before[library.filepath] = library, before
            yield
        finally:
            with self._lock:
                self._holders.discard(holder)
                while self._before and not self._holders:
                    library, before = self._before.popitem()[1]
                    if library.num_threads == 1:  # or else the user has set it since
                        _set_threads(pools, library, before)


def _set_threads(pools: Any, library: Any, count: int) -> None:
    """A thread that sets OpenBLAS locks others out until it leaves a limit, here a void one."""
    with pools.select(filepath=[]).limit(limits=None):
        library.set_num_threads(count)


_PROCESS_LIMIT = _ProcessLimit()
if hasattr(os, "register_at_fork"):  # a child has none of the threads that held the limit
    os.register_at_fork(after_in_child=_PROCESS_LIMIT.reset)


@contextmanager
def _limited(*apis: str) -> Iterator[None]:
    from threadpoolctl import get_cached_controller

    pools = get_cached_controller().select(user_api=list(apis))
    per_thread = [library.filepath for library in pools.lib_controllers if _is_per_thread(library)]
    shared = [
        library.filepath for library in pools.lib_controllers if library.filepath not in per_thread
    ]
    with (
        _PROCESS_LIMIT.held(pools.select(filepath=shared)),
        pools.select(filepath=per_thread).limit(limits=1),
    ):
        yield


@contextmanager
def one_thread() -> Iterator[None]:
    """Hold BLAS to one thread. It also serves as a decorator."""
    with _limited("blas"):
        yield


def _cores() -> int:
    """The cores that this process may use, within any limit that is set for BLAS or OpenMP."""
    available = (
        len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    )
    settings = (os.environ.get(name, "") for name in THREAD_SETTINGS)
    return max(
        min(available, _MOST_THREADS, *(int(each) for each in settings if each.isdigit())), 1
    )


def in_parallel(job: Callable[[_Item], _Result], items: Sequence[_Item]) -> list[_Result]:
    """Map a job that releases the GIL over threads.

    These threads sleep when idle, unlike those of BLAS.
    """
    if len(items) < 2 or (cores := _cores()) < 2:
        return [job(item) for item in items]
    with one_thread(), ThreadPoolExecutor(cores) as pool:
        return list(pool.map(job, items))


def threads_for(runs: int) -> AbstractContextManager[None]:
    return nullcontext() if runs >= _THREADED_RUNS else one_thread()


@contextmanager
def single_threaded() -> Iterator[None]:
    """Give a worker, and the programs that it starts, one thread unless the user set a number."""
    if any(name in os.environ for name in THREAD_SETTINGS):
        yield
        return
    token = _IS_WORKER.set(True)
    try:
        with _limited("blas", "openmp"):
            yield
    finally:
        _IS_WORKER.reset(token)


def program_environment() -> dict[str, str]:
    """The environment of an external program, which limits its threads only in a worker."""
    return dict(os.environ) | dict.fromkeys(THREAD_SETTINGS if _IS_WORKER.get() else (), "1")
