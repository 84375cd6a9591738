"""The study file: surviving kills, being shared, and refusing what it cannot use."""

import errno
import json
import shutil
import sqlite3
import subprocess
import sys
import time
from contextlib import closing

import numpy as np
import pytest
import sample_studies
import simulators
from helpers import NORMAL, ROOT, UNIT, assert_right, tolerate_doubt, wave
from scipy import stats

import condquad as cq
from condquad._gp.optimise import Objective
from condquad._study.snapshot import Snapshot
from condquad._study.store import Store


def start(folder, vectorized):
    command = [sys.executable, simulators.__file__, folder, str(vectorized)]
    return subprocess.Popen(command, stdout=subprocess.PIPE, text=True)


def logged(folder):
    return (folder / "log").read_text().split() if (folder / "log").exists() else []


@pytest.mark.parametrize("vectorized", [False, True])
@pytest.mark.slow
def test_kill_9_loses_no_finished_run(tmp_path, tmp_path_factory, vectorized):
    rng, checkpoints = np.random.default_rng(0), []
    for _ in range(3):
        wanted = len(logged(tmp_path)) + rng.integers(7, 14)
        with start(tmp_path, vectorized) as process:
            while len(logged(tmp_path)) < wanted and process.poll() is None:
                time.sleep(0.002)
            time.sleep(rng.uniform(0, 0.02))
            process.kill()
        with cq.Study(NORMAL, UNIT, store=tmp_path / "study.db") as study:
            checkpoints.append((set(map(repr, study.finished.x.tolist())), len(logged(tmp_path))))
    resumed = simulators.logged_study(str(tmp_path), vectorized)  # as the killed calls had it
    log = logged(tmp_path)
    assert 0 < len(checkpoints[0][0]) < len(checkpoints[-1][0])
    repeated = set().union(*(finished & set(log[at:]) for finished, at in checkpoints))
    assert len(repeated) <= 3 + vectorized  # one at each resume, and by the check of chunks
    assert len(log) <= 48 + 3 + 3 * (5 if vectorized else 1)  # and the call in flight
    assert (
        resumed(0.5).mean
        == simulators.logged_study(tmp_path_factory.mktemp("whole"), vectorized)(0.5).mean
    )


def test_two_processes_share_one_file(tmp_path):
    with start(tmp_path, False) as first, start(tmp_path, False) as second:
        assert float(first.communicate()[0]) == float(second.communicate()[0])
    assert len(set(logged(tmp_path))) == 48
    assert len(logged(tmp_path)) <= 49  # the later one may find runs, and repeat one


def test_a_fitted_study_reopens_without_a_search(tmp_path, monkeypatch):
    before = cq.parametric(
        wave, NORMAL, UNIT, budget=36, method="two-stage", store=tmp_path / "s.db", rng=0
    )(0.4)
    monkeypatch.delattr(Objective, "minimise")
    after = cq.Study(NORMAL, UNIT, store=tmp_path / "s.db").fit()(0.4)
    assert (after.mean, after.std) == (before.mean, before.std)


def test_format_1_opens_whole(tmp_path):
    path = shutil.copy(ROOT / "tests" / "samples" / "study-1.db", tmp_path)
    study = cq.Study(lambda t: {"rate": stats.gamma(2 + t["shape"])}, {"shape": UNIT}, store=path)
    finished = study.finished
    assert (len(finished), len(study.pending), len(study.failed)) == (32, 3, 1)
    np.testing.assert_array_equal(finished.y["twice"], 2 * finished.x["rate"])
    with pytest.warns(cq.ReliabilityWarning, match="left out"):
        np.testing.assert_allclose(study.fit(skip_failed=True)(0.5).mean, [5, 2**-2.5], atol=1e-2)


