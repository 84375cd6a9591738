"""The command line with labels and arrays, in and out."""

import io
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from test_cli import PYTHON, cli  # noqa: F401

from condquad import Program

PROBLEM = """
import condquad as cq
from scipy import stats
x_dist = {"p": stats.dirichlet([2, 2]), "patient": cq.Samples({"age": range(40, 81)})}
theta_dist = {"policy": cq.Categorical(["=none", "a, b=1"])}
bounds = {"path": (0, None)}
def f(x, theta):
    raise RuntimeError("no licence")
"""


@pytest.fixture
def command(cli):  # noqa: F811
    Path("q.py").write_text(PROBLEM)
    return cli


def test_labels_and_arrays_go_out_and_come_back(command):
    runs = pd.read_csv(io.StringIO(command("ask q.py --runs 32 --seed 0")))
    assert list(runs) == ["id", "policy", "p[0]", "p[1]", "patient.age"]
    assert set(runs.policy) == {"'=none", "a, b=1"}
    runs["path[0]"] = runs["p[0]"] + (runs.policy == "a, b=1")
    runs["path[1]"] = runs["patient.age"]
    runs.assign(policy="a, b=1").to_csv("wrong.csv", index=False)
    assert "asked for at =none" in " ".join(command("tell wrong.csv --y path", status=1).split())
    runs.to_csv("results.csv", index=False)
    assert "32 result" in command("tell results.csv --y path")
    fit = "fit results.csv --y path --theta policy --x p,patient.age --problem q.py"
    for line in ("report q.py --plot r.png", fit):
        found = json.loads(command(f"{line} --format json"))["estimates"]
        assert found[1]["at"] == {"policy": "=none", "output": "path[1]"}
        np.testing.assert_allclose([e["mean"] for e in found], [0.5, 60, 1.5, 60], rtol=0.02)
    table = pd.read_csv(io.StringIO(command("report q.py --format csv --at", "policy=a, b=1")))
    assert list(table.policy) == ["a, b=1"] * 2
    assert "not one of the labels" in command("report q.py --at 1", status=1)


def test_a_failure_names_the_label(command):
    command("run q.py --budget 8 --rtol 0.1", status=1)
    assert "policy==none" in command("status")


def test_a_program_gets_labels_and_flat_names(tmp_path):
    x = {"p": np.array([0.5, 3]), "patient": {"age": np.int64(4), "sex": np.str_("f")}}
    script = "import sys; print(*[int(sys.argv[1:] == ['3', 'f'])] * 50_000)"
    program = Program(f'{PYTHON} -c "{script}" {{p[1]}} {{patient.sex}}', folder=tmp_path)
    assert program(x).sum() == 50_000
    with pytest.raises(RuntimeError, match=r"names \['patient.aeg'\]"):
        Program(f"{PYTHON} {{patient.aeg}}", folder=tmp_path)(x)
