"""Single integrals, under every form of distribution."""

import numpy as np
import pytest
from helpers import NORMAL, UNIT, Counted, assert_right
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import condquad as cq

HISTOGRAM = stats.rv_histogram(([1, 3, 2], [0, 1, 2, 3.0]), density=False)
SCALARS = {
    "normal": stats.norm(2, 0.5),
    "gamma": stats.gamma(0.4, scale=2),
    "lognormal": stats.lognorm(s=0.8),
    "student": stats.t(3),
    "beta": stats.beta(0.5, 0.5),
    "triangular": stats.triang(0.3),
    "truncated": stats.truncnorm(0, np.inf),
    "histogram": HISTOGRAM,
    "poisson": stats.poisson(3, loc=1),
    "large poisson": stats.poisson(1e6),
    "table": stats.rv_discrete(values=([0, 2, 5], [0.5, 0.3, 0.2])),
}


@pytest.mark.parametrize("name", SCALARS)
def test_scalar_distributions(name):
    dist = SCALARS[name]
    centre, spread = dist.mean(), dist.std()

    def f(x):
        return 1 / (1 + ((x - centre) / (3 * spread)) ** 2)

    help_ = {"large poisson": {"maxcount": 10**5}, "histogram": {"points": [1, 2]}}
    truth = dist.expect(f, **help_.get(name, {}))
    estimate = cq.integrate(f, dist, budget=48, rng=0)
    assert abs(estimate.mean - truth) < min(1e-3, 4 * estimate.std + 1e-7)


@pytest.mark.parametrize(
    ("dist", "second_moment"),
    [
        (stats.Normal(mu=1, sigma=2), 5),
        (stats.Uniform(a=1, b=3), 13 / 3),
        (stats.make_distribution(stats.gamma)(a=2), 6),
        (stats.Mixture([stats.Normal(mu=-2, sigma=1), stats.Normal(mu=3, sigma=1)]), 7.5),
        (stats.exp(stats.Normal(mu=0, sigma=0.3)), np.exp(0.18)),
    ],
    ids=range(5),
)
def test_new_style_distributions(dist, second_moment):
    assert_right(cq.integrate(np.square, dist, budget=32, rng=0), second_moment, 1e-3)


@pytest.mark.skipif(not hasattr(stats, "Binomial"), reason="needs SciPy 1.16")
def test_new_style_discrete_distribution():
    assert_right(cq.integrate(np.square, stats.Binomial(n=20, p=0.3), budget=32, rng=0), 40.2, 1e-3)


@pytest.mark.parametrize("cov", [[[1, 0.8], [0.8, 2]], [[1, 2], [2, 4]], [[0, 0], [0, 1]]])
def test_gaussian_with_full_or_singular_covariance(cov):
    dist = stats.multivariate_normal([1, -1], cov, allow_singular=True)
    estimate = cq.integrate(lambda x: np.cos(x.sum(axis=1) / 2), dist, budget=64, rng=0)
    assert_right(estimate, np.exp(-np.sum(cov) / 8), 1e-4)


def test_names_reach_f_and_come_back():
    dist = {
        "rate": stats.gamma(3),
        ("a", "b"): stats.multivariate_normal([0, 0], [[1, 0.5], [0.5, 1]]),
    }
    estimate = cq.integrate(
        lambda x: {"cost": x["rate"], "gain": x["a"] * x["b"]}, dist, budget=48, rng=0
    )
    assert_right(estimate, [3, 0.5], 1e-3)
    assert estimate["gain"].mean == estimate.mean[1]
    assert "cost: " in str(estimate)
    relevance = estimate.diagnostics.outputs["cost"].relevance
    assert relevance["rate"] > 0.1 > 1e-6 > relevance["a"]


def test_array_parameters_are_independent_inputs():
    estimate = cq.integrate(
        lambda x: x[:, 0] * x[:, 1], stats.norm([2, 3], [1, 0.1]), budget=32, rng=0
    )
    assert_right(estimate, 6.0, 1e-4)


@pytest.mark.parametrize("phi", [np.exp, lambda u: np.exp(u), lambda u, theta: np.exp(u)])
def test_transform(phi):
    assert_right(
        cq.integrate(np.sqrt, cq.Transform(phi, NORMAL), budget=32, rng=0), np.exp(1 / 8), 1e-4
    )


def test_negative_integral_keeps_its_sign():
    assert_right(cq.integrate(lambda x: -1 - x, UNIT, budget=32, rng=0), -1.5, 1e-6)


def test_constant_is_returned_with_a_warning():
    with pytest.warns(cq.ReliabilityWarning, match="same value"):
        estimate = cq.integrate(lambda x: np.full(len(x), 0.1), NORMAL, budget=32, rng=0)
    assert estimate.mean == 0.1
    assert estimate.interval()[1] == pytest.approx(0.1 * (1 + 3 / 31))


@pytest.mark.parametrize(
    "kernel", [cq.RBF(), cq.RBF(1e4), cq.Matern(0.5), cq.Matern(1.5, 2.0), cq.Matern(2.5, [50])]
)
def test_any_kernel_on_a_very_smooth_f(kernel):
    estimate = cq.integrate(lambda x: 3 + x, stats.norm(0, 2), budget=200, kernel=kernel, rng=0)
    assert estimate.std > 0
    assert_right(estimate, 3.0, 1e-3)


def test_a_set_lengthscale_is_in_the_users_units():
    f = Counted(np.sin)
    estimate = cq.integrate(f, stats.norm(1, 5), budget=12, design="iid", kernel=cq.RBF(2.0), rng=3)
    x = np.concatenate(f.calls)
    means = 2 / np.sqrt(29) * np.exp(-((x - 1) ** 2) / 58)
    system = np.block([[np.exp(-((x[:, None] - x) ** 2) / 8), np.ones((12, 1))], [np.ones(12), 0]])
    assert estimate.mean == pytest.approx(
        np.linalg.solve(system, [*means, 1])[:12] @ np.sin(x), abs=5e-3
    )


def test_one_run_at_a_time():
    assert_right(
        cq.integrate(lambda x: x @ x, [NORMAL] * 3, budget=40, vectorized=False, rng=0), 3.0, 1e-3
    )


@given(st.floats(-150, 150), st.sampled_from([-1, 1]), st.integers(0, 100))
def test_scaling_f_scales_the_result(exponent, sign, seed):
    scale, options = sign * 10.0**exponent, {"budget": 16, "rng": seed}
    plain = cq.integrate(np.cos, NORMAL, **options)
    scaled = cq.integrate(lambda x: scale * np.cos(x), NORMAL, **options)
    assert abs(scaled.mean / scale - plain.mean) < 0.2 * plain.std
    assert scaled.std / abs(scale) == pytest.approx(plain.std, rel=0.5)


@pytest.mark.parametrize("call", ["integrate", "Rule"])
def test_many_inputs_with_few_runs_leave_no_bias(call):
    inputs, runs = [NORMAL] * 40, 96
    if call == "Rule":
        rule = cq.Rule(inputs, runs, rng=0)
        estimate = rule.apply((rule.nodes**2).sum(axis=1))
    else:
        estimate = cq.integrate(lambda x: (x**2).sum(axis=1), inputs, budget=runs, rng=0)
    assert_right(estimate, 40, np.sqrt(80 / runs))  # the error of Monte Carlo
