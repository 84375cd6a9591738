"""Runs that are aimed at a goal, and studies that change their minds."""

import numpy as np
import pytest
from helpers import NORMAL, UNIT, Counted, assert_right, tolerate_doubt, wave, wave_mean
from scipy import stats

import condquad as cq
from condquad._results.goal import linearise

INPUTS, WIDE = [NORMAL] * 2, stats.uniform(0, 10)


def ripple(x, theta):
    return np.sin(theta + 0.4 * x[:, 0]) * np.exp(0.3 * x[:, 1] * np.cos(theta)) + theta / 4


def ratio(posterior):
    return posterior(2.0) / posterior(3.0)


GOALS = {
    "value": lambda p: p(2.0),
    "gradient": lambda p: p.gradient(2.0),
    "crossing": lambda p: p.crossing(0.8, within=(0, 2)),
    "outcome": lambda p: p.outcome(2.0).quantile(0.9),
    "under": lambda p: p.under([stats.norm(0.5, 0.5)] * 2)(2.0),
    "ratio": ratio,
    "response": lambda p: (p - (lambda theta: theta / 3)).maximum().value,
}


@pytest.mark.parametrize("name", GOALS)
def test_runs_go_where_the_goal_needs_them(name):
    study = cq.Study(INPUTS, WIDE, goal=GOALS[name], rng=0)
    aimed = GOALS[name](study.run(ripple, budget=56))
    plain = GOALS[name](cq.parametric(ripple, INPUTS, WIDE, budget=56, rng=0))
    assert aimed.std < plain.std / 2
    assert abs(aimed.mean - plain.mean) < 3 * plain.std
    assert 0.55 < (study.finished.theta < 4).mean() < 0.95  # and some still explore


def test_a_goal_is_linearised_as_calculus_would():
    posterior = cq.parametric(ripple, INPUTS, WIDE, budget=96, rng=0)
    (functional,) = linearise(ratio, posterior)
    top, bottom = posterior([2.0, 3.0]).mean
    assert functional.weights[0, 1] / functional.weights[0, 0] == pytest.approx(-top / bottom, 0.02)


def test_tol_applies_to_the_goal():
    def goal(posterior):
        return posterior.minimum().theta

    posterior = cq.parametric(
        wave, NORMAL, stats.uniform(0, 2), budget=200, goal=goal, tol=1e-3, rng=0
    )
    assert posterior.diagnostics.tol_reached
    assert posterior.diagnostics.runs < 100
    assert_right(goal(posterior), np.pi / 2, 1e-3)


@pytest.mark.parametrize(
    ("goal", "error", "message"),
    [
        (lambda p: p["cost"], ValueError, "goal failed with KeyError"),
        (cq.Posterior.minimum, TypeError, "returned a Optimum"),
        (lambda p: cq.Estimate(p(0.5).mean, p(0.5).std), TypeError, "use arithmetic"),
    ],
)
def test_a_faulty_goal_is_found_early_and_loses_no_run(goal, error, message):
    f = Counted(wave)
    with pytest.raises(error, match=message) as caught:
        cq.parametric(f, NORMAL, UNIT, budget=1000, goal=goal, rng=0)
    assert len(caught.value.study.finished) + 1 == f.runs < 40


def test_a_goal_without_an_answer_leaves_a_plain_study():
    with pytest.warns(cq.ReliabilityWarning, match="no answer"):
        posterior = cq.parametric(
            wave, NORMAL, UNIT, budget=40, goal=lambda p: p.crossing(9), rng=0
        )
    assert_right(posterior(0.5), wave_mean(0.5), 1e-3)


def test_a_resumed_study_takes_another_goal_through_ask(tmp_path):
    cq.parametric(
        ripple, INPUTS, WIDE, budget=32, goal=lambda p: p(1.0), store=tmp_path / "s", rng=0
    )
    with cq.Study(INPUTS, WIDE, goal=lambda p: p(8.0), store=tmp_path / "s") as study:
        assert len(study.finished) == 31
        assert (np.abs(study.ask(20).theta - 8) < 1).mean() > 0.4  # 0.2 by chance


@tolerate_doubt
def test_a_study_continues_over_a_wider_theta(tmp_path):
    f, store = Counted(wave), tmp_path / "study.db"
    cq.parametric(f, NORMAL, UNIT, budget=24, store=store, rng=0)
    wider = cq.parametric(f, NORMAL, stats.uniform(-1, 3), budget=64, store=store)
    assert f.runs == 64 + 1  # the second call repeats one
    assert_right(wider([-0.8, 1.8]), wave_mean(np.array([-0.8, 1.8])), 1e-3)
    for x_dist, theta_dist in (
        (NORMAL, stats.uniform(5, 3)),
        (stats.norm(1), stats.uniform(0, 2)),
    ):
        with pytest.raises(cq.StoreError, match="different problem"):
            cq.Study(x_dist, theta_dist, store=store)


def test_a_study_continues_with_more_labels(tmp_path):
    def f(x, arm):
        return np.cos(x) + np.array([{"a": 0, "b": 1, "c": 5}[each] for each in arm])

    cq.parametric(f, NORMAL, cq.Categorical(["b", "c"]), budget=24, store=tmp_path / "s", rng=0)
    more = cq.parametric(
        f, NORMAL, cq.Categorical(["a", "b", "c"]), budget=48, store=tmp_path / "s"
    )
    assert_right(more(["a", "b", "c"]), np.exp(-0.5) + np.array([0, 1, 5]), 0.01)
    fewer = cq.parametric(f, NORMAL, cq.Categorical(["b", "c"]), budget=48, store=tmp_path / "s")
    assert fewer.diagnostics.runs == more.diagnostics.runs
    assert_right(fewer.expect(), np.exp(-0.5) + 3, 0.01)
    assert fewer.minimum().theta.mean == "b"


def test_a_study_continues_over_a_narrower_theta(tmp_path):
    f, store = Counted(wave), tmp_path / "study.db"
    cq.parametric(f, NORMAL, stats.norm(0.5, 1), budget=24, store=store, rng=0)
    narrower = cq.parametric(f, NORMAL, stats.uniform(0.2, 0.5), budget=40, store=store)
    assert (f.runs, narrower.diagnostics.runs) == (40 + 1, 40)
    assert_right(narrower.minimum().value, wave_mean(0.7), 1e-3)


@pytest.mark.parametrize("common", [True, False])
def test_seeds_are_shared_for_a_difference_only_if_that_helps(common):
    def f(seeds, theta):
        keys = zip(seeds, (0 if common else 1e9) * theta, strict=True)
        return theta + np.array([np.random.default_rng([s, int(t)]).normal() for s, t in keys])

    study = cq.Study(cq.Seed(), UNIT, goal=lambda p: p.difference(0.8, 0.2), rng=0)
    found = study.run(f, budget=96).difference(0.8, 0.2)
    assert_right(found, 0.6, 0.01 if common else 0.6)
