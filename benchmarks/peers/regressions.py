"""The usual ways to estimate I(θ), each tuned on its own runs.

Each takes (problem, budget, thetas, rng) and returns its estimates at `thetas`.
"""

from math import isqrt

import numpy as np
from scipy import special, stats
from sklearn.gaussian_process import GaussianProcessRegressor, kernels
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import RidgeCV
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures, StandardScaler

from benchmarks.harness import dimension, first_output, probabilities, quantiles
from benchmarks.peers.libraries import sparse_chaos


def uniforms(count, dim, rng, quasi):
    if quasi:
        return stats.qmc.Sobol(dim, rng=rng).random_base2(int(count - 1).bit_length())[:count]
    return rng.random((count, dim))


def law(problem, theta):
    return problem.x_dist(theta) if callable(problem.x_dist) else problem.x_dist


def runs_at(problem, theta, count, rng, quasi=False):
    dist = law(problem, theta)
    x = quantiles(dist, uniforms(count, dimension(dist), rng, quasi))
    return x, problem.f(x, np.repeat([theta], count, axis=0))


def groups(problem, count, size, rng, quasi=False):
    """θ for each group, and the x and y of its runs."""
    theta = quantiles(
        problem.theta_dist, uniforms(count, dimension(problem.theta_dist), rng, quasi)
    )
    x, y = zip(*(runs_at(problem, t, size, rng, quasi) for t in theta), strict=True)
    return theta, np.array(x), np.array(y)


