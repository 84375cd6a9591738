"""Other ways to P(g(U) < 0) for standard normal U: adaptive kriging, FORM, and brute force."""

from functools import partial

import numpy as np
from scipy import special, stats


def subset_simulation(g, dim, size, rng):
    """The chance, and the particles of each level (Au and Beck, 2001)."""
    levels = [rng.standard_normal((size, dim))]
    values, mass, step = g(levels[0]), 1.0, 0.6
    while mass > 1e-13 and (threshold := np.quantile(values, 0.2)) > 0:
        below = np.flatnonzero(values <= threshold)
        mass *= min(len(below) / size, 0.99)  # so that a plateau ends it too
        picks = np.resize(rng.permutation(below), size)
        u, values = levels[-1][picks], values[picks]
        for _ in range(4):
            trial = (1 - step**2) ** 0.5 * u + step * rng.standard_normal(u.shape)
            moves = (there := g(trial)) <= threshold
            u[moves], values[moves] = trial[moves], there[moves]
            step = min(step * np.exp(moves.mean() - 0.4), 0.95)
        levels.append(u)
    return mass * np.mean(values < 0), levels


def brute_force(g, dim):
    """The chance and its standard error, from about a million runs or more."""
    rng = np.random.default_rng(0)
    if dim > 10:  # where a mixture about single particles has wild weights
        each = [subset_simulation(g, dim, 5000, rng)[0] for _ in range(8)]
        return np.mean(each), stats.sem(each)
    last = subset_simulation(g, dim, 4096, rng)[1][-1]
    failed = rng.permutation(last[g(last) < 0])
    centres = np.vstack([np.zeros((4, dim)), np.resize(failed, (60, dim))])
    each = []
    for _ in range(16):
        normals = stats.qmc.MultivariateNormalQMC(np.zeros(dim), rng=rng).random(2**16)
        u = centres.repeat(2**10, axis=0) + normals
        ratios = np.exp(u[g(u) < 0] @ centres.T - (centres**2).sum(axis=1) / 2).mean(axis=1)
        each.append(np.sum(1 / ratios) / len(u))
    return np.mean(each), stats.sem(each)


def fine_chance(g, dim):
    """By importance sampling on 131,072 Sobol points, four times as many as condquad takes."""
    rng = np.random.default_rng(0)
    last = subset_simulation(g, dim, 2048, rng)[1][-1]
    if not len(failed := rng.permutation(last[g(last) < 0])):
        return 0.0
    centres = np.resize(failed if dim <= 10 else failed.mean(axis=0), (60, dim))
    centres = np.vstack([np.zeros((4, dim)), centres])
    normals = stats.qmc.MultivariateNormalQMC(np.zeros(dim), rng=rng).random(2**17)
    u = centres.repeat(2**11, axis=0) + normals
    u = u[np.concatenate([g(part) for part in np.split(u, 16)]) < 0]
    ratios = np.exp(u @ centres.T - (centres**2).sum(axis=1) / 2).mean(axis=1)
    return np.sum(1 / ratios) / 2**17


def adaptive_kriging(problem, rng):
    """scikit-learn's process, from a start twice as wide as x_dist, with the U function.

    Candidates come from subset simulation on its mean. Any θ is one more input.
    """
    from sklearn.gaussian_process import GaussianProcessRegressor, kernels

    g, dim, dist = problem.in_scores(), len(problem.x_dist), problem.theta_dist
    places = [[] if t is None else [(t - dist.mean()) / dist.std()] for t in problem.thetas]

    def run(z):
        return g(z[:, :dim], dist.mean() + dist.std() * z[:, dim] if dist else None)

    def joined(u, place):
        return np.hstack([u, np.tile(place, (len(u), 1))])

    def sampled(place, size):
        return subset_simulation(lambda u: model.predict(joined(u, place)), dim, size, rng)

    start = min(max(12, 2 * dim + 2), problem.budget // 2)
    cube = stats.qmc.LatinHypercube(dim + bool(dist), rng=rng).random(start)
    z = np.hstack([2 * special.ndtri(cube[:, :dim]), 12**0.5 * (cube[:, dim:] - 0.5)])
    y = run(z)
    scales = np.full(z.shape[1], 3 * dim**0.5)
    kernel = kernels.ConstantKernel() * kernels.Matern(scales, (0.1, 1e3), nu=2.5)
    process = partial(GaussianProcessRegressor, alpha=1e-8, normalize_y=True)
    model = process(kernel).fit(z, y)
    for stop in np.linspace(start, problem.budget, 7)[1:].astype(int):
        pool = np.vstack([joined(u, at) for at in places for u in sampled(at, 1000)[1]])
        pool = rng.permutation(pool)[:2000]
        while len(y) < stop:
            mean, std = model.predict(pool, return_std=True)
            best = np.argmin(abs(mean) / (std + 1e-300))
            z, y = np.vstack([z, pool[best]]), np.r_[y, run(pool[[best]])]
            pool = np.delete(pool, best, axis=0)
            model = process(model.kernel_, optimizer=None).fit(z, y)
        model = process(model.kernel_).fit(z, y)
    return [fine_chance(lambda u, at=at: model.predict(joined(u, at)), dim) for at in places]


def form(g, dim):
    """OpenTURNS' FORM from the origin, and its runs. The chance is 0 if it does not converge."""
    import openturns as ot

    runs = []

    def counted(u):
        runs.append(u)
        return g(np.array([u]))

    output = ot.CompositeRandomVector(
        ot.PythonFunction(dim, 1, counted), ot.RandomVector(ot.Normal(dim))
    )
    for solver in (ot.AbdoRackwitz(), ot.Cobyla()):
        solver.setStartingPoint([0.0] * dim)
        solver.setMaximumCallsNumber(2000)
        analysis = ot.FORM(solver, ot.ThresholdEvent(output, ot.Less(), 0.0))
        try:
            analysis.run()
        except (RuntimeError, TypeError):
            continue
        return analysis.getResult().getEventProbability(), len(runs)
    return 0.0, len(runs)
