"""What the runs cannot tell gets a wide interval or a warning, on every route."""

import tracemalloc

import numpy as np
import pytest
from helpers import NORMAL, UNIT, assert_right
from scipy import stats

import condquad as cq

AT = np.linspace(0.2, 2.8, 12)


def warns(text):
    return pytest.warns(cq.ReliabilityWarning, match=text)


@pytest.mark.parametrize("seed", range(4))
def test_theta_far_outside_the_runs(seed):
    posterior = cq.parametric(np.add, NORMAL, UNIT, budget=20, rng=seed)
    for theta in (1.6, -0.6):
        with warns("far outside"):
            assert not posterior(theta).diagnostics.trustworthy
    assert posterior(1.0).diagnostics.trustworthy


def test_theta_dist_far_outside_the_runs(rng):
    theta = rng.random(30)
    posterior = cq.fit(theta**2, theta=theta, theta_dist=stats.uniform(0, 4))
    with warns("of the distribution of theta lies far outside"):
        assert not posterior.expect().diagnostics.trustworthy


@pytest.mark.parametrize(
    ("second", "message"),
    [
        (lambda a, b: 0 * b, "'b' of the runs is constant"),
        (lambda a, b: a, "duplicates 'a'"),
        (lambda a, b: b / 100, "Check the units"),
        (lambda a, b: b * 1000, "Check the units"),
        (lambda a, b: np.abs(b), "Check the units"),
    ],
)
def test_inputs_that_the_runs_never_explored(rng, second, message):
    a, b = rng.normal(size=(2, 60))
    with warns(message) if "units" in message else pytest.raises(ValueError, match=message):
        cq.fit(a, x={"a": a, "b": second(a, b)}, x_dist={"a": NORMAL, "b": NORMAL})


def test_a_table_may_be_wider_than_x_dist(rng):
    x = rng.uniform(0, 10, 60)
    posterior = cq.fit(np.sin(x), x=x, x_dist=stats.uniform(4, 2))
    assert posterior().mean == pytest.approx((np.cos(4) - np.cos(6)) / 2, abs=1e-5)
    assert "outside x_dist" in posterior.diagnostics.notes[0]
    with pytest.raises(ValueError, match="units"):
        cq.fit(np.sin(x), x=10 * x, x_dist=UNIT)


@pytest.mark.parametrize(
    ("f", "x_dist"),
    [
        (np.abs, stats.cauchy()),
        (np.positive, stats.cauchy()),
        (np.square, stats.t(2)),
        (np.reciprocal, UNIT),
        (lambda x: x[:, 0] + x[:, 1], [stats.pareto(0.9), NORMAL]),
    ],
)
def test_a_mean_that_does_not_exist(f, x_dist):
    for seed in range(4):
        with warns("mean may not exist"):
            cq.integrate(f, x_dist, budget=64, rng=seed)


def test_a_mean_that_does_not_exist_from_runs_crowded_in_the_tail():
    x = stats.cauchy.ppf(stats.norm.cdf(np.r_[np.linspace(-2, 2, 12), np.linspace(3, 4.2, 52)]))
    with warns("mean may not exist"):
        cq.fit(np.hypot(x, 1), x=x, x_dist=stats.cauchy())


@pytest.mark.parametrize(("power", "moment"), [(4, 3), (6, 15)])
def test_powers_of_a_normal_input_have_means(power, moment):
    for seed in range(3):
        found = cq.integrate(lambda x: x**power, NORMAL, budget=64, rng=seed)
        assert found.diagnostics.trustworthy
        assert found.mean == pytest.approx(moment)


@pytest.mark.parametrize("sequence", [np.log, np.reciprocal, lambda h: np.cos(1 / h**2)])
def test_a_sequence_without_a_limit(sequence):
    h = 0.5 ** np.arange(1, 8)
    with warns("is open"):
        assert cq.extrapolate(h, sequence(h)).interval() == (-np.inf, np.inf)


