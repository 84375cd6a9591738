"""A sparse polynomial trend: its basis, the choice of its terms, and its integrals.

With a flat prior on the coefficients the quadrature is exact on the trend (Bayes–Sard).
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, cached_property
from itertools import combinations_with_replacement, compress, product
from math import comb
from typing import TypeAlias

import numpy as np

from .._kernels.means import Integrals
from .._types import Array, Indices, Mask

Term: TypeAlias = tuple[int, ...]  # a degree for each axis

_MAX_DEGREE = 20  # its means go through monomials, which costs that term eight digits
_UNBOUNDED_DEGREE = 12  # along an axis with tails, where higher powers run away beyond the runs
_MOST_TERMS = 200
_FIRST_OFFER = 1600  # terms of low degree on offer at the start; neighbours of picks join them
_DENSE = 130  # terms whose least squares cost less than the search
_PATIENCE = 12  # picks without a gain before the search ends
_EXACT = 1e-12  # a residual this far below the spread of f is rounding error


class Basis:
    """For each axis, polynomials that are orthonormal over the runs."""

    def __init__(self, points: Array, complete: Mask, bounded: Mask) -> None:
        """Build the polynomials by Stieltjes' recurrence.

        Along `complete` axes every possible value has been run.
        """
        dim = points.shape[1]
        self._shifts, self._norms = np.zeros((2, _MAX_DEGREE + 1, dim))
        self.highest = np.zeros(dim, np.intp)
        before = 0 * points
        current = 0 * points + 1
        for k in range(_MAX_DEGREE):
            self._shifts[k] = (points * current**2).mean(axis=0)
            following = (points - self._shifts[k]) * current - self._norms[k] * before
            norm = np.sqrt((following**2).mean(axis=0))
            self.highest += (alive := (self.highest == k) & (norm > 1e-5))
            self._norms[k + 1] = np.where(alive, norm, 1)
            before = current
            current = alive * following / self._norms[k + 1]
        self.highest[~bounded] = np.minimum(self.highest[~bounded], _UNBOUNDED_DEGREE)
        # A polynomial through all of a few values says nothing of any other, so some are spare.
        distinct = np.array([len(np.unique(column.round(6))) for column in points.T])
        self.highest = np.minimum(
            self.highest, np.where(complete, distinct, 2 * (distinct - 1) // 3)
        )

    def table(self, points: Array, degree: int = _MAX_DEGREE) -> Array:
        """Every polynomial up to `degree`, on each axis, at n points: (degree + 1, d, n)."""
        axes = np.ascontiguousarray(points.T)
        shifts, norms = self._shifts[..., None], self._norms[..., None]
        rows = np.zeros((degree + 2, *axes.shape))
        rows[1] = 1
        for k in range(min(degree, self.highest.max(initial=0))):
            following = (axes - shifts[k]) * rows[k + 1] - norms[k] * rows[k]
            np.divide(following, norms[k + 1], out=rows[k + 2], where=k < self.highest[:, None])
        return rows[1:]

    @cached_property
    def coefficients(self) -> Array:
        """The polynomials' coefficients, (degree, power, d)."""
        rows = np.zeros((_MAX_DEGREE + 2, _MAX_DEGREE + 1, len(self.highest)))
        rows[1, 0] = 1
        for k in range(_MAX_DEGREE):
            raised = np.roll(rows[k + 1], 1, axis=0) - self._shifts[k] * rows[k + 1]
            rows[k + 2] = (raised - self._norms[k] * rows[k]) / self._norms[k + 1]
        return rows[1:]


def _evaluate(table: Array, terms: Indices) -> Array:
    """The terms (q, d) at n points, (q, n)."""
    values = np.ones((len(terms), table.shape[2]))
    rows = np.arange(len(terms))
    # A term has few factors, so each pass takes the next factor of every term.
    factors = np.argsort(terms == 0, axis=1, kind="stable")
    for axes in factors.T[: np.count_nonzero(terms, axis=1).max(initial=0)]:
        values *= table[terms[rows, axes], axes]
    return values