@tolerate_doubt
@pytest.mark.parametrize("name", sample_studies.PROBLEMS)
def test_released_studies_agree_with_their_released_answers_and_resume(tmp_path, name):
    samples = ROOT / "tests" / "samples"
    path = shutil.copy(samples / f"study-1-{name}.db", tmp_path)
    released = json.loads((samples / "study-1-answers.json").read_text())[name]
    before = stored_runs(path)
    same = sample_studies.answer(name, path, 49)
    assert stored_runs(path) == before
    assert np.all(np.abs(same.mean - released["mean"]) < 3 * np.hypot(released["std"], same.std))
    resumed = sample_studies.answer(name, path, 64)
    assert (stored_runs(path)[:49], len(stored_runs(path))) == (before, 64)
    assert np.all(np.abs(resumed.mean - same.mean) < 3 * np.hypot(same.std, resumed.std))


@tolerate_doubt
@pytest.mark.parametrize("version", [2, 3, 4])
def test_every_kind_of_input_opens_whole_and_goes_on(tmp_path, version):
    path = shutil.copy(ROOT / "tests" / "samples" / f"study-{version}-mixed.db", tmp_path)
    (f, *distributions), before = sample_studies.MIXED, stored_runs(path)
    with cq.Study(*distributions, store=path) as study:
        runs = study.finished
        np.testing.assert_allclose(runs.y, f(runs.x, runs.theta))
        assert (len(runs), len(study.pending)) == (len(before) - 3, 3)
        found = study.run(f, budget=40)
    assert "kernel=Matern(nu=2.5" in found.diagnostics.notes[0]
    assert stored_runs(path)[: len(runs)] == before[: len(runs)]
    assert_right(found(0.5), 1.5 + 0.99 + 0.1 + 0.001, 0.02)


def test_a_changed_transform_is_refused_though_only_one_run_shows_it(tmp_path):
    def capped(cap):
        return cq.Transform(lambda u: np.minimum(np.exp(u), cap), NORMAL)

    with cq.Study(capped(np.inf), store=tmp_path / "s.db", rng=0) as study:
        largest = study.ask(64).x.max()
    cq.Study(capped(1.01 * largest), store=tmp_path / "s.db").close()
    with pytest.raises(cq.StoreError, match="Transform"):
        cq.Study(capped(0.99 * largest), store=tmp_path / "s.db")


@pytest.mark.parametrize("role", ["x", "theta"])
def test_a_large_table_leaves_only_the_rows_that_were_run(tmp_path, rng, role):
    def study(rows):
        table = cq.Samples({"income": rows})
        distributions = (table, UNIT) if role == "x" else (NORMAL, table)
        return cq.Study(*distributions, store=tmp_path / "s.db", rng=0)

    rows = rng.normal(size=2000)
    with study(rows) as first:
        asked = getattr(first.ask(16), role)["income"]
    stored = (tmp_path / "s.db").read_bytes()
    held = [
        v for v in rows.tolist() if repr(v).encode() in stored or np.float64(v).tobytes() in stored
    ]
    assert set(held) == set(asked)
    assert len(study(rows).pending) == 16
    with pytest.raises(cq.StoreError, match="different problem"):
        study(rows + 100)


def stored_runs(path):
    with closing(sqlite3.connect(path)) as database:
        return database.execute("SELECT id, theta, x, base, status, y FROM runs").fetchall()


def test_a_fit_of_an_unknown_version_is_made_again(tmp_path):
    path = tmp_path / "s.db"
    before = cq.parametric(wave, NORMAL, UNIT, budget=16, store=path, rng=0)(0.4)
    with closing(Store(path)) as store:
        store.set("fit", store.get("fit") | {"version": 99, "choices": 7})
    assert cq.Study(NORMAL, UNIT, store=path).fit()(0.4).mean == before.mean


def execute(path, statement):
    with closing(sqlite3.connect(path, isolation_level=None)) as database:
        return database.execute(statement).rowcount


