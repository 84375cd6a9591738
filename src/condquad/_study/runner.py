"""Making a study's pending runs, here or on an executor, and committing each as it ends."""

import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any, NoReturn

import numpy as np

from .._errors import StoreError
from .._models.fitting import prepare_to_fit
from . import claims
from .results import conform, record
from .simulator import VECTORIZED_HINT, Outcome, Simulator
from .store import Store, Table
from .workers import Accept, Chunk, More, Workers

_SERIAL_CHUNKS, _PARALLEL_CHUNKS = 16, 64  # calls a batch: a crash loses one, and workers share
# An f that gives no number for this many first runs and calls is taken to give none.
_TRIAL_RUNS, _TRIAL_CALLS = 16, 2
_QUEUED = 2  # calls for each worker: one under way, and one to start while the model is fitted


class NoNumbers(Exception):
    """Every run so far has returned None or text."""


class Runner:
    def __init__(
        self, store: Store, simulator: Simulator, executor: Any, chunk_size: int | None
    ) -> None:
        self._store, self._simulator, self._chunk_size = store, simulator, chunk_size
        self._workers = None if executor is None else Workers(executor, simulator)
        self._name = claims.new_name()
        self._held: list[tuple[list[int], Outcome]] = []
        self._misshapen = False
        self._trial: list[Chunk] = []
        self.blank: set[int] = set()  # the runs that returned None or text
        self.cause: Exception | None = None

    @property
    def size(self) -> int | None:
        return self._workers.size if self._workers else 1

    def drain(
        self, below: int, report: Callable[[int], None], extend: Callable[[], int] | None
    ) -> None:
        """Return once no run with an id under `below` is pending, whoever makes it.

        `extend` is called when the workers will soon be idle. It may add runs, and returns `below`.
        """

        def more(under_way: int) -> list[Chunk]:
            nonlocal below, extend
            prepare_to_fit()
            if extend is None or under_way > _QUEUED * (self.size or 1):
                return []
            below, before = extend(), below
            extend = extend if below > before else None
            with self._store.transaction():
                return list(self._chunks(self._store.pending_below(below), below))

        def accept(ids: list[int], outcome: Outcome) -> None:
            self._accept(ids, outcome)
            report(len(ids))

        try:
            while pending := self._store.pending_below(below):
                self._store.release(claims.is_gone)
                made = self._make(self._chunks(pending, below), accept, more)
                self._flush()
                if not made:  # another process holds the rest
                    time.sleep(0.1)
        finally:
            self._flush()
            with suppress(StoreError):  # claims also lapse when this process ends
                self._store.release(lambda worker: worker == self._name)

    def close(self) -> None:
        if self._workers:
            self._workers.close()

    def _chunks(self, pending: int, below: int) -> Iterator[Chunk]:
        simulator, size, extra = self._simulator, self._chunk_size or 1, 0
        if simulator.vectorized and not self._chunk_size:
            chunks, least = (_PARALLEL_CHUNKS, 1) if self._workers else (_SERIAL_CHUNKS, 4)
            size = max(-(-pending // chunks), least)
            # As many runs as inputs, or equally many each time, would hide a wrong axis.
            while size > 1 and {size, size + 1} & {simulator.x.dim, simulator.theta.dim}:
                size += 1
            extra = int(size > 1)
        while ids := self._store.claim(self._name, size + extra, below):
            table, extra = self._store.read(ids=ids), 0
            for rows in _separated(table):
                chunk = Chunk(table.ids[rows].tolist(), table.x[rows], table.theta[rows])
                if not self._trial_is_full():
                    self._trial.append(chunk)
                yield chunk

    def _trial_is_full(self) -> bool:
        trial = self._trial
        if len(trial) < _TRIAL_CALLS or sum(len(chunk.ids) for chunk in trial) < _TRIAL_RUNS:
            return False
        theta = np.vstack([trial[0].theta, trial[-1].theta])  # grouped runs share one
        return not theta.size or bool((theta != theta[0]).any()) or len(trial) >= 4 * _TRIAL_RUNS

    def _make(self, chunks: Iterator[Chunk], accept: Accept, more: More) -> bool:
        """Whether there was anything to make."""
        if self._workers:
            with self._store.transaction():
                claimed = list(chunks)
            self._workers.run(claimed, accept, more)
            return bool(claimed)
        made = False
        for ids, x, theta in chunks:
            accept(ids, self._simulator(x, theta))
            made = True
        return made

    def _accept(self, ids: list[int], outcome: Outcome) -> None:
        if outcome.misuse:
            self._refuse(outcome.misuse)
        if outcome.results is None:
            self.cause = self.cause or outcome.cause
            together = f" (in one call with {len(ids) - 1} other runs)" if len(ids) > 1 else ""
            self._store.fail(ids, [f"{outcome.failure}{together}"] * len(ids))
            return
        y, layout = outcome.results
        if not np.isfinite(y).all(axis=1).any():  # failures say nothing of the shape
            self._record(ids, outcome)
            self._give_up_if_blank()
            return
        if self._misshapen and self._store.layout("y") is None:
            return  # a wrong shape must not become the study's own
        simulator = self._simulator
        axes = [size for _, shape in layout.entries for size in shape]
        sizes = (layout.dim, simulator.x.dim, simulator.theta.dim, *axes)
        ambiguous = len(ids) > 1 and len(ids) in sizes
        if ambiguous and not self._held and self._store.layout("y") is None:
            self._held.append((ids, outcome))  # until another call confirms the shape
            return
        for _, earlier in self._held:
            assert earlier.results is not None
            try:
                conform(y, layout, earlier.results[1], "The result of f")
            except ValueError as error:
                self._refuse(f"{error} Check for (n, 1) broadcast against (n,). {VECTORIZED_HINT}")
        self._held.append((ids, outcome))
        self._flush()

    def _refuse(self, message: str) -> NoReturn:
        self._misshapen = True
        self._held.clear()
        raise ValueError(message) from None

    def _flush(self) -> None:
        while self._held:
            try:
                self._record(*self._held[0])
            except ValueError as error:
                self._refuse(str(error))
            del self._held[0]  # only now, as Ctrl-C may undo the record

    def _record(self, ids: list[int], outcome: Outcome) -> None:
        assert outcome.results is not None
        blank = [ids[row] for row in outcome.blanks]
        with self._store.transaction():
            record(self._store, ids, *outcome.results, "The result of f", strict=False)
            self._store.fail(blank, list(outcome.blanks.values()))
        self.blank.update(blank)

    def _give_up_if_blank(self) -> None:
        """It goes by the first runs to start, since on an executor failures may be first to end."""
        blank = self._trial_is_full() and all(self.blank.issuperset(c.ids) for c in self._trial)
        if blank and not self._held and self._store.layout("y") is None:
            raise NoNumbers


def _separated(table: Table) -> list[Any]:
    """Runs that failed before go one to a call, so that a bad one takes no others with it."""
    retried = np.array([message is not None for message in table.messages])
    fresh = np.flatnonzero(~retried)
    return [rows for rows in (fresh, *np.flatnonzero(retried)[:, None]) if len(rows)]
