"""Calls of f on an executor, whose workers may die."""

from collections import deque
from collections.abc import Callable, Iterable
from concurrent.futures import (
    BrokenExecutor,
    CancelledError,
    Future,
    ProcessPoolExecutor,
    ThreadPoolExecutor,
)
from contextlib import nullcontext, suppress
from math import inf
from queue import Empty, SimpleQueue
from typing import Any

from .._threads import single_threaded
from .pools import SPAWN_ADVICE, SoloPools, check_not_importing
from .simulator import Chunk, RunOutcome, Simulator

_DIED = RunOutcome(failure="the worker died while it ran f, as from a crash or a lack of memory")


# It returns the chunks in which the runs must be made again, if any.
Accept = Callable[[Chunk, RunOutcome], list[Chunk]]
# Given the number of calls under way, it may return further ones.
More = Callable[[int], list[Chunk]]


class Workers:
    def __init__(self, executor: Any, simulator: Simulator) -> None:
        self._given = executor
        if hasattr(executor, "get_executor"):  # a Dask client; f may be random, so it is not pure
            executor = executor.get_executor(pure=False)
        if isinstance(executor, type) or not hasattr(executor, "submit"):
            raise TypeError(
                f"executor is {executor!r}. Give a concurrent.futures.Executor, such as "
                "ProcessPoolExecutor(4), or a Dask Client."
            )
        if isinstance(executor, ProcessPoolExecutor):
            check_not_importing()
        self._executor = executor
        self._simulator = simulator

    @property
    def size(self) -> int | None:
        """How many calls run at once, if the executor tells."""
        if hasattr(self._given, "nthreads"):
            return int(sum(self._given.nthreads().values()))
        return getattr(self._given, "_max_workers", None)

    def run(self, chunks: list[Chunk], accept: Accept, more: More | None) -> None:
        """Hand `accept` each outcome. A death fails a run only if it had the worker to itself."""
        if not isinstance(self._executor, SoloPools):
            threaded = isinstance(self._executor, ThreadPoolExecutor)
            with single_threaded() if threaded else nullcontext():
                chunks = self._map(chunks, accept, inf, more)
            if chunks and isinstance(self._executor, ProcessPoolExecutor):
                self._executor = SoloPools(self._executor)
                self._executor.check(self._simulator)
        if isinstance(self._executor, SoloPools):
            self._map(chunks, accept, self._executor.size, more)
        else:  # Dask blames every task that a dying worker holds
            self._map(chunks, accept, 1)

    def _map(
        self, chunks: Iterable[Chunk], accept: Accept, at_once: float, more: More | None = None
    ) -> list[Chunk]:
        """The calls that a death cut off. With a finite `at_once`, each has its own worker."""
        waiting = deque(chunks)
        lost = list[Chunk]()
        troubles = list[BaseException]()
        flying: dict[Future[RunOutcome], Chunk] = {}
        ended: SimpleQueue[Future[RunOutcome]] = SimpleQueue()  # as_completed misses cancellations
        try:
            while waiting or flying:
                while waiting and len(flying) < at_once:
                    future = self._submit(chunk := waiting.popleft())
                    flying[future] = chunk
                    future.add_done_callback(ended.put)
                # Results that have come are committed first, as `more` may take a while.
                if more and ended.empty() and not (waiting or lost or troubles):
                    waiting += more(len(flying))
                    if waiting:
                        continue
                try:
                    future = ended.get(timeout=1)
                except Empty:  # a pool that breaks during a submission may never answer it
                    if self._is_pool and self._executor._broken:
                        lost += flying.values()
                        flying.clear()
                    continue
                chunk = flying[future]
                error = _error(future)
                if error is None:
                    waiting.extendleft(reversed(accept(chunk, future.result())))
                elif not self._is_death(error):
                    troubles.append(error)
                elif at_once == inf:
                    lost.append(chunk)
                else:
                    waiting.extendleft(reversed(accept(chunk, _DIED)))
                del flying[future]
                if isinstance(error, KeyboardInterrupt):
                    raise error
        finally:
            for future in [f for f in flying if not f.cancel() and f.done() and not _error(f)]:
                with suppress(Exception):  # one is already on its way, and the rest must be kept
                    accept(flying[future], future.result())
        if troubles:
            raise _explained(troubles[0])
        return sorted(lost, key=lambda chunk: chunk.ids)

    @property
    def _is_pool(self) -> bool:
        return isinstance(self._executor, ProcessPoolExecutor)

    def _submit(self, chunk: Chunk) -> Future[RunOutcome]:
        future: Future[RunOutcome] = Future()
        try:
            future = self._executor.submit(self._simulator, chunk)
        except BrokenExecutor as error:
            future.set_exception(error)
        except OSError as error:  # a pool closes its pipes as it breaks
            if not (self._is_pool and self._executor._broken):
                raise
            future.set_exception(BrokenExecutor(error))
        return future

    def _is_death(self, error: BaseException) -> bool:
        replaceable = self._is_pool or isinstance(self._executor, SoloPools)
        broken = replaceable and isinstance(error, BrokenExecutor)
        return broken or type(error).__name__ == "KilledWorker"

    def close(self) -> None:
        """End the workers that were started here. The user's own are the user's to end."""
        if isinstance(self._executor, SoloPools):
            self._executor.close()


def _error(future: Future[RunOutcome]) -> BaseException | None:
    return CancelledError() if future.cancelled() else future.exception()


def _explained(error: BaseException) -> BaseException:
    if isinstance(error, BrokenExecutor | CancelledError):
        return error
    told = TypeError(f"executor could not run f: {type(error).__name__}: {error}. {SPAWN_ADVICE}")
    told.__cause__ = error
    return told
