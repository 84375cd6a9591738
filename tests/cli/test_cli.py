import io
import json
import os
import shlex
import subprocess
import sys
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
import pytest
from helpers import DATA, ROOT, needs_data, tolerate_doubt, wave, wave_mean

from condquad import Estimate, Posterior, Program, ReliabilityWarning
from condquad._cli.app import main
from condquad._programs.command import split_command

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


def imported_by(*words):
    command = [sys.executable, "-X", "importtime", "-m", "condquad", *words]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    loaded = {line.split("|")[-1].strip().split(".")[0] for line in done.stderr.splitlines()}
    return done.stdout, loaded & {"typer", "numpy", "scipy", "numba", "pandas", "matplotlib"}


def test_help_loads_no_numerics():
    text, loaded = imported_by("--help")
    assert "Usage" in text
    assert loaded == {"typer"}


def test_status_loads_only_numpy():
    text, loaded = imported_by("status", ROOT / "tests/samples/study-1-failed.db")
    assert "failed\n  run " in text
    assert loaded == {"typer", "numpy"}


@tolerate_doubt
def test_marks_of_failure_stop_a_run_until_they_are_declared(cli):
    marked = PROBLEM.replace("return ", "return -999 if x['shock'] > 1 else ")
    Path("q.py").write_text(marked + "vectorized = False\n")
    assert "--na-values -999" in cli("run q.py --budget 24 --seed 0", status=1)
    assert "--na-values none" in cli("report study.db", status=1)
    assert "left out" in cli("report study.db --na-values -999,1e10 --skip-failed")
    assert "left out" not in cli("run q.py --budget 24 --na-values none")
    assert "was repeated" in cli("report q.py")
    assert "was repeated" not in cli("report q.py --same-f")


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


def test_no_command_reports_the_runs_of_another_f(cli):
    cli("run p.py --budget 1.6e1 --seed 0.0 --design iid")
    Path("q.py").write_text(PROBLEM + "    return None\n")
    Path("r.py").write_text(PROBLEM.replace("cos", "sin"))
    assert "design='iid'" in cli("report q.py")
    for line in ("run r.py --budget 16", "report r.py", "ask r.py --runs 4"):
        assert "another f" in cli(line, status=1)
    assert "design=" not in cli("run r.py --budget 16 --same-f --design auto")


def test_parquet_without_its_extra(cli, monkeypatch):
    Path("runs.parquet").touch()
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    assert "extra parquet" in cli("fit runs.parquet --y y", status=1)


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
        ("X,id\n1,0\n2,1\n", "no results"),
        ("id,X,seconds\n0,0.3,60\n1,0.4,61\n", "--y"),
        ("id,X,seconds\n0,17,60\n1,5,61\n", "--y"),
        ("id,,seconds\n0,0.3,60\n1,0.4,61\n", "--y"),
        ("id,alive,seconds\n0,TRUE,60\n1,FALSE,61\n", "--y"),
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


def test_tell_skips_row_names_and_never_guesses_later(cli):
    cli("ask p.py --runs 6")
    Path("out.csv").write_text('"","X","id","cost"\n"1",4,3,0.5\n"2",2,1,0.7\n')
    assert "Recorded 2" in cli("tell out.csv")
    Path("out.csv").write_text("id,cost,y\n0,0.5,9\n")
    assert "--y" in cli("tell out.csv", status=1)
    y = pd.array([None, 1.5, 2.5], dtype="Float64")
    pd.DataFrame({"y": y}, pd.RangeIndex(0, 6, 2, name="id")).to_parquet("out.parquet")
    assert cli("tell out.parquet") == "Recorded 2 result(s), 1 left blank.\n"


@pytest.fixture
def squares(cli):
    t = np.linspace(0, 1, 12)
    pd.DataFrame({"t": t, "y": t**2}).to_csv("runs.csv", index=False)
    return "fit runs.csv --y y --theta t"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--at oops", "--at"),
        ("--at nan", "--at"),
        ("--at age=1", "--at"),
        ("--tol 0", "--tol"),
        ("--budget 2", "at least"),
        ("--command nonesuch", "--command"),
        ("--out r.xlsx", ".xlsx"),
        ("--out r.parquet", ".parquet"),
        ("--out r.csv.gz", ".gz"),
        ("--out r.csv --format json", "would hold JSON"),
        ("--out r.csv --store ./r.csv", "overwrite"),
        ("--plot r.png --store r.png", "overwrite"),
    ],
)
def test_a_slip_leaves_no_study(cli, options, message):
    assert message in cli(f"run p.py --budget 8 {options}", status=1)
    assert [path.name for path in Path().glob("*.*")] == ["p.py"]


