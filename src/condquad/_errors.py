"""The exceptions and the warning that condquad raises beside ValueError and TypeError."""

import dis
import inspect
import warnings
from contextvars import ContextVar
from typing import Any


class ReliabilityWarning(UserWarning):
    """A result may be wrong by more than its interval says."""


class StoreError(Exception):
    """A study file cannot be used. The file is left as it was."""


class _Attributes(dict[str, Any]):
    """An exception's attributes. A study holds a connection, so it stays in its own process."""

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (self | {"study": None},)


def attach_study(error: BaseException, study: object) -> None:
    """Set `error.study`, and let the error still be pickled, as a process pool must."""
    error.__dict__ = _Attributes(vars(error), study=study)


class RunError(RuntimeError):
    """Runs of f failed. No finished run is lost.

    Attributes
    ----------
    study : Study
        Holds every run. ``study.run(f, retry=True)`` tries the failed ones again, and
        ``study.fit(skip_failed=True)`` fits without them.
    finished, failed : Runs
        The runs that gave a result, and those that did not, with their messages.
    """

    study: Any

    def __init__(self, message: str, study: Any = None) -> None:
        super().__init__(message)
        attach_study(self, study)
        self.finished = None if study is None else study.finished
        self.failed = None if study is None else study.failed


class RowError(ValueError):
    """About one row of a table, which a file's reader may number in its own way."""

    def __init__(self, subject: str, row: int, rest: str) -> None:
        super().__init__(subject, row, rest)
        self.row = row

    def at(self, place: str) -> str:
        return f"{self.args[0]} in {place}, {self.args[2]}"

    def __str__(self) -> str:
        return self.at(f"row {self.row}")


def is_refusal(error: BaseException) -> bool:
    """Whether a `raise` of condquad's own made it. Any other ValueError or TypeError is a bug."""
    trace = error.__traceback__
    while trace and trace.tb_next:
        trace = trace.tb_next
    if not (trace and trace.tb_frame.f_globals.get("__name__", "").startswith("condquad.")):
        return False
    return dis.opname[trace.tb_frame.f_code.co_code[trace.tb_lasti]] == "RAISE_VARARGS"


class NoAnswerError(ValueError):
    """A question has no answer under this fit, though more runs might give it one."""


# Set while a question is asked only to guide a design, and no user hears the answer.
MUTED = ContextVar("muted", default=False)


def warn(message: str) -> None:
    """Issue a ReliabilityWarning that points at the user's own line."""
    if MUTED.get():
        return
    level = 1
    frame = inspect.currentframe()
    while frame and frame.f_globals.get("__name__", "").startswith(("condquad.", "contextlib")):
        level = level + 1
        frame = frame.f_back
    warnings.warn(message, ReliabilityWarning, stacklevel=level)
