"""The distributions that users declare where SciPy has none."""

from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._arrays.columns import check_same_order
from .._arrays.containers import axis_labels, in_order_of, unwrapped
from .._arrays.from_r import is_integer_na
from .._arrays.layout import Layout, in_order
from .._arrays.reading import as_floats, read_labelled, read_table
from .._types import Array
from .rows import WeightedRows

MAX_ROWS = 2_000_000
MAX_LABELS = 1000


def _read_weights(given: Any, count: int, argument: str, of: str) -> Array:
    if given is None:
        return np.ones(count)
    weights = as_floats(given, argument)
    if weights.shape != (count,):
        raise ValueError(
            f"{argument} has shape {weights.shape}. Give one for each of {count:,} {of}."
        )
    if (bad := ~(np.isfinite(weights) & (weights >= 0))).any() or not weights.any():
        raise ValueError(
            f"{argument} is {weights[bad.argmax()]} at position {bad.argmax()}. Give finite "
            "numbers that are not negative, and not all zero."
        )
    return weights


class Samples:
    """Draws that exist, such as a posterior from MCMC or a population.

    f is run only at real rows, and the answer is the weighted mean over all of them.

    Parameters
    ----------
    table : array, dict of arrays, data frame, or xarray or ArviZ posterior
        One row a draw. Chains are pooled, and columns of text are labels.
    weights : (n,) array, optional

    Examples
    --------
    >>> import numpy as np, condquad as cq
    >>> ages = cq.Samples({"age": np.arange(20, 80)})
    >>> round(cq.integrate(lambda x: x["age"] ** 2, ages, budget=16, rng=0).mean, 2)
    2750.17
    """

    def __init__(self, table: Any, weights: ArrayLike | None = None) -> None:
        rows, self._entries, self._labels, self._integers = read_table(table, "table")
        weights = unwrapped(in_order_of(table, weights, "weights"))
        check_same_order({"table": table, "weights": weights})
        if len(rows) > MAX_ROWS:
            raise ValueError(
                f"table has {len(rows):,} rows, and the limit is {MAX_ROWS:,}. Thin it."
            )
        if any(len(labels) > MAX_LABELS for labels in self._labels.values()):
            raise ValueError(
                f"table has a column of text with over {MAX_LABELS:,} labels. Leave it out."
            )
        self._table = WeightedRows.of(rows, _read_weights(weights, len(rows), "weights", "rows"))

    def to_frame(self) -> Any:
        """A pandas table of the distinct rows, with a last column for their `weight`."""
        import pandas as pd

        rows = self._table.rows
        named = bool(self._entries[0][0])
        layout = Layout.of_entries(self._entries) if named else Layout.unnamed("x", rows.shape[1])
        columns: dict[str, Any] = dict(zip(layout.names, rows.T, strict=True))
        for column, labels in self._labels.items():
            columns[layout.names[column]] = np.array(labels, object)[rows[:, column].astype(int)]
        frame = pd.DataFrame(columns)
        frame.insert(len(columns), "weight", self._table.weights, allow_duplicates=True)
        return frame

    def __repr__(self) -> str:
        return "<Samples: {:,} distinct rows of {} column(s)>".format(*self._table.rows.shape)


