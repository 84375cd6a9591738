import multiprocessing
import os
import pickle
import random
import subprocess
import sys
import time
from concurrent.futures import Future, ProcessPoolExecutor, ThreadPoolExecutor
from functools import partial
from threading import Barrier, Event

import numpy as np
import psutil
import pytest
import simulators
from helpers import NORMAL, ROOT, UNIT, tolerate_doubt, wave

import condquad as cq

OPTIONS = {"budget": 32, "rng": 0}


@pytest.fixture(scope="module")
def serial():
    return cq.parametric(wave, NORMAL, UNIT, **OPTIONS)(0.5).mean


def pool():
    return ProcessPoolExecutor(2, multiprocessing.get_context("spawn"))


def test_runs_are_made_at_once():
    serial = cq.parametric(wave, NORMAL, UNIT, vectorized=False, **OPTIONS)(0.5).mean
    together = Barrier(8, timeout=30)

    def f(x, theta):
        together.wait()
        return wave(x, theta)

    with ThreadPoolExecutor(8) as executor:
        posterior = cq.parametric(f, NORMAL, UNIT, vectorized=False, executor=executor, **OPTIONS)
    assert posterior(0.5).mean == pytest.approx(serial, abs=1e-9)


def test_a_worker_that_dies_once_fails_no_run(tmp_path, serial):
    f = partial(simulators.dies_once, tmp_path / "died")
    with pool() as executor:
        with pytest.raises(TypeError, match="top level"):
            cq.integrate(lambda x: x, NORMAL, executor=executor, **OPTIONS)
        assert cq.parametric(f, NORMAL, UNIT, executor=executor, **OPTIONS)(0.5).mean == serial
    assert (tmp_path / "died").exists()


def assert_only_the_killer_fails(executor, shift):
    with pytest.raises(cq.RunError, match="worker died") as caught:
        cq.integrate(
            simulators.kills_its_worker, UNIT, budget=16, chunk_size=4, executor=executor, rng=0
        )
    finished, failed = caught.value.finished, caught.value.failed
    assert len(finished) + len(failed) == 15  # and one for the check of chunks
    assert finished.x.max() < 15 / 16 < failed.x.min()
    np.testing.assert_array_equal(finished.y, finished.x + shift)


@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.skipif(sys.platform != "linux", reason="it forks, for speed")
def test_a_run_that_kills_its_worker_is_one_failed_run():
    before = set(multiprocessing.active_children())
    context = multiprocessing.get_context("fork")
    with ProcessPoolExecutor(3, context, simulators.shift, ("7",)) as executor:
        assert_only_the_killer_fails(executor, 7)
        assert_only_the_killer_fails(executor, 7)  # with the pool already broken
    assert set(multiprocessing.active_children()) <= before


SCRIPT = """
import functools, multiprocessing, pathlib, condquad as cq, simulators
from concurrent.futures import ProcessPoolExecutor
from scipy import stats
pool = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))
f = functools.partial(simulators.dies_then_hangs, pathlib.Path.cwd())
cq.integrate(f, stats.norm(), budget=8, executor=pool, store="study.db")
"""


def python(folder, *arguments):
    path = os.pathsep.join([str(ROOT / "tests"), str(ROOT / "src")])
    options = {"cwd": folder, "env": os.environ | {"PYTHONPATH": path}, "text": True}
    return subprocess.Popen([sys.executable, *arguments], stderr=subprocess.PIPE, **options)


@pytest.mark.slow
def test_sigterm_ends_the_replacement_workers(tmp_path):
    with python(tmp_path, "-c", SCRIPT) as process:
        while not (busy := list(tmp_path.glob("*.busy"))) and process.poll() is None:
            time.sleep(0.02)
        worker = psutil.Process(int(busy[0].stem))
        process.terminate()
        process.communicate(timeout=20)  # a live worker would hold the pipe open
    psutil.wait_procs([worker], timeout=0.5)
    assert not worker.is_running() or worker.status() == psutil.STATUS_ZOMBIE


@pytest.mark.slow
def test_a_script_without_a_main_guard_is_told_so(tmp_path):
    (tmp_path / "script.py").write_text(SCRIPT)
    with python(tmp_path, "script.py") as process:
        last = process.communicate(timeout=120)[1].strip().splitlines()[-1]
    assert last.startswith("TypeError")
    assert '__name__ == "__main__"' in last
    assert not len(cq.Study(NORMAL, store=tmp_path / "study.db").failed)


@tolerate_doubt
@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.skipif(sys.platform != "linux", reason="it forks")
def test_no_two_runs_share_their_luck_on_workers():
    def draws(workers):
        study = cq.Study(UNIT, design="sobol", rng=0)
        with ProcessPoolExecutor(workers, multiprocessing.get_context("fork")) as executor:
            study.run(simulators.luck, budget=12, vectorized=False, executor=executor)
        return study.finished.y

    found = draws(3)
    assert len(np.unique(found)) == 36
    np.testing.assert_array_equal(found, draws(1))


class Copying:
    """An executor that pickles f by value for each call in this process, as Dask's threads do."""

    def submit(self, function, *arguments):
        import cloudpickle

        future = Future()
        future.set_result(cloudpickle.loads(cloudpickle.dumps(function))(*arguments))
        return future


