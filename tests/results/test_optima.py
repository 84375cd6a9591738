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


@pytest.fixture(scope="module")
def plane():
    return exact(lambda theta: theta[:, 0] + 2 * theta[:, 1], [UNIT, UNIT])


def test_the_optimum_lies_on_a_cheap_limit_that_binds(plane):
    limits = [(lambda t: t[:, 0], None, 0.99), (lambda t: t[:, 0] * t[:, 1], 0.18, None)]
    best = plane.minimum(subject_to=limits)
    assert best.theta.mean == pytest.approx([0.6, 0.3], abs=1e-4)
    assert best.value.mean == pytest.approx(1.2, abs=1e-6)
    assert best.value.std < 1e-4
    assert "held by the lower limit 0.18 of subject_to[1]. The chance" in str(best)
    assert "100%" in str(best)


def test_equal_limits_hold_a_function_fixed(plane):
    best = plane.maximum(subject_to=[(lambda t: (t**2).sum(axis=1), 0.05, 0.05)])
    assert best.theta.mean == pytest.approx([0.1, 0.2], abs=1e-4)


def test_limits_that_no_theta_meets_name_the_nearest(plane):
    with pytest.raises(ValueError, match=r"no θ meets .* about 2 breaks the lower limit 3"):
        plane.minimum(subject_to=[(lambda t: t.sum(axis=1), 3, None)])


def test_a_limit_picks_among_whole_numbers():
    best = exact(lambda n: 1.0 * n, stats.randint(1, 9)).minimum(subject_to=[(np.sqrt, 2.1, None)])
    assert best.theta.mean == 5


def test_a_search_that_stalls_where_a_limit_is_flat_does_not_widen_the_optimum():
    def risk(theta):
        return np.clip(theta, 0.5, 0.7)

    best = exact(lambda theta: theta).maximum(subject_to=[(risk, None, 0.6)])
    assert best.theta.mean == pytest.approx(0.6, abs=1e-6)
    assert best.theta.std < 1e-4


@pytest.fixture(scope="module")
def noisy():
    theta = np.linspace(0, 1, 40)
    load = theta + 0.05 * np.random.default_rng(0).standard_normal(40)
    return cq.fit({"gain": 3 * theta, "load": load}, theta=theta)


def test_the_doubt_in_a_limit_widens_the_optimum(noisy):
    best = noisy["gain"].maximum(subject_to=[(noisy["load"], None, 0.5)])
    crossing = noisy["load"].crossing(0.5)
    assert best.theta.mean == pytest.approx(crossing.mean, abs=1e-5)
    assert best.value.std == pytest.approx(3 * crossing.std, rel=0.25)
    assert (best.theta - crossing).std < 0.3 * crossing.std
    assert "50%" in str(best)


def test_an_optimum_that_may_not_exist_is_open(noisy):
    least = noisy["load"](0.0)
    with pytest.warns(UserWarning, match="no θ meets every limit"):
        best = noisy["gain"].maximum(subject_to=[(noisy["load"], None, least.mean + least.std / 2)])
    assert best.value.interval()[0] < 1e-9


@pytest.mark.slow
def test_a_limit_on_a_small_chance_is_met():
    posterior = exact(lambda theta: 3 * theta)
    risk = posterior.outcome().probability(above=6)
    best = posterior.maximum(subject_to=[(risk, None, 1e-6)])
    low, high = best.value.interval()
    assert best.value.mean == pytest.approx(6 - stats.norm.isf(1e-6), abs=0.01)
    assert low < 6 - stats.norm.isf(1e-6) < high


@pytest.mark.parametrize(
    ("limits", "error", "message"),
    [
        ((np.sin, 0, 1), TypeError, "must be a list of"),
        ([(3.0, 0, 1)], TypeError, "limits a float"),
        ([(np.sin, 1, 0)], ValueError, "low ≤ high"),
        ([(np.sin, None, None)], ValueError, "at most one"),
        ([(np.sin, np.nan, 1)], ValueError, "subject_to"),
        ([(np.sin, [0, 0, 0], 1)], ValueError, "one limit for each entry"),
    ],
)
def test_bad_limits_are_refused(plane, limits, error, message):
    with pytest.raises(error, match=message):
        plane.minimum(subject_to=limits)
