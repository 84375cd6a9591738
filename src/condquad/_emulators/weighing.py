"""The one rule that gives candidate models their weights."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from .._types import Array
from .._uncertainty.prediction import Prediction
from .emulator import Emulator

# Powers of the precision. It would be 1 if the members' errors were independent, but they share
# their runs. Anything from 2 to 4 does as well on the development problems.
_MEAN_EXPONENT = 2.5
_SPREAD_EXPONENT = 1.0
_FULL_WEIGHT_RUNS = 32  # runs. With fewer, a member that is tuned on them seems surer than it is


class Weighing(NamedTuple):
    """Each member's weight in the mean, and in the spread between members."""

    for_mean: Array
    for_spread: Array


def left_out_error(emulator: Emulator) -> float:
    """A root mean square without the worst run in fifty, which lies far out for every model."""
    squares = np.sort(np.mean(emulator.residuals**2, axis=1))
    return float(np.sqrt(np.mean(squares[: len(squares) - len(squares) // 50])))


def weigh(members: Sequence[Emulator], variances: Array | None = None) -> Weighing:
    """Stacking weights, from each member's cross-validated variance for what is asked of it.

    `variances`, (members, m), are those of some integrals. Their geometric mean lets a small I
    count as much as a large one. Without them it is f itself that is asked for.
    """
    if variances is None:
        errors = [left_out_error(each) for each in members]
        variances = np.square(errors)[:, None]
    logs = np.log(variances + 1e-300).mean(axis=1)

    trust = min(len(members[0].residuals) / _FULL_WEIGHT_RUNS, 1) ** 2

    def weights(sharpness: float, least: float) -> Array:
        relative = np.exp(-sharpness * trust * (logs - logs.min()))
        relative *= relative > least
        return np.asarray(relative / relative.sum())

    return Weighing(weights(_MEAN_EXPONENT, 0.03), weights(_SPREAD_EXPONENT, 0.1))


def squared_errors(predictions: Sequence[Prediction]) -> Array:
    """Each member's variance, (members, m), raised where it strays from all the others.

    A transform or a trend may run away far out, where it is sure of itself and no run can object.
    """
    means = np.array([each.mean.ravel() for each in predictions])
    variances = np.array([each.variance.ravel() for each in predictions])
    strayed = (means - np.median(means, axis=0)) ** 2 - 9 * variances.max(axis=0)
    return np.asarray(variances + np.maximum(strayed, 0))
