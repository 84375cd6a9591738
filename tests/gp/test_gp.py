"""The linear algebra against naive dense solves, and derivatives against differences."""

import numpy as np
import pytest
from scipy import optimize

from condquad._emulators.trend import CONSTANT
from condquad._gp.cross_validation import CrossValidation
from condquad._gp.kriging import Kriging
from condquad._gp.likelihood import Likelihood, TrainingSet
from condquad._gp.lowrank import LowRankProcess
from condquad._gp.optimise import Objective
from condquad._gp.process import DenseProcess
from condquad._kernels.kernels import Shape
from condquad._kernels.means import Integrals, Normal, Points
from condquad._kernels.product import ProductKernel

POINTS, NOISE = np.random.default_rng(0).normal(size=(2, 3, 20, 2))
Y = np.sin(POINTS @ [[1, 2], [0.5, -1]]) + 0.05 * NOISE
KERNEL = ProductKernel((Shape.MATERN52,) * 2, np.array([1.0, 2.0]))
TREND = np.concatenate([np.ones((3, 20, 1)), POINTS[..., :1]], axis=2)


def bordered_solve(points, trend, means, trend_means, noise):
    gram = KERNEL(points, points) + noise * np.eye(len(points))
    system = np.block([[gram, trend], [trend.T, np.zeros((trend.shape[1],) * 2)]])
    right = np.vstack([means, trend_means])
    solution = np.linalg.solve(system, right)
    return solution[: len(points)], right.T @ solution


def kriging():
    return Kriging(KERNEL.gram(POINTS), np.full((3, 20), 0.01), Y, TREND)


def test_weights_and_variance_match_a_bordered_solve(rng):
    at = rng.normal(size=(4, 2))
    means = np.array([KERNEL(group, at) for group in POINTS])
    trend_means = np.tile([np.ones(4), at[:, 0]], (3, 1, 1))
    found = kriging().quadrature(means, trend_means, np.ones((3, 4)))
    for b in range(3):
        weights, explained = bordered_solve(POINTS[b], TREND[b], means[b], trend_means[b], 0.01)
        np.testing.assert_allclose(found.values[b], weights, atol=1e-10)
        np.testing.assert_allclose(found.variance[b], 1 - np.diag(explained), atol=1e-10)


def test_left_out_residuals_match_refitting():
    residuals = CrossValidation(kriging()).residuals
    for i in (0, 7, 19):
        rest = np.delete(np.arange(20), i)
        means = KERNEL(POINTS[1, rest], POINTS[1, [i]])
        weights, _ = bordered_solve(POINTS[1, rest], TREND[1, rest], means, TREND[1, [i]].T, 0.01)
        np.testing.assert_allclose(
            residuals[1, i], Y[1, i] - weights[:, 0] @ Y[1, rest], atol=1e-10
        )


def test_a_grossly_negative_variance_is_an_error():
    means = np.array([KERNEL(group, group[:1]) for group in POINTS])
    with pytest.raises(ArithmeticError, match="negative"):
        kriging().quadrature(means, TREND[:, :1].swapaxes(1, 2), np.full((3, 1), 0.5))


def objective(shape, known):
    training = TrainingSet(
        POINTS, Y, TREND, np.linspace(1e-3, 1e-2, 60).reshape(3, 20) if known else None
    )
    likelihood = Likelihood(
        [training], lambda lengths: ProductKernel((shape, Shape.RBF), lengths), 2
    )
    return Objective(likelihood, np.full(2, np.nan))


@pytest.mark.parametrize("known", [False, True])
@pytest.mark.parametrize("shape", Shape)
def test_gradient_matches_finite_differences(shape, known):
    target = objective(shape, known)
    point = np.array([0.3, -0.2, -4.0, 0.4][: 3 + known])
    gradient, curvature = target.derivatives(point, target.evaluate(point)[1])
    steps = 1e-5 * np.eye(len(point))
    differences = [
        (target.evaluate(point + s)[0] - target.evaluate(point - s)[0]) / 2e-5 for s in steps
    ]
    np.testing.assert_allclose(gradient, differences, rtol=1e-5, atol=1e-6)
    assert np.linalg.eigvalsh(curvature).min() > 0


@pytest.mark.parametrize("shape", Shape)
def test_newton_steps_find_the_optimum_that_scipy_finds(shape):
    target = objective(shape, known=False)
    ours = target.minimise(None, steps=200, tolerance=1e-6)
    theirs = optimize.minimize(
        lambda p: target.evaluate(p)[0], ours.parameters + 0.3, method="Nelder-Mead"
    )
    assert ours.value < theirs.fun + 0.02


def test_low_rank_form_matches_the_exact_posterior(rng):
    points, at = rng.uniform(-1, 1, (400, 2)), rng.uniform(-1, 1, (5, 2))
    y = np.sin(2 * points[:, :1]) + 0.1 * rng.normal(size=(400, 1))
    kernel = ProductKernel((Shape.RBF,) * 2, np.ones(2))
    process = LowRankProcess(kernel, points, y, np.full(400, 0.01), np.arange(400), None, CONSTANT)
    weights = np.linalg.solve(
        kernel(points, points) + 1 + 0.01 * np.eye(400), kernel(points, at) + 1
    )
    exact_variance = 2 - (weights * (kernel(points, at) + 1)).sum(axis=0)
    means = np.vstack([kernel(process.centres, at), CONSTANT(at)])
    assert len(process.centres) < 100
    np.testing.assert_allclose(means.T @ process.coefficients, weights.T @ y, atol=1e-3)
    np.testing.assert_allclose(process.unit_variance(means), exact_variance, rtol=0.02)
    paths = process.sample_paths(means, Integrals([Points(kernel, at)], len(at)))
    np.testing.assert_allclose(np.mean(paths**2, axis=0), exact_variance, rtol=0.3)


@pytest.mark.parametrize("shape", Shape)
def test_sample_paths_have_the_posterior_covariance(shape, rng):
    points = rng.normal(size=(40, 2))
    kernel = ProductKernel((shape,) * 2, np.array([1.5, 2.5]))
    training = TrainingSet.around_constant(points[None], np.sin(points[None, :, :1]))
    likelihood = Likelihood([training], lambda _: kernel, 2)
    parameters = np.log([1.5, 2.5, 1e-8])
    process = DenseProcess(
        Objective(likelihood, np.full(2, np.nan)), parameters, kernel, CONSTANT, None, []
    )
    at = np.linspace(-1, 1, 6)
    over_x = Normal(kernel[:1], np.zeros(1), np.ones(1))
    integrals = Integrals([over_x, Points(kernel[1:], at[:, None])], len(at))
    means = np.vstack([integrals.mean(points).T, np.ones(len(at))])
    system = np.block(
        [[kernel(points, points) + 1e-8 * np.eye(40), np.ones((40, 1))], [1] * 40 + [0]]
    )
    prior = over_x.double_mean() * kernel[1:](at[:, None], at[:, None])
    exact = prior - means.T @ np.linalg.solve(system, means)
    paths = process.sample_paths(means, integrals)
    std = np.sqrt(np.diag(exact))
    np.testing.assert_allclose(paths.std(axis=0), std, rtol=0.35)
    np.testing.assert_allclose(np.corrcoef(paths.T), exact / np.outer(std, std), atol=0.25)
