"""Every timing as a ratio measured in one run. Run it on an idle machine."""

import multiprocessing
import os
import resource
import subprocess
import sys
import time
import warnings
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from scipy import linalg, stats
from scipy.spatial.distance import cdist

import condquad as cq
from benchmarks.harness import PROBLEMS, named_questions, rms, trial
from benchmarks.peers import libraries, regressions
from benchmarks.publishing import publish, table
from benchmarks.reports.value import screening
from condquad._design.active import ActiveDesign
from condquad._gp.likelihood import Evaluation, TrainingSet
from condquad._kernels.kernels import Shape
from condquad._kernels.product import ProductKernel
from condquad._study import fits
from condquad._threads import one_thread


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

        with one_thread():  # as in a fit
            pair = seconds(ours, 9), min(lapack() for _ in range(9))
        yield (
            f"Likelihood and gradient, n = 2,048, {dim} inputs",
            "`potrf` + `potri`, one thread each",
            *pair,
        )


def default_fit():
    problem = PROBLEMS["dose"]
    theta, x, y = regressions.sobol_runs(problem, 1024, np.random.default_rng(0))
    ours = seconds(lambda: cq.fit(y, theta=theta, x=x, x_dist=problem.x_dist)(100.0), 2)
    theirs = seconds(lambda: regressions.gaussian_process(np.column_stack([x, theta]), y))
    yield "Default `fit` of 1,024 runs of `dose`", "One scikit-learn fit", ours, theirs


def _dose_study(noise):
    """A posterior from 256 runs, and a function that fits scikit-learn to the same runs."""
    problem, rng = PROBLEMS["dose"], np.random.default_rng(0)
    theta, x, y = regressions.sobol_runs(problem, 256, rng)
    y = y + noise * y.std() * rng.normal(size=y.shape)
    posterior = cq.fit(y, theta=theta, x=x, x_dist=problem.x_dist)
    return posterior, partial(regressions.fitted_process, np.column_stack([x, theta]), y, 1e-2)


def one_point():
    posterior, peer = _dose_study(0.0)
    x, fitted = np.array([1.4, 3.1, 29.0]), peer()
    ours = seconds(lambda: posterior.predict(x, 100.0).std, 200)
    point = fitted[0].transform(np.r_[x, 100.0][None])
    theirs = seconds(lambda: fitted[-1].predict(point, return_std=True), 200)
    yield "`predict` at one point, with its std", "scikit-learn's", ours, theirs


def many_inputs():
    def job(inputs):
        slopes, dists = 1 / np.arange(1, inputs + 1), [stats.norm()] * inputs
        posterior = cq.parametric(
            lambda x, t: np.sin(x @ slopes / 2) * (1 + t), dists, stats.uniform(), budget=128, rng=0
        )
        return [seconds(partial(ask, 0.5)) for ask in (posterior.one_way, posterior.sobol_indices)]

    for name, many, few in zip(("one_way", "sobol_indices"), job(40), job(4), strict=True):
        yield f"`{name}` of a posterior, 40 inputs", "4 inputs", many, few


def outcome_quantile():
    thetas = np.linspace(30, 490, 100)
    for noise, kind in ((0.0, "exact"), (0.5, "noisy")):
        posterior, peer = _dose_study(noise)
        ours = seconds(lambda p=posterior: p.outcome().quantile(0.95)(thetas).interval())
        what = f"`outcome().quantile` at 100 θ, from 256 {kind} runs"
        yield what, "One scikit-learn fit", ours, seconds(peer)


def value_of_each_input():
    def job(inputs):
        x = np.random.default_rng(0).normal(size=(1000, inputs))
        gain = x @ 0.8 ** np.arange(inputs) + np.sin(x[:, 0]) * x[:, 1] + 0.3 * np.exp(x[:, 2] / 2)
        dists = [stats.norm()] * inputs
        return seconds(lambda: cq.evppi_from_runs(gain, x, of="each", x_dist=dists))

    what = '`evppi_from_runs(of="each", x_dist=...)`, 1,000 rows of 100 inputs'
    yield what, "10 inputs", job(100), job(10)


