"""The model of some of a curve's coefficients. No link is tried, as they change sign."""

from functools import partial

import numpy as np

from .candidates import FitCache, Kernels
from .data import Data
from .joint import Joint
from .selection import choose_joint

_UNRESOLVED = 0.25  # the share of their variance that is left unexplained
PROBES = 8  # values along the curve: enough to choose one kernel for all of it


def model_coefficients(
    plain: Joint, part: Data, probes: Data, kernels: Kernels, cache: FitCache, name: str
) -> Joint:
    """`plain`, unless the kernel that suits the curve itself predicts them better.

    Late coefficients oscillate, and alone they pass for noise, which has too narrow an interval.
    """
    if _unexplained(plain) < _UNRESOLVED:
        return plain
    found = cache.recall(name, partial(choose_joint, probes.standardised()[0], kernels))
    found = [candidate for candidate in found if not (candidate.terms or candidate.jackknife)]
    return min(plain, Joint(part, found, kernels), key=_unexplained) if found else plain


def _unexplained(model: Joint) -> float:
    return float(np.mean(model.leader().process.residuals ** 2))
