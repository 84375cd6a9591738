"""A solver's own input file, filled in for each run."""

import re
from collections.abc import Collection
from dataclasses import dataclass
from difflib import get_close_matches
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from .inputs import as_text, dotted

_ENDINGS = (".j2", ".jinja", ".template", ".tmpl")  # which the filled file's name drops
_MAX_BYTES = 2**28
_TAG = re.compile(r"<%.*?%>", re.DOTALL)
_STRING = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""
_BY_NAME = "_inputs"
# Jinja gives every line the same end, so a carriage return passes through it as other white space.
_RARE_SPACES = "\x1c\x1d\x1e\x1f\u2028\u2029\u205f"
_ROW_END = "\0"  # between the rows of an array, until the end of their line is known


@lru_cache(maxsize=64)
def _compiled(text: str, names: tuple[str, ...]) -> tuple[Any, set[str], set[str]]:
    """The template, its variables, and the `names` in it. Braces and dollars are the solver's."""
    from jinja2 import StrictUndefined, meta
    from jinja2.sandbox import SandboxedEnvironment

    class Environment(SandboxedEnvironment):
        def getattr(self, obj: Any, attribute: str) -> Any:
            """An input called "items" or "values" is not a method of its dict."""
            is_key = isinstance(obj, dict) and attribute in obj
            return obj[attribute] if is_key else super().getattr(obj, attribute)

    # A name such as heat:chi is no expression of Jinja's, so it is looked up as text.
    longest_first = "|".join(map(re.escape, sorted(names, key=len, reverse=True)))
    token = re.compile(rf"{_STRING}|(?<![\w.])({longest_first})(?!\w)")
    used = set()

    def looked_up(match: re.Match[str]) -> str:
        used.add(name := match[1])
        return f"{_BY_NAME}[{name!r}]" if name and not name.isidentifier() else match[0]

    text = _TAG.sub(lambda tag: token.sub(looked_up, tag[0]), text)
    marks: Any = ("<%", "%>", "<%=", "%>", "<%#", "%>")
    environment = Environment(*marks, undefined=StrictUndefined, finalize=_with_row_ends)
    environment.keep_trailing_newline = True
    variables = meta.find_undeclared_variables(environment.parse(text)) - {_BY_NAME}
    return environment.from_string(text), variables, used


def _with_row_ends(value: Any) -> str:
    return value if isinstance(value, str) else as_text(value).replace("\n", _ROW_END)


def _ended_like_their_lines(text: str) -> str:
    """End the rows of each array as its line ends or, on an open last line, the one before."""
    lines = text.split("\n")
    end = "\n"
    for number, line in enumerate(lines):
        if number < len(lines) - 1:
            end = "\r\n" if line.endswith("\r") else "\n"
        lines[number] = line.replace(_ROW_END, end)
    return "\n".join(lines)


@dataclass(frozen=True)
class Template:
    target: Path  # of the filled file, in a run's folder
    source: Path
    text: str
    mode: int

    @classmethod
    def read(cls, path: Path, case: Path | None) -> "Template":
        """Bytes that are not UTF-8 pass through as they are."""
        source = case / path if case and not path.is_file() else path
        if not source.is_file() or source.stat().st_size > _MAX_BYTES:
            raise ValueError(f"The template {path} is missing, or over 256 MB. Check the path.")
        text = source.read_bytes().decode("utf-8", "surrogateescape")
        if "\0" in text:
            raise ValueError(f"The template {path} is not plain text. Save it as UTF-8.")
        if case and source.absolute().is_relative_to(case) and ".." not in path.parts:
            target = source.absolute().relative_to(case)
        else:
            target = Path(path.name) if path.is_absolute() or ".." in path.parts else path
        target = target.with_suffix("") if target.suffix.lower() in _ENDINGS else target
        return cls(target, source.absolute(), text, source.stat().st_mode & 0o777 | 0o600)

    @property
    def _return_mark(self) -> str:
        return min(_RARE_SPACES, key=self.text.__contains__)

    def _compile(self, inputs: dict[str, Any]) -> tuple[Any, set[str]]:
        from jinja2 import TemplateSyntaxError

        names = tuple(dotted(inputs))
        try:
            template, variables, used = _compiled(self.text.replace("\r", self._return_mark), names)
        except TemplateSyntaxError as error:
            raise ValueError(
                f"The template {self.target}, line {error.lineno}: {error.message}. Write "
                f"<%= name %>, with one of {list(names[:40])}."
            ) from None
        if unknown := sorted(variables - set(inputs)):
            close = get_close_matches(unknown[0], names, 1)
            raise ValueError(
                f"The template {self.target} names {unknown}, but there are {list(names[:40])}."
                + (f" Did you mean {close[0]!r}?" if close else "")
            )
        return template, used

    def names(self, inputs: dict[str, Any]) -> set[str]:
        """The inputs that it fills in."""
        return self._compile(inputs)[1]

    def check_marks(self, unfilled: Collection[str]) -> None:
        """Refuse an input that nothing fills in, where it stands in another tool's marks."""
        for match in re.finditer(r"(?<!\$)\{\{?\s*([^{}\n]+?)\s*\}\}?", self.text):
            if match[1] in unfilled:
                line = self.text.count("\n", 0, match.start()) + 1
                raise ValueError(
                    f"The template {self.target}, line {line}, holds {match[0]}, which is not "
                    f"filled in. Write <%= {match[1]} %>."
                )

    def filled(self, inputs: dict[str, Any]) -> bytes:
        from jinja2 import TemplateError

        template, _ = self._compile(inputs)
        try:
            with np.errstate(divide="raise", invalid="raise", over="raise"):
                text = template.render(inputs | {_BY_NAME: dotted(inputs)})
        except (TemplateError, TypeError, ValueError) as error:
            raise ValueError(f"The template {self.target} cannot be filled: {error}.") from None
        text = _ended_like_their_lines(text.replace(self._return_mark, "\r"))
        return bytes(text.encode("utf-8", "surrogateescape"))
