"""Repeated rows, which are no more evidence than one, unless they are true replicates."""

from dataclasses import replace

import numpy as np

from .._types import Array, Indices
from .data import Data

# With this many distinct rows, counts that share a factor are no accident (odds of 1 in 256).
_DISTINCT = 8
_AGREEMENTS = 3  # repeats that must agree before f counts as free of noise


def _distinct(*columns: Array) -> tuple[Indices, Indices, Indices]:
    """The first of each distinct row, each row's label, and each label's count."""
    rows = np.hstack([np.zeros((len(columns[0]), 1)), *columns]) + 0.0  # −0 becomes 0
    keys = np.ascontiguousarray(rows).view(f"V{8 * rows.shape[1]}").ravel()
    _, first, labels, counts = np.unique(keys, True, True, True)
    return first, labels, counts


def without_copies(runs: Data) -> Data:
    """One copy of a table that holds several."""
    _, labels, counts = _distinct(runs.theta, runs.x, runs.y)
    copies = np.gcd.reduce(counts)
    if copies == 1 or len(counts) < _DISTINCT:
        return runs
    order = np.argsort(labels, kind="stable")
    turn = np.arange(len(runs)) - np.repeat(np.cumsum(counts) - counts, counts)
    return runs.take(np.sort(order[turn < counts[labels[order]] // copies]))


def merged(runs: Data) -> Data:
    """One run for each input, if all its repeats agree.

    Without x the count is kept as a weight, since a chain repeats the draws that matter more.
    """
    first, labels, counts = _distinct(runs.theta, runs.x)
    if len(first) in (1, len(runs)) or (runs.y != runs.y[first][labels]).any():
        return runs
    order = np.argsort(first)
    weights = None if runs.x.size else counts[order] / counts.mean()
    return replace(runs.take(first[order]), weights=weights)


def is_exact(runs: Data) -> bool:
    """Whether x is discrete, so that repeats arise by themselves, and they show no noise."""
    if not (runs.x.size and runs.measure.discrete.all()):
        return False
    distinct = merged(runs)
    agreed = len(runs) - len(distinct) >= _AGREEMENTS
    return agreed and 2 * len(_distinct(distinct.theta)[0]) <= len(distinct)


def copied_rows(runs: Data) -> int:
    """How many rows copy others by more than chance, beside true replicates, chains aside."""
    rows = np.hstack([runs.theta, runs.x, runs.y])
    moved = runs.take(np.flatnonzero(np.r_[True, (rows[1:] != rows[:-1]).any(axis=1)]))
    first = _distinct(moved.theta, moved.x, moved.y)[0]
    if len(first) == len(moved):
        return 0
    distinct = moved.take(first)
    leaders, labels, _ = _distinct(distinct.theta, distinct.x)
    gaps = np.delete(distinct.y - distinct.y[leaders][labels], leaders, axis=0)
    if len(leaders) < _DISTINCT or len(gaps) < _DISTINCT:
        return 0
    # Results that can coincide by chance also recur at other inputs, or their gaps do.
    gaps = np.round(np.abs(gaps) / np.abs(gaps).max(), 9)
    unlike = all(len(_distinct(each)[0]) > 0.9 * len(each) for each in (distinct.y, gaps))
    return len(moved) - len(first) if unlike else 0
