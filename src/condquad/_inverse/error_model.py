"""The errors of observation along a curve: serial, proportional, and a smooth misfit of the model.

Their covariance is s² D (R + m² K) D, where D = (1 − b) + b·|f| / mean |f| is diagonal, R is that
of an AR(1) process with correlation ρ (Schoups and Vrugt, 2010), and K is a squared exponential
(Kennedy and O'Hagan, 2001). R has a bidiagonal inverse root and K a low rank, so time is linear
in the observations.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy import linalg, sparse

from .._types import Array
from .records import Matched, Record


class ErrorForm(NamedTuple):
    """The parameters of one record. By default its errors are white."""

    correlation: float = 0.0  # ρ, between neighbours
    proportion: float = 0.0  # b
    misfit: float = 0.0  # m
    length: float = 1.0  # of K, as a share of the observed span
    scale: float = 1.0  # s, in units of the given noise or else of the observations' range


def base_stds(data: Matched, record: Record) -> Array:
    """The unit of `scale`, for each row of the record."""
    if data.noise is not None:
        return np.asarray(data.noise[record.rows])
    values = data.values[record.rows]
    return np.full(len(values), np.ptp(values) or np.abs(values).max() or 1.0)


def growth(values: Array, observed_at: Array, proportion: float) -> Array:
    """D at these values of f, where those at the observations are `observed_at`."""
    return np.asarray(
        1 - proportion + proportion * np.abs(values) / (np.abs(observed_at).mean() or 1)
    )


def decorrelator(record: Record, correlation: float) -> Any:
    """W, with W R Wᵀ = I, for the record's rows: sparse and lower triangular."""
    count = len(record.rows)
    if record.covariance is not None:
        stds = np.sqrt(np.diag(record.covariance))
        root = linalg.cholesky(record.covariance / np.outer(stds, stds), lower=True)
        return sparse.csr_array(linalg.solve_triangular(root, np.eye(count), lower=True))
    if record.positions is None or not correlation:
        return sparse.eye_array(count, format="csr")
    steps = np.diff(record.positions[record.at])
    # A step that does not go forward starts the next replicate.
    links = np.where(steps > 0, correlation ** np.maximum(steps, 1e-3), 0)
    gains = 1 / np.sqrt(1 - np.r_[0, links] ** 2)
    return sparse.diags_array([gains, -links * gains[1:]], offsets=[0, -1], format="csr")


def smooth_basis(record: Record, length: float) -> Array:
    """Φ, (bumps, outputs), with ΦᵀΦ = K over the observed span. It fades to 0 beyond."""
    assert record.positions is not None
    observed = record.positions[record.at]
    width = length * np.ptp(observed)
    centres = np.arange(observed.min() - 1.6 * width, observed.max() + 2 * width, 0.8 * width)
    bumps = np.exp(-(((record.positions - centres[:, None]) / width) ** 2))
    return np.asarray(bumps * np.sqrt(0.8 / np.sqrt(np.pi / 2)))


@dataclass(frozen=True)
class ErrorModel:
    """One form for each record. `fitted`, (k,), is f at the observations, in the posterior."""

    data: Matched
    forms: Sequence[ErrorForm]
    fitted: Array

    @classmethod
    def white(cls, data: Matched) -> "ErrorModel":
        return cls(data, [ErrorForm()] * len(data.records), data.values)

    @cached_property
    def is_white(self) -> bool:
        """Whether the errors are independent, apart from the misfit."""
        is_given = any(record.covariance is not None for record in self.data.records)
        return not (is_given or any(form.correlation for form in self.forms))

    @cached_property
    def stds(self) -> Array:
        """s·D, (k,), in the observations' units."""
        stds = np.empty(len(self.fitted))
        for record, form in zip(self.data.records, self.forms, strict=True):
            fitted = self.fitted[record.rows]
            shape = growth(fitted, fitted, form.proportion)
            stds[record.rows] = form.scale * base_stds(self.data, record) * shape
        return stds

    @cached_property
    def decorrelator(self) -> Any:
        """The whitening matrix, (k, k), for errors that are divided by their `stds`."""
        records = self.data.records
        pairs = zip(records, self.forms, strict=True)
        blocks = [decorrelator(record, form.correlation) for record, form in pairs]
        order = np.argsort(np.concatenate([record.rows for record in records]))
        whole = sparse.csr_array(sparse.block_diag(blocks))[order][:, order]
        return whole.toarray() if whole.nnz > 16 * len(order) else whole

    @cached_property
    def misfit(self) -> Array:
        """A factor, (r, k), of the covariance of the smooth part."""
        factors = [np.empty((0, len(self.fitted)))]
        for record, form in zip(self.data.records, self.forms, strict=True):
            if form.misfit:
                basis = form.misfit * smooth_basis(record, form.length)[:, record.at]
                factors.append(np.zeros((len(basis), len(self.fitted))))
                factors[-1][:, record.rows] = basis * self.stds[record.rows]
        return np.vstack(factors)