def newer(path):
    cq.Study(NORMAL, UNIT, store=path).close()
    execute(path, "PRAGMA user_version = 5")


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda path: path.write_text("id,y\n" * 50), "not a condquad study"),
        (lambda path: path.write_text("x"), "not a condquad study"),
        (lambda path: execute(path, "CREATE TABLE runs (id)"), "not a condquad study"),
        (newer, "newer format 5"),
        (lambda path: cq.Study(stats.norm(0, 1.01), UNIT, store=path).close(), "different problem"),
        (lambda path: cq.Study({"a": NORMAL}, UNIT, store=path).close(), "different problem"),
    ],
)
def test_unusable_files_are_left_as_they_were(tmp_path, make, message):
    make(path := tmp_path / "study.db")
    before = path.read_bytes()
    with pytest.raises(cq.StoreError, match=message):
        cq.Study(NORMAL, UNIT, store=path)
    assert path.read_bytes() == before


def test_a_file_cut_short_anywhere_is_refused(tmp_path):
    with cq.Study(NORMAL, UNIT, store=tmp_path / "whole.db") as study:
        study.ask(200)
    whole, path = (tmp_path / "whole.db").read_bytes(), tmp_path / "cut.db"
    pages = range(4096, len(whole), 4096)
    for size in [*range(1, 120), *pages, *range(120, len(whole), 397), len(whole) - 1]:
        path.write_bytes(whole[:size])
        with pytest.raises(cq.StoreError):
            cq.Study(NORMAL, UNIT, store=path)
        assert path.read_bytes() == whole[:size]


def contents(path):
    with closing(Store(path, create=False)) as store:
        snapshot = Snapshot.of(store)
    return repr((snapshot.settings, [vars(table) for table in snapshot.tables.values()]))


def test_a_flipped_bit_anywhere_is_refused_or_changes_nothing(tmp_path, rng):
    with cq.Study(NORMAL, UNIT, store=tmp_path / "whole.db", rng=0) as study:
        study.tell(study.ask(12).ids[:9], np.r_[np.arange(8) / 7, np.nan])
    whole, path = (tmp_path / "whole.db").read_bytes(), tmp_path / "flipped.db"
    used = np.flatnonzero(np.frombuffer(whole, np.uint8))
    with np.printoptions(precision=17):
        expected, refused = contents(tmp_path / "whole.db"), 0
        for place in [*range(16, 120), *rng.choice(used, 500)]:
            flipped = bytearray(whole)
            flipped[place] ^= 1 << rng.integers(8)
            path.write_bytes(flipped)
            try:
                assert contents(path) == expected, place
            except cq.StoreError:
                refused += 1
    assert refused > 400


@pytest.mark.parametrize(
    "statement",
    [
        "CREATE TRIGGER t AFTER UPDATE OF status ON runs BEGIN DELETE FROM settings; END",
        "create temp table a(b); create  trigger t before insert on settings begin select 1; end",
        "CREATE VIEW json_each AS SELECT 0 AS value",
        "CREATE VIEW pragma_user_version AS SELECT 1",
    ],
)
@pytest.mark.parametrize("version", [2, 4])
def test_a_files_own_sql_never_runs(tmp_path, statement, version):
    path = shutil.copy(ROOT / "tests" / "samples" / f"study-{version}-mixed.db", tmp_path)
    with closing(sqlite3.connect(path)) as database:
        database.executescript(statement)
    with pytest.raises(cq.StoreError, match="trigger, view"):
        cq.Study(*sample_studies.MIXED[1:], store=path)


def test_a_file_system_without_locks_is_named(tmp_path, monkeypatch):
    def refuse(*_):
        raise OSError(errno.ENOLCK, "No locks available")

    monkeypatch.setattr(pytest.importorskip("fcntl"), "lockf", refuse)
    with pytest.raises(cq.StoreError, match="does not support locks"):
        cq.Study(NORMAL, store=tmp_path / "study.db")


def test_a_full_disk_leaves_the_file_as_it_was(tmp_path):
    study = cq.Study(NORMAL, UNIT, store=(path := tmp_path / "study.db"))
    ids, before = study.ask(50).ids, path.read_bytes()
    study._store._db.execute("PRAGMA max_page_count = 1")  # SQLite then reports a full disk
    with pytest.raises(cq.StoreError, match="disk is full"):
        study.tell(ids, np.ones((50, 500)))
    assert path.read_bytes() == before
    assert len(study.pending) == 50
