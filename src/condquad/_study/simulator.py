"""One call of the user's f, wherever it runs."""

import inspect
import os
import threading
import traceback
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from contextlib import nullcontext, suppress
from dataclasses import dataclass, field, replace
from time import monotonic
from typing import Any, NamedTuple

import numpy as np

from .._arguments import check_positive
from .._arrays.from_r import inside_r
from .._arrays.layout import Layout
from .._arrays.na_values import NaValues
from .._arrays.outputs import read_outputs
from .._text import wording
from .._threads import single_threaded
from .._types import MINUS_INFINITY, Array
from .blanks import without_blanks
from .fingerprint import Fingerprint
from .opened_files import watching_files
from .r_functions import call_r, is_r_function
from .random_state import GLOBAL_GENERATORS, reseed

_LONGEST_MESSAGE = 2000


def vectorized_hint() -> str:
    remedy = wording("pass vectorized=False", "set vectorized = False in the problem file")
    return f"If f handles one run at a time, {remedy}."


class Chunk(NamedTuple):
    """The runs of one call of f."""

    ids: list[int]
    x: Array
    theta: Array
    key: tuple[int, ...] = ()  # of a worker's random numbers, with the ids
    outputs: int = 0  # how many values a run is known to give

    def split(self, parts: int) -> list["Chunk"]:
        pieces = np.array_split(np.arange(len(self.ids)), min(parts, len(self.ids)))
        return [self.take(rows) for rows in pieces]

    def take(self, rows: Any) -> "Chunk":
        return self._replace(
            ids=[self.ids[j] for j in rows], x=self.x[rows], theta=self.theta[rows]
        )


@dataclass(frozen=True)
class RunOutcome:
    """Either results, or why there are none."""

    results: tuple[Array, Layout] | None = None
    failure: str | None = None
    misshapen: bool = False  # whether f returned something, but not a result for each run
    cause: Exception | None = None
    trace: str = ""
    blanks: dict[int, str] = field(default_factory=dict)  # the rows with None, text or a mark
    seconds: float = 0.0
    files: frozenset[str] = frozenset()  # those that f was seen to read


