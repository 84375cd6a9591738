"""The questions to a Posterior, against exact answers, for each kind of fit."""

import pickle
from functools import cache, partial

import numpy as np
import pytest
from helpers import NORMAL, UNIT, assert_right, tolerate_doubt, wave, wave_mean
from scipy import special, stats

import condquad as cq

WIDE = stats.uniform(0, 2)  # wave_mean is least at π/2, and crosses zero at π/4


@cache
def fitted(kind):
    if kind in ("joint", "two-stage"):
        return cq.parametric(wave, NORMAL, WIDE, budget=144, method=kind, rng=0)
    rng = np.random.default_rng(0)
    theta = np.repeat(np.linspace(0, 2, 20), 100) if kind == "groups" else rng.uniform(0, 2, 2000)
    return cq.fit(wave(rng.normal(size=2000), theta), theta=theta)


KINDS = pytest.mark.parametrize(
    ("kind", "within"), [("joint", 1e-3), ("two-stage", 0.02), ("regression", 0.2), ("groups", 0.2)]
)


@KINDS
def test_gradient_and_difference(kind, within):
    posterior, theta = fitted(kind), np.array([0.4, 1.0])
    assert_right(posterior.gradient(theta), -2 * np.sin(2 * theta) * np.exp(-0.5), 2 * within)
    assert_right(posterior.difference(theta, 0.5), wave_mean(theta) - wave_mean(0.5), within)


@KINDS
def test_optimum_and_crossing(kind, within):
    least = fitted(kind).minimum()
    assert_right(least.theta, np.pi / 2, within)
    assert_right(least.value, -np.exp(-0.5), within)
    assert_right(fitted(kind).crossing([0, 0.2]), np.arccos([0, 0.2 * np.exp(0.5)]) / 2, within)


@KINDS
def test_outcome_is_the_spread_of_f(kind, within):
    outcome, within = fitted(kind).outcome(0.5), max(within / 2, 5e-3)
    results = wave(special.ndtri(np.arange(0.5, 10**6) / 10**6), 0.5)
    assert_right(outcome.probability(above=0), (results > 0).mean(), within)
    assert_right(outcome.probability(-0.5, 0.5), (np.abs(results) < 0.5).mean(), within)
    assert_right(outcome.quantile([0.3, 0.5]), np.quantile(results, [0.3, 0.5]), 2 * within)
    assert_right(outcome.std(), results.std(), within)


def test_a_difference_agrees_with_the_covariance():
    posterior = fitted("regression")
    variance = np.array([1, -1]) @ posterior.cov([0.6, 0.5]) @ [1, -1]
    assert posterior.difference(0.6, 0.5).std == pytest.approx(np.sqrt(variance))
    assert variance < posterior(0.5).std ** 2


@pytest.mark.parametrize("kind", ["joint", "two-stage"])
def test_predict_and_under(kind):
    x = np.array([-1.0, 0.3])
    assert_right(fitted(kind).predict(x, 0.5), wave(x, 0.5), 1e-3)
    assert_right(fitted(kind).under(stats.norm(0.3, 0.5))(0.5), np.cos(1.3) * np.exp(-1 / 8), 1e-3)


def test_under_warns_when_it_leaves_the_runs_behind():
    with pytest.warns(cq.ReliabilityWarning, match="The runs span"):
        fitted("joint").under(stats.norm(8))


def test_under_matches_inputs_by_name():
    inputs = {"a": NORMAL, "arm": cq.Categorical(["x", "y"])}
    posterior = cq.parametric(
        lambda x, t: x["a"] * t + (x["arm"] == "y"), inputs, UNIT, budget=48, rng=0
    )
    other = posterior.under({"arm": cq.Categorical(["y", "x"], [0.9, 0.1]), "a": stats.norm(0.4)})
    assert_right(other(0.5), 1.1, 1e-6)


@pytest.mark.parametrize("question", [lambda p: p.predict(0, 1), lambda p: p.under(NORMAL)])
def test_a_question_about_x_says_what_a_regression_lacks(question):
    with pytest.raises(TypeError, match="both x and x_dist"):
        question(fitted("regression"))


@pytest.mark.parametrize("seed", range(3))
def test_a_gradient_at_an_edge_stays_inside_the_support(seed):
    x_dist = partial(stats.norm, 0)
    posterior = cq.parametric(lambda x, t: x**2, x_dist, UNIT, budget=48, rng=seed)
    assert_right(posterior.gradient([1e-4, 1.0]), np.array([2e-4, 2.0]), 1e-4)


def test_an_optimum_on_an_edge_says_so():
    most = fitted("joint").maximum()
    assert_right(most.value, np.exp(-0.5), 1e-3)
    rising = cq.parametric(np.add, NORMAL, UNIT, budget=32, rng=0).maximum()
    assert_right(rising.theta, 1.0, 1e-9)
    assert "edge" in str(rising)


