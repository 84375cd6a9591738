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


@pytest.mark.parametrize(
    "error", [H**0.4, H**0.15, H**0.4 + H, H**0.4 + H**2 / 5, H * np.log(H / 2)]
)
def test_a_slow_error_is_covered(error):
    low, high = cq.extrapolate(H, 1 + error).interval()
    assert 0.5 < low < 1 < high < 1.5


@pytest.mark.parametrize("power", [0.2, 0.3, 0.5])
@pytest.mark.parametrize("given", [True, False])
def test_the_trapezoid_rule_on_a_root(power, given):
    rules = [np.trapezoid(np.linspace(0, 1, round(1 / h) + 1) ** power, dx=h) for h in H]
    low, high = cq.extrapolate(H, rules, order=1 + power if given else None).interval()
    assert rules[-1] < low < 1 / (1 + power) < high


def test_only_the_sequences_that_creep_are_open():
    with pytest.warns(cq.ReliabilityWarning, match="power of log h"):
        found = cq.extrapolate(H, np.c_[1 / np.log(H), np.log(-np.log(H)), H])
    assert np.isinf(found.interval()).all(axis=0).tolist() == [True, True, False]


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


@pytest.mark.parametrize("scores", [False, True])
def test_a_coarse_ladder_gives_a_wide_interval(scores):
    t = np.linspace(0, 1, 4)
    values, x, score = gaussian_ladder(t)
    with pytest.warns(cq.ReliabilityWarning, match="too far apart"):
        found = cq.log_evidence(t, values, **({"draws": x, "score": score} if scores else {}))
    low, high = found.interval()
    assert -150 < low < -np.log(101) / 2 - 2 / 1.01 < high < 0


def test_a_ladder_drops_a_foreign_score():
    values, x, score = gaussian_ladder(T)
    with pytest.warns(cq.ReliabilityWarning, match="not used"):
        found = cq.log_evidence(T, values, draws=x, score=score / 3)
    assert found.interval() == cq.log_evidence(T, values).interval()


def test_a_ladder_with_the_same_seeds_at_every_temperature(rng):
    precision = 1 + 100 * T[:, None]
    draws = 200 * T[:, None] / precision + rng.normal(size=(40, 1, 64)) / np.sqrt(precision)
    found = [cq.log_evidence(T, -50 * (x - 2) ** 2) for x in draws]
    assert np.mean([each.std for each in found]) > 0.8 * np.std([each.mean for each in found])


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
