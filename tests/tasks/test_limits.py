"""`extrapolate` and `log_evidence`."""

import numpy as np
import pytest
from helpers import DATA, assert_right, needs_data

import condquad as cq
from benchmarks.problems import radiata

H = 0.5 ** np.arange(1, 6)
T = np.linspace(0, 1, 16) ** 5


@pytest.mark.parametrize("given", [True, False])
@pytest.mark.parametrize("order", [1, 1.37, 2])
def test_extrapolation_beats_a_richardson_step(order, given):
    values = 3 + H**order / (1 + H)
    richardson = values[-1] + (values[-1] - values[-2]) / (2**order - 1)
    estimate = cq.extrapolate(H[::-1] * 1e-6, values[::-1], order=order if given else None)
    low, high = estimate.interval()
    assert abs(estimate.mean - 3) <= abs(richardson - 3)
    assert values[-1] - 2 * (values[-2] - 3) < low < 3 < high < values[-2]


def test_extrapolation_with_noise_matches_least_squares():
    h = np.linspace(0.1, 1, 10)
    values = 1 + 2 * h + np.random.default_rng(0).normal(0, 0.01, 10)
    (_, intercept), cov = np.polyfit(h, values, 1, w=np.full(10, 100), cov="unscaled")
    estimate = cq.extrapolate(h, values, std=0.01, order=1)
    assert estimate.mean == pytest.approx(intercept, abs=0.01)
    assert 1 < estimate.std / np.sqrt(cov[1, 1]) < 4


def test_several_sequences_and_a_constant_one():
    assert_right(
        cq.extrapolate(H, np.column_stack([1 + H, np.full(5, 2.0)]), order=1), [1, 2], 1e-6
    )


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"h": -H}, "positive"),
        ({"h": H[1:]}, "shape"),
        ({"h": H * 0 + 1}, "distinct"),
        ({"order": 0}, "order is 0"),
        ({"std": -1}, "std must"),
    ],
)
def test_bad_sequences(change, message):
    with pytest.raises(ValueError, match=message):
        cq.extrapolate(**{"h": H, "estimates": H} | change)


def gaussian_ladder(t, size=64):
    """A standard normal prior, and one observation of 2 with variance 0.01."""
    precision = 1 + 100 * t[:, None]
    offsets = np.random.default_rng(0).normal(size=(len(t), size)) / np.sqrt(precision)
    x = 200 * t[:, None] / precision + offsets
    return -50 * (x - 2) ** 2, x, -precision * offsets


def test_log_evidence_of_a_gaussian():
    values, x, score = gaussian_ladder(T)
    truth = -np.log(101) / 2 - 2 / 1.01
    assert_right(cq.log_evidence(T[::-1], values[::-1]), truth, 0.3)
    assert_right(cq.log_evidence(T, values - 1e6, draws=x, score=score), truth - 1e6, 0.01)


def test_a_coarse_ladder_warns():
    t = np.linspace(0, 1, 4)
    with pytest.warns(cq.ReliabilityWarning, match="too far apart"):
        cq.log_evidence(t, gaussian_ladder(t)[0])


def test_bad_ladders():
    values, x, _ = gaussian_ladder(T)
    with pytest.raises(ValueError, match="both ends"):
        cq.log_evidence(T / 2, values)
    with pytest.raises(ValueError, match=r"\(T, N\)"):
        cq.log_evidence(T, values.T)
    with pytest.raises(TypeError, match="go together"):
        cq.log_evidence(T, values, draws=x)


@needs_data
@pytest.mark.parametrize(("column", "published"), [("x", -310.128286), ("z", -301.704602)])
def test_radiata_pine(column, published):
    pines = np.genfromtxt(DATA / "radiata" / "radiata.csv", delimiter=",", names=True)
    model = radiata.Regression(pines[column], pines["y"])
    values, draws, score = model.ladder(T, 64, np.random.default_rng(0))
    assert model.log_evidence() == pytest.approx(published, abs=1e-5)
    assert_right(cq.log_evidence(T, values, draws=draws, score=score), published, 0.08)