class Categorical:
    """Labels with no order among them, in x or in θ. f gets an array of the labels.

    Parameters
    ----------
    labels : sequence of str or numbers
    p : sequence or dict of float, optional
        Their probabilities, which are equal by default.

    Examples
    --------
    >>> import condquad as cq
    >>> sex = cq.Categorical(["female", "male"], p=[0.6, 0.4])
    >>> round(cq.integrate(lambda x: x == "male", sex, budget=16, rng=0).mean, 4)
    0.4
    """

    def __init__(self, labels: Iterable[Any], p: Any = None) -> None:
        if isinstance(labels, str | Mapping) or not isinstance(labels, Iterable):
            raise TypeError(f"labels is {labels!r}. Give a list of labels, and their chances as p.")
        given = [item.item() if isinstance(item, np.generic) else item for item in labels]
        given = [np.nan if is_integer_na(item) else item for item in given]
        if bad := [
            item for item in given if not isinstance(item, str | int | float) or item != item
        ]:
            raise TypeError(f"labels holds {bad[0]!r}. Use text or numbers, and look it up in f.")
        if twice := [item for item, count in Counter(given).items() if count > 1]:
            raise ValueError(f"labels holds {twice[0]!r} twice. Give each label once.")
        if not 0 < len(given) <= MAX_LABELS:
            raise ValueError(f"labels has {len(given):,} entries. Give from 1 to {MAX_LABELS:,}.")
        keys = list(p if isinstance(p, Mapping) else next(iter(axis_labels(p)), ()))
        if set(keys) == set(given) and len(keys) == len(given):
            listed = list(p.values() if isinstance(p, Mapping) else np.asarray(p))
            p = [listed[keys.index(label)] for label in given]
        elif isinstance(p, Mapping) or any(isinstance(key, str) for key in keys):
            raise ValueError(f"p is for {keys}, but the labels are {given}.")
        chances = _read_weights(p, len(given), "p", "labels")
        if p is not None and abs(chances.sum() - 1) > 1e-6:
            raise ValueError(f"p sums to {chances.sum():.7g}. Divide it by its sum.")
        self._labels = in_order(given)
        order = list(map(given.index, self._labels))
        possible = np.flatnonzero(chances[order])
        codes = possible[:, None].astype(float)
        self._table = WeightedRows(codes, chances[order][possible] / chances.sum())

    def __repr__(self) -> str:
        return f"Categorical({list(self._labels)})"


def _among(
    names: list[Any], matrix: Array, rows: tuple[Any, ...], columns: tuple[Any, ...]
) -> Array:
    """The correlations of these inputs. Rows without names are in the order of the columns."""
    named = [axis for axis in (rows, columns) if any(isinstance(label, str) for label in axis)]
    if not named:
        return matrix
    if not all(set(names) <= set(axis) for axis in named) or len(matrix) != matrix.shape[1]:
        raise ValueError(f"correlation must have the rows and columns {names}.")
    positions = ([axis.index(name) for name in names] for axis in (named[0], named[-1]))
    return matrix[np.ix_(*positions)]


class Copula:
    """SciPy marginals, joined by a Gaussian copula.

    Parameters
    ----------
    marginals : list or dict of scalar distributions
        f gets its inputs in the same form.
    correlation : (d, d) array or data frame, or one number for every pair
        That of the normal scores. A frame is matched to a dict of marginals by name.

    Examples
    --------
    >>> import condquad as cq
    >>> from scipy import stats
    >>> pair = cq.Copula([stats.uniform(), stats.uniform()], 0.5)
    >>> round(cq.integrate(lambda x: x.prod(axis=1), pair, budget=64, rng=0).mean, 2)
    0.29
    """

    def __init__(self, marginals: Any, correlation: Any) -> None:
        if not isinstance(marginals, Mapping | list | tuple) or not marginals:
            raise TypeError("marginals must be a list or dict of scalar SciPy distributions.")
        count = len(marginals)
        matrix, labels = read_labelled(correlation, "correlation")
        if isinstance(marginals, Mapping) and matrix.ndim == 2 and any(labels):
            matrix = _among(list(marginals), matrix, *labels)
        matrix = np.where(np.eye(count), 1, matrix) if not matrix.ndim else matrix
        if matrix.shape != (count, count) or not np.isfinite(matrix).all():
            raise ValueError(
                f"correlation has shape {matrix.shape}. Give {count} by {count} finite numbers."
            )
        if not (np.allclose(matrix, matrix.T) and np.allclose(np.diagonal(matrix), 1)):
            raise ValueError("correlation must be symmetric, with ones on its diagonal.")
        if (least := np.linalg.eigvalsh(matrix)[0]) < -1e-10:
            raise ValueError(
                f"correlation is not positive semi-definite: it has the eigenvalue {least:.3g}, so "
                "no inputs can be correlated in this way. Move it towards the identity."
            )
        self._marginals = marginals
        self._correlation = (matrix + matrix.T) / 2
        np.fill_diagonal(self._correlation, 1)

    def __repr__(self) -> str:
        return f"<Copula of {len(self._marginals)} marginals>"
