"""The table of empirical factors on the error of a model, and the rules that apply them.

`make factors` fits those that scale a variance, together, by the interval score (Gneiting and
Raftery, 2007) on the survey's problems. docs/method.md explains them.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._types import Array


@dataclass
class Factors:
    """Every empirical factor on a model's error."""

    # On the variance of a process.
    misspecification: float = 1.3  # the kernel is never the true one
    per_hyperparameter: float = 14.0  # over the number of runs
    per_picked_term: float = 2.0  # log(P/k), for the best k of P terms: about 250 of 2,000
    per_fitted_weight: float = 4.0  # on a cheaper level of fidelity
    few_runs: int = 16  # below which learned powers are doubted
    disagreement: float = 1.0  # on the spread between the members of a stack
    # The weights of the checks: leaving out single runs, quarters and the outermost, and no check.
    check_weights: tuple[float, ...] = (0.42, 0.43, 0.05, 0.1)
    outermost_share: float = 0.15
    rough_std: float = 1.5  # on a std that only steers: about the root of the factor for tuning

    # Beyond the runs. Distances are in units of their range.
    per_range: float = 6.0  # on the process's own std
    extrapolation: float = 1.0  # on the std of what the process cannot foresee
    near_the_runs: float = 0.2  # the distance within which that fades
    bridged_gap: float = 0.15  # the distance between runs that the process itself allows for
    chance_mass: float = 0.2  # of x_dist, below which it fades if so few runs miss it by chance
    rare_mass: float = 0.02  # the same, if they do not
    crowding: float = 0.25  # the runs' spacing, over an even one, below which holes count
    finest_level: float = 0.2  # for a change that only the last level of fidelity would show
    no_result: float = 2.0  # stds by which f may differ where runs give no result

    # Shares of the mean squared left-out residual, from which a nugget is noise.
    audible_noise: float = 0.09
    dominant_noise: float = 0.45
    # The share of f's variance from which what left-out runs cannot predict acts as noise.
    unresolved_share: float = 0.15


FACTORS = Factors()


def variance_inflation(
    runs: int,
    *,
    hyperparameters: float | None = None,
    picked_terms: int = 0,
    powers: int = 0,
    fitted_weights: int = 0,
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
    distance
        How far θ lies outside them, in units of their range.
    """
    factor = np.exp(FACTORS.per_picked_term * picked_terms / (runs - picked_terms))
    factor *= 1 + powers * (FACTORS.few_runs / runs) ** 3
    factor *= 1 + FACTORS.per_fitted_weight * fitted_weights / runs
    if hyperparameters is not None:
        factor *= FACTORS.misspecification * (
            1 + FACTORS.per_hyperparameter * hyperparameters / runs
        )
    return factor * (1 + FACTORS.per_range * np.minimum(distance, 2)) ** 2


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
    checks = zip(FACTORS.check_weights, (single, quarters, outermost, stated), strict=True)
    return np.asarray(sum(weight * amplitude for weight, amplitude in checks))
