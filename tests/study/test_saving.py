"""A result reopens from its study file alone."""

import json
import pickle
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing

import numpy as np
import pytest
import sample_studies
from helpers import NORMAL, ROOT, UNIT, tolerate_doubt, wave
from scipy import stats

import condquad as cq
from condquad._emulators.candidates import FitCache
from condquad._study import schema
from condquad._study.store import Store

THETAS = [0.2, 0.7]
INPUTS = {"rate": stats.gamma(2), "kind": cq.Categorical(["a", "b"]), "k": 3}


def decay(x, theta):
    return {"left": np.exp(-x["rate"] * theta / x["k"]), "shift": theta + (x["kind"] == "b")}


@pytest.fixture(scope="module")
def posterior():
    return cq.parametric(decay, INPUTS, UNIT, budget=32, bounds={"left": (0, 1)}, rng=0)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "saved.db"


def forbid_search(monkeypatch):
    recall = FitCache.recall

    def only_stored(cache, name, search):
        return recall(cache, name, None if name else search)  # an interpolant in θ has no name

    monkeypatch.setattr(FitCache, "recall", only_stored)


def assert_same(first, second):
    np.testing.assert_array_equal(first.mean, second.mean)
    np.testing.assert_array_equal(first.interval(), second.interval())


def change(path, *statements):
    with closing(sqlite3.connect(path)) as db, db:
        schema.prepare(db)
        for statement in statements:
            db.execute(*statement) if isinstance(statement, tuple) else db.execute(statement)


def test_it_gives_the_same_answers_with_no_search(posterior, path, monkeypatch):
    posterior.save(path)
    before = path.read_bytes()
    forbid_search(monkeypatch)
    again = cq.load(path)
    assert_same(again(THETAS), posterior(THETAS))
    assert str(again.diagnostics) == str(posterior.diagnostics)
    assert (again["left"](0.7) - posterior["left"](0.7)).std < 1e-6 * again["left"](0.7).std
    assert path.read_bytes() == before


@pytest.mark.slow
def test_entries_and_other_distributions_are_kept(posterior, path):
    inputs = INPUTS | {"rate": stats.gamma(2.2)}
    other = posterior.under(inputs, theta_dist=stats.uniform(0, 0.5))["left"]
    pickle.loads(pickle.dumps(other._origin)).save(path, other.diagnostics)
    cq.load(path).save(path)
    assert_same(cq.load(path).expect(), other.expect())
    with pytest.raises(TypeError, match="pass that x_dist to under after load"):
        posterior.under(lambda theta: inputs).save(path)


def test_it_imports_nothing_that_only_runs_or_figures_need():
    script = "import sys, condquad; condquad.load; print(*sys.modules)"
    done = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, check=True
    )
    loaded = set(done.stdout.split())
    assert "condquad._tasks.load" in loaded
    assert not loaded & {"pandas", "matplotlib", "psutil", "condquad._study.study"}


def test_a_function_must_be_passed_again(path):
    def x_dist(theta):
        return stats.norm(theta)

    first = cq.parametric(lambda x, t: x**2, x_dist, UNIT, budget=16, store=path, rng=0)
    with pytest.raises(cq.StoreError, match=r"cq.load\(path, x_dist=...\)"):
        cq.load(path)
    with pytest.raises(cq.StoreError, match="x_dist differs"):
        cq.load(path, x_dist=NORMAL)
    with pytest.raises(TypeError, match="family of distributions"):
        cq.load(path, x_dist=stats.norm)
    assert_same(cq.load(path, x_dist=x_dist)(THETAS), first(THETAS))


def test_it_is_saved_as_it_was_and_replaces_no_other_runs(posterior, path):
    def f(x, theta):
        return x**2 * theta

    with cq.Study(NORMAL, UNIT, rng=0) as study:
        early = study.run(f, budget=16)
        late = study.run(f, budget=20)
    early.save(path)
    assert cq.load(path).diagnostics.runs == 16
    late.save(path)
    before = path.read_bytes()
    for other in (early, posterior):
        with pytest.raises(cq.StoreError, match="other finished run"):
            other.save(path)
    assert path.read_bytes() == before
    assert cq.parametric(f, NORMAL, UNIT, budget=24, store=path).diagnostics.runs == 24
    assert cq.load(path).diagnostics.runs == 24


def test_an_interrupted_save_leaves_no_file(posterior, path, monkeypatch):
    def interrupt(rows):
        raise KeyboardInterrupt

    monkeypatch.setattr("condquad._study.store._pack", interrupt)
    with pytest.raises(KeyboardInterrupt):
        posterior.save(path)
    assert not path.exists()


def _distributions(x):
    text = json.dumps({"x": x, "theta": None})
    return schema.SET, ("distributions", text)


@pytest.mark.parametrize(
    "statements",
    [
        [_distributions({"kind": "scipy", "name": "describe", "parameters": {"a": [1, 2]}})],
        [_distributions({"kind": "Program", "command": "true"})],
        ["UPDATE settings SET value = '{' WHERE key = 'options'"],
        [(schema.SET, ("options", "{"))],
        [(schema.SET, ("y", "[]"))],
        ["UPDATE runs SET y = zeroblob(16) WHERE id = 3"],
        ["UPDATE runs SET x = 'text' WHERE id = 3"],
        ["ALTER TABLE settings RENAME TO old", "CREATE VIEW settings AS SELECT * FROM old"],
    ],
)
def test_a_damaged_file_is_refused(posterior, path, statements):
    posterior.save(path)
    change(path, *statements)
    with pytest.raises(cq.StoreError, match="damaged"):
        cq.load(path)


