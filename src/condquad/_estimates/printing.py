"""Estimates as text."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from .._text import printable
from .html import html_table
from .labels import SUMMARIES, Labels

MOST_PRINTED = 12  # entries on a line
_MOST_DIGITS = 7  # significant ones; `.mean` has the rest
_MOST_ROWS = 60  # of a table


def as_text(mean: Any, std: Any, names: tuple[str, ...] | None, low: Any = -1.0) -> str:
    """`low` is the lower end of the interval."""
    low = np.broadcast_to(low, mean.shape)
    if mean.ndim == 0:
        mean, std = float(mean), float(std)
        return f"{rounded(mean, std, low >= 0)} ± {rounded(std, std)}"
    labels = [f"{name}: " for name in names] if names and mean.ndim == 1 else [""] * len(mean)
    entries = (labels[i] + as_text(mean[i], std[i], names, low[i]) for i in range(len(mean)))
    return "[" + (", " if mean.ndim == 1 else ",\n ").join(entries) + "]"


def _cells(columns: Labels) -> tuple[list[list[str]], str]:
    """The heading and the rows, and a remark if some are left out."""
    count = columns["mean"].size
    labels = list(columns)[: -len(SUMMARIES)]

    def cells(row: int) -> list[str]:
        keys = (columns[name].flat[row] for name in labels)
        std = float(columns["std"].flat[row])
        texts = ["" if k is None else f"{k:.6g}" if isinstance(k, float) else str(k) for k in keys]
        positive = columns["low"].flat[row] >= 0
        return texts + [
            rounded(float(columns[name].flat[row]), std, positive) for name in SUMMARIES
        ]

    cut = count > _MOST_ROWS
    rows = [[*labels, "mean", "std", "95% low", "95% high"]]
    rows += map(cells, [*range(5), *range(count - 5, count)] if cut else range(count))
    if cut:
        rows.insert(6, ["..."] * len(columns))
    rows = [[printable(cell).replace("\n", " ") for cell in row] for row in rows]
    return rows, f"[{count:,} rows; .to_frame() has them all]" if cut else ""


def as_table(columns: Labels) -> str:
    rows, remark = _cells(columns)
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    table = "\n".join("  ".join(map(str.rjust, row, widths)) for row in rows)
    return f"{table}\n{remark}" if remark else table


def as_html(columns: Labels, concerns: Sequence[str]) -> str:
    rows, remark = _cells(columns)
    return html_table(rows, [remark, *concerns])


def rounded(value: float, std: float, positive: bool = False) -> str:
    """`value` to the place of the second significant digit of `std`, or to its own seventh.

    What is surely `positive`, such as a small chance, keeps two digits however far below its std.
    """
    if positive and 1e-12 < value < std / 10:  # anything less may be rounding
        std = value
    if std == math.inf:
        return f"{value:.3g}"
    if not (std > 0 and math.isfinite(std) and math.isfinite(value)):
        return (
            f"{value:.0f}" if 10**_MOST_DIGITS <= abs(value) < 1e12 else f"{value:.{_MOST_DIGITS}g}"
        )
    place = math.floor(math.log10(float(f"{std:.1e}"))) - 1
    if value:
        last = (
            math.floor(math.log10(abs(float(f"{value:.{_MOST_DIGITS - 1}e}")))) + 1 - _MOST_DIGITS
        )
        place = max(
            place, min(last, 0) if abs(value) < 1e12 else last
        )  # whole digits are all shown
    value = round(value, -place) + 0.0
    leading = math.floor(math.log10(abs(value))) if value else place
    if -5 < leading < 12:
        return f"{value:.{max(-place, 0)}f}"
    if not value:
        return "0"
    return f"{value:.{leading - place}e}"
