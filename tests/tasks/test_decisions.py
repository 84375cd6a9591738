"""Nested expectations, risk measures, value of information and Sobol indices."""

import numpy as np
import pandas as pd
import pytest
from helpers import NORMAL, UNIT, Counted, assert_right
from scipy import stats

import condquad as cq
from condquad._emulators import building

PEAK = stats.norm.pdf(0)  # E[max(Z, 0)]


@pytest.mark.parametrize(
    ("options", "within"),
    [
        ({}, 1e-4),
        ({"method": "two-stage"}, 0.01),
        ({"method": "two-stage", "design": "shared"}, 0.01),
    ],
)
def test_nested_with_a_kink_over_two_outputs(options, within):
    estimate = cq.nested(
        lambda x, t: np.column_stack([t * x**2, 1 - t + x]),
        NORMAL,
        UNIT,
        lambda i: i.max(axis=1),
        budget=100,
        rng=0,
        **options,
    )
    assert_right(estimate, 0.75, within)


def test_shared_errors_cancel_in_a_difference():
    posterior = cq.parametric(
        lambda x, t: np.abs(x)[:, None] + t[:, None] + [0, 1], NORMAL, UNIT, budget=24, rng=0
    )
    assert posterior.expect(lambda i: i[:, 1] - i[:, 0]).std < 0.05 * posterior.expect().std[0]


def test_risk_measures():
    posterior = cq.parametric(lambda x, t: t * x**2, NORMAL, NORMAL, budget=48, rng=0)
    levels = np.array([0.9, 0.99])
    assert_right(posterior.quantile(levels), NORMAL.ppf(levels), 5e-3)
    assert_right(posterior.tail_probability(1.0, outer=np.abs), 2 * NORMAL.sf(1), 1e-3)
    assert_right(
        posterior.expected_shortfall(levels), NORMAL.pdf(NORMAL.ppf(levels)) / (1 - levels), 5e-3
    )
    with pytest.raises(ValueError, match="level is 95"):
        posterior.quantile(95)


def test_the_interval_of_a_probability_is_cut_at_0_and_1():
    posterior = cq.parametric(lambda x, t: t + np.abs(x), NORMAL, UNIT, budget=24, rng=0)
    estimate = posterior.tail_probability(posterior.quantile([0.999, 0.001]).mean)
    low, high = estimate.interval()
    uncut_low, uncut_high = cq.Estimate(estimate.mean, estimate.std).interval()
    assert uncut_low[0] < low[0] == 0 < high[0] == uncut_high[0]
    assert uncut_low[1] == low[1] < 1 == high[1] < uncut_high[1]


def test_a_bad_outer_keeps_the_runs():
    with pytest.raises(ValueError, match="clipping") as caught:
        cq.nested(np.add, NORMAL, UNIT, lambda i: i * np.nan, budget=16, rng=0)
    assert len(caught.value.study.finished) == 16


def test_tol_applies_to_the_nested_result():
    f = Counted(lambda x, t: t + np.abs(x))
    estimate = cq.nested(f, NORMAL, UNIT, lambda i: i / 1000, budget=500, tol=1e-4, rng=0)
    assert_right(estimate, (0.5 + 2 * PEAK) / 1000, 1e-4)
    assert f.runs == 33


COV = np.array([[1, 0.5, 0], [0.5, 1, 0], [0, 0, 1]])
INPUTS = {("a", "b", "idle"): stats.multivariate_normal(cov=COV), "u": stats.uniform(-1, 2)}


def benefits(x):
    common = 100 * np.sin(3 * x["u"])
    return np.column_stack([common, common + x["a"] + 2 * x["b"]])


def test_evppi_conditions_through_correlations():
    f = Counted(benefits)
    estimate = cq.evppi(
        f, INPUTS, of=[["a"], [1], ["a", "idle"], ["idle"], "all"], budget=48, rng=0
    )
    assert_right(estimate, PEAK * np.array([2, 2.5, 2, 0, 7**0.5]), 2e-3)
    assert estimate.names == ("a", "b", "a,idle", "idle", "all")
    assert estimate["idle"].interval()[0] == 0
    assert sum(len(x["a"]) for x in f.calls) == 48


@pytest.fixture(scope="module")
def table():
    rng = np.random.default_rng(1)
    x = pd.DataFrame(rng.multivariate_normal([0] * 3, COV, 2000), columns=["a", "b", "idle"])
    return x.assign(u=rng.uniform(-1, 1, 2000))[["u", "idle", "b", "a"]]


def test_evppi_from_a_table(table):
    estimate = cq.evppi_from_runs(
        benefits(table), table, of={"a": "a", "more": ["a", "idle"], "idle": "idle"}
    )
    assert_right(estimate, PEAK * np.array([2, 2, 0]), 0.1)
    assert abs(estimate["a"].mean - estimate["more"].mean) < 0.02
    assert estimate["idle"].interval()[0] == 0


def test_a_table_with_x_dist_uses_every_column(table):
    rows = table[:60]
    assert_right(
        cq.evppi_from_runs(benefits(rows), rows, of=3, x_dist=INPUTS, population=10),
        20 * PEAK,
        0.02,
    )


def test_a_single_column_draws_no_warning_about_its_rival():
    dist = stats.gamma(4, scale=0.25)
    for seed in range(6):
        x = cq.Study(dist, UNIT, design="iid", rng=seed).ask(40).x
        assert_right(cq.evppi_from_runs(x - 1, x, of=0, x_dist=dist), stats.poisson(4).pmf(4), 0.01)


