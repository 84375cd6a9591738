"""The page to send: one HTML file, which needs no network. All text in it is escaped."""

import base64
import io
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from .._estimates.diagnostics import _SOURCES, Diagnostics
from .._text import printable
from . import background
from .figures import drawn
from .sections import About, Section

_MOST_ROWS = 400  # of one table


def report_page(
    tables: Sequence[tuple[Section, list[str], list[list[str]]]],
    diagnostics: Diagnostics | None,
    concerns: Sequence[str],
    about: About,
) -> str:
    """`tables` holds each section with its header and its cells, as text."""
    from jinja2 import Environment, PackageLoader

    loader = PackageLoader("condquad._cli", "")
    environment = Environment(loader=loader, autoescape=True, trim_blocks=True, finalize=_text)
    budget = [
        [_SOURCES[name][0], f"{share:.0%}", _SOURCES[name][1]]
        for name, share in (diagnostics.error_budget if diagnostics else {}).items()
        if share >= 0.005
    ]
    return environment.get_template("page.html.jinja").render(
        about=about,
        concerns=concerns,
        distributions=background.distributions(about.settings),
        tables=tables,
        checks=diagnostics and replace(diagnostics, error_budget={}),
        budget=budget,
        command=background.command_line(about.command),
        settings=background.settings_and_versions(about.settings),
        most_rows=_MOST_ROWS,
        png=_png,
    )


def _text(value: Any) -> Any:
    """What the template's own macros return is markup already."""
    return value if hasattr(value, "__html__") else printable(str(value))


def _png(draw: Callable[[], Any]) -> str:
    """The figure as a PNG, in base 64. A PNG can hold neither a script nor a link."""
    png = io.BytesIO()
    with drawn(draw) as figure:
        figure.savefig(png, format="png", dpi=150, metadata={"Software": None})
    return base64.b64encode(png.getvalue()).decode("ascii")