@tolerate_doubt
@pytest.mark.parametrize(
    "draw",
    [np.random.normal, np.random.default_rng(0).normal, NORMAL.rvs, random.Random(0).random],
    ids=range(4),
)
def test_no_two_runs_share_their_luck_on_copies_of_f(draw):
    study = cq.Study(UNIT, design="sobol", rng=0)
    study.run(lambda x: draw(), budget=8, vectorized=False, executor=Copying())
    assert len(np.unique(study.finished.y)) == 8


@pytest.mark.parametrize(
    "f", [lambda x: np.where(x > 0.7, np.nan, x), lambda x: np.where(x > 0.8, -999, x)]
)
def test_errors_that_carry_a_study_can_leave_a_process(f):
    with pytest.raises((cq.RunError, ValueError)) as caught:
        cq.integrate(f, UNIT, budget=24, rng=0)
    arrived = pickle.loads(pickle.dumps(caught.value))
    assert (type(arrived), str(arrived), arrived.study) == (caught.type, str(caught.value), None)
    assert len(caught.value.study.finished) > 8


@tolerate_doubt
def test_a_resumed_script_does_not_meet_its_earlier_luck(tmp_path):
    for budget in (4, 8, 12):
        np.random.seed(0)  # noqa: NPY002
        random.seed(0)
        simulators.GENERATOR = np.random.default_rng(0)
        study = cq.Study(UNIT, store=tmp_path / "s.db", rng=0)
        study.run(simulators.luck, budget=budget, vectorized=False)
    assert len(np.unique(study.finished.y)) == 36
    assert random.random() == random.Random(0).random()  # the caller's own stream is put back


class Faltering:
    """An executor that makes each call at once, but has `trouble` with the third."""

    def __init__(self, trouble):
        self.trouble, self.calls = trouble, 0

    def submit(self, function, *arguments):
        self.calls, future = self.calls + 1, Future()
        if self.calls == 3:
            self.trouble(future)
        else:
            future.set_result(function(*arguments))
        return future


def test_a_cancelled_run_stays_pending():
    with pytest.raises(cq.RunError, match="cancelled") as caught:
        cq.integrate(np.cos, NORMAL, budget=16, executor=Faltering(Future.cancel))
    study = caught.value.study
    assert (len(study.finished), len(study.pending), len(study.failed)) == (15, 1, 0)


def test_ctrl_c_keeps_the_futures_that_are_done():
    def interrupt(_):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt) as caught:
        cq.integrate(np.cos, NORMAL, budget=16, executor=Faltering(interrupt))
    assert len(caught.value.study.finished) == 2


def test_workers_use_one_blas_thread(monkeypatch):
    for name in ("OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS", "MKL_NUM_THREADS"):
        monkeypatch.delenv(name, raising=False)
    with pool() as executor:
        estimate = cq.integrate(simulators.blas_threads, NORMAL, budget=8, executor=executor, rng=0)
    assert estimate.mean == pytest.approx(100, abs=0.1)


@pytest.mark.filterwarnings(
    "ignore::ResourceWarning",
    "ignore::DeprecationWarning",
    "ignore::pytest.PytestUnraisableExceptionWarning",
)
@pytest.mark.slow
def test_dask_with_a_killed_worker(tmp_path, serial):
    from distributed import Client, LocalCluster

    cluster = LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address=None,
        local_directory=tmp_path,
        scheduler_kwargs={"allowed_failures": 0, "dashboard_address": "127.0.0.1:0"},
    )
    with cluster, Client(cluster) as client:
        f = partial(simulators.dies_once, tmp_path / "died")
        assert cq.parametric(f, NORMAL, UNIT, executor=client, **OPTIONS)(0.5).mean == serial
        assert_only_the_killer_fails(client, 0)
    assert (tmp_path / "died").exists()


def test_overlap_goes_on_past_a_slow_run():
    release, calls = Event(), []

    def f(x, theta):
        calls.append(x)
        if len(calls) == 64:
            release.set()
        if x == calls[0]:  # without overlap, no second batch would start before this run ends
            assert release.wait(60)
        return np.cos(x * theta)

    options = {"vectorized": False, "overlap": True, "budget": 64, "rng": 0}
    with ThreadPoolExecutor(3) as pool:
        posterior = cq.parametric(f, NORMAL, UNIT, executor=pool, **options)
    assert len(calls) == posterior.diagnostics.runs == 64
    assert posterior(0.5).mean == pytest.approx(np.exp(-0.125), abs=1e-3)


def test_overlap_stops_at_a_tolerance_and_at_failures():
    options = {"vectorized": False, "overlap": True, "budget": 400, "rng": 0}
    with ThreadPoolExecutor(2) as pool:
        found = cq.integrate(np.cos, NORMAL, executor=pool, tol=1e-3, **options)
        assert found.diagnostics.tol_reached
        assert found.diagnostics.runs < 100
        with pytest.raises(cq.RunError) as caught:
            cq.integrate(lambda x: 1 // 0, NORMAL, executor=pool, **options)
    assert len(caught.value.failed.ids) <= 100
