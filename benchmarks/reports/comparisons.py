"""Experiments that set condquad's error beside that of other methods."""

from functools import partial

import numpy as np
from scipy import stats

import condquad as cq
from benchmarks.harness import (
    PROBLEMS,
    Score,
    Trial,
    by_case,
    first_output,
    lead,
    named_questions,
    questions,
    rms,
    shared_trial,
)
from benchmarks.peers import libraries, recorded, regressions
from benchmarks.problems.reference import NESTED, Problem, linear
from benchmarks.publishing import panels, publish, save, short, table


def _ours(problem, budget, thetas, rng, method):
    options = {"budget": budget, "method": method, "rng": rng}
    posterior = cq.parametric(problem.f, problem.x_dist, problem.theta_dist, **options)
    return first_output(posterior(thetas).mean)


OURS = {"condquad": "auto", "condquad, two-stage": "two-stage"}
METHODS = {label: partial(_ours, method=method) for label, method in OURS.items()} | {
    "Emulator": regressions.emulator,
    "QMC + GP": regressions.qmc_gp,
    "Kernel regression": regressions.kernel_regression,
    "Least-squares MC": regressions.least_squares,
    "Importance sampling": regressions.importance_sampling,
    "Monte Carlo": regressions.monte_carlo,
}


def _curves(errors, name, xlabel, ylabel, methods):
    """`errors` maps (panel, method, x) to the error at each seed. Draws medians and quartiles."""
    titles = list(dict.fromkeys(title for title, _, _ in errors))
    axes = panels(len(titles), size=(9.5 / len(titles), 3.0))
    for ax, title in zip(axes, titles, strict=True):
        for number, method in enumerate(methods):
            if at := [x for panel, which, x in errors if (panel, which) == (title, method)]:
                sizes = np.abs([errors[title, method, x] for x in at])
                low, middle, high = np.quantile(sizes, [0.25, 0.5, 0.75], axis=1)
                width = 2 if "condquad" in method else 1
                ax.loglog(at, middle, ".-", c=f"C{number}", lw=width, label=method)
                ax.fill_between(at, low, high, color=f"C{number}", alpha=0.15, lw=0)
        ticks = sorted({x for panel, _, x in errors if panel == title})
        ax.set(title=title, xlabel=xlabel, xticks=ticks, xticklabels=ticks)
        ax.set_xticks([], minor=True)
    axes[0].set_ylabel(ylabel)
    save(axes, name)


def _medians(errors, methods, at, corner):
    titles = list(dict.fromkeys(title for title, _, _ in errors))

    def cell(key):
        return short(np.median(np.abs(errors[key]))) if key in errors else ""

    return table([corner, *titles], [[m, *(cell((t, m, at)) for t in titles)] for m in methods])


def _error(name, method, budget, seed):
    if method in OURS:
        return rms(shared_trial(name, OURS[method], budget, seed).errors)
    thetas, truth = named_questions(name)
    return rms(METHODS[method](PROBLEMS[name], budget, thetas, np.random.default_rng(seed)) - truth)


def runs(seeds=3):
    cases = [
        (name, method, budget)
        for name in ("sir", "linear2", "butterfly", "health")
        for method in METHODS
        for budget in (16, 64, 128, 256)
        if (name, method) != ("health", "Importance sampling")
        and (method, budget) != ("Monte Carlo", 16)
    ]
    errors = by_case(_error, cases, range(seeds), "error against runs")
    _curves(errors, "runs", "Runs", "RMSE", METHODS)
    publish("runs", "![Error against runs](figures/runs.png)", seeds)


def two_stage(seeds=3):
    published = recorded.entry("published two-stage code")["errors"]
    cases = [(name, "two-stage", 256) for name in published]
    rows = []
    for (name, *_), trials in by_case(shared_trial, cases, range(seeds), "two stages").items():
        score = Score.of(trials)
        errors = score.error, published[name], lead(name, published[name], score.error)
        rows.append([name, *map(short, errors), f"{score.coverage:.2f}"])
    header = ["256 runs", "Error", "Published code", "Lead", "Coverage"]
    publish("two-stage", table(header, rows), seeds)


