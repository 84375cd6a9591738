"""Arrays, curves and dicts as outputs; bounds, tolerances and tables."""

import shutil
import sqlite3
import tracemalloc
from contextlib import closing

import numpy as np
import pytest
import sample_studies
from helpers import NORMAL, ROOT, THETAS, UNIT, Counted, assert_right, tolerate_doubt
from scipy import stats

import condquad as cq

TIMES, GRID = np.linspace(0, 2, 50), np.arange(1.0, 7).reshape(2, 3)


def model(x, theta):
    curve = np.cos(np.outer(x, TIMES) + theta[:, None])
    return {"cost": x**2 + theta, "curve": curve, "grid": np.multiply.outer(x + theta, GRID)}


def curve_mean(theta):
    return np.multiply.outer(np.cos(theta), np.exp(-(TIMES**2) / 2))


@pytest.fixture(scope="module")
def posterior():
    return cq.parametric(model, NORMAL, UNIT, budget=64, rng=0)


def test_each_entry_has_its_shape_and_its_value(posterior):
    assert posterior["curve"]._fit.terms.bases
    truths = {
        "cost": 1 + THETAS,
        "curve": curve_mean(THETAS),
        "grid": np.multiply.outer(THETAS, GRID),
    }
    for name, truth in truths.items():
        alone, picked = posterior[name](THETAS), posterior(THETAS)[name]
        assert_right(alone, truth, 3e-3)
        np.testing.assert_allclose([alone.mean, alone.std], [picked.mean, picked.std], atol=1e-9)
    assert list(posterior["cost"].diagnostics.outputs) == ["cost"]
    with pytest.raises(KeyError, match="'curve' of shape"):
        posterior["cruve"]


def test_the_std_the_covariance_and_the_draws_of_a_curve_agree(posterior):
    curve, theta = posterior["curve"], [0.2, 0.7]
    cov = curve.cov(theta).reshape(100, 100)
    np.testing.assert_allclose(np.diag(cov) ** 0.5, curve(theta).std.ravel(), rtol=0.2)
    draws = curve.sample(theta, 20_000, rng=0).reshape(-1, 100)
    np.testing.assert_allclose(np.cov(draws.T), cov, atol=0.15 * cov.max())


@pytest.mark.slow
def test_summaries_keep_the_shape(posterior):
    assert_right(posterior["curve"].expect(), np.sin(1) * np.exp(-(TIMES**2) / 2), 2e-3)
    assert_right(posterior["grid"].quantile([0.25, 0.5]), np.array([GRID / 4, GRID / 2]), 5e-3)
    assert_right(posterior["grid"].expect(lambda i: i[:, 1, 2]), 3.0, 1e-3)


def test_a_table_labels_every_entry(posterior):
    estimate = posterior([0.2, 0.7])
    table = estimate.to_frame(0.5)
    assert list(table) == ["theta", "output", "index_0", "index_1", "mean", "std", "low", "high"]
    (row,) = table.query("theta == 0.7 and index_0 == 1 and index_1 == 2").itertuples()
    assert (row.output, row.mean) == ("grid", pytest.approx(4.2))
    assert row.low == estimate["grid"].interval(0.5)[0][1, 1, 2]
    assert estimate["curve"][1].to_frame().iloc[3, :2].tolist() == [0.7, 3]
    assert estimate["cost"][0].to_frame().iloc[0, :2].tolist() == [0.2, "cost"]
    assert len(str(estimate).splitlines()) == 13
    assert "114 rows" in str(estimate)


def test_a_column_beside_a_curve_is_not_spoiled():
    def f(x, t):
        return np.column_stack([t * np.exp(0.3 * x), x[:, None] + TIMES / 5 > t[:, None]])

    found = cq.parametric(f, NORMAL, UNIT, budget=48, design="sobol", rng=0)(THETAS)
    np.testing.assert_allclose(found.mean[:, 0], THETAS * np.exp(0.045), atol=1e-3)


