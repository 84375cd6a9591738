"""A command's words, and the placeholders in them."""

import re
import shlex
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

from .._arrays.numerals import without_point
from .inputs import as_text

# After a dollar the braces are the shell's. Doubled ones stand for themselves.
_BRACES = re.compile(r"\{\{([^{}]+)\}\}|(?<!\$)\{([^{}]+)\}")
# What can only be meant as a placeholder, unlike awk's {print $1} or the shell's {a,b}.
_NAME_LIKE = re.compile(r"[^\W\d](?:[^\s,;=$()\[\]]|\[[\d, -]*\])*")


def split_command(command: str) -> list[str]:
    """The words as a POSIX shell splits them, but on Windows a backslash is part of a path."""
    lexer = shlex.shlex(command, posix=True)  # posix=False would leave the quotes in the words
    lexer.whitespace_split = True
    lexer.commenters = ""
    if sys.platform == "win32":
        lexer.escape = ""
    try:
        return list(lexer)
    except ValueError as error:
        raise ValueError(
            f"The command {command!r} cannot be split into words: {error}. Check its quotes."
        ) from None


def fill(words: Sequence[str], values: Mapping[str, Any]) -> tuple[list[str], set[str]]:
    """The words with their placeholders filled in, and the inputs that those name."""
    used: set[str] = set()

    def replacement(match: re.Match[str]) -> str:
        escaped = match[1] is not None
        inside = (match[1] or match[2]).strip()
        name, _, form = (inside, "", "") if inside in values else inside.rpartition(":")
        if name in values:
            used.add(name)
            text = _formatted(values[name], form, match[0])
            return f"{{{text}}}" if escaped else text
        if not _NAME_LIKE.fullmatch(inside):
            return match[0]
        if escaped:
            return match[0][1:-1]
        raise ValueError(
            f"The command names {[inside]}, but the inputs are {list(values)[:40]}. For braces "
            f"of its own, write {{{match[0]}}}."
        )

    if stray := next(
        (word for word in words if "<%=" in word or word.strip() in ("{", "{{")), None
    ):
        raise ValueError(
            f"The command holds {stray!r}. Write an input as {{name}}, with no spaces."
        )
    return [_BRACES.sub(replacement, word) for word in words], used


def _formatted(value: Any, form: str, placeholder: str) -> str:
    if not form:
        return as_text(value)
    with suppress(ValueError, TypeError):
        return format(without_point(value) if form[-1] == "d" else value, form)
    raise ValueError(
        f"The command holds {placeholder}, which cannot write {as_text(value)}. Give one of "
        "Python's formats, such as .3f."
    )
