"""Laplace's approximation, against a posterior whose modes are known."""

import numpy as np

from condquad._inverse.laplace import laplace


def test_it_finds_the_mode_that_a_run_has_shown_and_not_a_faint_one_beside_the_prior():
    def log_likelihood(scores):
        strong, faint = (-((scores - centre) ** 2).sum(axis=1) / 0.02 for centre in (1.5, -0.2))
        return np.logaddexp(strong, faint - 60)

    mean, root = laplace(log_likelihood, np.array([[0.0] * 3, [1.4] * 3]))
    np.testing.assert_allclose(mean, 1.5 * 100 / 101, atol=1e-3)
    np.testing.assert_allclose(root @ root, np.eye(3) / 101, atol=1e-5)
