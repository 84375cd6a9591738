"""Making a study's pending runs, here or on an executor, and committing each as it ends."""

import json
import os
import socket
import time
import uuid
from collections.abc import Callable, Iterator
from concurrent.futures import BrokenExecutor, Future, ThreadPoolExecutor, as_completed
from contextlib import nullcontext, suppress
from typing import Any

import numpy as np

from .._errors import StoreError
from .results import conform, record
from .simulator import VECTORIZED_HINT, Outcome, Simulator, single_threaded
from .store import Store, Table

_SERIAL_CHUNKS, _PARALLEL_CHUNKS = 16, 64  # calls a batch: a crash loses one, and workers share


def as_executor(executor: Any) -> Any:
    if hasattr(executor, "get_executor"):  # a Dask client; f may be random, so it is not pure
        return executor.get_executor(pure=False)
    if executor is not None and (isinstance(executor, type) or not hasattr(executor, "submit")):
        raise TypeError(
            f"executor is {executor!r}. Give a concurrent.futures.Executor, such as "
            "ProcessPoolExecutor(4), or a Dask Client."
        )
    return executor


def _process_mark(pid: int) -> list[Any] | None:
    """What tells a living process apart from any other, or None if there is none."""
    import psutil

    try:
        process = psutil.Process(pid)
        if process.status() == psutil.STATUS_ZOMBIE:
            return None
        return [socket.gethostname(), pid, process.create_time()]
    except psutil.Error:
        return None


def _is_gone(worker: str) -> bool:
    """A worker on another machine counts as gone: a file is shared on one machine only."""
    *mark, _ = json.loads(worker)
    return bool(_process_mark(mark[1]) != mark)


class Runner:
    def __init__(
        self, store: Store, simulator: Simulator, executor: Any, chunk_size: int | None
    ) -> None:
        self._store, self._simulator, self._executor = store, simulator, executor
        self._chunk_size = chunk_size
        self._name = json.dumps([*(_process_mark(os.getpid()) or []), uuid.uuid4().hex])
        self._held: list[tuple[list[int], Outcome]] = []
        self.cause: Exception | None = None

    def drain(self, below: int, report: Callable[[int], None]) -> None:
        """Return once no run with an id under `below` is pending, whoever makes it."""
        try:
            while pending := self._store.pending_below(below):
                self._store.release(_is_gone)
                chunks = self._chunks(pending, below)
                made = (self._parallel if self._executor else self._serial)(chunks, report)
                self._flush()
                if not made:  # another process holds the rest
                    time.sleep(0.1)
        finally:
            with suppress(StoreError):  # claims also lapse when this process ends
                self._store.release(lambda worker: worker == self._name)

    def _chunks(self, pending: int, below: int) -> Iterator[tuple[list[int], Any, Any]]:
        simulator, size, extra = self._simulator, self._chunk_size or 1, 0
        if simulator.vectorized and not self._chunk_size:
            chunks, least = (_PARALLEL_CHUNKS, 1) if self._executor else (_SERIAL_CHUNKS, 4)
            size = max(-(-pending // chunks), least)
            # As many runs as inputs, or equally many each time, would hide a wrong axis.
            while size > 1 and {size, size + 1} & {simulator.x.dim, simulator.theta.dim}:
                size += 1
            extra = int(size > 1)
        while ids := self._store.claim(self._name, size + extra, below):
            table, extra = self._store.read(ids=ids), 0
            for rows in _separated(table):
                yield table.ids[rows].tolist(), table.x[rows], table.theta[rows]

    def _serial(self, chunks: Iterator[Any], report: Callable[[int], None]) -> bool:
        made = False
        for ids, x, theta in chunks:
            self._accept(ids, self._simulator(x, theta))
            report(len(ids))
            made = True
        return made

    def _parallel(self, chunks: Iterator[Any], report: Callable[[int], None]) -> bool:
        futures: dict[Future[Outcome], list[int]] = {}
        trouble: BaseException | None = None
        with self._store.transaction():
            claimed = list(chunks)
        threaded = isinstance(self._executor, ThreadPoolExecutor)
        try:
            with single_threaded() if threaded else nullcontext():
                for ids, x, theta in claimed:
                    futures[self._executor.submit(self._simulator, x, theta)] = ids
                for future in as_completed(list(futures)):
                    ids, error = futures[future], future.exception()
                    if error is None:
                        self._accept(ids, future.result())
                    elif type(error).__name__ == "KilledWorker":  # Dask has tried it several times
                        self._accept(ids, Outcome(failure="the worker died each time it was tried"))
                    else:
                        trouble = trouble or error
                    del futures[future]
                    report(len(ids))
        finally:
            ended = [f for f in futures if not f.cancel() and f.done() and f.exception() is None]
            for future in ended:
                if not future.result().misuse:
                    self._accept(futures[future], future.result())
        if isinstance(trouble, BrokenExecutor | KeyboardInterrupt):
            raise trouble
        if trouble:
            raise TypeError(
                f"executor could not run f: {type(trouble).__name__}: {trouble}. A process pool "
                "needs f to be defined at the top level of a module, and not as a lambda."
            ) from trouble
        return bool(claimed)

    def _accept(self, ids: list[int], outcome: Outcome) -> None:
        if outcome.misuse:
            raise ValueError(outcome.misuse)
        if outcome.results is None:
            self.cause = self.cause or outcome.cause
            together = f" (in one call with {len(ids) - 1} other runs)" if len(ids) > 1 else ""
            self._store.fail(ids, [f"{outcome.failure}{together}"] * len(ids))
            return
        y, layout = outcome.results
        simulator = self._simulator
        ambiguous = len(ids) > 1 and len(ids) in (layout.dim, simulator.x.dim, simulator.theta.dim)
        if ambiguous and not self._held and self._store.layout("y") is None:
            self._held.append((ids, outcome))  # until another call confirms the shape
            return
        for _, earlier in self._held:
            assert earlier.results is not None
            try:
                conform(y, layout, earlier.results[1], "The result of f")
            except ValueError as error:
                self._held.clear()
                raise ValueError(
                    f"{error} Check for (n, 1) broadcast against (n,). {VECTORIZED_HINT}"
                ) from None
        self._held.append((ids, outcome))
        self._flush()

    def _flush(self) -> None:
        while self._held:
            ids, outcome = self._held.pop(0)
            assert outcome.results is not None
            record(self._store, ids, *outcome.results, "The result of f", strict=False)


def _separated(table: Table) -> list[Any]:
    """Runs that failed before go one to a call, so that a bad one takes no others with it."""
    retried = np.array([message is not None for message in table.messages])
    fresh = np.flatnonzero(~retried)
    return [rows for rows in (fresh, *np.flatnonzero(retried)[:, None]) if len(rows)]
