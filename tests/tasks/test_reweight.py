"""Tilting normal draws by exp(θx) shifts their mean to θ."""

import re

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from helpers import assert_right
from scipy import signal, stats

import condquad as cq
from condquad._measures.importance import pareto_smoothed

NEAR, SHIFTS = stats.uniform(-1, 2), np.array([-0.8, 0, 0.5])


def chain(seed, memory=0.0, count=4000):
    noise = np.random.default_rng(seed).normal(size=count + 100)
    return signal.lfilter([np.sqrt(1 - memory**2)], [1, -memory], noise)[100:]


@pytest.mark.parametrize("shape", [0.2, 0.6, 1.0])
def test_the_tail_is_that_of_the_weights(shape):
    weights = stats.genpareto(shape).ppf(np.random.default_rng(0).permutation(10**5) / 1e5 + 5e-6)
    smooth, found = pareto_smoothed(weights)
    assert found == pytest.approx(shape, abs=0.02)
    np.testing.assert_allclose(smooth, weights, rtol=0.1)


@pytest.mark.parametrize("memory", [0, 0.9])
@pytest.mark.slow
def test_intervals_hold_the_error_of_the_draws(memory):
    scores = []
    for seed in range(16):
        x = chain(seed, memory)
        found = cq.reweight(x, lambda t, x=x: t * x, stats.uniform(-0.8, 1.3))(SHIFTS)
        scores.append((found.mean - SHIFTS) / found.std)
    assert 0.55 < np.sqrt(np.mean(np.square(scores))) < 1.25


@pytest.mark.slow
def test_questions_and_shapes(pyplot):
    x = chain(0)
    y = {"first": x, "both": np.c_[x, x**2], "fixed": 0 * x + 2}
    with pytest.warns(cq.ReliabilityWarning, match="same value"):
        posterior = cq.reweight(y, lambda t: t["shift"] * x + 700, {"shift": NEAR})
    assert_right(posterior["both"]({"shift": 0.5}), np.array([0.5, 1.25]), 0.08)
    first = posterior["first"]
    assert_right(first.gradient(0.2), 1.0, 0.08)
    assert_right(first.crossing(0.3), 0.3, 0.06)
    assert_right(first.expect(np.square), 1 / 3, 0.05)
    assert first.difference(0.1, 0).std < first(0.1).std / 5
    assert first.plot().get_xlabel() == "shift"
    assert_right(first.outcome(0).std(), 1.0, 0.05)


def test_degenerate_weights_widen_and_name_the_safe_range():
    x = chain(0)
    with pytest.warns(cq.ReliabilityWarning, match="weights degenerate") as heard:
        posterior = cq.reweight(x, lambda t: t * x, stats.uniform(-6, 12))
    low, high = map(float, re.search(r"(\S+) ≤ theta ≤ (\S+)\. ", str(heard[0].message)).groups())
    assert -3 < low < -1.2 < 1.2 < high < 3
    assert_right(posterior(1.0), 1.0, 0.1)
    with pytest.warns(cq.ReliabilityWarning, match="degenerate at theta=5"):
        assert posterior(5.0).interval()[1] == np.inf


def test_chains_from_arviz_and_stan_are_pooled_alike(tmp_path):
    x = chain(0)
    exact, mu = (
        cq.reweight(x, lambda t: t * x, NEAR)(0.5),
        xr.DataArray(x.reshape(4, -1), dims=("chain", "draw")),
    )
    assert str(cq.reweight(mu, lambda t: t * mu.T, NEAR)(0.5)) == str(exact)
    for j, own in enumerate(mu.values):
        rows = "".join(f"0,{value}\n" for value in own)
        (tmp_path / f"{j}.csv").write_text(
            f"# model = m\nlp__,mu\n# Step size = 1\n{rows}# Elapsed\n"
        )
    draws = pd.concat(
        [pd.read_csv(tmp_path / f"{j}.csv", comment="#") for j in range(4)], ignore_index=True
    )
    assert str(cq.reweight(draws["mu"], lambda t: t * draws["mu"], NEAR)(0.5)) == str(exact)


@pytest.mark.parametrize(
    ("log_weights", "message"),
    [
        (lambda t: np.zeros(99), "returned shape"),
        (lambda t: np.full(100, -np.inf), "all weights are zero"),
        (lambda t: np.full(100, np.nan), "is nan"),
        (lambda: 0, "log_weights failed"),
    ],
)
def test_bad_weights(log_weights, message):
    with pytest.raises(ValueError, match=message):
        cq.reweight(chain(0, count=100), log_weights, NEAR)


def test_an_expensive_f_on_few_rows_has_the_error_of_all_rows():
    x = chain(1, 0.7, 2000)
    found = cq.parametric(
        lambda x, t: np.sin(x), lambda t: cq.Samples(x, np.exp(t * x)), NEAR, budget=32, rng=0
    )(SHIFTS)
    whole = cq.reweight(np.sin(x), lambda t: t * x, NEAR)(SHIFTS)
    np.testing.assert_allclose(found.mean, whole.mean, atol=0.2 * whole.std.min())
    np.testing.assert_allclose(found.std, whole.std, rtol=0.1)
    assert_right(found, np.sin(SHIFTS) * np.exp(-0.5), 0.1)


def test_weights_that_vanish_cost_no_run():
    x = chain(0, count=100)
    with pytest.raises(ValueError, match="not all zero"):
        cq.parametric(
            pytest.fail, lambda t: cq.Samples(x, 0 * x + (t < 0.9)), NEAR, budget=64, rng=0
        )


FEW = cq.Samples(np.array([0.0, 0.1]))


@pytest.mark.parametrize("beside", [np.arange(4000), np.cumsum(np.abs(chain(1)))])
def test_a_monotone_column_hides_no_chain(beside):
    x = chain(0, 0.9)
    found = cq.reweight(np.c_[x, beside], lambda t: t * x, FEW)(0.0)
    assert found.std[0] == pytest.approx(np.sqrt(19 / 4000), rel=0.3)


def test_sorted_draws_are_no_chain():
    x = np.sort(chain(0))
    found = cq.reweight(np.c_[x, x**2, x + chain(1)], lambda t: -t * x**2, FEW)(0.0)
    np.testing.assert_allclose(found.std, np.sqrt(np.array([1, 2, 2]) / 4000), rtol=0.2)


@pytest.mark.filterwarnings("ignore:The draws count as")
def test_chains_that_disagree_or_wander():
    x = chain(0) + np.repeat([0, 3, 0, 0], 1000)
    low, high = cq.reweight(x, lambda t: t * x, FEW)(0.0).interval()
    assert -4 < low < 0 < high
    walk = np.cumsum(chain(0))
    with pytest.raises(ValueError, match="barely move"):
        cq.reweight(walk, lambda t: t * walk, FEW)


def test_tied_weights_have_a_tail_and_stay_equal():
    weights = np.exp(0.5 * np.random.default_rng(0).geometric(0.5, 10**5))
    smooth, shape = pareto_smoothed(weights)
    assert shape == pytest.approx(0.5 / np.log(2), abs=0.12)
    np.testing.assert_array_equal(smooth, weights)


@pytest.mark.filterwarnings("ignore:The weights degenerate")
def test_weight_beyond_the_largest_draw_has_a_price():
    covered = 0
    for seed in range(20):
        x = np.random.default_rng(seed).exponential(size=4000)
        tilts = cq.Samples(np.array([0, 0.7]))
        low, high = cq.reweight(x, lambda t, x=x: t * x, tilts)(0.7).interval()
        covered += low < 1 / 0.3 < high
    assert covered >= 17