def many_prices():
    x = np.random.default_rng(0).normal(size=(1000, 77))
    effects, costs = screening(x) + x[:, 8:].sum(axis=1) / 10, 9000 * (x[:, 0] + x[:, 9])
    many, one = (
        seconds(partial(cq.evppi_from_runs, effects, x, of=0, costs=costs, wtp=wtp), 3)
        for wtp in (np.linspace(0, 5e4, 501), 2e4)
    )
    yield "`evppi_from_runs` at 501 values of `wtp`", "One value", many, one


def under_load():
    problem = PROBLEMS["dose"]
    theta, x, y = regressions.sobol_runs(problem, 2000, np.random.default_rng(0))

    def job():
        cq.fit(y - 0.5, theta=theta, x=x, x_dist=problem.x_dist)(100.0)

    idle, spin = seconds(job), [sys.executable, "-c", "while True: pass"]
    hogs = [subprocess.Popen(spin) for _ in range(os.cpu_count())]
    try:
        busy = seconds(job)
    finally:
        for hog in hogs:
            hog.kill()
    yield "`fit` of 2,000 runs, with every core busy", "The same, idle", busy, idle


def whole_call():
    ours = theirs = 0
    for name in list(PROBLEMS)[:8]:
        problem, thetas = PROBLEMS[name], named_questions(name)[0]
        ours += trial(name, 256, 0, {}).seconds
        theirs += seconds(
            partial(regressions.emulator, problem, 256, thetas, np.random.default_rng(0))
        )
    yield (
        "`parametric` at 256 runs, on the 8 reference problems",
        "A scikit-learn fit, averaged",
        ours,
        theirs,
    )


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
    theirs = 50 * seconds(lambda: [libraries.emukit(x, row) for row in y[::50]])
    yield "Two-stage, shared nodes, T = 1,000, N = 256", "Emukit at each θ (20 timed)", ours, theirs


def many_thetas():
    problem, thetas = PROBLEMS["sir"], np.linspace(0.1, 0.8, 10_000)
    posterior = cq.parametric(problem.f, problem.x_dist, problem.theta_dist, budget=256, rng=0)
    # New values each time, so that no distribution comes from a cache.
    ours = seconds(lambda: posterior(thetas + 1e-9 * np.random.default_rng().random()).interval())
    theirs = seconds(lambda: [problem.x_dist(theta).args for theta in thetas])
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


_FIRST_ANSWER = """
import numpy as np, condquad as cq
from scipy import stats
f = lambda x, theta: np.cos(x + theta)
posterior = cq.parametric(f, stats.norm(), stats.uniform(), budget=32, rng=0)
print(posterior(0.5))
"""


def starting():
    def start(*arguments, repeats=3, **settings):
        command = [sys.executable, *arguments]
        options = {"check": True, "capture_output": True, "env": os.environ | settings}
        return seconds(lambda: subprocess.run(command, **options), repeats)

    with TemporaryDirectory() as folder:
        path = str(Path(folder) / "study.db")
        start("-c", f"{_FIRST_ANSWER}posterior.save({path!r})", repeats=1)
        times = {
            "A new process: `import condquad`": start("-c", "import condquad"),
            "A new process: `condquad status`": start("-m", "condquad", "status", path),
            "A new process: `load`, and one answer": start(
                "-c", f"import condquad; print(condquad.load({path!r})(0.5))"
            ),
            "A new process: 32 runs, and one answer": start("-c", _FIRST_ANSWER),
            "The same after a new install": start(
                "-c", _FIRST_ANSWER, repeats=1, NUMBA_CACHE_DIR=folder
            ),
        }
    theirs = start("-c", "import scipy.stats")
    for what, ours in times.items():
        yield what, "`import scipy.stats`", ours, theirs


def choosing():
    owners = {"propose": ActiveDesign, "fit_runs": fits}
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


def _erratic_seconds(x):
    """From 0.1 to 1, evenly in the logarithm."""
    return 0.1 * 10 ** (x * 1000 % 1)


