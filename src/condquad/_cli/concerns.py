"""The warnings of one command, kept so that its report can list them."""

import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from .._errors import ReliabilityWarning
from .terminal import remark

_heard: list[str] = []


@contextmanager
def hearing_warnings() -> Iterator[None]:
    _heard.clear()
    with warnings.catch_warnings():
        insist()
        yield


def insist() -> None:
    """No filter may hide a concern, though a problem file may silence other warnings."""
    warnings.simplefilter("always", ReliabilityWarning)
    warnings.showwarning = _show


def _show(message: Warning | str, category: type[Warning], *_: Any, **__: Any) -> None:
    if issubclass(category, ReliabilityWarning):
        all_concerns([str(message)])
    else:
        remark(f"Warning: {message}")


def all_concerns(more: Iterable[str]) -> tuple[str, ...]:
    """The concerns that were warned of so far, and these. Each is shown once."""
    for concern in more:
        if concern not in _heard:
            _heard.append(concern)
            remark(f"Warning: {concern}")
    return tuple(_heard)