@pytest.mark.parametrize("most", [1, 5, 20])
def test_copies_of_noisy_rows_are_no_evidence(rng, most):
    theta = rng.uniform(0, 3, 30)
    y = np.sin(theta) + rng.normal(0, 0.3, 30)
    rows = rng.permutation(np.repeat(np.arange(30), 10 + rng.integers(most, size=30)))
    once, copied = cq.fit(y, theta=theta)(AT), cq.fit(y[rows], theta=theta[rows])(AT)
    assert np.median(copied.std / once.std) > 0.8
    assert (np.abs(copied.mean - once.mean) < once.std).all()
    assert cq.fit(np.tile(y, 5))().std == cq.fit(y)().std


def test_copies_among_true_replicates_are_warned_of(rng):
    theta = np.repeat(np.linspace(0, 3, 12), 10)
    y, rows = theta + rng.normal(size=120), rng.integers(120, size=300)
    with warns("exact copies"):
        cq.fit(y[rows], theta=theta[rows])
    assert cq.fit(theta + rng.integers(2, size=120), theta=theta).diagnostics.trustworthy


def test_a_chain_keeps_the_weight_of_its_repeats(rng):
    theta, y = rng.random(300), rng.integers(2, size=300) + rng.normal(0, 0.01, 300)
    rows = np.repeat(np.arange(300), np.where(y > 0.5, 3, 1))
    assert cq.fit(y[rows], theta=theta[rows])(0.5).mean == pytest.approx(0.75, abs=0.08)


def test_expect_counts_every_row(rng):
    theta, x = np.r_[np.ones(90), np.arange(2.0, 12)], rng.integers(2, size=100)
    found = cq.fit(theta**2 + x, theta=theta, x=x, x_dist=stats.bernoulli(0.5)).expect()
    assert found.mean == pytest.approx(np.mean(theta**2) + 0.5, abs=0.1)


def test_many_outputs_do_not_spoil_each_other():
    def f(x, t):
        rough = [x + j / 10 > t for j in range(6)] + [np.abs(x - j * t) for j in range(3)]
        return np.column_stack([10 * t * np.exp(0.3 * x), np.cos(3 * t), *rough])

    theta = np.linspace(0.1, 1.9, 9)
    found = cq.parametric(f, NORMAL, stats.uniform(0, 2), budget=64, design="sobol", rng=0)(theta)
    exact = np.column_stack([10 * theta * np.exp(0.045), np.cos(3 * theta)])
    np.testing.assert_allclose(found.mean[:, :2], exact, atol=1e-3)


def test_questions_on_many_outputs_keep_to_modest_memory(rng):
    theta = rng.random(30)
    posterior = cq.fit(np.outer(theta, np.arange(1, 61)), theta=theta, theta_dist=UNIT)
    tracemalloc.start()
    found = posterior.expect()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    np.testing.assert_allclose(found.mean, np.arange(1, 61) / 2, rtol=1e-3)
    assert peak < 200e6


@pytest.mark.parametrize("level", [0.9995, 0.99999])
def test_a_rare_level_of_risk(level):
    posterior = cq.parametric(np.add, NORMAL, NORMAL, budget=32, rng=0)
    at_risk = NORMAL.ppf(level)
    for found, truth in [
        (posterior.quantile(level), at_risk),
        (posterior.expected_shortfall(level), NORMAL.pdf(at_risk) / (1 - level)),
    ]:
        assert_right(found, truth, 0.005, unseen=0.3)


@pytest.mark.parametrize("end", [0, 1])
def test_huge_values_at_one_end_of_theta_leave_the_rest_well_known(end):
    def f(x, theta):
        return 2 + (theta - 0.5) ** 2 + 1e7 * np.exp(-80 * np.abs(theta - end)) + 0.1 * x

    posterior = cq.parametric(f, NORMAL, UNIT, budget=64, rng=end)
    assert_right(posterior(0.5), 2.0, 0.01)
    assert_right(posterior.minimum().value, 2.0, 0.05)
