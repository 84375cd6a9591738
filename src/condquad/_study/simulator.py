"""One call of the user's f, wherever it runs."""

import inspect
import os
import threading
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import nullcontext, suppress
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from .._arrays.layout import Layout
from .._arrays.outputs import read_outputs
from .._threads import THREAD_SETTINGS, single_threaded
from .._types import Array
from .blanks import without_blanks
from .checks import check_positive
from .whole import countable

VECTORIZED_HINT = "If f handles one run at a time, pass vectorized=False."


@dataclass(frozen=True)
class Outcome:
    """Either results, or why f failed, or why its results cannot be read."""

    results: tuple[Array, Layout] | None = None
    failure: str | None = None
    misuse: str | None = None
    cause: Exception | None = None
    blanks: dict[int, str] = field(default_factory=dict)  # the rows that had None or text


@dataclass(frozen=True)
class Simulator:
    """f with what is needed to call it. It pickles whenever f does."""

    f: Callable[..., Any]
    x: Layout
    theta: Layout
    vectorized: bool
    timeout: float | None
    parallel: bool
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
        check_positive(self.timeout, "timeout", "number of seconds a run")

    def __call__(self, x: Array, theta: Array) -> Outcome:
        pairs = [(self.x, x), (self.theta, theta)][: 1 + bool(self.theta.dim)]
        arguments = [
            layout.present(rows) if self.vectorized else countable(layout.present(rows[0]))
            for layout, rows in pairs
        ]
        try:
            with single_threaded() if self.parallel and os.getpid() != self.home else nullcontext():
                returned = self._within_time(arguments, len(x))
        except (Exception, SystemExit) as error:
            # An exception may not survive pickling, so only its text leaves a worker.
            cause = error if isinstance(error, Exception) and not self.parallel else None
            return Outcome(failure=f"{type(error).__name__}: {error}"[:2000], cause=cause)
        try:
            return _read(returned, len(x) if self.vectorized else None)
        except OverflowError:  # a Python int
            return Outcome(failure="the result is too large for a float")
        except ValueError as error:
            hint = f" f was given {len(x)} run(s). {VECTORIZED_HINT}" if self.vectorized else ""
            return Outcome(misuse=f"{error}{hint}")

    def _within_time(self, arguments: list[Any], runs: int) -> Any:
        if self.timeout is None:
            return self.f(*arguments)
        future: Future[Any] = Future()

        def work() -> None:
            try:
                future.set_result(self.f(*arguments))
            except BaseException as error:
                future.set_exception(error)

        # Python cannot stop a function, so an overdue one is left behind in a daemon thread.
        thread = threading.Thread(target=work, daemon=True)
        thread.start()
        thread.join(min(float(self.timeout) * runs, threading.TIMEOUT_MAX))
        if not future.done():
            raise TimeoutError(f"timed out after {self.timeout * runs:g} s")
        return future.result()


def single_threaded_environment() -> dict[str, str]:
    """One BLAS and OpenMP thread for an external program, unless the user has set a number."""
    chosen = any(name in os.environ for name in THREAD_SETTINGS)
    return dict(os.environ) | ({} if chosen else dict.fromkeys(THREAD_SETTINGS, "1"))


def _read(returned: Any, count: int | None) -> Outcome:
    with suppress(ValueError):
        results = read_outputs(returned, count, "The result of f")
        if np.isfinite(results[0]).all():
            return Outcome(results)
    filled, blanks = without_blanks(returned, count)
    if set(blanks) == set(range(count or 1)):  # so there is no shape to check
        return Outcome(
            (np.full((len(blanks), 1), np.nan), Layout.unnamed("y", None)), blanks=blanks
        )
    results = read_outputs(filled if blanks else returned, count, "The result of f")
    return Outcome(results, blanks=blanks)
