"""Other ways to calibrate, on the same number of runs. Both are told the errors' covariance."""

import numpy as np
from scipy import stats


def ensemble_smoother(problem, steps=4):
    """With multiple data assimilation (Emerick and Reynolds, 2013)."""
    rng, cov = np.random.default_rng(problem.seed), steps * problem.cov
    members = rng.standard_normal((problem.runs // steps, len(problem.actual)))
    for _ in range(steps):
        results = problem.f(members)
        dx, dy = (each - each.mean(axis=0) for each in (members, results))
        gain = np.linalg.solve(dy.T @ dy + (len(dy) - 1) * cov, dy.T @ dx)
        perturbed = rng.multivariate_normal(problem.observed, cov, len(dy), method="cholesky")
        members = members + (perturbed - results) @ gain
    return members


def emulator_under_mcmc(problem):
    """scikit-learn's process on whitened principal components, sampled by emcee.

    Half of the runs are Sobol points, and half are draws of the posterior from the first half.
    The likelihood includes the covariance of the leave-one-out errors.
    """
    import emcee
    from sklearn.gaussian_process import GaussianProcessRegressor, kernels

    dim, rng = len(problem.actual), np.random.default_rng(problem.seed)
    whiten = np.linalg.inv(np.linalg.cholesky(problem.cov)).T

    def posterior(x, steps):
        misses = (problem.f(x) - problem.observed) @ whiten
        centre = misses.mean(axis=0)
        axes = np.linalg.svd(misses - centre, full_matrices=False)[2][: len(x) // 2]
        scores = (misses - centre) @ axes.T
        unit = scores[:, 0].std()
        scales = np.full(dim, 2 * dim**0.5) if dim <= 5 else 2 * dim**0.5 * np.arange(1, dim + 1)
        kernel = kernels.ConstantKernel() * kernels.RBF(scales, (0.3, 1e3))
        model = GaussianProcessRegressor(kernel, alpha=1e-7).fit(x, scores[:, :4] / unit)
        precision = np.linalg.inv(model.kernel_(x) + 1e-7 * np.eye(len(x)))
        weights = precision @ scores
        left_out = (weights / np.diag(precision)[:, None])[np.argsort((misses**2).sum(axis=1))]
        near = left_out[: len(x) // 3]
        root = np.linalg.cholesky(np.linalg.inv(np.eye(len(axes)) + near.T @ near / len(near)))

        def log_density(u):
            predicted = (model.kernel_(u, x) @ weights + centre @ axes.T) @ root
            return -((predicted**2).sum(axis=1) + (u**2).sum(axis=1)) / 2

        starts = rng.standard_normal((4000, dim))
        starts = starts[np.argsort(-log_density(starts))[: max(32, 4 * dim)]]
        moves = emcee.moves.DEMove()
        sampler = emcee.EnsembleSampler(len(starts), dim, log_density, moves=moves, vectorize=True)
        sampler.random_state = np.random.RandomState(problem.seed).get_state()
        sampler.run_mcmc(starts, steps)
        return rng.permutation(sampler.get_chain(discard=steps // 2, flat=True))

    half = problem.runs // 2
    x = stats.qmc.MultivariateNormalQMC(np.zeros(dim), rng=rng).random(half)
    steps = 400 if dim <= 5 else 1200
    return posterior(np.vstack([x, posterior(x, steps // 2)[:half]]), 2 * steps)