def _means(problem, budget, rng, quasi=False):
    theta, _, y = groups(problem, isqrt(budget), budget // isqrt(budget), rng, quasi)
    return theta, first_output(y.mean(axis=1))


def _rows(values):
    return np.reshape(values, (len(values), -1))


def fitted_process(points, y, noise):
    """Matérn 5/2 with a lengthscale for each input, and white noise that starts at `noise`."""
    kernel = kernels.ConstantKernel(1.0, (1e-3, 1e7)) * kernels.Matern(
        np.ones(points.shape[1]), nu=2.5
    )
    model = GaussianProcessRegressor(
        kernel + kernels.WhiteKernel(noise, (1e-10, 10)), normalize_y=True
    )
    return make_pipeline(StandardScaler(), model).fit(points, y)


def gaussian_process(points, y, noise=1e-2):
    fitted = fitted_process(_rows(points), y, noise)
    return lambda at: fitted.predict(_rows(at))


def process_on_logarithms(points, y):
    """On the logarithms of f, of its positive inputs or of both, whichever is likeliest."""
    positive = (points > 0).all(axis=0)
    sign = np.sign(y[0])
    options = []
    for of_inputs, of_f in ((True, False), (False, True), (True, True)):
        if (of_f and not (sign * y > 0).all()) or (of_inputs and not positive.any()):
            continue

        def inputs(at, logged=positive & of_inputs):
            return np.where(logged, np.log(np.maximum(at, 1e-300)), at)

        values = np.log(sign * y) if of_f else y
        fitted = fitted_process(inputs(points), values, 1e-2)
        jacobian = len(y) * np.log(values.std()) + of_f * values.sum()
        likelihood = fitted[-1].log_marginal_likelihood_value_ - jacobian
        options.append((likelihood, fitted, inputs, of_f))
    if not options:
        return gaussian_process(points, y)
    _, fitted, inputs, of_f = max(options, key=lambda option: option[0])
    if of_f:
        return lambda at: sign * np.exp(fitted.predict(inputs(at)))
    return lambda at: fitted.predict(inputs(at))


def monte_carlo(problem, budget, thetas, rng):
    """Fresh runs at each θ asked for, with the budget shared between them."""
    size = max(budget // len(thetas), 1)
    return first_output([runs_at(problem, t, size, rng)[1].mean(axis=0) for t in thetas])


def importance_sampling(problem, budget, thetas, rng):
    """Self-normalised, against the mixture of the groups. It needs an f that ignores θ."""
    theta, x, y = groups(problem, isqrt(budget), budget // isqrt(budget), rng)
    x, y = np.concatenate(x), first_output(np.concatenate(y))
    mixture = special.logsumexp([law(problem, t).logpdf(x) for t in theta], axis=0)
    return np.array([special.softmax(law(problem, t).logpdf(x) - mixture) @ y for t in thetas])


def least_squares(problem, budget, thetas, rng):
    """One run at each θ, with the degree and the ridge chosen by leaving runs out."""
    theta, _, y = groups(problem, budget, 1, rng)
    fits = [
        make_pipeline(
            StandardScaler(), PolynomialFeatures(degree), RidgeCV(np.logspace(-6, 4, 11))
        ).fit(_rows(theta), first_output(y))
        for degree in range(1, 7 if dimension(problem.theta_dist) < 4 else 3)
    ]
    return max(fits, key=lambda fit: fit[-1].best_score_).predict(_rows(thetas))


def kernel_regression(problem, budget, thetas, rng):
    theta, means = _means(problem, budget, rng)
    scaler = StandardScaler().fit(_rows(theta))
    grid = {
        "alpha": np.logspace(-5, 0, 4),
        "gamma": np.logspace(-2, 0, 3) / dimension(problem.theta_dist),
    }
    search = GridSearchCV(KernelRidge(kernel="rbf"), grid, cv=4, scoring="neg_mean_squared_error")
    search.fit(scaler.transform(_rows(theta)), means - means.mean())
    return means.mean() + search.predict(scaler.transform(_rows(thetas)))


def qmc_gp(problem, budget, thetas, rng):
    return gaussian_process(*_means(problem, budget, rng, quasi=True))(thetas)


def _sobol_runs(problem, budget, rng):
    split = dimension(problem.theta_dist)
    middle = quantiles(problem.theta_dist, np.full((1, split), 0.5))[0]
    points = uniforms(budget, split + dimension(law(problem, middle)), rng, quasi=True)
    theta = quantiles(problem.theta_dist, points[:, :split])
    x = np.concatenate(
        [quantiles(law(problem, t), u[None, split:]) for t, u in zip(theta, points, strict=True)]
    )
    return points, theta, x, first_output(problem.f(x, theta))


def sobol_runs(problem, budget, rng):
    return _sobol_runs(problem, budget, rng)[1:]


def chaos(problem, budget, thetas, rng):
    """Sparse polynomial chaos over θ and the draws behind x."""
    points, _, _, y = _sobol_runs(problem, budget, rng)
    return sparse_chaos(points, y, probabilities(problem.theta_dist, thetas))


def emulator(problem, budget, thetas, rng, model=gaussian_process):
    """One Gaussian process over (x, θ), averaged over 4,096 Sobol points at each θ."""
    theta, x, y = sobol_runs(problem, budget, rng)
    predict = model(np.column_stack([x, theta]), y)
    points = uniforms(4096, _rows(x).shape[1], rng, quasi=True)
    draws = ((quantiles(law(problem, t), points), np.repeat([t], 4096, axis=0)) for t in thetas)
    return np.array([predict(np.column_stack(pair)).mean() for pair in draws])


def log_emulator(problem, budget, thetas, rng):
    return emulator(problem, budget, thetas, rng, process_on_logarithms)


def nested_sampling(problem, outer, budget, rng, quasi):
    _, _, y = groups(problem, isqrt(budget), isqrt(budget), rng, quasi)
    return outer(y.mean(axis=1)).mean()


def multilevel(problem, outer, budget, rng):
    """Antithetic multilevel Monte Carlo, with each level's cost in proportion to 2^(−level/4)."""
    sizes = 2 ** np.arange(max(int(np.log2(budget) / 2) - 1, 2))
    costs = budget * sizes**-0.25 / (sizes**-0.25).sum()
    total = 0.0
    for size, cost in zip(sizes, costs, strict=True):
        _, _, y = groups(problem, int(cost // size), size, rng)
        total += outer(y.mean(axis=1)).mean()
        if size > 1:
            total -= np.mean([outer(half.mean(axis=1)).mean() for half in np.split(y, 2, axis=1)])
    return total
