"""Results that compose: arithmetic, other scenarios, and the error budget."""

import pickle

import numpy as np
import pytest
from helpers import NORMAL, assert_right
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import condquad as cq

RANGE = stats.uniform(-1, 2)
THETAS = np.array([-0.6, 0.3, 0.8])
SCENARIOS = np.random.default_rng(0).uniform(-0.95, 0.95, 10_000)
HALF_WIDTH = stats.t(5).ppf(0.975) / stats.t(5).std()


def cost(theta):
    return np.exp(theta + 0.045)


def effect(theta):
    """It changes sign at 0."""
    return np.sin(theta) * np.exp(-0.5) + theta


def simulate(x, theta):
    return {"cost": np.exp(0.3 * x + theta), "effect": np.sin(x + theta) + theta}


@pytest.fixture(scope="module")
def posterior():
    return cq.parametric(simulate, NORMAL, RANGE, budget=32, rng=0)


@pytest.fixture(scope="module")
def noisy():
    """I = 3a + b, and x[0] does nearly all that x does."""
    rng = np.random.default_rng(0)
    x = rng.standard_normal((80, 2))
    theta = {"a": rng.uniform(size=80), "b": rng.uniform(size=80)}
    y = 10 * x[:, 0] + 3 * theta["a"] + theta["b"] + 0.1 * rng.standard_normal(80)
    theta_dist = {"a": stats.uniform(), "b": stats.uniform()}
    return cq.fit(y, x=x, theta=theta, x_dist=[NORMAL, NORMAL], theta_dist=theta_dist)


def test_a_result_cancels_itself(posterior):
    p = posterior["cost"]
    for zero in [(p - p)(THETAS), p(THETAS) - p(THETAS), (p / p - 1)(THETAS)]:
        np.testing.assert_allclose([zero.mean, zero.std], 0, atol=1e-14)


def test_near_values_share_their_error(noisy):
    first = noisy({"a": 0.5, "b": 0.5})
    change = noisy({"a": 0.51, "b": 0.5}) - first
    assert_right(change, 0.03, 2e-3)
    assert change.std < 0.2 * first.std


def test_a_ratio_of_two_outputs(posterior):
    ratio = posterior["cost"] / posterior["effect"]
    assert isinstance(ratio, cq.Response)
    assert_right(ratio(THETAS), cost(THETAS) / effect(THETAS), 0.01)
    at = posterior(THETAS)
    np.testing.assert_allclose((at["cost"] / at["effect"]).std, ratio(THETAS).std, rtol=1e-6)


def test_a_ratio_is_open_where_its_denominator_may_be_zero(posterior):
    root = posterior["effect"].crossing(0).mean
    low, high = (posterior["cost"] / posterior["effect"])([root, 0.5]).interval()
    assert (low[0], high[0]) == (-np.inf, np.inf)
    assert np.isfinite([low[1], high[1]]).all()


def test_a_ratio_has_fiellers_interval():
    # The ends solve (3 - r)² = h² (0.5² + 0.3² r²).
    ends = np.roots([1 - (0.3 * HALF_WIDTH) ** 2, -6, 9 - (0.5 * HALF_WIDTH) ** 2])
    ratio = cq.Estimate(3.0, 0.5) / cq.Estimate(1.0, 0.3)
    np.testing.assert_allclose(ratio.interval(), np.sort(ends), rtol=5e-3)


@pytest.mark.parametrize("numerator", [1.0, 0.0, -1.0])
def test_a_denominator_of_exactly_zero_gives_an_open_interval(numerator):
    assert (cq.Estimate(numerator, 0.1) / cq.Estimate(0.0, 1.0)).interval() == (-np.inf, np.inf)


@pytest.mark.parametrize("mean", [0.0, -0.5])
def test_the_log_of_what_may_be_zero_keeps_its_upper_end(mean):
    interval = np.log(cq.Estimate(mean, 1.0)).interval()
    np.testing.assert_allclose(interval, [-np.inf, np.log(mean + HALF_WIDTH)])


def test_a_function_that_is_surely_undefined_is_refused(posterior):
    undefined = np.sqrt(-posterior["cost"])
    for ask in (undefined, undefined.sample):
        with pytest.raises(ValueError, match="sqrt is not defined"):
            ask(THETAS)


def test_a_function_of_theta_is_an_operand(posterior):
    best = (posterior["cost"] - (lambda theta: 2 * theta)).minimum()
    place = np.log(2) - 0.045
    assert best.theta.mean == pytest.approx(place, abs=1e-4)
    assert_right(best.value, 2 - 2 * place, 1e-3)


def test_a_function_of_theta_that_mixes_rows_is_refused(posterior):
    with pytest.raises(ValueError, match="alone and another among others"):
        posterior["cost"] - (lambda theta: theta - theta.mean())


def test_responses_over_different_theta_are_refused(posterior, noisy):
    with pytest.raises(ValueError, match="need the same θ"):
        posterior["cost"] + noisy


def test_arithmetic_is_a_goal():
    def change(p):
        return p(0.9) / p(0.7) - 1

    def f(x, theta):
        return 2 + np.sin(x + 6 * theta)

    aimed = cq.Study(NORMAL, RANGE, goal=change, rng=0)
    result = change(aimed.run(f, budget=32))
    truth = 2 + np.sin(6 * np.array([0.9, 0.7])) * np.exp(-0.5)
    assert_right(result, truth[0] / truth[1] - 1, 0.02)
    assert np.mean(aimed.finished.theta > 0.5) > 0.45  # an even design puts a quarter there


