import io
import json
import shlex
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import DATA, ROOT, needs_data, tolerate_doubt, wave, wave_mean

from condquad._cli.app import main

PROBLEM = """
import numpy as np
from scipy import stats
x_dist = {"shock": stats.norm()}
theta_dist = {"phase": stats.uniform()}
def f(x, theta):
    return np.cos(x["shock"] + 2 * theta["phase"])
"""
PYTHON = shlex.quote(sys.executable)


@pytest.fixture
def cli(tmp_path, monkeypatch, capsys, pyplot):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    (tmp_path / "p.py").write_text(PROBLEM)

    def call(line, *more, status=0):
        with pytest.raises(SystemExit) as caught:
            main(
                [str(tmp_path / word) if word.endswith(".py") else word for word in line.split()]
                + list(more)
            )
        out, err = capsys.readouterr()
        assert caught.value.code == status, err
        return err if status else out

    return call


def frame(text):
    return pd.read_csv(io.StringIO(text))


def test_help_loads_no_numerics():
    command = [sys.executable, "-X", "importtime", "-m", "condquad", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    loaded = {line.split("|")[-1].strip().split(".")[0] for line in done.stderr.splitlines()}
    assert "Usage" in done.stdout
    assert loaded & {"typer", "numpy", "scipy", "pandas"} == {"typer"}


def test_run_with_workers_then_report(cli):
    assert "Verdict" in cli("run p.py --budget 40 --workers 2 --seed 0 --plot band.png")
    assert Path("band.png").stat().st_size > 10_000
    report = frame(cli("report p.py --format csv"))
    np.testing.assert_allclose(report["mean"], wave_mean(report["phase"]), atol=2e-3)
    written = json.loads(cli("report p.py --format json --at phase=0.25"))
    sample = json.loads((ROOT / "tests" / "samples" / "report-1.json").read_text())
    assert (written.keys(), written["version"]) == (sample.keys(), 1)
    assert written["estimates"][0].keys() == sample["estimates"][0].keys()
    assert written["estimates"][0]["mean"] == pytest.approx(
        sample["estimates"][0]["mean"], abs=2e-3
    )


def test_external_program(cli):
    Path("sim").write_text(
        "import sys\nprint('starting')\nprint('[1]', float(sys.argv[1]) + 3 * "
        "float(sys.argv[2][2:]))"
    )
    report = frame(
        cli(
            "run p.py --budget 12 --workers 2 --seed 0 --at 0.5 --format csv --command",
            f"{PYTHON} -S sim {{shock}} p={{phase}}",
        )
    )
    assert report["mean"][0] == pytest.approx(1.5, abs=1e-3)


@pytest.mark.parametrize(
    ("code", "message"),
    [
        ("import time; time.sleep(60)", "timed out after 0.5 s"),
        (r"raise SystemExit('\x1b[31mbad')", r"status 1: \x1b[31mbad"),
        ("print('done')", "not numbers"),
    ],
)
def test_failing_programs(cli, code, message):
    error = cli(
        "run p.py --budget 4 --workers 4 --timeout 0.5 --command",
        f"{PYTHON} -S -c {shlex.quote(code)}",
        status=1,
    )
    assert message in error
    assert "--retry" in error
    assert message in cli("status")


def test_ask_and_tell_through_a_spreadsheet(cli):
    runs = frame(cli("ask p.py --runs 40 --seed 0"))
    assert list(runs) == ["id", "phase", "shock"]
    runs["result"] = wave(runs.shock, runs.phase).map(repr)
    runs.loc[[3, 4], "result"] = ["NA", ""]
    runs.round(5).sample(frac=1, random_state=0).to_csv("out.csv", sep=";")
    assert cli("tell out.csv") == "Recorded 38 result(s), 1 failed, 1 left blank.\n"
    assert "38 already known" in cli("tell out.csv")
    assert "38 finished, 1 pending, 1 failed" in cli("status")
    assert "--skip-failed" in cli("report p.py", status=1)
    again = frame(cli("ask p.py --pending --retry"))
    again.assign(y=wave(again.shock, again.phase), note="rerun").to_excel("out.xlsx", index=False)
    cli("tell out.xlsx")
    assert frame(cli("report p.py --at 0.5 --format csv"))["mean"][0] == pytest.approx(
        wave_mean(0.5), abs=5e-3
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("id,y\n0,1\n7,2\n9,2\n", "never asked for: 7, 9"),
        ("id,y\n0,1\n1,oops\n", "row 3, column 'y'"),
        ("id,y\n0,1\n0,2\n", "Run 0 already has"),
        ("id,shock,y\n0,9.5,1\n", "run 0 was asked for at"),
        ("id,y2,seconds\n0,1,60\n", "--y"),
        ("id\n0\n", "no results"),
    ],
)
def test_tell_is_all_or_nothing(cli, text, message):
    cli("ask p.py --runs 4")
    Path("out.csv").write_text(text)
    assert message in cli("tell out.csv", status=1)
    assert "0 finished, 4 pending" in cli("status")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("status", "no such file"),
        ("report p.py", "no such file"),
        ("run missing.py --budget 8", "does not exist"),
        ("run broken.py --budget 8", "line 2: NameError"),
        ("run p.py --budget 2", "at least 4"),
        ("run p.py --budget 8 --plot no/plot.png", "folder no does not exist"),
        ("run p.py --budget 8 --command nonesuch", "program that can be run"),
        ("ask p.py", "--runs N"),
        ("fit nothing.csv --y y", "nothing.csv"),
    ],
)
def test_mistakes_give_one_message(cli, line, message):
    Path("broken.py").write_text("x = 1\nx_dist = oops\n")
    error = cli(line, status=1)
    assert message in error
    assert error.count("\n") == 1


