"""A progress bar for long work, in a terminal or a notebook."""

import sys
from typing import Any


def progress_bar(progress: bool | None, done: int, total: int) -> Any:
    """None shows it after two seconds, and only where someone is watching."""
    from tqdm import tqdm

    watched = (sys.stderr is not None and sys.stderr.isatty()) or "ipykernel" in sys.modules
    shown = watched if progress is None else progress
    delay = 2 if progress is None else 0
    return tqdm(
        total=total, initial=done, unit="run", delay=delay, disable=not shown, smoothing=0.05
    )
