"""Shapley effects, against their definition for a linear f of normals."""

from itertools import permutations

import numpy as np
import pytest
from scipy import stats

import condquad as cq

NORMAL = stats.norm()


def exact(slopes, cov):
    def explained(held):
        pull = (cov @ slopes)[list(held)]
        return pull @ np.linalg.solve(cov[np.ix_(held, held)], pull) if held else 0.0

    effects = np.zeros(len(slopes))
    for order in permutations(range(len(slopes))):
        effects[list(order)] += np.diff([explained(order[:j]) for j in range(len(slopes) + 1)])
    return effects / effects.sum()


@pytest.mark.parametrize("dim", [2, 4, 6])
def test_a_linear_f_of_correlated_normals(dim, rng):
    root, slopes = rng.normal(size=(dim, dim)) + np.eye(dim), rng.normal(size=dim)
    x_dist = stats.multivariate_normal(cov=root @ root.T)
    effects = cq.shapley_effects(lambda x: x @ slopes, x_dist, budget=32, rng=0)
    truth = exact(slopes, x_dist.cov)
    assert effects.mean == pytest.approx(truth, abs=0.01)
    assert (np.abs(effects.mean - truth) < 4 * effects.std + 1e-9).all()
    assert effects.mean.sum() == pytest.approx(1)


def test_an_interaction_is_shared_equally_and_the_others_make_a_group(pyplot):
    posterior = cq.parametric(
        lambda x, t: x["a"] * x["b"] + t * x["c"],
        dict.fromkeys("abc", NORMAL),
        stats.uniform(0, 2),
        budget=48,
        rng=0,
    )
    effects = posterior.shapley_effects([0.0, 1.0])
    assert effects.mean == pytest.approx(np.array([[0.5, 0.5, 0], [0.25, 0.25, 0.5]]), abs=0.02)
    grouped = posterior.shapley_effects(1.0, of=[["c"]])
    assert grouped.to_frame()["name"].tolist() == ["c", "the others"]
    assert grouped.mean == pytest.approx([0.5, 0.5], abs=0.02)
    assert [each.get_text() for each in grouped.plot().get_yticklabels()] == ["c", "the others"]
    with pytest.raises(ValueError, match="overlap"):
        posterior.shapley_effects(1.0, of=[["a", "b"], ["b"]])


def test_a_calibrated_x_dist_which_sobol_indices_refuse():
    fit = cq.calibrate(
        lambda x: x @ [1, 1], [NORMAL] * 2, observed=0.0, noise=1.0, budget=12, rng=0
    )
    with pytest.raises(ValueError, match="shapley_effects"):
        cq.sobol_indices(lambda x: x[:, 0], fit.x_dist, budget=16)
    effects = cq.shapley_effects(lambda x: x[:, 0], fit.x_dist, budget=16, rng=0)
    assert effects.mean == pytest.approx([0.875, 0.125], abs=0.015)


def test_a_named_curve_with_a_fixed_start():
    def f(x):
        return {"level": 3 + np.outer(x @ [1, 2], np.arange(3.0))}

    effects = cq.shapley_effects(f, [NORMAL] * 2, budget=16, rng=0).mean
    indices = cq.sobol_indices(f, [NORMAL] * 2, budget=16, rng=0).first_order.mean
    for shares in (effects, indices):
        assert np.isnan(shares[0]).all()
        assert shares[1:] == pytest.approx(np.array([[0.2, 0.8]] * 2), abs=0.01)
