"""`nested`, `evppi` and `sobol_indices` against the usual methods."""

import sys
from functools import cache

import numpy as np
from scipy import stats

import condquad as cq
from benchmarks.harness import Score, Trial, by_case, rms
from benchmarks.peers import regressions
from benchmarks.problems.reference import HEALTH_COV, HEALTH_MEAN, NESTED, net_benefit
from benchmarks.publishing import publish, short, table

HEALTH = stats.multivariate_normal(HEALTH_MEAN, HEALTH_COV)
# Positions count from 0, so these are inputs (5, 14), (7, 16) and (5, 6, 14, 15).
EVPPI = {(4, 13): 247.91, (6, 15): 536.52, (4, 5, 13, 14): 841.22}


@cache
def exact(name):
    return NESTED[name][2]()


def nested(name, method, seed):
    problem, outer, _ = NESTED[name]
    estimate = cq.nested(
        problem.f, problem.x_dist, problem.theta_dist, outer, budget=256, method=method, rng=seed
    )
    quasi = method == "auto"
    rival = regressions.nested_sampling(
        problem, outer, 4096 if quasi else 256, np.random.default_rng(seed), quasi
    )
    return Trial.of(estimate, exact(name)), rival - exact(name)


def report_nested():
    rows = []
    cases = [(name, method) for method in ("auto", "two-stage") for name in NESTED]
    for case, pairs in by_case(nested, cases, range(20), "nested").items():
        trials, theirs = zip(*pairs, strict=True)
        score = Score.of(trials)
        rows.append(
            [
                *case,
                short(score.error),
                short(np.median(np.abs(theirs))),
                f"{score.coverage:.2f}",
                f"{score.width:.1f}",
            ]
        )
    return table(["Problem", "Method", "Median error", "Rival", "Coverage", "Width"], rows)


def simulated(seed):
    estimate = cq.evppi(net_benefit, HEALTH, of=list(EVPPI), budget=256, rng=seed)
    return [Trial.of(estimate[j], truth) for j, truth in enumerate(EVPPI.values())]


def report_evppi():
    by_group = zip(
        EVPPI, zip(*by_case(simulated, [()], range(20), "evppi")[()], strict=True), strict=True
    )
    rows = [
        [group, short(rms([t.errors for t in trials])), f"{Score.of(trials).coverage:.2f}"]
        for group, trials in by_group
    ]
    return table(["Positions", "RMSE", "Coverage"], rows)


def ishigami(x):
    return np.sin(x[:, 0]) * (1 + 0.1 * x[:, 2] ** 4) + 7 * np.sin(x[:, 1]) ** 2


def sensitivity(seed):
    first, second, both = (1 + 0.1 * np.pi**4 / 5) ** 2 / 2, 49 / 8, 0.01 * np.pi**8 * 8 / 225
    truth = np.array([first, second, 0, first + both, second, both]) / (first + second + both)
    dists = [stats.uniform(-np.pi, 2 * np.pi)] * 3
    ours = cq.sobol_indices(ishigami, dists, budget=256, rng=seed)
    theirs = stats.sobol_indices(
        func=lambda x: ishigami(x.T), n=64, dists=dists, rng=seed
    )  # 320 runs
    joined = cq.Estimate(
        np.r_[ours.first_order.mean, ours.total_order.mean],
        np.r_[ours.first_order.std, ours.total_order.std],
    )
    return Trial.of(joined, truth), np.r_[theirs.first_order, theirs.total_order] - truth


def report_sobol():
    trials, theirs = zip(*by_case(sensitivity, [()], range(20), "sobol")[()], strict=True)
    ours, theirs = np.abs([t.errors for t in trials]).max(axis=1), np.abs(theirs).max(axis=1)
    row = [
        short(np.median(ours)),
        short(ours.max()),
        short(np.median(theirs)),
        f"{Score.of(trials).coverage:.2f}",
    ]
    return table(
        ["Largest error, median", "Largest error, worst", "SciPy, median", "Coverage"], [row]
    )


REPORTS = {
    "nested": report_nested,
    "evppi": report_evppi,
    "sobol": report_sobol,
}

if __name__ == "__main__":
    for name in sys.argv[1:] or REPORTS:
        publish(name, REPORTS[name]())
