"""What f is given, and what becomes of what it returns."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from helpers import NORMAL, UNIT, Counted, tolerate_doubt
from scipy import stats

import condquad as cq


def each(x, bad, good=lambda value: value):
    return [bad if value > 15 / 16 else good(value) for value in x]


@pytest.mark.parametrize("bad", [None, "error"])
@pytest.mark.parametrize(
    ("f", "vectorized"),
    [
        (lambda x, bad: each([x], bad)[0], False),
        (lambda x, bad: each([x], bad, lambda v: {"a": v, "b": v})[0], False),
        (lambda x, bad: {"a": x, "b": each([x], bad)[0]}, False),
        (lambda x, bad: [x, *each([x], bad)], False),
        (each, True),
        (lambda x, bad: np.array(each(x, bad)), True),
        (lambda x, bad: each(x, bad, lambda v: [v, v]), True),
        (lambda x, bad: {"a": x, "b": each(x, bad)}, True),
        (lambda x, bad: pd.DataFrame({"a": x, "b": pd.Series(each(x, bad), dtype=object)}), True),
    ],
)
def test_none_or_text_fails_one_run(f, vectorized, bad):
    with pytest.raises(cq.RunError) as caught:
        cq.integrate(lambda x: f(x, bad), UNIT, budget=16, vectorized=vectorized, rng=0)
    finished, failed = caught.value.finished, caught.value.failed
    assert set(failed.messages) == {f"f returned {bad!r}"}
    assert len(finished) + len(failed) == 16
    assert finished.x.max() < 15 / 16 < failed.x.min()
    y = finished.y["b"] if isinstance(finished.y, dict) else finished.y
    np.testing.assert_array_equal(y.reshape(len(y), -1)[:, 0], finished.x)


@pytest.mark.parametrize("vectorized", [False, True])
@pytest.mark.parametrize(
    ("f", "why"),
    [
        (lambda x: None, "returned None"),
        (lambda x: x * np.nan, "the result is nan"),
        (lambda x: x.no_such_thing, r"AttributeError.*line \d+.*x.no_such_thing"),
    ],
)
def test_a_broken_f_stops_early_and_says_why(f, why, vectorized):
    f = Counted(f)
    with pytest.raises(cq.RunError, match=f"(?s)all of its first 16.*{why}") as caught:
        cq.integrate(f, NORMAL, budget=500, design="sobol", vectorized=vectorized, skip_failed=True)
    assert f.runs <= 36
    assert not isinstance(caught.value, ValueError)


@pytest.mark.parametrize("budget", [32, 600])
@pytest.mark.parametrize("failure", ["raise", "poison", "ragged"])
def test_one_bad_run_takes_no_other_with_it(budget, failure):
    limit = 1 - 4 / budget

    def f(x):
        if failure == "raise" and x.max() > limit:
            raise RuntimeError("diverged")
        if failure == "ragged":
            return [[value] * (2 if value <= limit else 3) for value in x]
        return x + (np.nan if x.max() > limit else 0)

    with pytest.raises(cq.RunError) as caught:
        cq.Study(UNIT, design="iid", rng=0).run(f, budget=budget)
    finished, failed = caught.value.finished, caught.value.failed
    assert finished.x.max() <= limit < failed.x.min()
    assert len(finished) + len(failed) == budget - 1


@pytest.mark.parametrize("odd", [{0}, {0, 1, 2}, {5}, {0, 2, 3}])
def test_the_outputs_are_those_of_most_runs(odd):
    def curve(x):
        return {"path": x * np.ones(2)} if len(f.calls) - 1 in odd else {"path": x * np.ones(3)}

    f = Counted(curve)
    with pytest.raises(cq.RunError, match=r"most runs give 'path' of shape \(3,\)") as caught:
        cq.integrate(f, NORMAL, budget=16, vectorized=False, rng=0)
    finished = caught.value.finished
    assert (set(caught.value.failed.ids), len(f.calls)) == (odd, 16)
    np.testing.assert_array_equal(finished.y["path"], np.outer(finished.x, np.ones(3)))


def test_ctrl_c_keeps_a_chunk_that_awaits_its_check():
    def norm(x, theta):
        if len(f.calls) == 2:
            raise KeyboardInterrupt
        return theta * np.linalg.norm(x)

    f = Counted(norm)
    with pytest.raises(KeyboardInterrupt) as caught:
        cq.parametric(f, [NORMAL] * 2, UNIT, budget=32, rng=0)
    study = caught.value.study
    assert len(study.finished) == 6
    with pytest.raises(ValueError, match="mixes its runs"):
        study.run(f, budget=32)
    assert not len(study.finished)


def test_a_wrong_shape_on_an_executor_is_not_kept():
    study = cq.Study(NORMAL, design="sobol")
    with ThreadPoolExecutor(1) as pool, pytest.raises(ValueError, match="broadcast"):
        study.run(lambda x: x[:, None] + x, budget=256, executor=pool)
    assert not len(study.finished)


COUNT, PRICES = stats.randint(0, 5), np.array([3.0, 5, 9, 20, 21])


@tolerate_doubt
@pytest.mark.parametrize(
    ("declared", "pick"),
    [
        (COUNT, lambda n: n),
        ({"u": UNIT, "n": COUNT}, lambda given: given["n"]),
        ([COUNT, COUNT], lambda given: given[..., 1]),
        (cq.Samples({"n": np.arange(5), "u": np.ones(5)}), lambda given: given["n"]),
        ({"u": UNIT, "n": 3}, lambda given: given["n"]),
        (stats.rv_discrete(values=([0, 4], [0.5, 0.5])), lambda n: n),
    ],
)
@pytest.mark.parametrize("vectorized", [False, True])
def test_counts_are_integers(declared, pick, vectorized):
    def f(x, theta):
        assert pick(x).dtype == pick(theta).dtype == np.int64
        return PRICES[pick(x)] + PRICES[pick(theta)]

    study = cq.Study(declared, declared, rng=0)
    study.run(f, budget=8, vectorized=vectorized)
    runs = study.finished
    np.testing.assert_array_equal(runs.y, f(runs.x, runs.theta))


@pytest.mark.parametrize(
    ("declared", "kind"),
    [
        ([UNIT, COUNT], np.float64),
        (stats.poisson(3, loc=0.5), np.float64),
        (stats.rv_discrete(values=([0, 1, 2.5], [0.4, 0.5999, 0.0001])), np.float64),
        (stats.zipf(3), np.int64),
        (cq.Transform(lambda k: 2 * k, COUNT), np.int64),
        (cq.Transform(lambda k: k / 1, COUNT), np.float64),
        (cq.Copula([COUNT, COUNT], 0.5), np.int64),
        (lambda theta: stats.poisson(1 + theta), np.int64),
    ],
)
def test_which_inputs_are_integers(declared, kind):
    assert cq.Study(declared, UNIT, rng=0).ask(4).x.dtype == kind


def test_large_draws_come_in_chunks_that_fit_in_memory():
    sizes = []

    def f(z):
        sizes.append(len(z))
        if len(sizes) == 3:
            raise KeyboardInterrupt
        return z[:, 0]

    with pytest.raises(KeyboardInterrupt):
        cq.integrate(f, cq.Draws(100_000), budget=5000, design="sobol")
    assert 4 < max(sizes) <= 2**22 // 100_000
