"""Ask and tell, failures, tolerances and active designs."""

import pickle
import threading

import numpy as np
import pytest
from helpers import NORMAL, THETAS, UNIT, Counted, assert_right, wave, wave_mean
from hypothesis import given
from hypothesis import strategies as st

import condquad as cq


def test_results_may_come_in_any_order_and_in_parts():
    means = []
    for order in (np.arange(24), np.random.default_rng(0).permutation(24)):
        study = cq.Study(NORMAL, UNIT, rng=0)
        batch = study.ask(24)
        for part in np.array_split(order, 3):
            study.tell(batch.ids[part], wave(batch.x, batch.theta)[part])
        means.append(study.fit()(0.5).mean)
    assert means[0] == means[1] == pytest.approx(wave_mean(0.5), abs=0.02)


@given(
    st.lists(st.integers(1, 30), min_size=1, max_size=5),
    st.sampled_from(["sobol", "iid", "shared"]),
    st.sampled_from(["joint", "two-stage"]),
)
def test_no_run_is_asked_for_twice(sizes, design, method):
    study = cq.Study(NORMAL, UNIT, design=design, method=method, rng=0)
    assert [len(study.ask(size)) for size in sizes] == sizes
    pending = study.pending
    assert pending.ids.tolist() == list(range(sum(sizes)))
    assert len(set(zip(pending.x, pending.theta, strict=True))) == sum(sizes)


def test_the_next_batch_allows_for_pending_runs():
    study = cq.Study(NORMAL, kernel=cq.Matern(1.5), rng=0)
    batch = study.ask(16)
    study.tell(batch.ids, np.sin(2 * batch.x))
    picks = np.concatenate([study.ask(1).x for _ in range(5)])
    assert np.diff(np.sort(picks)).min() > 0.05


def test_telling_twice():
    study = cq.Study(NORMAL, UNIT, rng=0)
    ids = study.ask(4).ids
    study.tell(ids[:2], [1.0, 2.0])
    study.tell(ids[0], 1.0)
    for told, values, message in [
        ([2, 1], [3, 2.5], "Run 1 already has"),
        ([2, 2], [3, 4], "Run 2 already"),
        ([2, 9], [3, 4], "Unknown ids: 9"),
        ([2], [[1, 2]], "same outputs"),
    ]:
        with pytest.raises(ValueError, match=message):
            study.tell(told, values)
    assert study.finished.y.tolist() == [1, 2]


def test_earlier_runs_count_and_are_used():
    study, rng = cq.Study(NORMAL, UNIT, rng=0), np.random.default_rng(0)
    x, theta = rng.normal(size=40), rng.random(40)
    study.add(wave(x, theta), x=x, theta=theta)
    f = Counted(wave)
    assert_right(study.run(f, budget=48)(THETAS), wave_mean(THETAS), 1e-3)
    assert f.runs == 8
    with pytest.raises(ValueError, match="row 1, column 'x'"):
        cq.Study(UNIT).add([1, 2], x=[0.5, 1.5])


@pytest.mark.parametrize(
    "options", [{}, {"design": "sobol"}, {"method": "two-stage", "design": "shared"}]
)
def test_raising_the_budget_wastes_nothing(options):
    study, f = cq.Study(NORMAL, UNIT, rng=0, **options), Counted(wave)
    before, after = (study.run(f, budget=budget)(THETAS) for budget in (36, 100))
    assert f.runs == 100 + 1  # the second call repeats one
    assert len(study.finished) == (100 if "method" in options else 99)  # a grid needs every run
    assert after.std.mean() < before.std.mean()


def test_failures_stop_the_fit_and_can_be_skipped_or_retried():
    def fragile(x, theta):
        if x > 1.5:
            raise ArithmeticError("diverged")
        return wave(x, theta)

    with pytest.raises(cq.RunError, match="ArithmeticError: diverged") as caught:
        cq.parametric(fragile, NORMAL, UNIT, budget=40, vectorized=False, rng=0)
    assert isinstance(caught.value.__cause__, ArithmeticError)
    study, failed = caught.value.study, len(caught.value.failed)
    assert len(pickle.loads(pickle.dumps(caught.value)).finished) == 40 - failed
    with pytest.warns(cq.ReliabilityWarning, match="are left out"):
        assert study.fit(skip_failed=True).diagnostics.runs == 40 - failed
    f = Counted(wave)
    assert_right(study.run(f, budget=40, retry=True)(THETAS), wave_mean(THETAS), 0.01)
    assert np.ravel(f.calls[-failed:]).tolist() == caught.value.failed.x.tolist()


def test_a_slow_run_times_out():
    release = threading.Event()
    with pytest.raises(cq.RunError, match="timed out") as caught:
        cq.integrate(
            lambda x: release.wait() if x > 0.9 else x,
            UNIT,
            budget=8,
            vectorized=False,
            timeout=0.3,
            rng=0,
        )
    release.set()
    finished, failed = caught.value.finished, caught.value.failed
    assert finished.x.max() <= 0.9 < failed.x.min()
    assert len(finished) + len(failed) == 8


def test_ctrl_c_keeps_what_finished():
    def interrupted(x):
        if len(f.calls) > 5:
            raise KeyboardInterrupt
        return np.cos(x)

    f = Counted(interrupted)
    with pytest.raises(KeyboardInterrupt) as caught:
        cq.integrate(f, NORMAL, budget=16, vectorized=False, rng=0)
    assert len(caught.value.study.finished) == 5
    assert (
        caught.value.study.run(np.cos, budget=16, vectorized=False)().mean
        == cq.integrate(np.cos, NORMAL, budget=16, vectorized=False, rng=0).mean
    )


@pytest.mark.parametrize("method", ["joint", "two-stage"])
def test_tol_stops_early(method):
    f = Counted(wave)
    posterior = cq.parametric(f, NORMAL, UNIT, budget=5000, tol=1e-3, method=method, rng=0)
    assert posterior.diagnostics.tol_reached
    assert f.runs < 200
    assert_right(posterior(THETAS), wave_mean(THETAS), 1e-3)


def test_a_missed_tol_is_reported():
    with pytest.warns(cq.ReliabilityWarning, match="ended before tol"):
        assert (
            cq.integrate(np.sign, NORMAL, budget=40, tol=1e-9, rng=0).diagnostics.tol_reached
            is False
        )


def test_active_design_beats_sobol_on_a_kink():
    def error(design, seed):
        estimate = cq.integrate(
            lambda x: np.abs(x - 1) * np.exp(x / 2) - 1, NORMAL, budget=96, design=design, rng=seed
        )
        return abs(
            estimate.mean
            - NORMAL.expect(lambda x: abs(x - 1) * np.exp(x / 2) - 1, lb=-12, ub=12, points=[1])
        )

    assert 3 * sum(error("active", s) for s in range(4)) < sum(error("sobol", s) for s in range(4))
