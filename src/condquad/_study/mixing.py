"""Whether a vectorized f gives a run the same result alone as in a chunk.

A function that was written for one run, such as `theta * np.linalg.norm(x)`, can have the right
shape for a chunk and still mix its runs, or give them all one random draw.
Until f has passed, it gets one run at a time.
"""

from collections.abc import Callable
from typing import Any, Literal, NoReturn

import numpy as np

from .._types import Array, Mask
from .results import conform
from .runner import Runner
from .simulator import Chunk, vectorized_hint
from .store import RunTable, Store

# Differences, as shares of the spread of a chunk's results. A solver that adapts its step to a
# whole chunk errs by about its tolerance, by default 0.001 in SciPy, and at worst by far more.
_NEGLIGIBLE = 1e-3
SOLVER_ERROR = 0.05
_SINGLE_PRECISION = 1e-6
# So that some run is neither first, last nor extreme.
_TRIAL_RUNS = 6
_MOST_TRIALS = 3
_COPIES = 5
# Calls of so many copies of a run follow each other until one shows a range of this share of the
# range between calls. Independent normal noise does so in the first about two times in three.
_SHARING_COPIES = (2, 3, 5)
_OWN_NOISE = 1 / 3
_SAME_PATTERN = 0.98  # a correlation that five independent pairs reach one time in 300
_STEPS = ("alone", "alone", "alone", "together", "alone", "together")
_ROOM = 4 * _TRIAL_RUNS  # spare runs for the whole course of a check that fails
_MOST_SINGLES = 4096  # runs from which one call each would cost more than a fit
_NEW: dict[str, Any] = {"spent": 0, "prepaid": False, "verdict": None, "trial": []}


