"""Fits to runs that exist."""

import numpy as np
import pandas as pd
import pytest
from helpers import NORMAL, THETAS, UNIT, assert_right, tolerate_doubt, wave, wave_mean
from scipy import signal, stats

import condquad as cq
from condquad._kernels.kernels import Shape
from condquad._kernels.stein import SteinKernel, stein_polynomials

SIZES = [12, 20, 16, 2, 14, 18, 1, 16, 15, 14]
THETA, X = np.linspace(0, 1, 10).repeat(SIZES), np.random.default_rng(0).normal(size=128)
Y = wave(X, THETA)


@pytest.mark.parametrize(
    ("known", "within"),
    [
        ({"x_dist": NORMAL}, 1e-4),
        ({"x_dist": NORMAL, "method": "two-stage"}, 0.03),
        ({"score": -X}, 0.03),
        ({"score": lambda x, t: -x}, 0.03),
        ({}, 0.2),
    ],
)
def test_whatever_is_known_is_used(known, within):
    assert_right(cq.fit(Y, theta=THETA, x=X, **known)(THETAS), wave_mean(THETAS), within)


def test_row_order_does_not_matter(rng):
    order = rng.permutation(128)
    means = [
        cq.fit(Y[rows], theta=THETA[rows], x=X[rows], x_dist=NORMAL)(0.3).mean
        for rows in (order, np.sort(order))
    ]
    assert means[0] == means[1]


def test_data_frames_are_matched_by_name(rng):
    table = pd.DataFrame({"phase": THETA, "b": X, "a": rng.random(128), "cost": Y})
    posterior = cq.fit(
        table[["cost"]],
        theta=table[["phase"]],
        x=table[["b", "a"]],
        x_dist=lambda t: {"a": UNIT, "b": stats.norm(0 * t["phase"])},
    )
    assert_right(posterior(pd.DataFrame({"phase": THETAS}))["cost"], wave_mean(THETAS), 1e-3)


def test_without_theta():
    nodes = np.r_[X[:30], X[:5] + 1e-13, X[:5]]
    assert_right(cq.fit(np.cos(nodes), x=nodes, x_dist=NORMAL)(), np.exp(-0.5), 1e-3)
    assert_right(cq.fit(np.cos(X), x=X, score=-X)(), np.exp(-0.5), 1e-3)
    plain = cq.fit(X)()
    assert (plain.mean, plain.std) == (
        pytest.approx(X.mean()),
        pytest.approx(stats.sem(X), rel=0.05),
    )


@pytest.mark.parametrize("shape", [Shape.RBF, Shape.MATERN52])
def test_stein_functions_have_mean_zero(shape):
    x = np.linspace(-9, 9, 1501)
    mass = stats.skewnorm(2).pdf(x) * (x[1] - x[0])
    score = -x + 2 * np.exp(stats.norm.logpdf(2 * x) - stats.norm.logcdf(2 * x))
    points = np.column_stack([x, score])[None]
    np.testing.assert_allclose(mass @ SteinKernel(shape, 1.3).gram(points)[0], 0, atol=1e-6)
    np.testing.assert_allclose(mass @ stein_polynomials(points, 3)[0], [1, 0, 0, 0], atol=1e-9)


def test_stein_is_exact_for_quadratics_under_a_gaussian_with_repeated_draws(rng):
    cov = np.array([[1e-6, 0.9], [0.9, 1e6]])
    x = rng.multivariate_normal([0, 0], cov, 30).repeat(rng.integers(1, 6, 30), axis=0)
    assert cq.fit(x[:, 0] * x[:, 1], x=x, score=-x @ np.linalg.inv(cov))().mean == pytest.approx(
        0.9, abs=1e-8
    )


@pytest.mark.parametrize(
    ("score", "message"),
    [(X, "sign looks wrong"), (-X / 10, "does not seem"), (2 - X, "does not seem")],
)
def test_a_foreign_score_is_dropped(score, message):
    with pytest.warns(cq.ReliabilityWarning, match=message):
        found = cq.fit(Y, theta=THETA, x=X, score=score)(0.5)
    assert found.interval() == cq.fit(Y, theta=THETA)(0.5).interval()


def test_a_score_that_misses_an_edge_of_the_support_is_dropped(rng):
    cut = stats.truncnorm(-1.3, np.inf)
    x = cut.rvs(3000, random_state=rng)
    with pytest.warns(cq.ReliabilityWarning, match="not used"):
        assert_right(cq.fit(x, x=x, score=-x)(), cut.mean(), 0.05)


def test_autocorrelation_widens_the_interval(rng):
    chain = signal.lfilter([1], [1, -0.9], rng.normal(size=20_000))
    assert cq.fit(chain)().std == pytest.approx(10 / np.sqrt(20_000), rel=0.2)


@tolerate_doubt
def test_a_constant_output_does_not_hide_a_chain(rng):
    theta, chain = rng.random(300), signal.lfilter([1], [1, -0.9], rng.normal(size=300))
    alone, beside = (cq.fit(y, theta=theta)(0.5) for y in (chain, np.c_[chain, 0 * chain]))
    assert beside.std[0] == pytest.approx(alone.std)