def test_a_later_release_fits_again(path, monkeypatch):
    first = cq.parametric(wave, NORMAL, UNIT, budget=32, rng=0)
    first.save(path)
    with closing(Store(path)) as store:
        store.set("fit", store.get("fit") | {"choices": 1})
    monkeypatch.setattr(FitCache, "VERSION", FitCache.VERSION + 1)
    assert abs(cq.load(path)(0.5).mean - first(0.5).mean) < first(0.5).std


def test_earlier_formats_need_their_distributions(path):
    samples = ROOT / "tests" / "samples"
    shutil.copy(samples / "study-1-named.db", path)
    before = path.read_bytes()
    with pytest.raises(cq.StoreError, match="formats 1 and 2"):
        cq.load(path)
    _, x_dist, theta_dist, _ = sample_studies.PROBLEMS["named"]
    found = cq.load(path, x_dist=x_dist, theta_dist=theta_dist)(sample_studies.THETAS)
    released = json.loads((samples / "study-1-answers.json").read_text())["named"]
    assert (abs(found.mean - released["mean"]) < 3 * (found.std + released["std"])).all()
    assert path.read_bytes() == before


@pytest.mark.slow
@pytest.mark.parametrize("version", [3, 4])
def test_the_samples_of_later_formats_open_alone(version):
    found = cq.load(ROOT / "tests" / "samples" / f"study-{version}-mixed.db")(0.5)
    assert abs(found.mean - (1.5 + 49.5 / 50 + 0.1 + 0.001)) < 3 * found.std


@tolerate_doubt
def test_what_failed_runs_said_is_not_saved(path):
    def f(x, theta):
        if x > 1:
            raise OSError("no licence for /home/ada/case")
        return x * theta

    options = {"vectorized": False, "skip_failed": True, "store": path, "rng": 0}
    posterior = cq.parametric(f, NORMAL, UNIT, budget=16, **options)
    assert b"/home/ada" in path.read_bytes()
    posterior.save(path)
    assert b"/home/ada" not in path.read_bytes()
    assert_same(cq.load(path)(0.5), posterior(0.5))


@tolerate_doubt
def test_no_call_drops_the_observations_of_a_saved_calibration(path):
    options = {"noise": 0.05, "budget": 12, "store": path, "rng": 0}
    cq.calibrate(np.exp, NORMAL, observed=2.0, **options).save(path)
    cq.integrate(np.exp, NORMAL, budget=12, store=path)
    other = cq.calibrate(np.exp, NORMAL, observed=0.5, **options)
    with cq.Study(NORMAL, store=path) as study:
        results = study.fit(), other
    for result in results:
        with pytest.raises(cq.StoreError, match="observations of another calibration"):
            result.save(path)
    assert cq.load(path).sample(500, rng=0).mean() == pytest.approx(np.log(2), abs=0.02)


def test_reweighting_is_refused(path):
    x = np.random.default_rng(0).normal(size=2000)
    with pytest.raises(TypeError, match="log_weights"):
        cq.reweight(x, lambda shift: shift * x, stats.uniform(0, 0.3)).save(path)
    assert not path.exists()


@pytest.mark.slow
def test_a_calibration_reopens(path, monkeypatch):
    def f(x):
        return {"a": np.exp(x), "b": x}

    observed = {"a": 2.0, "b": np.nan}
    fit = cq.calibrate(f, NORMAL, observed=observed, noise=0.05, budget=16, rng=0)
    fit.save(path)
    later = cq.parametric(lambda x, t: x * t, fit.x_dist, UNIT, budget=16, rng=0)
    later.save(path.with_name("later.db"))
    forbid_search(monkeypatch)
    again = cq.load(path)
    assert_same(again.log_evidence, fit.log_evidence)
    np.testing.assert_array_equal(again.sample(5, rng=0), fit.sample(5, rng=0))
    assert_same(cq.load(path.with_name("later.db"))(0.5), later(0.5))


@pytest.mark.slow
def test_a_calibration_reopens_with_its_log_likelihood_or_without(path):
    def same(y, x):
        return y

    fit = cq.calibrate(lambda x: -(x**2), NORMAL, log_likelihood=same, budget=16, rng=0)
    fit.save(path)
    assert_same(cq.load(path).log_evidence, fit.log_evidence)
    assert_same(cq.load(path, log_likelihood=same).log_evidence, fit.log_evidence)


@pytest.mark.parametrize("known", ["everything", "theta", "x", "std"])
def test_a_fitted_table_reopens(path, known, monkeypatch):
    rng = np.random.default_rng(0)
    x = {"a": rng.normal(size=40), "b": rng.uniform(size=40)}
    theta = {"t": rng.uniform(size=40)}
    given = {"x": x, "x_dist": {"b": UNIT, "a": NORMAL}} if known != "theta" else {}
    given |= {"theta": theta} if known != "x" else {}
    given |= {"theta_dist": {"t": UNIT}} if known == "everything" else {}
    y = x["a"] ** 2 + x["b"] + (known != "x") * theta["t"]
    if known == "std":
        given["std"] = rng.uniform(0.01, 0.1, 40)
        y += rng.normal(0, given["std"])
    first = cq.fit(y, **given)
    first.save(path)
    forbid_search(monkeypatch)
    again = cq.load(path)
    ask = cq.Posterior.__call__ if known == "x" else cq.Posterior.expect
    assert_same(ask(again), ask(first))
    assert str(again.diagnostics) == str(first.diagnostics)
    with pytest.raises(cq.StoreError, match="holds a table"):
        cq.Study(NORMAL, store=path)


@pytest.mark.slow
def test_the_store_of_a_calibration_gives_it_again(path):
    fit = cq.calibrate(np.exp, NORMAL, observed=2.0, noise=0.05, budget=16, store=path, rng=0)
    assert_same(cq.load(path).log_evidence, fit.log_evidence)
