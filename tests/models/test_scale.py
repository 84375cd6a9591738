"""Large inputs: the forms that serve them, and the limits."""

import subprocess
import sys

import numpy as np
import pytest
from helpers import NORMAL, THETAS, UNIT, assert_right, wave, wave_mean
from scipy import stats

import condquad as cq
from condquad._emulators import stack


def test_the_low_rank_form_agrees_with_the_dense_one(monkeypatch):
    rng = np.random.default_rng(0)
    theta, x = rng.random(300), rng.normal(size=300)
    y = wave(x, theta) + rng.normal(0, 0.01, 300)
    dense = cq.fit(y, theta=theta, x=x, x_dist=NORMAL)(THETAS)
    monkeypatch.setattr(stack, "MAX_DENSE", 100)
    low_rank = cq.fit(y, theta=theta, x=x, x_dist=NORMAL)(THETAS)
    assert (dense.diagnostics.form, low_rank.diagnostics.form) == ("dense", "low-rank")
    assert np.all(np.abs(low_rank.mean - dense.mean) < 0.114 * dense.std)
    assert 0.7 < np.median(low_rank.std / dense.std) < 1.4


def test_many_exact_runs_keep_an_honest_interval_where_the_tails_decide():
    rng = np.random.default_rng(0)
    theta, x = rng.random(3000), rng.normal(size=3000)
    estimate = cq.fit(np.exp(x) * (1 + theta) - x, theta=theta, x=x, x_dist=NORMAL)(THETAS)
    assert estimate.diagnostics.form == "low-rank"
    assert "exact" not in estimate.diagnostics.outputs["y"].model
    assert_right(estimate, np.exp(0.5) * (1 + THETAS), 5e-3)


def test_a_large_shared_grid_takes_the_kronecker_form():
    estimate = cq.parametric(wave, NORMAL, UNIT, budget=6400, design="shared", rng=0)(THETAS)
    assert estimate.diagnostics.form == "kronecker"
    assert_right(estimate, wave_mean(THETAS), 1e-5)


def test_many_outputs_share_one_model():
    """Named, since an array of them would be a curve with a basis."""
    shifts = np.arange(20) / 10
    posterior = cq.parametric(
        lambda x, t: {f"at {s}": wave(x, t + s) for s in shifts}, NORMAL, UNIT, budget=64, rng=0
    )
    assert len(posterior._fit.fitted) < 4
    assert_right(posterior(THETAS), wave_mean(THETAS[:, None] + shifts), 1e-3)


@pytest.mark.parametrize(
    ("x_dist", "budget", "message"),
    [(NORMAL, 3_000_000, "limit is 2,000,000"), ([stats.norm()] * 201, 64, "limit is 200")],
)
def test_past_a_limit_no_run_is_spent(x_dist, budget, message):
    with pytest.raises(ValueError, match=message):
        cq.parametric(lambda x, t: pytest.fail("f was run"), x_dist, UNIT, budget=budget)


UNDER_A_CAP = """
import resource, sys, numpy as np, psutil, condquad as cq
from scipy import stats
cq.integrate(np.cos, stats.norm(), budget=16)
resource.setrlimit(resource.RLIMIT_AS, (psutil.Process().memory_info().vms + 300 * 2**20, -1))
problem = stats.norm(), stats.uniform()
try:
    cq.parametric(lambda x, t: sys.exit("f was run"), *problem, budget=2025, method="joint")
except MemoryError as error:
    print(error)
print(cq.parametric(np.add, *problem, budget=2025, method="two-stage", rng=0)(0.5).mean)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="it needs Linux's cap on address space")
@pytest.mark.slow
def test_under_a_memory_cap_the_refusal_names_an_option_that_works():
    done = subprocess.run(
        [sys.executable, "-c", UNDER_A_CAP], capture_output=True, text=True, check=True
    )
    refusal, result = done.stdout.splitlines()
    assert 'Use method="two-stage"' in refusal
    assert float(result) == pytest.approx(0.5, abs=1e-4)


def test_a_tail_that_is_both_steep_and_noisy_is_not_shrunk():
    rng = np.random.default_rng(3)
    scenarios = rng.normal(size=(2000, 3))
    excess = (scenarios @ [0.6, 0.64, 0.48] - 1.5) / 0.7
    linear = 0.03 * scenarios.sum(axis=1)
    paths = linear + 0.7 * np.maximum(excess + rng.normal(size=(4, 2000)), 0)
    losses = linear + 0.7 * (excess * stats.norm.cdf(excess) + stats.norm.pdf(excess))
    posterior = cq.fit(paths.mean(axis=0), theta=scenarios, theta_dist=cq.Samples(scenarios))
    assert_right(posterior.quantile(0.99), np.quantile(losses, 0.99, method="inverted_cdf"), 0.1)