def test_curves_in_other_units_get_bases_of_their_own(rng):
    x = rng.normal(size=24)
    y = np.stack([1e9 * np.cos(np.outer(x, TIMES)), 1e-9 * np.exp(np.outer(x, TIMES) / 4)], axis=-1)
    found = cq.fit(y, x=x, x_dist=NORMAL)()
    np.testing.assert_allclose(found.mean[:, 1], 1e-9 * np.exp(TIMES**2 / 32), rtol=1e-3)


def test_what_the_basis_leaves_out_is_in_the_interval(rng):
    """A wave has more modes than the basis has terms, and the last could pass for noise."""
    modes, theta = np.arange(1, 101), np.linspace(0, 1, 400)
    shapes = np.cos(np.outer(modes, np.linspace(0, np.pi, 1100))) / modes[:, None] ** 2

    def wave(theta):
        return np.cos(np.pi * np.outer(theta, modes)) @ shapes

    found = cq.fit(wave(theta), theta=theta)(at := rng.random(20))
    error = np.abs(found.mean - wave(at))
    assert np.mean(error < 2 * found.std) > 0.9
    assert np.median(found.std) < 5 * np.median(error)


def test_a_kink_that_moves_along_a_curve_is_resolved():
    def peak(theta):
        return np.exp(-10 * np.abs(np.linspace(0, 1, 200) - theta[:, None]))

    found = cq.fit(peak(theta := np.linspace(0, 1, 256)), theta=theta)(THETAS)
    error = np.abs(found.mean - peak(THETAS))
    assert np.sqrt(np.mean(error**2)) < 2e-3
    assert np.mean(error < 2 * found.std) > 0.9


@pytest.mark.slow
def test_the_largest_field_takes_modest_memory(rng):
    theta, field = rng.random(12), np.add.outer(np.arange(1.0, 401), np.arange(250))
    tracemalloc.start()
    posterior = cq.fit(np.multiply.outer(theta, field), theta=theta)
    found, draws = posterior(0.5), posterior.sample(0.5, 2)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    np.testing.assert_allclose([found.mean, *draws], [field / 2] * 3, rtol=1e-6)
    assert peak < 500e6
    with pytest.raises(ValueError, match="limit is 100,000"):
        cq.fit({"a": np.zeros((4, 100_001))})


def test_a_changed_shape_loses_no_run():
    calls = []

    def f(x):
        calls.append(x)
        return {"a": x * (GRID if len(calls) < 12 else GRID.T)}

    with pytest.raises(cq.RunError, match=r"\(3, 2\), and most runs .*\(2, 3\)") as caught:
        cq.integrate(f, NORMAL, budget=16, vectorized=False)
    assert caught.value.study.finished.y["a"].shape == (11, 2, 3)


def test_other_calls_take_arrays_or_refuse_them():
    def f(x, theta=0.0):
        return np.multiply.outer(x + theta, GRID)

    assert_right(cq.nested(f, NORMAL, UNIT, lambda i: i[:, 1, 2], budget=16, rng=0), 3.0, 1e-3)
    with pytest.raises(ValueError, match="one number for each option"):
        cq.evppi(f, NORMAL, of=0, budget=16)
    assert cq.sobol_indices(f, NORMAL, budget=16).total_order.mean.shape == (*GRID.shape, 1)


def test_everything_stays_inside_bounds(rng):
    theta = rng.random(60)
    y = np.clip(2 * theta - 1 + 0.1 * rng.normal(size=60), 0, None) + 2

    def lowest(**bounds):
        found = cq.fit({"p": y}, theta=theta, **bounds)["p"]
        ends = found(THETAS).interval()[0], found.quantile(0.02).interval()[0]
        return [np.min(each) for each in (*ends, found.sample(THETAS, 50, rng=0))]

    assert max(lowest()) < 2 == min(lowest(bounds={"p": (2, None)}))
    with pytest.warns(cq.ReliabilityWarning, match="leaves its bounds"):
        cq.fit(y, theta=theta, bounds=(None, 2.5))


