"""Every empirical factor on a model's variance.

They were set on the reference and development problems. docs/method.md explains them.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from .._types import Array

_MISSPECIFICATION = 1.7  # the kernel is never the true one
_PER_HYPERPARAMETER = 14.0
_PER_PICKED_TERM = 2.0  # log(P/k), for the best k of P terms: about 250 of 2,000
_PER_FITTED_WEIGHT = 4.0
DESIGN_MARGIN = 0.8  # the checks overstate the error of a study's own design, unless it is noise
_FEW_RUNS = 16  # below which that margin has faded
_PER_RANGE = 6.0  # on the std, since no check reaches outside the runs

# The weights of the checks: leaving out single runs, quarters and the outermost, and no check.
CHECK_WEIGHTS = (0.42, 0.43, 0.05, 0.1)
OUTERMOST_SHARE = 0.15
ROUGH_INFLATION = 1.5  # on a std that only steers, about the root of the factor for tuning


def variance_inflation(
    runs: int,
    *,
    hyperparameters: float | None = None,
    picked_terms: int = 0,
    powers: int = 0,
    fitted_weights: int = 0,
    own_design: bool = False,
    distance: Array | float = 0.0,
) -> Any:
    """The factor on a variance that rests on `runs` runs.

    Parameters
    ----------
    hyperparameters
        How many were tuned on these runs, in effect.
    picked_terms
        How many terms of a trend were picked for fitting them.
    powers
        How many inputs have a power that was learned from them.
    fitted_weights
        How many weights on cheaper levels of fidelity were fitted to them.
    own_design
        Whether they are a study's own design over θ, and show no noise.
    distance
        How far θ lies outside them, in units of their range.
    """
    factor = np.exp(_PER_PICKED_TERM * picked_terms / (runs - picked_terms))
    factor *= 1 + powers * (_FEW_RUNS / runs) ** 3
    factor *= 1 + _PER_FITTED_WEIGHT * fitted_weights / runs
    if hyperparameters is not None:
        factor *= _MISSPECIFICATION * (1 + _PER_HYPERPARAMETER * hyperparameters / runs)
    if own_design:
        factor *= DESIGN_MARGIN + (1 - DESIGN_MARGIN) * min(_FEW_RUNS / runs, 1)
    return factor * (1 + _PER_RANGE * np.minimum(distance, 2)) ** 2


def blend_checks(
    single: Array, quarters: Array, outermost: Array, stated: Array, clustered: Sequence[Array] = ()
) -> Array:
    """One amplitude from those that cross-validation and the likelihood give.

    Runs of one cluster predict each other too well, so leaving out whole clusters sets a floor.
    Each of `clustered` pools one more grouping, which so counts by the size of its shifts.
    """
    if clustered:
        quarters = np.max(clustered, axis=0)
        single = np.maximum(single, quarters)
    checks = zip(CHECK_WEIGHTS, (single, quarters, outermost, stated), strict=True)
    return np.asarray(sum(weight * amplitude for weight, amplitude in checks))
