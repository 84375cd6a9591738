"""Tables for a notebook, in which users' text stays text."""

from collections.abc import Iterable, Sequence
from html import escape

from .._text import printable


def html_table(rows: Sequence[Sequence[str]], remarks: Iterable[str] = ()) -> str:
    """The first row is the heading. Remarks that are not empty follow as paragraphs."""
    heading, *body = rows
    lines = [f"<thead><tr>{_tagged('th', heading)}</tr></thead><tbody>"]
    lines += [f"<tr>{_tagged('td', row)}</tr>" for row in body]
    table = "\n".join(["<table>", *lines, "</tbody></table>"])
    paragraphs = _tagged("p", filter(None, remarks))
    # MathJax would take the text between two dollar signs for a formula.
    return f'<div class="tex2jax_ignore mathjax_ignore">{table}{paragraphs}</div>'


def _tagged(tag: str, texts: Iterable[str]) -> str:
    return "".join(f"<{tag}>{escape(printable(text))}</{tag}>" for text in texts)
