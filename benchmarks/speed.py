"""Every timing as a ratio measured in one run. Run it on an idle machine."""

import multiprocessing
import resource
import subprocess
import sys
import time
import warnings
from concurrent.futures import ProcessPoolExecutor

import baselines
import numpy as np
import peers
from harness import PROBLEMS, named_questions, rms
from publishing import publish, table
from scipy import linalg, stats
from scipy.spatial.distance import cdist

import condquad as cq
from condquad._gp.likelihood import Evaluation, TrainingSet
from condquad._kernels.kernels import Shape
from condquad._kernels.product import ProductKernel
from condquad._study import study as study_module


def seconds(job, repeats=1):
    """The shortest of some timings."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        job()
        times.append(time.perf_counter() - start)
    return min(times)


def likelihood():
    for dim in (4, 20):
        points = np.random.default_rng(0).normal(size=(1, 2048, dim))
        training = TrainingSet.around_constant(points, np.sin(points.sum(axis=2, keepdims=True)))
        kernel = ProductKernel((Shape.MATERN52,) * dim, np.full(dim, np.sqrt(dim)))
        gram = np.asfortranarray(kernel(points[0], points[0]) + 1e-4 * np.eye(2048))

        def lapack(gram=gram):
            copy, start = gram.copy(order="F"), time.perf_counter()
            factor, _ = linalg.lapack.dpotrf(copy, lower=1, clean=0, overwrite_a=1)
            linalg.lapack.dpotri(factor, lower=1, overwrite_c=1)
            return time.perf_counter() - start

        def ours(training=training, kernel=kernel, dim=dim):
            Evaluation(training, kernel, np.r_[np.zeros(dim), np.log(1e-4)]).derivatives()

        pair = seconds(ours, 9), min(lapack() for _ in range(9))
        yield f"Likelihood and gradient, n = 2,048, {dim} inputs", "`potrf` + `potri`", *pair


def default_fit():
    problem = PROBLEMS["dose"]
    theta, x, y = baselines.sobol_runs(problem, 1024, np.random.default_rng(0))
    ours = seconds(lambda: cq.fit(y, theta=theta, x=x, x_dist=problem.x_dist)(100.0), 3)
    theirs = seconds(lambda: baselines.gaussian_process(np.column_stack([x, theta]), y))
    yield "Default `fit` of 1,024 runs of `dose`", "One scikit-learn fit", ours, theirs


def _shared_grid(groups, nodes):
    theta = np.linspace(0.5, 3, groups)
    x = stats.norm.ppf(stats.qmc.Sobol(2, rng=0).random_base2(10)[:nodes])
    return theta, x, np.cos(np.outer(theta, np.tanh(x[:, 0]) + x[:, 1] / 2))


def _fit_shared(theta, x, y):
    table = {"theta": theta.repeat(len(x)), "x": np.tile(x, (len(theta), 1))}
    return cq.fit(y.ravel(), **table, x_dist=[stats.norm()] * 2, method="two-stage")(theta)


def shared_nodes():
    theta, x, y = _shared_grid(1000, 256)
    ours = seconds(lambda: _fit_shared(theta, x, y), 3)
    theirs = 50 * seconds(lambda: [peers.emukit(x, row) for row in y[::50]])
    yield "Two-stage, shared nodes, T = 1,000, N = 256", "Emukit at each θ (20 timed)", ours, theirs


def many_thetas():
    problem, thetas = PROBLEMS["sir"], np.linspace(0.1, 0.8, 10_000)
    posterior = cq.parametric(problem.f, problem.x_dist, problem.theta_dist, budget=256, rng=0)
    # New values each time, so that no distribution comes from a cache.
    ours = seconds(
        lambda: posterior(thetas + 1e-9 * np.random.default_rng().random()).interval(), 3
    )
    theirs = seconds(lambda: [problem.x_dist(theta).args for theta in thetas], 3)
    yield "Mean and interval at 10,000 θ on `sir`", "Calling `x_dist` on them", ours, theirs


def rule():
    rates = np.linspace(0.5, 3, 1000)
    nodes = cq.Rule(stats.uniform(), 256, rng=0).nodes
    values = np.cos(np.outer(rates, nodes))

    def loop():
        for y in values:
            r = 2 * cdist(nodes[:, None], nodes[:, None])
            gram = (1 + r + r**2 / 3) * np.exp(-r) + 1e-9 * np.eye(256)
            linalg.cho_solve(linalg.cho_factor(gram), y)

    ours = seconds(lambda: cq.Rule(stats.uniform(), 256, rng=0).apply(values), 5)
    yield (
        "`Rule` of 256 nodes, built and applied 1,000 times",
        "A Gram matrix each",
        ours,
        seconds(loop),
    )


def imports():
    def start(code):
        return seconds(lambda: subprocess.run([sys.executable, "-c", code], check=True), 7)

    theirs = start("import scipy.stats")
    yield "`import condquad`", "`import scipy.stats`", start("import condquad"), theirs
    yield (
        "`from condquad import *`",
        "`import scipy.stats`",
        start("from condquad import *"),
        theirs,
    )


def choosing():
    owners = {"propose": study_module.ActiveDesign, "fit_model": study_module}
    spent = dict.fromkeys(owners, 0.0)
    originals = {name: getattr(owner, name) for name, owner in owners.items()}

    def timed(name):
        def call(*arguments):
            start = time.perf_counter()
            result = originals[name](*arguments)
            spent[name] += time.perf_counter() - start
            return result

        return call

    for name, owner in owners.items():
        setattr(owner, name, timed(name))
    for name in list(PROBLEMS)[:8]:
        problem = PROBLEMS[name]
        cq.parametric(problem.f, problem.x_dist, problem.theta_dist, budget=256, rng=0)
    for name, owner in owners.items():
        setattr(owner, name, originals[name])
    yield "Choosing 256 runs, on the 8 reference problems", "The fits", *spent.values()


def _sleepy(x, theta):
    time.sleep(0.25)
    return np.cos(x * theta)


def workers():
    def job(executor):
        options = {"vectorized": False, "executor": executor, "rng": 0}
        cq.parametric(_sleepy, stats.norm(), stats.uniform(), budget=128, **options)

    with ProcessPoolExecutor(8) as pool:
        ours = seconds(lambda: job(pool))
    yield "128 runs that sleep 0.25 s, on 8 workers", "One worker", ours, seconds(lambda: job(None))


def _large(kind, runs):
    """Seconds, peak megabytes, error, coverage and form, in a process of its own."""
    _warm_up()
    name, call, grouped = kind
    problem, (thetas, truth), rng = PROBLEMS[name], named_questions(name), np.random.default_rng(0)
    if call == "fit":
        theta, x, y = (
            baselines.groups(problem, *((100, runs // 100) if grouped else (runs, 1)), rng)
            if grouped or callable(problem.x_dist)
            else _drawn(problem, runs, rng)
        )
        theta, x, y = theta.repeat(runs // len(theta), axis=0), x.reshape(runs, -1), y.ravel()
    start = time.perf_counter()
    if call == "fit":
        posterior = cq.fit(y, theta=theta, x=x, x_dist=problem.x_dist)
    else:
        options = {"method": "two-stage" if grouped else "auto", "budget": runs, "rng": 0}
        posterior = cq.parametric(problem.f, problem.x_dist, problem.theta_dist, **options)
    estimate = posterior(thetas)
    took, (low, high) = time.perf_counter() - start, estimate.interval()
    covered = np.mean((low <= truth) & (truth <= high))
    return took, _megabytes(), rms(estimate.mean - truth), covered, posterior.diagnostics.form


def _drawn(problem, runs, rng):
    theta = problem.theta_dist.rvs(runs, random_state=rng)
    x = np.column_stack([dist.rvs(runs, random_state=rng) for dist in problem.x_dist])
    return theta, x, problem.f(x, theta)


def _megabytes():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def _million():
    _warm_up()
    return seconds(lambda: _fit_shared(*_shared_grid(1000, 1000))), _megabytes()


def _warm_up():
    warnings.simplefilter("ignore")
    cq.integrate(np.cos, stats.norm(), budget=16, rng=0)


def alone(function, *arguments):
    # A fork server starts small, so that the peak memory is the job's own.
    with ProcessPoolExecutor(1, multiprocessing.get_context("forkserver")) as pool:
        return pool.submit(function, *arguments).result()


def scale():
    rows = []
    kinds = [("dose", call, grouped) for call in ("fit", "parametric") for grouped in (False, True)]
    for kind in [*kinds, ("sir", "parametric", False), ("exceedance", "fit", False)]:
        small, large = (alone(_large, kind, runs) for runs in (10_000, 100_000))
        rows.append(
            [
                f"`{kind[1]}`, `{kind[0]}`" + ", grouped" * kind[2],
                large[4],
                f"{small[0]:.1f} → {large[0]:.1f}",
                f"{large[0] / small[0]:.1f}",
                f"{large[1]:.0f}",
                f"{small[2]:.1e} → {large[2]:.1e}",
                f"{small[3]:.2f} → {large[3]:.2f}",
            ]
        )
    header = ["10,000 → 100,000 runs", "Form", "Seconds", "Ratio", "Peak MB", "Error", "Coverage"]
    million = "Shared nodes with T = N = 1,000 take {:.1f} s and {:.0f} MB.".format(
        *alone(_million)
    )
    publish("scale", f"{table(header, rows)}\n\n{million}")


RATIOS = [likelihood, default_fit, shared_nodes, many_thetas, rule, choosing, workers, imports]

if __name__ == "__main__":
    wanted = sys.argv[1:] or [job.__name__ for job in (*RATIOS, scale)]
    if "scale" in wanted:
        scale()
    _warm_up()
    rows = [
        [
            what,
            f"{ours:.3g}",
            rival,
            f"{theirs:.3g}",
            f"{ours / theirs:.2f}" if ours > theirs / 2 else f"1/{theirs / ours:.1f}",
        ]
        for job in RATIOS
        if job.__name__ in wanted
        for what, rival, ours, theirs in job()
    ]
    if rows:
        publish("ratios", table(["What", "Seconds", "Against", "Seconds", "Ratio"], rows))
