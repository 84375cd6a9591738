import numpy as np
import pytest
from scipy import stats

from condquad._sampling.tail_nodes import tail_nodes
from condquad._sampling.tempering import LEAST_CHANCE, Power, Threshold, resample, temper

sf = stats.norm.sf


def tempered(margin, dim, least=LEAST_CHANCE):
    tilt = Threshold(np.full(1, least))
    return temper(lambda _, u: margin(u), tilt, (1, 1024, dim), np.random.default_rng(0))


@pytest.mark.parametrize(
    ("margin", "dim", "truth"),
    [
        (lambda u: u[..., 0] - 6, 1, sf(6)),
        (lambda u: u.sum(axis=-1) / 30**0.5 - 5, 30, sf(5)),
        (lambda u: np.abs(u).max(axis=-1) - 4.5, 2, 1 - (1 - 2 * sf(4.5)) ** 2),
        (lambda u: u.min(axis=-1) - 2, 3, sf(2) ** 3),
        (lambda u: (u**2).sum(axis=-1) - 25, 2, np.exp(-12.5)),
    ],
    ids=["far", "thirty inputs", "four regions", "corner", "ring"],
)
def test_the_importance_sample_gives_exact_chances(margin, dim, truth):
    particles = tempered(margin, dim)
    assert (particles.values > 0).all()
    assert particles.log_mass[0] == pytest.approx(np.log(truth), abs=1)
    scores, weights = tail_nodes(
        particles.scores[None], np.exp(particles.log_mass), 2**15, np.random.default_rng(0)
    )
    assert (weights * (margin(scores) > 0)).sum() == pytest.approx(truth, rel=0.06)
    assert weights.sum() == pytest.approx(1, rel=0.05)


def test_rows_keep_to_their_own_limits():
    limits = np.array([-1.0, 2.0, 4.0])
    tilt = Threshold(np.full(3, LEAST_CHANCE))
    rng = np.random.default_rng(0)
    found = temper(lambda rows, u: u[..., 0] - limits[rows, None], tilt, (3, 2048, 2), rng)
    assert found.log_mass == pytest.approx(np.log(sf(limits)), abs=0.4)
    means = stats.norm.pdf(limits) / sf(limits)
    assert found.scores[..., 0].mean(axis=1) == pytest.approx(means, abs=0.06)


def test_it_stops_short_of_a_limit_out_of_reach():
    assert tempered(lambda u: u[..., 0] - 50, 1, 1e-6).log_mass == pytest.approx(np.log(1e-6), 0.01)
    plateau = tempered(lambda u: np.minimum(u[..., 0], 1) - 2, 1)
    assert plateau.log_mass == pytest.approx(np.log(sf(1)), abs=0.1)


def test_a_likelihood_gives_the_conjugate_posterior_and_evidence():
    def log_likelihood(_, u):
        return stats.norm(3, 0.1).logpdf(u).sum(axis=-1)

    found = temper(log_likelihood, Power(), (1, 2048, 2), np.random.default_rng(0))
    assert found.scores.mean() == pytest.approx(3 / 1.01, abs=0.02)
    assert found.scores.std() == pytest.approx(101**-0.5, rel=0.1)
    assert found.log_mass == pytest.approx(2 * stats.norm(0, 1.01**0.5).logpdf(3), abs=0.4)


def test_resampling_is_exact_for_whole_shares():
    picks = resample(np.array([[0.5, 0, 0.125, 0.375]]), 8, np.random.default_rng(0))
    assert np.bincount(picks[0]).tolist() == [4, 0, 1, 3]
