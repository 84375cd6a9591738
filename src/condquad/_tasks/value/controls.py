"""Taking out of a table's outcomes the noise that its other columns explain.

A sparse polynomial in all columns is fitted once. Where a term has a factor in columns that are
independent of what is learned, that factor's deviation from its mean is pure noise.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import special, stats
from scipy.sparse.csgraph import connected_components

from ..._emulators.trend import Basis, Trend, select_terms
from ..._threads import one_thread
from ..._types import Array, Indices, Mask

# Which keep a search under a second.
_SEARCHED_ROWS = 2048
_SEARCHED_COLUMNS = 100
_TERMS = 48
_SEARCHED_OUTPUTS = 8
_TESTED_ROWS = 20_000
MOST_ROWS = 250_000  # beyond which the terms fill the memory, and noise hardly matters


def rank_curves(table: Array, degree: int) -> Array:
    """Legendre polynomials of each column's ranks, standardised: (n, d, degree)."""
    ranks = 2 * stats.rankdata(table, axis=0) / (len(table) + 1) - 1
    curves = np.polynomial.legendre.legvander(ranks, degree)[..., 1:]
    spread = curves.std(axis=0)
    return np.asarray((curves - curves.mean(axis=0)) / np.where(spread > 1e-9, spread, np.inf))


def association(first: Array, second: Array) -> Array:
    """The largest z-score between the curves of each pair of columns."""
    scores = np.tensordot(first, second, (0, 0)) / np.sqrt(len(first))
    return np.asarray(np.abs(scores).max(axis=(1, 3)))


def beyond_chance(tests: int, risk: float) -> float:
    return float(-special.ndtri(risk / 2 / tests))


def _follow_jointly(known: Array, curves: Array) -> Mask:
    """Whether each column's `curves` follow some blend of known columns, such as a difference."""
    count = len(known)
    features = np.hstack([_standardised(known), rank_curves(known, 3).reshape(count, -1)])
    directions, sizes, _ = np.linalg.svd(features, full_matrices=False)
    directions = directions[:, sizes > 1e-9 * sizes[0]]
    scores = (np.tensordot(directions, curves, (0, 0)) ** 2).sum(axis=0).max(axis=1)
    return np.asarray(scores > special.chdtri(directions.shape[1], 0.002 / curves[0].size))


@dataclass(frozen=True)
class Noise:
    """Σ slopes × kept × loose. The factors are (terms, n), and `loose` is centred."""

    slopes: Array  # (terms, m)
    kept: Array
    loose: Array

    @cached_property
    def values(self) -> Array:
        return np.asarray((self.kept * self.loose).T @ self.slopes)

    def influence(self, loadings: Array, chosen: Array) -> Array:
        """Each row's pull on a gain, (prices, n), by way of the means of the loose factors."""
        shares = np.tensordot(chosen, self.kept, (2, 1)) / chosen.shape[2]
        return np.asarray((shares * (loadings @ self.slopes.T)).sum(axis=1) @ self.loose)


class Controls:
    """Control variates, from a sparse polynomial in a table's columns."""

    @one_thread()
    def __init__(self, x: Array, y: Array) -> None:
        self._y = y
        self._terms = np.empty((0, 0), np.intp)
        rows = np.random.default_rng(0).permutation(len(y))
        self._tested = rows[:_TESTED_ROWS]
        rows = rows[:_SEARCHED_ROWS]
        self._columns = np.flatnonzero(np.ptp(x[rows], axis=0))
        self._several = len(self._columns) > 1
        self.explained = np.broadcast_to(y.mean(axis=0), y.shape)
        x = x[:, self._columns]
        outputs = y[rows][:, np.ptp(y[rows], axis=0) > 0]
        if not x.size or not outputs.size or len(y) > MOST_ROWS:
            return
        if x.shape[1] > _SEARCHED_COLUMNS:
            strength = association(rank_curves(x[rows], 2), rank_curves(outputs, 2)).max(axis=1)
            strongest = np.argsort(-strength)[:_SEARCHED_COLUMNS]
            self._columns = self._columns[strongest]
            x = x[:, strongest]
        points = _standardised(x)
        outputs = _standardised(outputs)
        basis = _basis(points[rows])
        most = min(_TERMS, len(rows) // 16)
        sets = np.array_split(outputs, min(outputs.shape[1], _SEARCHED_OUTPUTS), axis=1)
        terms = {
            term
            for column in sets
            for term in select_terms(basis, points[rows], column, most).terms
        }
        if not terms:
            return
        used = np.any(list(terms), axis=0)
        self._terms = np.array(sorted(terms))[:, used]
        self._columns = self._columns[used]
        self._points = points[:, used]
        self._basis = _basis(points[rows][:, used])
        values = self._values(self._terms)
        centred = values.T - values.mean(axis=1)
        self._slopes = np.linalg.lstsq(centred, y - y.mean(axis=0))[0]
        self.explained = self.explained + centred @ self._slopes
        self._curves = rank_curves(self._points[self._tested], 2)
        scores = association(self._curves, self._curves)
        self._family = connected_components(scores > beyond_chance(2 * scores.size, 0.01))[1]

    def _values(self, terms: Indices) -> Array:
        return Trend(self._basis, tuple(map(tuple, terms.tolist())))(self._points)[1:]

    @one_thread()
    def noise(self, known: Array, reads: Callable[[Indices], bool] | None = None) -> Noise:
        """The part of y that has a mean of zero whatever these values are.

        `reads` says whether they were made from some columns, however faintly that shows.
        """
        y = self._y
        rows = self._tested
        if self._terms.size and self._several:
            curves = rank_curves(known[rows], 3)
            scores = association(curves, self._curves).max(axis=0)
            related = scores > beyond_chance(6 * len(scores) * known.shape[1], 0.01)
            if known.shape[1] > 1:
                related |= _follow_jointly(known[rows], self._curves)
            held = np.isin(self._family, self._family[related])
            for family in np.unique(self._family[~held]):
                members = self._family == family
                held[members] = bool(reads and reads(self._columns[members]))
            kept = self._values(self._terms * held)
            loose = self._values(self._terms * ~held)
            noise = Noise(self._slopes, kept, loose - loose.mean(axis=1, keepdims=True))
            # Columns may depend on each other too weakly, or too subtly, for the test of pairs.
            products = curves.reshape(len(rows), -1, 1) * _standardised(noise.values)[rows, None]
            limit = beyond_chance(products[0].size, 0.002) * np.sqrt((products**2).sum(axis=0))
            if (np.abs(products.sum(axis=0)) <= limit).all():
                spreads = (
                    np.hypot.reduce(v - y.mean(axis=0), axis=0) for v in (y - noise.values, y)
                )
                return Noise(self._slopes * np.less(*spreads), noise.kept, noise.loose)
        return Noise(y[:0], *np.empty((2, 0, len(y))))


def _standardised(table: Array) -> Array:
    spans = np.ptp(table, axis=0)
    offsets = (table - table.mean(axis=0)) / np.where(spans > 0, spans, np.inf)
    return np.asarray(offsets / np.where(spans > 0, offsets.std(axis=0), 1))


def _basis(points: Array) -> Basis:
    """A column with a few values is taken to show all that it has."""
    few = np.array([len(np.unique(column)) <= 8 for column in points.T])
    return Basis(points, few, np.zeros(len(few), bool))
