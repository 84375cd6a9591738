"""A study knows which f made its runs."""

import functools
import importlib
import multiprocessing
import os
import sqlite3
import subprocess
import sys
import textwrap
import threading
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import simulators
from helpers import NORMAL, UNIT, Counted, assert_right, tolerate_doubt, wave, wave_mean
from scipy import interpolate, stats

import condquad as cq
from condquad._study.fingerprint import Fingerprint
from condquad._study.fits import Fits

pytestmark = tolerate_doubt


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)


def call(f, budget=20, **options):
    return cq.parametric(f, NORMAL, UNIT, budget=budget, store="s.db", rng=0, **options)


def digest(source, k):
    names = {"np": np, "pd": pd, "stats": stats, "functools": functools, "Path": Path}
    names |= {"interpolate": interpolate, "threading": threading, "__name__": "__main__"}
    exec(textwrap.dedent(source).replace("KK", str(k)), names)
    return Fingerprint.of(names["f"]).digest


@pytest.mark.parametrize(
    "source",
    [
        "f = lambda x: KK * x",
        "k = KK\nf = lambda x: k * x",
        "f = lambda x, k=KK: k * x",
        "f = (lambda k: lambda x: k * x)(KK)",
        "g = lambda x: KK * x\nf = lambda x: [g(v) for v in x]",
        "f = functools.partial(np.multiply, KK)",
        "g = functools.cache(lambda x: KK * x)\nf = lambda x: g(x)",
        "f = np.vectorize(lambda x: KK * x)",
        "table = {'a': [1.0, {'b': np.r_[np.zeros(9999), KK]}]}\nf = lambda x: table",
        "frame = pd.DataFrame({'a': [1, KK], 'b': ['u', 'v']})\nf = lambda x: frame.a @ x",
        "f = stats.gamma(KK).cdf",
        "import re\npattern = re.compile('KK')\nf = lambda x: pattern.match(x)",
        "from scipy import special\ng = [special.ndtr, special.expit][KK - 2]\nf = lambda x: g(x)",
        "f = interpolate.CubicSpline([0, 1, 2], [0, 1, KK])",
        "class A:\n  k = KK\nclass B(A):\n  def __call__(s, x): return s.k\nf = B()",
        "class A:\n  __slots__ = 'k',\n  def run(s, x): return s.k\na = A()\na.k = KK\nf = a.run",
        "class A:\n  @property\n  def k(s): return KK\nf = lambda x: A().k",
        "lock, s = threading.Lock(), {'a', 'KK'}\nf = lambda x: (lock, s)",
        "def f(x): return f(x - KK) if x else 0",
        "big = np.zeros(10**7)\nbig[-1] = KK\nf = lambda x: big @ x",
    ],
)
def test_a_fingerprint_follows_what_f_reads(source):
    assert digest(source, 2) == digest(source, 2) != digest(source, 3)


@pytest.mark.parametrize(
    "source",
    [
        "budget = KK\nf = lambda x: x",
        "# KK\n" + "def f(x):\n    return x  # KK",
        "rng = np.random.default_rng(KK)\nf = lambda x: rng.normal(x)",
        "g = functools.cache(lambda x: x)\ng(KK)\nf = lambda x: g(x)",
    ],
)
def test_a_fingerprint_ignores_the_rest(source):
    assert digest(source, 2) == digest(source, 3)


def test_a_fingerprint_follows_the_environment(monkeypatch):
    source = "import os\nf = lambda x: float(os.environ['DISCOUNT'])"
    monkeypatch.setenv("DISCOUNT", "1")
    before = digest(source, 0)
    monkeypatch.setenv("DISCOUNT", "2")
    assert digest(source, 0) != before


@pytest.mark.parametrize(
    "source",
    [
        "import outer_model\nf = lambda x: outer_model.run(x)",
        "from outer_model import run as f",
        "def f(x):\n  from outer_model import run\n  return run(x)\nf(1)",
    ],
)
def test_a_fingerprint_follows_the_users_modules(source):
    def edited(k):
        Path("outer_model.py").write_text("import inner_model\nrun = lambda x: inner_model.K * x")
        Path("inner_model.py").write_text(f"K = {k}")
        importlib.invalidate_caches()
        try:
            return digest(source, 0)
        finally:
            del sys.modules["outer_model"], sys.modules["inner_model"]

    assert edited(2) == edited(2) != edited(3)