def test_an_estimate_built_by_hand_is_no_goal():
    def by_hand(p):
        draws = p.sample(0.5, 100, rng=0)
        return cq.Estimate(draws.mean(), draws.std())

    with pytest.raises(TypeError, match="does not come from its argument"):
        cq.parametric(lambda x, theta: x + theta, NORMAL, RANGE, budget=32, goal=by_hand, rng=0)


def test_a_constant_holds_a_parameter_fixed(noisy):
    held = noisy.under(theta_dist={"a": stats.uniform(), "b": 0.25})
    assert_right(held.expect(), 1.75, 0.05)
    assert_right(held.maximum().value, 3.25, 0.1)


def test_a_table_of_scenarios_is_summed(posterior):
    p = posterior["cost"]
    weights = SCENARIOS + 1
    mean = p.under(theta_dist=cq.Samples(SCENARIOS, weights)).expect()
    assert_right(mean, np.average(cost(SCENARIOS), weights=weights), 1e-3)
    assert mean.mean == pytest.approx(np.average(p(SCENARIOS).mean, weights=weights), rel=1e-12)


def test_operands_must_agree_on_what_to_average_over(posterior):
    p = posterior["cost"]
    gap = p.under(theta_dist=stats.uniform(0, 0.5)) - p
    assert gap(0.3).std < 1e-6 * p(0.3).std  # the same model, so the same error
    with pytest.raises(ValueError, match="different theta_dist"):
        gap.expect()


def test_sample_serves_ten_thousand_scenarios(posterior):
    p = posterior["effect"]
    draws = p.sample(SCENARIOS, 400, rng=0)
    at = p(SCENARIOS)
    z = (draws - at.mean) / at.std
    assert z.std() == pytest.approx(1, abs=0.2)
    # Neighbours move together, however far apart they lie in the table.
    neighbours = z[:, np.argsort(SCENARIOS)]
    assert np.diff(neighbours).std(axis=0).max() < 0.2


def test_an_outcome_without_theta_is_a_response(posterior):
    chance = posterior["cost"].outcome().probability(above=1)
    assert isinstance(chance, cq.Response)
    assert_right(chance(0.2), NORMAL.cdf(0.2 / 0.3), 0.02)


def test_a_pickled_estimate_keeps_its_correlation(posterior):
    ratio = (posterior["cost"] / posterior["effect"])(THETAS)
    restored = pickle.loads(pickle.dumps(ratio))
    np.testing.assert_array_equal(restored.interval(), ratio.interval())
    assert np.all((restored - ratio).std < 0.01 * ratio.std)


def test_the_error_budget_names_each_source(noisy):
    at = noisy({"a": 0.5, "b": 0.5})
    assert at.diagnostics.error_budget["noise"] > 0.5
    total = at + cq.Estimate(0.0, 3 * at.std)
    assert total.diagnostics.error_budget["given"] == pytest.approx(0.9)
    assert sum(total.diagnostics.error_budget.values()) == pytest.approx(1)
    assert "More runs would shrink it" in str(at.diagnostics)
    assert "More runs would not" in str(total.diagnostics)


def test_theta_is_ranked_apart_from_x(noisy):
    """θ makes under 1% of the variance of f, and all that of I."""
    shares = list(noisy.diagnostics.outputs["y"].relevance.values())
    np.testing.assert_allclose(shares, [1, 0, 0.9, 0.1], atol=0.06)


def test_the_diagnostics_say_what_was_not_tried():
    fixed = cq.integrate(np.cos, NORMAL, budget=16, kernel=cq.RBF(), rng=0)
    assert fixed.diagnostics.outputs["y"].skipped["a polynomial trend"] == "a kernel was set"


def test_a_label_has_a_probability_and_no_std():
    y = np.tile(NORMAL.ppf(np.linspace(0.02, 0.98, 20)), 2) + np.repeat([0, 0.05], 20)
    theta = np.repeat(["a", "b"], 20)
    close = cq.fit(y, theta=theta, theta_dist=cq.Categorical(["a", "b"]))
    with pytest.warns(cq.ReliabilityWarning, match="another optimum"):
        best = close.minimum()
    assert best.theta.mean == "a"
    assert np.isnan(best.theta.std)
    assert 0.4 < best.probability < 0.8
    with pytest.raises(TypeError, match="holds a label"):
        best.theta + 1


MEANS = st.floats(-10, 10)
STDS = st.floats(0.01, 3)


@given(MEANS, STDS, MEANS, STDS, MEANS)
def test_sums_follow_the_algebra_of_variances(mean, std, other_mean, other_std, weight):
    a = cq.Estimate(mean, std)
    b = cq.Estimate(other_mean, other_std)
    total = (a + b) + (weight * a - 3 * b)
    assert total.mean == pytest.approx((1 + weight) * mean - 2 * other_mean, abs=1e-12)
    assert total.std == pytest.approx(np.hypot((1 + weight) * std, 2 * other_std), rel=1e-6)


@given(MEANS, STDS, st.sampled_from([np.exp, np.arctan, np.cbrt, np.sinh]))
def test_a_monotone_function_maps_the_interval(mean, std, function):
    a = cq.Estimate(mean, std)
    ends = function(a.interval())
    np.testing.assert_allclose(function(a).interval(), ends, atol=0.02 * np.ptp(ends))
