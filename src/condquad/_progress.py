"""A line that shows long work, in a terminal or a notebook: a bar of runs, and what else goes on.

A carriage return redraws it. Rich's live display is not used: it needs ipywidgets in a notebook,
and writes nothing to a log until the work ends.
"""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import wraps
from math import inf
from time import monotonic
from typing import TYPE_CHECKING, Any, ParamSpec, TypeVar

if TYPE_CHECKING:
    from rich.progress import Progress

_PATIENCE = 2.0  # seconds before anything is shown unasked
_REDRAW = 0.1

_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result")


class Line:
    """What is being done, and for how long. It is wiped at the end."""

    def __init__(self, progress: bool | None, delay: float) -> None:
        """With `progress` None, it shows only where someone is watching."""
        watched = (sys.stderr is not None and sys.stderr.isatty()) or "ipykernel" in sys.modules
        self._started = monotonic()
        self._due = self._started + delay if progress or (progress is None and watched) else inf
        self._width = 0

    def show(self, activity: str = "") -> None:
        if monotonic() >= self._due:
            self._draw(self._text(activity))
            self._due = monotonic() + _REDRAW

    def wait(self) -> None:
        self._due = max(self._due, monotonic() + _PATIENCE)

    def close(self) -> None:
        if self._width:
            self._draw("", end="\r")

    def _text(self, activity: str) -> str:
        return f"{activity} ({monotonic() - self._started:.0f} s)"

    def _draw(self, text: str, end: str = "") -> None:
        print("\r" + text.ljust(self._width), end=end, file=sys.stderr, flush=True)
        self._width = len(text)


class Bar(Line):
    """A line that also counts runs, and stays."""

    def __init__(self, progress: bool | None, done: float, total: int) -> None:
        super().__init__(progress, 0 if progress else _PATIENCE)
        self._done = done
        self._total = total
        self._view: Progress | None = None

    def update(self, runs: float) -> None:
        self._done += runs
        self.show()

    def close(self) -> None:
        if self._width:
            self._draw(self._text(""), end="\n")

    def _text(self, activity: str) -> str:
        view = self._view = self._view or _bar_view(self._done, self._total)
        view.update(view.task_ids[0], completed=self._done, description=activity)
        with view.console.capture() as line:
            view.console.print(view)
        return line.get().rstrip("\n")


def _bar_view(done: float, total: int) -> "Progress":
    from rich.console import Console
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeRemainingColumn

    columns = BarColumn(20), MofNCompleteColumn(), "runs", TimeRemainingColumn(), "left"
    console = Console(stderr=True, force_jupyter=False)
    view = Progress(*columns, "{task.description}", console=console, speed_estimate_period=inf)
    view.add_task("", total=total, completed=int(done))
    return view


_INNERMOST: ContextVar[Line | None] = ContextVar("line", default=None)


@contextmanager
def showing(line: Line) -> Iterator[None]:
    token = _INNERMOST.set(line)
    try:
        yield
    finally:
        _INNERMOST.reset(token)
        line.close()
        if outer := _INNERMOST.get():
            outer.wait()


def doing(activity: str) -> None:
    """Long loops call this at each step."""
    if line := _INNERMOST.get():
        line.show(activity)


def shows_progress(call: Callable[_Arguments, _Result]) -> Callable[_Arguments, _Result]:
    """Decorate a public call to show progress, as any `progress` argument of it says."""

    @wraps(call)
    def shown(*arguments: _Arguments.args, **options: _Arguments.kwargs) -> _Result:
        progress: Any = options.get("progress")
        with showing(Line(progress, _PATIENCE)):
            return call(*arguments, **options)

    return shown
