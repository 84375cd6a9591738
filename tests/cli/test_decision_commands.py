"""evppi with patterns, and summary."""

import io
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from test_cli import cli  # noqa: F401

from condquad._tasks.value.cost_effectiveness import frontier


@pytest.fixture
def command(cli):  # noqa: F811
    z = np.random.default_rng(0).normal(size=(4, 600))
    inputs = {"sim": np.arange(600) + 1, "beta[1]": z[0], "Beta[2]": z[1], "gamma": z[2], "k": 1}
    pd.DataFrame(inputs).to_csv("x.csv", index=False)
    effects = {"none": 1 + 0 * z[0], "weak": 1.1, "good": 2 + 0.1 * z[0] + 0.3 * z[1], "=bad": 1.5}
    costs = {"=bad": 3000, "good": 2000 + 400 * z[2], "weak": 1500, "none": 1000}
    pd.DataFrame(effects).to_csv("e.csv", index=False)
    pd.DataFrame(costs).to_csv("c.csv", index=False)
    return cli


def test_patterns_rank_their_columns(command):
    def ranked(of):
        report = command(f"evppi x.csv c.csv e.csv --wtp 1000 --of {of} --format json --plot r.png")
        return {row["at"]["of"]: row["mean"] for row in json.loads(report)["estimates"]}

    assert list(ranked("each")) == ["gamma", "Beta[2]", "beta[1]", "all (EVPI)"]
    assert list(ranked("beta[*]")) == ["Beta[2]", "beta[1]", "all (EVPI)"]
    assert ranked("beta*,")["beta*,"] == pytest.approx(1000 * np.sqrt(0.1 / 2 / np.pi), rel=0.2)
    assert "matches no column" in command("evppi x.csv c.csv --of delta*", status=1)


def test_summary(command):
    line = "summary c.csv e.csv --wtp 500 --wtp 2000"
    report = json.loads(command(f"{line} --format json --plot s.png"))
    standing = {row["at"]["option"]: row["at"]["standing"] for row in report["estimates"]}
    assert standing == {
        "none": "on the frontier",
        "weak": "extendedly dominated",
        "good": "on the frontier",
        "=bad": "dominated",
    }
    (icer,) = report["icers"]
    assert icer["low"] < 1000 < icer["high"]
    assert icer["std"] == pytest.approx(np.sqrt((400**2 + 0.1 * 1000**2) / 600), rel=0.15)
    best = [row["at"]["option"] for row in report["net_benefit"] if row["at"]["choice"]]
    assert best == ["none", "good"]
    table = pd.read_csv(io.StringIO(command(f"{line} --format csv")))
    assert table["mean"][table.quantity == "chance of being best"].sum() == pytest.approx(2)
    assert "'=bad" in set(table.option)
    assert Path("s.png").stat().st_size


@given(st.lists(st.tuples(st.integers(0, 6), st.integers(0, 6)), min_size=1, max_size=7))
def test_the_frontier_holds_the_best_option_at_every_price(options):
    effects, costs = np.transpose(options).astype(float)
    kept, _ = frontier(effects, costs)
    benefit = np.outer(np.arange(0, 7, 0.03), effects) - costs
    np.testing.assert_allclose(benefit[:, kept].max(axis=1), benefit.max(axis=1))
    assert (np.diff(np.diff(costs[kept]) / np.diff(effects[kept])) >= 0).all()


@pytest.mark.parametrize(("rows", "score"), [(200, 1.9), (6, 2.4)])
def test_an_icer_is_open_if_the_effect_may_be_zero(command, rows, score):
    z = np.random.default_rng(0).normal(size=(rows, 2))
    z = (z - z.mean(axis=0)) / z.std(axis=0, ddof=1)
    pd.DataFrame({"old": 0, "new": 5000 + 500 * z[:, 0]}).to_csv("c.csv", index=False)
    pd.DataFrame({"old": 0, "new": score / rows**0.5 + z[:, 1]}).to_csv("e.csv", index=False)
    (icer,) = json.loads(command("summary c.csv e.csv --wtp 20000 --format json"))["icers"]
    assert icer["high"] is None
