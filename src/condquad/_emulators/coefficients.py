"""The emulator of a curve's principal components. They change sign, so no link is tried."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from .basis import CurveBasis
from .candidates import FitCache
from .data import Data
from .search.selection import select_candidates
from .search_space import SearchSpace
from .stack import Stack

_UNRESOLVED = 0.25  # the share of their variance that is left unexplained
_PROBES = 8  # values along the curve: enough to choose one kernel for all of it


def model_coefficients(
    searched: Callable[[], Stack],
    part: Data,
    runs: Data,
    basis: CurveBasis,
    first: int,
    space: SearchSpace,
    cache: FitCache,
) -> Stack:
    """The terms from `first` by their own search, unless the curve's kernel predicts them better.

    Late coefficients oscillate, and alone they pass for noise, which has too narrow an interval.
    `part` holds those coefficients, `runs` the curve itself, and `searched()` is their own search.
    """

    def unexplained(model: Stack) -> float:
        squares = np.mean(model.residuals**2, axis=0)
        return float(np.average(squares, weights=basis.sizes[first : first + len(squares)] ** 2))

    def by_curves_kernel() -> list[Stack]:
        probes = runs.outputs(basis.columns[:: len(basis.columns) // _PROBES]).standardised()[0]
        search = partial(select_candidates, replace(probes, origin=None), space)
        candidates = cache.recall(f"curve {basis.columns[0]}", search)
        kernels = [candidate for candidate in candidates if not candidate.terms]
        return [Stack.of(part, kernels, space)] if kernels else []

    if space.pooled:
        return next(iter(by_curves_kernel()), None) or searched()
    plain = searched()
    if unexplained(plain) < _UNRESOLVED:
        return plain
    return min([plain, *by_curves_kernel()], key=unexplained)
