"""Memory limits, the clock, thread limits and Numba's cache."""

import json
import sys
from concurrent.futures import ThreadPoolExecutor

import numba
import psutil
import pytest
from helpers import NORMAL
from numba.core.caching import IndexDataCacheFile
from threadpoolctl import threadpool_info, threadpool_limits

import condquad as cq
from condquad import _processes, _threads
from condquad._kernels.loops import _compiled
from condquad._quadrature import memory


@pytest.mark.parametrize(
    ("own", "limited"),
    [
        ("0::/slurm/job_7/step_0/task_0", "slurm/job_7/memory.max"),
        ("0::/slurm/job_7/step_0/task_0", "slurm/job_7/step_0/task_0/memory.max"),
        ("5:cpu:/\n4:memory:/slurm/job_7/step_0\n0::/", "memory/slurm/job_7/memory.limit_in_bytes"),
        ("4:memory:/docker/abc", "memory/memory.limit_in_bytes"),
        ("0::/", "memory.max"),
    ],
)
def test_the_memory_guard_sees_cgroup_limits(tmp_path, monkeypatch, own, limited):
    files = {"own": own, "slurm/memory.max": "max", "slurm/job_8/memory.max": 1, limited: 2**27}
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{text}\n")
    monkeypatch.setattr(memory, "_OWN_CGROUPS", tmp_path / "own")
    monkeypatch.setattr(memory, "_CGROUP_ROOT", tmp_path)
    assert set(memory._cgroup_limits()) == {2**27}
    with pytest.raises(MemoryError):
        cq.integrate(lambda x: pytest.fail("f was run"), NORMAL, budget=2000)


@pytest.mark.skipif(sys.platform != "linux", reason="elsewhere it is up to psutil")
def test_a_step_of_the_clock_ends_no_claim(monkeypatch):
    name, started = _processes.new_name(), psutil.Process().create_time()
    monkeypatch.setattr(psutil.Process, "create_time", lambda _: started + 3600)
    assert not _processes.is_gone(name)
    host, pid, start, token = json.loads(name)
    assert _processes.is_gone(
        json.dumps([host, pid, start - 1, token])
    )  # an id that was used again


def test_overlapping_thread_limits_are_restored(monkeypatch):
    def threads():
        return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}

    for name in _threads.THREAD_SETTINGS:
        monkeypatch.delenv(name, raising=False)
    with threadpool_limits(2):
        first, second = _threads.threads_for(10), _threads.single_threaded()
        first.__enter__()
        second.__enter__()
        first.__exit__(None, None, None)
        assert threads() == {1}
        second.__exit__(None, None, None)
        assert threads() == {2}


def test_a_limit_that_ends_in_another_thread_leaves_every_thread_in_control(monkeypatch):
    def threads():
        return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}

    def limited():
        with threadpool_limits(1):
            return threads()

    with ThreadPoolExecutor(1) as pool:
        pool.submit(threadpool_limits, 2).result()
    first, second = _threads.one_thread(), _threads.one_thread()
    with ThreadPoolExecutor(1) as pool:
        first.__enter__()
        pool.submit(second.__enter__).result()
        first.__exit__(None, None, None)
        pool.submit(second.__exit__, None, None, None).result()
        assert (threads(), limited(), pool.submit(limited).result()) == ({2}, {1}, {1})
        pool.submit(threadpool_limits, 1).result()  # as conftest.py has it


def double(x):
    return 2 * x


def test_a_damaged_or_full_numba_cache_costs_only_time(tmp_path, monkeypatch):
    def full(*_):
        raise OSError("No space left on device")

    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))
    assert _compiled()(double)(2) == 4
    for ending in ("nbc", "nbi"):
        (file,) = tmp_path.rglob(f"*.{ending}")
        file.write_bytes(file.read_bytes()[:20])
        assert _compiled()(double)(2) == 4
    mended = _compiled()(double)
    assert (mended(2), len(mended.stats.cache_hits)) == (4, 1)
    monkeypatch.setattr(IndexDataCacheFile, "save", full)
    assert _compiled()(double)(2.5) == 5
