"""The README, the docs and the examples run as they are written."""

import os
import re
import runpy
import shlex
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from unittest import mock

import pytest
from helpers import ROOT

import condquad as cq
from condquad._cli.app import main
from condquad._cli.problem import load_problem

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"^```(python|console)\n(.*?)^```", re.DOTALL | re.MULTILINE)


def text(page):
    return page.read_text("utf-8")


@pytest.fixture
def workspace(tmp_path, monkeypatch, pyplot):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(ROOT / "examples")
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    # Threads stand in for SLURM here. test_executors.py starts a real Dask cluster.
    monkeypatch.setitem(sys.modules, "dask_jobqueue", mock.MagicMock())
    monkeypatch.setattr("dask.distributed.Client", lambda _: ThreadPoolExecutor(2))
    load_problem.cache_clear()


@pytest.mark.parametrize("page", [p for p in PAGES if BLOCK.search(text(p))], ids=lambda p: p.name)
def test_page_runs_without_errors_or_warnings(page, workspace):
    names = {}
    for language, code in BLOCK.findall(text(page)):
        if file := re.match(r"# (\w+\.py)\n", code):
            Path(file[1]).write_text(code, "utf-8")
        elif language == "python":
            exec(compile(code, page.name, "exec"), names)
        else:
            for line in code.splitlines():
                with pytest.raises(SystemExit) as ending:
                    main(shlex.split(line)[1:])
                assert ending.value.code == 0, line


@pytest.mark.parametrize("script", sorted((ROOT / "examples").glob("*.py")), ids=lambda p: p.name)
def test_example_runs(script, workspace, capsys):
    runpy.run_path(str(script), run_name="__main__")
    output = capsys.readouterr().out
    assert re.search(r"\d\.\d", output)
    assert "nan" not in output


def links(page):
    return re.findall(r"\]\(([^)#]*)#?([^)]*)\)", BLOCK.sub("", text(page)))


@pytest.mark.parametrize("page", [p for p in PAGES if links(p)], ids=lambda p: p.name)
def test_links_resolve(page):
    for path, anchor in links(page):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", text(target), re.MULTILINE)
            assert anchor in [heading.lower().replace(" ", "-") for heading in headings]


def test_the_reference_names_everything_public():
    reference = text(ROOT / "docs" / "reference.md")
    classes = (cq.Estimate, cq.Posterior, cq.Diagnostics, cq.Rule, cq.Study)
    names = [*cq.__all__, *(name for each in classes for name in vars(each) if name[0] != "_")]
    assert [name for name in names if not re.search(rf"`{name}\b", reference)] == []
