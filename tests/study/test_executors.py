import multiprocessing
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from functools import partial
from threading import Barrier

import pytest
import simulators
from helpers import NORMAL, UNIT, wave

import condquad as cq

OPTIONS = {"budget": 32, "rng": 0}


@pytest.fixture(scope="module")
def serial():
    return cq.parametric(wave, NORMAL, UNIT, **OPTIONS)(0.5).mean


def pool():
    return ProcessPoolExecutor(2, multiprocessing.get_context("spawn"))


def test_runs_are_made_at_once(serial):
    together = Barrier(8, timeout=30)

    def f(x, theta):
        together.wait()
        return wave(x, theta)

    with ThreadPoolExecutor(8) as executor:
        posterior = cq.parametric(f, NORMAL, UNIT, vectorized=False, executor=executor, **OPTIONS)
    assert posterior(0.5).mean == pytest.approx(serial, abs=1e-9)


def test_process_pool_with_a_killed_worker(tmp_path, serial):
    f, store = partial(simulators.dies_once, tmp_path / "died"), tmp_path / "study.db"
    with pool() as executor, pytest.raises(cq.RunError, match="worker process died"):
        cq.parametric(f, NORMAL, UNIT, executor=executor, store=store, **OPTIONS)
    with pool() as executor:
        assert (
            cq.parametric(f, NORMAL, UNIT, executor=executor, store=store, **OPTIONS)(0.5).mean
            == serial
        )
        with pytest.raises(TypeError, match="top level"):
            cq.integrate(lambda x: x, NORMAL, executor=executor, **OPTIONS)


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
def test_dask_with_a_killed_worker(tmp_path, serial):
    from distributed import Client, LocalCluster

    cluster = LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address=None,
        local_directory=tmp_path,
    )
    with cluster, Client(cluster) as client:
        f = partial(simulators.dies_once, tmp_path / "died")
        assert cq.parametric(f, NORMAL, UNIT, executor=client, **OPTIONS)(0.5).mean == serial
    assert (tmp_path / "died").exists()