class ChunkCheck:
    """The check that f keeps rows apart. A resumed study reads its state from "chunk_check"."""

    def __init__(self, store: Store, runner: Runner, budget: int, needed: int) -> None:
        """The design cannot do with fewer than `needed` runs, as for a grid or a whole table."""
        self._store = store
        self._runner = runner
        self._budget = budget
        self._needed = needed
        self._insists = runner.chunk_size is not None or needed > _MOST_SINGLES
        self._wanted = runner.vectorized and runner.chunk_size != 1

    @property
    def _state(self) -> dict[str, Any]:
        return _NEW | (self._store.get("chunk_check") or {})

    def _update(self, **fields: Any) -> None:
        self._store.set("chunk_check", self._state | fields)

    @property
    def spent(self) -> int:
        """Runs of the budget that went on checks, and so are not in the study."""
        return int(self._state["spent"])

    def _room(self, kept: int) -> int:
        return self._budget - self.spent - max(self._needed, kept)

    def reserve(self) -> None:
        """Set one run aside now, so that the design is the same whatever the size of chunks."""
        store = self._store
        with store.transaction(write=store.writable):
            state = self._state
            if not self._wanted and state["trial"]:
                self._discard(state["trial"], None)
            is_due = self._wanted and not (state["verdict"] or state["prepaid"])
            if is_due and self._room(store.count()) >= (1 if self._insists else _ROOM):
                self._update(spent=state["spent"] + 1, prepaid=True)

    def settle(self, below: int, report: Callable[[int], None]) -> None:
        """Decide whether pending runs, of those with ids under `below`, may share a call."""
        runner = self._runner
        for _ in range(_MOST_TRIALS if self._wanted else 0):
            state = self._state
            pending = self._store.pending_below(below)
            if state["verdict"] or not (state["trial"] or runner.would_chunk(pending)):
                break
            if state["trial"] or (state["prepaid"] and self._make_trial(below, report)):
                self._judge(self._store.read(ids=self._state["trial"]))
            elif not state["prepaid"]:
                if self._insists:  # the check gives way, and one run alone shows the shape
                    runner.make(runner.claim(1, below), report)
                    runner.may_chunk = True
                return
        # No check could rule out that a chunk's runs share a part of their noise.
        allowed = ("independent", "noisy") if self._insists else ("independent",)
        runner.may_chunk = self._wanted and self._state["verdict"] in allowed

    @property
    def notes(self) -> list[str]:
        if self._state["verdict"] != "alone" or not self._wanted:
            return []
        return [
            "The results of f seemed to depend on a call's other runs, so it got one at a time."
        ]

    def _make_trial(self, below: int, report: Callable[[int], None]) -> bool:
        """A first chunk, which is kept at once. False if too little of it finished."""
        runner = self._runner
        store = self._store
        size = runner.chunk_size or _TRIAL_RUNS
        while not runner.chunk_size and size in runner.widths:  # which would hide a wrong axis
            size += 1
        chunks = runner.claim(min(size, runner.most_in_memory), below)
        if len(chunks) != 1 or len(chunks[0].ids) in {1} | (
            set() if runner.chunk_size else runner.widths
        ):
            runner.make([one for chunk in chunks for one in chunk.split(size)], report)
            return False
        (outcome,) = runner.evaluate(chunks)
        with store.transaction():
            again = runner.accept(chunks[0], outcome)
            if not again:
                self._update(trial=chunks[0].ids)
        runner.make([one for chunk in again for one in chunk.split(size)], report)
        report(0 if again else len(chunks[0].ids))
        return not again

    def _judge(self, trial: RunTable) -> None:
        ids = trial.ids.tolist()
        finished = np.asarray(np.isfinite(trial.y).all(axis=1))
        if not finished.any():
            self._update(trial=[])
            return
        row = _telling_row(trial, finished)
        spent_before = self.spent - self._state["prepaid"]
        chunk = Chunk(ids, trial.x, trial.theta)
        y = trial.y[finished]
        scale = np.ptp(y, axis=0) + _SINGLE_PRECISION / _NEGLIGIBLE * np.abs(y).max(axis=0)
        alone = list[Array]()
        together = [trial.y[row]]
        noisy = False
        apart = [row]
        for step in _STEPS:
            call = chunk if step == "together" else chunk.take(apart)
            if not self._pay(len(call.ids)):
                break
            try:
                result = self._call(call)
            except ValueError as error:
                self._refuse(ids, spent_before, f"{error} Check for (n, 1) broadcast against (n,).")
            if result is None:  # some functions cannot take one run, so it gets a partner
                apart = [row, row - 1]
                continue
            if step == "together":
                noisy |= not np.array_equal(result[finished], y)
                together.append(result[row])
            else:
                alone.append(result[0])
                noisy |= not np.array_equal(alone[0], alone[-1])
            gap = _separation(np.array(alone), np.array(together), scale)
            if gap <= _NEGLIGIBLE:
                if noisy and self._shares_draws(chunk, row, np.array(alone + together), scale):
                    break
                self._update(verdict="noisy" if noisy else "independent", trial=[])
                return
            if noisy or len(alone) < 2:
                continue
            if gap <= SOLVER_ERROR:
                break
            # Results with ties may repeat by chance, so they must do so in a chunk too.
            tied = len(np.unique(y, axis=0)) < len(y)
            if tied and len(together) < 2:
                continue
            pattern = self._pattern_in_copies(chunk, row, tied)
            if pattern == "random":
                self._update(verdict="independent", trial=[])
                return
            if pattern == "unknown":
                break
            column = np.abs(alone[0] - together[0]).argmax()
            self._refuse(
                ids,
                spent_before,
                f"f mixes its runs: run {ids[row]} gives {alone[0][column]:.6g} alone, and "
                f"{together[0][column]:.6g} in one call with {len(ids) - 1} others. Sum or "
                "take norms along the last axis only, and fix no seed inside f.",
            )
        if (self._insists or len(apart) > 1) and len(alone) < 2:
            self._update(verdict="independent", trial=[])
        else:
            self._discard(ids, "alone")

    def _shares_draws(self, chunk: Chunk, row: int, repeats: Array, scale: Array) -> bool:
        """Whether a run's noise differs between calls, as in `repeats`, but hardly within one.

        So it does in `x + rng.normal()`, which is right only for one run at a time.
        """
        between = np.ptp(repeats, axis=0)
        suspect = between > _NEGLIGIBLE * scale
        for size in _SHARING_COPIES:
            if not suspect.any():
                break
            if not self._pay(size):
                return not self._insists
            if (copies := self._call(chunk.take([row] * size))) is not None:
                suspect &= ~(np.ptp(copies, axis=0) > _OWN_NOISE * between)
        return bool(suspect.any())

    def _pattern_in_copies(
        self, chunk: Chunk, row: int, tied: bool
    ) -> Literal["random", "fixed", "unknown"]:
        """How copies of one run differ within a call, for an f that repeats itself exactly.

        Noise that is seeded from the inputs differs between the copies, and in another way for
        another run. A sum over the chunk does not differ, and a fixed seed differs alike.
        """
        size = 2 * _COPIES if tied else _COPIES
        while size in self._runner.widths:
            size += 1
        patterns: list[Any] = []
        for copied in (row, row - 1):
            result = self._call(chunk.take([copied] * size)) if self._pay(size) else None
            if result is None or not np.ptp(result, axis=0).max() > 0:
                return "unknown" if tied or patterns else "fixed"
            if tied:
                return "random"
            patterns.append((result - result.mean(axis=0))[:, np.ptp(result, axis=0).argmax()])
        return "fixed" if abs(np.corrcoef(patterns)[0, 1]) > _SAME_PATTERN else "random"

    def _pay(self, runs: int) -> bool:
        store = self._store
        with store.transaction():
            state = self._state
            due = runs - state["prepaid"]
            if due and due > self._room(store.count() - store.count("pending")) - _TRIAL_RUNS:
                return False
            self._update(spent=state["spent"] + due, prepaid=False)
        return True

    def _call(self, chunk: Chunk) -> Array | None:
        (outcome,) = self._runner.evaluate([chunk])
        known = self._store.layout("y")
        if outcome.misshapen:
            raise ValueError(outcome.failure)
        if outcome.results is None or not np.isfinite(outcome.results[0]).any():
            return None
        return conform(*outcome.results, known, f"Given {len(chunk.ids)} run(s), the result of f")

    def _discard(self, ids: list[int], verdict: str | None) -> None:
        """The trial's runs are made again, at the cost of as many others if there is room."""
        store = self._store
        with store.transaction():
            store.reopen(ids)
            room = max(self._room(store.count() - store.count("pending")), 0)
            self._update(spent=self.spent + min(len(ids), room), verdict=verdict, trial=[])

    def _refuse(self, ids: list[int], spent: int, message: str) -> NoReturn:
        with self._store.transaction():
            self._store.reopen(ids)
            self._update(**_NEW | {"spent": spent})
        raise ValueError(f"{message} {vectorized_hint()}") from None


