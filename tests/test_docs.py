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

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
# Code, and what it prints.
BLOCK = re.compile(r"^```(python|console)\n(.*?)^```(?:\n\n```text\n(.*?)^```)?", re.S | re.M)
NUMBER = r"-?\d+\.?\d*(?:e[-+]?\d+)?"
FIGURE = re.compile(rf"({NUMBER})(?: ± ({NUMBER}))?")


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


def assert_prints(printed, shown):
    """Another machine rounds otherwise and may choose other runs, so digits need not all agree."""
    assert re.sub(r"\s", "", FIGURE.sub("#", printed)) == re.sub(r"\s", "", FIGURE.sub("#", shown))
    for new, old in zip(FIGURE.findall(printed), FIGURE.findall(shown), strict=True):
        (mean, std), (before, its_std) = ([float(n or 0) for n in pair] for pair in (new, old))
        allowed = 4 * (std + its_std) + 1e-9 if its_std else 0.03 * abs(before)
        assert abs(mean - before) <= allowed, (printed, shown)
        assert std <= 30 * its_std + 1e-4 * abs(before) + 1e-9, (printed, shown)


@pytest.mark.parametrize("wrong", ["a 1.20 ± 0.01 5", "a 1.00 ± 0.01 6", "a 1.0 ± 0.9 5", "b 1 5"])
def test_a_wrong_output_is_noticed(wrong):
    with pytest.raises(AssertionError):
        assert_prints(wrong, "a 1.00 ± 0.01 5")


LONG = {"health-economics.md", "command-line.md", "outputs.md", "calibration.md"}


@pytest.mark.parametrize(
    "page",
    [
        pytest.param(page, id=page.name, marks=[pytest.mark.slow] * (page.name in LONG))
        for page in PAGES
        if BLOCK.search(text(page))
    ],
)
def test_page_runs_without_warnings_and_prints_what_it_shows(page, workspace, capsys):
    names, rewriting = {}, os.environ.get("REWRITE_DOCS")

    def run(block):
        language, code, shown = block.groups("")
        if file := re.match(r"# (\w+\.py)\n", code):
            Path(file[1]).write_text(code, "utf-8")
        elif language == "console":
            for line in code.splitlines():
                with pytest.raises(SystemExit) as ending:
                    main(shlex.split(line)[1:])
                assert ending.value.code == 0, line
        else:
            capsys.readouterr()
            exec(compile(code, page.name, "exec"), names)
            printed = capsys.readouterr().out
            assert_prints(printed, printed if rewriting else shown)
            return f"```python\n{code}```" + (f"\n\n```text\n{printed}```" if printed else "")
        return block[0]

    current = BLOCK.sub(run, text(page))
    if rewriting:
        page.write_text(current, "utf-8")


@pytest.mark.parametrize(
    "page", [p for p in PAGES if p.parent.name == "gallery"], ids=lambda p: p.name
)
@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:Please import `shift`:DeprecationWarning")  # by EoN
@pytest.mark.filterwarnings("ignore:.*invalid escape sequence")  # as EoN is first compiled
def test_gallery_page_shows_its_script_and_what_that_prints(page, workspace, capsys):
    script = ROOT / "examples" / "gallery" / f"{page.stem}.py"
    code, shown = re.search(r"```py\n(.*?)```\n\n```text\n(.*?)```", text(page), re.S).groups()
    assert code == text(script)
    runpy.run_path(str(script), run_name="__main__")
    assert_prints(capsys.readouterr().out, shown)


@pytest.mark.parametrize("script", sorted((ROOT / "examples").glob("*.py")), ids=lambda p: p.name)
@pytest.mark.slow
def test_example_runs(script, workspace, capsys):
    runpy.run_path(str(script), run_name="__main__")
    output = capsys.readouterr().out
    assert re.search(r"\d\.\d", output)
    assert "nan" not in output


def links(page):
    return re.findall(r"\]\(([^)#]*)#?([^)]*)\)", re.sub(r"(?s)```.*?```", "", text(page)))


@pytest.mark.parametrize("page", [p for p in PAGES if links(p)], ids=lambda p: p.name)
def test_links_resolve(page):
    for path, anchor in links(page):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", text(target), re.MULTILINE)
            assert anchor in [
                re.sub(r"[^\w-]", "", heading.lower().replace(" ", "-")) for heading in headings
            ]


def test_each_generated_table_has_one_place():
    names = [name for page in PAGES for name in re.findall(r"<!-- ([\w-]+) -->", text(page))]
    assert [name for name in names if names.count(name) > 1] == []


def test_the_reference_names_everything_public():
    reference = text(ROOT / "docs" / "reference.md")
    classes = (cq.Estimate, cq.Posterior, cq.Diagnostics, cq.Rule, cq.Study)
    names = [*cq.__all__, *(name for each in classes for name in vars(each) if name[0] != "_")]
    assert [name for name in names if not re.search(rf"`{name}\b", reference)] == []
