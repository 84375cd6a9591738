"""A solver's own input file, filled in for each run."""

from dataclasses import dataclass
from difflib import get_close_matches
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from .._arrays.numerals import without_point

_ENDINGS = (".j2", ".jinja", ".template", ".tmpl")  # which the filled file's name drops
_MAX_BYTES = 2**28


def as_text(value: Any) -> str:
    """Whole numbers have no point, and an array has a line for each row."""
    value = value.tolist() if isinstance(value, np.ndarray | np.generic) else value
    if isinstance(value, list):
        return ("\n" if value and isinstance(value[0], list) else " ").join(map(as_text, value))
    return str(without_point(value) if isinstance(value, float) else value)


@lru_cache(maxsize=16)
def _compiled(text: str) -> tuple[Any, set[str]]:
    """The template and the names in it. Braces and dollars are left to the solver."""
    from jinja2 import StrictUndefined, meta
    from jinja2.sandbox import SandboxedEnvironment

    class Environment(SandboxedEnvironment):
        def getattr(self, obj: Any, attribute: str) -> Any:
            """An input called "items" or "values" is not a method of its dict."""
            own = isinstance(obj, dict) and attribute in obj
            return obj[attribute] if own else super().getattr(obj, attribute)

    marks: Any = ("<%", "%>", "<%=", "%>", "<%#", "%>")
    environment = Environment(*marks, undefined=StrictUndefined, finalize=as_text)
    environment.keep_trailing_newline = True
    environment.newline_sequence = "\r\n" if "\r\n" in text else "\n"
    return environment.from_string(text), meta.find_undeclared_variables(environment.parse(text))


@dataclass(frozen=True)
class Template:
    name: str  # of the filled file
    source: Path
    text: str

    @classmethod
    def read(cls, path: Path) -> "Template":
        """Bytes that are not UTF-8 pass through as they are."""
        from jinja2 import TemplateSyntaxError

        if not path.is_file() or path.stat().st_size > _MAX_BYTES:
            raise ValueError(f"The template {path} is missing, or over 256 MB. Check the path.")
        text = path.read_bytes().decode("utf-8", "surrogateescape")
        if "\0" in text:
            raise ValueError(f"The template {path} is not plain text. Save it as UTF-8.")
        try:
            _compiled(text)
        except TemplateSyntaxError as error:
            raise ValueError(
                f"The template {path}, line {error.lineno}: {error.message}. Write <%= name %>."
            ) from None
        return cls(path.stem if path.suffix.lower() in _ENDINGS else path.name, path, text)

    def filled(self, inputs: dict[str, Any]) -> bytes:
        from jinja2 import TemplateError

        template, names = _compiled(self.text)
        if unknown := sorted(names - set(inputs)):
            close = get_close_matches(unknown[0], inputs, 1)
            raise ValueError(
                f"The template {self.source} names {unknown}, but the inputs are {list(inputs)}."
                + (f" Did you mean {close[0]!r}?" if close else "")
            )
        try:
            with np.errstate(all="ignore"):  # a first check fills it with made-up values
                return bytes(template.render(inputs).encode("utf-8", "surrogateescape"))
        except (TemplateError, TypeError) as error:
            raise ValueError(f"The template {self.source} cannot be filled: {error}.") from None
