"""Users' text stays text, and remedies are in their own terms."""

import unicodedata
from contextvars import ContextVar

ON_COMMAND_LINE = ContextVar("on_command_line", default=False)


def printable(text: str) -> str:
    """Control characters spelled out, so that they cannot move the cursor or set colours."""
    return "".join(c if c.isprintable() or _is_typography(c) else repr(c)[1:-1] for c in text)


def _is_typography(character: str) -> bool:
    """Whether it is a newline, a space of any width, a soft hyphen or a joiner, as Persian has."""
    return character in "\n\u00ad\u200c\u200d" or unicodedata.category(character) == "Zs"


def wording(in_python: str, on_command_line: str) -> str:
    """A remedy in the terms of the interface that is in use."""
    return on_command_line if ON_COMMAND_LINE.get() else in_python
