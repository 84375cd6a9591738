"""The model of some of a curve's coefficients. No link is tried, as they change sign."""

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
    plain: Stack,
    part: Data,
    runs: Data,
    basis: CurveBasis,
    first: int,
    space: SearchSpace,
    cache: FitCache,
) -> Stack:
    """`plain`, for the terms from `first`, unless the curve's own kernel predicts them better.

    Late coefficients oscillate, and alone they pass for noise, which has too narrow an interval.
    """

    def unexplained(model: Stack) -> float:
        squares = np.mean(model.residuals**2, axis=0)
        return float(np.average(squares, weights=basis.sizes[first : first + len(squares)] ** 2))

    if unexplained(plain) < _UNRESOLVED:
        return plain
    probes = runs.outputs(basis.columns[:: len(basis.columns) // _PROBES]).standardised()[0]
    probes = replace(probes, origin=None)
    found = cache.recall(f"curve {basis.columns[0]}", partial(select_candidates, probes, space))
    found = [candidate for candidate in found if not candidate.terms]
    return min(plain, Stack.of(part, found, space), key=unexplained) if found else plain
