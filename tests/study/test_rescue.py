"""Costly runs outlive a call that has no store."""

import os
import re
import shutil
import sqlite3
import stat
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from helpers import NORMAL, Counted, tolerate_doubt

import condquad as cq
from condquad._study import rescue, simulator

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="XDG_CACHE_HOME is Linux's")


@pytest.fixture
def cache(tmp_path, monkeypatch):
    """A cache folder, and a clock on which each run takes a second."""
    ticks = iter(range(10**6))
    monkeypatch.setattr(simulator, "monotonic", lambda: next(ticks))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    return tmp_path / "cache"


def call(at_tenth, **options):
    f = Counted(lambda x: at_tenth() or np.cos(x) if len(f.calls) == 10 else np.cos(x))
    return cq.integrate(f, NORMAL, budget=16, vectorized=False, rng=0, **options)


def raising(kind):
    def fail():
        raise kind

    return fail


@pytest.mark.parametrize(("kind", "kept"), [(KeyboardInterrupt, 9), (RuntimeError, 15)])
def test_an_error_names_a_private_file_that_resumes(cache, kind, kept):
    with pytest.raises((KeyboardInterrupt, cq.RunError)) as caught:
        call(raising(kind))
    text = "\n".join([str(caught.value), *getattr(caught.value, "__notes__", ())])
    path = Path(re.search(r"store='(.*?)'", text)[1])
    assert list(cache.rglob("*.db")) == [path]
    assert [stat.S_IMODE(each.stat().st_mode) for each in (path, path.parent)] == [0o600, 0o700]
    assert len(cq.Study(NORMAL, store=path).finished) == kept
    assert call(lambda: None, store=path).mean == call(lambda: None).mean


def test_the_file_is_current_during_the_call_and_gone_after_it(cache, tmp_path):
    call(lambda: shutil.copy(next(cache.rglob("*.db")), tmp_path / "as if killed.db") and None)
    assert len(cq.Study(NORMAL, store=tmp_path / "as if killed.db").finished) == 9
    assert not list(cache.rglob("*.db*"))


@tolerate_doubt
def test_an_answer_that_fails_keeps_the_file(cache):
    with pytest.raises(ValueError, match="constant"):
        cq.sobol_indices(lambda x: 0 * x[0], [NORMAL] * 2, budget=8, vectorized=False)
    assert list(cache.rglob("*.db"))


def test_store_false_and_cheap_runs_write_nothing(cache, monkeypatch):
    with pytest.raises(KeyboardInterrupt):
        call(raising(KeyboardInterrupt), store=False)
    monkeypatch.setattr(simulator, "monotonic", lambda: 0)
    with pytest.raises(KeyboardInterrupt):
        call(raising(KeyboardInterrupt))
    assert not cache.exists()


def test_a_cache_that_cannot_be_used_fails_no_call(cache, monkeypatch):
    def full(*_):
        raise sqlite3.OperationalError("database or disk is full")

    expected = call(lambda: None, store=False).mean
    assert call(lambda: shutil.rmtree(cache)).mean == expected
    assert call(lambda: monkeypatch.setattr(rescue.Store, "catch_up", full)).mean == expected
    shutil.rmtree(cache)
    cache.write_text("not a folder")
    assert call(lambda: None).mean == expected


def test_files_expire_after_a_month(cache):
    for days in (20, 40):
        before = set(cache.rglob("*.db"))
        with pytest.raises(KeyboardInterrupt):
            call(raising(KeyboardInterrupt))
        (path,) = set(cache.rglob("*.db")) - before
        os.utime(path, (time.time() - days * 86_400,) * 2)
    call(lambda: None)
    assert set(cache.rglob("*.db")) == before
