"""A report from the study file alone, and as one page."""

import base64
import json
import re
import shlex
import sys
from html.parser import HTMLParser

import numpy as np
import pytest
from helpers import NORMAL, UNIT
from scipy import stats

import condquad as cq
from condquad._cli.app import main

NAME = '<script>alert("x")</script>'
LIMIT = """
from scipy import stats
x_dist = [stats.norm(), stats.norm()]
above = 4
def f(x):
    return x.sum(axis=1)
"""


@pytest.fixture
def cli(tmp_path, monkeypatch, capsys, pyplot):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))

    def call(*words, status=0):
        with pytest.raises(SystemExit) as caught:
            main(list(map(str, words)))
        out, err = capsys.readouterr()
        assert caught.value.code == status, err
        return err if status else out

    return call


class Page(HTMLParser):
    def __init__(self, source):
        super().__init__()
        self.tags = []
        self.text = ""
        self.feed(source)

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.text += data


def saved(path):
    def f(x, theta):
        return theta + x[NAME] + 2 * x["b"]

    cq.parametric(f, {NAME: NORMAL, "b": NORMAL}, UNIT, budget=24, rng=0).save(path)


def test_a_study_file_gives_its_answer_and_its_sensitivity(cli):
    saved("kept")
    text = cli("report", "kept", "--at", 0.25)
    assert re.search(r"^ *0\.25 +0\.2(5|49)", text, re.MULTILINE)
    share = re.search(r"^ *(?:b +first|first +b) +(\S+)", text, re.MULTILINE)
    assert float(share[1]) == pytest.approx(0.8, abs=0.01)
    assert "One-way sensitivity at theta=0.25" in text.replace(" = ", "=")
    assert "Give one of them" in cli("report", "kept", "--store", "other.db", status=1)


@pytest.mark.slow
def test_the_page_stands_alone_and_keeps_names_as_text(cli, tmp_path):
    saved(tmp_path / "kept.db")
    cli("report", tmp_path / "kept.db", "--at", 0.25, "--out", tmp_path / "page.html")
    source = (tmp_path / "page.html").read_text(encoding="utf-8")
    page = Page(source)
    for heading in ("Question", "Answer", "Sensitivity", "Checks", "How to repeat it"):
        assert f"<h2>{heading}</h2>" in source
    assert NAME in page.text
    assert not {"script", "link", "a"} & {tag for tag, _ in page.tags}
    assert tmp_path.name not in source
    pictures = [own["src"] for tag, own in page.tags if tag == "img"]
    assert len(pictures) >= 3
    for picture in pictures:
        assert base64.b64decode(picture.removeprefix("data:image/png;base64,"))[1:4] == b"PNG"
    command = shlex.split(re.search(r"^condquad (report .*)", page.text, re.MULTILINE)[1])
    assert cli(*command) == cli("report", "kept.db", "--at", 0.25)


@pytest.mark.slow
def test_the_file_remembers_the_limit_of_its_problem(cli, tmp_path):
    (tmp_path / "limit.py").write_text(LIMIT)
    first = cli("run", tmp_path / "limit.py", "--budget", 16, "--seed", 0, "--format", "json")
    again = cli("report", "--format", "json")
    assert again == first
    chance = json.loads(again)["estimates"][0]["mean"]
    assert chance == pytest.approx(stats.norm.sf(4 / np.sqrt(2)), rel=0.05)


def test_what_the_file_lacks_is_asked_for(cli, tmp_path):
    cq.parametric(lambda x, t: x, lambda t: stats.norm(t), UNIT, budget=16, store="s.db", rng=0)
    assert "Name the problem file" in cli("report", "s.db", status=1)
    (tmp_path / "broken.db").write_text("raise SystemExit(3)")
    assert "not a condquad study" in cli("report", "broken.db", status=1)
