"""Users' text stays text."""


def printable(text: str) -> str:
    """Control characters spelled out, so that they cannot move the cursor or set colours."""
    return "".join(c if c.isprintable() or c == "\n" else repr(c)[1:-1] for c in text)