def test_files_in_use_are_never_overwritten(cli, squares):
    cli("ask p.py --runs 4 --store study.csv")
    Path("soft.csv").symlink_to("runs.csv")
    Path("hard.svg").hardlink_to("runs.csv")
    Path("code.csv").symlink_to("p.py")
    for option in ("--out runs.csv", "--out soft.csv", "--plot hard.svg"):
        assert "overwrite runs.csv" in cli(f"{squares} {option}", status=1)
    for name in ("study.csv", "code.csv"):
        assert "a study or a problem" in cli(f"{squares} --out {name}", status=1)
    assert "overwrite" in cli("ask p.py --runs 4 --store new.csv --out new.csv", status=1)
    assert "would hold CSV" in cli("ask p.py --runs 4 --out new.json", status=1)
    cli(f"{squares} --out report.txt")
    assert Path("report.txt").read_text().startswith("t,mean,")
    cli(f"{squares} --out report.txt --format json")
    assert json.loads(Path("report.txt").read_text())["version"] == 1


def test_json_holds_every_warning_and_no_nan(cli, squares, monkeypatch):
    def doubtful(self, theta):
        warnings.warn("a doubt", ReliabilityWarning, stacklevel=1)
        return Estimate(np.array([np.nan]), np.array([np.inf]))

    Path("quiet.py").write_text("import warnings\nwarnings.simplefilter('ignore')\nx_dist = None")
    monkeypatch.setattr(Posterior, "__call__", doubtful)
    report = json.loads(cli(f"{squares} --at 1 --format json --problem quiet.py"))
    assert "a doubt" in report["concerns"]
    assert report["estimates"][0]["mean"] is report["estimates"][0]["std"] is None


def test_a_bug_of_our_own_shows_its_traceback(cli, squares, monkeypatch):
    monkeypatch.setattr("condquad._cli.report._default_points", lambda _: np.ones(2) + np.ones(3))
    with pytest.raises(ValueError, match="broadcast"):
        cli(squares)


def test_users_text_in_an_error_is_not_rewritten(cli):
    Path("odd.py").write_text(PROBLEM.replace("return", "raise KeyError('retry=True'); "))
    error = cli("run odd.py --budget 4", status=1)
    assert ("KeyError: 'retry=True'" in error, "--retry" in error) == (True, True)


def test_names_with_brackets_and_escapes(cli):
    t = np.linspace(0, 1, 12)
    np.savetxt("runs.csv", np.c_[t, t**2], delimiter=",", header="rr[2,1],\x1b[31my")
    fit = "fit runs.csv --y \x1b[31my --theta rr[2,1]"
    report = frame(cli(f"{fit} --at RR[2,1]=0.5 --format csv"))
    assert report[["rr[2,1]", "mean"]].to_numpy()[0] == pytest.approx([0.5, 0.25], abs=1e-3)
    cli("fit runs.csv --theta \x1b[31my --y rr[2,1] --out r.csv --plot r.svg")
    for name in ("r.csv", "r.svg"):
        assert r"\x1b[31my" in Path(name).read_text(encoding="utf-8")
        assert b"\x1b" not in Path(name).read_bytes()


def test_a_cp1252_console(cli, monkeypatch):
    Path("greek.py").write_text(PROBLEM.replace("phase", "θ"), encoding="utf-8")
    with Path("asked.csv").open("w", encoding="cp1252") as file, monkeypatch.context() as patch:
        patch.setattr(sys, "stdout", file)
        cli("ask greek.py --runs 4")
    assert "θ" in Path("asked.csv").read_text("utf-8")
    pd.read_csv("asked.csv").assign(y=1.5).to_csv("told.csv", index=False)
    assert "Recorded 4" in cli("tell told.csv")


def test_whole_numbers_have_no_point(cli):
    Path("counts.py").write_text("from scipy import stats\nx_dist = {'n': stats.poisson(4)}")
    assert "." not in cli("ask counts.py --runs 4")
    digits = Program(f"{PYTHON} -S -c 'import sys; print(*map(len, sys.argv[1:]))'")
    assert digits(np.array([3.0, 3e16])).tolist() == [1, 17]


