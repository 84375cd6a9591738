"""The distribution of one noisy run, against exact answers."""

from functools import cache

import numpy as np
import pytest
from helpers import NORMAL, assert_right, tolerate_doubt
from scipy import special, stats

import condquad as cq

THETA = np.linspace(0, 1, 600)
AT = np.array([0.15, 0.5, 0.85])


@cache
def fitted(name):
    rng = np.random.default_rng(0)
    noise = rng.normal(size=len(THETA))
    y = {
        "modes": 5 * (rng.random(len(THETA)) < THETA) + 0.2 * noise,
        "counts": rng.poisson(1 + 4 * THETA),
        "atom": np.maximum(2 * THETA - 1 + noise, 0),
        "uneven": THETA + noise * (0.05 + np.exp(-(((THETA - 0.5) / 0.15) ** 2))),
        "sharp": 1000 * THETA + noise,
        "two values": np.where(rng.random(len(THETA)) < THETA, 7, -3),
    }[name]
    return cq.fit(y, theta=THETA)


def test_two_modes_change_their_shares():
    outcome = fitted("modes").outcome(AT)
    assert_right(outcome.probability(above=2.5), AT, 0.08)
    assert_right(outcome.probability(above=1, below=4), 0 * AT, 0.02)
    assert_right(outcome.probability(above=4, below=1), 1 + 0 * AT, 0.02)
    assert np.abs(outcome.quantile(0.5).mean[[0, 2]] - [0.04, 4.96]).max() < 0.2


def test_limits_are_strict_and_quantiles_of_counts_are_whole():
    outcome, truth = fitted("counts").outcome(AT), stats.poisson(1 + 4 * AT)
    assert_right(outcome.probability(above=2), truth.sf(2), 0.08)
    assert_right(outcome.probability(below=2), truth.cdf(1), 0.08)
    quantile = outcome.quantile(0.7)
    assert not (quantile.mean % 1).any()
    assert_right(quantile, truth.ppf(0.7), 1)


def test_an_atom_holds_the_quantiles_within_it():
    outcome = fitted("atom").outcome(AT)
    assert_right(outcome.probability(above=0), special.ndtr(2 * AT - 1), 0.08)
    assert_right(outcome.quantile(0.3), np.maximum(2 * AT - 1 + special.ndtri(0.3), 0), 0.3)
    assert abs(outcome.quantile(0.3).mean[0]) < 1e-9


def test_the_std_follows_a_noisy_stretch():
    truth = 0.05 + np.exp(-(((AT - 0.5) / 0.15) ** 2))
    assert_right(fitted("uneven").outcome(AT).std(), truth, 0.25 * truth)


def test_noise_far_below_the_trend_is_resolved():
    outcome = fitted("sharp").outcome(AT)
    assert_right(outcome.quantile(0.9), 1000 * AT + special.ndtri(0.9), 0.3)
    assert_right(fitted("sharp").outcome(0.5).probability(above=501), special.ndtr(-1), 0.08)


def test_what_the_runs_cannot_show_is_open_on_its_own_side():
    outcome = fitted("uneven").outcome(0.5)
    low, high = outcome.quantile([1e-6, 0.5, 1 - 1e-6]).interval()
    assert np.isinf([low, high]).tolist() == [[True, False, False], [False, False, True]]
    assert 1.5 < low[2] < 5
    assert outcome.probability(above=20).interval()[1] > 1 / len(THETA)


def test_two_values_follow_from_the_mean():
    outcome = fitted("two values").outcome(AT)
    assert_right(outcome.probability(below=7), 1 - AT, 0.08)
    assert not outcome.probability(above=7).mean.any()
    assert outcome.quantile(0.75).mean.tolist() == [-3, 7, 7]
    assert_right(outcome.std(), 10 * np.sqrt(AT * (1 - AT)), 0.5)


def test_a_response_interpolates_the_distribution():
    assert_right(fitted("atom").outcome().probability(above=0)(AT), special.ndtr(2 * AT - 1), 0.08)


@pytest.mark.slow
@tolerate_doubt
def test_each_point_of_a_curve_has_its_own_noise():
    rng = np.random.default_rng(0)
    theta, stds = THETA[::3], np.linspace(0.2, 1, 12)
    outcome = cq.fit(theta[:, None] + stds * rng.normal(size=(200, 12)), theta=theta).outcome(0.5)
    assert_right(outcome.std(), stds, 0.2 * stds)
    assert_right(outcome.quantile(0.8), 0.5 + stds * special.ndtri(0.8), 0.4 * stds)


def test_a_flat_mean_does_not_give_the_results_away():
    x, y = np.random.default_rng(0).normal(size=(2, 200))
    outcome = cq.fit(y, x=x, x_dist=NORMAL).outcome()
    assert_right(outcome.quantile([0.2, 0.8]), special.ndtri([0.2, 0.8]), 0.25)


def test_x_and_noise_both_count():
    rng = np.random.default_rng(0)
    x, noise = rng.normal(size=(2, 200))
    y = THETA[::3] + x + noise
    outcome = cq.fit(y, x=x, theta=THETA[::3], x_dist=NORMAL).outcome(0.5)
    assert_right(outcome.std(), np.sqrt(2), 0.15)
    assert_right(outcome.probability(above=1.5), special.ndtr(-(0.5**0.5)), 0.08)


def test_reweighted_draws_are_their_own_distribution():
    x = np.random.default_rng(0).normal(size=4000)
    outcome = cq.reweight(x, lambda shift: shift * x, stats.uniform()).outcome(AT)
    assert_right(outcome.quantile(0.9), AT + special.ndtri(0.9), 0.15)
    assert_right(outcome.probability(above=1), special.ndtr(AT - 1), 0.03)
    assert_right(outcome.std(), 1 + 0 * AT, 0.08)
    assert np.isinf(outcome.quantile(0.99999).interval()[1]).all()


def test_a_little_unseen_mass_moves_a_quantile_only_a_little():
    def f(x, theta):
        return np.exp(0.2 * x[:, 0]) + 0.1 * x[:, 1] + theta

    x_dist = stats.multivariate_normal(cov=[[1, 0.9], [0.9, 1]])
    posterior = cq.parametric(f, x_dist, stats.uniform(0, 10), budget=24, rng=0)
    found = posterior.outcome(5).quantile(0.05)
    low, high = found.interval()
    assert low < np.quantile(f(x_dist.rvs(10**6, 0), 5), 0.05) < high
    assert found.std < 0.02