@dataclass(frozen=True)
class Simulator:
    """f with what is needed to call it. It pickles whenever f does."""

    f: Callable[..., Any]
    x: Layout
    theta: Layout
    vectorized: bool
    timeout: float | None
    parallel: bool
    generators: frozenset[int]  # the ids, in the calling process, of the generators that f holds
    keeps_infinity: bool
    na_values: NaValues
    watches_files: bool
    home: int = field(default_factory=os.getpid)

    def __post_init__(self) -> None:
        names = ("x", "theta")[: 1 + bool(self.theta.dim)]
        wanted = f"f must be a function f({', '.join(names)})"
        if not callable(self.f):
            raise TypeError(f"{wanted}, but it is a {type(self.f).__name__}.")
        if inspect.isfunction(self.f):
            try:
                inspect.signature(self.f, follow_wrapped=False).bind(*names)
            except TypeError as error:
                raise TypeError(f"{wanted}, but calling it so gives: {error}.") from None
        if self.parallel and is_r_function(self.f):
            raise ValueError(
                "executor cannot run an R function, as R works only in its own main thread. Leave "
                "executor out, and share the rows of a call within f, as with parallel::mclapply."
            )
        check_positive(self.timeout, "timeout", "number of seconds a run")

    def __call__(self, chunk: Chunk) -> RunOutcome:
        pairs = [(self.x, chunk.x), (self.theta, chunk.theta)][: 1 + bool(self.theta.dim)]
        arguments = [layout.present(rows if self.vectorized else rows[0]) for layout, rows in pairs]
        if self.parallel:
            self._reseed(chunk)
        start = monotonic()
        with watching_files() if self.watches_files else nullcontext(set[str]()) as files:
            try:
                returned = self._within_time(arguments, len(chunk.ids))
            except (Exception, SystemExit) as error:
                outcome = self._failure(error)
            else:
                outcome = self._outcome(returned, chunk)
        if outcome.results:
            y, layout = outcome.results
            blanks = self.na_values.reasons(y) | outcome.blanks
            y = self.na_values.blanked(y)
            y = np.where(y == -np.inf, MINUS_INFINITY, y) if self.keeps_infinity else y
            outcome = replace(outcome, results=(y, layout), blanks=blanks)
        return replace(outcome, seconds=monotonic() - start, files=frozenset(files))

    def _reseed(self, chunk: Chunk) -> None:
        """Copies of a generator would repeat its numbers, and Dask copies f even for threads."""
        copies = Fingerprint.of(self.f).generators if self.generators else []
        if os.getpid() == self.home:
            copies = [each for each in copies if id(each) not in self.generators]
        else:
            copies = [*GLOBAL_GENERATORS, *copies]
        reseed(copies, [*chunk.key, chunk.ids[0], len(chunk.ids)])

    def _failure(self, error: BaseException) -> RunOutcome:
        # An exception may not survive pickling, so only its text leaves a worker.
        cause = error if isinstance(error, Exception) and not self.parallel else None
        frames = traceback.extract_tb(error.__traceback__)
        package = __file__.rpartition("_study")[0]
        users = [frame for frame in frames if not frame.filename.startswith(package)]
        trace = "".join(traceback.format_list(users[-4:])).rstrip()
        message = f"{type(error).__name__}: {error}"[:_LONGEST_MESSAGE]
        return RunOutcome(failure=message, cause=cause, trace=trace)

    def _outcome(self, returned: Any, chunk: Chunk) -> RunOutcome:
        count = len(chunk.ids)
        try:
            return _read(returned, count if self.vectorized else None)
        except OverflowError:  # a Python int
            return RunOutcome(failure="the result is too large for a float")
        except ValueError as error:
            message = str(error)
        if not self.vectorized:
            return RunOutcome(failure=message, misshapen=True)
        if count > 1:
            return RunOutcome(failure=message, misshapen=not _is_ragged(returned, count))
        with suppress(ValueError):  # SciPy's functions, for one, drop an axis of length 1
            outcome = _read(returned, None)
            assert outcome.results is not None
            layout = outcome.results[1]
            axes = {size for _, shape in layout.entries for size in shape} | {layout.dim}
            like_inputs = (axes - {1}) & {self.x.dim, self.theta.dim}
            has_unit_axis = any(1 in shape for _, shape in layout.entries)
            if layout.dim == chunk.outputs or not (like_inputs or has_unit_axis):
                return outcome
        return RunOutcome(failure=message, misshapen=True)

    def _call(self, arguments: list[Any], seconds: float | None = None) -> Any:
        if is_r_function(self.f):
            return call_r(self.f, arguments, seconds)
        with single_threaded() if self.parallel else nullcontext():
            return self.f(*arguments)

    def _within_time(self, arguments: list[Any], runs: int) -> Any:
        if self.timeout is None:
            return self._call(arguments)
        seconds = float(self.timeout) * runs
        # R answers only its main thread, and an f in Python may call R too.
        if inside_r() and not self.parallel:
            return self._in_this_thread(arguments, seconds)
        return self._in_another_thread(arguments, seconds)

    def _in_this_thread(self, arguments: list[Any], seconds: float) -> Any:
        """R stops its own code when the time is up. Any other call is judged as it ends."""
        deadline = monotonic() + seconds
        try:
            returned = self._call(arguments, seconds)
        except Exception as error:
            if monotonic() < deadline:
                raise
            raise _timed_out(seconds) from error
        if monotonic() >= deadline:
            raise _timed_out(seconds)
        return returned

    def _in_another_thread(self, arguments: list[Any], seconds: float) -> Any:
        future: Future[Any] = Future()

        def work() -> None:
            try:
                future.set_result(self._call(arguments))
            except BaseException as error:
                future.set_exception(error)

        # Python cannot stop a function, so an overdue one is left behind in a daemon thread.
        thread = threading.Thread(target=work, daemon=True)
        thread.start()
        thread.join(min(seconds, threading.TIMEOUT_MAX))
        if not future.done():
            raise _timed_out(seconds)
        return future.result()


def _timed_out(seconds: float) -> TimeoutError:
    return TimeoutError(f"timed out after {seconds:g} s")


def _is_ragged(returned: Any, count: int) -> bool:
    """Whether there is a result for each run, and only their shapes or names differ."""
    columns = returned.values() if isinstance(returned, Mapping) else [returned]
    listed = [column for column in columns if isinstance(column, list | tuple | np.ndarray)]
    has_objects = any(getattr(column, "dtype", object) == np.dtype(object) for column in listed)
    sized = all(isinstance(column, list | tuple) or column.ndim for column in listed)
    return has_objects and sized and all(len(column) == count for column in listed)


def _read(returned: Any, count: int | None) -> RunOutcome:
    with suppress(ValueError):
        results = read_outputs(returned, count, "The result of f")
        if np.isfinite(results[0]).all():
            return RunOutcome(results)
    filled, blanks = without_blanks(returned, count)
    if set(blanks) == set(range(count or 1)):  # so there is no shape to check
        return RunOutcome(failure=blanks[0])
    results = read_outputs(filled if blanks else returned, count, "The result of f")
    return RunOutcome(results, blanks=blanks)
