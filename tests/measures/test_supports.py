"""Distributions with gaps, faces and ties."""

import numpy as np
import pytest
from scipy import special, stats

import condquad as cq
from condquad._measures.reading import read_measure


@pytest.mark.parametrize(
    ("counts", "edges"),
    [
        ([0.9, 0, 0.1], [0, 1, 50, 51]),
        ([0.99, 0, 0.01], [0, 1, 100, 101]),
        ([9999, 0, 1], [0, 1, 1000, 1001]),
        ([3, 0, 1, 2, 0, 5], [-9, -8, 0, 1, 3, 3.1, 7]),
    ],
)
def test_the_mean_across_a_gap_is_within_its_error(counts, edges):
    dist = stats.rv_histogram((counts, edges), density=False)
    found = cq.integrate(lambda x: x, dist, budget=32, rng=0)
    truth = np.average(np.convolve(edges, [0.5, 0.5], "valid"), weights=counts)
    assert abs(found.mean - truth) < min(found.std, 1e-9)


@pytest.mark.skipif(not hasattr(stats, "Mixture"), reason="needs a newer SciPy")
def test_the_mean_of_a_mixture_with_a_gap():
    dist = stats.Mixture([stats.Uniform(a=0, b=1), stats.Uniform(a=20, b=23)], weights=[0.8, 0.2])
    found = cq.integrate(lambda x: x, dist, budget=32, rng=0)
    assert abs(found.mean - 4.7) < min(found.std, 1e-9)


def test_the_last_share_is_never_zero():
    measure = read_measure(stats.dirichlet([5, 5, 0.2]), "x_dist", "x")
    nodes, weights = np.polynomial.hermite_e.hermegauss(16)
    scores = np.c_[nodes.repeat(16), np.tile(nodes, 16), np.zeros(256)]
    shares = measure.values(scores)
    mean = np.average(np.log(shares[:, 2]), weights=np.outer(weights, weights).ravel())
    assert mean == pytest.approx(special.digamma(0.2) - special.digamma(10.2), abs=1e-4)
    assert measure.scores(shares) == pytest.approx(scores, abs=1e-6)


def test_a_singular_t():
    shape = [[1, 1, 0], [1, 1, 0], [0, 0, 1]]
    dist = stats.multivariate_t([0, 0, 0], shape, df=8, allow_singular=True)
    found = cq.integrate(lambda x: np.cos(x[:, 1]), dist, budget=64, rng=0)
    assert found.mean == pytest.approx(stats.t(8).expect(np.cos), abs=0.02)


@pytest.mark.skipif(not hasattr(stats, "Binomial"), reason="needs a newer SciPy")
def test_a_new_style_poisson():
    dist = stats.make_distribution(stats.poisson)(mu=3)
    assert cq.integrate(np.square, dist, budget=32, rng=0).mean == pytest.approx(12)