def test_the_interval_allows_for_a_discrete_value_that_no_run_took():
    x = np.repeat([1.0, 2, 3, 4], [6, 16, 14, 4])
    assert_right(cq.evppi_from_runs(x - 2, x, of=0, x_dist=stats.binom(4, 0.5)), 3 / 8, 0.2)


@pytest.mark.parametrize(
    ("of", "message"), [("z", "no input"), (4, "0 to 3"), ([], "empty group"), (-1, "no input")]
)
def test_bad_groups_cost_no_run(of, message):
    f = Counted(benefits)
    with pytest.raises(ValueError, match=message):
        cq.evppi(f, INPUTS, of=of, budget=32)
    assert not f.calls


def test_sobol_indices_with_an_interaction_and_an_idle_input():
    x_dist = {"a": NORMAL, "b": stats.uniform(-(3**0.5), 12**0.5), "idle": stats.gamma(2)}
    indices = cq.sobol_indices(
        lambda x: x["a"] + 2 * x["b"] + x["a"] * x["b"], x_dist, budget=48, rng=0
    )
    assert_right(indices.first_order, np.array([1, 4, 0]) / 6, 3e-3)
    assert_right(indices.total_order, np.array([2, 5, 0]) / 6, 3e-3)
    assert indices.first_order["idle"].interval()[0] == 0 <= indices.first_order["idle"].mean


def test_sobol_indices_refuse_dependent_inputs():
    with pytest.raises(ValueError, match="correlated"):
        cq.sobol_indices(benefits, INPUTS, of="a", budget=32)


def test_a_small_effect_that_passes_for_noise_stays_inside_its_interval():
    a = np.array([0, 1, 4.5, 9, 99, 99])
    parts = 1 / (3 * (1 + a) ** 2)
    indices = cq.sobol_indices(
        lambda x: ((abs(4 * x - 2) + a) / (1 + a)).prod(axis=1), [UNIT] * 6, budget=128, rng=3
    )
    low, high = indices.first_order[3].interval()
    assert low < parts[3] / (np.prod(1 + parts) - 1) < high < 0.05


def test_shortfall_allows_for_the_error_beyond_the_last_run():
    posterior = cq.parametric(
        lambda x, t: np.exp(0.3 * x + 0.7 * t), NORMAL, NORMAL, budget=48, rng=3
    )
    low, high = posterior.expected_shortfall(0.99).interval()
    assert low < np.exp(0.29) * NORMAL.sf(NORMAL.ppf(0.99) - 0.7) / 0.01 < high < low + 0.05


def test_every_group_of_correlated_inputs_comes_from_one_fit(monkeypatch):
    searches = Counted(building.select_candidates)
    monkeypatch.setattr(building, "select_candidates", searches)
    cov, slopes = np.array([[1, 0.6, 0.2], [0.6, 2, -0.5], [0.2, -0.5, 1]]), np.array([1, 2, -1])
    groups = [[0], [2], [0, 2], [1, 2]]
    found = cq.evppi(
        lambda x: x @ slopes,
        stats.multivariate_normal(cov=cov),
        of=groups,
        budget=40,
        rng=0,
        design="sobol",
    )
    pulls = [(cov[group] @ slopes, cov[np.ix_(group, group)]) for group in groups]
    exact = [np.sqrt(pull @ np.linalg.solve(own, pull) / (2 * np.pi)) for pull, own in pulls]
    np.testing.assert_allclose(found.mean, exact, rtol=1e-3)
    assert len(searches.calls) == 1


def test_a_table_may_lack_some_inputs(rng):
    seen, unseen = rng.normal(size=(2, 2000))
    found = cq.evppi_from_runs(seen + 3 * unseen, {"seen": seen}, of=[["seen"], ["all"]])
    np.testing.assert_allclose(found.mean, [0.399, 0.399 * np.sqrt(10)], atol=0.15)


@pytest.mark.parametrize("of", ["all", 0])
def test_the_interval_has_width_where_no_row_changes_the_decision(rng, of):
    z = stats.norm.ppf(rng.permutation(np.arange(0.5, 30)) / 30)
    truth = stats.norm.pdf(2.2) - 2.2 * stats.norm.sf(2.2)
    assert truth < cq.evppi_from_runs(z + 2.2, z, of=of).interval()[1] < 20 * truth


def test_costs_are_paired_by_name_and_row_numbers_are_no_option(rng):
    gain, rows = rng.normal(0.25, 0.25, 500), np.arange(1, 501)
    costs = {"row": rows, "Cost new": 5000 + 0 * gain, "Cost usual": 0 * gain}
    effects = {"qaly_usual": 6 + 0 * gain, "qaly_new": 6 + gain}
    found = cq.evppi_from_runs(effects, gain, of=0, costs=costs, wtp=20_000)
    assert found.mean == pytest.approx(0.399 * 5000, rel=0.2)
    assert "row numbers" in found.diagnostics.notes[0]


def test_misaligned_tables_are_warned_of_and_each_group_is_described(rng):
    x = rng.normal(size=(300, 2))
    found = cq.evppi_from_runs(x.prod(axis=1), x, of=[[0], [1]])
    assert list(found.diagnostics.outputs) == ["difference 0 given x0", "difference 0 given x1"]
    with pytest.warns(cq.ReliabilityWarning, match="different orders"):
        cq.evppi_from_runs(rng.permutation(x.sum(axis=1)), x, of=0)


def test_a_constant_comparator_draws_no_warning():
    inputs = {"works": stats.bernoulli(0.3), "adopted": stats.bernoulli(0.6)}

    def f(x):
        return np.column_stack([0 * x["works"], 1000 * x["works"] * x["adopted"] - 300])

    assert cq.evppi(f, inputs, of="works", budget=24, rng=0).mean == pytest.approx(90, abs=1e-4)
