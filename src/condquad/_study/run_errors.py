"""The errors that end a study's runs. Each carries the study, and so every finished run."""

from concurrent.futures import CancelledError

from .._errors import NoResultError, RunError
from .results import describe_failures
from .store import Store


def some_failed(study: object, store: Store, hint: str) -> RunError:
    return RunError(
        f"{store.count('failed')} run(s) of f failed, and {store.count('finished')} finished and "
        f"are kept:{_listing(store)}\nMend f and retry them (retry=True), or leave them out "
        f"(skip_failed=True), which can bias the result.{hint}",
        study,
    )


def no_result(study: object, store: Store) -> RunError:
    return NoResultError(
        f"f gave no result in any of its {store.count('failed')} runs:{_listing(store)}\nIt must "
        "return real numbers, not None or text. Check for a missing return, and retry them "
        "(retry=True).",
        study,
    )


def executor_stopped(study: object, error: Exception) -> RunError:
    cause = "cancelled some runs" if isinstance(error, CancelledError) else "is broken"
    return RunError(
        f"The executor {cause}. The runs that it did not make are still pending. Continue with an "
        "executor that works, by repeating the call with the same store or through this error's "
        "study.",
        study,
    )


def _listing(store: Store) -> str:
    return "".join(f"\n  {line}" for line in describe_failures(store))
