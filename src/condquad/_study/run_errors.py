"""The errors that end a study's runs. Each carries the study, and so every finished run."""

from concurrent.futures import CancelledError

from .._errors import RunError
from .._text import wording
from .results import describe_failures
from .simulator import RunOutcome, vectorized_hint
from .store import Store


def runs_failed(
    study: object, store: Store, first: RunOutcome | None, vectorized: bool
) -> RunError:
    failed, finished, pending = map(store.count, ("failed", "finished", "pending"))
    listing = "".join(f"\n  {line}" for line in describe_failures(store))
    if first and first.trace:
        listing += f"\nThe first error came from:\n{first.trace}"
    retry = wording("retry=True", "--retry")
    skip = wording("skip_failed=True", "--skip-failed")
    if finished:
        waiting = f", {pending} are not yet made" if pending else ""
        message = (
            f"{failed} run(s) of f failed{waiting}, and {finished} finished and are kept:{listing}"
            f"\nMend f and retry them ({retry}), or leave them out ({skip}), which "
            "can bias the result."
        )
    else:
        message = (
            f"f failed on all of its first {failed} run(s):{listing}\nIt must return real numbers. "
            f"Mend it, and retry them ({retry}).{f' {vectorized_hint()}' if vectorized else ''}"
        )
    error = RunError(message, study)
    error.__cause__ = first.cause if first else None
    return error


def executor_stopped(study: object, error: Exception) -> RunError:
    cause = "cancelled some runs" if isinstance(error, CancelledError) else "is broken"
    return RunError(
        f"The executor {cause}. The runs that it did not make are still pending. Continue with an "
        "executor that works, by repeating the "
        + wording("call with the same store or through this error's study.", "command."),
        study,
    )
