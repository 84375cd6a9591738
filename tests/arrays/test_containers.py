"""Data frames of any library, and draws from xarray and ArviZ."""

import re

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import xarray as xr
from helpers import ROOT, assert_right
from scipy import stats

import condquad as cq

MU = np.random.default_rng(0).normal(1, 0.5**0.5, (4, 500))
POWERS = stats.loguniform(0.7, 2)


@pytest.mark.parametrize(
    "make", [pd.DataFrame, pl.DataFrame, pl.LazyFrame, pa.table, pa.record_batch]
)
def test_a_frame_is_a_table_whatever_its_columns_are_called(make):
    names = ("children", "posterior", "columns", "dims", "stack", "index", "keys")
    table = make({name: np.arange(8.0) + j for j, name in enumerate(names)})
    runs = cq.Study(cq.Samples(table), rng=0).ask(8)
    assert (tuple(runs.x), sorted(runs.x["children"])) == (names, list(range(8)))


@pytest.mark.parametrize("wrap", [pa.table, dict, lambda columns: pl.from_arrow(pa.table(columns))])
def test_a_null_among_categories_is_missing(wrap):
    sex = pa.chunked_array([pa.array(["F", "M", None, "M"]).dictionary_encode()])
    with pytest.raises(ValueError, match="missing in row 2"):
        cq.Samples(wrap({"sex": sex, "age": np.arange(4.0)}))


def by_chain(values):
    return xr.DataArray(values, {"chain": range(4), "draw": range(500)}, ("chain", "draw"))


def shuffled(draws, seed):
    return draws.stack(sample=("chain", "draw"))[np.random.default_rng(seed).permutation(2000)]


def test_draws_are_matched_by_chain_and_draw():
    mu, log_prior = shuffled(by_chain(MU), 1), shuffled(by_chain(stats.norm.logpdf(MU)), 2)
    assert_right(cq.reweight(mu, lambda p: (p - 1) * log_prior, POWERS)(1.8), 2 / 2.8, 0.05)
    table = cq.Samples({"mu": mu, "log_prior": log_prior}, np.exp(log_prior))._table
    np.testing.assert_allclose(table.rows[:, 1], stats.norm.logpdf(table.rows[:, 0]))
    np.testing.assert_allclose(
        table.weights * np.exp(log_prior).sum().item(), np.exp(table.rows[:, 1])
    )
    with pytest.raises(ValueError, match="lacks chain"):
        cq.reweight(mu[:1000], lambda p: (p - 1) * log_prior[:1000], POWERS)


def test_plain_weights_go_with_the_draws_as_they_were_given():
    mu = shuffled(by_chain(MU), 1)
    found = cq.reweight(mu, lambda p: (p - 1) * stats.norm.logpdf(mu.values), POWERS)
    assert_right(found(1.8), 2 / 2.8, 0.05)


GROUPS = {
    "posterior": {"mu": MU},
    "log_prior": {"mu": stats.norm.logpdf(MU), "b": np.ones((4, 500, 3))},
}


def data_tree():
    """What ArviZ 1.x holds its draws in."""
    dims = ("chain", "draw", "b_dim_0")
    groups = {
        g: xr.Dataset({n: (dims[: v.ndim], v) for n, v in own.items()}) for g, own in GROUPS.items()
    }
    return xr.DataTree.from_dict(groups)


def from_arviz():
    import arviz

    if not arviz.__version__.startswith("0."):
        return arviz.from_dict(GROUPS)
    idata = arviz.from_dict(posterior=GROUPS["posterior"])
    idata.add_groups(log_prior=GROUPS["log_prior"])
    return idata


@pytest.mark.filterwarnings("ignore::FutureWarning", "ignore::DeprecationWarning")
@pytest.mark.parametrize("make", [data_tree, from_arviz])
@pytest.mark.slow
def test_the_arviz_recipe_in_the_docs(make):
    page = (ROOT / "docs" / "priors.md").read_text("utf-8")
    names = {"cq": cq, "idata": make(), "powers": POWERS}
    exec(re.search(r"## From ArviZ.*?```py\n(.*?)```", page, re.DOTALL)[1], names)
    assert_right(names["posterior"](1.8), 2 / 2.8, 0.05)
    whole = cq.reweight(names["idata"], lambda p: (p - 1) * names["log_prior"], POWERS)
    assert whole["mu"](1.8).mean == pytest.approx(names["posterior"](1.8).mean)
