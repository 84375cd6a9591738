"""Polynomials, directions, limits, boundaries and decades are found, with honest intervals."""

import pickle
from dataclasses import replace

import numpy as np
import pytest
from helpers import NORMAL, THETAS, UNIT, assert_right
from scipy import optimize, special, stats

import condquad as cq
from condquad._emulators.candidates import Candidate
from condquad._emulators.coordinates import InputScale
from condquad._emulators.search.tuner import Tuner
from condquad._emulators.search_space import SearchSpace
from condquad._emulators.unresolved import variance_along_theta
from condquad._gp.classifier import Classifier
from condquad._kernels.kernels import Shape
from condquad._kernels.product import ProductKernel
from condquad._measures.sobol import sobol_scores
from condquad._quadrature.variance_reduction import ImportanceDensity, with_product_control


def model_of(posterior):
    return posterior.diagnostics.outputs["y"].model


def test_a_polynomial_of_correlated_inputs_is_exact():
    cov = np.array([[1, 0.5, 0.2], [0.5, 2, -0.3], [0.2, -0.3, 1]])
    posterior = cq.parametric(
        lambda x, t: x[:, 0] * x[:, 1] * x[:, 2] + t * x[:, 1] ** 2,
        lambda t: stats.multivariate_normal([t, 1, 0], cov),
        UNIT,
        budget=48,
        rng=0,
    )
    assert "exact polynomial" in model_of(posterior)
    assert_right(posterior(THETAS), -0.3 * THETAS + 0.2 + 3 * THETAS, 1e-12, unseen=0.002)


def test_a_sparse_polynomial_of_many_skewed_inputs_is_exact():
    def f(x):
        return x[:, :5].sum(axis=1) + x[:, 7] * x[:, 19] + x[:, 3] ** 3

    assert_right(cq.integrate(f, [stats.gamma(2)] * 20, budget=96, rng=0), 10 + 4 + 24, 1e-8)


def test_a_polynomial_is_exact_in_the_low_rank_form(rng):
    x, theta = rng.normal(size=(2100, 2)), rng.random(2100)
    posterior = cq.fit(x[:, 0] ** 2 * theta + x[:, 1], x=x, theta=theta, x_dist=[NORMAL] * 2)
    assert posterior.diagnostics.form == "low-rank"
    assert_right(posterior(THETAS), THETAS, 1e-12, unseen=1e-6)


def test_a_few_values_do_not_pass_for_a_polynomial():
    theta = np.repeat([0.0, 1, 2], 12)
    x = np.tile(stats.norm.ppf(np.arange(0.5, 12) / 12), 3)
    found = cq.fit(x + np.sin(2 * theta), x=x, theta=theta, x_dist=NORMAL)(0.5)
    assert abs(found.mean - np.sin(1)) < 4 * found.std


@pytest.mark.parametrize("seed", range(4))
def test_a_slanted_wave_is_found_on_every_seed(seed):
    posterior = cq.parametric(
        lambda x, t: np.sin(x @ [0.8, 0.6, -0.5, 0.3] + t @ [1, -0.5]),
        [NORMAL] * 4,
        [stats.uniform(0, 2)] * 2,
        budget=64,
        rng=seed,
    )
    theta = np.column_stack([2 * THETAS, THETAS[::-1]])
    assert_right(posterior(theta), np.sin(theta @ [1, -0.5]) * np.exp(-0.67), 3e-4)


def test_two_directions_are_found():
    def f(x):
        return np.cos(x.sum(axis=1) / 2) + np.exp(x @ [0.3, -0.2, 0, 0.2, -0.3])

    found = cq.integrate(f, [NORMAL] * 5, budget=96, rng=0)
    assert_right(found, np.exp(-0.625) + np.exp(0.13), 1e-4)


def test_a_curved_kink_is_no_noise():
    posterior = cq.parametric(
        lambda z, vol: np.maximum(np.exp(vol * z - vol**2 / 2) - 1, 0),
        NORMAL,
        stats.uniform(0.1, 0.8),
        budget=128,
        rng=0,
    )
    assert "cut off" in model_of(posterior)
    posterior = pickle.loads(pickle.dumps(posterior))  # as a worker process returns it
    assert_right(posterior(THETAS), 2 * stats.norm.cdf(THETAS / 2) - 1, 1e-3)


def test_the_chance_of_crossing_a_curved_limit():
    posterior = cq.parametric(
        lambda x, t: 1.0 * ((x**2).sum(axis=1) > 1 + 2 * t), [NORMAL] * 2, UNIT, budget=200, rng=0
    )
    assert_right(posterior(THETAS), np.exp(-0.5 - THETAS), 0.015)


