"""Laws that hold between questions, on random problems.

Each problem has a random smooth, kinked or skewed f, and is fitted from a study's design or from a
table that misses part of x_dist, with or without noise.
"""

from functools import cache

import numpy as np
import pytest
from helpers import NORMAL, UNIT, tolerate_doubt
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

import condquad as cq

pytestmark = tolerate_doubt
SHAPES = (lambda s: np.sin(s), lambda s: np.abs(s), lambda s: np.exp(s / 2))
X_DIST = [NORMAL, UNIT]
seeds, thetas = st.integers(0, 5), st.floats(0.05, 0.95)
laws = settings(max_examples=8)


def table(seed):
    rng = np.random.default_rng(seed)
    x = np.c_[rng.normal(size=48), rng.uniform(0, 0.6 if seed % 2 else 1, 48)]
    theta, weights = rng.uniform(size=48), rng.normal(size=3)
    y = SHAPES[seed % 3](np.c_[x, theta] @ weights / np.linalg.norm(weights)) + theta
    return y + 0.2 * (seed > 3) * rng.normal(size=48), x, theta


@cache
def posterior(seed):
    y, x, theta = table(seed)
    return cq.fit(y, x=x, theta=theta, x_dist=X_DIST, theta_dist=UNIT)


def assert_agree(first, second, ratio=1.1, slack=1e-9):
    """In value, to a small part of the interval, and in width."""
    widths = np.array([np.diff(each.interval(), axis=0) for each in (first, second)]) + slack
    assert np.all(np.abs(first.mean - second.mean) <= (ratio - 1) * widths.max(axis=0) / 2)
    assert np.all(widths.max(axis=0) <= ratio * widths.min(axis=0)), (first, second)


@laws
@given(seeds, thetas, thetas)
def test_two_routes_to_a_mean_agree(seed, a, b):
    p = posterior(seed)
    assert_agree(p.difference(a, b), p(a) - p(b))
    assert_agree(p.under(X_DIST)(a), p(a))
    assert_agree((2 * p - p)(a), p(a))
    assert_agree(p.gradient(a) * 1e-2, p.difference(a + 5e-3, a - 5e-3), 1.5)


@laws
@given(seeds, thetas, thetas)
def test_closed_forms_agree_with_the_paths(seed, a, b):
    p = posterior(seed)
    draws = p.sample([a, b], 20_000, rng=0)
    np.testing.assert_allclose(draws.std(axis=0), p([a, b]).std, rtol=0.12)


@laws
@given(seeds, thetas)
def test_an_answer_does_not_depend_on_what_else_was_asked(seed, a):
    p = posterior(seed)
    assert_agree(p(np.r_[a, np.linspace(-0.2, 1.2, 50)])[0], p(a), 1.001)


@pytest.mark.parametrize("seed", [0, 1, 2, 4])
def test_a_chance_agrees_with_its_curve_and_its_complement(seed):
    p, limit = posterior(seed), np.quantile(table(seed)[0], 0.7)
    chance, curve = p.outcome(0.6).probability(above=limit), p.outcome().probability(above=limit)
    assert_agree(curve(0.6), chance, 1.001)
    # Each anchor of a whole curve has 4,096 nodes, whose error may be all that there is.
    assert_agree(curve(np.r_[0.6, np.linspace(0, 1, 50)])[0], chance, 2, slack=0.5 / 4096**0.5)
    assert_agree(1 - p.outcome(0.6).probability(below=limit), chance, 2)


@laws
@given(st.integers(0, 2), thetas)
def test_the_mean_of_an_event_is_its_chance(seed, a):
    p = events(seed)
    assert_agree(p.outcome(a).probability(above=0.5), p(a), 1.6)


@cache
def events(seed):
    rng = np.random.default_rng(seed)
    theta = rng.uniform(size=150)
    return cq.fit(rng.random(150) < 0.3 + 0.4 * theta, theta=theta)


