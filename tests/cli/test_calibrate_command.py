"""calibrate, with its observations in a table."""

import shlex
import sys
from pathlib import Path

import pytest
from test_cli import cli, frame  # noqa: F401

PROBLEM = """
import numpy as np
from scipy import stats
x_dist = {"k": stats.norm()}
def f(x):
    return {"height": np.outer(x["k"], [1, 2, 3]), "total": 2 * x["k"]}
"""


def test_a_curve_with_a_gap_beside_a_number(cli):  # noqa: F811
    Path("model.py").write_text(PROBLEM)
    Path("seen.csv").write_text("day;height;sd;total\n1;0,5;0,5;1\n2;NA;;\n3;1,5;1,5;\n")
    line = "calibrate model.py seen.csv --budget 10 --seed 0"
    assert "Name the observed columns" in cli(line, status=1)
    assert "--noise has 3" in cli(f"{line} --y height,total --noise 1,2,3", status=1)
    table = frame(cli(f"{line} --y height,total --noise sd,1 --format csv --plot fit.png"))
    precision = 1 + 4 + 4 + 4
    assert table["mean"].item() == pytest.approx(6 / precision, abs=0.01)
    assert table["std"].item() == pytest.approx(precision**-0.5, abs=0.01)
    assert Path("fit.png").exists()


def test_a_long_table_with_replicates_in_any_order(cli):  # noqa: F811
    Path("model.py").write_text(PROBLEM)
    rows = ["height,2020-01-03,1.5,1.5", "total,2020-01-01,1,1", "height,2020-01-01,0.4,0.5"]
    rows += ["height,2020-01-02,,", "height,2020-01-01,0.6,0.5"]
    Path("seen.csv").write_text("\n".join(["what,when,value,sd", *rows]))
    line = "calibrate model.py seen.csv --budget 10 --seed 0 --y value --noise sd --output what"
    table = frame(cli(f"{line} --position when --format csv"))
    precision = 1 + 4 + 4 + 4 + 4
    assert table["mean"].item() == pytest.approx(8 / precision, abs=0.01)
    assert table["std"].item() == pytest.approx(precision**-0.5, abs=0.01)
    assert "row 2, column 'what': 'height' is no position" in cli(
        f"{line} --position what", status=1
    )


def test_a_program_with_a_template_and_a_file_of_results(cli):  # noqa: F811
    Path("prior.py").write_text('from scipy import stats\nx_dist = {"k": stats.norm()}')
    Path("deck.txt").write_text("total = <%= 2 * k %>")
    Path("seen.csv").write_text("total\n1\n")
    solver = [sys.executable, "-Sc", "import os; os.rename('deck.txt', 'out.txt')"]
    line = "calibrate prior.py seen.csv --y total --noise 1 --budget 8 --seed 0 --format csv"
    files = "--template deck.txt --results out.txt --keep-runs"
    assert "Give --command" in cli(f"{line} {files}", status=1)
    table = frame(cli(f"{line} {files} --workers 2", "--command", shlex.join(solver)))
    assert table["mean"].item() == pytest.approx(2 / 5, abs=0.01)
    assert len(list(Path("study.db-runs").glob("run-*"))) == 8
