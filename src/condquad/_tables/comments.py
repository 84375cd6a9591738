"""Comment lines, one of which is the header in a file that np.savetxt wrote."""

import csv
import re
from collections.abc import Collection

from .._arrays.layout import name_key
from .._arrays.numerals import FAILURE_MARKS, is_number

SEPARATORS = "\t;|, "
_COMMENT = re.compile(r"#( |$)")
_STAN_SETTING = re.compile(r"#\s+(save_warmup|num_warmup|thin) = (\d+|true|false)")
_INDICES = re.compile(r"[\d\s]*\].*")


def without_warm_up(lines: list[str]) -> list[str]:
    """CmdStan's lines, with the draws blanked that it saved before its adaptation ended."""
    if not any(line.startswith("lp__,") for line in lines[:200]):
        return lines
    lines = list(lines)
    draws: list[int] = []  # of the chain in hand, as files may have been joined
    settings: dict[str, str] = {}
    for number, line in enumerate([*lines, "lp__,"]):
        if line.startswith("# Adaptation terminated"):
            count = len(draws)
            settings = {}
        elif line.startswith(("lp__,", "# stan_version_major")) and draws:  # adaptation was off
            saved = settings.get("save_warmup") in ("1", "true")
            count = saved * -(-int(settings.get("num_warmup", 0)) // int(settings.get("thin", 1)))
        else:
            if setting := _STAN_SETTING.match(line):
                settings[setting[1]] = setting[2]
            elif line.strip() and not line.startswith(("#", "lp__,")):
                draws.append(number)
            continue
        for index in draws[:count]:
            lines[index] = ""
        draws = []
    return lines


def uncomment(lines: list[str], expected: Collection[str]) -> tuple[list[str], str | None]:
    """The lines with comments blanked, and the separator if a comment was the header.

    It is the header only if numbers follow: Stan's comments stand above a header of its own.
    """
    kept = ["" if _COMMENT.match(line) else line for line in lines]
    start = next((i for i, line in enumerate(kept) if line.strip()), None)
    if start is None:
        return kept, None
    separator = next((s for s in SEPARATORS if len(_cells(kept[start], s)) > 1), "\t")
    first = _cells(kept[start], separator)
    numeric = [is_number(cell) or bool(FAILURE_MARKS.fullmatch(cell)) for cell in first]
    if not all(numeric) and (separator == " " or 2 * sum(numeric) < len(first)):
        return kept, None
    # savetxt writes a header as it is given, whatever the delimiter. But 1,5 may be one number.
    marks = separator + SEPARATORS if all(numeric) and not is_number(kept[start]) else separator
    headers = [
        (i, names)
        for i, line in enumerate(lines[:start])
        for mark in marks
        if len(names := _cells(line[1:], mark)) == len(first)
    ]
    if not headers:
        return kept, None

    def merit(header: tuple[int, list[str]]) -> tuple[int, bool, bool, int]:
        i, names = header
        wanted = sum(name_key(name) in expected for name in names)
        single_words = not any(re.search(r"[\s:=]", name) for name in names)
        return wanted, not any(map(is_number, names)), single_words, i

    index, names = max(headers, key=merit)
    kept[index] = separator.join('"' + name.replace('"', '""') + '"' for name in names)
    return kept, separator


def _cells(line: str, separator: str) -> list[str]:
    cells = next(csv.reader([line.strip()], delimiter=separator, skipinitialspace=True))
    return [cell.strip() for cell in rejoined(cells, separator)]


def rejoined(cells: list[str], separator: str) -> list[str]:
    """A name such as rr[2,1] is one cell, even where it was written without quotes."""
    whole: list[str] = []
    for cell in cells:
        is_open = whole and whole[-1].count("[") > whole[-1].count("]")
        if is_open and (cell.isdigit() or _INDICES.fullmatch(cell)):
            whole[-1] += separator + cell
        else:
            whole.append(cell)
    return whole
