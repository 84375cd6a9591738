"""However a run ends, nothing that it started is left running."""

import json
import os
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import psutil
import pytest
from helpers import UNIT, tolerate_doubt

import condquad as cq
from condquad import _processes

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the solvers are shell scripts")


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HERE", str(tmp_path))
    monkeypatch.setenv("TMPDIR", str(tmp_path))


def started():
    return list(map(int, Path("pids").read_text().split())) if Path("pids").exists() else []


def running():
    found = []
    for pid in started():
        with suppress(psutil.NoSuchProcess):
            found += [pid] * (psutil.Process(pid).status() != psutil.STATUS_ZOMBIE)
    return found


def wait_for(condition):
    end = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < end
        time.sleep(0.01)


def shell(text, **options):
    return cq.Program(["sh", "-c", text.replace("NOTE", "echo $! >> $HERE/pids")], **options)


@pytest.mark.parametrize(
    "text",
    [
        "(sleep 60 & NOTE); sleep 60",
        "(setsid sleep 60 & NOTE); sleep 60",
        "(env -i sleep 60 & NOTE); sleep 60",
        "trap '' TERM; sleep 60 & NOTE; wait",
    ],
)
def test_a_timeout_ends_all_that_a_run_started(text, monkeypatch):
    monkeypatch.setattr(_processes, "GRACE", 0.2)
    with pytest.raises(TimeoutError):
        shell(text, timeout=0.3)({"a": 1})
    assert started()
    assert not running()


def test_a_launcher_has_time_to_cancel_its_job():
    with pytest.raises(TimeoutError):
        shell("trap 'sleep 0.3 && touch $HERE/cancelled' TERM; sleep 60 & wait", timeout=0.3)(
            {"a": 1}
        )
    assert Path("cancelled").exists()


def test_a_run_that_finishes_leaves_no_child():
    assert shell("sleep 60 & NOTE; echo 1")({"a": 1}) == 1
    assert not running()


def test_the_calls_timeout_ends_programs_too():
    with pytest.raises(cq.RunError, match="timed out"):
        cq.integrate(shell("sleep 60 & NOTE; wait"), UNIT, budget=4, timeout=0.1)
    assert (len(started()), running()) == (4, [])


JOB = """
import sys, multiprocessing, concurrent.futures as futures, condquad as cq
from scipy import stats
text = "mkdir $HERE/first || { sleep 60 & echo $! >> $HERE/pids; wait; }; echo 1"
pools = {
    "threads": lambda: futures.ThreadPoolExecutor(2),
    "processes": lambda: futures.ProcessPoolExecutor(2, multiprocessing.get_context("fork")),
    "serial": lambda: None,
}
program = cq.Program(["sh", "-c", text])
cq.integrate(program, stats.uniform(), budget=8, executor=pools[sys.argv[1]](), store="s.db")
"""


@pytest.mark.parametrize("executor", ["serial", "threads", "processes"])
@pytest.mark.slow
def test_ctrl_c_in_python_ends_every_run(executor):
    with subprocess.Popen([sys.executable, "-c", JOB, executor], stderr=subprocess.DEVNULL) as job:
        wait_for(lambda: len(started()) == 1 + (executor != "serial"))
        job.send_signal(signal.SIGINT)
        job.wait(30)
    study = cq.Study(UNIT, store="s.db")
    assert (running(), len(study.failed), list(Path("runs").iterdir())) == ([], 0, [])


@tolerate_doubt
def test_a_resume_ends_what_a_kill_left_and_no_other_process():
    with subprocess.Popen([sys.executable, "-c", JOB, "threads"]) as job:
        wait_for(lambda: len(started()) == 2)
        job.kill()
    assert len(running()) == 2
    with subprocess.Popen(["sleep", "60"], start_new_session=True) as stranger:
        path = next(Path("runs").glob("*/condquad-process.json"))
        record = json.loads(path.read_text())
        # As if the leader's id had been given to another process since.
        path.write_text(json.dumps(record | {"pid": stranger.pid, "start": 0}))
        cq.integrate(shell("echo 1"), UNIT, budget=8, store="s.db")
        assert stranger.poll() is None
        os.kill(stranger.pid, signal.SIGKILL)
    assert (running(), list(Path("runs").iterdir())) == ([], [])