@pytest.mark.parametrize(
    ("option", "message", "most"),
    [
        ({"bounds": (1, 0)}, "low below high", 0),
        ({"bounds": {"cost": 3}}, r"bounds\['cost'\]", 0),
        ({"rtol": {"cost": -1}}, r"rtol\['cost'\]", 0),
        ({"bounds": {"cots": (0, 1)}}, "bounds names 'cots'", 10),
        ({"tol": {"cots": 1}}, "tol names 'cots'", 10),
    ],
)
def test_bad_options_are_refused_early(option, message, most):
    with pytest.raises(ValueError, match=message):
        cq.parametric(f := Counted(model), NORMAL, UNIT, budget=64, **option)
    assert f.runs <= most


@tolerate_doubt
@pytest.mark.parametrize(
    ("option", "reached"),
    [
        ({"tol": {"large": 1e4}}, True),
        ({"rtol": {"large": 0.01, "fixed": 1e-9}}, True),
        ({"tol": {"large": 1e-9}}, False),
        ({"rtol": 0.01}, False),
        ({"rtol": 0.01, "tol": 2}, True),
    ],
)
def test_tolerances_go_by_output_and_a_constant_blocks_none(option, reached):
    def f(x):
        return {"large": 1e6 * np.cos(x), "rough": np.sin(1e4 * x), "fixed": 0 * x}

    found = cq.integrate(f, NORMAL, budget=40, design="sobol", rng=0, **option).diagnostics
    assert (found.tol_reached, found.runs) == (reached, 32 if reached else 39)


def test_plots_show_a_fan_and_bars(posterior, pyplot):
    lines = posterior["curve"].plot().lines
    assert len(lines) == 5
    np.testing.assert_allclose(lines[2].get_ydata(), curve_mean(0.5), atol=0.02)
    policy = cq.Categorical(["a", "b"])
    ax = cq.parametric(lambda x, t: x + (t == "b"), NORMAL, policy, budget=24, rng=0).plot()
    assert [tick.get_text() for tick in ax.get_xticklabels()] == ["a", "b"]
    np.testing.assert_allclose(ax.containers[0][0].get_ydata().astype(float), [0, 1], atol=0.01)


def version(path):
    with closing(sqlite3.connect(path)) as database:
        return database.execute("PRAGMA user_version").fetchone()[0]


def test_format_1_moves_up_only_when_it_is_written(tmp_path):
    sample = ROOT / "tests" / "samples" / "study-1-outputs.db"
    shutil.copy(sample, path := tmp_path / "old.db")
    with pytest.raises(cq.StoreError, match="different problem"):
        cq.Study(stats.norm(1), UNIT, store=path)
    with cq.Study(NORMAL, UNIT, store=path) as study:
        study._store._db.execute("PRAGMA query_only = 1")  # a file mode would not hold back root
        study._store.writable, before = False, study.finished.y
        assert study.fit().diagnostics.runs == 49
    assert path.read_bytes() == sample.read_bytes()
    cq.Study(NORMAL, UNIT, store=path, bounds={"wave": (-1, 1)}).close()
    assert version(path) == 4
    np.testing.assert_equal(cq.Study(NORMAL, UNIT, store=path).finished.y, before)


def test_format_2_opens_whole(tmp_path):
    path = shutil.copy(ROOT / "tests" / "samples" / "study-2-shapes.db", tmp_path)
    f, x_dist, theta_dist, _ = sample_studies.SHAPES
    study = cq.Study(x_dist, theta_dist, store=path)
    runs = study.finished
    assert (version(path), len(runs)) == (2, 32)
    found = study.fit()
    for name, values in f(runs.x, runs.theta).items():
        np.testing.assert_allclose(runs.y[name], values)
    assert_right(found["path"]("fast"), 1 / (1 + 2 * np.linspace(0, 1, 30)) ** 2, 0.02)
    assert "bounds={'path': [0.0, 1.0]}" in found.diagnostics.notes[0]