def test_the_interval_follows_noise_that_varies(rng):
    theta = rng.random(1500)
    estimate = cq.fit(np.sin(6 * theta) + rng.normal(0, 0.02 + theta**2), theta=theta)([0.1, 0.9])
    assert_right(estimate, np.sin([0.6, 5.4]), 0.15)
    assert 3 * estimate.std[0] < estimate.std[1] < 0.15


def test_redundant_columns_are_reported(rng):
    a, b = rng.random((2, 60))
    posterior = cq.fit(
        a + b**2, theta={"a": a, "b": b, "one": np.ones(60), "copy": a, "sum": a + 2 * b}
    )
    assert_right(posterior([0.5, 0.5, 1, 0.5, 1.5]), 0.75, 1e-3)
    assert [note.split(" of theta ")[1].split(".")[0] for note in posterior.diagnostics.notes] == [
        "is constant",
        "duplicates 'a'",
        "is collinear with earlier columns",
    ]


@tolerate_doubt
def test_the_interval_widens_away_from_the_runs(rng):
    t = np.linspace(0.3, 1, 40)
    estimate = cq.fit(np.exp(-2 * t) + rng.normal(0, 0.003, 40), theta=t)([0.3, 0.2, 0.1, 0])
    assert_right(estimate, np.exp(-2 * np.array([0.3, 0.2, 0.1, 0])), 0.2)
    assert (np.diff(estimate.std) > 0).all()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"theta": THETA[1:]}, "y has 128, theta has 127"),
        (
            {"y": np.where(np.arange(128) == 7, np.nan, Y)},
            "y, row 7, column 'y': the value is missing",
        ),
        ({"y": pd.Series([1, None, *Y[2:]], dtype="Float64", name="cost")}, "row 1, column 'cost'"),
        ({"theta": {"t": [0.1, "high", *THETA[2:]]}}, "row 1, column 't': 'high'"),
        (
            {"theta": pd.DataFrame(np.ones((128, 2)), columns=["a", "a"])},
            "repeats the column name 'a'",
        ),
        ({"y": pd.Series(Y), "theta": pd.Series(THETA)[::-1]}, "different orders"),
        ({"x_dist": stats.expon()}, r"row \d+, column 'x', which is outside the support"),
        ({"x_dist": stats.poisson(1)}, "outside the support"),
        ({"x_dist": [NORMAL] * 2}, "x has 1 column"),
        ({"x_dist": cq.Transform(np.exp, NORMAL)}, "Transform"),
        ({"score": X[1:]}, "differ in length"),
        ({"score": X, "x": None}, "x is missing"),
        ({"score": X, "theta": X}, "distinct draws at each θ"),
        ({"theta": np.ones(128)}, "same value in every row"),
    ],
)
def test_bad_tables(change, message):
    with pytest.raises((ValueError, TypeError), match=message):
        cq.fit(**{"y": Y, "theta": THETA, "x": X} | change)


def test_std_alone_gives_the_weighted_mean():
    std = np.tile([0.01, 1.0], 5)
    y = 3 + std * np.array([1, -1, -1, 1, 0.5, 1, -0.5, -1, 0, 0.3])
    estimate = cq.fit(y, std=std)()
    assert estimate.mean == pytest.approx(np.average(y, weights=std**-2))
    assert estimate.std == pytest.approx((std**-2).sum() ** -0.5, rel=0.01)


def test_scatter_beyond_std_is_counted():
    y = np.random.default_rng(0).normal(size=25)
    assert cq.fit(y, std=1e-3)().std == pytest.approx(stats.sem(y), rel=0.01)


@pytest.mark.parametrize("known", [{"theta": X[:40]}, {"x": X[:40], "x_dist": NORMAL}])
def test_precise_rows_count_more(known):
    std = np.tile([0.002, 1.0], 20)
    y = np.cos(X[:40]) + std * np.random.default_rng(1).normal(size=40)
    posterior = cq.fit({"a": y, "b": X[:40]}, std={"b": 0.0, "a": std}, **known)["a"]
    if "x" in known:
        assert_right(posterior(), np.exp(-0.5), 0.05)
    else:
        assert_right(posterior(0.3), np.cos(0.3), 0.01)


@pytest.mark.parametrize("theta", [None, np.linspace(0, 1, 150)])
def test_a_std_from_skewed_samples_does_not_bias_the_fit(theta):
    draws = np.random.default_rng(0).exponential(size=(150, 5))
    y, std = draws.mean(axis=1), stats.sem(draws, axis=1)
    assert np.average(y, weights=std**-2) < 0.75
    posterior = cq.fit(y, theta=theta, std=std)
    assert_right(posterior(None if theta is None else 0.5), 1, 0.25)
    assert "neighbours" in posterior.diagnostics.notes[-1]


@pytest.mark.parametrize("std", [-1.0, np.nan, np.ones(5), np.ones((128, 2)), "wide"])
def test_a_bad_std_is_refused(std):
    with pytest.raises((TypeError, ValueError), match="std"):
        cq.fit(Y, theta=THETA, std=std)


def test_rows_that_agree_by_chance_keep_their_std():
    estimate = cq.fit(np.ones(8), theta=np.arange(8.0), std=0.1)(3.0)
    assert 0.1 / 8**0.5 <= estimate.std < 0.1
