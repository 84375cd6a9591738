"""Estimates as text."""

import math
from typing import Any

from .._text import printable
from .labels import SUMMARIES, Labels

MOST_PRINTED = 12  # entries on a line
_MOST_ROWS = 60  # of a table


def as_text(mean: Any, std: Any, names: tuple[str, ...] | None) -> str:
    if mean.ndim == 0:
        return f"{rounded(float(mean), float(std))} ± {rounded(float(std), float(std))}"
    labels = [f"{name}: " for name in names] if names and mean.ndim == 1 else [""] * len(mean)
    entries = (labels[i] + as_text(mean[i], std[i], names) for i in range(len(mean)))
    return "[" + (", " if mean.ndim == 1 else ",\n ").join(entries) + "]"


def as_table(columns: Labels) -> str:
    count = columns["mean"].size
    labels = list(columns)[: -len(SUMMARIES)]

    def cells(row: int) -> list[str]:
        keys = (columns[name].flat[row] for name in labels)
        std = float(columns["std"].flat[row])
        texts = ["" if k is None else f"{k:.6g}" if isinstance(k, float) else str(k) for k in keys]
        return texts + [rounded(float(columns[name].flat[row]), std) for name in SUMMARIES]

    cut = count > _MOST_ROWS
    rows = [[*labels, "mean", "std", "95% low", "95% high"]]
    rows += map(cells, [*range(5), *range(count - 5, count)] if cut else range(count))
    if cut:
        rows.insert(6, ["..."] * len(columns))
    rows = [[printable(cell).replace("\n", " ") for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    table = "\n".join("  ".join(map(str.rjust, row, widths)) for row in rows)
    return f"{table}\n[{count:,} rows; .to_frame() has them all]" if cut else table


def rounded(value: float, std: float) -> str:
    """`value` to the place of the second significant digit of `std`."""
    if std == math.inf:
        return f"{value:.3g}"
    if not (std > 0 and math.isfinite(std) and math.isfinite(value)):
        return f"{value:.15g}"
    place = math.floor(math.log10(float(f"{std:.1e}"))) - 1
    value = round(value, -place) + 0.0
    leading = math.floor(math.log10(abs(value))) if value else place
    if -5 < leading < 12:
        return f"{value:.{max(-place, 0)}f}"
    if not value:
        return "0"
    return f"{value:.{min(leading - place, 16)}e}"
