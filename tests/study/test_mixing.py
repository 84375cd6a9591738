"""A vectorized f must give a run the same result alone as in a chunk."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from helpers import NORMAL, UNIT, Counted, tolerate_doubt
from scipy import stats

import condquad as cq
from condquad._study.fits import Fits

PAIR = [NORMAL, NORMAL]


def norm(x, theta):
    return theta * np.linalg.norm(x)


@pytest.fixture
def runs_of(monkeypatch):
    """The finished runs of a study, with no time spent on its fit."""

    def stop(_):
        raise StopIteration

    def run(f, budget, x_dist=PAIR, seed=0, executor=None, **options):
        study = cq.Study(x_dist, UNIT, rng=seed, **{"design": "sobol"} | options)
        with pytest.raises(StopIteration):
            study.run(f, budget=budget, executor=executor)
        assert not len(study.pending)
        return study.finished

    monkeypatch.setattr(Fits, "final", stop)
    return run


@pytest.mark.parametrize(
    "f",
    [
        norm,
        lambda x, t: x[:, 0] + t[0],
        lambda x, t: x[:, 0] + t[-1],
        lambda x, t: t + x.max(),
        lambda x, t: t + x.mean(),
        lambda x, t: np.cumsum(x[:, 0]),
        lambda x, t: x[:, 0] - np.median(x[:, 0]),
        lambda x, t: {"right": t, "wrong": t + (x**2).sum()},
        lambda x, t: t + np.random.default_rng(0).normal(size=len(x)),
    ],
    ids=range(9),
)
@pytest.mark.parametrize("seed", range(3))
def test_mixed_runs_are_never_kept(f, seed, runs_of):
    try:
        runs = runs_of(f, 64, seed=seed)
    except ValueError as error:
        assert "vectorized=False" in str(error)  # noqa: PT017
    else:
        alone = [f(runs.x[[j]], runs.theta[[j]]) for j in range(len(runs))]
        pick = (lambda y: y["wrong"]) if isinstance(runs.y, dict) else np.asarray
        np.testing.assert_allclose(pick(runs.y), np.ravel(list(map(pick, alone))))


def test_a_refusal_costs_the_study_nothing(tmp_path):
    options = {"budget": 32, "store": tmp_path / "s.db", "rng": 0}
    with pytest.raises(ValueError, match="mixes its runs"):
        cq.parametric(norm, PAIR, UNIT, **options)
    posterior = cq.parametric(norm, PAIR, UNIT, vectorized=False, **options)
    assert posterior.diagnostics.runs == 32
    assert posterior(0.5).mean == pytest.approx(0.5 * np.sqrt(np.pi / 2), abs=0.03)


@pytest.mark.parametrize(
    "options",
    [
        {"budget": 12},
        {"budget": 36, "method": "two-stage"},
        {"budget": 36, "n_theta": 4},
    ],
)
def test_where_the_design_needs_every_run_f_gets_one_at_a_time(options, runs_of):
    f = Counted(norm)
    runs = runs_of(f, **options)
    assert len(f.calls) == len(runs) == options["budget"]
    np.testing.assert_allclose(runs.y, runs.theta * np.hypot(*runs.x.T))


@tolerate_doubt
def test_a_table_keeps_all_its_rows():
    rows = np.arange(20.0)
    assert cq.integrate(np.sin, cq.Samples(rows), budget=20, rng=0).diagnostics.runs == 20


def test_mixing_is_seen_on_an_executor(runs_of):
    with ThreadPoolExecutor(2) as pool, pytest.raises(ValueError, match="mixes its runs"):
        runs_of(norm, 200, executor=pool)


def test_mixing_is_seen_through_noise(runs_of, rng):
    runs = runs_of(lambda x, t: norm(x, 1 + t) + rng.normal(0, 0.01, len(x)), 64)
    np.testing.assert_allclose(runs.y, (1 + runs.theta) * np.hypot(*runs.x.T), atol=0.05)


@pytest.mark.parametrize(
    "noise",
    [
        stats.norm(),
        stats.lognorm(2),
        stats.bernoulli(0.3),
        stats.poisson(0.5),
        stats.binom(20, 0.5),
    ],
)
def test_noise_is_not_taken_for_mixing(noise, runs_of, rng):
    spent = []
    for seed in range(25):
        f = Counted(lambda x, t: noise.rvs(len(x), random_state=rng) / 7)
        spent.append(64 - len(runs_of(f, 64, NORMAL, seed)))
        assert f.runs == 64
    assert np.median(spent) <= 7


@pytest.mark.parametrize("own", [0, 0.02])
@pytest.mark.parametrize("seed", range(3))
def test_one_draw_for_a_whole_chunk_is_never_kept(own, seed, runs_of, rng):
    def f(x, theta):
        return {"exact": x, "noisy": rng.normal() + own * rng.normal(size=len(x))}

    noise = runs_of(f, 64, NORMAL, seed).y["noisy"]
    assert np.median(np.abs(np.diff(noise))) > 0.4


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("events", [False, True])
def test_noise_that_is_seeded_from_the_inputs_is_not_taken_for_mixing(events, seed):
    def f(x, theta):
        noise = np.random.default_rng(np.frombuffer(x[:1].tobytes(), np.uint32)).normal(size=len(x))
        return 1.0 * (x + noise > theta) if events else x + theta + noise

    study = cq.Study(NORMAL, UNIT, design="sobol", rng=seed)
    estimate = study.run(f, budget=96)(0.5)
    assert len(study.finished) >= 70
    assert abs(estimate.mean - (NORMAL.sf(0.5 / 2**0.5) if events else 0.5)) < 3 * estimate.std


def test_a_solver_that_steps_a_chunk_together_is_accepted(runs_of):
    f = Counted(lambda x, t: np.sin(x) + t + 1e-5 * len(x))
    assert len(runs_of(f, 64, NORMAL)) == 63
    assert len(f.calls) < 20


@pytest.mark.parametrize("budget", [12, 64])
def test_f_may_drop_the_axis_of_a_single_run(budget, runs_of):
    density = stats.multivariate_normal([0, 0]).pdf
    runs = runs_of(lambda x, t: density(x), budget)
    np.testing.assert_allclose(runs.y, density(runs.x))


def test_an_f_that_cannot_take_one_run_is_checked_on_two(runs_of):
    def fussy(g):
        return lambda x, t: g(x, t) if len(x) > 1 else 1 / 0

    assert len(runs_of(fussy(np.add), 65, NORMAL)) == 62
    with pytest.raises(ValueError, match="mixes its runs"):
        runs_of(fussy(norm), 64)
