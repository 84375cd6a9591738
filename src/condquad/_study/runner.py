"""Making a study's pending runs, here or on an executor, and committing each as it ends."""

import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import count
from typing import Any, TypeAlias

import numpy as np

from .._errors import StoreError
from .._processes import is_gone, new_name
from .._quadrature.fitting import prepare_to_fit
from .recorder import Recorder
from .simulator import Chunk, RunOutcome, Simulator
from .store import Store
from .workers import Accept, More, Workers

Report: TypeAlias = Callable[[int], None]  # hears how many runs have just ended

# Calls a batch: a crash loses one, and workers share.
_SERIAL_CHUNKS = 16
_PARALLEL_CHUNKS = 64
_LEAST_SERIAL_CHUNK = 4
_MOST_NUMBERS = 2**22  # in f's arguments: 32 MB, of which making draws needs a few copies
_QUEUED = 2  # calls for each worker: one under way, and one to start while the model is fitted


class Runner:
    def __init__(
        self,
        store: Store,
        simulator: Simulator,
        recorder: Recorder,
        executor: Any,
        chunk_size: int | None,
        seed: int,
    ) -> None:
        self._store = store
        self._simulator = simulator
        self._recorder = recorder
        self._workers = None if executor is None else Workers(executor, simulator)
        self._name = new_name()
        # A run that is made again, now or in a later call, must not meet the same luck.
        self._key = (seed, store.count() - store.count("pending"))
        self._repeats = count(1)
        self.vectorized = simulator.vectorized
        self.chunk_size = chunk_size
        self.widths = {simulator.x.dim, simulator.theta.dim}
        self.most_in_memory = max(_MOST_NUMBERS // simulator.x.numbers_per_run, 1)
        self.may_chunk = False
        self.listeners: list[Callable[[RunOutcome], None]] = []  # each hears of every commit

    @property
    def size(self) -> int | None:
        return self._workers.size if self._workers else 1

    def would_chunk(self, pending: int) -> bool:
        return min(self._runs_per_call(pending), pending) > 1

    def _runs_per_call(self, pending: int) -> int:
        if self.chunk_size:
            return self.chunk_size
        if self._workers:
            size = -(-pending // _PARALLEL_CHUNKS)
        else:
            size = max(-(-pending // _SERIAL_CHUNKS), _LEAST_SERIAL_CHUNK)
        return min(size, self.most_in_memory)

    def claim(self, most: int, below: int) -> list[Chunk]:
        """Pending runs with ids under `below`. Those that failed before go one to a call."""
        if not (ids := self._store.claim(self._name, most, below)):
            return []
        table = self._store.read(ids=ids)
        chunk = self._prepared(Chunk(ids, table.x, table.theta), 0)
        retried = np.array([message is not None for message in table.messages])
        self._recorder.note_start(table.ids[~retried].tolist())
        groups = (np.flatnonzero(~retried), *np.flatnonzero(retried)[:, None])
        return [chunk.take(rows) for rows in groups if len(rows)]

    def _prepared(self, chunk: Chunk, turn: int) -> Chunk:
        outputs = self._store.outputs
        return chunk._replace(key=(*self._key, turn), outputs=outputs.dim if outputs else 0)

    def _claim_all(self, below: int) -> Iterator[list[Chunk]]:
        size = self._runs_per_call(self._store.pending_below(below)) if self.may_chunk else 1
        while chunks := self.claim(size, below):
            yield chunks

    def evaluate(self, chunks: list[Chunk]) -> list[RunOutcome]:
        """Call f on each chunk, and commit nothing."""
        outcomes: dict[int, RunOutcome] = {}

        def collect(chunk: Chunk, outcome: RunOutcome) -> list[Chunk]:
            outcomes[chunk.ids[0]] = outcome
            return []

        turn = next(self._repeats)
        self._dispatch([self._prepared(chunk, turn) for chunk in chunks], collect)
        return [outcomes[chunk.ids[0]] for chunk in chunks]

    def accept(self, chunk: Chunk, outcome: RunOutcome) -> list[Chunk]:
        """Commit an outcome, or return the parts of a chunk that must be made again."""
        again = self._recorder.accept(chunk, outcome)
        for listener in self.listeners:
            listener(outcome)
        return again

    def make(self, chunks: list[Chunk], report: Report, more: More | None = None) -> None:
        def accept(chunk: Chunk, outcome: RunOutcome) -> list[Chunk]:
            if not (again := self.accept(chunk, outcome)):
                report(len(chunk.ids))
                self._recorder.check_alive()
            return again

        self._dispatch(chunks, accept, more)

    def _dispatch(self, chunks: list[Chunk], accept: Accept, more: More | None = None) -> None:
        if self._workers:
            self._workers.run(chunks, accept, more)
            return
        waiting = deque(chunks)
        while waiting:
            chunk = waiting.popleft()
            waiting.extendleft(reversed(accept(chunk, self._simulator(chunk))))

    def drain(self, below: int, report: Report, extend: Callable[[], int] | None) -> None:
        """Return once no run with an id under `below` is pending, whoever makes it.

        `extend` is called when the workers will soon be idle. It may add runs, and returns `below`.
        """

        def claim_batch() -> list[Chunk]:
            with self._store.transaction():
                return [chunk for chunks in self._claim_all(below) for chunk in chunks]

        def more(under_way: int) -> list[Chunk]:
            nonlocal below, extend
            prepare_to_fit()
            if extend is None or under_way > _QUEUED * (self.size or 1):
                return []
            below, before = extend(), below
            extend = extend if below > before else None
            return claim_batch()

        while self._store.pending_below(below):
            self.take_over()
            made = False
            # Without an executor, runs are claimed call by call, so that processes can share them.
            for chunks in filter(
                None, [claim_batch()] if self._workers else self._claim_all(below)
            ):
                self.make(chunks, report, more)
                made = True
            if not made:  # another process holds the rest
                time.sleep(0.1)

    def take_over(self) -> None:
        """Free the runs of processes that have ended."""
        self._store.release(is_gone)

    def close(self) -> None:
        with suppress(StoreError):  # claims also lapse when this process ends
            self._store.release(lambda worker: worker == self._name)
        if self._workers:
            self._workers.close()
