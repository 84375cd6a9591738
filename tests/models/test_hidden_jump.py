"""A jump across a slanted boundary, which a rotated model hides between its runs."""

import numpy as np
import pytest
from helpers import NORMAL, THETAS, tolerate_doubt

import condquad as cq
from condquad._emulators.hidden_jump import find_margin

SLANT = np.array([0.7, -0.5, 0.5, 0.1])  # of unit length


@tolerate_doubt
@pytest.mark.parametrize("slope", [0.0, 1.5])
def test_the_interval_allows_for_where_the_jump_lies(slope):
    misses = []
    for seed in range(6):
        rng = np.random.default_rng(seed)
        x, theta = rng.normal(size=(80, 4)), rng.random(80)
        y = 3 * (x @ SLANT + slope * theta > 0.5) + 0.4 * x[:, 3] + theta
        estimate = cq.fit(y, x=x, theta=theta, x_dist=[NORMAL] * 4)(THETAS)
        misses.append((estimate.mean - 3 * NORMAL.sf(0.5 - slope * THETAS) - THETAS) / estimate.std)
    assert np.abs(misses).max() < 3
    assert np.std(misses) > 0.3


def test_only_a_change_that_the_runs_do_not_resolve_has_a_margin():
    points = np.r_[np.linspace(-2, 0, 21), np.linspace(0.4, 2, 17)][:, None]
    assert find_margin(lambda u: np.exp(3 * u) + np.sin(2 * u), points, range(1)) is None
    margin = find_margin(lambda u: np.tanh(100 * (u - 0.1)), points, range(1))
    assert (margin.middle, margin.width, *margin.height) == pytest.approx((0.2, 0.4, 2))
