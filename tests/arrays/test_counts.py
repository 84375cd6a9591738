"""Whole-number inputs serve as integers, and their arithmetic never wraps round."""

import math
import pickle

import numpy as np
import pandas as pd
import pytest
from helpers import UNIT, tolerate_doubt
from scipy import stats

import condquad as cq
from condquad._arrays.counts import as_counts

MILLIONS = [3, 2_500_000, 3_000_000]
GROWING = [
    lambda n: n**3,
    lambda n: n * n * n,
    lambda n: 2 ** (n % 70 + 10),
    lambda n: 1 << (n % 70 + 10),
    lambda n: (-n // 2) ** 5 + 1,
    lambda n: abs(1 - n) * 10**7 * 10**7,
    lambda n: n * (n + 1) * (2 * n + 1) // 6,
]


@pytest.mark.parametrize("f", GROWING)
def test_arithmetic_agrees_with_exact_integers(f):
    exact = [float(f(n)) for n in MILLIONS]
    counts = as_counts(np.array(MILLIONS))
    np.testing.assert_allclose(f(counts), exact, rtol=1e-14)
    np.testing.assert_allclose([float(f(n)) for n in counts], exact, rtol=1e-14)


@pytest.mark.parametrize(
    "cube",
    [
        lambda n: np.power(n, 3),
        lambda n: np.square(n) * n,
        lambda n: np.prod(np.column_stack([n, n, n]), axis=1),
        lambda n: np.stack([n, n, n]).cumprod(axis=0)[-1],
        lambda n: np.where(n > 0, n, 0) ** 3,
        lambda n: np.diag(n**2) @ n,
        lambda n: (n[:, None] ** np.arange(4))[:, 3],
        lambda n: [(k ** np.arange(4))[3] for k in n],
        lambda n: [np.power(k, 3) for k in n],
    ],
)
def test_numpys_functions_keep_the_guard(cube):
    np.testing.assert_allclose(cube(as_counts(np.array(MILLIONS))), np.power(MILLIONS, 3.0))


def test_what_floats_cannot_answer_is_refused():
    n = as_counts(np.array(MILLIONS))
    for large in (n**3 + 1, n[2] ** 3):
        with pytest.raises(OverflowError, match="remainder"):
            large % 7
    total = np.ones(3, np.int64)
    total *= n**2
    with pytest.raises(OverflowError, match=r"a = a \* n"):
        total *= n
    assert total.tolist() == [k**2 for k in MILLIONS]


def test_a_count_still_serves_as_an_integer():
    counts = as_counts(np.array([2, 3]))
    n = counts[1]
    rng = np.random.default_rng(0)
    assert ([0] * n, n * "a", list(range(n - 1)), {3: "c"}[n]) == ([0, 0, 0], "aaa", [0, 1], "c")
    assert (math.factorial(n), n / 2, n + 0.5, f"{n:d}", str(n)) == (6, 1.5, 3.5, "3", "3")
    assert rng.binomial(counts * 2, 1).tolist() == [4, 6]
    assert rng.normal(size=n).shape == (3,)
    assert stats.binom.pmf(counts, counts, 1).tolist() == [1, 1]
    assert (repr(counts), repr(n)) == ("array([2, 3])", "np.int64(3)")
    assert pickle.loads(pickle.dumps([counts, n]))[1] == 3
    assert pd.DataFrame({"n": counts}).groupby("n").size().tolist() == [1, 1]
    assert (counts.mean(), counts.sum(), np.unique(counts).tolist()) == (2.5, 5, [2, 3])
    assert (as_counts(np.array([2**31 + 1])) ** 2).tolist() == [(2**31 + 1) ** 2]


def test_compiled_functions_take_counts():
    counts = as_counts(np.array([2, 3]))
    for library, name in (("numba", "njit"), ("jax", "jit")):
        double = getattr(pytest.importorskip(library), name)(lambda n: 2 * n)
        assert (double(counts).tolist(), double(counts[0])) == ([4, 6], 4)


@tolerate_doubt
@pytest.mark.parametrize("vectorized", [False, True])
@pytest.mark.parametrize(
    "declared", [stats.randint(60, 70), cq.Categorical([62, 66]), cq.Samples(np.arange(60, 70)), 64]
)
def test_f_gets_the_guard(declared, vectorized):
    study = cq.Study({"n": declared, "u": UNIT}, rng=0)
    study.run(lambda x: 2 ** x["n"] / 2.0 ** x["n"] + x["u"], budget=8, vectorized=vectorized)
    np.testing.assert_allclose(study.finished.y, 1 + study.finished.x["u"])
