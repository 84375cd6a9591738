"""Trials, willingness to pay, ranking and acceptability, against closed forms."""

import numpy as np
import pandas as pd
import pytest
from helpers import assert_right
from scipy import stats

import condquad as cq

INPUTS = {"effect": stats.norm(0.2), "cost": stats.norm(0, 2), "idle": stats.uniform(), "dose": 3.0}


def gain(mean, std):
    """E[max(N(mean, std²), 0)] − max(mean, 0)."""
    z = np.abs(mean) / std
    return std * (stats.norm.pdf(z) - z * stats.norm.sf(z))


def benefit(x):
    return x["effect"] - x["cost"]


def outcomes(x):
    zero = 0 * x["cost"]
    return {"costs": np.c_[zero, 1 + x["cost"]], "effects": np.c_[zero, x["effect"]] + 5}


def measure(x, size, rng):
    return rng.normal(x["effect"], 3 / np.sqrt(size))


def learned(size):
    return (1 + 9 / np.asarray(size)) ** -0.5


def table(rows, seed=0):
    z = np.random.default_rng(seed).normal(size=(3, rows))
    return pd.DataFrame({"effect": 0.2 + z[0], "cost": 2 * z[1], "idle": z[2], "dose": 3.0})


def test_a_trial_is_worth_more_with_size_up_to_what_it_measures():
    sizes = [1, 30, 10**6]
    found = cq.evsi(benefit, INPUTS, trial=measure, size=sizes, budget=24, population=10, rng=0)
    assert_right(found, 10 * gain(0.2, learned(sizes)), 0.02)
    assert found.mean[-1] == pytest.approx(10 * gain(0.2, 1), rel=5e-3)
    assert list(found.to_frame()["size"]) == sizes


def test_a_trial_with_two_summaries_at_several_prices():
    def both(x, size, rng):
        return np.c_[measure(x, size, rng), x["cost"]]

    prices = np.array([1.0, 4.0])
    found = cq.evsi(outcomes, INPUTS, trial=both, size=9, wtp=prices, budget=24, rng=0)
    assert_right(found, gain(0.2 * prices - 1, np.hypot(prices * learned(9), 2)), 0.01)


def test_a_trial_from_a_table():
    x, sizes = table(4000), [3, 100]
    found = cq.evsi_from_runs(benefit(x), x, trial=measure, size=sizes, rng=0)
    assert_right(found, gain(0.2, learned(sizes)), 0.04)
    nothing = cq.evsi_from_runs(benefit(x), x, trial=lambda x, *_: x["dose"], size=0)
    assert nothing.mean == 0


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"trial": lambda x, size, rng: rng.normal(size=size)}, "trial returned shape"),
        ({"trial": lambda x, size, rng: 1.0}, "trial returned shape"),
        ({"trial": lambda x, size, rng: x["cost"][:, None] + x["cost"]}, "broadcast"),
        ({"trial": lambda x, size, rng: np.nan * x["cost"]}, "result of trial"),
        ({"trial": lambda x: x}, "trial failed"),
        ({"size": [10, -1]}, "size is"),
        ({"wtp": -1}, "wtp is"),
    ],
)
def test_a_slip_in_a_trial_costs_no_run(given, message):
    with pytest.raises(ValueError, match=message):
        cq.evsi(pytest.fail, INPUTS, **{"trial": measure, "size": 16} | given, budget=24)


def test_prices_from_a_model_and_from_its_table():
    prices, x = np.linspace(0.5, 20, 40), table(2000)
    exact = gain(0.2 * prices - 1, prices)
    assert_right(cq.evppi(outcomes, INPUTS, of="effect", wtp=prices, budget=24, rng=0), exact, 0.01)
    given = outcomes(x)
    found = cq.evppi_from_runs(given["effects"], x, of="effect", costs=given["costs"], wtp=prices)
    assert_right(found, exact, 0.5)
    one = cq.evppi_from_runs(given["effects"], x, of="effect", costs=given["costs"], wtp=prices[7])
    assert (one.mean, one.std) == pytest.approx((found.mean[7], found.std[7]), rel=1e-6)


def test_options_under_costs_and_effects_are_paired_by_name():
    def framed(x):
        costs, effects = (pd.DataFrame(own, columns=["old", "new"]) for own in outcomes(x).values())
        return {"costs": costs[["new", "old"]], "effects": effects}

    assert_right(
        cq.evppi(framed, INPUTS, of="effect", wtp=2, budget=24, rng=0), gain(-0.6, 2), 0.01
    )


@pytest.mark.parametrize(
    ("f", "wtp", "message"),
    [
        (outcomes, None, "Give wtp"),
        (benefit, 1, "With wtp it must return"),
        (lambda x: outcomes(x) | {"costs": x["cost"]}, 1, "same options"),
    ],
)
def test_outcomes_that_do_not_match_are_refused_at_the_first_results(f, wtp, message):
    with pytest.raises(ValueError, match=message) as caught:
        cq.evppi(f, INPUTS, of="effect", wtp=wtp, budget=200, rng=0)
    assert len(caught.value.study.finished.ids) < 16


