"""The form in which a user declared a quantity, and conversion to and from (n, d)."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from .._types import Array


@dataclass(frozen=True)
class Layout:
    form: Literal["scalar", "vector", "dict"]
    names: tuple[str, ...]

    @classmethod
    def unnamed(cls, stem: str, dim: int | None) -> "Layout":
        """A scalar if `dim` is None, otherwise a vector numbered from 0."""
        if dim is None:
            return cls("scalar", (stem,))
        return cls("vector", tuple(f"{stem}{j}" for j in range(dim)))

    @property
    def dim(self) -> int:
        return len(self.names)

    def present(self, rows: Array) -> Any:
        """(n, d), or one row (d,), in the declared form. A copy, as f may write into it."""
        if self.form == "dict":
            return {name: rows.T[j].copy() for j, name in enumerate(self.names)}
        return rows.T[0].copy() if self.form == "scalar" else rows.copy()

    def describe(self, row: Array) -> str:
        return ", ".join(
            f"{name}={value:.10g}" for name, value in zip(self.names, row, strict=True)
        )

    def read(self, given: Any, argument: str) -> tuple[Array, bool]:
        """One point or many in the declared form, as (n, d), and whether it was a single one."""
        by_name = isinstance(given, Mapping) or (
            hasattr(given, "keys") and set(self.names) <= set(given.keys())
        )
        if by_name or (self.form == "dict" and hasattr(given, "columns")):
            rows = self._read_named(given, argument)
        else:
            rows = as_floats(given, argument)
            if self.dim == 1 and (rows.ndim == 0 or (rows.ndim == 1 and self._lists_points(rows))):
                rows = rows[..., None]
        if rows.ndim not in (1, 2) or rows.shape[-1] != self.dim:
            expected = "a number or (n,)" if self.dim == 1 else f"({self.dim},) or (n, {self.dim})"
            raise ValueError(
                f"{argument} has shape {np.shape(given)}, but each point holds {self.dim} "
                f"value(s): {', '.join(self.names)}. Give {expected}."
            )
        points = np.atleast_2d(rows)
        if not np.isfinite(points).all():
            row, column = np.argwhere(~np.isfinite(points))[0]
            raise ValueError(
                f"{argument} is {points[row, column]} in row {row}, column "
                f"{self.names[column]!r}. Give finite numbers."
            )
        return points, rows.ndim == 1

    def _lists_points(self, rows: Array) -> bool:
        return self.form != "vector" or len(rows) != 1

    def _read_named(self, given: Any, argument: str) -> Array:
        if missing := [name for name in self.names if name not in given]:
            raise ValueError(f"{argument} lacks {missing}. Give all of {list(self.names)}.")
        columns = [as_floats(given[name], f"{argument}[{name!r}]") for name in self.names]
        if len({column.shape for column in columns if column.ndim}) > 1:
            raise ValueError(
                f"The entries of {argument} differ in length. Give equally many of each."
            )
        return np.stack(np.broadcast_arrays(*columns), axis=-1)


NO_THETA = Layout("vector", ())


def as_floats(given: Any, argument: str) -> Array:
    """Real numbers as a float64 array, with masked entries as NaN."""
    try:
        if given is None or np.iscomplexobj(given):
            raise TypeError("got None" if given is None else "got complex numbers")
        if np.ma.isMaskedArray(given):
            given = np.ma.filled(given.astype(float), np.nan)
        return np.asarray(given, dtype=float)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{argument} must be an array of real numbers: {error}.") from None


def check_finite(values: Array, argument: str, remedy: str) -> None:
    if not np.isfinite(values).all():
        index = tuple(np.argwhere(~np.isfinite(values))[0].tolist())
        raise ValueError(f"{argument} is {values[index]} at index {index}. {remedy}")
