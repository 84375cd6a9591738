"""Which options a study file keeps."""

import pytest
from helpers import NORMAL, UNIT, assert_right, tolerate_doubt, wave, wave_mean

import condquad as cq

pytestmark = tolerate_doubt


def notes(store, budget=16, **options):
    posterior = cq.parametric(wave, NORMAL, UNIT, budget=budget, store=store, rng=0, **options)
    return " ".join(note for note in posterior.diagnostics.notes if "Options" in note)


@pytest.mark.parametrize(
    ("existing", "refused"),
    [
        (False, {"n_theta": 500}),
        (True, {"n_theta": 500}),
        (True, {"method": "two-stage"}),  # only the fit finds that the runs have no groups
        (True, {"method": "two-stage", "budget": 36}),
        (True, {"design": "iid", "tol": -1}),
    ],
)
def test_a_refused_option_is_not_saved(tmp_path, existing, refused):
    if existing:
        notes(tmp_path / "s.db")
    with pytest.raises(ValueError, match=r"budget|groups|tol"):
        notes(tmp_path / "s.db", **refused)
    assert not notes(tmp_path / "s.db")
    assert len(cq.Study(NORMAL, UNIT, store=tmp_path / "s.db").finished) == 16


def test_an_option_left_out_is_the_files_and_any_given_one_wins(tmp_path):
    store = tmp_path / "s.db"
    assert not notes(store, design="iid", kernel=cq.Matern(1.5), bounds=(-1, 1))
    assert "design='iid', kernel=Matern(" in notes(store)
    assert "file: bounds=[-1.0, 1.0]." in notes(store, design="auto", kernel=None)
    assert not notes(store, bounds=None)
    assert not notes(store)


def test_bounds_that_the_runs_break_cut_nothing(tmp_path):
    for options in ({"bounds": (-1, 0.1)}, {}):
        with pytest.warns(cq.ReliabilityWarning, match="leaves its bounds"):
            found = cq.parametric(
                wave, NORMAL, UNIT, budget=24, store=tmp_path / "s", rng=0, **options
            )
        assert_right(found(0.1), wave_mean(0.1), 1e-3)


def test_a_resumed_nested_keeps_its_estimator(tmp_path):
    def mean(**options):
        return cq.nested(
            wave, NORMAL, UNIT, abs, budget=36, store=tmp_path / "s.db", **options
        ).mean

    first = mean(method="two-stage", theta_kernel=cq.Matern(1.5), rng=0)
    assert mean() == first
    assert mean(method="joint") != first
