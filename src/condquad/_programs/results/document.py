"""A text file as its marked lines, and its other lines as rows of cells."""

import csv
import re
from collections.abc import Sequence
from dataclasses import dataclass, field

from ..._tables.comments import rejoined
from . import named, tokens
from .named import Found
from .tokens import Line, Row

_COMMENT = re.compile(r"(?:#+(?![A-Z/0]+[!?]|N/A)|%+|!+|//)\s*")
_COLOUR = re.compile(r"\x1b\[[\d;]*m")
_TRAILING_COMMENT = re.compile(r"\s+[#!]\s.*")
# Up to 40 stars are a field that has overflowed. The last is Excel's hint of its separator.
_RULE = re.compile(r"(?=.*[-=_]{3})[-=_+|: ]+|\*{41,}|sep=.")
_TITLE_WITH_A_YEAR = re.compile(r"[^\W\d][^,]*, (?:19|20)\d\d")
_ONE_COMMA_A_NUMBER = re.compile(r"[^,.]*(?:(?<![\d,])\d+,\d+(?![\d,])[^,.]*)+")
_SAMPLE = 200  # lines at each end that decide the separator


@dataclass(frozen=True)
class Document:
    rows: list[Row]
    delimited: bool  # whether something other than spaces parts the cells
    marked: list[Found] = field(default_factory=list)
    comments: list[Row] = field(default_factory=list)  # of which one may be the header
    maybe_from_pandas: bool = False

    @classmethod
    def parse(cls, text: str, is_csv: bool) -> "Document":
        marked = list[Line]()
        others = list[Line]()
        comments = list[Row]()
        text = _COLOUR.sub("", text).replace("\u00a0", " ")
        for number, raw in enumerate(re.split(r"\r\n?|\n", text), 1):
            content = raw.strip(" ") if "\t" in raw.strip() else raw.strip()
            if comment := _COMMENT.match(content):
                line = Line(number, content[comment.end() :])
                comments.append(_row(line, next((s for s in "\t;," if s in line.text), " ")))
            elif content.strip(",;\t ") and not _RULE.fullmatch(content):
                line = Line(number, _TRAILING_COMMENT.sub("", content))
                (marked if named.split_mark(line) else others).append(line)
        marked = tokens.with_points(marked, may_separate=True)
        separator = _separator(others)
        if separator != ",":
            one_column = bool(others and re.fullmatch(r"[^\W\d][^\s,]*", others[0].text))
            others = tokens.with_points(others, may_separate=separator == " " and not one_column)
        return cls(
            _without_last_blanks([_row(line, separator) for line in others]),
            separator != " ",
            [found for line in marked for found in named.read_marked(line)],
            [row for row in comments if row.cells],
            is_csv or separator == ",",
        )


def _separator(lines: Sequence[Line]) -> str:
    """The first of tab, semicolon, bar and comma that stands beside a value. Otherwise a space."""
    sample = [line.text for line in (*lines[:_SAMPLE], *lines[-_SAMPLE:])]
    sample = [text for text in sample if not _TITLE_WITH_A_YEAR.fullmatch(text)]

    def with_values(separator: str) -> list[str]:
        parted = ((text, _split(text, separator)) for text in sample if separator in text)
        return [
            text
            for text, cells in parted
            if any(tokens.quantity(cell.replace(",", ".")) is not None for cell in cells)
        ]

    if found := next(filter(with_values, "\t;|"), None):
        return found
    data = with_values(",")
    # Commas that stand only once between digits may be decimal marks, unless a header has one too.
    headed = any(re.search(r"\D,\S|,[^\d\s]", text) for text in sample)
    return "," if data and (headed or not all(map(_ONE_COMMA_A_NUMBER.fullmatch, data))) else " "


def _split(text: str, separator: str) -> list[str]:
    try:
        cells = next(csv.reader([text], delimiter=separator, skipinitialspace=True))
    except csv.Error:  # a cell longer than the module takes
        cells = text.split(separator)
    return [cell.strip() for cell in rejoined(cells, separator)]


def _row(line: Line, separator: str) -> Row:
    """A line without the separator is parted at its spaces."""
    if separator == " " or separator not in line.text:
        return Row(line.number, tokens.words(line.text), line.text)
    cells = _split(line.text.strip("|") if separator == "|" else line.text, separator)
    if separator == "," and '"' in line.text:  # quotes may protect decimal commas
        pointed = tokens.with_points([Line(line.number, cell) for cell in cells], False)
        cells = [cell.text for cell in pointed]
    return Row(line.number, cells, line.text)


def _without_last_blanks(rows: list[Row]) -> list[Row]:
    """Many programs end every line with the separator. Under a heading, a blank is a gap."""
    data = [row for row in rows if any(map(tokens.is_numeral, row.cells[1:] and row.cells))]
    while data and all(len(row.cells) > 1 and not row.cells[-1] for row in data):
        if any(len(row.cells) == len(data[0].cells) and row.cells[-1] for row in rows):
            break
        for row in rows:
            if len(row.cells) > 1 and not row.cells[-1]:
                row.cells.pop()
    return rows
