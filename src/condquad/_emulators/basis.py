"""Curves and fields, as a few coefficients on a basis that is learned from the runs.

Integration is linear, so it acts on the coefficients (Higdon and others, 2008).
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from .._types import Array, Indices
from .data import Data

_FEWEST_IN_CURVE = 24  # fewer values cost little more when they are modelled as they are
MOST_APART = 1000  # sorting outputs into sets is quadratic in their number
_MOST_CURVES = 4  # in one array, since each costs several searches
# The least correlation, and the largest ratio of spreads.
_LEAST_CORRELATION = 0.9
_MOST_SPREAD_RATIO = 10.0
# An interval costs the square of the terms for each value, so a long curve gets fewer.
_MOST_TERMS = 256
_MOST_IF_LONG = 64
_BASIS_RUNS = 1024  # the runs that choose a basis
_LAST_TERMS = 8  # the last terms, whose integrals show how large those left out may be


@dataclass(frozen=True)
class CurveBasis:
    """The principal components of one curve, as loadings of its outputs on some terms."""

    columns: Indices  # its outputs
    terms: Indices  # those that hold its coefficients, then one for what they leave out
    loadings: Array  # (terms, columns), in standardised units
    sizes: Array  # of each coefficient, in one unit for the whole curve

    @property
    def last_terms(self) -> Indices:
        return self.terms[:-1][-_LAST_TERMS:]


def learn_basis(runs: Data, columns: Indices, scale: Array) -> tuple[Array, Array, Array]:
    """Principal components of centred outputs: loadings, sizes, and coefficients at unit spread."""
    # One unit for the whole curve, so that its faint ends do not choose the basis.
    weights = np.maximum(scale[columns] / scale[columns].max(), 1e-100)
    y = runs.y[:, columns]
    y *= weights
    some = y if len(y) <= _BASIS_RUNS else y[runs.shuffle[:_BASIS_RUNS]]
    values, vectors = np.linalg.eigh(some @ some.T)
    most = _MOST_TERMS if len(columns) <= MOST_APART else _MOST_IF_LONG
    terms = min(int((values > 1e-14 * values[-1]).sum()), most, len(columns) - 1)
    directions = np.linalg.qr(some.T @ vectors[:, ::-1][:, :terms])[0].T
    # A sign that does not turn with rounding, as the search is not quite symmetric in it.
    directions *= np.sign(directions[np.arange(terms), np.abs(directions).argmax(axis=1)])[:, None]
    coefficients = y @ directions.T
    y -= coefficients @ directions
    spread = coefficients.std(axis=0)
    rest = np.sqrt(np.einsum("nk,nk->k", y, y) / len(y))
    loadings = np.vstack([spread[:, None] * directions, rest]) / weights
    return loadings, spread, coefficients / spread


def find_curves(
    y: Array, scale: Array, shape: tuple[int, ...], least: int = 0, pooled: bool = False
) -> list[Indices]:
    """Each large set of neighbouring columns that move together, within one array.

    The rest stay apart, so that a column which is no part of a curve is not spoiled by one. If
    `pooled`, a long array is one curve whatever its neighbours do.
    """
    varying = scale > 0
    least = max(least, _FEWEST_IN_CURVE)
    if varying.sum() <= least:
        return []
    if pooled:
        return [np.flatnonzero(varying)]
    index = np.arange(len(scale)).reshape(shape)
    some = y[:: len(y) // 64 + 1]
    links = []
    some = some - some.mean(axis=0)
    some /= np.linalg.norm(some, axis=0) + np.finfo(float).tiny
    for axis in range(len(shape)):
        a, b = (np.delete(index, end, axis).ravel() for end in (0, -1))
        alike = np.einsum("nk,nk->k", some[:, a], some[:, b]) > _LEAST_CORRELATION
        alike &= np.maximum(scale[a], scale[b]) / _MOST_SPREAD_RATIO < np.minimum(
            scale[a], scale[b]
        )
        links.append([a[alike], b[alike]])
    a, b = np.hstack(links)
    graph = sparse.coo_matrix((np.ones(len(a)), (a, b)), shape=(len(scale),) * 2)
    labels = connected_components(graph, directed=False)[1]
    sizes = np.bincount(labels)
    long = np.flatnonzero(sizes > least)
    joined = sizes[labels] > least
    curves = [np.flatnonzero(labels == label) for label in long[: _MOST_CURVES + 1]]
    if len(curves) > _MOST_CURVES:
        curves = [np.flatnonzero(joined)]
    rest = np.flatnonzero(varying & ~joined)
    return [*curves, rest] if len(rest) > MOST_APART else curves
