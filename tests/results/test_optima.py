"""An optimum lies where θ can be, and its interval holds the truth."""

import numpy as np
import pytest
from scipy import stats

import condquad as cq

UNIT = stats.uniform()
SHARES = np.random.default_rng(0).dirichlet([1, 1, 1], 40)


def exact(function, theta_dist=UNIT):
    return cq.parametric(
        lambda x, theta: function(theta) + x, stats.norm(), theta_dist, budget=32, rng=0
    )


@pytest.mark.parametrize(("lowest", "best"), [(2.2, 1.0), (2.9, 4.0), (0.99, 0.99), (4.5, 4.5)])
def test_an_optimum_is_not_in_a_gap(lowest, best):
    allowed = stats.rv_histogram(([7, 0, 3], [0, 1, 4, 5]), density=False)
    found = exact(lambda theta: (theta - lowest) ** 2, allowed).minimum()
    assert found.theta.mean == pytest.approx(best, abs=1e-5)
    assert found.value.mean == pytest.approx((best - lowest) ** 2, abs=1e-8)


@pytest.mark.parametrize(("total", "decimals"), [(1, 16), (100, 0)])
def test_shares_keep_their_sum_beside_a_free_parameter(total, decimals):
    shares = np.round(total * SHARES, decimals)
    heat = np.random.default_rng(1).random(40)
    y = ((shares / total - [0.6, 0.4, 0.3]) ** 2).sum(axis=1) + (heat - 0.4) ** 2
    theta = cq.fit(y, theta=np.c_[shares, heat]).minimum().theta.mean
    assert theta[:3].sum() == pytest.approx(total)
    assert theta / [total, total, total, 1] == pytest.approx([0.5, 0.3, 0.2, 0.4], abs=0.01)


def test_the_best_mixture_may_leave_a_part_out():
    y = SHARES @ [3, 5, 4] + 6 * SHARES[:, 0] * SHARES[:, 1]
    best = cq.fit(y, theta=SHARES, theta_dist=stats.dirichlet([1, 1, 1])).maximum()
    assert best.theta.mean == pytest.approx([1 / 3, 2 / 3, 0], abs=2e-3)
    assert best.value.mean == pytest.approx(17 / 3, abs=2e-3)


def test_the_error_of_the_search_is_in_the_interval():
    theta = exact(lambda theta: theta**3 - theta).minimum().theta
    low, high = theta.interval()
    assert low < 3**-0.5 < high < low + 1e-5


def test_a_ratio_has_no_optimum_across_a_pole():
    effect = exact(lambda theta: theta - 0.37)
    for question in ((1 / effect).maximum, (1 / effect).minimum, (effect**-2).maximum):
        with pytest.raises(ValueError, match=r"without limit near .*0\.37"):
            question()
    assert (effect**-2).minimum().theta.mean == pytest.approx(1)


def test_a_ratio_has_no_maximum_where_its_denominator_may_vanish_on_an_edge():
    theta = np.linspace(0, 1, 30)
    noise = 0.05 * (-1) ** np.arange(30)
    effect = cq.fit(theta + 0.01 + noise, theta=theta)
    for ratio in (1 / effect, (effect + 1) / (lambda theta: theta)):
        with pytest.raises(ValueError, match="without limit"):
            ratio.maximum()


def test_a_bare_constant_holds_an_input_or_a_parameter():
    posterior = exact(np.square)
    assert posterior.under(0.5)(0.2).mean == pytest.approx(0.54)
    assert posterior.under(theta_dist=0.5).expect().mean == pytest.approx(0.25)
    assert posterior.under(theta_dist=0.5).minimum().theta.mean == 0.5
