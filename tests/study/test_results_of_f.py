"""What f is given, and what becomes of what it returns."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from helpers import NORMAL, UNIT, Counted, tolerate_doubt
from scipy import stats

import condquad as cq
from condquad._study.whole import countable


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


@pytest.mark.parametrize(("vectorized", "most"), [(False, 16), (True, 2)])
def test_an_f_that_returns_nothing_ends_quickly(vectorized, most):
    f = Counted(lambda x: None)
    with pytest.raises(cq.RunError, match=r"(?s)no result in any.*returned None"):
        cq.integrate(f, NORMAL, budget=500, design="sobol", vectorized=vectorized, skip_failed=True)
    assert len(f.calls) == most


def test_ctrl_c_keeps_results_whose_shape_awaits_confirmation():
    def square(x):
        if len(f.calls) > 1:
            raise KeyboardInterrupt
        return np.outer(x, np.ones(3))

    f = Counted(square)
    with pytest.raises(KeyboardInterrupt) as caught:
        cq.integrate(f, NORMAL, budget=16, chunk_size=3)
    assert len(caught.value.study.finished) == 3


def test_a_wrong_shape_on_an_executor_is_not_kept():
    study = cq.Study(NORMAL, design="sobol")
    with ThreadPoolExecutor(1) as pool, pytest.raises(ValueError, match="broadcast"):
        study.run(lambda x: x[:, None] + x, budget=256, executor=pool)
    assert not len(study.finished)


COUNT = stats.randint(0, 5)


@tolerate_doubt
@pytest.mark.parametrize(
    ("declared", "pick"),
    [
        (COUNT, lambda n: n),
        ({"u": UNIT, "n": COUNT}, lambda given: given["n"]),
        ([UNIT, COUNT], lambda given: given[1]),
        ([UNIT, COUNT], lambda given: [*given][1]),
    ],
)
def test_integer_inputs_count_and_index(declared, pick):
    def f(x, theta):
        return sum(range(1, pick(x) + 1)) + np.arange(5)[pick(theta)] + [0][pick(x) * 0]

    study = cq.Study(declared, declared, rng=0)
    study.run(f, budget=8, vectorized=False)
    runs = study.finished
    n, m = (pick(a.T if isinstance(a, np.ndarray) else a) for a in (runs.x, runs.theta))
    np.testing.assert_array_equal(runs.y, n * (n + 1) / 2 + m)


@pytest.mark.parametrize(
    "use",
    [
        lambda n: n**-1,
        lambda n: 10**n**400,
        lambda n: n // 0,
        lambda n: n.is_integer(),
        lambda n: (isinstance(n, float), n.dtype, f"{n} {n!r} {n:.2f}", hash(n)),
        lambda n: np.array([n, n]) ** -1,
        lambda n: np.exp(n) + n * np.ones(2, np.float32),
        lambda n: [1, 2] - n,
        lambda n: np.int64(2) ** -n,
        lambda n: pickle.loads(pickle.dumps(n)) / 2,
    ],
)
def test_whole_numbers_behave_as_float64(use):
    with np.errstate(all="ignore"):
        assert repr(use(countable(np.float64(3)))) == repr(use(np.float64(3)))


@pytest.mark.parametrize("use", [np.sum, np.exp, np.std, lambda x: x @ x, lambda x: x > 1])
def test_what_is_computed_from_a_vector_is_plain(use):
    x = np.array([0.5, 3.0])
    assert type(use(countable(x))) is type(use(x))
    np.testing.assert_array_equal(use(countable(x)), use(x))