def _erratic(x, theta):
    time.sleep(_erratic_seconds(x))
    return np.cos(x * theta)


def _on_workers(f, count, overlap):
    """Seconds in all, and the runs' x. The time counts from a process that has fitted nothing."""
    start, study = time.perf_counter(), cq.Study(stats.norm(), stats.uniform(), rng=0)
    with ProcessPoolExecutor(count, multiprocessing.get_context("fork")) as pool:
        study.run(f, budget=128, vectorized=False, executor=pool, overlap=overlap)
        return time.perf_counter() - start, study.finished.x


def workers():
    one, _ = alone(_on_workers, _sleepy, 1, False)
    for overlap in (False, True):
        option, (ours, _) = (
            ", with `overlap`" if overlap else "",
            alone(_on_workers, _sleepy, 8, overlap),
        )
        yield f"128 runs of 0.25 s on 8 workers, cold{option}", "One worker", ours, one
        whole, x = alone(_on_workers, _erratic, 8, overlap)
        yield (
            f"Time at work when runs take 0.1 to 1 s{option}",
            "The whole call",
            _erratic_seconds(x).sum() / 8,
            whole,
        )


def _large(kind, runs):
    """Seconds, peak megabytes, error, coverage and form, in a process of its own."""
    _warm_up()
    name, call, grouped = kind
    problem, (thetas, truth), rng = PROBLEMS[name], named_questions(name), np.random.default_rng(0)
    if call == "fit":
        theta, x, y = (
            regressions.groups(problem, *((100, runs // 100) if grouped else (runs, 1)), rng)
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


def _noisy(runs):
    _warm_up()
    (a, b, noise), theta = np.random.default_rng(0).normal(size=(3, runs)), np.linspace(0, 1, runs)
    y, x = np.sin(a + 2 * theta) + b**2 * theta + noise, np.c_[a, b]
    return seconds(
        lambda: cq.fit(y, theta=theta, x=x, x_dist=[stats.norm()] * 2)(0.5)
    ), _megabytes()


def noisy_scale():
    (small, _), (large, megabytes) = (alone(_noisy, runs) for runs in (10**5, 10**6))
    yield f"`fit` of 1,000,000 noisy runs, in {megabytes:,.0f} MB", "100,000 runs", large, small


def _warm_up():
    warnings.simplefilter("ignore")
    cq.integrate(np.cos, stats.norm(), budget=16, rng=0)


def alone(function, *arguments):
    # A fork server starts small, so that the peak memory is the job's own.
    with ProcessPoolExecutor(1, multiprocessing.get_context("forkserver")) as pool:
        return pool.submit(function, *arguments).result()


def scale():
    rows = []
    kinds = [("dose", "fit", False), ("dose", "parametric", True), ("exceedance", "fit", False)]
    for kind in kinds:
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


PUBLISHED = [default_fit, whole_call, one_point, many_inputs, many_thetas, starting]
# These are printed when they are named.
RATIOS = [*PUBLISHED, likelihood, under_load, outcome_quantile, value_of_each_input, many_prices]
RATIOS += [shared_nodes, noisy_scale, rule, choosing, workers]


def ratios(jobs):
    for job in jobs:
        for what, rival, ours, theirs in job():
            ratio = f"{ours / theirs:.2f}" if ours > theirs / 2 else f"1/{theirs / ours:.1f}"
            print(f"{what}: {ours:.3g} s over {theirs:.3g} s is {ratio}", flush=True)
            yield what, f"{ours:.3g}", rival, f"{theirs:.3g}", ratio


if __name__ == "__main__":
    _warm_up()
    wanted = sys.argv[1:] or ["ratios"]
    list(ratios(job for job in RATIOS if job.__name__ in wanted))  # these are only printed
    if "ratios" in wanted:
        publish(
            "ratios", table(["What", "Seconds", "Against", "Seconds", "Ratio"], ratios(PUBLISHED))
        )
    if "scale" in wanted:
        scale()
