"""Committing what calls of f gave, so that one bad run fails alone."""

from collections import defaultdict

import numpy as np

from .._arrays.layout import Layout
from .._arrays.outputs import describe_outputs
from .._emulators.data import MIN_RUNS
from .._types import Array
from .results import conform, record
from .simulator import Chunk, RunOutcome, vectorized_hint
from .store import Store

_PARTS = 16  # of a chunk that fails, so that a million runs are down to one in five steps
# If f fails on half of its inputs, these all fail one time in 65,000.
_FIRST_RUNS = 16


class AllFailed(Exception):
    """f has failed on every one of its first runs."""


class Recorder:
    def __init__(self, store: Store, vectorized: bool, skip_failed: bool) -> None:
        self._store = store
        self._vectorized = vectorized
        earlier = store.count("finished")
        self._may_give_up = not (earlier and skip_failed)
        self._outputs_settled = earlier >= MIN_RUNS
        self._first: list[int] = []
        self._failed: set[int] = set()
        self._misshapen = 0
        self._minorities: dict[Layout, dict[int, Array]] = defaultdict(dict)
        self.first_failure: RunOutcome | None = None

    def note_start(self, ids: list[int]) -> None:
        """Note the start of runs that were never tried.

        On an executor, failures may well be the first to end.
        """
        self._first += ids[: _FIRST_RUNS - len(self._first)]

    def accept(self, chunk: Chunk, outcome: RunOutcome) -> list[Chunk]:
        """Commit the outcome, or return the smaller chunks in which to make its runs again."""
        store = self._store
        ids = chunk.ids
        if outcome.misshapen and store.outputs is None:
            self._misshapen += len(ids)
            if self._misshapen > 1:
                given = f" f was given {len(ids)} run(s). {vectorized_hint()}"
                raise ValueError(f"{outcome.failure}{given if self._vectorized else ''}")
        usable = outcome.results and np.isfinite(outcome.results[0]).all(axis=1).any()
        odd = bool(usable and outcome.results and self._is_odd(*outcome.results))
        if len(ids) > 1 and (odd or not usable):
            return chunk.split(_PARTS)
        with store.transaction():
            if outcome.results is None:
                store.fail(ids, [str(outcome.failure)])
                self.first_failure = self.first_failure or outcome
            elif odd:
                self._take_vote(ids[0], *outcome.results)
            else:
                record(store, ids, *outcome.results, "The result of f", strict=False)
                store.fail([ids[row] for row in outcome.blanks], list(outcome.blanks.values()))
        if not usable:
            self._failed.update(ids)
        return []

    def check_alive(self) -> None:
        all_failed = len(self._first) == _FIRST_RUNS and self._failed.issuperset(self._first)
        if all_failed and self._may_give_up:
            raise AllFailed

    def _is_odd(self, y: Array, layout: Layout) -> bool:
        try:
            conform(y, layout, self._store.outputs or layout, "")
        except ValueError:
            return True
        return False

    def _take_vote(self, id_: int, y: Array, layout: Layout) -> None:
        """The study's outputs are those that most runs give, and the other runs fail."""
        store = self._store
        known = self._store.layout("y")
        rivals = self._minorities[layout]
        rivals[id_] = y[0]
        if self._outputs_settled or len(rivals) <= store.count("finished"):
            store.fail([id_], [_mismatch(layout, known)])
            return
        outvoted = store.read("finished")
        self._minorities[known] = dict(zip(outvoted.ids.tolist(), outvoted.y, strict=True))
        store.reopen(outvoted.ids.tolist())
        record(store, list(rivals), np.array(list(rivals.values())), layout, "", strict=False)
        del self._minorities[layout]
        for other, runs in self._minorities.items():
            store.fail(list(runs), [_mismatch(other, layout)] * len(runs))


def _mismatch(layout: Layout, usual: Layout) -> str:
    return f"it gave {describe_outputs(layout)}, and most runs give {describe_outputs(usual)}"