# Under two standard normals.
INTEGRANDS = {
    "smooth": (lambda x: np.cos(x[..., 0] + x[..., 1] / 2) + 1, np.exp(-0.625) + 1),
    "kinked": (lambda x: x.max(axis=-1), np.pi**-0.5),
    "negative": (lambda x: -np.exp(x[..., 0] / 2) - x[..., 1] ** 2, -np.exp(0.125) - 1),
}
INTEGRATORS = ("condquad", "Emukit", "QMCPy")


def _integral(name, method, budget, seed):
    f, truth = INTEGRANDS[name]
    if method == "condquad":
        return Trial.of(cq.integrate(f, [stats.norm()] * 2, budget=budget, rng=seed), truth)
    x = stats.norm.ppf(stats.qmc.Sobol(2, rng=seed).random(budget))
    mean, half = (
        libraries.emukit(x, f(x)) if method == "Emukit" else libraries.qmcpy(f, 2, budget, seed)
    )
    return Trial.symmetric(np.array([mean - truth]), np.array([half]))


def integrals(seeds=4):
    cases = [(n, m, b) for n in INTEGRANDS for m in INTEGRATORS for b in (32, 64, 128, 256)]
    trials = by_case(_integral, cases, range(seeds), "single integrals")
    errors = {case: [trial.errors[0] for trial in each] for case, each in trials.items()}
    _curves(errors, "integrals", "Runs", "Error", INTEGRATORS)

    def coverage(method):
        return Score.of([t for case in cases if case[1] == method for t in trials[case]]).coverage

    covered = ", ".join(f"{method} {coverage(method):.2f}" for method in INTEGRATORS)
    medians = _medians(errors, INTEGRATORS, 256, "Error at 256 runs")
    text = f"{medians}\n\nCoverage of the 95% interval, over all cases: {covered}."
    publish("integrals", text, seeds)


def failures(dim):
    """The share of components that have failed by time θ: a jump along every input."""
    uniform = stats.uniform()
    return Problem(
        lambda x, t: (x < t[:, None]).mean(axis=1), [uniform] * dim, uniform, lambda t: t
    )


FAMILIES = {"linear model": linear, "failed components": failures}


def _error_in(family, method, dim, seed):
    thetas, truth = questions(problem := FAMILIES[family](dim))
    return rms(METHODS[method](problem, 256, thetas, np.random.default_rng(seed)) - truth)


def dimension(seeds=3):
    methods = ("condquad", "Emulator", "QMC + GP", "Least-squares MC")
    cases = [(family, m, d) for family in FAMILIES for m in methods for d in (1, 2, 5, 10, 20)]
    errors = by_case(_error_in, cases, range(seeds), "error against dimension")
    _curves(errors, "dimension", "Inputs in x", "RMSE at 256 runs", METHODS)
    publish("dimension", _medians(errors, methods, 20, "RMSE at d = 20"), seeds)


def _nested(problem, outer, budget, rng, method):
    options = {"budget": budget, "method": method, "rng": rng}
    return cq.nested(problem.f, problem.x_dist, problem.theta_dist, outer, **options).mean


NESTED_METHODS = {
    "condquad": partial(_nested, method="auto"),
    "condquad, two-stage": partial(_nested, method="two-stage"),
    "Nested QMC": partial(regressions.nested_sampling, quasi=True),
    "Nested MC": partial(regressions.nested_sampling, quasi=False),
    "Multilevel MC": regressions.multilevel,
}


def _nested_estimate(name, method, budget, seed):
    return NESTED_METHODS[method](*NESTED[name][:2], budget, np.random.default_rng(seed))


def nested(seeds=3):
    cases = [
        (name, method, budget)
        for name in NESTED
        for method in NESTED_METHODS
        for budget in ((16, 64, 256) if "condquad" in method else (16, 64, 256, 1024, 4096))
    ]
    exact = {name: truth() for name, (_, _, truth) in NESTED.items()}
    found = by_case(_nested_estimate, cases, range(seeds), "nested expectations")
    errors = {case: np.subtract(values, exact[case[0]]) for case, values in found.items()}
    _curves(errors, "nested", "Runs", "Error", NESTED_METHODS)
    publish("nested", _medians(errors, NESTED_METHODS, 256, "Error at 256 runs"), seeds)