def test_each_input_that_varies_is_ranked(pyplot):
    x, exact = table(2000), np.array([gain(0.2, 2), gain(0.2, 1), 0])
    modelled = cq.evppi(benefit, INPUTS, of="each", budget=24, rng=0)
    for found, within in ((modelled, 2e-3), (cq.evppi_from_runs(benefit(x), x, of="each"), 0.06)):
        assert found.names == ("cost", "effect", "idle") == tuple(found.to_frame()["name"])
        assert_right(found, exact, within)
    panel = modelled.plot()
    assert [bar.get_width() for bar in panel.patches] == pytest.approx(modelled.mean)
    assert [text.get_text() for text in panel.get_yticklabels()] == list(modelled.names)


def test_other_columns_remove_noise_only_where_they_are_independent():
    z = np.random.default_rng(0).normal(size=(6, 1000))
    known, twin, square = z[0], 0.6 * z[0] + 0.8 * z[1], z[2] * z[0]
    x = np.c_[known, twin, square, z[3], z[4]]
    y = known + twin + square + 5 * z[3] * known + 3 * z[4]
    found = cq.evppi_from_runs(y, x, of=0)
    assert_right(found, gain(0, 1.6), 0.15)
    assert found.diagnostics.outputs["difference 0"].noise == pytest.approx(1.28, rel=0.15)


def test_intervals_from_a_table_cover():
    scores = []
    for seed in range(30):
        x = table(300, seed)
        found = cq.evppi_from_runs(benefit(x) + x.effect * x.idle, x, of="effect")
        scores.append((found.mean - gain(0.2, 1)) / found.std)
    assert 0.5 < np.sqrt(np.mean(np.square(scores))) < 1.3


def test_acceptability_curves(pyplot):
    given, prices = outcomes(table(4000)), np.array([0.0, 2, 10])
    found = cq.acceptability(given["effects"], costs=given["costs"], wtp=prices)
    new = stats.norm.cdf((0.2 * prices - 1) / np.hypot(prices, 2))
    assert_right(found, np.c_[1 - new, new], 0.03)
    assert found.plot().get_xlabel() == "wtp"
    tied = cq.acceptability({"a": [1, 2, 3, 5], "b": [1, 2, 3, 5], "c": [0, 0, 0, 0]})
    assert list(tied.mean) == [0.5, 0.5, 0]
    assert tied["c"].interval()[1] > 0.5


def two_arms(x, size, rng):
    return rng.normal(np.c_[x["base"], x["base"] + x["effect"]], size**-0.5)


def test_summaries_and_inputs_that_matter_only_together():
    rng = np.random.default_rng(0)
    x = {"base": rng.normal(0, 30, 400), "effect": rng.normal(size=400)}
    found = cq.evsi_from_runs(x["effect"], x, trial=two_arms, size=2, rng=0)
    assert_right(found, gain(0, 0.5**0.5), 0.1)
    x["treated"] = x["base"] + x["effect"]
    assert_right(cq.evppi_from_runs(x["effect"], x, of=["base", "treated"]), gain(0, 1), 0.1)


def test_a_trial_too_small_to_show_in_the_table_is_not_worth_exactly_nothing():
    rng = np.random.default_rng(1)
    x = {"effect": rng.normal(size=300), "cost": rng.normal(size=300)}
    found = cq.evsi_from_runs(x["effect"], x, trial=measure, size=0.09, rng=0)
    assert found.interval()[0] <= gain(0, 101**-0.5) <= found.interval()[1]


@pytest.mark.parametrize(
    "trial",
    [
        lambda x, size, rng: x["effect"] + rng.normal(),
        lambda x, size, rng: {"a": measure(x, size, rng), "b": x["cost"] * rng.lognormal()},
        lambda x, size, rng: measure(x, 9, rng) + 2 * rng.normal(),
    ],
)
def test_a_trial_whose_rows_share_their_luck_costs_no_run(trial):
    with pytest.raises(ValueError, match="same random draw"):
        cq.evsi(pytest.fail, INPUTS, trial=trial, size=10, budget=16, rng=0)


def test_the_evpi_reaches_down_to_what_the_columns_explain():
    x, noise = np.random.default_rng(0).normal(size=(2, 2000))
    prices = np.array([1, 2])
    low, high = cq.evppi_from_runs(x + 2 * noise, x, of="all", costs=0 * x, wtp=prices).interval()
    assert (0.7 * gain(0, prices) < low).all()
    assert (low < gain(0, prices)).all()
    assert (high > gain(0, prices * 5**0.5)).all()
    assert cq.evppi_from_runs(x, x, of="all").interval()[0] > 0.8 * gain(0, 1)


def test_rows_out_of_step_give_no_false_zero():
    rng = np.random.default_rng(0)
    x = {"sim": np.arange(300), "a": rng.normal(size=300), "b": rng.normal(size=300)}
    y = x["a"] + x["b"]
    with pytest.warns(cq.ReliabilityWarning, match="up to the EVPI"):
        low, high = cq.evppi_from_runs(rng.permutation(y), x, of="a").interval()
    assert low < gain(0, 1) < high < 1
    with pytest.raises(ValueError, match="sorted"):
        cq.evppi_from_runs(np.sort(y), x, of="a")