@dataclass(frozen=True)
class Trend:
    """A constant, then `terms`."""

    basis: Basis | None
    terms: tuple[Term, ...] = ()

    def __call__(self, points: Array) -> Array:
        """The q regressors at n points, (q, n)."""
        if not self.basis:
            return np.ones((1, len(points)))
        terms = np.array([[0] * points.shape[1], *self.terms])
        return _evaluate(self.basis.table(points, terms.max()), terms)

    def factor(self, axes: Indices, values: Array) -> Array:
        """Each term's factors along these axes alone, (q, n)."""
        if not self.basis:
            return np.ones((1, len(values)))
        terms = np.array([[0] * len(self.terms[0]), *self.terms])
        points = np.zeros((len(values), terms.shape[1]))
        points[:, axes] = values
        terms *= np.isin(np.arange(terms.shape[1]), axes)
        return _evaluate(self.basis.table(points, terms.max()), terms)

    @cached_property
    def _as_monomials(self) -> tuple[list[Term], Array]:
        assert self.basis is not None
        shares: dict[Term, Array] = {}
        for row, term in enumerate([(0,) * len(self.terms[0]), *self.terms]):
            for powers in product(*(range(degree + 1) for degree in term)):
                share = self.basis.coefficients[term, powers, np.arange(len(term))].prod()
                shares.setdefault(powers, np.zeros(len(self.terms) + 1))[row] = share
        return list(shares), np.transpose(list(shares.values()))

    def means(self, integrals: Integrals) -> Array:
        """The m integrals of the q regressors, (q, m)."""
        if not self.basis:
            return np.ones((1, integrals.count)) * integrals.mass
        monomials, shares = self._as_monomials
        return shares @ integrals.moments(monomials)

    def moment_errors(self, integrals: Integrals) -> Array:
        """About how far `means` may be out, (q, m), where a quadrature rule gave a moment."""
        monomials, shares = self._as_monomials
        return np.asarray(np.abs(shares) @ integrals.moment_errors(monomials))


CONSTANT = Trend(None)


@dataclass(frozen=True)
class Selection:
    terms: tuple[Term, ...]
    error: float  # the root mean square error to be expected on new runs
    exact: bool


