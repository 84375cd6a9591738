"""A report as one HTML file, which needs no network. All text in it is escaped."""

import base64
from collections.abc import Iterable, Sequence
from html import escape

from .._text import printable

_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"
_STYLE = """
body { font: 16px/1.5 system-ui, sans-serif; color: #1c2430; background: #fff;
       max-width: 56rem; margin: 2rem auto; padding: 0 1rem; overflow-wrap: anywhere; }
h1 { font-size: 1.7rem; }
h2 { font-size: 1.25rem; margin-top: 2.2rem; border-bottom: 1px solid #ccd3dc; }
.table { overflow-x: auto; margin: 1rem 0; }
table { border-collapse: collapse; font-variant-numeric: tabular-nums; overflow-wrap: normal; }
caption { text-align: left; font-weight: 600; white-space: nowrap; padding-bottom: .3rem; }
th, td { padding: .2rem .8rem; text-align: right; border-bottom: 1px solid #e4e8ee; }
.words th, .words td { text-align: left; }
th { background: #f1f4f8; }
img { display: block; max-width: 100%; margin: 1rem 0; zoom: .65; }
pre { background: #f1f4f8; padding: .8rem; white-space: pre-wrap; font-size: .85rem; }
.passed, .caution { padding: .6rem .9rem; border-left: 4px solid #2e7d4f; background: #eef7f1; }
.caution { border-color: #b45309; background: #fdf4e7; }
@media print { img, table { break-inside: avoid; } h2 { break-after: avoid; } }
"""


class Html(str):
    """Markup that was made here, and so holds users' text only in escaped form."""


def element(tag: str, content: str | Iterable[str], style: str = "") -> Html:
    parts = [content] if isinstance(content, str) else content
    inner = "".join(part if isinstance(part, Html) else escape(printable(part)) for part in parts)
    attribute = f' class="{style}"' if style else ""
    return Html(f"<{tag}{attribute}>{inner}</{tag}>\n")


def table(
    header: Sequence[str], rows: Iterable[Sequence[str]], caption: str = "", style: str = ""
) -> Html:
    lines = [element("caption", caption)] if caption else []
    lines.append(element("tr", [element("th", name) for name in header]))
    lines += (element("tr", [element("td", cell) for cell in row]) for row in rows)
    return element("div", element("table", lines, style), "table")


def bullets(items: Iterable[str]) -> Html:
    return element("ul", [element("li", item) for item in items])


def image(png: bytes, description: str) -> Html:
    data = base64.b64encode(png).decode("ascii")
    return Html(f'<img alt="{escape(description)}" src="data:image/png;base64,{data}">\n')


def document(title: str, lead: Html, chapters: dict[str, list[Html]]) -> str:
    """An empty chapter is left out."""
    body = [element("h1", title), lead]
    for heading, parts in chapters.items():
        body += [element("h2", heading), *parts] if parts else []
    return (
        '<!DOCTYPE html>\n<html lang="en">\n<head>\n<meta charset="utf-8">\n'
        f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">\n'
        '<meta name="viewport" content="width=device-width, initial-scale=1">\n'
        f"{element('title', title)}<style>{_STYLE}</style>\n</head>\n"
        f"{element('body', body)}</html>\n"
    )