def test_commands_keep_windows_paths(monkeypatch):
    monkeypatch.setattr(sys, "platform", "linux")
    assert split_command(r"my\ sim 'a b' #1") == ["my sim", "a b", "#1"]
    monkeypatch.setattr(sys, "platform", "win32")
    words = split_command(r'"C:\My R\R.exe" \\host\sim.R')
    assert words == [r"C:\My R\R.exe", r"\\host\sim.R"]


@pytest.mark.skipif(os.name == "nt", reason="Windows has no SIGTERM")
@pytest.mark.parametrize("options", ["", "--workers 2", "--workers 2 --command 'sh slow.sh'"])
@pytest.mark.slow
def test_sigterm_ends_every_process_and_keeps_results(cli, options):
    Path("slow.sh").write_text(
        f"cd {Path.cwd()}\n" + "mkdir first || { sleep 60 & touch busy; wait; }\necho 1"
    )
    slow = "import os\nvectorized = False\nf = lambda x, theta: os.system('sh slow.sh')"
    Path("p.py").write_text(PROBLEM + slow)
    line = f"{PYTHON} -m condquad run p.py --budget 8 {options}"
    with psutil.Popen(shlex.split(line)) as command:
        end = time.monotonic() + 60
        while not (Path("busy").exists() and "1 finished" in cli("status")):
            assert time.monotonic() < end
            time.sleep(0.05)
        family = command.children(recursive=True)
        command.terminate()
        assert command.wait(20) == 143
    left = psutil.wait_procs(family, timeout=1)[1]
    assert all(process.status() == psutil.STATUS_ZOMBIE for process in left)
    assert "1 finished" in cli("status")
    assert "0 failed" in cli("status")


@pytest.mark.skipif(os.name == "nt", reason="Windows has no fork")
@pytest.mark.slow
def test_f_can_terminate_its_own_children(cli):
    forking = """
import os, signal
def f(x, theta):
    if not (pid := os.fork()):
        try:
            signal.raise_signal(signal.SIGTERM)
        finally:
            os._exit(0)
    return x["shock"] + os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
"""
    Path("p.py").write_text(PROBLEM + forking)
    line = f"{PYTHON} -m condquad run p.py --budget 8 --seed 0 --at 0.5 --format csv"
    report = frame(subprocess.check_output(shlex.split(line), text=True))
    assert report["mean"][0] == pytest.approx(-15, abs=0.1)


def test_evppi_leaves_out_row_numbers_and_checks_their_order(cli, rng):
    table = pd.DataFrame(
        {"draw no": np.arange(1.0, 201), "X": -1e4, "Index": rng.normal(-1e4, 9, 200)}
    )
    table.to_csv("benefits.csv", index=False)
    pd.DataFrame({"gain": table.Index}).to_csv("x.csv")
    options = table[["X", "Index"]]
    truth = options.max(axis=1).mean() - options.mean().max()
    assert frame(cli("evppi x.csv benefits.csv --format csv"))["mean"][0] == pytest.approx(truth)
    table[::-1].to_csv("benefits.csv", index=False)
    assert "different orders" in cli("evppi x.csv benefits.csv", status=1)


@needs_data
@pytest.mark.slow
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


def test_a_goal_is_reported_and_drawn(cli):
    Path("g.py").write_text(PROBLEM + "def goal(p):\n    return p.crossing(0.0)\n")
    assert "crossing" in cli("run g.py --budget 40 --seed 0 --plot g.png")
    assert frame(cli("report g.py --format csv"))["mean"].item() == pytest.approx(np.pi / 4, 1e-3)
    report = json.loads(cli("report g.py --format json"))
    assert len(report["estimates"]) == 9
    assert report["goal"][0]["low"] < np.pi / 4 < report["goal"][0]["high"]


def test_apply_names_a_rule_in_the_problem_file(cli):
    Path("p.py").write_text(PROBLEM + "def size(y, x, theta):\n    return y**2\n")
    assert "no such function" in cli("run p.py --budget 32 --apply other", status=1)
    assert not Path("study.db").exists()
    cli("run p.py --budget 32 --seed 0 --apply size --at 0.5 --out run.csv")
    cli("report p.py --apply size --at 0.5 --out report.csv")
    for name in ("run.csv", "report.csv"):
        exact = (1 + np.cos(2) * np.exp(-2)) / 2
        assert pd.read_csv(name)["mean"].item() == pytest.approx(exact, abs=1e-3)
