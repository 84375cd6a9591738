"""Repeating a few stored runs, to tell a changed f from the same one with or without noise."""

from dataclasses import dataclass, field

import numpy as np

from .._arrays.layout import Layout
from .._emulators.data import MIN_RUNS
from .._errors import StoreError
from .._quadrature.fitting import regress
from .._text import wording
from .._types import Array, Indices, Mask
from .mixing import SOLVER_ERROR
from .results import conform
from .runner import Runner
from .simulator import Chunk, RunOutcome
from .store import RunTable, Store

_EXTREMES = 6
# Each of these is made twice more. The least p-value is then 3⁻⁸, well below the level.
_UNDER_NOISE = 8
_SIGNIFICANCE = 0.005
_PERMUTATIONS = 4000
# Outputs and runs, which bound the time.
_MOST_TESTED = 256
_MOST_FITTED = 256
# Rounding, as a share of a value. A value written with five digits or more may be rounded too.
_ROUNDING = 1e-9
_FEWEST_DIGITS = 5
_GROSS = 10  # times the widest gap between repeats: beyond Student's t on 8 pairs, by far


@dataclass(frozen=True)
class Replay:
    store: Store
    runner: Runner
    files: set[str] = field(default_factory=set)  # those that the repeats were seen to read

    def spot_check(self, first_id: int) -> list[str]:
        """Repeat one run with an id from `first_id`, for an f that looks unchanged, with a note.

        If the result differs, a second repeat tells noise from a change. `check` settles any doubt.
        """
        table = self.store.read("finished")
        # A chunk that awaits its own check may have mixed its runs.
        on_trial = np.isin(table.ids, (self.store.get("chunk_check") or {}).get("trial", []))
        if not len(eligible := np.flatnonzero((table.ids >= first_id) & ~on_trial)):
            return []
        # The middle of the distinct results is no floor or cap, which would hide a change.
        distinct = np.unique(table.y[eligible, _busiest(table)[0]], return_index=True)[1]
        rows = eligible[distinct[[len(distinct) // 2]]]
        note = f"Run {table.ids[rows[0]]} was repeated, outside the budget, to check f. It agrees"
        first = self._repeat(table, rows, may_fail=True)
        if _are_equal(table.y[rows], first, table).all():
            return [f"{note}."]
        if np.isfinite(first).all():
            together = self._may_be_by_company(table, rows, first)
            company = np.r_[rows, (rows + 1) % len(table.ids)] if together else rows
            gap = np.abs(first - self._repeat(table, company, together, may_fail=True)[:1])[0]
            change = np.abs(first - table.y[rows])
            change[_are_equal(table.y[rows], first, table)] = 0
            varies = gap > _ROUNDING * np.abs(first[0])
            if varies[change[0] > 0].all() and not _is_gross(table, rows, change, gap):
                return [f"{note} within the noise, which a second repeat showed."]
        return [f"A stored run was repeated to check f, and differed. {self.check()}"]

    def check(self) -> str:
        """A sentence on the agreement. If there is none, StoreError is raised."""
        table = self.store.read("finished")
        rows = _extremes(table)
        first = self._repeat(table, rows)
        failed = np.isnan(first).any(axis=1)
        rows = rows[~failed]
        first = first[~failed]
        if _are_equal(table.y[rows], first, table).all():
            return f"{len(rows)} of them were repeated and agree, so they are kept."
        together = self._may_be_by_company(table, rows, first)
        second = self._repeat(table, rows, together)
        if _are_equal(first, second, table).all():
            raise self._refusal(table, rows, first, np.abs(first - table.y[rows]))
        # An extreme result is partly luck, and would regress to the mean. These are picked blindly.
        blind = np.random.default_rng(0).permutation(len(table.ids))[:_UNDER_NOISE]
        fresh = np.setdiff1d(blind, rows)
        rows = np.r_[rows, fresh]
        first = np.vstack([first, self._repeat(table, fresh)])
        second = np.vstack([second, self._repeat(table, fresh, together)])
        made = np.isfinite(first + second).all(axis=1)
        rows, triples = rows[made], np.array([table.y[rows], first, second])[:, made]
        change = np.abs(triples[0] - triples[1:].mean(axis=0))
        change[_are_equal(triples[0], triples[1], table)] = 0
        gaps = np.abs(triples[1] - triples[2])
        if _is_gross(table, rows, change, gaps.max(axis=0)):
            raise self._refusal(table, rows, triples[1], change)
        if _p_value(triples[:, np.isin(rows, blind)][..., change.any(axis=0)]) < _SIGNIFICANCE:
            raise self._refusal(table, rows, triples[1], change)
        return (
            f"{len(rows)} of them were repeated and agree within the noise, so they are kept. A "
            "change no larger than the noise of one run would not show."
        )

    def _may_be_by_company(self, table: RunTable, rows: Indices, repeats: Array) -> bool:
        """A solver that steps all the runs of a chunk together errs slightly by their company."""
        slight = np.abs(repeats - table.y[rows]) <= SOLVER_ERROR * np.ptp(table.y, axis=0)
        return self.runner.vectorized and bool(slight.all())

    def _repeat(
        self, table: RunTable, rows: Indices, together: bool = False, may_fail: bool = False
    ) -> Array:
        """The results of repeating these rows, (rows, k), with NaN for a run that fails now.

        Most must finish, unless `may_fail`.
        """
        if not len(rows):
            return table.y[rows]
        chunk = Chunk(table.ids[rows].tolist(), table.x[rows], table.theta[rows])
        chunks = [chunk] if together else chunk.split(len(rows))
        outcomes = self.runner.evaluate(chunks)
        self.files.update(*(outcome.files for outcome in outcomes))
        y = np.vstack([self._values(*pair) for pair in zip(chunks, outcomes, strict=True)])
        y[~np.isfinite(y).all(axis=1)] = np.nan
        if np.isnan(y[:, 0]).mean() > 0.5 and not may_fail:
            why = next((each.failure for each in outcomes if each.failure), "it gives no number")
            raise self._error(f"f now fails on runs that it finished before ({why})")
        return y

    def _values(self, chunk: Chunk, outcome: RunOutcome) -> Array:
        known = self.store.layout("y")
        if outcome.results is None or not np.isfinite(outcome.results[0]).any():
            return np.full((len(chunk.ids), known.dim), np.nan)
        try:
            return conform(*outcome.results, known, "f now").copy()
        except ValueError as error:
            raise self._error(str(error).partition(". Every")[0]) from None

    def _refusal(self, table: RunTable, rows: Indices, new: Array, change: Array) -> StoreError:
        relative = change / np.maximum(np.ptp(table.y, axis=0), np.finfo(float).eps * change.max())
        row, column = np.unravel_index(relative.argmax(), change.shape)
        outputs = self.store.layout("y")
        name = f" for {outputs.names[column]!r}" if outputs.dim > 1 else ""
        before = table.y[rows[row], column]
        now = new[row, column]
        return self._error(
            f"run {table.ids[rows[row]]} gave {before:.10g}{name}, and now gives {now:.10g}"
        )

    def _error(self, cause: str) -> StoreError:
        option = wording("same_f=True", "run --same-f")
        return StoreError(
            f"Cannot use {self.store.name}: its runs were made by another f, as {cause}. Nothing "
            "was changed. To start afresh, give another store or delete this one. If the stored "
            f"runs still hold for this f, carry them over with {option}."
        )


def _busiest(table: RunTable) -> Indices:
    """The two outputs that vary in the most runs."""
    return np.argsort(-(table.y != table.y[0]).sum(axis=0), kind="stable")[:2]


def _extremes(table: RunTable) -> Indices:
    """A middling run, and those with the least and greatest results and inputs."""
    columns = np.hstack([table.y[:, _busiest(table)], table.theta, table.x])
    ends = np.c_[columns.argmin(axis=0), columns.argmax(axis=0)].ravel()
    rows = list(dict.fromkeys(ends.tolist()))[:_EXTREMES]
    return np.unique([*rows, np.argsort(columns[:, 0])[len(columns) // 2]])


def _are_equal(stored: Array, new: Array, table: RunTable) -> Mask:
    """Whether results agree but for rounding, in arithmetic or in a file that held them."""
    typical = np.median(np.abs(table.y[:_MOST_FITTED]), axis=0)
    equal = np.abs(stored - new) <= _ROUNDING * np.maximum(np.abs(stored), typical)
    close = np.abs(stored - new) <= 10.0 ** (1 - _FEWEST_DIGITS) * np.abs(stored)
    for index in map(tuple, np.argwhere(close & ~equal)):
        roundings = (float(f"{new[index]:.{digits}g}") for digits in range(_FEWEST_DIGITS, 10))
        equal[index] = stored[index] in roundings
    return np.asarray(equal)


def _is_gross(table: RunTable, rows: Indices, change: Array, widest_gap: Array) -> bool:
    """Whether one run moved by far more than noise, and is no outlier among the stored runs."""
    excess = change.max(axis=0) - _GROSS * widest_gap
    fitted = np.union1d(rows, np.arange(min(len(table.ids), _MOST_FITTED)))
    inputs = np.hstack([table.theta, table.x])[fitted]
    relative = excess / np.maximum(np.ptp(table.y, axis=0), np.finfo(float).tiny ** 0.25)
    if excess[column := relative.argmax()] <= 0 or len(fitted) < MIN_RUNS:
        return bool(excess[column] > 0)
    fit = regress(inputs, table.y[fitted][:, [column]], Layout.unnamed("y", None))
    return bool(excess[column] > 2 * np.abs(fit.left_out_errors() * fit.terms.scale).max())


def _p_value(triples: Array) -> float:
    """A permutation test that each stored result is exchangeable with its two repeats.

    `triples` is (3, runs, k), with the stored ones first. The statistic is the largest, over
    outputs, of their standardised shift and spread, so it is exact under any noise.
    """
    triples = triples[..., :: triples.shape[2] // _MOST_TESTED + 1]
    offsets = triples - triples.mean(axis=0)
    size = np.hypot.reduce(offsets, axis=0) / np.sqrt(3)
    varies = np.ptp(triples, axis=0) > 0
    scores = np.divide(offsets, size, out=np.zeros_like(offsets), where=varies)
    # Over the three orders, both terms have mean 0 and variance 1.
    terms = np.concatenate([scores, -scores, np.sqrt(2) * (scores**2 - varies)], axis=2)
    picks = np.random.default_rng(0).integers(3, size=(_PERMUTATIONS, triples.shape[1]))
    picks[0] = 0
    sums = np.einsum("prt,trk->pk", np.eye(3)[picks], terms, optimize=True)
    statistics = sums.max(axis=1, initial=0)
    return float(np.mean(statistics >= statistics[0] - 1e-9))
