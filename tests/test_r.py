"""condquad from R: as reticulate hands things over, and in R itself where that is installed."""

import os
import re
import shutil
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from types import ModuleType

import numpy as np
import pandas as pd
import pytest
from helpers import ROOT, UNIT
from test_docs import assert_prints

import condquad as cq

INTEGER_NA = -(2**31)
U = np.linspace(0.1, 0.9, 8)


@pytest.fixture
def inside_r(monkeypatch):
    monkeypatch.setitem(sys.modules, "rpycall", ModuleType("rpycall"))


def failed_runs(f, **options):
    """Of a study in which f fails above 0.75."""
    with pytest.raises(cq.RunError) as caught:
        cq.integrate(f, UNIT, budget=8, design="sobol", rng=0, **options)
    finished, failed = caught.value.finished, caught.value.failed
    assert (len(finished), len(failed)) == (6, 2)
    assert finished.x.max() < 0.75 < failed.x.min()
    return failed


@pytest.mark.parametrize(
    ("f", "vectorized"),
    [
        (lambda x: INTEGER_NA if x > 0.75 else 1, False),
        (lambda x: {"a": x, "b": INTEGER_NA if x > 0.75 else 1}, False),
        (lambda x: np.where(x > 0.75, INTEGER_NA, 1).astype(np.int32), True),
    ],
)
def test_an_integer_na_fails_its_run(f, vectorized, inside_r):
    assert set(failed_runs(f, vectorized=vectorized).messages) == {"the result is nan"}


@pytest.mark.parametrize(
    ("column", "cause"),
    [
        ([1] * 7 + [INTEGER_NA], "row 7.*missing"),
        ([0.5] * 7 + [True], "as.numeric"),
        (U > 0.5, "as.numeric"),
        (pd.Series(U > 0.5), "as.numeric"),
    ],
)
def test_what_may_be_na_in_a_table_is_refused(column, cause, inside_r):
    with pytest.raises(ValueError, match=cause):
        cq.Samples({"u": U, "b": column})
    with pytest.raises(ValueError, match=cause):
        cq.fit(x=U, y=column, x_dist=UNIT)


def test_missing_text_is_no_label(inside_r):
    with pytest.raises(ValueError, match="'NA'"):
        cq.Samples({"u": U, "b": ["a"] * 7 + ["NA"]})


def test_outside_r_these_are_ordinary_values():
    table = cq.Samples({"a": [INTEGER_NA] * 2, "b": [True, True], "c": ["NA", "NA"]})
    x = cq.Study({"t": table, "u": UNIT}, rng=0).ask(1).x["t"]
    assert (x["a"][0], x["b"][0], x["c"][0]) == (INTEGER_NA, 1, "NA")


def test_a_timeout_keeps_f_in_the_main_thread(inside_r):
    def f(x):
        assert threading.current_thread() is threading.main_thread()
        time.sleep(0.25 if x > 0.75 else 0)
        return x

    failed = failed_runs(f, vectorized=False, timeout=0.2)
    assert set(failed.messages) == {"TimeoutError: timed out after 0.2 s"}


def test_an_r_function_on_an_executor_is_refused():
    def f(x):
        return x

    f.__module__ = "rpytools.call"
    with ThreadPoolExecutor(1) as pool, pytest.raises(ValueError, match="main thread"):
        cq.integrate(f, UNIT, budget=8, executor=pool)


@pytest.fixture(scope="module")
def run_r(tmp_path_factory):
    if not shutil.which("Rscript"):
        pytest.skip("R is not installed")
    script = tmp_path_factory.mktemp("r") / "script.R"
    settings = os.environ | {"RETICULATE_PYTHON": sys.executable}

    def run(code):
        script.write_text(code, "utf-8")
        command = ["Rscript", script]
        return subprocess.run(
            command, env=settings, capture_output=True, encoding="utf-8", timeout=300, check=False
        )

    if run('stopifnot(is.numeric(reticulate::import("numpy")$ones(2L)))').returncode:
        pytest.skip("R lacks a reticulate that can load this Python and read its NumPy's arrays")
    return run


@pytest.mark.slow
def test_the_page_prints_what_it_shows(run_r):
    page = (ROOT / "docs" / "r.md").read_text("utf-8")
    blocks = re.findall(r"```r\n(.*?)```\n\n```text\n(.*?)```", page, re.S)
    assert len(blocks) == page.count("```r\n") > 0
    code, shown = map("".join, zip(*blocks, strict=True))
    ended = run_r(code)
    assert (ended.returncode, ended.stderr) == (0, "")
    assert_prints(ended.stdout, shown)


FAULTS = """
library(reticulate)
cq <- import("condquad")
unit <- import("scipy.stats")$uniform(0, 1)
mean_of <- function(f, ...) cq$integrate(f, unit, budget = 8, design = "sobol", rng = 0, ...)$mean
raises <- function(call, text) {
  said <- tryCatch({call; "no error"}, error = conditionMessage)
  if (!grepl(text, said)) stop(deparse(substitute(call)), " gave: ", said)
}
two <- "2 run.s. of f failed, and 6 finished"
for (na in list(NA, NA_integer_, NA_real_)) {
  one <- as(1, class(na))
  column <- function(x) ifelse(x > 0.75, na, one)
  raises(mean_of(function(x) if (x > 0.75) na else x, vectorized = FALSE), two)
  raises(mean_of(function(x) if (x > 0.75) na else list(a = x, b = x), vectorized = FALSE), two)
  raises(mean_of(function(x) if (x < 0.75) na else c(x, x), vectorized = FALSE), "6 run.s. of f")
  raises(mean_of(function(x) list(a = x, b = column(x)), vectorized = FALSE), two)
  raises(mean_of(column), two)
  raises(mean_of(function(x) c(column(x))), two)
  raises(mean_of(function(x) data.frame(a = c(x), b = c(column(x)))), two)
  u <- 1:20 / 21
  for (table in list(column(u), cbind(column(u), column(u)), data.frame(u, b = column(u)))) {
    raises(cq$Samples(table), "missing")
    raises(cq$fit(x = u, y = table, x_dist = unit), "missing")
  }
}
stopifnot(abs(mean_of(function(x) x > -1) - 1) < 1e-6)
stopifnot(abs(mean_of(function(x) x, timeout = 60) - 0.5) < 1e-3)
raises(mean_of(function(x) {while (x > 0.75) {}; x}, vectorized = FALSE, timeout = 0.5),
       paste0(two, ".*timed out"))
"""


@pytest.mark.slow
def test_na_and_timeouts_in_r_itself(run_r):
    ended = run_r(FAULTS)
    assert ended.returncode == 0, ended.stderr
