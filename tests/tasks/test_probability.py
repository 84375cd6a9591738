import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from helpers import NORMAL, UNIT, tolerate_doubt
from scipy import stats

import condquad as cq
from condquad._cli.app import main

slow = pytest.mark.slow
sf = NORMAL.sf
PAIR = {"a": NORMAL, "b": NORMAL}
ROWS = np.linspace(0, 1, 200)
COUNTS = np.arange(60)


def total(x):
    return x["a"] + x["b"]


def bent(x):
    return x["a"] + np.sin(x["b"])


def bent_chance(limit):
    return NORMAL.expect(lambda b: sf(limit - np.sin(b)))


def chance(*problem, budget=16, **options):
    return cq.probability(*problem, budget=budget, rng=0, **options)


def assert_near(found, truth, within=0.15):
    low, high = found.interval(0.999)
    assert np.all((low <= truth) & (truth <= high))
    assert np.all(found.std < within * np.minimum(truth, 1 - truth))


@pytest.mark.parametrize(
    ("f", "x_dist", "limit", "truth"),
    [
        (total, PAIR, 8, sf(8 / 2**0.5)),
        (total, cq.Copula(PAIR, 0.5), 7, sf(7 / 3**0.5)),
        (np.positive, stats.poisson(3), 12, stats.poisson(3).sf(12)),
        (np.positive, cq.Transform(lambda u: np.exp(u), NORMAL), 50, sf(np.log(50))),
        (total, PAIR | {"a": cq.Samples(ROWS)}, 5, sf(5 - ROWS).mean()),
        (total, PAIR | {"a": stats.poisson(3)}, 13, stats.poisson(3).pmf(COUNTS) @ sf(13 - COUNTS)),
        (
            lambda x: x["b"] + 2 * (x["a"] == "wet"),
            PAIR | {"a": cq.Categorical(["dry", "wet"], [0.95, 0.05])},
            5,
            0.95 * sf(5) + 0.05 * sf(3),
        ),
        (
            lambda x: total(x) + 0.3 * (x["mesh"] == "coarse") * np.sin(x["a"]),
            PAIR | {"mesh": cq.Fidelity({"coarse": 0.1, "fine": 1})},
            6,
            sf(6 / 2**0.5),
        ),
    ],
    ids=["dict", "copula", "count", "transform", "samples", "mixed", "labels", "fidelity"],
)
def test_each_kind_of_input(f, x_dist, limit, truth):
    assert_near(chance(f, x_dist, above=limit, budget=24), truth)


@slow
def test_randomness_of_the_simulator_counts():
    def seeded(x):
        return x["a"] + 0.3 * np.random.default_rng(x["b"]).normal()

    found = chance(seeded, PAIR | {"b": cq.Seed()}, above=4, budget=48, vectorized=False)
    assert_near(found, sf(4 / 1.09**0.5), within=1)
    x_dist = PAIR | {"b": cq.Draws(20)}
    low, high = chance(lambda x: x["a"] + x["b"].sum(1) / 10, x_dist, above=4, budget=48).interval()
    assert 0 < low < sf(4 / 1.2**0.5) < high < 0.1


def test_a_curve_whose_inputs_move_with_theta():
    curve = chance(lambda x, _: x, lambda t: stats.norm(t), stats.uniform(0, 2), above=5, budget=24)
    assert_near(curve([0, 1, 2]), sf([5, 4, 3]))


@pytest.mark.parametrize(
    ("limits", "truth"),
    [
        ({"above": 4, "below": 4.1}, sf(4) - sf(4.1)),
        ({"above": 4, "below": -4}, 2 * sf(4)),
        ({"below": 5.5}, 1 - sf(5.5)),
    ],
)
def test_between_outside_and_nearly_sure(limits, truth):
    assert_near(chance(np.positive, NORMAL, **limits, budget=24), truth)


@pytest.mark.parametrize(("require", "truth"), [("any", 1 - sf(-3) ** 2), ("all", sf(3) ** 2)])
def test_limits_by_output(require, truth):
    limits = {"above": {"a": 3}, "below": {"b": -3}, "require": require}
    assert_near(chance(lambda x: x | {"idle": total(x)}, PAIR, **limits), truth)


def test_any_value_of_an_array():
    found = chance(lambda x: x["a"][:, None] + np.outer(x["b"], [0, 0.5, 1]), PAIR, above=6)
    assert_near(found, sf(6 / 2**0.5))


def test_a_limit_out_of_reach_gets_an_upper_bound():
    found = chance(np.tanh, NORMAL, above=5)
    assert found.mean < 1e-9
    assert found.interval()[1] > 0


@tolerate_doubt
def test_a_region_of_failure_behind_a_jump():
    def margin(x):
        return np.where(x[:, 2] < 4.2, 6 - x[:, 0] - x[:, 1] / 2, -1 - 0.3 * x[:, 0] ** 2)

    truth = sf(4.2) + sf(6 / 1.25**0.5)  # of which the smooth part is 0.3%
    estimate = chance(margin, [NORMAL] * 3, below=0, budget=96)
    low, high = estimate.interval()
    assert truth / 1000 < low < truth < high < 100 * truth
    assert truth / 3 < estimate.mean < 3 * truth


def test_the_diagnostics_name_the_cause():
    found = chance(lambda x: -x["b"], PAIR, above=4)
    assert "b is low (" in str(found.diagnostics.notes)
    assert "a is" not in str(found.diagnostics.notes)


def test_rtol_stops_early():
    found = chance(bent, PAIR, above=4, rtol=0.1, budget=200)
    assert found.diagnostics.tol_reached
    assert found.diagnostics.runs < 100
    assert_near(found, bent_chance(4), within=0.05)


