"""The page to send: question, answer, sensitivity, checks, error budget and how to repeat it."""

import io
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from .._results.diagnostics import _SOURCES, Diagnostics
from . import background
from .figures import drawn
from .page import Html, bullets, document, element, image, table
from .sections import About, Section

_MOST_ROWS = 400  # of one table


def report_page(
    tables: Sequence[tuple[Section, list[str], list[list[str]]]],
    diagnostics: Diagnostics | None,
    concerns: Sequence[str],
    about: About,
) -> str:
    """`tables` holds each section with its header and its cells, as text."""
    answer = _figure(about.draw, "The answer, with its uncertainty")
    sensitivity = []
    for section, header, cells in tables:
        parts = [table(header, cells[:_MOST_ROWS], section.title)]
        if len(cells) > _MOST_ROWS:
            parts.append(element("p", f"{len(cells) - _MOST_ROWS:,} more rows are left out."))
        parts += _figure(section.draw, section.title)
        if section.explains:
            sensitivity += parts
        else:
            answer += parts
    if sensitivity:
        sensitivity.insert(0, element("p", _SENSITIVITY))
    described = about.settings.get("distributions")
    chapters = {
        "Question": background.question(about.question, described) if about.question else [],
        "Answer": answer,
        "Sensitivity": sensitivity,
        "Not shown": [bullets(about.remarks)] if about.remarks else [],
        "Checks": _checks(replace(diagnostics, concerns=tuple(concerns))) if diagnostics else [],
        "Error budget": _budget(diagnostics) if diagnostics else [],
        "How to repeat it": background.repeating(about.command, about.settings),
    }
    return document("condquad report", _verdict(concerns), chapters)


_SENSITIVITY = (
    "An input's first-order index is the share of the variance of f that it explains alone, and "
    "its total index adds its interactions. One-way sensitivity is the mean of f with one input "
    "held at its 2.5% or its 97.5% point."
)


def _verdict(concerns: Sequence[str]) -> Html:
    if not concerns:
        return element("p", "Every check passed. The checks see only what the runs show.", "passed")
    parts = [element("strong", "Treat the result with caution."), bullets(concerns)]
    return element("div", parts, "caution")


def _figure(draw: Callable[[], Any] | None, description: str) -> list[Html]:
    """As a PNG, which can hold neither a script nor a link."""
    if draw is None:
        return []
    png = io.BytesIO()
    with drawn(draw) as figure:
        figure.savefig(png, format="png", dpi=150, metadata={"Software": None})
    return [image(png.getvalue(), description)]


def _checks(diagnostics: Diagnostics) -> list[Html]:
    parts = [element("pre", str(replace(diagnostics, error_budget={})))]
    if diagnostics._left_out:
        parts += _figure(diagnostics.plot, "Each result against its prediction from the other runs")
    return parts


def _budget(diagnostics: Diagnostics) -> list[Html]:
    rows = [
        [_SOURCES[name][0], f"{share:.0%}", _SOURCES[name][1]]
        for name, share in diagnostics.error_budget.items()
        if share >= 0.005
    ]
    return (
        [table(["source", "share of the variance", "remedy"], rows, style="words")] if rows else []
    )
