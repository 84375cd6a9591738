"""Calling an f that is written in R, through reticulate."""

import sys
from collections.abc import Callable
from functools import cache
from typing import Any

# Logical results become doubles while an NA can still be told from TRUE. Only R can stop R.
_CALLER = """
function(f, seconds, ...) {
  as_double <- function(value) {
    if (is.logical(value)) storage.mode(value) <- "double"
    if (is.list(value)) value[] <- lapply(value, as_double)
    value
  }
  if (!is.function(f)) stop("this reticulate is too old. Run install.packages('reticulate').")
  if (!is.null(seconds)) {
    on.exit(setTimeLimit())
    setTimeLimit(elapsed = seconds, transient = TRUE)
  }
  as_double(f(...))
}
"""
_LONGEST_LIMIT = 1e9  # seconds


def is_r_function(f: object) -> bool:
    return getattr(f, "__module__", None) == "rpytools.call"


def call_r(f: Any, arguments: list[Any], seconds: float | None) -> Any:
    """f's result, with NaN for a logical NA. R raises an error once `seconds` have passed."""
    (cell,) = f.__closure__  # the R function itself, whose result has not yet been converted
    limit = None if seconds is None else min(seconds, _LONGEST_LIMIT)
    return _caller()(cell.cell_contents, limit, *arguments)


@cache
def _caller() -> Callable[..., Any]:
    evaluator: Any = sys.modules["__main__"].r  # reticulate's door from Python to R
    caller: Callable[..., Any] = evaluator[f"local({_CALLER}, baseenv())"]
    return caller
