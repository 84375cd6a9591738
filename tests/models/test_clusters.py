"""Runs that share an input count as the few draws that they are."""

import numpy as np
import pytest
from helpers import NORMAL, THETAS, assert_right, tolerate_doubt
from scipy import special, stats

import condquad as cq
from condquad._quadrature.two_stage.common_seeds import shared_loadings


def crossed(draws, count):
    return np.repeat(draws, count, axis=0), np.tile(np.linspace(0, 1, count), len(draws))


def radius(x):
    return np.sqrt((x**2).sum(axis=1))


def mean_radius(dim):
    return np.sqrt(2) * special.gamma((dim + 1) / 2) / special.gamma(dim / 2)


@pytest.mark.parametrize(("dim", "rows"), [(2, 10), (6, 16), (3, 40)])
def test_the_same_draws_at_every_theta(rng, dim, rows):
    x, theta = crossed(rng.normal(size=(rows, dim)), 6)
    posterior = cq.fit((1 + theta) * radius(x), theta=theta, x=x, x_dist=[NORMAL] * dim)
    assert_right(posterior(THETAS), (1 + THETAS) * mean_radius(dim), 1)


def test_common_random_numbers_under_a_moving_distribution(rng):
    z, theta = crossed(rng.normal(size=(10, 2)), 10)
    x = z + theta[:, None]
    posterior = cq.fit(radius(z), theta=theta, x=x, x_dist=lambda t: [stats.norm(t)] * 2)
    assert_right(posterior(THETAS), np.full(7, mean_radius(2)), 0.6)


@tolerate_doubt
def test_the_same_discrete_draws_at_every_theta(rng):
    x, theta = crossed(rng.integers(2, size=(16, 8)), 6)
    found = cq.fit(theta + radius(x), theta=theta, x=x, x_dist=[stats.bernoulli(0.5)] * 8)(THETAS)
    assert_right(found, THETAS + stats.binom(8, 0.5).expect(np.sqrt), 0.3)


def test_a_few_rows_of_several_thetas(rng):
    theta, x, at = rng.random((10, 2)).repeat(10, axis=0), rng.normal(size=100), rng.random((5, 2))
    posterior = cq.fit(np.exp(radius(theta)) + x**2, theta=theta, x=x, x_dist=NORMAL)
    assert_right(posterior(at), np.exp(radius(at)) + 1, 0.3)


def test_a_true_polynomial_is_still_exact(rng):
    x, theta = crossed(rng.normal(size=(30, 3)), 6)
    posterior = cq.fit(x[:, 0] * theta + x[:, 1] ** 2, theta=theta, x=x, x_dist=[NORMAL] * 3)
    assert_right(posterior(THETAS), np.ones(7), 1e-12, unseen=0.05)


def test_too_few_distinct_draws_warn(rng):
    z, theta = crossed(rng.normal(size=(8, 6)), 8)
    with pytest.warns(cq.ReliabilityWarning, match="only 8 distinct draws of x"):
        cq.fit(theta + radius(z), theta=theta, x=z, x_dist=[NORMAL] * 6)


@pytest.mark.parametrize("count", [6, 260])  # the dense form, and the low-rank one
def test_common_seeds_give_about_the_error_of_their_mean(rng, count):
    seeds, theta = crossed(np.arange(8), count)
    luck = rng.normal(0, 0.2, 8)
    y = np.sin(3 * theta) * (1 + luck[seeds])
    found = cq.fit(y, theta=theta, x={"seed": seeds}, x_dist={"seed": cq.Seed()})(0.5)
    assert 0.5 < found.std / stats.sem(luck) < 6


@pytest.mark.parametrize(("count", "seeds"), [(20, 8), (20, 4), (200, 8)])
@pytest.mark.parametrize("form", ["added", "multiplied", "in part", "shuffled"])
def test_common_seeds_that_no_column_shows(rng, form, count, seeds):
    luck, theta = crossed(stats.zscore(rng.normal(size=seeds), ddof=1), count)
    y = np.exp(theta - 0.5) * (1 + luck) if form == "multiplied" else theta + luck
    y += 0.5 * rng.normal(size=len(y)) * (form == "in part")
    rows = rng.permutation(len(y)) if form == "shuffled" else slice(None)
    assert 0.9 < cq.fit(y[rows], theta=theta[rows])(0.5).std * np.sqrt(seeds) < 2.5


def test_independent_replicates_are_not_taken_for_common_seeds(rng):
    groups = list(np.arange(160).reshape(20, 8))
    spreads = np.exp(np.linspace(0, 6, 20)).repeat(8)[:, None]
    tables = [*rng.lognormal(0, 2, (20, 160, 1)), *(spreads * rng.normal(size=(20, 160, 1)))]
    assert all(shared_loadings(groups, y) is None for y in tables)


def test_one_regression_of_all_rows_refuses_common_seeds(rng):
    luck, theta = crossed(rng.normal(size=8), 20)
    with pytest.raises(ValueError, match="same seeds"):
        cq.fit(theta + luck, theta=theta, method="joint")
