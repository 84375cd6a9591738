"""Risk measures over θ: rare tails, noisy tables, and ends that are open."""

import numpy as np
import pytest
from helpers import NORMAL, tolerate_doubt
from scipy import stats

import condquad as cq


@pytest.fixture(scope="module")
def plane():
    """I is standard normal."""
    return cq.parametric(lambda x, t: x + t @ [0.6, 0.8], NORMAL, [NORMAL] * 2, budget=32, rng=0)


def holds(estimate, truth):
    low, high = estimate.interval()
    return np.all((low <= truth) & (truth <= high))


@tolerate_doubt
def test_rare_thresholds_and_levels_are_reached(plane):
    chances = plane.tail_probability([1.0, 6.0])
    np.testing.assert_allclose(chances.mean, NORMAL.sf([1, 6]), 0.05)
    assert holds(chances, NORMAL.sf([1, 6]))
    both = plane.tail_probability(5.0, outer=np.abs)
    assert both.mean == pytest.approx(2 * NORMAL.sf(5), 0.1)
    levels = [1e-5, 0.5, 1 - 1e-5]
    np.testing.assert_allclose(plane.quantile(levels).mean, NORMAL.ppf(levels), atol=0.01)


@tolerate_doubt
def test_the_runs_own_theta_bound_no_tail_beyond_them():
    rng = np.random.default_rng(0)
    theta = rng.normal(size=50)
    fit = cq.fit(theta + rng.normal(0, 0.01, 50), theta=theta)
    low, high = fit.quantile([0.001, 0.5, 0.999]).interval()
    assert np.isinf(low).tolist() == [True, False, False]
    assert np.isinf(high).tolist() == [False, False, True]
    assert np.isinf(fit.expected_shortfall(0.99).interval()[1])
    assert holds(fit.tail_probability(2.5), NORMAL.sf(2.5))


def test_a_mean_across_a_pole_is_open(plane):
    ratio = 1 / (plane - 0.3)
    assert ratio.expect().interval() == (-np.inf, np.inf)
    assert holds(ratio.quantile(0.3), 1 / (NORMAL.ppf(NORMAL.cdf(0.3) - 0.3) - 0.3))
    assert np.isfinite(ratio.quantile(0.3).std)
    assert np.isfinite((1 / (plane * plane + 1)).expect().std)


def test_a_risk_measure_is_drawn_on_the_distribution_of_i(plane):
    panel = plane.plot(answer=plane.quantile(0.99))
    assert panel.lines[0].get_xdata()[0] == pytest.approx(NORMAL.ppf(0.99), abs=0.02)
    density, edges, _ = panel.patches[0].get_data()
    assert density @ np.diff(edges) == pytest.approx(1, abs=0.01)
    assert density.max() == pytest.approx(NORMAL.pdf(0), abs=0.05)


@pytest.mark.slow
@tolerate_doubt
def test_chances_that_span_decades_get_a_log_axis():
    for width, scale in ((4, "log"), (1, "linear")):
        found = cq.parametric(lambda x, t: x - t, NORMAL, stats.uniform(0, width), budget=24, rng=0)
        assert found.outcome().probability(above=0).plot().get_yscale() == scale


def test_the_error_of_a_chance_over_one_parameter_counts_the_gaps_between_nodes():
    posterior = cq.parametric(lambda x, theta: x + theta, NORMAL, NORMAL, budget=64, rng=0)
    limits = np.linspace(-2, 2, 300)
    chances = posterior.tail_probability(limits)
    assert 0.5 < np.std((chances.mean - stats.norm.sf(limits)) / chances.std) < 1
