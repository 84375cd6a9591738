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


PRICES = {"qaly": 20.0, "cost": -1.0}
LABELLED = [
    dict,
    pd.Series,
    lambda given: xr.DataArray(list(given.values()), {"output": list(given)}),
]


@pytest.fixture(scope="module")
def by_arm():
    def f(x, arm):
        return {"cost": 100 + x + 10 * (arm == "b"), "qaly": 1 + x}

    return cq.parametric(f, NORMAL, cq.Categorical(["a", "b"]), budget=24, rng=0)


@pytest.mark.parametrize("make", LABELLED)
def test_an_operand_is_matched_by_name(by_arm, make):
    prices = make(PRICES)
    for product in (
        by_arm("a") * prices,
        (by_arm * prices)("a"),
        (by_arm * (lambda arm: pd.DataFrame(PRICES, arm)))("a"),
    ):
        np.testing.assert_allclose(product.mean, [-100, 20], atol=1e-3)
    for result in (by_arm, by_arm("a")):
        with pytest.raises(ValueError, match="matched by name"):
            result * make(PRICES | {"days": 1.0})


def test_a_data_array_on_the_left_is_refused_by_xarray(by_arm):
    with pytest.raises(ValueError, match="dimensions"):
        LABELLED[2](PRICES) * by_arm("a")


@pytest.mark.parametrize("make", [dict, pd.Series])
def test_an_operand_on_the_left_is_matched_by_name(by_arm, make):
    for product in (make(PRICES) * by_arm("a"), (make(PRICES) * by_arm)("a")):
        np.testing.assert_allclose(product.mean, [-100, 20], atol=1e-3)


def test_a_frame_is_matched_on_both_axes(by_arm):
    frame = pd.DataFrame({"qaly": [2, 3], "cost": [0, 1]}, index=["b", "a"])
    np.testing.assert_allclose((frame * by_arm(["a", "b"])).mean, [[100, 3], [0, 2]], atol=1e-3)
    columns = pl.DataFrame({"qaly": [3, 2], "cost": [1, 0]})
    np.testing.assert_allclose((by_arm(["a", "b"]) * columns).mean, [[100, 3], [0, 2]], atol=1e-3)
    shares = pd.Series({"b": 0.0, "a": 1.0})
    assert sum(by_arm["cost"](["a", "b"]) * shares).mean == pytest.approx(100, abs=1e-3)


def test_numbers_are_labels_where_both_sides_have_the_same():
    line = cq.parametric(lambda x, t: x + t, NORMAL, cq.Categorical([0, 1, 5]), budget=24, rng=0)
    assert sum(line([5, 1]) * pd.Series({1: 0, 5: 1})).mean == pytest.approx(5, abs=1e-3)
    assert sum(line([1, 0]) * pd.Series([1, 0])).mean == pytest.approx(1, abs=1e-3)
    with pytest.raises(ValueError, match="may number its rows"):
        line([0, 1]) * pd.Series([1, 0]).sort_values()


def test_names_pass_from_an_operand_to_the_result(by_arm):
    prices = pd.Series(PRICES)
    for scalar, at_a in ((by_arm["qaly"], lambda r: r("a")), (by_arm["qaly"]("a"), lambda e: e)):
        np.testing.assert_allclose(at_a(scalar * prices / prices[::-1]).mean, 1, atol=1e-3)
    given = cq.Estimate(prices, pd.Series({"cost": 0.1, "qaly": 2.0}))
    assert (given["qaly"].mean, given["qaly"].std) == (20, 2)
    for result in (by_arm, by_arm("a")):
        with pytest.raises(ValueError, match="name their entries"):
            result * given


@pytest.mark.parametrize("wrap", [lambda series: series, lambda series: {"arms": series}])
def test_one_runs_series_is_read_by_name(wrap):
    def f(x):
        return wrap(pd.Series({"up": x, "down": -x + 1}).sort_values())

    means = cq.integrate(f, NORMAL, budget=16, vectorized=False, rng=0)
    means = means if "up" in means.names else means["arms"]
    assert (means["up"].mean, means["down"].mean) == pytest.approx((0, 1), abs=1e-3)


@pytest.mark.parametrize(
    "p",
    [
        pd.Series([7, 7, 7, 2]).value_counts(normalize=True),
        xr.DataArray([0.75, 0.25], {"k": [7, 2]}),
    ],
)
def test_chances_are_matched_to_labels_that_are_numbers(p):
    mean = cq.integrate(lambda x: x, cq.Categorical([2, 7], p), budget=8, rng=0).mean
    assert mean == pytest.approx(5.75)


def test_correlations_and_weights_of_other_libraries_are_matched():
    names = ["c", "a", "b"]
    matrix = np.array([[1, 0.5, 0], [0.5, 1, 0], [0, 0, 1]])
    for given in (xr.DataArray(matrix, {"i": names, "j": names}), pl.DataFrame(matrix, names)):
        copula = cq.Copula(dict.fromkeys("abc", UNIT), given)
        assert copula._correlation[0].tolist() == [1, 0, 0.5]
    table = xr.DataArray([1.0, 2.0], {"site": ["x", "y"]})
    with pytest.raises(ValueError, match="different orders"):
        cq.Samples({"depth": table}, weights=table[::-1])


def test_labels_may_have_numpys_string_dtype():
    arms = np.array(["a", "b", "b"], np.dtypes.StringDType())
    assert cq.Samples(arms).to_frame()["x0"].tolist() == ["a", "b"]


@pytest.mark.parametrize("gap", [pd.NA, {"a": pd.NA, "b": 1.0}])
def test_pandas_na_fails_only_its_run(gap):
    def f(x):
        return gap if x > 0.3 else {"a": x, "b": x} if isinstance(gap, dict) else x

    study = cq.Study(UNIT, rng=0)
    with pytest.raises(cq.RunError):
        study.run(f, budget=16, vectorized=False)
    assert (study.failed.x > 0.3).all()
    assert len(study.finished) == 16 - len(study.failed) > 0
