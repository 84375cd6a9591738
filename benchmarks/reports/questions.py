"""Questions with and without a goal, for docs/questions.md."""

import sys
import time
from functools import cache

import numpy as np
from scipy import optimize, special, stats

import condquad as cq
from benchmarks.harness import Score, Trial, by_case, rms
from benchmarks.peers import regressions
from benchmarks.publishing import publish, short, table

NODES, WEIGHTS = special.roots_hermitenorm(80)
WEIGHTS = WEIGHTS / WEIGHTS.sum()
SLOPES, CENTRE = np.array([0.9, 0.6, 0.4, 0.3]), np.array([0.3, 0.6, 0.45, 0.7, 0.2, 0.55])


def branin(a, b):
    bowl = (b - 5.1 * a**2 / (4 * np.pi**2) + 5 * a / np.pi - 6) ** 2
    return bowl + 10 * (1 - 1 / (8 * np.pi)) * np.cos(a) + 5 * a


def smoothed_branin(t):
    return WEIGHTS @ branin(t[0] + 0.5 * NODES[:, None], t[1] + 0.5 * NODES) @ WEIGHTS


def dose_for(share):
    def reached(dose):
        return WEIGHTS @ special.expit(4 * np.log(dose / 100) + np.linalg.norm(SLOPES) * NODES)

    return optimize.brentq(lambda dose: reached(dose) - share, 20, 400)


def straddle_shortfall():
    spot, sigma = stats.lognorm(0.1, scale=100).ppf(np.arange(0.5, 2e6) / 2e6), np.sqrt(0.0392)
    d = np.log(spot / 100) / sigma + sigma / 2
    loss = 2 * (spot * special.ndtr(d) - 100 * special.ndtr(d - sigma)) - spot + 100
    return np.sort(loss)[-20_000:].mean()


def noise(seeds):
    return np.array([np.random.default_rng(seed).normal() for seed in seeds])


def six(x, theta):
    return -np.exp(-(((theta + x[:, None] * SLOPES[[0, 1, 2, 3, 0, 1]] - CENTRE) ** 2).sum(axis=1)))


def mean_wait(seeds, load):
    gaps, work = np.array(
        [np.random.default_rng(s).exponential(size=(2, 100)) for s in seeds]
    ).T.swapaxes(0, 1)
    walk = np.cumsum(load * work - gaps, axis=0)
    return (walk - np.minimum.accumulate(np.minimum(walk, 0))).mean(axis=0)


UNIT, NORMAL = stats.uniform(), stats.norm()
# f, x_dist, theta_dist, budget, goal, truth
QUESTIONS = {
    "robust optimum": (
        lambda x, t: branin(*(t + x).T),
        [stats.norm(0, 0.5)] * 2,
        [stats.uniform(-5, 15), stats.uniform(0, 15)],
        80,
        lambda p: p.minimum().theta,
        lambda: optimize.minimize(smoothed_branin, [-3.5, 13], method="Nelder-Mead", tol=1e-12).x,
    ),
    "effective dose": (
        lambda x, dose: special.expit(4 * np.log(dose / 100) + x @ SLOPES),
        [NORMAL] * 4,
        stats.uniform(20, 380),
        64,
        lambda p: p.crossing(0.9),
        lambda: dose_for(0.9),
    ),
    "delta of a call": (
        lambda x, t: np.maximum(t[:, 0] * np.exp(t[:, 1] * x - t[:, 1] ** 2 / 2) - 100, 0),
        NORMAL,
        [stats.uniform(70, 60), stats.uniform(0.1, 0.4)],
        128,
        lambda p: p.gradient([105, 0.2])[0],
        lambda: special.ndtr(np.log(1.05) / 0.2 + 0.1),
    ),
    "shortfall": (
        lambda x, spot: np.abs(spot * np.exp(x @ [0.16, 0.1, 0.06] - 0.0196) - 100),
        [NORMAL] * 3,
        stats.lognorm(0.1, scale=100),
        128,
        lambda p: p.expected_shortfall(0.99),
        straddle_shortfall,
    ),
    "six parameters": (
        six,
        stats.norm(0, 0.1),
        [UNIT] * 6,
        128,
        lambda p: p.minimum().theta,
        lambda: CENTRE,
    ),
    "noisy optimum": (
        lambda s, t: (t[:, 0] * np.exp(-4 * t[:, 0])) * 10 * np.sin(2.5 * t[:, 1]) + 0.1 * noise(s),
        cq.Seed(),
        [UNIT] * 2,
        200,
        lambda p: p.maximum().theta,
        lambda: np.array([0.25, np.pi / 5]),
    ),
    "noisy best value": (
        lambda s, t: np.sin(9 * t) * t + 0.2 * noise(s),
        cq.Seed(),
        UNIT,
        128,
        lambda p: p.maximum().value,
        lambda: max((t := np.linspace(0, 1, 10**5)) * np.sin(9 * t)),
    ),
    "threshold of events": (
        lambda s, t: 1.0 * (noise(s) < 6 * t - 3),
        cq.Seed(),
        UNIT,
        256,
        lambda p: p.crossing(0.8),
        lambda: (special.ndtri(0.8) + 3) / 6,
    ),
}