@slow
def test_a_store_is_resumed_and_serves_another_limit(tmp_path):
    runs = []

    def counted(x):
        runs.extend(x["a"])
        return bent(x)

    for resumes, (limit, budget) in enumerate([(4, 24), (4, 32), (3, 32)]):
        found = chance(counted, PAIR, above=limit, budget=budget, store=tmp_path / "a.db")
        assert len(runs) == budget + resumes  # each repeats one run
        assert_near(found, bent_chance(limit))


def test_a_program_on_an_executor(tmp_path):
    (script := tmp_path / "sum.py").write_text("import sys; print(sum(map(float, sys.argv[1:])))")
    program = cq.Program([sys.executable, "-S", str(script), "{a}", "{b}"], folder=tmp_path / "r")
    with ThreadPoolExecutor(2) as pool:
        assert_near(chance(program, PAIR, above=6, executor=pool), sf(6 / 2**0.5))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "Give a limit"),
        ({"above": [1, 2]}, "one finite number"),
        ({"below": np.nan}, "one finite number"),
        ({"above": 1, "require": "most"}, "require"),
        ({"above": 1, "method": "two-stage"}, "two-stage"),
    ],
)
def test_a_slip_costs_no_run(options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        chance(pytest.fail, NORMAL, **options)


def test_inputs_given_the_event_have_its_conditional_mean():
    posterior = cq.parametric(lambda x, t: total(x) + t, PAIR, UNIT, budget=24, rng=0)
    beyond = posterior.under(posterior.outcome(0.5).inputs(above=6))(0.5)
    assert beyond.mean == pytest.approx(
        stats.norm(0.5, 2**0.5).expect(lb=6, conditional=True), 0.01
    )
    with pytest.raises(TypeError, match="single θ"):
        posterior.outcome().inputs(above=6)


@pytest.mark.parametrize("side", [{"above": 9.0}, {"below": -2.0}])
def test_a_limit_far_beyond_every_run_has_a_small_upper_bound(side):
    """Only x beyond the runs could pass it, so the bound is at most about their mass."""
    posterior = cq.parametric(
        lambda x, t: np.exp(np.tanh(x @ [0.3, 0.2, 0.1])) + t, [NORMAL] * 3, UNIT, budget=48, rng=0
    )
    _, high = posterior.outcome().probability(**side)(np.linspace(0, 1, 40)).interval()
    assert high.max() < 0.02


@tolerate_doubt
def test_a_failed_region_is_not_taken_as_safe():
    def f(x):
        return np.where(x["b"] > 1.5, np.nan, x["a"])

    assert chance(f, PAIR, above=4, budget=40, skip_failed=True).interval()[1] > sf(1.5) / 2


@tolerate_doubt
def test_runs_avoid_a_failed_region_and_its_rate_is_reported():
    def f(x, t):
        return np.where(x["a"] + 2 * t > 1.78, np.nan, np.sin(x["a"] * t) + np.cos(x["b"]))

    study = cq.Study(PAIR, UNIT, rng=1)
    posterior = study.run(f, budget=96, skip_failed=True)
    assert len(study.failed.ids) <= 96 / 4 / 2
    theta = np.array([0.05, 0.5, 0.95])
    assert_near(posterior.failure_rate()(theta), sf(1.78 - 2 * theta), within=1)


@tolerate_doubt
def test_runs_that_fail_at_random_have_no_region():
    rng = np.random.default_rng(0)

    def f(x, t):
        return np.where(rng.random(len(t)) < 0.25, np.nan, x + t)

    posterior = cq.parametric(f, NORMAL, UNIT, budget=48, skip_failed=True, rng=0)
    assert posterior(0.5).std < 0.01
    with pytest.raises(ValueError, match="at random"):
        posterior.failure_rate()


@pytest.fixture
def cli(tmp_path, monkeypatch, capsys, pyplot):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))

    def call(source, command, options):
        path = tmp_path / "p.py"
        path.write_text(f"from scipy import stats\nx_dist = stats.norm()\n{source}")
        with pytest.raises(SystemExit):
            main([command, str(path), *options.split()])
        return "".join(capsys.readouterr())

    return call


@slow
def test_a_problem_file_asks_for_a_curve(cli, tmp_path):
    source = "theta_dist = stats.uniform(0, 2)\nabove = 5\nf = lambda x, t: x + t"
    cli(source, "run", "--budget 16 --seed 0 --at 0 --at 2 --out a.csv --plot a.png")
    assert list(pd.read_csv("a.csv")["mean"]) == pytest.approx(sf([5, 3]), rel=0.15)
    assert (tmp_path / "a.png").exists()


def test_a_problem_file_asks_for_one_chance(cli):
    source = "above = {'u': 3}\nbelow = {'v': -4}\nrequire = 'all'\nf = lambda x: {'u': x, 'v': -x}"
    assert "probability" in cli(source, "run", "--budget 16 --seed 0")
    cli(source, "report", "--out a.csv")
    assert pd.read_csv("a.csv")["mean"].item() == pytest.approx(sf(4), rel=0.05)


def test_a_problem_file_asks_one_question(cli, tmp_path):
    assert "Keep one question" in cli("above = 3\ngoal = lambda p: p()", "ask", "--runs 4")
    assert not (tmp_path / "study.db").exists()


def test_the_inputs_of_an_event_can_be_read_as_a_table():
    inputs = {"load": stats.norm(), "site": cq.Categorical(["dry", "wet"])}
    posterior = cq.Study(inputs, rng=0).run(lambda x: x["load"] + (x["site"] == "wet"), budget=32)
    frame = posterior.outcome().inputs(above=3).to_frame()
    wet = stats.norm.sf(2) / (stats.norm.sf(2) + stats.norm.sf(3))
    assert frame.weight[frame.site == "wet"].sum() == pytest.approx(wet, abs=0.02)
