"""ngspice and CalculiX on the command line, with two workers, killed once and resumed."""

import json
import re
import shlex
import shutil
import sqlite3
import subprocess
import sys
import time
from contextlib import closing, suppress

import numpy as np
import psutil
import pytest
from helpers import ROOT

import condquad as cq

pytestmark = pytest.mark.slow
EXAMPLES = ROOT / "examples" / "solvers"
# The means of 1 / hypot(1, a r) over r at 200 Hz, and of F L / (E A) over E at 5,000 N.
RATE = 2e-6 * np.pi * 200
GAIN = (np.arcsinh(1100 * RATE) - np.arcsinh(900 * RATE)) / (200 * RATE)
STRETCH = 5000 * np.log(220 / 190) / 30e3


def needs(program):
    return pytest.mark.skipif(not shutil.which(program), reason=f"{program} is not installed")


def finished(folder):
    with (
        suppress(sqlite3.Error),
        closing(sqlite3.connect(f"file:{folder}/study.db?mode=ro", uri=True)) as db,
    ):
        return dict(db.execute("SELECT id, y FROM runs WHERE status = 'finished'"))
    return {}


@pytest.mark.parametrize(
    ("problem", "at", "truth"),
    [
        pytest.param("filter.py", 200, GAIN, marks=needs("ngspice")),
        pytest.param("bar.py", 5000, STRETCH, marks=needs("ccx")),
    ],
)
def test_the_examples_own_command_survives_a_kill(tmp_path, problem, at, truth):
    shutil.copytree(EXAMPLES, tmp_path, dirs_exist_ok=True)
    shown = re.search(r"condquad (.*)\\\\\n(.*)", (tmp_path / problem).read_text())
    options = f"{shown[1]} {shown[2]} --seed 0 --at {at} --format json"
    line = [sys.executable, "-m", "condquad", *shlex.split(options)]
    with subprocess.Popen(line, cwd=tmp_path) as first:
        while len(finished(tmp_path)) < 4 and first.poll() is None:
            time.sleep(0.005)
        first.kill()
    before = finished(tmp_path)
    (found,) = json.loads(subprocess.check_output(line, cwd=tmp_path))["estimates"]
    assert 4 <= len(before) < 32 == len(finished(tmp_path))
    assert before.items() <= finished(tmp_path).items()
    assert found["mean"] == pytest.approx(truth, rel=1e-4)
    assert not (tmp_path / "study.db-runs").exists()
    assert not any(str(tmp_path) in (p.info["cwd"] or "") for p in psutil.process_iter(["cwd"]))


@needs("ccx")
def test_calculix_explains_its_failure(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(EXAMPLES / "bar", tmp_path / "bar"))
    program = cq.Program("ccx -i pull", templates="pull.inp", results="pull.dat")
    with pytest.raises(RuntimeError, match=r"\*ERROR.*bar\.msh"):
        program({"modulus": 2e5, "load": 1.0})


@needs("ngspice")
def test_ngspice_explains_its_failure(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text = (EXAMPLES / "filter.cir").read_text().replace("V1", ".include models.lib\nV1")
    (tmp_path / "f.cir").write_text(text)
    with pytest.raises(RuntimeError, match=r"models\.lib"):
        cq.Program("ngspice -b f.cir", templates="f.cir", results="gain.txt")({"r": 1, "hertz": 1})