def test_two_equal_optima_are_not_averaged():
    def f(x, theta):
        return (theta**2 - 1) ** 2 + np.random.default_rng(1).normal(0, 0.1, len(x))

    theta = np.linspace(-1.5, 1.5, 60)
    y = f(theta, theta)
    with pytest.warns(cq.ReliabilityWarning, match="another optimum"):
        least = cq.fit(y + y[::-1], theta=theta).minimum().theta
    assert abs(abs(least.mean) - 1) < 0.1
    assert least.interval()[0] < -0.9 < 0.9 < least.interval()[1]


@cache
def clinic():
    def f(x, theta):
        cost = (theta["fee"] - 0.3) ** 2 + (theta["staff"] - 4) ** 2 / 9 + (theta["policy"] == "a")
        return {"cost": cost + x, "wait": np.exp(x) / theta["staff"]}

    theta = {"fee": UNIT, "staff": stats.randint(2, 9), "policy": cq.Categorical(["a", "b"])}
    return cq.parametric(f, stats.norm(0, 0.2), theta, budget=96, rng=0)


def test_an_optimum_may_be_whole_or_a_label():
    least = clinic()["cost"].minimum()
    assert (least.theta["policy"].mean, least.theta["staff"].mean) == ("b", 4)
    assert_right(least.theta["fee"], 0.3, 1e-5)
    assert "policy: b (100% sure)" in str(least)
    assert least.theta.to_frame()["low"].tolist()[1:] == [4, "b"]
    assert_right(clinic()["cost"](least.theta.mean), 0.0, 1e-6)
    assert pickle.loads(pickle.dumps(least)).theta["policy"].interval() == ("b", "b")


def test_questions_with_several_outputs_and_parameters():
    at = {"fee": 0.8, "staff": 4, "policy": "b"}
    slopes = clinic().gradient(at)
    assert slopes.names == ("fee", "staff")
    assert_right(slopes["fee"], np.array([1.0, 0.0]), 1e-3)
    assert_right(clinic().difference(at, at | {"policy": "a"})["cost"], -1.0, 1e-6)
    assert_right(clinic().outcome(at).probability(above=0.25)["wait"], 0.5, 5e-3)
    fees = clinic()["cost"].crossing(0.25, along="fee", at={"staff": [4, 4], "policy": "b"})
    assert_right(fees, np.array([0.8, 0.8]), 1e-6)
    with pytest.raises(ValueError, match=r"Name one of \['fee', 'staff'\]"):
        clinic()["cost"].crossing(0.25)
    with pytest.raises(TypeError, match="at is missing"):
        clinic()["cost"].crossing(0.25, along="fee")


def test_a_crossing_may_be_absent_or_repeated():
    with pytest.raises(ValueError, match="does not reach 2"):
        fitted("joint").crossing(2)
    first = np.arccos(-0.55 * np.exp(0.5)) / 2
    with pytest.warns(cq.ReliabilityWarning, match="more than once"):
        assert_right(fitted("joint").crossing(-0.55), first, 1e-3)
    assert_right(fitted("joint").crossing(-0.55, within=(1.6, 9)), np.pi - first, 1e-3)


def test_the_outcome_of_a_black_box_is_its_noise():
    def f(seeds, theta):
        noise = np.array([np.random.default_rng(seed).normal() for seed in seeds])
        return {"size": theta + (0.1 + theta) * noise, "event": noise < 2 * theta - 1}

    seeds, theta = np.arange(160), np.random.default_rng(0).random(160)
    outcome = cq.fit(f(seeds, theta), x=seeds, theta=theta, x_dist=cq.Seed()).outcome([0.2, 0.8])
    assert_right(outcome.std()["size"], np.array([0.3, 0.9]), 0.2)
    assert_right(outcome.probability(above=0.5)["event"], special.ndtr([-0.6, 0.6]), 0.18)


@tolerate_doubt
def test_the_outcome_of_a_payoff_has_an_atom():
    posterior = cq.parametric(lambda x, t: np.maximum(x - t, 0), NORMAL, UNIT, budget=64, rng=0)
    assert_right(posterior.outcome(0.5).probability(above=0), special.ndtr(-0.5), 5e-3)
    assert_right(posterior.predict([0.0, 1.0], 0.5), np.array([0, 0.5]), 1e-3)


def test_plots_mark_the_answer(pyplot):
    panel = fitted("joint").plot(answer=fitted("joint").crossing(0))
    (line,) = (line for line in panel.lines if line.get_label().startswith("crossing"))
    assert line.get_xdata()[0] == pytest.approx(np.pi / 4, abs=1e-3)
    with pytest.raises(ValueError, match="single optimum or crossing"):
        fitted("joint").plot(answer=fitted("joint")(0.5))
