"""Posterior, Estimate and diagnostics."""

import pickle
import re

import numpy as np
import pytest
from helpers import NORMAL, THETAS, UNIT, wave
from scipy import stats

import condquad as cq


@pytest.fixture(scope="module", params=["joint", "two-stage"])
def posterior(request):
    def f(x, theta):
        return np.column_stack([np.abs(x - theta) - 1, 1 - 2 * np.abs(x - theta)])

    return cq.parametric(f, NORMAL, UNIT, budget=49, method=request.param, rng=0)


def test_std_cov_interval_and_sample_agree(posterior):
    estimate, cov = posterior(THETAS), posterior.cov(THETAS).reshape(14, 14)
    draws = posterior.sample(THETAS, 100_000, rng=0)
    np.testing.assert_allclose(np.diag(cov), estimate.std.ravel() ** 2, rtol=1e-6)
    np.testing.assert_allclose(np.cov(draws.reshape(-1, 14).T), cov, atol=0.05 * cov.max())
    assert np.linalg.eigvalsh(cov).min() > -1e-8 * cov.max()
    for level in (0.5, 0.95, 0.99):
        low, high = estimate.interval(level)
        np.testing.assert_allclose(((low < draws) & (draws < high)).mean(axis=0), level, atol=0.007)


def test_outputs_that_move_together_have_errors_that_do(posterior):
    cov = posterior.cov(0.5)
    assert cov[0, 1] / np.sqrt(cov[0, 0] * cov[1, 1]) < -0.99


def test_one_theta_gives_what_many_do(posterior):
    np.testing.assert_allclose(posterior(THETAS[2]).mean, posterior(THETAS).mean[2], rtol=1e-8)
    np.testing.assert_allclose(posterior(THETAS[2]).std, posterior(THETAS).std[2], rtol=1e-4)


def test_far_theta_warns_and_widens(posterior):
    with pytest.warns(cq.ReliabilityWarning, match="theta = 40 lies far outside") as caught:
        far = posterior(40)
    assert caught[0].filename == __file__
    assert (far.std > 3 * posterior(0.5).std).all()


@pytest.mark.parametrize(
    ("mean", "std", "text"),
    [
        (58640.37, 12.3, "58640 ± 12"),
        (58640.37, 123.0, "58640 ± 120"),
        (0.123456, 0.00996, "0.123 ± 0.010"),
        (-1e-4, 0.5, "0.00 ± 0.50"),
        (1.23456e-9, 2e-12, "1.2346e-09 ± 2.0e-12"),
        (2.5, 0.0, "2.5 ± 0"),
        (1e-12, 8e-8, "0 ± 8.0e-08"),
    ],
)
def test_estimates_print_the_digits_that_they_support(mean, std, text):
    assert str(cq.Estimate(mean, std)) == text


def test_interval_level_must_be_a_probability():
    with pytest.raises(ValueError, match="level is 95"):
        cq.Estimate(1.0, 1.0).interval(95)


def test_diagnostics_find_the_noise_and_the_idle_input():
    noise = np.random.default_rng(0)
    diagnostics = cq.parametric(
        lambda x, t: wave(x["used"], t) + noise.normal(0, 0.1, len(t)),
        {"used": NORMAL, "idle": NORMAL},
        UNIT,
        budget=128,
        rng=0,
    ).diagnostics
    found = diagnostics.outputs["y"]
    assert found.noise == pytest.approx(0.1, rel=0.25)
    assert found.relevance["used"] > 0.3 > 0.01 > found.relevance["idle"]
    assert found.explained > 0.9
    assert diagnostics.trustworthy
    assert re.search(r"Inputs that matter at a given θ: .*used", str(diagnostics))


@pytest.mark.parametrize(
    ("f", "x_dist", "budget", "concern"),
    [
        (lambda x: x.sum(axis=1), [NORMAL] * 10, 16, "too few"),
        (lambda x: x > 0.993, UNIT, 64, "so rare"),
        (lambda x: x**-3, UNIT, 64, "mean may not exist"),
    ],
)
def test_failed_checks_warn(f, x_dist, budget, concern):
    with pytest.warns(cq.ReliabilityWarning, match=concern):
        estimate = cq.integrate(f, x_dist, budget=budget, design="sobol", rng=1)
    assert not estimate.diagnostics.trustworthy
    assert "caution" in str(estimate.diagnostics)


def test_band_plot_shows_the_posterior(pyplot, posterior):
    _, ax = pyplot.subplots()
    assert posterior.plot(ax) is ax
    theta, mean = ax.lines[0].get_data()
    np.testing.assert_allclose(mean, posterior(theta).mean[:, 0], rtol=1e-8)
    assert ax.get_xlabel() == "theta"


@pytest.mark.parametrize("names", [["$a^$", "b"], ["a", "b", "$c_$"]])
def test_maps_and_slices_keep_names_as_text(pyplot, names):
    theta_dist = dict.fromkeys(names, stats.uniform(1, 1))
    axes = cq.parametric(
        lambda x, t: x + sum(t.values()), NORMAL, theta_dist, budget=24, rng=0
    ).plot()
    assert len(axes) == len(names)
    axes[0].figure.canvas.draw()
    assert axes[0].get_xlabel().replace("\\", "") == names[0]


def test_an_estimate_takes_a_format():
    assert f"{cq.Estimate(1234.5, 0.26):,.1f}" == "1,234.5 ± 0.3"


def test_a_posterior_can_be_sent_to_another_process(posterior):
    copy = pickle.loads(pickle.dumps(posterior))
    np.testing.assert_allclose(copy(0.5).interval(), posterior(0.5).interval(), rtol=1e-9)


def test_a_constant_in_a_list_holds_its_input():
    x = np.random.default_rng(0).normal(size=(24, 2))
    posterior = cq.fit(x @ [1, 2], x=x, x_dist=[stats.norm(), stats.norm()])
    assert posterior.under([stats.norm(0.5, 0.5), 0.3])().mean == pytest.approx(1.1)
