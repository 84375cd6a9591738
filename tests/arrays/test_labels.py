"""Whatever has labels is matched by them, or refused."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import xarray as xr
from helpers import NORMAL, UNIT

import condquad as cq
from condquad._arrays.layout import pair_labels

AGE, DOSE = np.array([0.9, 0.5]), np.array([0.1, 0.3])


@pytest.fixture(scope="module")
def posterior():
    theta_dist = {"dose": UNIT, "age": UNIT}
    return cq.parametric(
        lambda x, t: x + 10 * t["dose"] + t["age"], NORMAL, theta_dist, budget=24, rng=0
    )


@pytest.mark.parametrize(
    "make",
    [
        dict,
        pd.DataFrame,
        pl.DataFrame,
        pa.table,
        lambda columns: pd.DataFrame(columns).to_records(index=False),
        lambda columns: xr.DataArray(pd.DataFrame(columns)),
        lambda columns: pd.DataFrame(columns | {"remark": ["a", "b"]}),
    ],
)
def test_tables_are_read_by_label(posterior, make):
    found = posterior(make({"Age": AGE, "DOSE": DOSE}))
    np.testing.assert_allclose(found.mean, 10 * DOSE + AGE, atol=1e-3)


def test_a_series_is_one_point(posterior):
    assert posterior(pd.Series({"Age": 0.9, "Dose": 0.1})).mean == pytest.approx(1.9, abs=1e-3)


@pytest.mark.parametrize(
    ("theta", "message"),
    [
        (pd.Series({"years": 0.9, "mg": 0.1}), "lacks"),
        ({"dose": 0.1, "AGE": 0.2, "Age": 0.3}, "could be any of"),
        ({"dose": pd.Series(DOSE), "age": pd.Series(AGE)[::-1]}, "different orders"),
        (pa.table([AGE, DOSE, AGE], ["age", "dose", "age"]), "repeats the column name"),
        (np.meshgrid([0.1, 0.2, 0.3], AGE), "Flatten each array"),
        (dict(zip(["dose", "age"], np.meshgrid(DOSE, AGE), strict=True)), "Flatten each array"),
    ],
)
def test_what_is_in_doubt_is_refused(posterior, theta, message):
    with pytest.raises(ValueError, match=message):
        posterior(theta)


@pytest.mark.parametrize("dims", [("chain", "draw"), ("draw", "chain")])
def test_chains_are_pooled_in_the_order_drawn(rng, dims):
    chains = rng.normal(size=(4, 500)).cumsum(axis=1)
    draws = xr.DataArray(chains, dims=("chain", "draw")).transpose(*dims)
    plain = cq.fit(chains.ravel())()
    for given in (draws, xr.Dataset({"mu": draws})):
        found = cq.fit(given)()
        np.testing.assert_allclose(np.r_[found.mean, found.std], [plain.mean, plain.std])


@pytest.mark.parametrize(
    ("effects", "costs", "order"),
    [
        (["usual", "new"], ["New", "Usual"], [1, 0]),
        (["qaly_new", "qaly_none", "qaly_old"], ["Cost old", "Cost new", "Cost none"], [1, 2, 0]),
        (["A effect", "B effect"], ["cost.B", "cost.A"], [1, 0]),
        (["e1", "e2"], ["c1", "c2"], [0, 1]),
        (["usual", "new"], ["soc", "drug"], None),
    ],
)
def test_options_are_paired(effects, costs, order):
    assert pair_labels(effects, costs, "costs") == order


def test_options_that_pair_only_in_part_are_refused():
    with pytest.raises(ValueError, match="cannot be paired"):
        pair_labels(["usual", "new", "old"], ["new", "soc", "drug"], "costs")


def test_scores_are_paired_with_their_inputs(rng):
    a, b = rng.normal(size=(2, 60))
    found = cq.fit(a**2 + b**2, x={"a": a, "b": 2 * b}, score={"grad_B": -b / 2, "grad_A": -a})()
    assert found.mean == pytest.approx(2, abs=1e-6)


def test_terminal_escapes_in_names_stay_text():
    name = "a\x1b[2J"
    found = cq.parametric(
        lambda x, t: {name: x + t[name], "b": x}, NORMAL, {name: UNIT}, budget=16, rng=0
    )
    text = f"{found!r} {found.diagnostics} {found(0.5)}"
    assert "\x1b" not in text
    assert text.count(r"a\x1b[2J") >= 3


def test_results_sorted_apart_from_their_inputs_are_refused():
    study = cq.Study(NORMAL, rng=0)
    batch = study.ask(8)
    y = pd.Series(batch.x, index=batch.ids).sort_values()
    with pytest.raises(ValueError, match="another order"):
        study.tell(batch.ids, y)
    with pytest.raises(ValueError, match="different orders"):
        study.add(y, x=pd.Series(batch.x))
    study.tell(y.index, y)
    np.testing.assert_array_equal(study.finished.y, batch.x)