def select_terms(basis: Basis, points: Array, y: Array, most: int = _MOST_TERMS) -> Selection:
    """Forward selection by orthogonal least squares, ended where the expected error is least."""
    (n, dim) = points.shape
    table = basis.table(points)
    limit = min(most, _MOST_TERMS, 2 * n // 3, n - 6)
    first = _low_degrees(dim)[(_low_degrees(dim) <= basis.highest).all(axis=1)]
    offered: list[Term] = list(map(tuple, first.tolist()))
    known = set(offered)
    chosen = list[Term]()
    if limit < 1 or not offered:
        return Selection((), np.inf, False)
    # Greedy picks can miss a dense polynomial of low degree, which is cheap to try whole.
    for degree in (4, 3, 2, 1):
        if len(dense := first[first.sum(axis=1) <= degree]) <= min(n - 8, _DENSE):
            if needed := _needed(table, list(map(tuple, dense.tolist())), y):
                return Selection(needed, 0.0, True)
            break
    columns = np.empty((len(offered) + 2 * dim * limit, n))
    columns[: len(offered)] = _evaluate(table, first)
    directions = np.full((limit + 1, n), n**-0.5)
    full = np.einsum("pn,pn->p", *[columns[: len(offered)]] * 2)
    left = full - (columns[: len(offered)] @ directions[0]) ** 2
    residual = y - y.mean(axis=0)
    errors = [float(y.std(axis=0).mean())]
    leverage = np.full(n, 1 / n)
    progress = errors.copy()
    pulls = columns[: len(offered)] @ residual
    summed_at = errors[0]
    for k in range(1, limit + 1):
        gains = np.where(left > 1e-8 * full, (pulls**2).sum(axis=1) / np.maximum(left, 1e-300), -1)
        if gains[pick := int(gains.argmax())] <= 0:
            break
        direction = columns[pick].copy()
        for _ in range(2):  # the second pass restores orthogonality
            direction -= (directions[:k] @ direction) @ directions[:k]
        directions[k] = direction / np.linalg.norm(direction)
        along = columns[: len(offered)] @ directions[k]
        taken = directions[k] @ residual
        residual -= np.outer(directions[k], taken)
        pulls -= np.outer(along, taken)
        left -= along**2
        chosen.append(offered[pick])
        size = float(np.sqrt(np.mean(residual**2)))
        if size < _EXACT * errors[0]:
            if needed := _needed(table, chosen, y):
                return Selection(needed, size, True)
            break
        if size < 1e-3 * summed_at:  # before the updates' rounding counts
            pulls = columns[: len(offered)] @ residual
            summed_at = size
        # Picking the best of P terms removes about 2·log(P/k) times what one at random would.
        leverage += directions[k] ** 2
        left_out = np.sqrt(np.mean((residual.T / np.maximum(1 - leverage, 1e-3)) ** 2))
        selection_bias = k / (n - k) * max(np.log(len(offered) / k) - 1, 0) / 2
        checked = leverage.max() < 1 - 1e-5  # no term rests on a single run
        errors.append(float(left_out * np.exp(selection_bias)) if checked else np.inf)
        progress.append(
            size * np.exp(selection_bias + k / (n - k))
        )  # leverage aside, which later terms mend
        if len(progress) - np.argmin(progress) > _PATIENCE + k // 4:
            break
        fresh = [t for t in _neighbours(chosen[-1], basis.highest) if t not in known]
        if fresh := fresh[: len(columns) - len(offered)]:
            new = columns[len(offered) : len(offered) + len(fresh)]
            new[:] = _evaluate(table, np.array(fresh))
            squares = (new**2).sum(axis=1)
            full = np.append(full, squares)
            pulls = np.vstack([pulls, new @ residual])
            left = np.append(left, squares - ((new @ directions[: k + 1].T) ** 2).sum(axis=1))
            known.update(fresh)
            offered += fresh
    # More terms than half the distinct results fit the runs far better than they fit f.
    errors = errors[: len(np.unique(y, axis=0)) // 2 + 1]
    return Selection(tuple(chosen[: np.argmin(errors)]), min(errors), False)


def _needed(table: Array, terms: list[Term], y: Array) -> tuple[Term, ...]:
    """An exact fit without the terms that were picked on the way and have no part in it.

    There is none if the fit is not exact, or a term rests on a single run.
    """
    values = np.vstack([np.ones(len(y)), _evaluate(table, np.array(terms))])
    slopes, _, rank, _ = np.linalg.lstsq(values.T, y)
    if rank < len(values) or (y - values.T @ slopes).std() > _EXACT * y.std():
        return ()
    sizes = np.abs(slopes[1:]).max(axis=1)
    kept = np.r_[True, sizes > 3e-13 * y.std()]
    leverage = (np.linalg.qr(values[kept].T)[0] ** 2).sum(axis=1)
    return tuple(compress(terms, kept[1:])) if leverage.max() < 1 - 1e-5 else ()


@cache
def _low_degrees(dim: int) -> Indices:
    """All terms up to the total degree that the first offer affords, and each axis's cube."""
    most = max(d for d in range(1, 7) if d == 1 or comb(dim + d, d) <= _FIRST_OFFER)
    terms = []
    for degree in range(1, max(most, 3) + 1):
        alone = [(axis,) * degree for axis in range(dim)]
        for axes in alone if degree > most else combinations_with_replacement(range(dim), degree):
            terms.append(np.bincount(axes, minlength=dim))
    return np.array(terms)


def _neighbours(term: Term, highest: Indices) -> Iterator[Term]:
    """One degree up or down along each axis, and two up, which keeps a symmetry."""
    total = sum(term)
    for axis, (degree, most) in enumerate(zip(term, highest.tolist(), strict=True)):
        for step in (1, 2, -1) if degree else (1,):
            if 0 < total + step <= _MAX_DEGREE + 2 and degree + step <= most:
                yield (*term[:axis], degree + step, *term[axis + 1 :])
