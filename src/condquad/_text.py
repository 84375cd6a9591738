"""Users' text stays text, and remedies are in their own terms."""

from contextvars import ContextVar

ON_COMMAND_LINE = ContextVar("on_command_line", default=False)


def printable(text: str) -> str:
    """Control characters spelled out, so that they cannot move the cursor or set colours."""
    return "".join(c if c.isprintable() or c == "\n" else repr(c)[1:-1] for c in text)


def wording(in_python: str, on_command_line: str) -> str:
    """A remedy in the terms of the interface that is in use."""
    return on_command_line if ON_COMMAND_LINE.get() else in_python
