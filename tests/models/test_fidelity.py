"""Levels of fidelity: the answer is for the last, within the budget, and better for the others."""

import numpy as np
import pytest
from helpers import NORMAL, THETAS, UNIT, assert_right, tolerate_doubt
from scipy import stats

import condquad as cq

COSTS = {"coarse": 1, "fine": 20}
INPUTS = {"a": NORMAL, "b": UNIT, "level": cq.Fidelity(COSTS)}
TRUTH = np.exp(-1 / 2) * (np.sin(2 * THETAS + 2) - np.sin(2 * THETAS)) / 2 + THETAS * np.log(2)


def fine(x, theta):
    return np.cos(x["a"] + 2 * theta + 2 * x["b"]) + theta / (1 + x["b"])


def related(x, theta):
    return np.where(x["level"] == "fine", 1, 0.5) * fine(x, theta) + (x["level"] != "fine") * x["b"]


def unrelated(x, theta):
    return np.where(x["level"] == "fine", fine(x, theta), np.cos(3 * x["a"] * x["b"]))


def cost(posterior):
    return sum(use.cost for use in posterior.diagnostics.levels.values())


def test_a_related_level_saves_runs():
    posterior = cq.parametric(related, INPUTS, UNIT, budget=20, rng=0)
    alone = cq.parametric(fine, {"a": NORMAL, "b": UNIT}, UNIT, budget=20, rng=0)
    assert_right(posterior(THETAS), TRUTH, 2e-3)
    assert (posterior(THETAS).std < alone(THETAS).std / 5).all()
    assert 19 * 20 <= cost(posterior) <= 20 * 20
    assert "Level 'coarse'" in str(posterior.diagnostics)
    at = {"a": 0.3, "b": 0.5, "level": np.array(["coarse", "fine"])}
    assert_right(posterior.predict(at, 0.5), related(at, 0.5), 5e-3)


def test_an_unrelated_level_is_dropped():
    posterior = cq.parametric(unrelated, INPUTS, UNIT, budget=48, rng=0)
    assert_right(posterior(THETAS), TRUTH, 0.02)
    assert posterior.diagnostics.levels["fine"].runs >= 42


def test_fit_takes_levels_that_were_run_at_different_inputs(rng):
    x = {
        "a": rng.normal(size=165),
        "b": rng.random(165),
        "level": np.repeat(list(COSTS), [150, 15]),
    }
    theta = rng.random(165)
    assert_right(cq.fit(related(x, theta), x=x, theta=theta, x_dist=INPUTS)(THETAS), TRUTH, 5e-3)
    x["level"][:163] = "coarse"
    with pytest.raises(ValueError, match=r"2 finished run\(s\) at the last level"):
        cq.fit(related(x, theta), x=x, theta=theta, x_dist=INPUTS)


def test_goal_tol_and_resuming(tmp_path):
    options = {"goal": lambda p: p.gradient(0.5), "store": tmp_path / "s.db", "rng": 0}
    assert cost(cq.parametric(related, INPUTS, UNIT, budget=10, **options)) <= 200
    posterior = cq.parametric(related, INPUTS, UNIT, budget=100, tol=0.01, **options)
    assert posterior.diagnostics.tol_reached
    assert cost(posterior) < 1000
    assert_right(posterior.gradient(0.5), np.exp(-0.5) * (np.cos(3) - np.cos(1)) + np.log(2), 0.01)


def test_ask_gives_as_many_runs_as_asked_for():
    study = cq.Study(INPUTS, UNIT, rng=0)
    for count in (45, 7, 30):
        batch = study.ask(count)
        assert len(batch) == count
        study.tell(batch.ids, related(batch.x, batch.theta))
    assert_right(study.fit()(THETAS), TRUTH, 0.05)


@tolerate_doubt
@pytest.mark.parametrize(
    "f",
    [
        lambda x: x["a"] ** 2,
        lambda x: 1 + 0 * x["a"],
        lambda x: np.where(x["level"] == "fine", x["a"] ** 2, 0),
    ],
)
def test_levels_may_be_equal_or_constant(f):
    assert_right(cq.integrate(f, INPUTS, budget=24, rng=0), 1.0, 1e-3, unseen=0.015)


def test_draws_with_time_steps_as_levels():
    def f(x):
        ends = []
        for z, steps in zip(x["z"], x["steps"], strict=True):
            ends.append(np.prod(1 + 0.5 / steps + 0.4 * z.reshape(steps, -1).sum(axis=1) / 8))
        return np.array(ends)

    inputs = {"z": cq.Draws(64), "steps": cq.Fidelity({4: 4, 16: 16, 64: 64})}
    estimates = [cq.integrate(f, inputs, budget=48, rng=seed) for seed in range(3)]
    for estimate in estimates:
        assert_right(estimate, (1 + 0.5 / 64) ** 64, 0.02)
    # Plain Monte Carlo has five times that. One design in five leaves a tail unseen, and is wider.
    assert np.median([estimate.std for estimate in estimates]) < 0.68 / np.sqrt(48) / 5


def test_curves_and_named_outputs():
    def f(x, theta):
        return {"curve": np.outer(related(x, theta), np.linspace(1, 2, 40)), "b": x["b"]}

    posterior = cq.parametric(f, INPUTS, UNIT, budget=20, goal=lambda p: p["curve"](0.5), rng=0)
    assert_right(posterior["curve"](0.5), TRUTH[3] * np.linspace(1, 2, 40), 0.02)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: cq.Fidelity({"a": 1}), "from 2 to 8"),
        (lambda: cq.Fidelity({"a": 0, "b": 1}), "positive"),
        (lambda: cq.Fidelity({"fine": 9, "coarse": 1}), "true model last"),
        (lambda: cq.Study(NORMAL, cq.Fidelity(COSTS)), "in x_dist"),
        (lambda: cq.Study(INPUTS, stats.uniform(), method="two-stage"), "do not apply"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(ValueError, match=message):
        call()