def _telling_row(trial: RunTable, finished: Mask) -> int:
    """A run that a wrong f is unlikely to get right, as by taking a first, last or greatest row."""
    y = trial.y[:, :1]
    blocks = [each for each in (trial.x, trial.theta) if each.size]
    columns = np.hstack([y, *blocks])
    at_an_end = np.isin(np.arange(len(y)), [0, len(y) - 1])
    holds_extreme = np.sum([np.isin(b, [b.min(), b.max()]).any(axis=1) for b in blocks], axis=0)
    share_extreme = np.mean((columns == columns.min(0)) | (columns == columns.max(0)), axis=1)
    is_tied = (y == y.T).sum(axis=1) > 1
    return int(np.lexsort([share_extreme, holds_extreme, at_an_end, is_tied, ~finished])[0])


def _separation(alone: Array, together: Array, scale: Array) -> float:
    """How far apart two sets of results lie, in `scale`, beyond twice the spread within them.

    Under normal noise that is 0 four times in five after two results alone.
    """
    scale = np.where(scale > 0, scale, np.abs(alone).max(axis=0))

    def distances(first: Array, second: Array) -> Array:
        gaps = np.abs(first[:, None] - second)
        relative = np.divide(gaps, scale, out=np.zeros_like(gaps), where=scale > 0)
        return np.asarray(np.hypot.reduce(relative, axis=2) / np.sqrt(len(scale)))

    within = max(distances(alone, alone).max(), distances(together, together).max())
    return float(distances(alone, together).min() - 2 * within)
