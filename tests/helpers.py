"""Problems and assertions that several test files use."""

import os
from pathlib import Path

import numpy as np
import pytest
from scipy import stats

from condquad._uncertainty.sources import Source

ROOT = Path(__file__).parent.parent
DATA = Path(os.environ.get("CONDQUAD_DATA", ROOT.parent / "shared" / "data"))
needs_data = pytest.mark.skipif(not DATA.exists(), reason="the public data sets are not here")
tolerate_doubt = pytest.mark.filterwarnings("ignore::condquad.ReliabilityWarning")

NORMAL, UNIT = stats.norm(), stats.uniform()
THETAS = np.linspace(0.1, 0.9, 7)


def wave(x, theta):
    return np.cos(x + 2 * theta)


def wave_mean(theta):
    """For standard normal x."""
    return np.cos(2 * theta) * np.exp(-0.5)


def assert_right(estimate, truth, within, unseen=0.0):
    """The error is below `within`, and the whole uncertainty both covers it and is of use.

    A test of exactness says how large a std it grants to what lies beyond the runs, as `unseen`.
    """
    error = np.abs(estimate.mean - truth)
    assert np.shape(estimate.mean) == np.shape(truth)
    assert np.all(error <= within), (estimate, truth)
    assert np.all(error <= 4 * estimate.std + 1e-14 * np.abs(truth)), (estimate, truth)
    beyond = np.minimum(estimate.std**2 * estimate._value.share_of(Source.UNSEEN), unseen**2)
    most = (5 * np.asarray(within)) ** 2 + beyond + 1e-12 * unseen**2
    assert np.all(estimate.std**2 <= most), estimate


class Counted:
    """A function that remembers the first argument of every call."""

    def __init__(self, f):
        self.f, self.calls = f, []

    def __call__(self, *arguments):
        self.calls.append(arguments[0])
        return self.f(*arguments)

    @property
    def runs(self):
        return sum(len(np.atleast_1d(x)) for x in self.calls)
