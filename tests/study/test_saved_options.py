"""Which options a study file keeps."""

import pytest
from helpers import NORMAL, UNIT, tolerate_doubt, wave

import condquad as cq

pytestmark = tolerate_doubt


def notes(store, budget=16, **options):
    posterior = cq.parametric(wave, NORMAL, UNIT, budget=budget, store=store, rng=0, **options)
    return " ".join(note for note in posterior.diagnostics.notes if "study file" in note)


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


def test_accepted_options_stay_show_and_can_be_reset(tmp_path):
    store = tmp_path / "s.db"
    assert not notes(store, design="iid", kernel=cq.Matern(1.5))
    assert "design='iid', kernel=Matern(" in notes(store, design="auto")
    assert not notes(store, design="sobol", reset_options=True)
    assert "file: design='sobol'." in notes(store)


def test_a_resumed_nested_keeps_its_estimator(tmp_path):
    def mean(**options):
        return cq.nested(
            wave, NORMAL, UNIT, abs, budget=36, store=tmp_path / "s.db", **options
        ).mean

    first = mean(method="two-stage", theta_kernel=cq.Matern(1.5), rng=0)
    assert mean() == first
    assert mean(method="joint") != first
