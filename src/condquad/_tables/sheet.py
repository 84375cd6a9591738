"""Gives the command line the columns of a user's table by name."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from copy import copy
from functools import cached_property
from itertools import chain
from pathlib import Path

import numpy as np

from .._arrays.layout import find_label, name_key
from .._arrays.long_tables import LongTable
from .._arrays.numerals import decimal_mark, is_number
from .._errors import RowError
from .._types import Array
from .cells import LOGICAL, marks_failure, split_unit
from .files import BINARY, read_binary, read_text
from .table import find_table, has_data, read_column
from .tokeniser import LineError, Row, Tokens, text_lines, tokenise

_MAX_BYTES = 2**29
_SUMMARY = re.compile(r"(grand |sub)?totals?:?|sum|mean|average", re.IGNORECASE)


class Sheet:
    def __init__(
        self,
        path: Path,
        decimal: str | None = None,
        expected: Sequence[str] = (),
        keep_blank_rows: bool = False,
        free_text: str = "category",
    ) -> None:
        """`expected` holds names that mark the header, if it has them.

        With `keep_blank_rows`, a row of bare separators is a row whose values are all missing.
        In the column `free_text`, a word such as "total" is a label and marks no summary.
        """
        self.path = path
        self._free_text = name_key(free_text)
        self._given_decimal = decimal
        self.draw_column: str | None = None  # if it was made from a long table
        if decimal not in (None, ".", ","):
            raise ValueError(f"--decimal is {decimal!r}. Use . or ,")
        keys = {name_key(name) for name in expected}
        tokens = _read_tokens(path, keys)
        self._separator = tokens.separator
        table = find_table(tokens, keys)
        if table.header is None:
            cause = "has no header" if table.rows else "is empty"
            raise ValueError(f"{path} {cause}. Put the names of the columns above the numbers.")
        self._header = header = table.header.cells
        self._rows = [row for row in table.rows if keep_blank_rows or any(row.cells)]
        while self._rows and self._is_footer(self._rows[-1]):
            self._rows.pop()
        if not any(any(row.cells) for row in self._rows):
            raise ValueError(f"{path} has a header but no rows under it.")
        if repeated := [name for name, count in Counter(header).items() if name and count > 1]:
            first, second = [j + 1 for j, name in enumerate(header) if name == repeated[0]][:2]
            raise ValueError(
                f"{path}, row {table.header.number}: the column name {repeated[0]!r} is repeated, "
                f"in columns {first} and {second}. Give each column its own name."
            )
        for row in self._rows:
            self._check_row(row.number, row.cells)
        for j, name in enumerate(header):
            # A filled column is never passed over for want of a heading, but a stray cell is.
            if not name and 2 * sum(bool(row.cells[j]) for row in self._rows) > len(self):
                header[j] = f"unnamed column {j + 1}"
        self.names = [name for name in header if name]
        self._columns = {name: j for j, name in enumerate(header) if name}

    def _is_footer(self, row: Row) -> bool:
        """Whether a last line is a sentence, such as "End of the run", and no row of the table."""
        width = len(self._header)
        is_apart = len(row.cells) != width if self._separator == " " else len(row.cells) == 1
        return width > 1 and is_apart and " " in row.text and not has_data(row)

    def _check_row(self, number: int, row: list[str]) -> None:
        if any(row[len(self._header) :]):
            raise ValueError(
                f"{self.path}, row {number}: there are {len(row)} cells under {len(self._header)} "
                "headings. If commas are decimal marks, save with semicolons between the cells."
            )
        label = next(filter(None, row), "")
        if (
            _SUMMARY.fullmatch(label)
            and name_key(self._header[row.index(label)]) != self._free_text
        ):
            raise ValueError(
                f"{self.path}, row {number}: {label!r} marks a summary and no run. Delete the row."
            )
        row += [""] * (len(self._header) - len(row))

    def widened(self, quantity: str | None) -> "Sheet":
        """The sheet with a row a draw, and a column a strategy or, with no `quantity`, an input."""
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
        wide._rows = [Row(self._rows[first].number, [draw, *row]) for first, draw, row in rows]
        return wide

    def __len__(self) -> int:
        return len(self._rows)

    def find(self, name: str) -> str | None:
        """The heading that `name` stands for."""
        return find_label(name, self._columns, str(self.path))

    def require(self, name: str) -> str:
        if (heading := self.find(name)) is None:
            raise ValueError(
                f"{self.path} has no column {name!r}. Its columns are {self.names[:40]}."
            )
        return heading

    def is_prose(self, name: str) -> bool:
        """Whether a column holds remarks: some text, and no digit or mark of failure."""
        cells = self.cells(name)
        numeric = any(re.search(r"\d", c) or marks_failure(c) for c in cells)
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
        return [row.cells[column] for row in self._rows]

    def place(self, row: int, name: str) -> str:
        return f"{self.path}, row {self._rows[row].number}, column {name!r}"

    @contextmanager
    def naming_rows(self) -> Iterator[None]:
        """Errors about a position among the runs get the row number that an editor shows."""
        try:
            yield
        except RowError as error:
            number = self._rows[error.row].number
            raise ValueError(error.at(f"{self.path}, row {number}")) from error

    @cached_property
    def _decimal(self) -> str | None:
        if self._given_decimal:
            return self._given_decimal
        cells = [cell for row in self._rows for cell in row.cells]
        if not self._separator and any(re.fullmatch(r"-?\d+\.\d+", cell) for cell in cells):
            return "."  # a workbook's true numbers arrive with a point, whatever its text has
        amounts = (split_unit(cell)[0] for cell in cells)  # last, as 2.5 mg may be a label
        return decimal_mark(chain(cells, amounts), None if self._separator == ";" else ".")

    def text(self, name: str, gaps: bool = False) -> list[str]:
        """A column as Python writes numbers. With `gaps`, blanks stay and failures are "nan"."""
        column = self._columns[self.require(name)]
        try:
            numbers = read_column(self._rows, column, self._decimal)
            for row, number in zip(self._rows, numbers, strict=True):
                cell = row.cells[column]
                if cell.endswith("%"):
                    raise LineError(row, f"{cell!r} could mean {number} or a hundredth of that")
                if not gaps and number in ("", "nan"):
                    raise LineError(row, f"the value is missing ({cell!r})")
        except LineError as error:
            remedy = "Correct it or delete the row."
            if self._decimal is None and is_number(split_unit(error.row.cells[column])[0]):
                remedy = "Say which is the decimal mark: --decimal , or --decimal ."
            place = self.place(self._rows.index(error.row), name)
            raise ValueError(f"{place}: {error.cause}. {remedy}") from None
        return numbers

    def columns(self, names: Sequence[str]) -> dict[str, Array]:
        return {name: np.array(self.text(name), float) for name in names}


def _read_tokens(path: Path, expected: set[str]) -> Tokens:
    if path.stat().st_size > _MAX_BYTES:
        raise ValueError(
            f"{path} is larger than {_MAX_BYTES // 2**20} MB. Keep only the columns in use."
        )
    if path.suffix.lower() in BINARY:
        return read_binary(path, expected)
    try:
        return tokenise(list(text_lines(read_text(path))))
    except LineError as error:
        raise ValueError(f"{path}, {error}. Close it or delete it.") from None
