"""A user's table: finding its header, its columns and its numbers."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from copy import copy
from functools import cached_property
from pathlib import Path

import numpy as np

from .._arrays.layout import find_label, name_key
from .._arrays.long_tables import LongTable
from .._arrays.numerals import FAILURE_MARKS, LOGICAL, are_units, decimal_mark, is_number, plain
from .._errors import RowError
from .._types import Array
from .comments import rejoined
from .files import Rows, read_rows

_SUMMARY = re.compile(r"(grand |sub)?totals?:?|sum|mean|average", re.IGNORECASE)


class Sheet:
    def __init__(
        self, path: Path, decimal: str | None = None, expected: Sequence[str] = ()
    ) -> None:
        """`expected` holds names that mark the header, if it has them."""
        self.path = path
        self._given_decimal = decimal
        self.draw_column: str | None = None  # if it was made from a long table
        if decimal not in (None, ".", ","):
            raise ValueError(f"--decimal is {decimal!r}. Use . or ,")
        keys = {name_key(name) for name in expected}
        rows, self._separator = read_rows(path, keys)
        if self._separator:
            rows[:200] = [(number, rejoined(row, self._separator)) for number, row in rows[:200]]
        start = self._find_header(rows, keys)
        header = rows[start][1]
        self._rows = [(number, row) for number, row in rows[start + 1 :] if row != header]
        if self._rows and are_units(self._rows[0][1]):
            del self._rows[0]
        if not self._rows:
            raise ValueError(f"{path} has a header but no rows under it.")
        if self._separator == " " and all(len(row) == len(header) - 1 for _, row in self._rows):
            header = header[1:] if header[0] in ("%", "//", "!", "##") else header  # a comment mark
        if self._separator == " " and header[0].startswith("%"):  # Dakota's %eval_id
            header = [header[0][1:] or "%", *header[1:]]
        if self._separator and all(
            len(row) == len(header) + 1 and row[-1] for _, row in self._rows
        ):
            labels = [row[0] for _, row in self._rows]
            if self._separator != "," and len(set(labels)) == len(labels):
                header = ["", *header]  # R's write.table gives its row names no heading
        self._header = header
        if repeated := [name for name, count in Counter(header).items() if name and count > 1]:
            first, second = [j + 1 for j, name in enumerate(header) if name == repeated[0]][:2]
            raise ValueError(
                f"{path}, row {rows[start][0]}: the column name {repeated[0]!r} is repeated, in "
                f"columns {first} and {second}. Give each column its own name."
            )
        for number, row in self._rows:
            self._check_row(number, row)
        for j, name in enumerate(header):
            # A filled column is never passed over for want of a heading, but a stray cell is.
            if not name and 2 * sum(bool(row[j]) for _, row in self._rows) > len(self):
                header[j] = f"unnamed column {j + 1}"
        self.names = [name for name in header if name]
        self._columns = {name: j for j, name in enumerate(header) if name}

    def _find_header(self, rows: Rows, expected: set[str]) -> int:
        top = [row for _, row in rows[:200]]
        filled = [sum(map(bool, row)) for row in top]
        usual = Counter(reversed(filled)).most_common(1)[0][0] if top else 0
        wide = [row for row, count in zip(top, filled, strict=True) if 2 * count > usual]
        votes = Counter(j for row in wide for j, cell in enumerate(row) if _is_value(cell))
        numeric = {j for j, count in votes.items() if 2 * count >= max(votes.values())}
        # A title may hold a year, and a row of data may have gaps.
        is_data = [
            2 * count > usual
            and any(map(is_number, row))
            and 2 * sum(_is_value(c) for j, c in enumerate(row) if j in numeric) > len(numeric)
            for row, count in zip(top, filled, strict=True)
        ]
        named = [len(expected & set(map(name_key, row))) for row in top]
        above = range(is_data.index(True) if any(is_data) else len(top))
        candidates = [i for i in range(len(top)) if named[i] == max(named)] if any(named) else above
        if not candidates:
            cause = "has no header" if rows else "is empty"
            raise ValueError(
                f"{self.path} {cause}. Put the names of the columns above the numbers."
            )
        widest = max(min(filled[i], usual) for i in candidates)
        candidates = [i for i in candidates if min(filled[i], usual) == widest]
        # A title may be as wide as the header, which is then the last row of names.
        names = [
            i
            for i in candidates[1:]
            if i in above and not (are_units(top[i]) or any(map(_is_value, top[i])))
        ]
        return names[-1] if names and any(is_data) else candidates[0]

    def _check_row(self, number: int, row: list[str]) -> None:
        if any(row[len(self._header) :]):
            raise ValueError(
                f"{self.path}, row {number}: there are {len(row)} cells under {len(self._header)} "
                "headings. If commas are decimal marks, save with semicolons between the cells."
            )
        label = next(filter(None, row))
        if _SUMMARY.fullmatch(label) and name_key(self._header[row.index(label)]) != "category":
            raise ValueError(
                f"{self.path}, row {number}: {label!r} marks a summary and no run. Delete the row."
            )
        row += [""] * (len(self._header) - len(row))

    def widened(self, quantity: str | None) -> "Sheet":
        """With a row for each draw: a column for each strategy or, with no `quantity`, input."""
        long = LongTable.find({name: self.cells(name) for name in self.names}, str(self.path))
        if not long:
            return self
        if quantity:
            name = long.column_of(quantity)
            self.text(name)  # so that a bad cell is reported where it stands
            names = long.strategies
            cells = np.array(self.cells(name))[long.rows]
        else:
            names = long.shared_columns()
            cells = np.transpose([self.cells(name) for name in names])[long.rows[:, 0]]
        wide = copy(self)
        wide.draw_column = "draw" + "_" * ("draw" in names)
        wide.names = [wide.draw_column, *names]
        wide._columns = {name: j for j, name in enumerate(wide.names)}
        rows = zip(long.rows[:, 0], long.draws, cells.tolist(), strict=True)
        wide._rows = [(self._rows[first][0], [draw, *row]) for first, draw, row in rows]
        return wide

    def __len__(self) -> int:
        return len(self._rows)

    def find(self, name: str) -> str | None:
        """The heading that `name` stands for."""
        return find_label(name, self._columns, str(self.path))

    def require(self, name: str) -> str:
        if (found := self.find(name)) is None:
            raise ValueError(
                f"{self.path} has no column {name!r}. Its columns are {self.names[:40]}."
            )
        return found

    def is_prose(self, name: str) -> bool:
        """Whether a column holds remarks: some text, and no digit or mark of failure."""
        cells = self.cells(name)
        numeric = any(re.search(r"\d", c) or FAILURE_MARKS.fullmatch(c) for c in cells)
        return any(cells) and not numeric

    def is_logical(self, name: str) -> bool:
        return all(cell.lower() in LOGICAL for cell in self.cells(name) if cell)

    def numbers(self, name: str) -> Array | None:
        """The column, if every cell holds a finite number."""
        try:
            values = np.array(self.text(name), float)
        except ValueError:
            return None
        return values if np.isfinite(values).all() else None

    def cells(self, name: str) -> list[str]:
        column = self._columns[self.require(name)]
        return [row[column] for _, row in self._rows]

    def place(self, row: int, name: str) -> str:
        return f"{self.path}, row {self._rows[row][0]}, column {name!r}"

    @contextmanager
    def naming_rows(self) -> Iterator[None]:
        """Errors about a position among the runs get the row number that an editor shows."""
        try:
            yield
        except RowError as error:
            raise ValueError(error.at(f"{self.path}, row {self._rows[error.row][0]}")) from error

    @cached_property
    def _decimal(self) -> str | None:
        if self._separator is None:
            return self._given_decimal or "."
        return self._given_decimal or decimal_mark(cell for _, row in self._rows for cell in row)

    def text(self, name: str, gaps: bool = False) -> list[str]:
        """A column as Python writes numbers. With `gaps`, blanks stay and failures are "nan"."""
        column = []
        for row, cell in enumerate(self.cells(name)):
            if (
                self._decimal is None
                and ("," in cell or (self._separator == ";" and "." in cell))
                and is_number(cell)
            ):
                raise ValueError(
                    f"{self.place(row, name)}: in {cell!r} the mark could be a decimal mark or "
                    "separate thousands. Say which is the decimal mark: --decimal , or --decimal ."
                )
            number = plain(cell, self._decimal or ".") or LOGICAL.get(cell.lower())
            missing = number is None and (not cell or FAILURE_MARKS.fullmatch(cell))
            if missing and gaps:
                number = "nan" if cell else ""
            if number is None:
                cause = f"{cell[:40]!r} is not a number"
                cause = f"the value is missing ({cell!r})" if missing else cause
                if is_number(cell):
                    cause += f" with {self._decimal!r} as the decimal mark, as in other cells"
                raise ValueError(f"{self.place(row, name)}: {cause}. Correct it or delete the row.")
            column.append(number)
        return column

    def columns(self, names: Sequence[str]) -> dict[str, Array]:
        return {name: np.array(self.text(name), float) for name in names}


def _is_value(cell: str) -> bool:
    return is_number(cell) or cell.lower() in LOGICAL or cell in ("NA", "NaN", "nan")