def test_a_fingerprint_is_the_same_in_a_new_process():
    Path("job.py").write_text(
        "import numpy as np\nfrom condquad._study.fingerprint import Fingerprint\n"
        "names = {'a', 'b', 'c', 'd'}\nclass Model:\n  rate = np.ones(3)\n"
        "def f(x): return Model.rate[x in {'p', 'q', 'r'}] + len(names)\n"
        "print(Fingerprint.of(f).digest)"
    )
    first, second = (subprocess.check_output([sys.executable, "job.py"]) for _ in range(2))
    assert first == second


def test_state_that_cannot_be_read_is_seen_by_the_repeat():
    database = sqlite3.connect(":memory:")

    def f(x, theta):
        return wave(x, theta) * database.execute("PRAGMA user_version").fetchone()[0]

    with closing(database):
        database.execute("PRAGMA user_version = 1")
        call(f), call(f)
        database.execute("PRAGMA user_version = 2")
        with pytest.raises(cq.StoreError, match="another f"):
            call(f)


def by_numpy(x, theta):
    return wave(x, theta) * np.loadtxt(f"{'dat' + 'a'}/gain_{47}.txt")


def by_polars(x, theta):
    import polars

    return wave(x, theta) * polars.read_csv("data/gain_47.txt", has_header=False).item()


def by_subprocess(x, theta):
    script = "cat data/gain_47.txt"
    return wave(x, theta) * float(subprocess.check_output(script, shell=True))


def in_one_corner(x, theta):
    """No middling run reads the file."""
    return by_numpy(x, theta) if x > 1.3 else wave(x, theta) / 4


def under_noise(x, theta):
    return by_numpy(x, theta) + np.random.default_rng().normal(0, 0.01)


def put_gain(gain):
    Path("data").mkdir(exist_ok=True)
    Path("data/gain_47.txt").write_text(f"{gain}\n")
    os.utime("data/gain_47.txt", (1e9, 1e9))  # nor does its age give it away


@pytest.mark.parametrize("f", [by_numpy, by_polars, by_subprocess, in_one_corner, under_noise])
def test_a_changed_data_file_is_refused(f):
    put_gain(2)
    call(f, vectorized=False)
    assert "agrees" in call(f, vectorized=False).diagnostics.notes[0]
    put_gain(3)
    with pytest.raises(cq.StoreError, match="another f"):
        call(f, vectorized=False)


def test_files_are_seen_in_workers_and_are_not_saved():
    put_gain(2)
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        posterior = call(simulators.reads_gain, 8, executor=pool)
    assert b"gain_47" in Path("s.db").read_bytes()
    for path in ("shared.db", "s.db"):
        posterior.save(path)
        assert b"gain_47" not in Path(path).read_bytes()


def test_looking_at_f_runs_none_of_its_code():
    class Touchy:
        def __getattr__(self, name):
            raise AssertionError(name)

        def __reduce_ex__(self, _):
            raise AssertionError

        def __call__(self, x):
            import this_would_fail  # noqa: F401

    chain = None
    for _ in range(300_000):
        chain = [chain]
    touchy = Touchy()
    assert Fingerprint.of(lambda x: (touchy, chain)).digest != Fingerprint.of(touchy).digest


def test_the_same_f_costs_one_run_though_it_counts_and_logs():
    def logged(x, theta):
        with Path("calls.log").open("a") as log:
            log.write("call\n")
        Path("scratch").write_text(repr(x))
        Path("scratch").read_text()
        return wave(x, theta)

    f = Counted(logged)
    call(f)
    for again in (f, Counted(logged)):
        before = again.runs
        assert "was repeated, outside the budget" in call(again).diagnostics.notes[0]
        assert again.runs == before + 1
        assert not call(again, same_f=True).diagnostics.notes
        assert again.runs == before + 1


