"""What no run has seen widens an interval, and a study's own design leaves little unseen."""

import numpy as np
import pytest
from helpers import NORMAL, THETAS, UNIT, tolerate_doubt
from scipy import stats

import condquad as cq


def holds(estimate, truth):
    low, high = estimate.interval()
    return np.all((low <= truth) & (truth <= high))


def excess(limit):
    """E[max(Z − limit, 0)]."""
    return NORMAL.pdf(limit) - limit * NORMAL.sf(limit)


@pytest.mark.parametrize("inputs", [1, 4])
def test_an_exact_fit_stays_sharp_under_a_studys_own_design(inputs):
    found = cq.parametric(
        lambda x, t: t * x.sum(axis=1) + x[:, 0] ** 2, [NORMAL] * inputs, UNIT, budget=64, rng=0
    )(THETAS)
    assert holds(found, 1.0)
    assert found.std.max() < 1e-7


@pytest.mark.parametrize("seed", range(3))
def test_a_penalty_in_one_tail_is_found(seed):
    study = cq.Study([NORMAL] * 3, rng=seed)
    found = study.run(lambda x: x.sum(axis=1) + 20 * np.maximum(-x[:, 1] - 2.6, 0), budget=64)()
    assert study.finished.x[:, 1].min() < -3
    assert abs(found.mean - 20 * excess(2.6)) < 3 * found.std < 1


def test_a_rare_label_is_run():
    kinds = cq.Categorical(["a", "b", "c"], [0.5, 0.004, 0.496])
    found = cq.integrate(
        lambda x: x["z"] + 100 * (x["kind"] == "b"), {"z": NORMAL, "kind": kinds}, budget=48, rng=0
    )
    assert abs(found.mean - 0.4) < 3 * found.std + 1e-9 < 1


def test_random_rows_pay_little(rng):
    x = rng.normal(size=200)
    assert cq.fit(x**2, x=x, x_dist=NORMAL)().std < 1e-3


@tolerate_doubt
def test_a_table_that_stops_short_pays_much(rng):
    x = rng.uniform(-1.4, 1.4, 120)
    found = cq.fit(x, x=x, x_dist=NORMAL)()
    assert holds(found, -2 * excess(1.4))  # where f turns round beyond the table
    assert found.diagnostics.error_budget["unseen"] > 0.99


@tolerate_doubt
def test_inputs_that_moved_together_in_the_table(rng):
    x = rng.normal(size=(100, 1)) + 0.1 * rng.normal(size=(100, 2))
    found = cq.fit(x.sum(axis=1), x=x, x_dist=[NORMAL] * 2)()
    assert holds(found, np.sqrt(2) * excess(0.5))  # with a term in max(x₁ − x₂ − 0.7, 0)


@tolerate_doubt
def test_theta_and_x_beyond_the_runs():
    posterior = cq.parametric(lambda x, t: x + np.minimum(t, 1.2), UNIT, UNIT, budget=32, rng=0)
    assert holds(posterior(2.0), 1.7)
    assert holds(posterior.predict(2.0, 0.5), 1.5)  # where x is capped at 1
    assert posterior(1.0).std < 1e-6


@tolerate_doubt
def test_slow_runs_in_a_corner_widen_a_part_told_batch():
    study = cq.Study([UNIT] * 2, rng=0)
    batch = study.ask(96)
    back = batch.x.sum(axis=1) < 1.4
    study.tell(batch.ids[back], batch.x[back, 0])
    assert holds(study.fit()(), 0.5 + 0.18 * 0.5)  # f may be 0.5 higher in that corner
    study.tell(batch.ids[~back], batch.x[~back, 0])
    assert study.fit()().std < 1e-4


@tolerate_doubt
@pytest.mark.parametrize("events", [0, 1, 2])
def test_few_events_reach_the_exact_binomial_bound(events):
    high = cq.fit(np.arange(40) < events)().interval()[1]
    assert 0.8 < high / stats.beta(events + 1, 40 - events).ppf(0.95) < 2


@tolerate_doubt
def test_a_mean_that_does_not_exist_is_open_on_its_own_side():
    low, high = cq.integrate(lambda x: 1 - x, stats.pareto(0.8), budget=64, rng=0).interval()
    assert low == -np.inf
    assert np.isfinite(high)


@tolerate_doubt
def test_a_heavy_tail_widens_by_its_shape(rng):
    covered = [holds(cq.fit(rng.pareto(1.6, 300) + 1)(), 1.6 / 0.6) for _ in range(40)]
    assert np.mean(covered) >= 0.85