def test_a_likelihood_has_an_even_relative_error():
    posterior = cq.parametric(
        lambda x, t: np.exp(-2 * ((x - t[:, None]) ** 2).sum(axis=1)),
        [NORMAL] * 2,
        stats.uniform(0, 4),
        budget=48,
        rng=0,
    )
    found = posterior(4 * THETAS)
    np.testing.assert_allclose(found.mean, np.exp(-0.8 * (4 * THETAS) ** 2) / 5, rtol=5e-3)
    assert (found.interval()[0] > 0).all()


def test_jumps_along_many_inputs():
    """The error is that of an average of rough values, so three seeds are pooled."""
    estimates = [
        cq.parametric(
            lambda x, t: (x < t[:, None]).mean(axis=1), [UNIT] * 8, UNIT, budget=256, rng=seed
        )(THETAS)
        for seed in range(3)
    ]
    errors = np.array([each.mean - THETAS for each in estimates])
    stds = np.array([each.std for each in estimates])
    assert np.sqrt(np.mean(errors**2)) < 0.017
    assert np.all((np.abs(errors) < 3 * stds) & (stds < 0.04))


def test_the_classifier_against_exact_evidence_and_differences(rng):
    points, parameters = rng.normal(size=(5, 2)), np.array([0.3, -0.2, -1.0])
    signs = np.sign(points[:, 0] + 0.3)

    def fitted(at):
        return Classifier(
            lambda lengths: ProductKernel((Shape.RBF,) * 2, lengths), at, points, signs, None
        )

    cov = fitted(parameters).kernel(points, points) + 1 + np.exp(-1) * np.eye(5)
    draws = rng.multivariate_normal(np.zeros(5), cov, 400_000)
    orthant = special.logsumexp(0 * draws[(draws * signs > 0).all(axis=1), 0]) - np.log(400_000)
    assert fitted(parameters).value == pytest.approx(-orthant, abs=0.03)
    slopes = optimize.approx_fprime(parameters, lambda at: fitted(at).value, 1e-4)
    np.testing.assert_allclose(fitted(parameters).gradient(), slopes, atol=0.01)


@pytest.mark.slow
def test_terms_do_not_rest_on_single_runs_of_a_long_tail():
    posterior = cq.parametric(
        lambda x, t: 1 / x, lambda t: stats.zipf(t), stats.uniform(2.5, 1), budget=20, rng=0
    )
    assert_right(posterior(3.0), special.zeta(4) / special.zeta(3), 5e-3)


def test_a_stack_that_is_nearly_zero_over_much_of_theta_does_not_run_away():
    def bumps(x, theta):
        squares = [((x - at) ** 2).sum(axis=1) + (theta - at) ** 2 for at in (0.3, 0.7)]
        return np.exp(-40 * squares[0]) + np.exp(-40 * squares[1])

    along = np.sqrt(np.pi / 40) * np.ptp(stats.norm.cdf(np.sqrt(80) * np.array([-0.3, 0.7])))
    truth = along**2 * sum(np.exp(-40 * (THETAS - at) ** 2) for at in (0.3, 0.7))
    assert_right(cq.parametric(bumps, [UNIT] * 2, UNIT, budget=64, rng=0)(THETAS), truth, 0.03)


def test_a_regression_turns_its_parameters_to_the_direction_that_matters(rng):
    theta = rng.normal(size=(260, 5))
    truth = np.sin(theta @ [1.2, -0.8, 0.6, 1.0, -0.7])
    posterior = cq.fit((truth + 0.02 * rng.normal(size=260))[:160], theta=theta[:160])
    estimate = posterior(theta[160:])
    low, high = estimate.interval()
    assert np.median(np.abs(estimate.mean - truth[160:])) < 0.02
    assert np.mean((low < truth[160:]) & (truth[160:] < high)) > 0.9


@pytest.mark.parametrize("spread", [0.4, 0.5])
def test_a_control_variate_that_runs_away_beyond_its_nodes_is_dropped(spread):
    def peak(z):
        return 1 / (1 + ((z - 0.5) / 0.2) ** 2)

    density = ImportanceDensity(np.array([0.5]), np.array([spread]), focused=True)
    scores, weights = density.rule(sobol_scores(1, 0, 4096, 0))
    total = with_product_control(peak(scores)[None], scores, weights, origin=0.0).sum()
    assert total == pytest.approx(NORMAL.expect(peak), rel=0.01)


