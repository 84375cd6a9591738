"""A known rule on the model of f, against exact answers and brute force."""

from functools import cache

import numpy as np
import pytest
from helpers import NORMAL, THETAS, UNIT, assert_right, tolerate_doubt
from scipy import stats

import condquad as cq

DRAWS = NORMAL.ppf(stats.qmc.Sobol(2, rng=0).random(2**16))


def branches(x, theta):
    return {"a": np.sin(x[:, 0]) + theta, "b": np.exp(x[:, 1] / 3) - theta**2}


def least(y, x, theta):
    return np.minimum(y["a"], y["b"])


def switch(y, x, theta):
    return np.where(y["a"] > 0.5, y["b"] + 1, theta * x[:, 0] ** 2)


def values(g, theta, x=DRAWS):
    return g(branches(x, theta), x, theta)


def truth(g, thetas=THETAS, x=DRAWS):
    return np.array([values(g, theta, x).mean() for theta in thetas])


@cache
def parts():
    return cq.parametric(branches, [NORMAL] * 2, UNIT, budget=48, rng=0)


@cache
def applied(g):
    return parts().apply(g)


def assert_near(estimate, brute_force, within):
    """Brute force has an error of its own."""
    error = np.abs(estimate.mean - brute_force)
    assert np.all(error < within), (estimate, brute_force)
    assert np.all(error < 4 * estimate.std + within / 10), (estimate, brute_force)
    assert np.all(estimate.std < 3 * within), estimate


@pytest.mark.parametrize("g", [least, switch])
def test_a_kink_or_a_jump_costs_no_runs(g):
    assert_near(applied(g)(THETAS), truth(g), 2e-3)


def test_every_question_is_answered():
    posterior = applied(least)
    grid = np.linspace(0, 1, 201)
    curve = truth(least, grid)
    assert_near(posterior.maximum().value, curve.max(), 1e-3)
    assert_near(posterior.crossing(0.0), np.interp(0, curve[:80], grid[:80]), 2e-3)
    assert_near(posterior.difference(0.9, 0.1), curve[180] - curve[20], 1e-3)
    assert_near(posterior.expect(), np.trapezoid(curve, grid), 1e-3)
    outcome, brute_force = posterior.outcome(0.5), values(least, 0.5)
    assert_near(outcome.quantile(0.9), np.quantile(brute_force, 0.9), 5e-3)
    assert_near(outcome.probability(above=1.2), np.mean(brute_force > 1.2), 2e-3)
    assert_near(posterior.predict(DRAWS[:5], 0.5), brute_force[:5], 5e-3)
    narrower = posterior.under([stats.norm(0.2, 0.7)] * 2)
    assert_near(narrower(THETAS), truth(least, x=0.2 + 0.7 * DRAWS), 1e-3)
    at_fixed = [
        values(least, 0.5, np.c_[0 * DRAWS[:2048, 0] + a, DRAWS[:2048, 1]]).mean()
        for a in DRAWS[:512, 0]
    ]
    share = posterior.sobol_indices(0.5).first_order.mean[0]
    assert share == pytest.approx(np.var(at_fixed) / brute_force.var(), abs=0.01)


def test_rules_compose_and_keep_their_correlation():
    both = parts().apply(lambda y, x, t: {"least": least(y, x, t), "twice": 2 * least(y, x, t)})
    assert (both["twice"] - 2 * both["least"])(0.5).std < 0.05 * both["least"](0.5).std + 1e-9
    squared = both.apply(lambda y, x, t: y["least"] ** 2)
    assert_near(squared(THETAS), truth(lambda *each: least(*each) ** 2), 2e-3)


def test_an_indicator_has_the_error_of_its_edge():
    def passes(y, x, theta):
        return y["a"] > y["b"]

    estimate = applied(passes)(THETAS)
    assert_near(estimate, truth(passes), 3e-3)
    assert (estimate.std > 0).all()


def test_a_curve_from_a_loaded_table(tmp_path, rng):
    times = np.linspace(0, 3, 60)

    def response(x, theta):
        return np.exp(np.outer(x / 5 - 1, times)) * np.sin(np.outer(2 + theta + 0 * x, times))

    x, theta = NORMAL.ppf(stats.qmc.Sobol(1, rng=0).random(64)[:, 0]) * 1.3, rng.random(64)
    cq.fit(response(x, theta), x=x, theta=theta, x_dist=NORMAL).save(tmp_path / "runs.db")
    peak = cq.load(tmp_path / "runs.db").apply(lambda y, x, t: y.max(axis=1))
    brute_force = [response(DRAWS[:4096, 0], t).max(axis=1).mean() for t in THETAS]
    assert_near(peak(THETAS), brute_force, 1e-3)
    with pytest.raises(TypeError, match="apply g again"):
        peak.save(tmp_path / "peak.db")


def test_a_rule_sees_the_noise(rng):
    theta = rng.random(4000)
    posterior = cq.fit(theta + rng.normal(size=4000), theta=theta)
    exact = THETAS * NORMAL.cdf(THETAS) + NORMAL.pdf(THETAS)
    assert_right(posterior.apply(lambda y, x, t: np.maximum(y, 0))(THETAS), exact, 0.05)


def test_it_serves_as_a_goal():
    def goal(posterior):
        return posterior.apply(least)(0.3)

    posterior = cq.parametric(branches, [NORMAL] * 2, UNIT, budget=32, goal=goal, rng=0)
    assert_near(goal(posterior), truth(least, [0.3])[0], 1e-3)


@pytest.mark.parametrize(
    ("g", "cause"),
    [
        (3, "Give a function"),
        (lambda y: y, "called as g\\(y, x, theta\\)"),
        (lambda y, x, t: y["a"][:3], "result of g"),
        (lambda y, x, t: y["a"] - y["a"].mean(), "one value alone and another among others"),
        (lambda y, x, t: np.log(y["a"]), "make g defined there"),
    ],
)
def test_a_bad_rule_is_refused_with_its_cause(g, cause):
    with pytest.raises((TypeError, ValueError), match=cause):
        parts().apply(g)


@tolerate_doubt
def test_the_diagnostics_of_a_kinked_f_name_the_remedy():
    kinked = cq.parametric(lambda x, t: np.maximum(x + t, 0), NORMAL, UNIT, budget=32, rng=0)
    assert "Posterior.apply" in str(kinked.diagnostics)
    assert "Posterior.apply" not in str(parts().diagnostics)


def test_an_optimum_meets_its_limit_with_the_confidence_asked_for():
    """The limit is θ ≤ 0.6, seen through noise."""
    met, grid = [], np.linspace(0, 1, 21)
    gain = cq.fit(grid, theta=grid)
    for seed in range(12):
        rng = np.random.default_rng(seed)
        theta = rng.random(200)
        load = cq.fit(theta + 0.2 * rng.normal(size=200), theta=theta)
        usual, safe = (
            gain.maximum(subject_to=[(load, None, 0.6)], confidence=each).theta.mean
            for each in (None, 0.95)
        )
        assert 0.015 < usual - safe < 0.1
        met.append(safe <= 0.6)
    assert sum(met) >= 11