@pytest.mark.parametrize(
    "edited",
    [
        lambda x, t: wave(x, t) + 1e-6,
        lambda x, t: np.minimum(wave(x, t), 0.95),
        lambda x, t: wave(np.minimum(x, 2), t),
        lambda x, t: wave(x, np.maximum(t, 0.08)),
        lambda x, t: np.c_[wave(x, t), x],
        lambda x, t: 1 / 0,
    ],
    ids=range(6),
)
def test_another_f_is_refused_and_the_file_left_as_it_is(edited):
    call(wave)
    before = Path("s.db").read_bytes()
    with pytest.raises(cq.StoreError, match=r"another f.*afresh.*same_f=True"):
        call(edited, budget=40, kernel=cq.RBF())
    assert Path("s.db").read_bytes() == before


def test_an_edit_that_changes_no_result_is_checked_once_outside_the_budget():
    call(wave)
    f = Counted(lambda x, t: np.cos(2 * t + x + 1) * np.cos(1) + np.sin(2 * t + x + 1) * np.sin(1))
    diagnostics = call(f).diagnostics
    assert (diagnostics.runs, "agree" in diagnostics.notes[0]) == (20, True)
    assert 3 <= (repeated := f.runs) <= 7
    call(f)
    assert f.runs == repeated + 1


def test_mending_a_crash_keeps_the_runs_and_makes_the_failed_ones():
    with pytest.raises(cq.RunError):
        call(lambda x, t: wave(x, t) if x < 1 else 1 / 0, vectorized=False)
    assert_right(call(wave, vectorized=False)(0.5), wave_mean(0.5), 2e-3)


def test_same_f_carries_the_runs_over():
    call(wave)
    f = Counted(lambda x, t: wave(x, t) + 1e-4)
    assert "without a check" in call(f, same_f=True).diagnostics.notes[0]
    call(f)
    assert not f.calls


def test_runs_that_were_told_are_checked_to_the_digits_that_they_have():
    with cq.Study(NORMAL, UNIT, store="s.db", rng=0) as study:
        batch = study.ask(20)
        study.tell(batch.ids, [float(f"{y:.6g}") for y in wave(batch.x, batch.theta)])
    with pytest.raises(cq.StoreError, match="another f"):
        call(lambda x, t: 1.001 * wave(x, t))
    assert "not recorded" in call(wave).diagnostics.notes[0]


def test_a_solver_that_steps_a_chunk_together_may_be_edited():
    def stacked(x, theta):
        return wave(x, theta) + 1e-5 * np.sin(np.sum(x))

    call(stacked, 32)
    assert "agree" in call(lambda x, t: stacked(x, t), 32).diagnostics.notes[0]


def test_a_study_in_memory_knows_its_f_too():
    study = cq.Study(NORMAL, UNIT, rng=0)
    study.run(wave, budget=8)
    with pytest.raises(cq.StoreError, match="another f"):
        study.run(np.add, budget=16)


def refusals(monkeypatch, noise, change, seeds):
    def stop(_):
        raise StopIteration

    monkeypatch.setattr(Fits, "final", stop)
    count = 0
    for seed in range(seeds):
        rng, study = np.random.default_rng(seed), cq.Study(NORMAL, UNIT, design="sobol", rng=seed)
        before = functools.partial(lambda rng, x, t: t + noise(rng, t), rng)
        for f in (before, functools.partial(lambda g, x, t: change(x, g(x, t)), before)):
            with pytest.raises((StopIteration, cq.StoreError)) as caught:
                study.run(f, budget=40, vectorized=False)
        count += caught.type is cq.StoreError
    return count


@pytest.mark.parametrize(
    "noise",
    [
        lambda rng, t: rng.normal(),
        lambda rng, t: rng.lognormal(0, 1.5) * 100**t,
        lambda rng, t: rng.normal() + 1000 * (rng.random() < 0.05),
        lambda rng, t: rng.poisson(1),
    ],
    ids=range(4),
)
def test_noise_is_not_taken_for_a_change(monkeypatch, noise):
    assert refusals(monkeypatch, noise, lambda x, y: y, 20) <= 1


@pytest.mark.parametrize(
    "change", [lambda x, y: y + 0.04, lambda x, y: y + 2 * (x > 1.5), lambda x, y: 1 - y]
)
def test_a_change_is_seen_through_noise(monkeypatch, change):
    assert refusals(monkeypatch, lambda rng, t: rng.normal(0, 0.01), change, 6) == 6
