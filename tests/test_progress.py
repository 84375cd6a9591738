"""When the progress bar shows, and what it leaves alone."""

import re
import subprocess
import sys
import threading
from unittest import mock

import numpy as np
import pytest
from helpers import NORMAL

import condquad as cq


@pytest.mark.parametrize(
    ("progress", "place", "seconds", "shown"),
    [
        (None, "pipe", 16, False),
        (None, "terminal", 1.6, False),
        (None, "terminal", 3.2, True),
        (None, "notebook", 3.2, True),
        (True, "pipe", 0, True),
        (False, "terminal", 16, False),
    ],
)
def test_when_the_bar_shows(monkeypatch, capsys, progress, place, seconds, shown):
    runs = []
    monkeypatch.setattr("condquad._progress.monotonic", lambda: seconds * len(runs) / 16)
    monkeypatch.setattr(sys.stderr, "isatty", lambda: place == "terminal")
    if place == "notebook":
        monkeypatch.setitem(sys.modules, "ipykernel", mock.Mock())

    def f(x):
        runs.append(x)
        return np.cos(x)

    cq.integrate(f, NORMAL, budget=16, vectorized=False, progress=progress, rng=0)
    out, err = capsys.readouterr()
    assert not out
    assert re.search(r"16/16[^\r]*\n\Z", err) if shown else not err
    assert ("12/16" in err) == (shown and seconds > 0)


def test_the_bar_starts_no_thread_and_leaves_prints_alone(capsys):
    threads, streams = set(threading.enumerate()), (sys.stdout, sys.stderr)

    def f(x):
        print(set(threading.enumerate()) <= threads, (sys.stdout, sys.stderr) == streams)
        return np.cos(x)

    cq.integrate(f, NORMAL, budget=16, vectorized=False, progress=True, rng=0)
    out, err = capsys.readouterr()
    assert out == "True True\n" * 16
    assert " 0/16" in err


def test_a_hidden_bar_does_not_load_rich():
    code = (
        "import sys, numpy, condquad; from scipy import stats;"
        "condquad.integrate(numpy.cos, stats.norm(), budget=16, rng=0);"
        "print('rich' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code], capture_output=True).stdout == b"False\n"


@pytest.mark.parametrize("progress", [None, False])
def test_a_long_fit_says_what_it_is_doing_and_then_wipes_that(monkeypatch, capsys, progress):
    clock = iter(range(10**6))
    monkeypatch.setattr("condquad._progress.monotonic", lambda: next(clock))
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    cq.integrate(np.cos, NORMAL, budget=16, progress=progress, rng=0)
    err = capsys.readouterr().err
    if progress is None:
        assert re.search(r"\n\r(.*\r)*tuning a model on \d+ runs \(\d+ s\).*\r +\r\Z", err)
    else:
        assert not err
