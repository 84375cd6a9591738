"""A progress bar for long work, in a terminal or a notebook.

Rich renders the line, and a carriage return redraws it. Rich's live display is not used: it
needs ipywidgets in a notebook, and writes nothing to a log until the work ends.
"""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from math import inf
from time import monotonic
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from rich.progress import Progress


@dataclass
class Bar:
    done: float
    total: int
    due: float  # the time of the next drawing
    view: "Progress | None" = None

    def update(self, n: float) -> None:
        self.done += n
        if monotonic() >= self.due:
            self.draw()

    def draw(self, end: str = "") -> None:
        view = self.view = self.view or _view(self.done, self.total)
        view.update(view.task_ids[0], completed=self.done)
        with view.console.capture() as line:
            view.console.print(view)
        print("\r" + line.get().rstrip("\n"), end=end, file=sys.stderr, flush=True)
        self.due = monotonic() + 0.1


def _view(done: float, total: int) -> "Progress":
    from rich.console import Console
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeRemainingColumn

    columns = BarColumn(), MofNCompleteColumn(), "runs", TimeRemainingColumn(), "left"
    console = Console(stderr=True, force_jupyter=False)
    view = Progress(*columns, console=console, speed_estimate_period=inf)
    view.add_task("", total=total, completed=int(done))
    return view


@contextmanager
def progress_bar(progress: bool | None, done: float, total: int) -> Iterator[Bar]:
    """None shows it after two seconds, and only where someone is watching."""
    watched = (sys.stderr is not None and sys.stderr.isatty()) or "ipykernel" in sys.modules
    delay = 0 if progress else 2 if progress is None and watched else inf
    bar = Bar(done, total, monotonic() + delay)
    bar.update(0)
    try:
        yield bar
    finally:
        if bar.view:
            bar.draw("\n")