@tolerate_doubt
def test_fit_a_table(cli):
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"Phase": np.linspace(0, 1, 8).repeat(16), "shock": rng.normal(size=128)})
    table.assign(y=wave(table.shock, table.Phase), s=-table.shock).to_parquet("runs.parquet")
    for known, within in [
        ("", 0.3),
        ("--x shock --score s", 0.02),
        ("--x shock --problem p.py", 1e-3),
    ]:
        report = frame(cli(f"fit runs.parquet --theta phase --y y --at 0.5 --format csv {known}"))
        assert report["mean"][0] == pytest.approx(wave_mean(0.5), abs=within)


def test_evppi_from_three_files(cli):
    x = pd.DataFrame(np.random.default_rng(0).normal(size=(2000, 3)), columns=["a", "b", "c"])
    x.to_csv("x.csv")
    pd.DataFrame({"id": x.index, "old": 0.0, "new": 10 * x.b}).to_csv("costs.csv", index=False)
    pd.DataFrame({"new": x.a, "old": 0.0, "note": "checked"}).to_csv("effects.csv", index=False)
    report = frame(
        cli(
            "evppi x.csv costs.csv effects.csv --wtp 10:20:10 --of a --population 100 --format "
            "csv --plot v.png"
        )
    )
    assert report["of"].tolist() == ["a", "all (EVPI)"] * 2
    truth = 100 * np.array([10, 200**0.5, 20, 500**0.5]) / np.sqrt(2 * np.pi)
    assert (abs(report["mean"] - truth) < 3 * report["std"]).all()
    x[:-1].to_csv("x.csv")
    assert "differ in length" in cli("evppi x.csv costs.csv --of a", status=1)


@needs_data
def test_published_data_sets(cli):
    def files(folder, *names):
        return [str(DATA / folder / f"{name}.csv") for name in names]

    chemo = files("chemo", "parameters", "costs", "effects")
    evpi = frame(cli("evppi --wtp 10000:50000:10000 --format csv", *chemo))["mean"]
    assert evpi.round(4).tolist() == [8.7649, 368.6051, 206.4687, 150.4729, 126.9835]
    report = frame(
        cli(
            "evppi --wtp 20000 --format csv --of p_side_effects_t2 --of "
            "p_side_effects_t2,logor_side_effects",
            *chemo,
        )
    )
    assert report.low[0] < 262.1 < report.high[0]
    assert report.low[1] < 334 < report.high[1]
    for suffix in ("", "1"):
        savi = files("savi", "parameters", f"costs{suffix}", f"effects{suffix}")
        assert frame(cli("evppi --wtp 10000 --format csv", *savi))["mean"].round(2)[0] == 1165.63
    assert "is repeated" in cli(
        "evppi --wtp 1", *files("savi", "parameters_wide", "costs", "effects"), status=1
    )