@cache
def truth(name):
    return QUESTIONS[name][-1]()


def asked(name, aimed, seed):
    (f, x_dist, theta_dist, budget, goal, _), start = QUESTIONS[name], time.perf_counter()
    posterior = cq.parametric(
        f, x_dist, theta_dist, budget=budget, goal=goal if aimed else None, rng=seed
    )
    seconds = time.perf_counter() - start
    return Trial.of(goal(posterior), truth(name), seconds)


def goals():
    found = by_case(
        asked, [(n, aimed) for n in QUESTIONS for aimed in (False, True)], range(10), "goals"
    )
    rows = []
    for name in QUESTIONS:
        pair = found[name, False], found[name, True]
        errors, scores = [rms([t.errors for t in each]) for each in pair], list(map(Score.of, pair))
        figures = [
            ", ".join(f"{s.coverage:.2f}" for s in scores),
            ", ".join(f"{s.width:.1f}" for s in scores),
        ]
        rows.append(
            [name, *map(short, errors), *figures, f"{scores[1].seconds / scores[0].seconds:.1f}"]
        )
    return table(
        ["Question", "RMSE, plain", "RMSE, goal", "Coverage", "Width", "Time over plain"], rows
    )


def stress(x, theta):
    return (
        np.exp(0.3 * x[:, 0]) * (2 + np.sin(x[:, 1] + theta))
        + 0.2 * x[:, 2] * x[:, 3]
        + x[:, 3] / 2
    )


def normals(count, seed, dim=4):
    return special.ndtri(stats.qmc.Sobol(dim, rng=seed).random(count) + 2.0**-31)


def tail(seed):
    limit = np.quantile(stress(normals(2**21, 99), 0.5), 0.99)
    posterior = cq.parametric(stress, [NORMAL] * 4, UNIT, budget=256, rng=seed)
    z = normals(256, seed, 5)
    z[:, 4] = special.ndtr(z[:, 4])
    peer = regressions.gaussian_process(z, stress(z, z[:, 4]))(
        np.c_[normals(2**16, seed), np.full(2**16, 0.5)]
    )
    return Trial.of(posterior.outcome(0.5).probability(above=limit), 0.01), (
        peer > limit
    ).mean() - 0.01


@cache
def paired_differences():
    seeds = np.arange(100_000) + 2**31
    return mean_wait(seeds, 0.85) - mean_wait(seeds, 0.8)


def difference(seed):
    def goal(posterior):
        return posterior.difference(0.85, 0.8)

    posterior = cq.parametric(
        mean_wait, cq.Seed(), stats.uniform(0.3, 0.65), budget=256, goal=goal, rng=seed
    )
    return Trial.of(
        goal(posterior), paired_differences().mean()
    ), paired_differences().std() / np.sqrt(128)


def regret(seed):
    import optuna

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    (f, x_dist, theta_dist, budget, goal, _), rng = (
        QUESTIONS["robust optimum"],
        np.random.default_rng(seed),
    )
    found = [goal(cq.parametric(f, x_dist, theta_dist, budget=budget, goal=goal, rng=seed)).mean]
    for repeats in (1, 2, 4):

        def mean(trial, repeats=repeats):
            at = [trial.suggest_float("a", -5, 10), trial.suggest_float("b", 0, 15)]
            return f(rng.normal(0, 0.5, (repeats, 2)), np.array(at)).mean()

        study = optuna.create_study(sampler=optuna.samplers.GPSampler(seed=seed))
        study.optimize(mean, n_trials=budget // repeats)
        # The trial that a regression favours, since the least result is partly luck.
        tried = np.array([list(trial.params.values()) for trial in study.trials])
        fitted = regressions.gaussian_process(tried, [trial.value for trial in study.trials])(tried)
        found.append(tried[fitted.argmin()])
    return [smoothed_branin(theta) - smoothed_branin(truth("robust optimum")) for theta in found]


def rivals():
    rows = []
    for label, job, rival in (
        (
            "`outcome` near 0.01, 4 inputs, 256 runs: RMSE",
            tail,
            "a scikit-learn process, thresholded",
        ),
        (
            "`difference` of a queue with `Seed`, 256 runs: RMSE",
            difference,
            "128 pairs with common seeds",
        ),
    ):
        trials, theirs = zip(*by_case(job, [()], range(20), "rivals")[()], strict=True)
        ours = short(rms([t.errors for t in trials]))
        rows.append(
            [label, ours, f"{Score.of(trials).coverage:.2f}", f"{short(rms(theirs))}, {rival}"]
        )
    return table(["Question", "condquad", "Coverage", "Rival"], rows)


def optuna_regret():
    means = np.mean(by_case(regret, [()], range(10), "regret")[()], axis=0)
    return table(
        ["condquad", "Optuna, 1 repeat", "2 repeats", "4 repeats"], [list(map(short, means))]
    )


REPORTS = {"goals": goals, "rivals": rivals, "regret": optuna_regret}

if __name__ == "__main__":
    for name in sys.argv[1:] or REPORTS:
        publish(name, REPORTS[name]())