@pytest.mark.parametrize("seed", [1, 3])
def test_what_is_unseen_stays_unseen(seed):
    p = posterior(seed)
    low = p.under([NORMAL, stats.uniform(-0.4, 1)])
    answers = p(0.5), p.difference(0.9, 0.1), p.gradient(0.5), p.expect(), low(0.5) - p(0.5)
    assert all(each.diagnostics.error_budget["unseen"] > 0.5 for each in answers)
    assert (low(0.5) - p(0.5)).std > p(0.5).std


QUESTIONS = {
    "difference": lambda p: p.difference(0.8, 0.2),
    "gradient": lambda p: p.gradient(0.5),
    "subtraction": lambda p: p(0.8) - p(0.2),
    "arithmetic": lambda p: np.sqrt(p + 1)(0.5) * 3,
    "indexing": lambda p: p([0.2, 0.5])[1],
    "under": lambda p: p.under(theta_dist=stats.uniform(0, 0.5))(0.2),
    "one_way": lambda p: p.one_way(0.5).low["fee"],
    "expect": lambda p: p.expect(),
    "quantile": lambda p: p.quantile(0.5),
    "minimum": lambda p: p.minimum().value,
    "std": lambda p: p.outcome(0.5).std(),
}


@cache
def without_a_mean():
    inputs = {"loss": stats.pareto(0.8), "fee": UNIT}
    return cq.parametric(
        lambda x, t: (1 + t) * x["loss"] + x["fee"], inputs, UNIT, budget=48, rng=0
    )


@pytest.mark.parametrize("question", [name for name in QUESTIONS if name != "minimum"])
def test_what_is_open_stays_open(question):
    assert QUESTIONS[question](without_a_mean()).interval()[1] == np.inf


def test_an_open_mean_leaves_a_chance_anywhere_and_no_optimum():
    assert without_a_mean().tail_probability(1e9).interval()[1] > 0.9
    with pytest.raises(ValueError, match="open at every θ"):
        without_a_mean().minimum()


@pytest.mark.parametrize("seed", [0, 1, 4])
def test_units_do_not_matter(seed):
    y, x, theta = table(seed)
    x_dist = [stats.norm(0, 1024), UNIT]
    other = cq.fit(-4096 * y, x=x * [1024, 1], theta=theta / 64, x_dist=x_dist)
    p = posterior(seed)
    assert_agree(other(0.3 / 64) / -4096, p(0.3))
    assert_agree(other.difference(0.9 / 64, 0.3 / 64) / -4096, p.difference(0.9, 0.3), 1.3)


@pytest.mark.parametrize("seed", [1, 4])
def test_a_saved_result_answers_as_it_did(seed, tmp_path):
    posterior(seed).save(tmp_path / "p.db")
    loaded = cq.load(tmp_path / "p.db")
    for name in ("difference", "gradient", "expect", "quantile", "minimum", "std"):
        assert_agree(QUESTIONS[name](loaded), QUESTIONS[name](posterior(seed)), 1 + 1e-9)


def test_long_arithmetic_neither_branches_nor_nests():
    p = value = posterior(0)
    for _ in range(60):
        value = value + 0.01 * value
    assert_agree(value(0.5) / 1.01**60, p(0.5), 1.01)
    assert_agree(sum([p] * 1500)(0.5) / 1500, p(0.5), 1.01)
    assert sum(cq.Estimate(1.0, 0.1) for _ in range(2500)).std == pytest.approx(5)


@pytest.mark.parametrize("mass", [1e-4, 1e-7])
def test_a_rare_level_that_decides_a_chance_is_run(mass):
    inputs = {"load": NORMAL, "state": cq.Categorical(["sound", "cracked"], [1 - mass, mass])}

    def f(x):
        return x["load"] + 5 * (x["state"] == "cracked")

    chance = cq.probability(f, inputs, above=5.5, budget=48, rng=0)
    assert chance.mean == pytest.approx(mass * NORMAL.sf(0.5) + NORMAL.sf(5.5), rel=0.15)
