"""How many threads BLAS may use."""

import os
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cache
from typing import Any

# Idle BLAS threads spin, which on a busy machine slows short operations tenfold. Only the passes
# of a low-rank fit are long enough to be safe from that.
_THREADED_RUNS = 4096
THREAD_SETTINGS = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")


class _SharedLimit:
    """BLAS has one setting for the whole process, so the last thread to leave restores it."""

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
                    self._before.setdefault(library.filepath, (library, library.num_threads))
                    library.set_num_threads(1)
            yield
        finally:
            with self._lock:
                self._holders.discard(holder)
                while self._before and not self._holders:
                    library, threads = self._before.popitem()[1]
                    library.set_num_threads(threads)


_LIMIT = _SharedLimit()
if hasattr(os, "register_at_fork"):  # a child has none of the threads that held the limit
    os.register_at_fork(after_in_child=_LIMIT.reset)


@cache
def _pools() -> Any:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")


@contextmanager
def one_thread() -> Iterator[None]:
    """For BLAS. It also serves as a decorator."""
    with _LIMIT.held(_pools()):
        yield


def threads_for(runs: int) -> AbstractContextManager[None]:
    return nullcontext() if runs >= _THREADED_RUNS else one_thread()


@contextmanager
def single_threaded() -> Iterator[None]:
    """One BLAS and OpenMP thread for each worker, unless the user has set a number."""
    if any(name in os.environ for name in THREAD_SETTINGS):
        yield
        return
    from threadpoolctl import ThreadpoolController

    pools = ThreadpoolController()  # afresh, as f may have loaded more libraries
    # OpenMP's setting belongs to the calling thread, so it is not shared.
    with (
        _LIMIT.held(pools.select(user_api="blas")),
        pools.select(user_api="openmp").limit(limits=1),
    ):
        yield
