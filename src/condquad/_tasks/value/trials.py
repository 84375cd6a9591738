"""A user's simulated trial: its sizes, its summaries, and the choices that they lead to."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import special, stats

from ..._arguments import read_rng
from ..._arrays.columns import Columns
from ..._arrays.containers import frame_columns
from ..._arrays.layout import Layout
from ..._arrays.reading import as_floats, read_columns
from ..._estimates.estimate import Estimate
from ..._estimates.labels import Labels
from ..._types import Array, Indices, RandomState

_MOST_SIZES = 1000
_PROBED_ROWS = 512
_CALLS = 8  # of the trial, each on as many
_COPIES = 32  # of a few rows, to see whether rows share their luck
_MOST_NUMBERS = 2**22  # in one call of the trial, with the random numbers of f


@dataclass(frozen=True)
class Trials:
    simulate: Callable[..., Any]
    inputs: Layout
    sizes: Array
    seed: int

    @classmethod
    def read(
        cls, trial: Any, size: ArrayLike, inputs: Layout, x: Array, rng: RandomState
    ) -> "Trials":
        """The trials, once each size has been tried on some of the rows `x`."""
        if not callable(trial):
            raise TypeError(f"trial is {trial!r}. Give a function trial(x, size, rng).")
        sizes = as_floats(size, "size")
        if (
            sizes.ndim > 1
            or not 0 < sizes.size <= _MOST_SIZES
            or not (np.isfinite(sizes) & (sizes >= 0)).all()
        ):
            raise ValueError(
                f"size is {size!r}. Give up to {_MOST_SIZES:,} numbers, none negative."
            )
        trials = cls(trial, inputs, sizes, int(read_rng(rng).integers(2**63)))
        for trial_size in trials.each:
            # Two counts of rows, since one might equal the size or the number of summaries.
            if len({trials.summaries(x[:rows], trial_size, 0).layout.dim for rows in (3, 16)}) > 1:
                raise ValueError(
                    "The number of summaries that trial returns depends on the number of rows. "
                    "Check for (n, 1) broadcast against (n,)."
                )
        for trial_size in {min(trials.each), max(trials.each)}:
            trials._check_own_luck(x[:4], trial_size)
        return trials

    def _check_own_luck(self, x: Array, size: float) -> None:
        """Check by the Kruskal–Wallis test that copies of a row are no more alike within a call."""
        copies = np.tile(x, (_COPIES, 1))
        summaries = np.vstack([self.summaries(copies, size, turn).values for turn in range(_CALLS)])
        ranks = stats.rankdata(summaries.reshape(_CALLS * _COPIES, -1), axis=0)
        between = _CALLS * _COPIES * ranks.reshape(_CALLS, _COPIES, -1).mean(axis=1).var(axis=0)
        if (between > special.chdtri(_CALLS - 1, 1e-10) * ranks.var(axis=0)).any():
            raise ValueError(
                "trial gives all its rows the same random draw, so its noise would pass for "
                "information. Draw once for each row: rng.normal(x, s), not x + rng.normal(0, s)."
            )

    def reads(self, x: Array, size: float, columns: Indices) -> bool:
        """Whether the summaries change with these columns, under the same random numbers."""
        x = x[:: len(x) // _PROBED_ROWS + 1]
        mixed = x.copy()
        mixed[:, columns] = np.random.default_rng(0).permutation(x[:, columns])
        before = self.summaries(x, size, 0).values
        try:
            with np.errstate(all="ignore"):
                return not np.array_equal(before, self.summaries(mixed, size, 0).values)
        except ValueError:  # it objects to the new values, so it has read them
            return True

    @property
    def each(self) -> list[float]:
        return [int(size) if size.is_integer() else size for size in self.sizes.ravel().tolist()]

    @property
    def column(self) -> Labels:
        return {"size": np.array(self.each)} if self.sizes.ndim else {}

    def arranged(self, estimate: Estimate) -> Estimate:
        return estimate if self.sizes.ndim else estimate[..., 0]

    def summaries(self, x: Array, size: float, turn: int) -> Columns:
        """One trial for each row. Sizes share their random numbers, which smooths the curve."""
        rng = np.random.default_rng([self.seed, turn])
        step = max(_MOST_NUMBERS // self.inputs.numbers_per_run, 1)
        parts = [self._once(x[start : start + step], size, rng) for start in range(0, len(x), step)]
        return Columns("trial", np.vstack([part.values for part in parts]), parts[0].layout)

    def _once(self, x: Array, size: float, rng: np.random.Generator) -> Columns:
        try:
            result = self.simulate(self.inputs.present(x), size, rng)
        except Exception as error:
            raise ValueError(
                f"trial failed for size {size} with {type(error).__name__}: {error}. It must take "
                "(x, size, rng), with x for many rows at once."
            ) from error
        is_table = isinstance(result, Mapping) or frame_columns(result, "The result of trial")
        shape = (len(x),) if is_table else np.shape(np.asarray(result, object))
        if (
            len(shape) not in (1, 2)
            or shape[0] != len(x)
            or len((table := read_columns(result, "The result of trial")).values) != len(x)
        ):
            raise ValueError(
                f"trial returned shape {shape} for {len(x)} rows of inputs. Return the summaries "
                "of one trial for each row: (n,) or (n, s)."
            )
        return table
