"""External programs: their input files, their folders and their results."""

import json
import multiprocessing
import os
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from helpers import NORMAL, UNIT, assert_right, tolerate_doubt, wave_mean

import condquad as cq
from condquad._cli.app import main

SOLVER = """
import json, sys
load, gain = map(float, open("deck.inp").read().split("\\n")[1].split())
if load > float(sys.argv[1]):
    sys.exit("diverged")
json.dump({"tip": load * gain, "status": "ok", "shape": [load, gain]}, open("out.json", "w"))
"""


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("solver.py").write_text(SOLVER)
    Path("deck.inp").write_text("${HOME} {{ a }} {% b %} {# c\n<%= load %> <%= theta %>\n")


def solver(limit=9, **options):
    command = [sys.executable, "-S", "solver.py", str(limit)]
    return cq.Program(command, templates="deck.inp", results="out.json", **options)


def test_a_solver_runs_from_its_input_file_on_any_executor():
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        posterior = cq.parametric(solver(), {"load": UNIT}, UNIT, budget=16, executor=pool, rng=0)
    assert_right(posterior["tip"](0.4), 0.2, 1e-9, unseen=1e-4)
    assert_right(posterior["shape"](0.4), np.array([0.5, 0.4]), 1e-9, unseen=1e-3)
    assert not list(Path("runs").iterdir())


def test_a_failed_run_keeps_its_folder_and_status_says_where(capsys, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    Path("decks.py").write_text(
        "from scipy import stats\nx_dist={'load': stats.uniform()}\ntheta_dist=stats.uniform()"
    )
    line = "run decks.py --budget 8 --design sobol --template deck.inp --results out.json --command"
    for words in ([*line.split(), f"'{sys.executable}' solver.py 0.5"], ["status"]):
        with pytest.raises(SystemExit):
            main(words)
    folders, status = list(Path("study.db-runs").iterdir()), capsys.readouterr().out
    assert len(folders) == 4
    for folder in folders:
        assert str(folder.absolute()) in status
        assert (folder / "stderr.txt").read_text().strip() == "diverged"
        assert (folder / "deck.inp").read_text().startswith("${HOME} {{ a }} {% b %} {# c\n0.")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("<%= laod %>", "Did you mean 'load'"),
        ("<%= p[7] %>", "cannot be filled"),
        ("\n<%= load", "line 2"),
    ],
)
def test_a_slip_in_a_template_costs_no_run(text, message):
    Path("deck.inp").write_text(text)
    with pytest.raises(ValueError, match=message):
        cq.integrate(solver(), {"load": UNIT, "p": [UNIT] * 2}, budget=8)
    assert not Path("runs").exists()


def test_labels_stay_text():
    label = "a 'b' \"c\" $(touch hit); <%= n %> {n} é"
    Path("deck.inp").write_bytes(
        b"caf\xe9\r\n<%= kind %>\r\n<%= n %> <%= 2 * n + 1 %> <%= '%.2f' % n %>"
    )
    script = "import json, sys; json.dump(sys.argv[1:], open('seen.json', 'w')); print(1)"
    program = cq.Program([sys.executable, "-c", script, "{kind}"], templates="deck.inp", keep=True)
    assert program({"kind": label, "n": 3.0}) == 1
    (folder,) = Path("runs").iterdir()
    assert json.loads((folder / "seen.json").read_text()) == [label]
    assert (folder / "deck.inp").read_bytes() == b"caf\xe9\r\n" + label.encode() + b"\r\n3 7 3.00"
    assert not list(Path().rglob("hit"))


# The job script is gone once sbatch returns, and scancel must reach the worker itself.
SBATCH = """#!/bin/sh
worker=$(grep dask_worker "$1")
timeout 20 sh -c "exec $worker" > /dev/null 2>&1 &
echo "Submitted batch job $!"
"""


@pytest.mark.slow
@tolerate_doubt
@pytest.mark.skipif(sys.platform == "win32", reason="the stand-ins are shell scripts")
@pytest.mark.filterwarnings(
    "ignore::DeprecationWarning", "ignore::ResourceWarning", "ignore::FutureWarning"
)
def test_slurm_outlasts_its_workers(tmp_path, monkeypatch):
    from dask.distributed import Client
    from dask_jobqueue import SLURMCluster

    for name, text in (
        ("sbatch", SBATCH),
        ("scancel", '#!/bin/sh\nkill "$@" 2> /dev/null\ntrue\n'),
    ):
        (tmp_path / name).write_text(text)
        (tmp_path / name).chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)

    def f(x, theta):
        (tmp_path / f"{os.getpid()}.worker").touch()
        if len(list(tmp_path.glob("*.worker"))) < 4:  # until both workers have been replaced
            time.sleep(0.5)
        return np.cos(x + 2 * theta)

    local = {"scheduler_options": {"host": "127.0.0.1", "dashboard_address": None}}
    retire = ["--lifetime", "3s", "--lifetime-stagger", "1s"]
    cluster = SLURMCluster(cores=1, memory="1GB", worker_extra_args=retire, **local)
    with cluster, Client(cluster) as client:
        cluster.adapt(minimum_jobs=2, maximum_jobs=2)
        posterior = cq.parametric(
            f, NORMAL, UNIT, budget=40, vectorized=False, executor=client, store="s.db", rng=0
        )
    assert len(list(tmp_path.glob("*.worker"))) > 2
    assert posterior.diagnostics.runs == 40
    assert_right(posterior(0.5), wave_mean(0.5), 1e-3)
