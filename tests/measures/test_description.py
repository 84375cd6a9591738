"""A study file describes its distributions well enough to build them again."""

import json

import numpy as np
import pytest
from helpers import NORMAL, UNIT
from scipy import stats

import condquad as cq
from condquad._measures.description import describe
from condquad._measures.rebuilding import rebuild


@pytest.mark.parametrize(
    "declared",
    [
        stats.truncnorm(0, np.inf, 2, scale=3),
        stats.gamma([2, 3]),
        stats.poisson(3, 1),
        [stats.Normal(), stats.Normal(mu=1, sigma=2), stats.Uniform(a=1, b=3)],
        stats.rv_histogram(([1, 3], [0, 1, 4]), density=False)(loc=2),
        stats.rv_discrete(values=([1, 5], [0.25, 0.75])),
        stats.multivariate_t([0, 1], [[2, 1], [1, 2]], df=5),
        {("a", "b"): stats.multivariate_normal([0, 1], [[2, 1], [1, 2]]), "k": 3, "s": "text"},
        {"p": stats.dirichlet([1, 2]), "v": np.array([1.5, 2]), "z": cq.Draws(5), "s": cq.Seed()},
        {"c": cq.Categorical(["b", "a", 3], [0.3, 0.7, 0]), "m": cq.Fidelity({1: 1, "fine": 5})},
        cq.Copula({"u": UNIT, "v": NORMAL}, 0.4),
        cq.Samples({"n": [1, 2, 3], "sex": ["F", "M", "F"], "w": [0.5, 1, 2]}, [1, 2, 3]),
        cq.Samples({"v": np.arange(12.0).reshape(4, 3), "k": [1, 2, 3, 4]}),
        cq.Samples(np.arange(5.0)),
        stats.multivariate_normal([0, 1], np.ones((2, 2)), allow_singular=True),
    ],
)
def test_a_description_gives_the_same_runs(declared):
    again = rebuild(json.loads(json.dumps(describe(declared), allow_nan=False)))
    first, second = (cq.Study(each, rng=0).ask(8)._table.x for each in (declared, again))
    np.testing.assert_allclose(first, second, rtol=1e-12)


def test_code_is_named_and_not_stored():
    assert describe(lambda theta: NORMAL) == {"kind": "code"}
    assert describe(cq.Transform(np.exp, NORMAL)) == {"kind": "Transform", "base": describe(NORMAL)}
