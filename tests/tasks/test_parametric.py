"""I(θ) by each method and design."""

import numpy as np
import pytest
from helpers import NORMAL, THETAS, UNIT, Counted, assert_right, wave, wave_mean
from scipy import special, stats

import condquad as cq

DESIGNS = ["auto", "sobol", "iid", "shared", "active"]


@pytest.mark.parametrize("design", DESIGNS)
@pytest.mark.parametrize("method", ["joint", "two-stage"])
def test_methods_and_designs(method, design):
    f = Counted(wave)
    posterior = cq.parametric(f, NORMAL, UNIT, budget=130, method=method, design=design, rng=1)
    assert 121 <= f.runs <= 130
    assert posterior.diagnostics.method == method
    assert_right(posterior(THETAS), wave_mean(THETAS), 0.03 if design == "iid" else 2e-3)


@pytest.mark.parametrize("method", ["joint", "two-stage"])
@pytest.mark.parametrize(
    ("x_dist", "truth"),
    [
        (lambda t: stats.gamma(1 + t), lambda t: 2 ** -(1 + t)),
        (lambda t: stats.uniform(0, 1 + t), lambda t: -np.expm1(-1 - t) / (1 + t)),
        (lambda t: stats.poisson(1 + t), lambda t: np.exp((1 + t) * np.expm1(-1))),
        (lambda t: stats.Normal(mu=t, sigma=0.5), lambda t: np.exp(0.125 - t)),
        (cq.Transform(lambda u, t: t + u / 2, NORMAL), lambda t: np.exp(0.125 - t)),
        (lambda t: cq.Transform(lambda u: t + u / 2, NORMAL), lambda t: np.exp(0.125 - t)),
    ],
    ids=["gamma", "uniform", "poisson", "new-style", "transform", "transform of θ"],
)
def test_distributions_that_depend_on_theta(x_dist, truth, method):
    posterior = cq.parametric(
        lambda x, t: np.exp(-x), x_dist, UNIT, budget=100, method=method, rng=0
    )
    assert_right(posterior(THETAS), truth(THETAS), 5e-3)


def test_named_parameters_and_several_outputs():
    posterior = cq.parametric(
        lambda x, t: np.column_stack([x**2, x + t["mu"], np.ones(len(x)) * t["sd"]]),
        lambda t: stats.norm(t["mu"], t["sd"]),
        {"mu": UNIT, "sd": stats.uniform(1, 1)},
        budget=48,
        rng=0,
    )
    assert_right(posterior({"sd": 1.5, "mu": 0.5}), [2.5, 1, 1.5], 1e-3)
    assert posterior({"sd": 1.5, "mu": THETAS}).mean.shape == (7, 3)
    assert posterior([[0.5, 1.5]]).mean.shape == (1, 3)
    assert posterior.cov([[0.5, 1.5], [0.2, 1.2]]).shape == (2, 3, 2, 3)


@pytest.mark.parametrize(
    "options", [{}, {"method": "two-stage"}, {"method": "two-stage", "design": "shared"}]
)
def test_many_outputs_share_one_model(options):
    shifts = np.linspace(0, 1, 12)
    posterior = cq.parametric(
        lambda x, t: wave(x[:, None], t[:, None] + shifts),
        NORMAL,
        UNIT,
        budget=144,
        rng=0,
        **options,
    )
    assert_right(posterior(THETAS), wave_mean(THETAS[:, None] + shifts), 2e-3)


def test_a_column_stays_a_column():
    posterior = cq.parametric(lambda x, t: np.cos(x + 2 * t), [NORMAL], [UNIT], budget=40, rng=0)
    assert_right(posterior(THETAS[:, None]), wave_mean(THETAS)[:, None], 1e-3)


def test_the_seed_decides_the_result():
    def mean(rng):
        return cq.parametric(wave, NORMAL, UNIT, budget=32, rng=rng)(0.3).mean

    assert mean(5) == mean(5) == mean(np.random.default_rng(5)) != mean(6)


@pytest.mark.parametrize("method", ["joint", "two-stage"])
@pytest.mark.parametrize(
    ("a", "b", "x_unit", "theta_unit"), [(-3, 1e9, 1, 1), (1, 0, 1e-6, 1), (1, 0, 1, 1e-6)]
)
@pytest.mark.slow
def test_changing_units(a, b, x_unit, theta_unit, method):
    def solve(a, b, x_unit, theta_unit):
        return cq.parametric(
            lambda x, t: a * np.tanh(x / x_unit * (1 + t / theta_unit) - 2) + b,
            lambda t: stats.gamma(2 + t / theta_unit, scale=x_unit),
            stats.uniform(0, theta_unit),
            budget=64,
            method=method,
            rng=0,
        )(THETAS * theta_unit)

    allowed = 1.5 if b else 0.2  # adding 1e9 rounds f, which may tip the search
    plain, changed = solve(1, 0, 1, 1), solve(a, b, x_unit, theta_unit)
    assert (np.abs((changed.mean - b) / a - plain.mean) < allowed * plain.std).all()


def test_groups_can_be_inspected():
    posterior = cq.parametric(wave, NORMAL, UNIT, budget=100, method="two-stage", n_theta=8, rng=0)
    groups = posterior.groups
    assert groups.size.tolist() == [12] * 8
    assert (np.abs(groups.mean - wave_mean(groups.theta)) < 4 * np.sqrt(groups.variance)).all()
    assert groups.variance.max() < 1e-4
    assert cq.parametric(wave, NORMAL, UNIT, budget=16, rng=0).groups is None


def test_shared_nodes_keep_their_common_error_in_the_interval():
    posterior = cq.parametric(
        lambda x, t: np.abs(x) + t,
        NORMAL,
        UNIT,
        budget=800,
        n_theta=100,
        method="two-stage",
        design="shared",
        rng=0,
    )
    assert posterior.diagnostics.form == "kronecker"
    estimate, cov = posterior([0.2, 0.8]), posterior.cov([0.2, 0.8])
    assert_right(estimate, np.sqrt(2 / np.pi) + np.array([0.2, 0.8]), 0.1)
    modelled = estimate.std**2 * (1 - estimate.diagnostics.error_budget.get("unseen", 0))
    np.testing.assert_allclose(modelled, posterior.groups.variance[0], rtol=0.05)
    assert cov[0, 1] > 0.99 * cov[0, 0]


def test_a_jump_across_a_slanted_plane_is_found():
    posterior = cq.parametric(
        lambda x, t: x @ [1, -2] > 3 * t, [NORMAL] * 2, UNIT, budget=160, rng=0
    )
    assert "jump" in posterior.diagnostics.outputs["y"].model
    assert_right(posterior(THETAS), stats.norm.sf(3 * THETAS / np.sqrt(5)), 0.02)


def test_a_logarithm_whose_mass_lies_below_every_run():
    posterior = cq.parametric(
        lambda x, _: np.log(x), lambda t: stats.gamma(t), stats.uniform(0.3, 3), budget=64, rng=0
    )
    thetas = np.array([0.35, 0.5, 2.0])
    assert_right(posterior(thetas), special.digamma(thetas), 1e-3)
