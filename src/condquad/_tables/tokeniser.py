"""Splits text into rows of cells, for the command line's tables and for programs' results."""

import csv
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple, TypeVar

from .cells import DATE, is_name, is_numeral, is_value
from .stan import only_draws

_COMMENT_MARK = re.compile(r"\s*(?:#+(?![A-Z/0]+[!?]|N/A)|%+|!+|//)")
_TRAILING_COMMENT = re.compile(r'\s[#!]\s[^"]*$')
# Up to 40 stars are a field that has overflowed. sep= is Excel's hint of its separator.
_RULE = re.compile(r"(?=.*[-=_]{3})[-=_+|: ]+|\*{41,}|```\w*|sep=.?[,;\t]*")
_TITLE_WITH_A_YEAR = re.compile(r"[^\W\d][^,]*, (?:19|20)\d\d")
_OPEN_QUOTE = re.compile(r'(?:^|[,;|\t]) *"(?:[^"]|"")*$')
_WORD = re.compile(rf'"[^"]*"|{DATE}(?!\S)|(?:\S|(?<=\d)[\u00a0\u202f](?=\d{{3}}))+')
_CLOSES_INDICES = re.compile(r"\d+|[\d\s]*\].*")
_ONE_COMMA_A_NUMBER = re.compile(r"[^,.]*(?:(?<![\w,])\d+(?:\.\d{3})*,\d+(?![\d,])[^,.]*)+")
_FIELD_WIDTHS = re.compile(r"\d+[sdn](?:\t\d+[sdn])+")  # under the header of a USGS RDB file
_T = TypeVar("_T")


class Row(NamedTuple):
    number: int  # as an editor shows it
    cells: list[str]
    text: str = ""


class Tokens(NamedTuple):
    rows: list[Row]  # a line of bare separators is a row of blank cells
    comments: list[Row]  # one of them may be the header
    separator: str  # empty for a workbook or a Parquet file


class LineError(ValueError):
    def __init__(self, row: Row, cause: str) -> None:
        super().__init__(f"line {row.number}: {cause}")
        self.row = row
        self.cause = cause


def text_lines(text: str) -> Iterator[Row]:
    """Yields the lines that hold anything, unsplit. A quoted cell may run over several."""
    lines = enumerate(only_draws(re.split(r"\r\n?|\n", text)), 1)
    for number, line in lines:
        is_open = (
            line.count('"') % 2 == 1 and not is_comment(line) and bool(_OPEN_QUOTE.search(line))
        )
        while is_open:
            if (following := next(lines, None)) is None:
                raise LineError(Row(number, []), "a quote is opened and never closed")
            line += "\n" + following[1]
            is_open = following[1].count('"') % 2 == 0
        if line.strip(" ") and not _RULE.fullmatch(line.strip()):
            yield Row(number, [], _without_trailing_comment(line).strip(" "))


def _without_trailing_comment(line: str) -> str:
    """The line less any comment, which between separators must follow a number."""
    if is_comment(line) or not (comment := _TRAILING_COMMENT.search(line)):
        return line
    code = line[: comment.start()].rstrip()
    *earlier, last = re.split(r"[,;|\t]", code)
    is_delimited = earlier or re.search(r"[,;|\t]\S", comment[0])
    return code if is_value(last.strip()) or not is_delimited else line


def is_comment(text: str) -> bool:
    return bool(_COMMENT_MARK.match(text))


def tokenise(lines: Sequence[Row]) -> Tokens:
    """Finds the separator, splits each of `lines` at it, and sets the comments apart."""
    separator = _find_separator(lines)
    rows = [Row(line.number, split(line.text, separator) or [""], line.text) for line in lines]
    has_labels = separator != " " and not any(is_numeral(row.cells[0]) for row in sample(rows))
    tokens = Tokens([], [], separator)
    for row, following in zip(rows, [*rows[1:], None], strict=False):
        mark = _COMMENT_MARK.match(row.text)
        if mark and not (has_labels and _starts_with_label(row)):
            tokens.comments.append(Row(row.number, [], row.text[mark.end() :].strip()))
        elif not _lists_widths(row) or following is None or _lists_widths(following):
            tokens.rows.append(row)
    return tokens


def _starts_with_label(row: Row) -> bool:
    """Whether what looks like a comment is a row with a label such as #3 or %change."""
    return bool(re.fullmatch(r"[#%!]\S+", row.cells[0])) and any(map(is_numeral, row.cells[1:]))


def _lists_widths(row: Row) -> bool:
    return bool(_FIELD_WIDTHS.fullmatch(row.text))


def sample(items: Sequence[_T]) -> list[_T]:
    """Returns the first and last 200 items, from which a long file's layout is judged."""
    return [*items[:200], *items[200:][-200:]]


def _find_separator(lines: Sequence[Row]) -> str:
    """Picks the first of tab, semicolon, bar, comma and space that splits most rows of values."""
    texts = [line.text.strip() for line in sample(lines)]
    texts = [text for text in texts if text and not _TITLE_WITH_A_YEAR.fullmatch(text)]
    content = [text for text in texts if not re.match(r"\s*(?:[#%!]+|//)\s", text)]
    scores = {separator: _score(content, separator) for separator in "\t;|, "}
    if not any(scores.values()):  # a table of text alone
        scores = {mark: all(mark in text for text in content) for mark in "\t;|,"}
    if _commas_may_be_decimal(texts):
        scores[","] = 0
    return next((mark for mark, score in scores.items() if 2 * score > max(scores.values())), " ")


def _score(texts: list[str], separator: str) -> int:
    """Counts the lines that `separator` splits into values, and a header that fits them."""
    rows = [cells for text in texts if len(cells := split(text, separator)) > 1]
    if separator == " ":  # sentences and named results have spaces too
        return sum(not is_name(cells[0]) and is_value(cells[1]) for cells in rows)
    widths = [len(cells) for cells in rows if any(map(is_value, cells))]
    return len(widths) + any(len(cells) in widths and all(map(is_name, cells)) for cells in rows)


def _commas_may_be_decimal(texts: list[str]) -> bool:
    """Whether commas stand only once in a number, as in 1,5, and under no header that has one."""
    data = [text for text in texts if "," in text and any(map(is_value, split(text, ",")))]
    data = [text for text in data if not is_comment(text)]
    if not data or not all(map(_ONE_COMMA_A_NUMBER.fullmatch, data)):
        return False
    above = texts[: texts.index(data[0])]
    is_header = above and re.fullmatch(r"\W*\S+, \S+", above[-1])
    return not (is_header or any(re.search(r"\D,\S|,[^\d\s]", text) for text in above))


def split(text: str, separator: str) -> list[str]:
    """Splits a line into cells. A quoted cell stays whole, and so does a name such as rr[2,1]."""
    if separator == " ":
        return [word.strip('"') for word in _WORD.findall(text)]
    if separator == "|" and text.startswith("|") and text.endswith("|"):  # Markdown's borders
        text = text[1:-1]
    try:
        pieces = next(csv.reader([text], delimiter=separator, skipinitialspace=True))
    except csv.Error:  # a cell is longer than the module takes
        pieces = text.split(separator)
    cells: list[str] = []
    for piece in pieces:
        is_open = cells and "[" in cells[-1] and cells[-1].count("[") > cells[-1].count("]")
        if is_open and _CLOSES_INDICES.fullmatch(piece):
            cells[-1] += separator + piece.rstrip()
        else:
            cells.append(piece.strip())
    return cells