@pytest.mark.parametrize("seed", [0, 3])
def test_ripples_along_theta_that_pass_for_noise_are_in_the_interval(seed):
    rng = np.random.default_rng(seed)
    x, theta, at = rng.random((200, 3)), rng.random(200), np.linspace(0.03, 0.97, 40)
    y = x[:, 0] + theta + 0.1 * (np.sin(70 * theta) + np.sin(50 * x).sum(axis=1))
    low, high = cq.fit(y, theta=theta, x=x, x_dist=[stats.uniform()] * 3)(at).interval()
    truth = 0.5 + at + 0.1 * (np.sin(70 * at) + 3 * (1 - np.cos(50)) / 50)
    assert np.mean((low < truth) & (truth < high)) > 0.9


def test_a_faint_ripple_along_theta_is_measured_and_noise_seldom_passes_for_one(rng):
    theta, noise = rng.random((256, 1)), rng.normal(size=(256, 200))
    assert np.mean(variance_along_theta(theta, noise) > 0) < 0.12
    found = variance_along_theta(theta, noise + 0.5 * np.sin(60 * theta))
    assert np.mean(found > 0) > 0.8
    assert 0.5 < np.median(found) / (0.5**2 / 2) < 2


@pytest.mark.parametrize("seed", range(3))
def test_sampling_one_input_leaves_no_hidden_error(seed):
    def f(x, t):
        return x**0.7 * np.exp(-x / 2)

    posterior = cq.parametric(
        f, lambda t: stats.gamma(t), stats.uniform(0.5, 2), budget=96, rng=seed
    )
    at = np.linspace(0.6, 2.4, 7)
    assert_right(posterior(at), special.poch(at, 0.7) / 1.5 ** (at + 0.7), 1e-6)


def test_a_rough_rotated_winner_stays_in_the_next_search(rng):
    x_dist = stats.multivariate_normal([0, 0], [[1, 0.5], [0.5, 1]])
    x = x_dist.rvs(64, random_state=rng)
    runs = cq.fit(np.abs(x @ [1, -2]), theta=rng.random(64), x=x, x_dist=x_dist)._view.fit.runs
    rough = Candidate(InputScale.VALUES, Shape.MATERN32, Shape.RBF)
    tuner = Tuner(runs, SearchSpace())
    assert not tuner.allows(rough)  # it has no closed form
    assert tuner.allows(replace(rough, directions=((0.6, -0.8, 0.0),)))


def _covered(estimate, truth):
    low, high = estimate.interval()
    return np.mean((low < truth) & (truth < high))


@pytest.mark.parametrize("seed", range(2))
def test_a_faint_effect_of_theta_is_found_under_noise(seed):
    rng = np.random.default_rng(seed)
    x, theta, at = rng.normal(size=(3000, 4)), rng.random(3000), np.linspace(0.05, 0.95, 20)
    y = np.sin(x[:, 1]) + 0.2 * np.cos(9 * theta) + rng.normal(size=3000)
    found = cq.fit(y, theta=theta, x=x, x_dist=[NORMAL] * 4)(at)
    assert np.std(found.mean - 0.2 * np.cos(9 * at)) < 0.08  # a flat line leaves 0.14
    assert _covered(found, 0.2 * np.cos(9 * at)) > 0.8


def test_every_run_counts_where_f_is_a_random_event(rng):
    x, theta, at = rng.normal(size=(20_000, 2)), rng.random(20_000), np.linspace(0.05, 0.95, 20)
    y = 1.0 * (x[:, 0] + np.sin(3 * theta) + rng.normal(size=20_000) > 1)
    found = cq.fit(y, theta=theta, x=x, x_dist=[NORMAL] * 2)(at)
    assert_right(found, special.ndtr((np.sin(3 * at) - 1) / np.sqrt(2)), 0.03)


@pytest.mark.parametrize("seed", range(2))
def test_a_steep_process_does_not_stand_in_for_a_jump(seed):
    rng = np.random.default_rng(seed)
    x, theta, at = rng.normal(size=(250, 3)), rng.random(250), np.linspace(0.05, 0.95, 20)
    y = 1.0 * (x @ [0.6, 0.8, 0] + 2 * theta > 2)
    posterior = cq.fit(y, theta=theta, x=x, x_dist=[NORMAL] * 3)
    assert "a jump across a boundary" in str(posterior.diagnostics)
    assert _covered(posterior(at), special.ndtr(2 * at - 2)) > 0.8
