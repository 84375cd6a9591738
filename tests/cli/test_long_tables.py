"""A PSA with a row for each draw and strategy gives what the wide one does."""

import json

import numpy as np
import pandas as pd
import polars as pl
import pytest
from test_cli import cli  # noqa: F401

import condquad as cq

GAIN, PRICE = np.random.default_rng(0).normal([[0.3], [5000]], [[0.3], [1000]], (2, 120))
COSTS, EFFECTS = np.c_[np.full(120, 1000), 1000 + PRICE], np.c_[np.full(120, 6), 6 + GAIN]
DRAWS = np.arange(1, 121).repeat(2)


def hesim():
    keys = {"dr": 0.03, "sample": DRAWS, "strategy_id": np.tile([1, 2], 120), "grp_id": 1}
    parts = {"Drug": 0.25, "Medical": 0.75, "total": 1}
    costs = [
        pd.DataFrame({"category": c} | keys | {"costs": s * COSTS.ravel()})
        for c, s in parts.items()
    ]
    return pd.concat(costs, ignore_index=True), pd.DataFrame(keys | {"qalys": EFFECTS.ravel()})


def heemod():
    values = {"cost_drug": COSTS.ravel() / 2, ".cost": COSTS.ravel(), ".effect": EFFECTS.ravel()}
    keys = {".strategy_names": ["usual", "new"] * 120, ".index": DRAWS, "gain": GAIN.repeat(2)}
    table = pd.DataFrame(values | keys).sort_values(".strategy_names", ascending=False)
    return table, table.sample(frac=1, random_state=0)


def melted():
    frames = (pd.DataFrame(each, columns=["usual", "new"]) for each in (COSTS, EFFECTS))
    return [frame.rename_axis("i").reset_index().melt("i") for frame in frames]


def unnumbered():
    return [table.drop(columns="i").rename(columns={"variable": "Arm"}) for table in melted()]


@pytest.fixture
def command(cli):  # noqa: F811
    def call(tables, line="summary c.csv e.csv", **options):
        for table, name in zip(tables, ("c.csv", "e.csv"), strict=True):
            table.to_csv(name, index=False)
        return cli(f"{line} --wtp 20000 --format json", **options)

    return call


@pytest.mark.parametrize("make", [hesim, heemod, melted, unnumbered])
def test_long_tables(command, make):
    costs, effects = make()
    (icer,) = json.loads(command((costs, effects)))["icers"]
    assert icer["mean"] == pytest.approx(PRICE.mean() / GAIN.mean())
    chances = cq.acceptability(effects, costs=pl.from_pandas(costs), wtp=20_000)
    assert sorted(chances.mean) == pytest.approx(sorted(np.bincount(20_000 * GAIN > PRICE) / 120))


def test_one_long_table_may_hold_inputs_costs_and_effects(command):
    found = json.loads(command(heemod(), "evppi c.csv c.csv e.csv --of gain"))["estimates"]
    wide = cq.evppi_from_runs(EFFECTS, GAIN, of=0, costs=COSTS, wtp=20_000)
    assert found[0]["mean"] == pytest.approx(wide.mean, rel=0.02)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda e: e.drop(columns="strategy_id"), "which strategy"),
        (lambda e: e[1:], "0 rows for draw 1 and strategy_id 1"),
        (lambda e: pd.concat([e, e.assign(dr=0)]), "2 rows for draw 1"),
        (lambda e: e.assign(sample=e["sample"] + 1), "different draws"),
        (lambda e: e.rename(columns={"qalys": "a"}).assign(b=DRAWS / 7), "holds the effects"),
        (lambda e: e.rename(columns={"qalys": "costs"}), "holds the effects"),
    ],
)
def test_a_long_table_that_is_in_doubt_is_refused(command, change, message):
    costs, effects = hesim()
    assert message in command((costs, change(effects)), status=1)


@pytest.mark.parametrize(
    "extra", [{"seed": 7**5 * DRAWS[::2] % 9973}, {"WTP": 2e4}, {"rng_seed": 1}]
)
def test_seeds_and_prices_are_no_options(command, extra):
    tables = [pd.DataFrame(extra | {"usual": t[:, 0], "new": t[:, 1]}) for t in (COSTS, EFFECTS)]
    assert {row["at"]["option"] for row in json.loads(command(tables))["estimates"]} == {
        "usual",
        "new",
    }
    assert cq.acceptability(tables[1]).names == ("usual", "new")


def test_options_with_unrelated_names_are_refused(command):
    tables = pd.DataFrame(COSTS, columns=["soc", "drug"]), pd.DataFrame(EFFECTS, columns=["a", "b"])
    assert "unrelated names" in command(tables, status=1)
