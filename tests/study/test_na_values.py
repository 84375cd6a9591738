"""A number that marks a failed run or a gap is no result."""

import numpy as np
import pytest
from helpers import NORMAL, UNIT, Counted, assert_right, tolerate_doubt
from hypothesis import given
from hypothesis import strategies as st

import condquad as cq
from condquad._arrays.layout import Layout
from condquad._arrays.na_values import NaValues

pytestmark = tolerate_doubt
BOTH_REMEDIES = r"is -999 \d+ times.*na_values=\[-999\].*na_values=\(\)"


def solver(mark):
    return lambda x: np.where(x > 0.85, mark, np.sin(x))


def is_refused(y):
    y = np.reshape(y, (len(y), -1))
    try:
        NaValues().check(y, Layout.unnamed("y", y.shape[1]), "y")
    except ValueError:
        return True
    return False


def test_a_study_stops_at_the_first_batch_and_either_remedy_keeps_its_runs(tmp_path):
    f = Counted(solver(-999))

    def call(**options):
        return cq.integrate(f, UNIT, budget=100, store=tmp_path / "s.db", same_f=True, **options)

    with pytest.raises(ValueError, match=BOTH_REMEDIES) as caught:
        call(rng=0)
    assert f.runs - 1 == len(caught.value.study.finished) < 60
    with pytest.raises(ValueError, match=BOTH_REMEDIES):
        cq.load(tmp_path / "s.db")
    with pytest.raises(cq.RunError, match="-999, one of na_values"):
        call(na_values=-999)
    assert f.runs == 100
    assert cq.load(tmp_path / "s.db")().mean == pytest.approx(1 - np.cos(1), abs=1e-3)


def test_a_declaration_can_be_undone():
    study = cq.Study(UNIT, rng=0)
    batch = study.ask(32)
    study.tell(batch.ids, y := solver(-999)(batch.x))
    study.fit(na_values=[-999], skip_failed=True)
    assert len(study.failed) == np.count_nonzero(y == -999) > 0
    assert_right(study.fit(na_values=())(), 1 - np.cos(0.85) - 0.15 * 999, 50)
    np.testing.assert_array_equal(study.finished.y, y)


def test_a_declared_mark_is_as_nan_also_in_single_precision():
    def f(mark):
        return lambda x: solver(mark)(x).astype(np.float32)

    options = {"budget": 32, "skip_failed": True, "rng": 0}
    marked = cq.integrate(f(1e20), UNIT, na_values=[1e20], **options)
    assert marked.mean == cq.integrate(f(np.nan), UNIT, **options).mean


@pytest.mark.parametrize(
    "call",
    [
        lambda y, **more: cq.fit(y, **more),
        lambda y, **more: cq.reweight(y, lambda shift: 0 * y, UNIT, **more),
        lambda y, **more: cq.acceptability({"old": 0 * y, "new": y}, **more),
        lambda y, **more: cq.evppi_from_runs(y, np.arange(64.0) % 7, of=0, **more),
        lambda y, **more: cq.Rule(UNIT, n=64, rng=0).apply(y, **more),
    ],
)
def test_tables_are_screened_too(call, rng):
    y = solver(-999)(rng.uniform(size=64))
    with pytest.raises(ValueError, match=r"is -999 \d+ times.*na_values=\(\)"):
        call(y)
    with pytest.raises(ValueError, match=r"failed run|finite value"):
        call(y, na_values=[-999])
    assert call(y, na_values=()) is not None


def test_gaps_among_observations_are_named_before_any_run():
    times = np.linspace(0.1, 1, 12)
    f = Counted(lambda x: np.outer(x, times))
    observed = np.where(np.arange(12) % 5 == 0, -999, 0.3 * times)
    with pytest.raises(ValueError, match=BOTH_REMEDIES):
        cq.calibrate(f, NORMAL, observed=observed, noise=0.01, budget=10)
    assert not f.runs
    fit = cq.calibrate(f, NORMAL, observed=observed, noise=0.01, budget=10, na_values=-999, rng=0)
    assert fit.sample(500, rng=0).mean() == pytest.approx(0.3, abs=0.002)


@given(st.integers(0, 10**6), st.sampled_from([1e-9, 1, 1e7]))
def test_marks_are_found_and_ordinary_repeats_are_not(seed, unit):
    rng = np.random.default_rng(seed)
    y = rng.uniform(1, 2, 40)
    rows = np.arange(40)
    curves = rng.uniform(1, 2, (40, 30))
    curves[[3, 17], [5, 22]] = 1e10
    marked = [
        np.where(rows < 2, 1e10, y),
        np.select([rows < 3, rows > 36], [-999, -9999], y),
        np.where(rows < 4, 1e6, np.round(10 * y + rows % 3)),
        np.c_[5000 * y, np.where(rows < 2, -999, y)],
        curves,
    ]
    ordinary = [
        np.clip(y, 1.3, 1.7),
        np.where(rows < 9, 0, 1000 + y),
        np.where(y > 1.5, 1e10, 3.0),
        np.where(rows < 1, 1e10, y),
        np.c_[y, np.full(40, 1e6), np.where(y > 1.5, 1e4, 0)],
    ]
    assert all(is_refused(unit * each) for each in marked)
    assert not any(is_refused(unit * each) for each in ordinary)


@pytest.mark.parametrize("given", ["-999", ["NA"], {"y": -999}])
def test_anything_but_numbers_is_refused_before_any_run(given):
    with pytest.raises(TypeError, match="na_values is"):
        cq.integrate(lambda x: 1 / 0, UNIT, budget=8, na_values=given)
